//! Where a text can be cut, for another thread to take the rest, without changing a token.

use super::codec::Tokenizer;
use crate::config::TokenizerKind;
use crate::corpus::CHUNK_BYTES;

/// How much text on each side of a cut is encoded to test it: far more than any usual token.
const CONTEXT_BYTES: usize = 512;
/// For each kind of place. Every try encodes the context again, so they are kept few.
const MOST_TRIES: usize = 8;

pub(super) fn anywhere(text: &str) -> Option<usize> {
    Some(text.len())
}

pub(super) fn before_white_space(text: &str) -> Option<usize> {
    let last_word_end = text[..text.rfind(char::is_whitespace)?].trim_end().len();
    Some(last_word_end).filter(|&at| at > 0)
}

impl Tokenizer {
    /// A safe cut near the end of `text`, whatever text may follow.
    pub(crate) fn safe_cut(&self, text: &str) -> Option<usize> {
        match self.vocabulary().kind {
            TokenizerKind::Char | TokenizerKind::Byte => anywhere(text),
            TokenizerKind::Word | TokenizerKind::Ids => before_white_space(text),
            TokenizerKind::Bpe | TokenizerKind::Pretrained => self.tried_cut(text),
        }
    }

    /// `text` in one or more pieces of a few chunks each, as far as there are safe cuts.
    pub(super) fn safe_pieces<'t>(&self, text: &'t str) -> impl Iterator<Item = &'t str> {
        let mut rest = Some(text);
        std::iter::from_fn(move || {
            let text = rest.take()?;
            let mut ends = (2 * CHUNK_BYTES..text.len()).step_by(CHUNK_BYTES);
            let cut = ends.find_map(|end| self.safe_cut(&text[..text.floor_char_boundary(end)]));
            rest = cut.map(|cut| &text[cut..]);
            Some(&text[..cut.unwrap_or(text.len())])
        })
    }

    /// Finds a cut by trial, because each subword tokenizer splits text by its own pattern. Most
    /// split at the end of a word, so those places are tried first. A cut is safe if the text
    /// around it has the same IDs with the cut as without.
    fn tried_cut(&self, text: &str) -> Option<usize> {
        let end = text.floor_char_boundary(text.len().checked_sub(CONTEXT_BYTES)?);
        // One chunk's worth is enough: anything earlier was searched when it was the end.
        let start = text.floor_char_boundary(end.saturating_sub(CHUNK_BYTES));
        let places =
            || text[start..end].char_indices().rev().zip(text[start..end].chars().rev().skip(1));
        let before_space = places()
            .filter(|&((_, next), previous)| !previous.is_whitespace() && next.is_whitespace());
        let before_mark = places()
            .filter(|&((_, next), previous)| previous.is_alphanumeric() && is_punctuation(next));
        let tries = before_space.take(MOST_TRIES).chain(before_mark.take(MOST_TRIES));
        let mut tries = tries.chain(places().take(2 * MOST_TRIES)).map(|((at, _), _)| start + at);
        // Test from two starting points, because the tokens of a long run of one letter depend on
        // where the run starts.
        tries.find(|&at| (0..2).all(|shorter| self.keeps_ids(text, at, shorter)))
    }

    fn keeps_ids(&self, text: &str, cut: usize, shorter: usize) -> bool {
        let start = text.floor_char_boundary(cut.saturating_sub(CONTEXT_BYTES));
        let start = text.ceil_char_boundary(start + shorter).min(cut);
        let end = text.floor_char_boundary(cut + CONTEXT_BYTES);
        match [start..end, start..cut, cut..end].map(|range| self.encode(&text[range])) {
            [Ok(whole), Ok(before), Ok(after)] => whole == [before, after].concat(),
            _ => false,
        }
    }
}

/// The marks that end a clause in scripts without spaces, and ASCII's, for code without spaces.
fn is_punctuation(c: char) -> bool {
    c.is_ascii_punctuation() || "。、，！？；：।።།။។".contains(c)
}
