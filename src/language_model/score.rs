//! Where a loss comes from: the probability of a text, and of each of its tokens.

use std::collections::HashMap;

use serde::{Serialize, Serializer};

use super::{ExtraCosts, LanguageModel};
use crate::corpus::{CorpusFile, LONGEST_RECORD, LastLineEnd, Part, Reader, Record, ids_of};
use crate::dataset::shift;
use crate::error::{Error, Result};
use crate::tokenizer::Fidelity;
use crate::tokenizer::spelling::{Position, Speller};

/// The figures of one text.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Score {
    /// How many of its tokens were predicted.
    pub pairs: u64,
    /// Their mean loss. One token of running text has no pair, and so no loss.
    pub loss: Option<f64>,
    /// exp(loss).
    pub perplexity: Option<f64>,
    /// ln of the probability of all the predicted tokens together.
    pub log_probability: f64,
    /// How many of the predicted tokens are `<unk>`.
    pub unknown: u64,
    /// The size of a code for the text, over its length in UTF-8. It pays for first tokens, and
    /// spells unknown ones, so it is the figure to rank texts by.
    pub bits_per_byte: f64,
    /// Whether that code holds the whole text.
    pub complete: bool,
}

/// A text, token by token. It holds only their IDs, and works the rest out as it is asked.
pub struct Explanation {
    /// The text's figures.
    pub score: Score,
    model: LanguageModel,
    encoded: Encoded,
}

/// One token.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Token {
    /// Its ID.
    pub id: u32,
    /// Its text.
    pub token: String,
}

/// One prediction.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct TokenScore {
    /// The token that came.
    #[serde(flatten)]
    pub token: Token,
    /// What the model gave it.
    pub probability: f64,
    /// -ln of that.
    pub loss: f64,
    /// The token that the model thought likeliest.
    pub expected: Token,
    /// What the model gave that one.
    pub expected_probability: f64,
}

/// The IDs of some documents, end to end.
#[derive(Default)]
struct Encoded {
    ids: Vec<u32>,
    /// Where each document ends. No pair crosses an end.
    ends: Vec<usize>,
}

impl Encoded {
    fn documents(&self) -> impl Iterator<Item = &[u32]> {
        let starts = [0].into_iter().chain(self.ends.iter().copied());
        starts.zip(&self.ends).map(|(start, &end)| &self.ids[start..end])
    }
}

/// A text's length, and what it costs beside its pairs.
#[derive(Default)]
struct Overhead {
    bytes: usize,
    nats: f64,
    fidelity: Fidelity,
}

/// Adds up the cost of what is spelled.
struct Spender<'a>(&'a ExtraCosts, &'a mut f64);

impl Speller for Spender<'_> {
    fn add(&mut self, context: u32, symbol: u32, count: u64) {
        *self.1 += count as f64 * self.0.of(context, symbol);
    }
}

impl LanguageModel {
    /// Scores `text`, read as a plain file of the corpus would be.
    pub fn score(&self, text: &str) -> Result<Score> {
        Ok(self.explain(text)?.score)
    }

    /// The same, with each token's part in it.
    pub fn explain(&self, text: &str) -> Result<Explanation> {
        self.explain_file(&CorpusFile::of_text(text), &Reader::new(&self.setup.config.data))
    }

    /// Reads all of `file`, and scores it as one.
    pub(crate) fn explain_file(&self, file: &CorpusFile, reader: &Reader) -> Result<Explanation> {
        let (name, mut is_ids) = (&file.path, false);
        let (mut encoded, mut overhead) = (Encoded::default(), Overhead::default());
        let (mut running, mut bytes) = (String::new(), 0);
        let mut take = |part: Part| {
            if let Part::Document(Record { text, .. }) | Part::Running(text) | Part::Ids(text) =
                part
            {
                bytes += text.len();
            }
            match part {
                _ if bytes > LONGEST_RECORD => Err(Error::TooLarge(format!(
                    "{} is past the limit of 64 MiB for one text: evaluate it, or score it a line \
                     at a time",
                    name.display()
                ))),
                Part::Document(record) => {
                    self.encode_document(&record, &mut encoded, &mut overhead)
                }
                Part::Running(text) | Part::Ids(text) => {
                    is_ids = matches!(part, Part::Ids(_));
                    running += text;
                    Ok(())
                }
                Part::End if running.is_empty() => Ok(()),
                Part::End => self.encode_document(
                    &Record { text: &running, is_ids, ..Record::default() },
                    &mut encoded,
                    &mut overhead,
                ),
            }
        };
        let mut last_line_end = LastLineEnd::default();
        reader.read(file, &|_| Ok(()), &mut |part| match self.vocabulary().boundary {
            Some(_) => last_line_end.pass(part, &mut take),
            None => take(part),
        })?;
        if encoded.ends.is_empty() {
            return Err(Error::TooShort(format!(
                "there is nothing to score in {}",
                name.display()
            )));
        }
        let mut log_probs = self.log_probs_of(&encoded).into_iter();
        let score = self.summed(encoded.documents(), &mut log_probs, &overhead);
        Ok(Explanation { score, model: self.clone(), encoded })
    }

    /// Scores each of some lines or records that have been read already.
    pub(crate) fn score_records(&self, records: &[Record]) -> Result<Vec<Score>> {
        let (mut encoded, mut overheads) = (Encoded::default(), Vec::new());
        for record in records {
            self.encode_document(record, &mut encoded, overheads.push_mut(Overhead::default()))?;
        }
        let mut log_probs = self.log_probs_of(&encoded).into_iter();
        let score = |(ids, overhead)| self.summed([ids].into_iter(), &mut log_probs, overhead);
        Ok(encoded.documents().zip(&overheads).map(score).collect())
    }

    /// Appends the IDs of `text`, between boundaries if the run has one.
    fn encode_document(
        &self,
        &Record { text, is_ids, .. }: &Record,
        Encoded { ids, ends }: &mut Encoded,
        Overhead { bytes, nats, fidelity }: &mut Overhead,
    ) -> Result<()> {
        let (boundary, start) = (self.vocabulary().boundary, ids.len());
        ids.extend(boundary);
        let mut done = 0;
        if is_ids {
            ids.extend(ids_of(text));
            let (own_fidelity, length) =
                self.tokenizer().measure_ids(&ids[ids.len() - text.len() / 4..], true)?;
            (*fidelity, done) = (fidelity.and(own_fidelity), length);
        }
        for piece in self.tokenizer().safe_pieces(if is_ids { "" } else { text }) {
            let (opens, closes) = (done == 0, done + piece.len() == text.len());
            let position = Position { is_document: boundary.is_some(), opens, closes };
            let spender = &mut Spender(self.extra_costs(), nats);
            *fidelity =
                self.tokenizer().encode_and_spell(piece, position, *fidelity, ids, spender)?;
            done += piece.len();
        }
        ids.extend(boundary);
        if let (Some(&first), None) = (ids.get(start), boundary) {
            *nats -= self.first_token_log_prob(first);
        }
        *bytes += done + usize::from(boundary.is_some());
        ends.push(ids.len());
        Ok(())
    }

    /// ln p of each pair of each document, end to end.
    fn log_probs_of(&self, encoded: &Encoded) -> Vec<f64> {
        let (inputs, targets): (Vec<_>, Vec<_>) = encoded.documents().map(shift).unzip();
        self.pair_log_probs(&inputs.concat(), &targets.concat())
    }

    /// The score of `documents` as one text. It takes their pairs' `log_probs`.
    fn summed<'a>(
        &self,
        documents: impl Iterator<Item = &'a [u32]>,
        log_probs: &mut impl Iterator<Item = f64>,
        overhead: &Overhead,
    ) -> Score {
        let (mut pairs, mut log_probability, mut unknown) = (0, 0.0, 0);
        for (&target, own) in documents.flat_map(|ids| shift(ids).1).zip(log_probs) {
            pairs += 1;
            log_probability += own;
            unknown += u64::from(Some(target) == self.vocabulary().unknown);
        }
        let loss = (pairs > 0).then(|| (0.0 - log_probability) / pairs as f64);
        Score {
            pairs,
            loss,
            perplexity: loss.map(f64::exp),
            log_probability,
            unknown,
            bits_per_byte: (overhead.nats - log_probability)
                / std::f64::consts::LN_2
                / overhead.bytes as f64,
            complete: self.omission(overhead.fidelity.omission()).is_none(),
        }
    }

    fn token(&self, id: u32) -> Token {
        let is_boundary = Some(id) == self.vocabulary().boundary;
        let whole = String::from_utf8(self.tokenizer().token(id)).ok().filter(|_| !is_boundary);
        Token { id, token: whole.unwrap_or_else(|| self.tokenizer().label(id)) }
    }
}

impl Explanation {
    /// The first token of running text, which no pair predicts. A document has none.
    pub fn given(&self) -> Option<Token> {
        let is_running = self.model.vocabulary().boundary.is_none();
        self.encoded.ids.first().filter(|_| is_running).map(|&id| self.model.token(id))
    }

    /// The predicted tokens.
    pub fn tokens(&self) -> impl Iterator<Item = TokenScore> {
        let (model, mut likeliest) = (&self.model, HashMap::new());
        self.encoded.documents().flat_map(<[u32]>::array_windows).map(move |&[input, target]| {
            let expected =
                *likeliest.entry(input).or_insert_with(|| model.predictor.likeliest(input));
            let log_probability = model.predictor.log_probability(input, target);
            TokenScore {
                token: model.token(target),
                probability: log_probability.exp(),
                loss: 0.0 - log_probability,
                expected: model.token(expected),
                expected_probability: model.predictor.log_probability(input, expected).exp(),
            }
        })
    }
}

impl Serialize for Explanation {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        #[derive(Serialize)]
        struct Fields<'a> {
            #[serde(flatten)]
            score: &'a Score,
            given: Option<Token>,
            #[serde(serialize_with = "one_by_one")]
            tokens: &'a Explanation,
        }
        fn one_by_one<S: Serializer>(text: &Explanation, serializer: S) -> Result<S::Ok, S::Error> {
            serializer.collect_seq(text.tokens())
        }
        Fields { score: &self.score, given: self.given(), tokens: self }.serialize(serializer)
    }
}
