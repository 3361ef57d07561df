//! Encodes words, and spells what they leave out: the white space, and each unknown word.

use super::spans::{Neighbour, Piece};
use super::spelling::{CLOSING, END, Fidelity, GAP, OPENING, Speller};
use super::words::FoundWords;

/// Appends the IDs of `piece`, which is the next text of `words`. It is lossless if its words are
/// all known, and joining them with single spaces gives the text back.
pub(super) fn encode_words(
    words: &mut FoundWords,
    piece: Piece,
    ids: &mut Vec<u32>,
    speller: &mut impl Speller,
) -> Fidelity {
    let text = piece.text.as_bytes();
    let mut leading_gap = None;
    let mut last_word_end = 0;
    let mut single_spaces = 0;
    let mut is_lossless = true;
    let unknown = words.unknown;
    words.take(text.len(), |word, id| {
        match &text[last_word_end..word.start] {
            gap if last_word_end == 0 => leading_gap = Some(gap),
            // Nearly every gap is one space, so these are spelled together below.
            b" " => single_spaces += 1,
            gap => {
                speller.spell(GAP, gap);
                is_lossless = false;
            }
        }
        last_word_end = word.end;
        if id == unknown {
            speller.spell_unknown(&piece.text[word]);
            is_lossless = false;
        }
        ids.push(id);
    });
    speller.add(GAP, b' '.into(), single_spaces);
    speller.add(b' '.into(), END, single_spaces);

    // A piece without a word is one gap. It trails the text before it, if there is any.
    let (leading_gap, trailing_gap) = match leading_gap {
        Some(gap) => (Some(gap), Some(&text[last_word_end..])),
        None if piece.before == Neighbour::Text => (None, Some(text)),
        None => (Some(text), None),
    };
    if let Some(gap) = leading_gap {
        spell_outer_gap(gap, piece.before, OPENING, speller);
        is_lossless &= gap.is_empty() || gap == b" " && piece.before != Neighbour::Boundary;
    }
    if let Some(gap) = trailing_gap {
        spell_outer_gap(gap, piece.after, CLOSING, speller);
        is_lossless &= gap.is_empty();
    }
    if is_lossless { Fidelity::Lossless } else { Fidelity::Spelled }
}

/// Spells the white space at one end of a piece. Next to a boundary, even an empty gap is spelled,
/// in `boundary_context`.
fn spell_outer_gap(
    gap: &[u8],
    neighbour: Neighbour,
    boundary_context: u32,
    speller: &mut impl Speller,
) {
    if neighbour == Neighbour::Boundary {
        speller.spell(boundary_context, gap);
    } else if !gap.is_empty() {
        speller.spell(GAP, gap);
    }
}
