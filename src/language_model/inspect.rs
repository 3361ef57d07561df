//! A text as the model's inputs and targets, and the prediction after its last token.

use serde::Serialize;

use super::score::Token;
use super::trained::LanguageModel;
use crate::config::Document;
use crate::corpus::{Chunk, Content, Span, normalized, without_opening_markers};
use crate::dataset::shift;
use crate::error::{Error, Result};

/// A text as tokens, shifted into inputs and targets, and the row after its last token.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Inspection {
    /// Each token's text.
    pub tokens: Vec<String>,
    /// For each `<unk>`, the text that it stands for.
    pub stands_for: Vec<Option<String>>,
    /// Each token's ID.
    pub ids: Vec<u32>,
    /// All the IDs but the last.
    pub inputs: Vec<u32>,
    /// All but the first.
    pub targets: Vec<u32>,
    /// ln of the sum of exp(logit) over the whole row.
    pub log_normalizer: f64,
    /// The likeliest tokens to come next, likeliest first.
    pub next: Vec<Candidate>,
}

/// One token that could come next.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Candidate {
    /// The token.
    #[serde(flatten)]
    pub token: Token,
    /// The model's score for it.
    pub logit: f64,
    /// exp(logit - log_normalizer): the softmax.
    pub probability: f64,
    /// -ln of that.
    pub loss: f64,
    /// How often it followed the text's last token in training.
    pub count: u64,
    /// The count that the model expects. This minus `count` is the gradient of the summed loss with
    /// respect to the logit.
    pub expected_count: f64,
}

impl LanguageModel {
    /// Shows `text`, with no closing boundary, and the `top` likeliest next tokens.
    pub fn inspect(&self, text: &str, top: usize) -> Result<Inspection> {
        let text = normalized(text, self.setup.config.data.verbatim);
        let mut ids = Vec::new();
        let span = Span { starts_text: true, ..Span::default() };
        let mut whole = Chunk::default();
        whole.push(span, Content::Text(self.open_document(&text)));
        let encoded = self.encode_text(&whole, &mut ids)?;
        let Some(&last) = ids.last() else {
            return Err(Error::TooShort("the text has no token to go on from".into()));
        };
        let tokens = (0..ids.len()).map(|place| self.token_at(&encoded, &ids, place));
        let (tokens, stands_for) = tokens.map(|token| (token.token, token.stands_for)).unzip();

        let pairs = self.predictor.training_pairs();
        let row_total: u64 = pairs.counts()[pairs.row(last as usize)].iter().sum();
        let log_normalizer = self.predictor.unscaled_log_normalizer(last);
        let candidate = |(id, log_probability): (u32, f64)| Candidate {
            token: self.token(id),
            logit: log_probability + log_normalizer,
            probability: log_probability.exp(),
            loss: 0.0 - log_probability,
            count: pairs.count(last, id),
            expected_count: row_total as f64 * log_probability.exp(),
        };
        let next =
            self.predictor.likeliest(last, top, |_| true).into_iter().map(candidate).collect();
        let (inputs, targets) = shift(&ids);
        Ok(Inspection {
            tokens,
            stands_for,
            inputs: inputs.into(),
            targets: targets.into(),
            ids,
            log_normalizer,
            next,
        })
    }

    /// The part of `prompt` in its last document. If documents are lines, a line end starts a new
    /// one. A marker at its start is its boundary.
    pub(super) fn open_document<'p>(&self, prompt: &'p str) -> &'p str {
        let data = &self.setup.config.data;
        let document = match data.document {
            Document::Line => prompt.rsplit('\n').next().unwrap_or_default(),
            Document::File => prompt,
        };
        if data.verbatim { document } else { without_opening_markers(document) }
    }
}
