//! How many bytes of text some token IDs stand for.

use std::sync::atomic::Ordering::Relaxed;

use tokenizers::DecodeOptions;

use super::codec::Tokenizer;
use super::spans::Measured;
use super::spelling::{Fidelity, Omission};
use crate::error::{Error, Result};

impl Tokenizer {
    /// The length and the fidelity of the text behind a corpus's own IDs. A special token, such as
    /// end-of-text, counts as one byte, as a document's end does.
    pub(super) fn measure_ids(&self, ids: &[u32], follows_ids: bool) -> Result<Measured> {
        let lengths = self.lengths.get_or_init(|| {
            let length = |id| if self.is_special(id) { 0 } else { self.token(id).len() };
            (0..self.vocabulary().size as u32).map(|id| length(id) as u32).collect()
        });
        let lengths = ids.iter().map(|&id| lengths[id as usize] as usize);
        if self.vocabulary().always_lossless {
            let bytes = lengths.map(|length| length.max(1) as u64).sum();
            return Ok(Measured { bytes, fidelity: Fidelity::Lossless });
        }

        // A decoder may put a space between two tokens, but none before the first. So if these IDs
        // follow others, decode them after an extra token, and subtract that token's length.
        let before = &ids[..ids.len().min(usize::from(follows_ids))];
        let plain = self.plain_length(&[before, ids].concat())? - self.plain_length(before)?;
        let has_unknown = self.vocabulary().unknown.is_some_and(|unknown| ids.contains(&unknown));
        let fidelity =
            if has_unknown { Fidelity::Lacking(Omission::UnknownIds) } else { Fidelity::Lossless };
        let specials = lengths.filter(|&length| length == 0).count();
        Ok(Measured { bytes: (plain + specials) as u64, fidelity })
    }

    /// How many bytes of `text`, white space aside, its known `ids` do not give back.
    pub(super) fn dropped_bytes(&self, text: &str, ids: &[u32]) -> u64 {
        const NOT_YET: u32 = u32::MAX;
        let printed = |text: &str| {
            text.bytes().map(|byte| u64::from(!byte.is_ascii_whitespace())).sum::<u64>()
        };
        let lengths = self
            .printed_lengths
            .get_or_init(|| (0..self.vocabulary().size).map(|_| NOT_YET.into()).collect());
        let length_of = |&id: &u32| {
            let stored = &lengths[id as usize];
            if stored.load(Relaxed) == NOT_YET {
                // A decoder treats the first token specially, so measure what a second copy adds.
                let [once, twice] = [&[id][..], &[id, id]]
                    .map(|ids| self.decode(ids).map_or(0, |text| printed(&text)));
                let is_unknown = Some(id) == self.vocabulary().unknown;
                let length = if is_unknown { 0 } else { twice.saturating_sub(once) as u32 };
                stored.store(length, Relaxed);
            }
            u64::from(stored.load(Relaxed))
        };
        printed(text).saturating_sub(ids.iter().map(length_of).sum())
    }

    /// Whether `id` decodes to nothing. It is doubled, because a lone space can decode to nothing
    /// too.
    fn is_special(&self, id: u32) -> bool {
        self.plain_length(&[id, id]).is_ok_and(|length| length == 0)
    }

    /// The length of the text of `ids`, without the special tokens.
    fn plain_length(&self, ids: &[u32]) -> Result<usize> {
        let text = self.library().decode(ids, &DecodeOptions::default());
        Ok(text.map_err(Error::tokenizer("decode these IDs"))?.len())
    }
}
