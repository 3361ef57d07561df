//! What a text's tokens leave out, spelled byte by byte, so that bits per byte pays for all of it.
//!
//! The text behind an `<unk>` and the white space between `word` tokens are each spelled as a chain
//! of (context, symbol) pairs: from a context that says what is being spelled, through its bytes,
//! to [`END`]. A reader who has the tokens and the text's length can rebuild the text from them.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::Tokenizer;
use super::direct::Direct;
use super::words::WordMap;
use crate::error::Result;

/// The symbols are the 256 bytes, and this one.
pub(crate) const END: u32 = 256;
pub(crate) const SYMBOLS: usize = 257;

/// The contexts are the 256 bytes, and these: the starts of an unknown token, of the white space
/// between two words, and of that before and after the words of a document.
pub(crate) const UNKNOWN: u32 = 256;
const GAP: u32 = 257;
const OPENING: u32 = 258;
const CLOSING: u32 = 259;
/// Whether running text starts with white space. It costs one bit, because training's blocks nearly
/// all do and a user's texts nearly never.
pub(crate) const TOSS: u32 = 260;
pub(crate) const CONTEXTS: usize = 261;

/// Takes a context, a symbol, and how many times that pair came.
pub(crate) trait Speller {
    fn add(&mut self, context: u32, symbol: u32, count: u64);

    #[inline(always)]
    fn spell(&mut self, mut context: u32, bytes: &[u8]) {
        for symbol in bytes.iter().map(|&byte| byte.into()).chain([END]) {
            self.add(std::mem::replace(&mut context, symbol), symbol, 1);
        }
    }
}

/// Where a text stands in its document, or in its stretch of running text.
#[derive(Clone, Copy)]
pub(crate) struct Position {
    pub is_document: bool,
    pub opens: bool,
    pub closes: bool,
}

/// How much of a text its tokens hold, from the most to the least.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Fidelity {
    /// They give it back.
    #[default]
    Lossless,
    /// They give it back, with what was spelled.
    Spelled,
    Lacking(Omission),
}

/// Why a figure in bits per byte does not pay for the whole text.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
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
    #[error(
        "it is a run of format 1, which has no counts of first tokens, spelling or groups of \
         text: train it again"
    )]
    OlderFormat,
}

impl Fidelity {
    /// That of this text and a later one together.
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

impl Tokenizer {
    /// Appends the IDs of `text`, and spells what they leave out. Gives its fidelity together with
    /// the text `so_far`.
    pub(crate) fn encode_and_spell(
        &self,
        text: &str,
        position: Position,
        so_far: Fidelity,
        ids: &mut Vec<u32>,
        speller: &mut impl Speller,
    ) -> Result<Fidelity> {
        if let Some(Direct::Word { ids: words, unknown, .. }) = &self.direct {
            return Ok(so_far.and(spell_words(words, *unknown, text, position, ids, speller)));
        }
        let start = ids.len();
        self.encode_into(text, ids)?;
        let ids = &ids[start..];
        let unknown = self.vocabulary.unknown.filter(|unknown| ids.contains(unknown));
        if self.drops_leading_space && position.opens && !position.is_document {
            speller.add(TOSS, 0, 1);
        }
        Ok(match (&self.direct, unknown) {
            (Some(_), Some(unknown)) => {
                for (c, _) in text.chars().zip(ids).filter(|&(_, &id)| id == unknown) {
                    speller.spell(UNKNOWN, c.encode_utf8(&mut [0; 4]).as_bytes());
                }
                so_far.and(Fidelity::Spelled)
            }
            (Some(_), None) => so_far,
            // Decoding is slow, and would tell nothing new.
            (None, None) if self.vocabulary.always_lossless || so_far.omission().is_some() => {
                so_far
            }
            (None, _) => so_far.and(self.spell_by_decoding(text, position, ids, unknown, speller)?),
        })
    }

    /// Finds the text behind each `unknown` by laying the decoded IDs over `text`.
    fn spell_by_decoding(
        &self,
        text: &str,
        position: Position,
        ids: &[u32],
        unknown: Option<u32>,
        speller: &mut impl Speller,
    ) -> Result<Fidelity> {
        let (decoded, mark) = (self.decode(ids)?, unknown.map(|id| self.spelling(id)));
        let known = mark.map_or(vec![decoded.as_str()], |mark| decoded.split(&mark).collect());
        // That space joins the text to the one before it, or its toss has paid for it.
        let may_drop_space = !position.opens || !position.is_document && self.drops_leading_space;
        let texts = [Some(text), text.strip_prefix(' ').filter(|_| may_drop_space)];
        if let Some(holes) = texts.into_iter().flatten().find_map(|text| holes(text, &known)) {
            holes.iter().for_each(|hole| speller.spell(UNKNOWN, hole.as_bytes()));
            return Ok(if unknown.is_some() { Fidelity::Spelled } else { Fidelity::Lossless });
        }

        let fits_after = |change: fn(&str) -> String| {
            holes(&change(text), &Vec::from_iter(known.iter().map(|part| change(part)))).is_some()
        };
        fn unspaced(text: &str) -> String {
            text.split_whitespace().collect()
        }
        Ok(Fidelity::Lacking(if fits_after(unspaced) {
            Omission::WhiteSpace
        } else if fits_after(str::to_lowercase) {
            Omission::Case
        } else if fits_after(|text| unspaced(text).to_lowercase()) {
            Omission::CaseAndWhiteSpace
        } else {
            Omission::Characters
        }))
    }
}

/// What stands between the `known` parts of `text`, if it is made of them in order.
fn holes<'t>(text: &'t str, known: &[impl AsRef<str>]) -> Option<Vec<&'t str>> {
    let [first, middle @ .., last] = known else {
        return (text == known[0].as_ref()).then(Vec::new);
    };
    let mut rest = text.strip_prefix(first.as_ref())?.strip_suffix(last.as_ref())?;
    let mut holes = Vec::new();
    for part in middle {
        let (hole, after) = rest.split_once(part.as_ref())?;
        holes.push(hole);
        rest = after;
    }
    holes.push(rest);
    Some(holes)
}

fn spell_words(
    words: &WordMap,
    unknown: u32,
    text: &str,
    position: Position,
    ids: &mut Vec<u32>,
    speller: &mut impl Speller,
) -> Fidelity {
    let bytes = text.as_bytes();
    let (mut opening, mut end, mut spaces, mut is_lossless) = (bytes, 0, 0, true);
    words.look_up(text, |word: Range<usize>, number| {
        match &bytes[end..word.start] {
            gap if end == 0 => opening = gap,
            // Nearly all gaps are this one, so they are added together.
            b" " => spaces += 1,
            gap => {
                speller.spell(GAP, gap);
                is_lossless = false;
            }
        }
        end = word.end;
        let id = (number as u32).checked_sub(1).unwrap_or(unknown);
        if id == unknown {
            speller.spell(UNKNOWN, &bytes[word]);
            is_lossless = false;
        }
        ids.push(id);
    });
    speller.add(GAP, b' '.into(), spaces);
    speller.add(b' '.into(), END, spaces);

    // With no word at all, the one gap opens the text, or else closes it.
    let (opening, closing) = match end {
        0 if position.opens => (Some(opening), None),
        0 => (None, Some(opening)),
        _ => (Some(opening), Some(&bytes[end..])),
    };
    let is_edge = |is_end: bool| position.is_document && is_end;
    if position.opens && !position.is_document {
        speller.add(TOSS, 0, 1);
    }
    for (gap, edge) in [
        (opening, is_edge(position.opens).then_some(OPENING)),
        (closing, is_edge(position.closes).then_some(CLOSING)),
    ] {
        if let Some(gap) = gap.filter(|gap| edge.is_some() || !gap.is_empty()) {
            speller.spell(edge.unwrap_or(GAP), gap);
        }
    }
    let joins = |gap: &[u8]| gap.is_empty() || gap == b" " && !is_edge(position.opens);
    if is_lossless && opening.is_none_or(joins) && closing.is_none_or(<[u8]>::is_empty) {
        Fidelity::Lossless
    } else {
        Fidelity::Spelled
    }
}
