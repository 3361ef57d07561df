//! The IDs of a span, between its boundary tokens.
//!
//! Tokens can leave things out: white space, unknown characters, letter case. Bits per byte must
//! pay for those too, so they go to a [`Speller`] as the text is encoded.

use super::codec::Tokenizer;
use super::spelling::{FIXED, Fidelity, LEADING_SPACE, Omission, Speller};
use super::word_gaps::encode_words;
use super::words::FoundWords;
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

/// Encodes some spans, one after another.
pub(crate) struct SpanEncoder<'a> {
    tokenizer: &'a Tokenizer,
    /// For `word`, the words of all the spans, which are faster to look up together.
    words: Option<FoundWords>,
}

impl Tokenizer {
    /// An encoder for these `spans`. It must be given just those, in the same order.
    pub(crate) fn encoder_for<'c>(
        &self,
        spans: impl Iterator<Item = (Span, Content<'c>)>,
    ) -> SpanEncoder<'_> {
        let texts = spans.filter_map(|(_, content)| match content {
            Content::Text(text) => Some(text),
            Content::Ids(_) => None,
        });
        let direct = self.direct.as_ref().filter(|_| self.vocabulary().kind == TokenizerKind::Word);
        SpanEncoder { tokenizer: self, words: direct.and_then(|direct| direct.find_words(texts)) }
    }
}

impl SpanEncoder<'_> {
    /// Appends the IDs of the next span, spells what they leave out, and adds it to `measured`.
    pub fn encode(
        &mut self,
        span: Span,
        content: Content,
        ids: &mut Vec<u32>,
        speller: &mut impl Speller,
        measured: &mut Measured,
    ) -> Result<()> {
        let tokenizer = self.tokenizer;
        // If there is a boundary token, it stands at the start and at the end of each text.
        let opening = tokenizer.vocabulary().boundary.filter(|_| span.starts_text);
        let closing = tokenizer.vocabulary().boundary.filter(|_| span.ends_text);
        let has_text = tokenizer.vocabulary().kind != TokenizerKind::Ids;

        ids.extend(opening);
        match content {
            Content::Ids(given) => ids.extend(given),
            Content::Text(numbers) if !has_text => tokenizer.encode_into(numbers, ids)?,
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
            measured.add(tokenizer.measure_ids(given, span.continues)?);
        }
        measured.bytes += u64::from(closing.is_some());
        Ok(())
    }

    fn encode_text(
        &mut self,
        whole: Piece,
        ids: &mut Vec<u32>,
        speller: &mut impl Speller,
        measured: &mut Measured,
    ) -> Result<()> {
        let tokenizer = self.tokenizer;
        // These tokens cannot show whether a text starts with a space, so that costs one bit.
        let hides_space = tokenizer.drops_leading_space || self.words.is_some();
        if whole.before == Neighbour::Nothing && hides_space {
            speller.add(FIXED, LEADING_SPACE, 1);
        }
        if let Some(words) = &mut self.words {
            let fidelity = encode_words(words, whole, ids, speller);
            measured.add(Measured { bytes: whole.text.len() as u64, fidelity });
            return Ok(());
        }

        // In pieces, because the library takes up to 50 times a piece's size in memory.
        let mut before = whole.before;
        let mut texts = tokenizer.safe_pieces(whole.text).peekable();
        while let Some(text) = texts.next() {
            let after = if texts.peek().is_some() { Neighbour::Text } else { whole.after };
            let piece = Piece { text, before, after };
            let fidelity = tokenizer.encode_piece(piece, measured.fidelity, ids, speller)?;
            measured.add(Measured { bytes: text.len() as u64, fidelity });
            before = Neighbour::Text;
        }
        Ok(())
    }
}

impl Tokenizer {
    /// Encodes and spells `piece` as its kind of tokenizer needs, and says how much of it is kept.
    fn encode_piece(
        &self,
        piece: Piece,
        so_far: Fidelity,
        ids: &mut Vec<u32>,
        speller: &mut impl Speller,
    ) -> Result<Fidelity> {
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
