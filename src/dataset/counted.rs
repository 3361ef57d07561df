//! What is kept of a corpus once it is counted.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::overlap::LineSample;
use super::pairs::PairCounts;
use crate::corpus::Split;
use crate::tokenizer::Omission;
use crate::tokenizer::spelling::CONTEXTS;

/// What is known of a split's text once the text is gone.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct TextSummary {
    /// Its length in UTF-8, with one byte for each end of a document that a boundary predicts.
    pub bytes: u64,
    /// How many documents it has.
    pub documents: u64,
    /// Whether decoding its tokens gives back the text exactly.
    pub lossless: bool,
    /// What is lost of the text, if anything, even after spelling the bytes that tokens leave out.
    pub omission: Option<Omission>,
    /// XXH3-128 of a held-out text. It is the same for every tokenizer.
    pub fingerprint: Option<String>,
    /// The sum of the hashes of a held-out text's documents and segments. It is the same in any
    /// order, and however the text was divided into shards.
    pub unordered_fingerprint: Option<String>,
}

/// One split, counted.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct CountedText {
    /// How often each pair occurs.
    pub pairs: Arc<PairCounts>,
    /// The text's size and identity.
    pub text: TextSummary,
    pub(crate) extras: Extras,
    /// A held-out text in groups: all of it, or an even sample of a long one. Empty for training.
    pub(crate) groups: Vec<Group>,
    /// A sample of its long lines. Token IDs have none, nor has a run that was saved without one.
    pub(crate) lines: Option<LineSample>,
}

impl CountedText {
    /// No text at all.
    pub(crate) fn empty(vocab_size: usize) -> Self {
        let pairs = PairCounts::from_sorted(vocab_size, []).expect("no pair is out of order");
        let text = TextSummary { lossless: true, ..TextSummary::default() };
        let lines = Some(LineSample::default());
        Self { pairs: pairs.into(), text, extras: Extras::new(), groups: Vec::new(), lines }
    }

    /// Whether a loss on it compares with one on `other`. Under one tokenizer, equal counts are
    /// enough, because a loss depends on nothing else.
    pub(crate) fn is_comparable(&self, other: &Self) -> bool {
        let has_same_counts = || self.text.bytes == other.text.bytes && self.pairs == other.pairs;
        self.text.is_same_text(&other.text) || has_same_counts()
    }

    /// In bytes, roughly.
    pub(crate) fn size_in_memory(&self) -> usize {
        let row_starts = size_of_val(self.pairs.row_starts());
        let pairs = size_of_val(self.pairs.targets()) + size_of_val(self.pairs.counts());
        let groups: usize = self.groups.iter().map(|group| size_of_val(&*group.pairs)).sum();
        let lines = self.lines.as_ref().map_or(0, |lines| size_of_val(&*lines.0));
        row_starts + pairs + groups + lines
    }

    /// Held-out text as training text, which has no fingerprints and no groups.
    pub(crate) fn into_training(self) -> Self {
        let text = TextSummary { fingerprint: None, unordered_fingerprint: None, ..self.text };
        Self { text, groups: Vec::new(), ..self }
    }
}

/// Counts of (context, symbol) for what bits per byte must cover besides the token pairs: the
/// spelling of the bytes that tokens leave out and, under the context [`FIRST_TOKEN`], each token
/// that nothing precedes.
pub(crate) type Extras = BTreeMap<(u32, u32), u64>;

pub(super) fn add_extras(sum: &mut Extras, part: impl IntoIterator<Item = ((u32, u32), u64)>) {
    part.into_iter().for_each(|(key, count)| *sum.entry(key).or_default() += count);
}

pub(crate) const FIRST_TOKEN: u32 = CONTEXTS as u32;

/// One segment of a held-out text, counted again by itself, for confidence intervals.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Group {
    /// Input, target and count.
    pub pairs: Vec<[u32; 3]>,
    pub extras: Extras,
    pub bytes: u64,
    /// Its full length over the length counted: above 1 if a very long document was cut short.
    pub weight: f64,
    /// The share of its text that was sampled into groups: 1 unless the text is long.
    pub share: f64,
}

impl Group {
    /// The sum of `of_pair(input, target)`, repeats included.
    pub fn summed(&self, of_pair: impl Fn(u32, u32) -> f64) -> f64 {
        self.pairs
            .iter()
            .map(|&[input, target, count]| f64::from(count) * of_pair(input, target))
            .sum()
    }
}

/// The three splits, counted.
#[derive(Clone, Debug, PartialEq)]
pub struct Dataset(pub(crate) [CountedText; 3]);

impl Dataset {
    /// The share of the long lines of `held_out`, by bytes, that the training text has too.
    pub fn overlap(&self, held_out: &CountedText) -> Option<f64> {
        held_out.lines.as_ref()?.overlap(self[Split::Train].lines.as_ref()?)
    }
}

impl std::ops::Index<Split> for Dataset {
    type Output = CountedText;

    fn index(&self, split: Split) -> &CountedText {
        &self.0[split as usize]
    }
}
