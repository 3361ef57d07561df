//! Token IDs to pair counts.
//!
//! The target of each token is the next one, so IDs `[4, 8, 9]` give inputs `[4, 8]` and targets
//! `[8, 9]`. A bigram's loss depends only on how often each such pair occurs, so the pairs are
//! counted once, and everything after this module works on the counts.

mod batch;
mod count;
mod pairs;
mod tally;

use std::sync::Arc;

use serde::{Deserialize, Serialize};

pub(crate) use batch::{Batch, Batches};
pub(crate) use count::count;
pub use pairs::PairCounts;

use crate::corpus::Split;

/// Shifts `ids` by one, into inputs and the targets that follow them.
pub fn shift(ids: &[u32]) -> (&[u32], &[u32]) {
    match ids {
        [] => (ids, ids),
        _ => (&ids[..ids.len() - 1], &ids[1..]),
    }
}

/// What is known of a split's text once the text is gone.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct TextSummary {
    /// Its length in UTF-8, with one byte for the end of each document.
    pub bytes: u64,
    /// How many documents it has.
    pub documents: u64,
    /// Whether its tokens give it back exactly.
    pub lossless: bool,
    /// XXH3-128 of a held-out text. It is the same for every tokenizer.
    pub fingerprint: Option<String>,
}

/// One split, counted.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct CountedText {
    /// How often each pair occurs.
    pub pairs: Arc<PairCounts>,
    /// The text's size and identity.
    pub text: TextSummary,
}

/// The three splits, counted.
#[derive(Clone, Debug, PartialEq)]
pub struct Dataset(pub(crate) [CountedText; 3]);

impl std::ops::Index<Split> for Dataset {
    type Output = CountedText;

    fn index(&self, split: Split) -> &CountedText {
        &self.0[split as usize]
    }
}

#[cfg(test)]
mod tests;
