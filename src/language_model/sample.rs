//! Text from a model: draw a token from the row of the one before, and repeat.

use std::collections::HashMap;

use rand::Rng;

use super::LanguageModel;
use crate::config::Document;
use crate::corpus::normalized;
use crate::error::{Error, Result};
use crate::model::Drawer;
use crate::random::{Stream, generator};
use crate::tokenizer::Tokenizer;

/// The most candidates that are kept for rows which may come again.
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
    /// A temperature or a cut needs the whole row, and so has none.
    drawer: Option<Drawer>,
    /// By the token before, or by `None` for the first token of running text.
    rows: HashMap<Option<u32>, Candidates>,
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
        let is_plain = temperature == 1.0 && top_k.is_none() && top_p == 1.0;
        match rules.into_iter().find(|(_, holds, _)| !holds) {
            Some((key, _, problem)) => Err(Error::setting(key, problem)),
            None => Ok(Sampler {
                model: self.clone(),
                sampling,
                drawer: is_plain.then(|| Drawer::new(&self.predictor)),
                rows: HashMap::new(),
            }),
        }
    }
}

impl Sampler {
    /// Whether the one token of `prompt` that a bigram heeds is `<unk>`.
    pub fn ends_in_unknown(&self, prompt: &str) -> Result<bool> {
        let (tokenizer, prompt) =
            (self.model.tokenizer(), normalized(prompt, self.model.setup.config.data.verbatim));
        let last = tokenizer.encode(self.open_document(&prompt))?.pop();
        Ok(last.is_some() && last == tokenizer.vocabulary().unknown)
    }

    /// In line documents, a line end in the prompt starts a new document.
    fn open_document<'p>(&self, prompt: &'p str) -> &'p str {
        match self.model.setup.config.data.document {
            Document::Line => prompt.rsplit('\n').next().unwrap_or_default(),
            Document::File => prompt,
        }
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
        let setup = self.model.setup.clone();
        let (tokenizer, data) = (&*setup.tokenizer, &setup.config.data);
        let boundary = tokenizer.vocabulary().boundary;
        let prompt = normalized(prompt, data.verbatim);
        let open = self.open_document(&prompt);
        let mut context = tokenizer.encode(open)?;
        // A tokenizer that drops a trailing space puts its own before the next word.
        let drops_spaces = !context.is_empty() && tokenizer.encode(open.trim_end())? == context;
        emit(if drops_spaces { prompt.trim_end() } else { &prompt })?;

        let mut generator = generator(self.sampling.seed, Stream::Sample, index);
        let (mut previous, mut drawn) = (context.last().copied().or(boundary), Vec::new());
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
        let (predictor, tokenizer) = (&self.model.predictor, self.model.tokenizer());
        if let (Some(drawer), Some(input)) = (&mut self.drawer, previous)
            && let Some(token) = drawer.draw(input, |id| tokenizer.has_token(id), generator)
        {
            return token;
        }
        let pairs = predictor.training_pairs();
        if self.rows.len() * pairs.vocab_size() > MOST_CACHED {
            self.rows.clear();
        }
        let candidates = self.rows.entry(previous).or_insert_with(|| {
            let as_in_training =
                || pairs.input_totals().into_iter().map(|total| (total as f64).ln()).collect();
            let logits = previous.map_or_else(as_in_training, |input| predictor.row(input));
            Candidates::new(&logits, |id| tokenizer.has_token(id), &self.sampling)
        });
        candidates.pick(generator.random())
    }
}

/// What `ids` add to the text of `context`.
fn continuation(tokenizer: &Tokenizer, context: &[u32], ids: &[u32]) -> Result<String> {
    let context = &context[context.len().saturating_sub(8)..];
    let (before, whole) = (tokenizer.decode(context)?, tokenizer.decode(&[context, ids].concat())?);
    let shared: usize = before
        .chars()
        .zip(whole.chars())
        .take_while(|(a, b)| a == b)
        .map(|(c, _)| c.len_utf8())
        .sum();
    Ok(whole[shared..].to_owned())
}

/// The tokens that may be drawn, each with the sum of the weights up to and including its own.
struct Candidates(Vec<(u32, f64)>);

impl Candidates {
    fn new(logits: &[f64], is_allowed: impl Fn(u32) -> bool, sampling: &Sampling) -> Self {
        let mut tokens: Vec<u32> = (0..logits.len() as u32).filter(|&id| is_allowed(id)).collect();
        let top_k = if sampling.temperature == 0.0 { Some(1) } else { sampling.top_k };
        if top_k.is_some() || sampling.top_p < 1.0 {
            tokens.sort_by(|&a, &b| logits[b as usize].total_cmp(&logits[a as usize]));
            tokens.truncate(top_k.unwrap_or(usize::MAX));
        }
        let highest =
            tokens.iter().map(|&id| logits[id as usize]).fold(f64::NEG_INFINITY, f64::max);
        let mut sum = 0.0;
        let with_sum = |token: u32| {
            sum += ((logits[token as usize] - highest)
                / sampling.temperature.max(f64::MIN_POSITIVE))
            .exp();
            (token, sum)
        };
        let mut candidates: Vec<_> = tokens.into_iter().map(with_sum).collect();
        candidates
            .truncate(candidates.partition_point(|&(_, so_far)| so_far < sampling.top_p * sum) + 1);
        Self(candidates)
    }

    /// The token that a uniform number in 0..1 falls on.
    fn pick(&self, uniform: f64) -> u32 {
        let last = self.0.len() - 1;
        self.0[self.0.partition_point(|&(_, so_far)| so_far <= uniform * self.0[last].1).min(last)]
            .0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many of 1,000 evenly spread draws fall on each of four tokens.
    fn draws(sampling: Sampling) -> [usize; 4] {
        let candidates = Candidates::new(&[0.1, 0.4, 0.2, 0.3].map(f64::ln), |_| true, &sampling);
        let mut counts = [0; 4];
        (0..1000).for_each(|at| counts[candidates.pick((at as f64 + 0.5) / 1000.0) as usize] += 1);
        counts
    }

    #[test]
    fn temperature_top_k_and_top_p_reshape_a_row() {
        let plain = Sampling::default();
        assert_eq!(draws(plain), [100, 400, 200, 300]);
        assert_eq!(draws(Sampling { temperature: 0.0, ..plain }), [0, 1000, 0, 0]);
        assert_eq!(draws(Sampling { temperature: 0.5, ..plain }), [33, 534, 133, 300]);
        assert_eq!(draws(Sampling { top_k: Some(2), ..plain }), [0, 571, 0, 429]);
        assert_eq!(draws(Sampling { top_p: 0.75, ..plain }), [0, 444, 222, 334]);
        assert_eq!(draws(Sampling { top_k: Some(2), top_p: 0.5, ..plain }), [0, 1000, 0, 0]);
    }
}
