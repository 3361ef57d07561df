//! Text from a model: draw a token from the row of the one before, and repeat.

use std::collections::HashMap;

use rand::Rng;

use super::trained::LanguageModel;
use crate::corpus::normalized;
use crate::dataset::PairCounts;
use crate::error::{Error, Result, Warning};
use crate::model::{Drawer, Lottery, TemperedDrawer};
use crate::run::Run;
use crate::support::random::{Stream, generator};
use crate::tokenizer::Tokenizer;
use crate::training_loop::Checkpoint;

/// Above this many candidates, the cache of rows is cleared to bound its memory.
const MOST_CACHED: usize = 1 << 23;
/// Tokens are decoded together, this many at a time: one by one they lose spaces and split
/// characters.
const DECODED_AT_ONCE: usize = 1024;

/// How to draw.
#[derive(Clone, Copy, Debug)]
pub struct Sampling {
    /// The most tokens in one sample. A document ends sooner, at its boundary.
    pub tokens: u64,
    /// Divides the logits: below 1 is tamer, and 0 always takes the likeliest token.
    pub temperature: f64,
    /// Draw from this many of the likeliest tokens.
    pub top_k: Option<usize>,
    /// Then draw from the fewest of the likeliest whose probabilities reach this sum.
    pub top_p: f64,
    /// The same seed gives the same samples.
    pub seed: u64,
}

impl Default for Sampling {
    fn default() -> Self {
        Self { tokens: 300, temperature: 1.0, top_k: None, top_p: 1.0, seed: 0 }
    }
}

/// Draws text from a model.
pub struct Sampler {
    model: LanguageModel,
    sampling: Sampling,
    /// The fast paths: for plain sampling, and for a temperature or top-p without top-k.
    drawer: Option<Drawer>,
    tempered_drawer: Option<TemperedDrawer>,
    /// Cached rows, keyed by the previous token, or by `None` at the start of continuous text.
    rows: HashMap<Option<u32>, Lottery>,
    /// The candidates in all of `rows`.
    cached: usize,
}

impl LanguageModel {
    /// A sampler that draws as `sampling` says.
    pub fn sampler(&self, sampling: Sampling) -> Result<Sampler> {
        let Sampling { temperature, top_k, top_p, .. } = sampling;
        let rules = [
            ("temperature", temperature >= 0.0 && temperature.is_finite(), "must be 0 or more"),
            ("top_k", top_k != Some(0), "must be 1 or more"),
            ("top_p", top_p > 0.0 && top_p <= 1.0, "must be above 0 and at most 1"),
        ];
        if let Some((key, _, problem)) = rules.into_iter().find(|(_, holds, _)| !holds) {
            return Err(Error::setting(key, problem));
        }
        let top_k = top_k.filter(|&count| count < self.vocabulary().size);
        let is_plain = temperature == 1.0 && top_k.is_none() && top_p == 1.0;
        let drawer = is_plain.then(|| Drawer::new(&self.predictor)).flatten();
        let is_tempered = !is_plain && temperature > 0.0 && top_k.is_none();
        let is_allowed = |id| self.tokenizer().has_token(id);
        let tempered = || TemperedDrawer::new(&self.predictor, temperature, top_p, is_allowed);
        let tempered_drawer = is_tempered.then(tempered).flatten();
        Ok(Sampler {
            model: self.clone(),
            sampling,
            drawer,
            tempered_drawer,
            rows: HashMap::new(),
            cached: 0,
        })
    }
}

impl Sampler {
    /// A sampler for one checkpoint of a saved run.
    pub fn new(run: &Run, checkpoint: Checkpoint, sampling: Sampling) -> Result<Self> {
        run.language_model(checkpoint)?.sampler(sampling)
    }

    /// A warning, if the last token of `prompt` is `<unk>`. A bigram looks at no other.
    pub fn warning(&self, prompt: &str) -> Result<Option<Warning>> {
        let last = self.model.encode(self.model.open_document(prompt))?.pop();
        Ok((last.is_some() && last == self.model.vocabulary().unknown)
            .then_some(Warning::UnknownPrompt))
    }

    /// Sample number `index`: the prompt, and what the model adds to it.
    pub fn sample(&mut self, prompt: &str, index: u64) -> Result<String> {
        let mut text = String::new();
        self.stream(prompt, index, |piece| {
            text += piece;
            Ok::<_, Error>(())
        })?;
        Ok(text)
    }

    /// [`Self::sample`], passed to `emit` in pieces as it is drawn.
    pub fn stream<E: From<Error>>(
        &mut self,
        prompt: &str,
        index: u64,
        mut emit: impl FnMut(&str) -> Result<(), E>,
    ) -> Result<(), E> {
        let tokenizer = &self.model.setup.tokenizer.clone();
        let boundary = tokenizer.vocabulary().boundary;
        let prompt = normalized(prompt, self.model.setup.config.data.verbatim);
        let open = self.model.open_document(&prompt);
        let mut context = tokenizer.encode(open)?;
        // A tokenizer that drops a trailing space puts its own before the next word.
        let drops_spaces = !context.is_empty() && tokenizer.encode(open.trim_end())? == context;
        emit(if drops_spaces { prompt.trim_end() } else { &prompt })?;

        let mut generator = generator(self.sampling.seed, Stream::Sample, index);
        let mut previous = context.last().copied().or(boundary);
        let mut drawn = Vec::new();
        for _ in 0..self.sampling.tokens {
            let token = self.draw(previous, &mut generator);
            if Some(token) == boundary {
                break;
            }
            previous = Some(token);
            drawn.push(token);
            if drawn.len() >= DECODED_AT_ONCE {
                let text = continuation(tokenizer, &context, &drawn)?;
                // A character has at most four bytes, so an unfinished one need not wait long.
                if !text.ends_with(char::REPLACEMENT_CHARACTER)
                    || drawn.len() >= DECODED_AT_ONCE + 8
                {
                    emit(&text)?;
                    context = std::mem::take(&mut drawn);
                }
            }
        }
        emit(&continuation(tokenizer, &context, &drawn)?)
    }

    /// The token after `previous`. An ID that has no token is never drawn.
    fn draw(&mut self, previous: Option<u32>, generator: &mut impl Rng) -> u32 {
        let predictor = &self.model.predictor;
        let is_allowed = |id| self.model.tokenizer().has_token(id);
        if let Some((drawer, input)) = self.drawer.as_mut().zip(previous)
            && let Some(token) = drawer.draw(input, is_allowed, generator)
        {
            return token;
        }
        if let Some((drawer, input)) = self.tempered_drawer.as_mut().zip(previous) {
            return drawer.draw(input, generator);
        }
        if self.cached > MOST_CACHED {
            self.rows.clear();
            self.cached = 0;
        }
        let lottery = self.rows.entry(previous).or_insert_with(|| {
            let top_k =
                if self.sampling.temperature == 0.0 { Some(1) } else { self.sampling.top_k };
            let is_cut = top_k.is_some() || self.sampling.top_p < 1.0;
            let count = top_k.unwrap_or(usize::MAX);
            let row_after = |input| match is_cut {
                true => predictor.likeliest(input, count, is_allowed),
                false => {
                    (0..).zip(predictor.row(input)).filter(|&(id, _)| is_allowed(id)).collect()
                }
            };
            let candidates = match previous {
                Some(input) => row_after(input),
                // Without training pairs the model is uniform, so any row will do.
                None if predictor.training_pairs().total() == 0 => row_after(0),
                None => first_tokens(predictor.training_pairs(), count),
            };
            self.cached += candidates.len();
            lottery(&candidates, &self.sampling)
        });
        lottery.pick(generator.random())
    }
}

/// The `count` commonest inputs of the training `pairs`, with the logarithms of their totals. The
/// first token of continuous text is drawn from these.
fn first_tokens(pairs: &PairCounts, count: usize) -> Vec<(u32, f64)> {
    let totals = pairs.input_totals();
    let commonest = pairs.commonest().into_iter().filter(|&id| totals[id as usize] > 0);
    commonest.take(count).map(|id| (id, (totals[id as usize] as f64).ln())).collect()
}

/// What `ids` add to the text of `context`.
fn continuation(tokenizer: &Tokenizer, context: &[u32], ids: &[u32]) -> Result<String> {
    let context = &context[context.len().saturating_sub(8)..];
    let before = tokenizer.decode(context)?;
    let whole = tokenizer.decode(&[context, ids].concat())?;
    let shared: usize = before
        .chars()
        .zip(whole.chars())
        .take_while(|(a, b)| a == b)
        .map(|(c, _)| c.len_utf8())
        .sum();
    Ok(whole[shared..].to_owned())
}

/// `candidates` are tokens with their logits. For `top_p`, they must come likeliest first.
fn lottery(candidates: &[(u32, f64)], sampling: &Sampling) -> Lottery {
    let highest = candidates.iter().map(|&(_, logit)| logit).fold(f64::MIN, f64::max);
    let temperature = sampling.temperature.max(f64::MIN_POSITIVE);
    let mut lottery = Lottery::new(
        candidates.iter().map(|&(id, logit)| (id, ((logit - highest) / temperature).exp())),
    );
    lottery.truncate_to(sampling.top_p);
    lottery
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many of 1,000 evenly spread draws fall on each of four tokens.
    fn draws(sampling: Sampling) -> [usize; 4] {
        let row = [(1, 0.4), (3, 0.3), (2, 0.2), (0, 0.1)].map(|(id, p)| (id, f64::ln(p)));
        let candidates = lottery(&row[..sampling.top_k.unwrap_or(4)], &sampling);
        let mut counts = [0; 4];
        (0..1000).for_each(|at| counts[candidates.pick((at as f64 + 0.5) / 1000.0) as usize] += 1);
        counts
    }

    #[test]
    fn temperature_top_k_and_top_p_reshape_a_row() {
        let plain = Sampling::default();
        assert_eq!(draws(plain), [100, 400, 200, 300]);
        assert_eq!(draws(Sampling { temperature: 0.0, ..plain }), [0, 1000, 0, 0]);
        assert_eq!(draws(Sampling { temperature: 0.5, ..plain }), [33, 533, 134, 300]);
        assert_eq!(draws(Sampling { top_k: Some(2), ..plain }), [0, 571, 0, 429]);
        assert_eq!(draws(Sampling { top_p: 0.75, ..plain }), [0, 444, 222, 334]);
        assert_eq!(draws(Sampling { top_k: Some(2), top_p: 0.5, ..plain }), [0, 1000, 0, 0]);
    }
}
