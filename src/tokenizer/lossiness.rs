//! What a pretrained tokenizer loses of a text, found by decoding its IDs and comparing the two.

use super::codec::Tokenizer;
use super::spans::{Neighbour, Piece};
use super::spelling::{DROPPED_BYTE, FIXED, Fidelity, Omission, Speller};
use crate::error::Result;

impl Tokenizer {
    /// Spells the text behind each `unknown` token among `ids`, and charges for any bytes that the
    /// tokenizer dropped. `so_far` is the fidelity of the text before `piece`.
    pub(super) fn find_what_is_lost(
        &self,
        piece: Piece,
        ids: &[u32],
        unknown: Option<u32>,
        so_far: Fidelity,
        speller: &mut impl Speller,
    ) -> Result<Fidelity> {
        // Decoding is slow. Once the text is known to be lossy, decode only to find the text behind
        // unknown tokens. That search fails if the tokenizer dropped line ends.
        let can_find_unknown =
            unknown.is_some() && !(self.drops_line_ends && piece.text.contains('\n'));
        let fidelity = match so_far {
            Fidelity::Lacking(_) if !can_find_unknown => so_far,
            _ => self.compare_with_decoded(piece, ids, unknown, speller)?,
        };
        if fidelity.omission().is_some() {
            speller.add(FIXED, DROPPED_BYTE, self.dropped_bytes(piece.text, ids));
        }
        Ok(fidelity)
    }

    fn compare_with_decoded(
        &self,
        piece: Piece,
        ids: &[u32],
        unknown: Option<u32>,
        speller: &mut impl Speller,
    ) -> Result<Fidelity> {
        let decoded = self.decode(ids)?;
        let known_parts = match unknown {
            Some(unknown) => decoded.split(&*self.token_string(unknown)).collect(),
            None => vec![decoded.as_str()],
        };
        // A decoder drops a leading space. That is no loss after other text, because decoding the
        // two together restores it. Nor is it at the very start, where `LEADING_SPACE` pays for it.
        let may_drop_space = match piece.before {
            Neighbour::Text => true,
            Neighbour::Nothing => self.drops_leading_space,
            Neighbour::Boundary => false,
        };
        let without_space = piece.text.strip_prefix(' ').filter(|_| may_drop_space);
        let found = holes(piece.text, &known_parts).or_else(|| holes(without_space?, &known_parts));
        let Some(unknown_texts) = found else {
            return Ok(Fidelity::Lacking(omission(piece.text, &known_parts)));
        };
        unknown_texts.iter().for_each(|text| speller.spell_unknown(text));
        Ok(if unknown.is_some() { Fidelity::Spelled } else { Fidelity::Lossless })
    }
}

/// The smallest kind of difference that explains why the `known_parts` do not match `text`.
fn omission(text: &str, known_parts: &[&str]) -> Omission {
    fn without_spaces(text: &str) -> String {
        text.split_whitespace().collect()
    }
    let matches_after = |change: fn(&str) -> String| {
        let changed_parts = Vec::from_iter(known_parts.iter().map(|part| change(part)));
        holes(&change(text), &changed_parts).is_some()
    };
    if matches_after(without_spaces) {
        Omission::WhiteSpace
    } else if matches_after(str::to_lowercase) {
        Omission::Case
    } else if matches_after(|text| without_spaces(text).to_lowercase()) {
        Omission::CaseAndWhiteSpace
    } else {
        Omission::Characters
    }
}

/// The text between the `known_parts`, if `text` has them in order, from its start to its end.
fn holes<'t>(text: &'t str, known_parts: &[impl AsRef<str>]) -> Option<Vec<&'t str>> {
    let [first, middle @ .., last] = known_parts else {
        return (text == known_parts[0].as_ref()).then(Vec::new);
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
