//! Where a loss comes from: the probability of each token of a text, or the loss of each line.

use std::collections::BTreeMap;
use std::io::Read;
use std::path::Path;

use serde::Serialize;

use crate::config::{DataConfig, Document};
use crate::corpus::{self, Part};
use crate::dataset::shift;
use crate::error::{Error, Result};
use crate::model::Predictor;
use crate::run::{Checkpoint, Run};

/// A text, token by token.
#[derive(Clone, Debug, Serialize)]
pub struct Score {
    /// The mean of the tokens' losses.
    pub loss: f64,
    /// exp(loss).
    pub perplexity: f64,
    /// ln of the probability of all the predicted tokens together.
    pub log_probability: f64,
    /// How many of the predicted tokens are `<unk>`, whose probability flatters.
    pub unknown: u64,
    /// The first token of running text, which nothing predicts. A document has none.
    pub given: Option<Token>,
    /// The predicted tokens.
    pub tokens: Vec<TokenScore>,
}

/// One token.
#[derive(Clone, Debug, Serialize)]
pub struct Token {
    /// Its ID.
    pub id: u32,
    /// Its text.
    pub token: String,
}

/// One prediction.
#[derive(Clone, Debug, Serialize)]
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

/// One line of a file.
#[derive(Clone, Debug, Serialize)]
pub struct LineScore<'a> {
    /// Its number, from 1.
    pub line: u64,
    /// How many of its tokens were predicted.
    pub pairs: u64,
    /// Their mean loss. One token of running text has no pair, and so no loss.
    pub loss: Option<f64>,
    /// exp(loss).
    pub perplexity: Option<f64>,
    /// How many of the predicted tokens are `<unk>`. Nonsense has many, and a low loss for it.
    pub unknown: u64,
    /// The line.
    pub text: &'a str,
}

/// Scores text with one checkpoint of a run.
pub struct Scorer<'a> {
    run: &'a Run,
    predictor: Predictor,
}

impl<'a> Scorer<'a> {
    /// Loads the checkpoint.
    pub fn new(run: &'a Run, checkpoint: Checkpoint) -> Result<Self> {
        Ok(Self { run, predictor: run.predictor(checkpoint)?.1 })
    }

    /// Scores all of `source`, read as `data` says. Errors call it `name`.
    pub fn score(&self, source: impl Read, name: &Path, data: &DataConfig) -> Result<Score> {
        let (mut texts, mut running) = (Vec::new(), String::new());
        corpus::read_stream(source, name, data, &mut |part| {
            match part {
                Part::Document { text, .. } => texts.push(text.to_owned()),
                Part::Running(text) => running += text,
                // The line end that `echo` adds is no part of a record: the boundary stands for it.
                Part::End if self.boundary().is_some() => {
                    texts.push(running.strip_suffix('\n').unwrap_or(&running).to_owned())
                }
                Part::End => texts.push(std::mem::take(&mut running)),
            }
            if running.len() + texts.len() > corpus::LONGEST_RECORD {
                return Err(Error::input(
                    name,
                    "this is past the limit of 64 MiB for one text: use --lines, or `bigram eval`",
                ));
            }
            Ok(())
        })?;

        let (mut pairs, mut given) = (Vec::new(), None);
        for text in texts.iter().filter(|text| !text.is_empty()) {
            let ids = self.encode(text)?;
            let (inputs, targets) = shift(&ids);
            pairs.extend(inputs.iter().copied().zip(targets.iter().copied()));
            given = given
                .or(ids.first().filter(|_| self.boundary().is_none()).map(|&id| self.token(id)));
        }
        if pairs.is_empty() {
            return Err(Error::input(
                name,
                "there is nothing to score: it takes two tokens to make a pair",
            ));
        }
        let unknown = self.count_unknown(pairs.iter().map(|&(_, target)| target));
        let tokens = self.score_pairs(&pairs);
        let log_probability = -tokens.iter().map(|token| token.loss).sum::<f64>();
        let loss = -log_probability / tokens.len() as f64;
        Ok(Score { loss, perplexity: loss.exp(), log_probability, unknown, given, tokens })
    }

    /// Scores each line or record of the file at `path`, or of standard input for `-`, as it is
    /// read. Blank lines are skipped, and keep their numbers.
    pub fn score_lines(
        &self,
        path: &Path,
        data: &DataConfig,
        mut emit: impl FnMut(LineScore) -> Result<()>,
    ) -> Result<()> {
        let data = DataConfig { document: Document::Line, ..data.clone() };
        let mut score_line = |part: Part| {
            let Part::Document { text, line } = part else { return Ok(()) };
            let ids = self.encode(text)?;
            let (inputs, targets) = shift(&ids);
            let sum: f64 = inputs
                .iter()
                .zip(targets)
                .map(|(&input, &target)| -self.predictor.log_probability(input, target))
                .sum();
            let loss = (!inputs.is_empty()).then(|| sum / inputs.len() as f64);
            emit(LineScore {
                line,
                pairs: inputs.len() as u64,
                loss,
                perplexity: loss.map(f64::exp),
                unknown: self.count_unknown(targets.iter().copied()),
                text,
            })
        };
        if path == "-" {
            return corpus::read_stream(
                std::io::stdin().lock(),
                "standard input".as_ref(),
                &data,
                &mut score_line,
            );
        }
        corpus::read_file(path, &data, &|_| Ok(()), &mut score_line).map(drop)
    }

    /// Takes the pairs by input, so that each row's softmax is computed once and none is kept.
    fn score_pairs(&self, pairs: &[(u32, u32)]) -> Vec<TokenScore> {
        let mut places: BTreeMap<u32, Vec<usize>> = BTreeMap::new();
        pairs
            .iter()
            .enumerate()
            .for_each(|(at, &(input, _))| places.entry(input).or_default().push(at));
        let mut scores = vec![None; pairs.len()];
        for (input, places) in places {
            let row = self.predictor.row(input);
            let expected =
                (0..row.len()).rev().max_by(|&a, &b| row[a].total_cmp(&row[b])).unwrap_or(0);
            for at in places {
                let log_probability = row[pairs[at].1 as usize];
                scores[at] = Some(TokenScore {
                    token: self.token(pairs[at].1),
                    probability: log_probability.exp(),
                    loss: 0.0 - log_probability,
                    expected: self.token(expected as u32),
                    expected_probability: row[expected].exp(),
                });
            }
        }
        scores.into_iter().flatten().collect()
    }

    /// The IDs of `text`, between boundaries if the run was trained on documents.
    fn encode(&self, text: &str) -> Result<Vec<u32>> {
        let mut ids = Vec::from_iter(self.boundary());
        self.run.tokenizer().encode_into(text, &mut ids)?;
        ids.extend(self.boundary());
        Ok(ids)
    }

    fn count_unknown(&self, ids: impl Iterator<Item = u32>) -> u64 {
        ids.filter(|&id| Some(id) == self.run.tokenizer().vocabulary().unknown).count() as u64
    }

    fn boundary(&self) -> Option<u32> {
        self.run.tokenizer().vocabulary().boundary
    }

    fn token(&self, id: u32) -> Token {
        let tokenizer = self.run.tokenizer();
        let whole =
            String::from_utf8(tokenizer.token(id)).ok().filter(|_| Some(id) != self.boundary());
        Token { id, token: whole.unwrap_or_else(|| tokenizer.label(id)) }
    }
}
