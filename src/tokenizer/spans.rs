//! The IDs of a span, between its boundary tokens.
//!
//! Tokens can leave things out: white space, unknown characters, letter case. Bits per byte must
//! pay for those too, so they go to a [`Speller`] as the text is encoded.

use super::codec::Tokenizer;
use super::spelling::{FIXED, Fidelity, LEADING_SPACE, Omission, Speller};
use super::word_gaps::encode_words;
use crate::config::TokenizerKind;
use crate::corpus::{Content, Span};
use crate::error::Result;

/// The length of an encoded text, and how much of it the tokens preserve.
#[derive(Clone, Copy, Default)]
pub(crate) struct Measured {
    /// Its length in UTF-8, and one more for each end of a document that a boundary predicts.
    pub bytes: u64,
    pub fidelity: Fidelity,
}

impl Measured {
    /// Adds a `later` text.
    pub fn add(&mut self, later: Self) {
        self.bytes += later.bytes;
        self.fidelity = self.fidelity.and(later.fidelity);
    }
}

/// What stands next to a piece of text, on one side.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Neighbour {
    Boundary,
    /// More of the same text.
    Text,
    /// No token at all, as at the start of a block of continuous text.
    Nothing,
}

/// Text that is encoded in one call.
#[derive(Clone, Copy)]
pub(super) struct Piece<'a> {
    pub text: &'a str,
    pub before: Neighbour,
    pub after: Neighbour,
}

impl Tokenizer {
    /// Appends the IDs of a span, spells what they leave out, and adds the span to `measured`.
    pub(crate) fn encode_span(
        &self,
        span: Span,
        content: Content,
        ids: &mut Vec<u32>,
        speller: &mut impl Speller,
        measured: &mut Measured,
    ) -> Result<()> {
        // If there is a boundary token, it stands at the start and at the end of each text.
        let opening = self.vocabulary().boundary.filter(|_| span.starts_text);
        let closing = self.vocabulary().boundary.filter(|_| span.ends_text);
        let has_text = self.vocabulary().kind != TokenizerKind::Ids;

        ids.extend(opening);
        match content {
            Content::Ids(given) => ids.extend(given),
            Content::Text(numbers) if !has_text => self.encode_into(numbers, ids)?,
            Content::Text(text) => {
                let before = match (opening, span.continues) {
                    (Some(_), _) => Neighbour::Boundary,
                    (None, true) => Neighbour::Text,
                    (None, false) => Neighbour::Nothing,
                };
                let after =
                    if closing.is_some() { Neighbour::Boundary } else { Neighbour::Nothing };
                self.encode_text(Piece { text, before, after }, ids, speller, measured)?;
            }
        }
        ids.extend(closing);

        if !has_text {
            measured.fidelity = Fidelity::Lacking(Omission::NoText);
            return Ok(());
        }
        if let Content::Ids(given) = content {
            measured.add(self.measure_ids(given, span.continues)?);
        }
        measured.bytes += u64::from(closing.is_some());
        Ok(())
    }

    /// Encodes a text in pieces, because the library takes up to 50 times a piece's size in memory.
    fn encode_text(
        &self,
        whole: Piece,
        ids: &mut Vec<u32>,
        speller: &mut impl Speller,
        measured: &mut Measured,
    ) -> Result<()> {
        let mut before = whole.before;
        let mut texts = self.safe_pieces(whole.text).peekable();
        while let Some(text) = texts.next() {
            let after = if texts.peek().is_some() { Neighbour::Text } else { whole.after };
            let piece = Piece { text, before, after };
            let fidelity = self.encode_piece(piece, measured.fidelity, ids, speller)?;
            measured.add(Measured { bytes: text.len() as u64, fidelity });
            before = Neighbour::Text;
        }
        Ok(())
    }

    /// Encodes and spells `piece` as its kind of tokenizer needs, and says how much of it is kept.
    fn encode_piece(
        &self,
        piece: Piece,
        so_far: Fidelity,
        ids: &mut Vec<u32>,
        speller: &mut impl Speller,
    ) -> Result<Fidelity> {
        let words = self.direct.as_ref().and_then(|direct| direct.word_ids());
        // These tokens cannot show whether a text starts with a space, so that costs one bit.
        if piece.before == Neighbour::Nothing && (self.drops_leading_space || words.is_some()) {
            speller.add(FIXED, LEADING_SPACE, 1);
        }
        if let Some((words, unknown)) = words {
            return Ok(encode_words(words, unknown, piece, ids, speller));
        }

        let start = ids.len();
        self.encode_whole(piece.text, ids)?;
        let new_ids = &ids[start..];
        if self.vocabulary().always_lossless {
            return Ok(Fidelity::Lossless);
        }
        let unknown = self.vocabulary().unknown.filter(|unknown| new_ids.contains(unknown));
        if self.vocabulary().kind == TokenizerKind::Char {
            return Ok(spell_unknown_characters(piece.text, new_ids, unknown, speller));
        }
        self.find_what_is_lost(piece, new_ids, unknown, so_far, speller)
    }
}

/// Spells each character of `text` whose ID is `unknown`. `ids` has one ID for each character, and
/// `unknown` is `None` if every character is known.
fn spell_unknown_characters(
    text: &str,
    ids: &[u32],
    unknown: Option<u32>,
    speller: &mut impl Speller,
) -> Fidelity {
    let Some(unknown) = unknown else { return Fidelity::Lossless };
    for (character, _) in text.chars().zip(ids).filter(|&(_, &id)| id == unknown) {
        speller.spell_unknown(character.encode_utf8(&mut [0; 4]));
    }
    Fidelity::Spelled
}
