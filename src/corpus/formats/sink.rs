//! Where every format puts what it reads: the rules that all records and all token IDs share.

use std::borrow::Cow;
use std::path::Path;

use super::lines::record_too_long;
use super::{Reader, normalized};
use crate::corpus::parts::{Emit, MOST_IDS, id_to_utf8};
use crate::corpus::{LONGEST_RECORD, Part, Record};
use crate::display::grouped;
use crate::error::{Error, Result};

/// What reading met and mended.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Notes {
    pub skipped_records: u64,
    /// Those of plain text that is read a line at a time.
    pub blank_lines: u64,
    pub replaced_surrogates: u64,
}

impl std::ops::AddAssign for Notes {
    fn add_assign(&mut self, more: Self) {
        self.skipped_records += more.skipped_records;
        self.blank_lines += more.blank_lines;
        self.replaced_surrogates += more.replaced_surrogates;
    }
}

/// What `data.field` holds in one record: strings, or the integers of a list.
#[derive(Default)]
pub(super) struct Field<'a> {
    pub text: Option<Cow<'a, str>>,
    pub ids: Vec<i64>,
}

impl<'a> Field<'a> {
    pub fn of_text(text: &'a str) -> Self {
        Self { text: Some(text.into()), ids: Vec::new() }
    }

    /// Strings that come through a list are joined with line ends.
    pub fn push_text(&mut self, text: Cow<'a, str>) {
        match &mut self.text {
            Some(so_far) => so_far.to_mut().extend(["\n", &text]),
            none => *none = Some(text),
        }
    }
}

pub(super) struct Sink<'a> {
    pub path: &'a Path,
    pub reader: &'a Reader,
    pub encoding: &'static encoding_rs::Encoding,
    /// To be called before each wait for more of the file.
    pub pause: &'a dyn Fn() -> Result<()>,
    pub emit: Emit<'a>,
    pub notes: Notes,
}

impl<'a> Sink<'a> {
    pub fn new(
        path: &'a Path,
        reader: &'a Reader,
        pause: &'a dyn Fn() -> Result<()>,
        emit: Emit<'a>,
    ) -> Self {
        Self {
            path,
            reader,
            encoding: reader.data.encoding.0,
            pause,
            emit,
            notes: Notes::default(),
        }
    }

    pub fn error(&self, problem: impl Into<String>) -> Error {
        Error::input(self.path, problem)
    }

    /// Takes the record on `line`. `whole` is all of it, as JSON.
    pub fn record(&mut self, field: &Field, line: u64, whole: &str) -> Result<()> {
        let whole = if self.reader.keeps_records { whole } else { "" };
        let (text, is_ids) = match (field.text.as_deref(), field.ids.as_slice()) {
            (Some(_), [_, ..]) => {
                return Err(
                    self.error(format!("line {line} has both text and numbers in data.field"))
                );
            }
            (Some(text), []) if !text.trim_start().is_empty() => {
                (normalized(text, self.reader.data.verbatim), false)
            }
            (None, ids @ [_, ..]) => {
                (self.ids_as_text(ids, &|_| format!("line {line}"))?.into(), true)
            }
            _ => {
                self.notes.skipped_records += 1;
                return Ok(());
            }
        };
        if text.len() > LONGEST_RECORD {
            return Err(record_too_long(self.path, line));
        }
        (self.emit)(Part::Document(Record { text: &text, is_ids, line, whole }))
    }

    /// Checks `ids` against V. `place` names the one at an index.
    #[inline(always)]
    pub fn ids_as_text<T: Copy + Ord + Into<i128>>(
        &self,
        ids: &[T],
        place: &dyn Fn(usize) -> String,
    ) -> Result<String> {
        let vocab_size = self.vocab_size()?;
        let is_outside = |id: T| !(0..vocab_size as i128).contains(&id.into());
        let extremes = [ids.iter().copied().reduce(T::min), ids.iter().copied().reduce(T::max)];
        if extremes.into_iter().flatten().any(is_outside) {
            let at = ids.iter().position(|&id| is_outside(id)).unwrap_or_default();
            return Err(self.error(format!(
                "{} has the ID {}, but V = {}: check tokenizer.source, and data.format",
                place(at),
                ids[at].into(),
                grouped(vocab_size as u64)
            )));
        }
        let utf8 = Vec::from_iter(ids.iter().map(|&id| id_to_utf8(id.into() as u32)));
        // encoding_rs checks UTF-8 with vector instructions.
        Ok(encoding_rs::UTF_8.decode_without_bom_handling(utf8.as_flattened()).0.into_owned())
    }

    pub fn vocab_size(&self) -> Result<usize> {
        match self.reader.pretrained_size {
            Some(size @ ..=MOST_IDS) => Ok(size),
            Some(_) => {
                Err(self.error("this holds token IDs, which can be read only up to V = 1,048,576"))
            }
            None => Err(self.error(
                "this holds token IDs, which need their tokenizer: train with tokenizer.kind = \
                 \"pretrained\" and tokenizer.source",
            )),
        }
    }
}

/// The remedy for a missing field. It lists only a few short names: a record may have any number.
pub(super) fn choose_among(names: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let mut names = names.into_iter();
    let shown =
        Vec::from_iter(names.by_ref().take(20).map(|name| format!("{:.60}", name.as_ref())));
    match names.count() {
        0 => format!("set data.field to one of {shown:?}"),
        more => format!("set data.field to one of {shown:?} or {} more", grouped(more as u64)),
    }
}
