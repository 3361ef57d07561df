//! The model as an ARPA back-off file, which KenLM and SRILM read.
//!
//! ARPA gives p(j | i) outright for the pairs that it lists, and as backoff(i) x p(j) for the rest.
//! A table model lists every pair. Any other model lists the pairs seen in training, and is
//! approximated on the rest by the nearest back-off model.

use std::f64::consts::LN_10;
use std::io::{self, Write};

use foldhash::HashSet;

use super::in_parts::write_parts;
use crate::config::ModelKind;
use crate::corpus::Split;
use crate::dataset::FIRST_TOKEN;
use crate::language_model::LanguageModel;
use crate::model::BackOff;
use crate::support::parallel;

const START: &str = "<s>";
const END: &str = "</s>";
const UNKNOWN: &str = "<unk>";
/// ARPA's way to say "never".
const IMPOSSIBLE: f64 = -99.0;
/// Enough lines to pay for handing them to a thread.
const LINES_IN_A_PART: usize = 4096;

/// A model as an ARPA file.
pub struct Arpa {
    model: LanguageModel,
    /// Each token's ARPA word as a target. As an input, the boundary is `<s>` instead.
    words: Vec<String>,
    /// `None` for a table model, which lists every pair.
    back_off: Option<BackOff>,
}

impl Arpa {
    /// Prepares the export, and fits back-off weights if the model has none of its own.
    pub fn new(model: &LanguageModel) -> Self {
        let vocabulary = model.vocabulary();
        let word_of = |id| match Some(id) {
            token if token == vocabulary.boundary => Word::Special(END),
            token if token == vocabulary.unknown => Word::Special(UNKNOWN),
            _ => Word::Token(model.tokenizer().token_string(id).into()),
        };
        let is_table = model.setup().config.model.kind == ModelKind::Table;
        let (words, back_off) = parallel::join(
            || distinct_words((0..vocabulary.size as u32).map(word_of).collect()),
            || (!is_table).then(|| BackOff::new(&model.predictor)),
        );
        Self { model: model.clone(), words, back_off }
    }

    /// Whether the file has the model's own probabilities for every pair.
    pub fn is_exact(&self) -> bool {
        self.back_off.as_ref().is_none_or(|back_off| back_off.is_exact)
    }

    /// The file's loss on the run's validation split, or NaN if it has none.
    pub fn validation_loss(&self) -> f64 {
        let predictor = &self.model.predictor;
        self.model.setup().pairs(Split::Validation).mean_loss(|input, target| {
            match &self.back_off {
                Some(back_off) if predictor.training_pairs().find(input, target).is_none() => {
                    (back_off.factors[input as usize] * back_off.shared[target as usize]).ln()
                }
                _ => predictor.log_probability(input, target),
            }
        })
    }

    /// Writes the file.
    pub fn write(&self, file: &mut dyn Write) -> io::Result<()> {
        let vocabulary = self.model.vocabulary();
        let pairs = self.model.predictor.training_pairs();
        let vocab_size = vocabulary.size;
        let boundary = vocabulary.boundary.map(|id| id as usize);
        let log10 = |value: f64| value.log10().max(IMPOSSIBLE);
        let unigram = |id: usize| {
            log10(self.back_off.as_ref().map_or(1.0 / vocab_size as f64, |all| all.shared[id]))
        };
        let backoff = |id: usize| log10(self.back_off.as_ref().map_or(1.0, |all| all.factors[id]));

        let listed =
            if self.back_off.is_some() { pairs.distinct() } else { vocab_size * vocab_size };
        // Continuous text has no boundary, so every word gets a pair with `<s>` and one with
        // `</s>`.
        let with_ends = if boundary.is_none() { 2 * vocab_size } else { 0 };
        let added = 1 + usize::from(boundary.is_none()) + usize::from(vocabulary.unknown.is_none());
        writeln!(
            file,
            "\\data\\\nngram 1={}\nngram 2={}\n\n\\1-grams:",
            vocab_size + added,
            listed + with_ends
        )?;
        writeln!(file, "{IMPOSSIBLE}\t{START}\t{:.7}", boundary.map_or(0.0, backoff))?;
        // Readers insist on these two, even for a model that has no use for them.
        if boundary.is_none() {
            writeln!(file, "0\t{END}\t0")?;
        }
        if vocabulary.unknown.is_none() {
            writeln!(file, "{IMPOSSIBLE}\t{UNKNOWN}\t0")?;
        }
        write_parts(file, (0..vocab_size).step_by(LINES_IN_A_PART), |first, part| {
            for (id, word) in (first..).zip(&self.words[first..]).take(LINES_IN_A_PART) {
                let weight = if Some(id) == boundary { 0.0 } else { backoff(id) };
                writeln!(part, "{:.7}\t{word}\t{weight:.7}", unigram(id))?;
            }
            Ok(())
        })?;

        writeln!(file, "\n\\2-grams:")?;
        for (id, word) in (0..).zip(&self.words).filter(|_| boundary.is_none()) {
            writeln!(
                file,
                "{:.7}\t{START} {word}",
                -self.model.extra_costs().of(FIRST_TOKEN, id) / LN_10
            )?;
        }
        // A table lists V pairs for each input, so one input is enough for a part.
        let size = if self.back_off.is_some() { LINES_IN_A_PART } else { 0 };
        write_parts(file, pairs.row_ranges(0..vocab_size, size), |mut inputs, part| {
            inputs.try_for_each(|input| self.write_pairs_of(input as u32, part))
        })?;
        writeln!(file, "\n\\end\\")
    }

    fn write_pairs_of(&self, input: u32, file: &mut Vec<u8>) -> io::Result<()> {
        let predictor = &self.model.predictor;
        let boundary = self.model.vocabulary().boundary;
        let word = &self.words[input as usize];
        let context = if Some(input) == boundary { START } else { word };
        let write_pair = |target: u32| {
            let log10 = predictor.log_probability(input, target) / LN_10;
            writeln!(file, "{log10:.7}\t{context} {}", self.words[target as usize])
        };
        if self.back_off.is_some() {
            let seen = predictor.training_pairs().targets_of(input as usize);
            seen.iter().copied().try_for_each(write_pair)?;
        } else {
            (0..self.words.len() as u32).try_for_each(write_pair)?;
        }
        if boundary.is_none() {
            writeln!(file, "0\t{word} {END}")?;
        }
        Ok(())
    }
}

enum Word {
    Special(&'static str),
    /// The token's string in tokenizer.json.
    Token(String),
}

/// A distinct ARPA word for each token. White space and control characters are escaped byte by
/// byte, as in `<0x20>`. If the word is taken, its first character is escaped too, and then `<0x>`
/// is appended until it is unique.
fn distinct_words(tokens: Vec<Word>) -> Vec<String> {
    let is_unfit = |c: char| c.is_whitespace() || c.is_control();
    let escaped = |token: &str, first_too: bool| {
        let escape = |(at, c): (usize, char)| match is_unfit(c) || first_too && at == 0 {
            true => c.to_string().bytes().map(|byte| format!("<0x{byte:02X}>")).collect(),
            false => c.to_string(),
        };
        String::from_iter(token.char_indices().map(escape))
    };
    let mut taken = HashSet::from_iter([START, END, UNKNOWN, "<UNK>", ""].map(String::from));
    // A token that needs no escape has the first claim to its own string.
    let claim = |token: &Word| match token {
        Word::Special(word) => Some(word.to_string()),
        Word::Token(token) => {
            (!token.contains(is_unfit) && taken.insert(token.clone())).then(|| token.clone())
        }
    };
    let claimed = Vec::from_iter(tokens.iter().map(claim));
    let word = |(claimed, token): (Option<String>, Word)| match (claimed, token) {
        (None, Word::Token(token)) => {
            let mut word = escaped(&token, taken.contains(&escaped(&token, false)));
            while !taken.insert(word.clone()) {
                word += "<0x>";
            }
            word
        }
        (claimed, _) => claimed.unwrap_or_default(),
    };
    claimed.into_iter().zip(tokens).map(word).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn words_are_the_tokenizers_own_but_have_no_white_space_and_never_clash() {
        let cases = [
            ("Ġthe", "Ġthe"),
            ("\n", "<0x0A><0x>"),
            ("<0x0A>", "<0x0A>"),
            ("é\u{a0}", "é<0xC2><0xA0>"),
            ("</s>", "<0x3C>/s>"),
            ("Ġthe", "<0xC4><0xA0>the"),
            ("", "<0x>"),
        ];
        let words = distinct_words(cases.map(|(token, _)| Word::Token(token.into())).into());
        assert_eq!(words, cases.map(|(_, word)| word));
    }
}
