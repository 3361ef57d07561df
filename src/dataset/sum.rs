//! Adds up one split of several corpora: the pair counts, and all else that is known of the text.

use super::counted::{CountedText, add_extras};
use super::regroup::regroup;
use super::tally::Tally;
use crate::error::{Error, Result};

/// One split of several corpora that have one tokenizer.
pub(crate) struct TextSum {
    /// The sum so far. Once there is a `tally`, the pairs are there and those here are out of date.
    pub so_far: CountedText,
    /// `None` until a second text is added, so that a single text is not counted again.
    tally: Option<Tally>,
    /// How many pairs it has.
    pub total: u64,
}

impl TextSum {
    pub fn new(first: &CountedText) -> Self {
        Self { so_far: first.clone(), tally: None, total: first.pairs.total() }
    }

    pub fn add(&mut self, part: &CountedText) -> Result<()> {
        let is_empty = |text: &CountedText| text.pairs.total() == 0 && text.text.bytes == 0;
        if is_empty(part) {
            return Ok(());
        } else if self.tally.is_none() && is_empty(&self.so_far) {
            *self = Self::new(part);
            return Ok(());
        }
        // Files store signed 64-bit numbers. No count exceeds the total of pairs or of bytes, so it
        // is enough to check those two.
        let added = |a: u64, b| a.checked_add(b).filter(|&sum| i64::try_from(sum).is_ok());
        let too_large = || {
            Error::TooLarge(
                "the sum of these runs is past the limit of 2^63 pairs or bytes in a split".into(),
            )
        };
        let sum = &mut self.so_far;
        self.total = added(self.total, part.pairs.total()).ok_or_else(too_large)?;
        sum.text.bytes = added(sum.text.bytes, part.text.bytes).ok_or_else(too_large)?;
        let tally = self.tally.get_or_insert_with(|| Tally::starting_from(&sum.pairs));
        tally.add(&part.pairs);

        sum.text.documents += part.text.documents;
        sum.text.lossless &= part.text.lossless;
        sum.text.omission = sum.text.omission.max(part.text.omission);
        sum.text.add_fingerprints(&part.text);
        add_extras(&mut sum.extras, part.extras.clone());
        match (&mut sum.lines, &part.lines) {
            (Some(lines), Some(more)) => lines.add(more),
            (lines, _) => *lines = None,
        }
        // Groups from only some of the text would say nothing of the rest.
        if sum.groups.is_empty() || part.groups.is_empty() {
            sum.groups.clear();
        } else {
            sum.groups.extend_from_slice(&part.groups);
            regroup(&mut sum.groups, sum.text.bytes + sum.text.documents);
        }
        Ok(())
    }

    pub fn finish(mut self) -> Result<CountedText> {
        if let Some(tally) = self.tally {
            self.so_far.pairs = tally.into_counts()?.into();
        }
        Ok(self.so_far)
    }
}
