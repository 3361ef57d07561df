//! What a text's tokens leave out, spelled byte by byte, so that bits per byte pays for all of it.
//!
//! The text behind an `<unk>` and the white space between `word` tokens are each spelled as a chain
//! of (context, symbol) pairs: from a context that says what is being spelled, through its bytes,
//! to [`END`]. A reader who has the tokens and the text's length can rebuild the text from them.

use serde::{Deserialize, Serialize};

/// The symbols are the 256 bytes, and this one.
pub(crate) const END: u32 = 256;
pub(crate) const SYMBOLS: usize = 257;

/// The contexts are the 256 bytes and the five below. The first four start a chain: an unknown
/// token, the white space between two words, and that before and after a document's words.
pub(crate) const UNKNOWN: u32 = 256;
pub(super) const GAP: u32 = 257;
pub(super) const OPENING: u32 = 258;
pub(super) const CLOSING: u32 = 259;
/// The context of the two symbols below, whose costs are fixed and not learned from counts.
pub(crate) const FIXED: u32 = 260;
/// Whether continuous text starts with white space. It costs a fixed one bit, because counts would
/// mislead: nearly every training block does, and nearly no text that a user scores.
pub(crate) const LEADING_SPACE: u32 = 0;
/// A byte that a tokenizer has dropped. It costs eight bits, so that dropping text cannot improve a
/// score.
pub(crate) const DROPPED_BYTE: u32 = 1;
pub(crate) const CONTEXTS: usize = 261;

/// Receives the spelled (context, symbol) pairs, to count them or to add up their cost.
pub(crate) trait Speller {
    fn add(&mut self, context: u32, symbol: u32, count: u64);

    #[inline(always)]
    fn spell(&mut self, mut context: u32, bytes: &[u8]) {
        for symbol in bytes.iter().map(|&byte| byte.into()).chain([END]) {
            self.add(std::mem::replace(&mut context, symbol), symbol, 1);
        }
    }

    /// Spells the `text` behind one `<unk>`.
    fn spell_unknown(&mut self, text: &str) {
        self.spell(UNKNOWN, text.as_bytes());
    }
}

/// For each context, the count of each symbol. A context's row is allocated on first use.
pub(crate) struct SpellingCounts(Vec<Option<Box<[u64; SYMBOLS]>>>);

impl Default for SpellingCounts {
    fn default() -> Self {
        Self(vec![None; CONTEXTS])
    }
}

impl Speller for SpellingCounts {
    #[inline(always)]
    fn add(&mut self, context: u32, symbol: u32, count: u64) {
        #[cold]
        fn new_row() -> Box<[u64; SYMBOLS]> {
            Box::new([0; SYMBOLS])
        }
        self.0[context as usize].get_or_insert_with(new_row)[symbol as usize] += count;
    }
}

impl SpellingCounts {
    /// Each (context, symbol) pair that occurred, with its count.
    pub fn entries(&self) -> Vec<((u32, u32), u64)> {
        let mut entries = Vec::new();
        for (context, row) in (0..).zip(&self.0) {
            let counts = (0..).zip(row.as_deref().map_or(&[][..], |row| row));
            let occurring = counts.filter(|&(_, &count)| count > 0);
            entries.extend(occurring.map(|(symbol, &count)| ((context, symbol), count)));
        }
        entries
    }
}

/// How much of a text its tokens hold, from the most to the least.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Fidelity {
    /// Decoding the tokens gives the text back.
    #[default]
    Lossless,
    /// The tokens and the spelled bytes together give the text back.
    Spelled,
    Lacking(Omission),
}

/// Why a figure in bits per byte does not pay for the whole text.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, thiserror::Error,
)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
#[allow(missing_docs, reason = "each has its message")]
pub enum Omission {
    #[error("its tokenizer drops case")]
    Case,
    #[error("its tokenizer changes white space")]
    WhiteSpace,
    #[error("its tokenizer drops case and changes white space")]
    CaseAndWhiteSpace,
    #[error("its tokenizer drops or changes characters")]
    Characters,
    #[error("the text behind its unknown IDs is not in the corpus")]
    UnknownIds,
    #[error("its tokens are IDs with no text")]
    NoText,
    #[error("its run has no counts of first tokens, spelling or groups of text: train it again")]
    #[serde(rename = "older_format")]
    NotCounted,
}

impl Fidelity {
    /// The fidelity of this text followed by a `later` one: the worse of the two, or the first
    /// omission.
    pub fn and(self, later: Self) -> Self {
        match (self, later) {
            (Self::Lacking(_), _) | (_, Self::Lossless) => self,
            _ => later,
        }
    }

    pub fn omission(self) -> Option<Omission> {
        if let Self::Lacking(omission) = self { Some(omission) } else { None }
    }
}
