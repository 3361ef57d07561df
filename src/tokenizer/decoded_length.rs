//! How many bytes of text some token IDs stand for.

use tokenizers::DecodeOptions;

use super::codec::Tokenizer;
use super::spelling::{Fidelity, Omission};
use crate::error::{Error, Result};

impl Tokenizer {
    /// The fidelity of a corpus's own IDs, and the length of their text. A special token, such as
    /// end-of-text, counts one byte, as a document's end does. `opens` says that nothing precedes.
    pub(crate) fn measure_ids(&self, ids: &[u32], opens: bool) -> Result<(Fidelity, usize)> {
        let lengths = self.lengths.get_or_init(|| {
            let length = |id| if self.is_special(id) { 0 } else { self.token(id).len() };
            (0..self.vocabulary().size as u32).map(|id| length(id) as u32).collect()
        });
        let lengths = ids.iter().map(|&id| lengths[id as usize] as usize);
        if self.vocabulary().always_lossless {
            return Ok((Fidelity::Lossless, lengths.map(|length| length.max(1)).sum()));
        }

        // A decoder may put a space between two tokens, and none before the first.
        let before = &ids[..ids.len().min(usize::from(!opens))];
        let plain = self.plain_length(&[before, ids].concat())? - self.plain_length(before)?;
        let has_unknown = self.vocabulary().unknown.is_some_and(|unknown| ids.contains(&unknown));
        let fidelity =
            if has_unknown { Fidelity::Lacking(Omission::UnknownIds) } else { Fidelity::Lossless };
        Ok((fidelity, plain + lengths.filter(|&length| length == 0).count()))
    }

    /// It is tried twice in a row, because a lone space can decode to nothing too.
    fn is_special(&self, id: u32) -> bool {
        self.plain_length(&[id, id]).is_ok_and(|length| length == 0)
    }

    /// The length of the text of `ids`, without the special tokens.
    fn plain_length(&self, ids: &[u32]) -> Result<usize> {
        let text = self.library().decode(ids, &DecodeOptions::default());
        Ok(text.map_err(Error::tokenizer("decode these IDs"))?.len())
    }
}
