//! The model as an ARPA back-off file, which KenLM and SRILM read.
//!
//! ARPA gives p(j | i) outright for the pairs that it lists, and as backoff(i) x p(j) for the rest.
//! A sparse model has just that form. A table lists every pair.

use std::f64::consts::LN_10;
use std::io::{self, Write};
use std::sync::Arc;

use crate::config::ModelKind;
use crate::error::{Error, Result};
use crate::language_model::LanguageModel;
use crate::model::Predictor;

const START: &str = "<s>";
const END: &str = "</s>";
const UNKNOWN: &str = "<unk>";
/// ARPA's way to say "never".
const IMPOSSIBLE: &str = "-99";

/// An ARPA file with the model's own probabilities.
pub struct Arpa {
    predictor: Arc<Predictor>,
    /// Each token's spelling as a target. As an input, the boundary is `<s>`.
    words: Vec<String>,
}

impl Arpa {
    /// Refuses a model with a rank.
    pub fn new(trained: &LanguageModel) -> Result<Self> {
        let model = &trained.setup().config.model;
        if model.kind == ModelKind::Sparse && model.rank > 0 {
            return Err(Error::TooLarge(format!(
                "this model has rank {}, so every unseen pair has a probability of its own, \
                 which ARPA's back-off \
                 cannot hold: export safetensors, or train with model.rank = 0",
                model.rank
            )));
        }
        let vocabulary = trained.tokenizer().vocabulary();
        let word = |id| match Some(id) {
            token if token == vocabulary.boundary => END.to_owned(),
            token if token == vocabulary.unknown => UNKNOWN.to_owned(),
            _ => spelled(&trained.tokenizer().token(id)),
        };
        Ok(Self {
            predictor: trained.predictor.clone(),
            words: (0..vocabulary.size as u32).map(word).collect(),
        })
    }

    /// Writes the file.
    pub fn write(&self, file: &mut dyn Write) -> io::Result<()> {
        let (pairs, vocab_size) = (self.predictor.training_pairs(), self.words.len());
        let back_off = self.predictor.back_off();
        let lists_every_pair = back_off.is_none();
        let (unigrams, backoffs) = back_off.unwrap_or_else(|| {
            (vec![-(vocab_size as f64).ln(); vocab_size], vec![0.0; vocab_size])
        });
        let boundary = self.words.iter().position(|word| word == END);
        // Readers insist on these two, even for a model that has no use for them.
        let missing: Vec<_> = [END, UNKNOWN]
            .into_iter()
            .filter(|special| !self.words.iter().any(|word| word == special))
            .collect();

        let bigrams = if lists_every_pair { vocab_size * vocab_size } else { pairs.distinct() };
        writeln!(
            file,
            "\\data\\\nngram 1={}\nngram 2={bigrams}\n\n\\1-grams:",
            vocab_size + missing.len() + 1
        )?;
        writeln!(
            file,
            "{IMPOSSIBLE}\t{START}\t{:.7}",
            boundary.map_or(0.0, |id| backoffs[id] / LN_10)
        )?;
        missing.iter().try_for_each(|word| writeln!(file, "{IMPOSSIBLE}\t{word}\t0"))?;
        for (id, word) in self.words.iter().enumerate() {
            let backoff = if Some(id) == boundary { 0.0 } else { backoffs[id] };
            writeln!(file, "{:.7}\t{word}\t{:.7}", unigrams[id] / LN_10, backoff / LN_10)?;
        }

        writeln!(file, "\n\\2-grams:")?;
        let every_target: Vec<u32> = (0..vocab_size as u32).collect();
        for (input, word) in self.words.iter().enumerate() {
            let context = if Some(input) == boundary { START } else { word };
            for &target in
                if lists_every_pair { &every_target } else { &pairs.targets()[pairs.row(input)] }
            {
                let log10 = self.predictor.log_probability(input as u32, target) / LN_10;
                writeln!(file, "{log10:.7}\t{context} {}", self.words[target as usize])?;
            }
        }
        writeln!(file, "\n\\end\\")
    }
}

/// An ARPA word has no white space. Such characters, control characters and stray bytes are written
/// `<0x20>`, byte by byte, and so is a `<` that would make a token read as something else.
fn spelled(token: &[u8]) -> String {
    let escaped =
        |bytes: &[u8]| bytes.iter().map(|byte| format!("<0x{byte:02X}>")).collect::<String>();
    let is_reserved =
        [START, END, UNKNOWN, "<UNK>"].iter().any(|special| special.as_bytes() == token);
    let mut word = String::new();
    for chunk in token.utf8_chunks() {
        for (at, c) in chunk.valid().char_indices() {
            let misleads = c == '<' && (is_reserved || chunk.valid()[at..].starts_with("<0x"));
            if c.is_whitespace() || c.is_control() || misleads {
                word += &escaped(c.to_string().as_bytes());
            } else {
                word.push(c);
            }
        }
        word += &escaped(chunk.invalid());
    }
    if word.is_empty() { "<0x>".to_owned() } else { word }
}

#[cfg(test)]
mod tests {
    use super::spelled;

    #[test]
    fn spellings_have_no_white_space_and_never_collide() {
        let cases: [(&[u8], &str); 6] = [
            (b"1\\/2<b>", "1\\/2<b>"),
            (b" the\n", "<0x20>the<0x0A>"),
            (b"caf\xC3", "caf<0xC3>"),
            ("é\u{a0}".as_bytes(), "é<0xC2><0xA0>"),
            (b"<0x20>", "<0x3C>0x20>"),
            (b"</s>", "<0x3C>/s>"),
        ];
        for (token, word) in cases {
            assert_eq!(spelled(token), word);
        }
    }
}
