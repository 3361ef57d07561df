//! A span's tokens between their boundaries, and the spelling of what those tokens leave out.

use super::codec::Tokenizer;
use super::spelling::*;
use super::words::WordIds;
use crate::config::TokenizerKind;
use crate::corpus::{Content, Span};
use crate::error::Result;

/// What stands on the two sides of a piece of text.
#[derive(Clone, Copy)]
struct Sides {
    is_after_boundary: bool,
    is_after_text: bool,
    is_before_boundary: bool,
}

impl Sides {
    /// Whether nothing at all precedes it, as at the start of a block of running text.
    fn is_first(self) -> bool {
        !self.is_after_boundary && !self.is_after_text
    }
}

/// What is known of some text beside its IDs.
#[derive(Clone, Copy, Default)]
pub(crate) struct Measured {
    /// Its length in UTF-8, with one for each end that a boundary predicts.
    pub bytes: u64,
    pub fidelity: Fidelity,
}

impl Tokenizer {
    /// Appends the IDs of a span, spells what they leave out, and adds the span to `measured`.
    ///
    /// This is where boundaries go: if the run has one, at the start and the end of each text.
    pub(crate) fn encode_span(
        &self,
        span: Span,
        content: Content,
        ids: &mut Vec<u32>,
        speller: &mut impl Speller,
        measured: &mut Measured,
    ) -> Result<()> {
        let opening = self.vocabulary().boundary.filter(|_| span.starts_text);
        let closing = self.vocabulary().boundary.filter(|_| span.ends_text);
        ids.extend(opening);
        if self.vocabulary().kind == TokenizerKind::Ids {
            ids.extend(if let Content::Ids(own) = content {
                own.into()
            } else {
                self.encode(content.text())?
            });
            ids.extend(closing);
            measured.fidelity = Fidelity::Lacking(Omission::NoText);
            return Ok(());
        } else if let Content::Ids(own) = content {
            let (fidelity, bytes) = self.measure_ids(own, !span.continues)?;
            measured.fidelity = measured.fidelity.and(fidelity);
            measured.bytes += bytes as u64;
            ids.extend(own);
        } else {
            let mut sides = Sides {
                is_after_boundary: opening.is_some(),
                is_after_text: span.continues,
                is_before_boundary: false,
            };
            let mut pieces = self.safe_pieces(content.text()).peekable();
            while let Some(piece) = pieces.next() {
                sides.is_before_boundary = closing.is_some() && pieces.peek().is_none();
                measured.fidelity = measured.fidelity.and(self.encode_and_spell(
                    piece,
                    sides,
                    measured.fidelity,
                    ids,
                    speller,
                )?);
                sides = Sides { is_after_boundary: false, is_after_text: true, ..sides };
            }
            measured.bytes += content.len() as u64;
        }
        ids.extend(closing);
        measured.bytes += u64::from(closing.is_some());
        Ok(())
    }

    /// Gives the fidelity of `text`, unless that of the text `so_far` is as bad.
    fn encode_and_spell(
        &self,
        text: &str,
        sides: Sides,
        so_far: Fidelity,
        ids: &mut Vec<u32>,
        speller: &mut impl Speller,
    ) -> Result<Fidelity> {
        let word_ids = self.direct.as_ref().and_then(|direct| direct.word_ids());
        if sides.is_first() && (self.drops_leading_space || word_ids.is_some()) {
            speller.add(FIXED, LEADING_SPACE, 1);
        }
        if let Some((word_ids, unknown)) = word_ids {
            return Ok(spell_words(word_ids, unknown, text, sides, ids, speller));
        }
        let start = ids.len();
        self.encode_whole(text, ids)?;
        let ids = &ids[start..];
        let unknown = self.vocabulary().unknown.filter(|unknown| ids.contains(unknown));
        Ok(match (&self.direct, unknown) {
            (Some(_), Some(unknown)) => {
                for (c, _) in text.chars().zip(ids).filter(|&(_, &id)| id == unknown) {
                    speller.spell_unknown(c.encode_utf8(&mut [0; 4]));
                }
                Fidelity::Spelled
            }
            (Some(_), None) => Fidelity::Lossless,
            (None, _) if self.vocabulary().always_lossless => so_far,
            (None, _) => {
                // Decoding is slow. It tells nothing new of a text that is known to lack something,
                // unless it can find what an unknown token stands for.
                let may_find_unknown =
                    unknown.is_some() && !(self.drops_line_ends && text.contains('\n'));
                let fidelity = match so_far {
                    Fidelity::Lacking(_) if !may_find_unknown => so_far,
                    _ => self.spell_by_decoding(text, sides, ids, unknown, speller)?,
                };
                if fidelity.omission().is_some() {
                    speller.add(FIXED, DROPPED_BYTE, self.dropped_bytes(text, ids));
                }
                fidelity
            }
        })
    }

    /// Finds the text behind each `unknown` by laying the decoded IDs over `text`.
    fn spell_by_decoding(
        &self,
        text: &str,
        sides: Sides,
        ids: &[u32],
        unknown: Option<u32>,
        speller: &mut impl Speller,
    ) -> Result<Fidelity> {
        let decoded = self.decode(ids)?;
        let known = unknown.map_or(vec![decoded.as_str()], |unknown| {
            decoded.split(&*self.spelling(unknown)).collect()
        });
        // A decoder drops a space at the start. After other text, decoding both would give it back.
        // With nothing before it, the bit for a leading space has paid for it.
        let may_drop_space = sides.is_after_text || sides.is_first() && self.drops_leading_space;
        let texts = [Some(text), text.strip_prefix(' ').filter(|_| may_drop_space)];
        if let Some(holes) = texts.into_iter().flatten().find_map(|text| holes(text, &known)) {
            holes.iter().for_each(|hole| speller.spell_unknown(hole));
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

/// Appends the IDs of the words of `text`, and spells the unknown ones and all the white space.
fn spell_words(
    words: &WordIds,
    unknown: u32,
    text: &str,
    sides: Sides,
    ids: &mut Vec<u32>,
    speller: &mut impl Speller,
) -> Fidelity {
    let bytes = text.as_bytes();
    let mut leading = None;
    let mut end = 0;
    let mut single_spaces = 0;
    let mut is_lossless = true;
    words.look_up(text, |word, id| {
        match &bytes[end..word.start] {
            gap if end == 0 => leading = Some(gap),
            // Nearly all gaps are this one, so they are added together.
            b" " => single_spaces += 1,
            gap => {
                speller.spell(GAP, gap);
                is_lossless = false;
            }
        }
        end = word.end;
        let id = id.unwrap_or(unknown);
        if id == unknown {
            speller.spell_unknown(&text[word]);
            is_lossless = false;
        }
        ids.push(id);
    });
    speller.add(GAP, b' '.into(), single_spaces);
    speller.add(b' '.into(), END, single_spaces);

    // With no word at all, the one gap leads the text, unless it ends the text before.
    let (leading, trailing) = match leading {
        None if sides.is_after_text => (None, Some(bytes)),
        None => (Some(bytes), None),
        leading => (leading, Some(&bytes[end..])),
    };
    // Beside a boundary, even the lack of a gap is spelled.
    for (gap, is_at_boundary, context) in
        [(leading, sides.is_after_boundary, OPENING), (trailing, sides.is_before_boundary, CLOSING)]
    {
        if let Some(gap) = gap.filter(|gap| is_at_boundary || !gap.is_empty()) {
            speller.spell(if is_at_boundary { context } else { GAP }, gap);
        }
    }
    let joins = |gap: &[u8]| gap.is_empty() || gap == b" " && !sides.is_after_boundary;
    if is_lossless && leading.is_none_or(joins) && trailing.is_none_or(<[u8]>::is_empty) {
        Fidelity::Lossless
    } else {
        Fidelity::Spelled
    }
}
