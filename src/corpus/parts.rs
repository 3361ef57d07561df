//! What reading a file gives, whatever its format.

use crate::error::Result;

/// The ID of 0 travels as this character. See [`Part::Ids`].
const FIRST_ID: u32 = 0x1_0000;
/// There are this many characters from that one on.
pub(super) const MOST_IDS: usize = 1 << 20;

/// A stretch of a file.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Part<'a> {
    Document(Record<'a>),
    /// The next stretch of running text.
    Running(&'a str),
    /// The next stretch of running token IDs. Each is one character of four bytes, so that IDs are
    /// dealt, cut and packed by the same code as text.
    Ids(&'a str),
    /// The end of what was running.
    End,
}

/// One document.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Record<'a> {
    pub text: &'a str,
    /// Whether `text` is token IDs, as in [`Part::Ids`].
    pub is_ids: bool,
    /// The line or row that it starts on, from 1.
    pub line: u64,
    /// All its fields as one line of JSON, if it has fields and they were asked for.
    pub whole: &'a str,
}

pub(crate) type Emit<'a> = &'a mut dyn FnMut(Part) -> Result<()>;

/// The UTF-8 of the character that stands for `id`, which must be below [`MOST_IDS`].
#[inline(always)]
pub(super) fn id_to_utf8(id: u32) -> [u8; 4] {
    let code = id + FIRST_ID;
    (0x8080_80F0
        | code >> 18
        | (code >> 4 & 0x3F00)
        | (code << 10 & 0x3F_0000)
        | (code << 24 & 0x3F00_0000))
        .to_le_bytes()
}

/// The IDs that `text` stands for.
#[inline(always)]
pub(crate) fn ids_of(text: &str) -> impl Iterator<Item = u32> {
    text.as_bytes().as_chunks().0.iter().map(|&utf8| {
        let bits = u32::from_le_bytes(utf8);
        ((bits & 7) << 18 | (bits & 0x3F00) << 4 | (bits >> 10 & 0xFC0) | (bits >> 24 & 0x3F))
            .wrapping_sub(FIRST_ID)
    })
}

/// Drops the last line end of running text that is to be one document: the boundary stands for it.
#[derive(Default)]
pub(crate) struct LastLineEnd {
    is_held: bool,
}

impl LastLineEnd {
    pub fn pass(&mut self, part: Part, emit: Emit) -> Result<()> {
        match part {
            Part::Running("") => Ok(()),
            Part::Running(text) => {
                if std::mem::replace(&mut self.is_held, text.ends_with('\n')) {
                    emit(Part::Running("\n"))?;
                }
                emit(Part::Running(text.strip_suffix('\n').unwrap_or(text)))
            }
            _ => {
                self.is_held = false;
                emit(part)
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_id_is_one_character_that_is_no_white_space() {
        for id in 0..MOST_IDS as u32 {
            let utf8 = id_to_utf8(id);
            let text = str::from_utf8(&utf8).unwrap();
            assert_eq!(text.parse(), Ok(char::from_u32(id + FIRST_ID).unwrap()));
            assert!(ids_of(text).eq([id]) && !text.contains(char::is_whitespace));
        }
    }
}
