//! One file to documents or running text, by its extension: plain text, JSONL or Parquet.

use std::cell::Cell;
use std::io::{self, Read};
use std::path::Path;

use super::bytes::{self, extensions, unreadable};
use super::decode::decode;
use super::files::Content;
use super::lines::{Lines, record_too_long};
use super::normalize::{Normalizer, normalized};
#[cfg(feature = "parquet")]
use super::parquet;
use super::{CorpusFile, LONGEST_RECORD, jsonl};
use crate::config::{DataConfig, Document, Encoding};
use crate::error::{Error, Result};

/// What reading a file gives.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Part<'a> {
    /// A whole document, and the line or row that it stands on, from 1.
    Document { text: &'a str, line: u64 },
    /// The next stretch of running text.
    Running(&'a str),
    /// The end of that running text.
    End,
}

type Emit<'a> = &'a mut dyn FnMut(Part) -> Result<()>;

#[derive(Clone, Copy, PartialEq)]
enum Format {
    Plain,
    Jsonl,
    Parquet,
    Unreadable,
}

fn format_of(path: &Path) -> Format {
    match extensions(path).0.as_str() {
        "jsonl" | "ndjson" | "json" => Format::Jsonl,
        "parquet" => Format::Parquet,
        // These can pass for text, and the remedy is not another encoding.
        "pdf" | "docx" | "epub" | "zip" | "tar" | "tgz" | "bz2" | "xz" | "7z" => Format::Unreadable,
        _ => Format::Plain,
    }
}

pub(super) fn holds_documents(file: &CorpusFile, data: &DataConfig) -> bool {
    data.document == Document::Line
        || matches!(file.content, Content::Documents(_))
        || matches!(format_of(&file.path), Format::Jsonl | Format::Parquet)
}

/// Reads one file, and returns how many null or empty records it skipped. `progress` is told how
/// many of the bytes on disk have been read.
pub(crate) fn read_file(
    file: &CorpusFile,
    data: &DataConfig,
    progress: &dyn Fn(u64) -> Result<()>,
    emit: Emit,
) -> Result<u64> {
    let (path, bytes_read) = (&file.path, Cell::new(0));
    let report = || progress(bytes_read.get());

    let mut skipped = 0;
    let mut emit_record =
        |text: Option<&str>, line| match text.filter(|text| !text.trim_start().is_empty()) {
            Some(text) if text.len() > LONGEST_RECORD => Err(record_too_long(path, line)),
            Some(text) => emit(Part::Document { text: &normalized(text, data.verbatim), line }),
            None => {
                skipped += 1;
                Ok(())
            }
        };
    if let Content::Documents(texts) = &file.content {
        for (number, text) in (1..).zip(texts.iter()) {
            bytes_read.update(|read| read + text.len() as u64);
            report().and_then(|()| emit_record(Some(text), number))?;
        }
        return Ok(skipped);
    }
    let mut source = bytes::open(file, &bytes_read)?;
    let in_utf8 = DataConfig { encoding: Encoding::UTF_8, ..data.clone() };
    let data = if matches!(file.content, Content::Text(_)) { &in_utf8 } else { data };
    match format_of(path) {
        Format::Unreadable => {
            return Err(Error::input(
                path,
                "this kind of file is not text in any data.encoding: unpack it, or convert it to \
                 plain text",
            ));
        }
        Format::Plain => read_plain(source, path, data, &report, emit)?,
        Format::Jsonl => jsonl::read_field(source, path, data, &report, &mut emit_record)?,
        #[cfg(not(feature = "parquet"))]
        Format::Parquet => {
            return Err(Error::input(path, "reading Parquet needs the cargo feature `parquet`"));
        }
        #[cfg(feature = "parquet")]
        Format::Parquet if extensions(path).1.is_none() => {
            let file = std::fs::File::open(path).map_err(Error::io("read", path))?;
            parquet::read_column(file, path, &data.field, progress, &mut emit_record)?;
        }
        #[cfg(feature = "parquet")]
        Format::Parquet => {
            // Parquet is read from its end, which a compressed stream cannot do.
            let mut file = tempfile::tempfile().map_err(Error::io("unpack", path))?;
            io::copy(&mut source, &mut file).map_err(|cause| unreadable(path, cause))?;
            parquet::read_column(file, path, &data.field, &|_| report(), &mut emit_record)?;
        }
    }
    Ok(skipped)
}

/// Reads plain text from a stream, such as standard input, that errors call `name`.
pub(crate) fn read_stream(
    source: impl Read,
    name: &Path,
    data: &DataConfig,
    emit: Emit,
) -> Result<()> {
    read_plain(source, name, data, &|| Ok(()), emit)
}

fn read_plain(
    source: impl Read,
    path: &Path,
    data: &DataConfig,
    report: &dyn Fn() -> Result<()>,
    emit: Emit,
) -> Result<()> {
    let mut lines = Lines::default();
    let mut emit_text = |text: &str| match data.document {
        Document::File => emit(Part::Running(text)),
        Document::Line => {
            lines.push(text, path, &mut |text, line| emit(Part::Document { text, line }))
        }
    };
    let mut normalizer = Normalizer::new(data.verbatim);
    decode(source, path, data, &mut |text| {
        report().and_then(|()| normalizer.push(text, path, &mut emit_text))
    })?;
    normalizer.finish(&mut emit_text)?;
    match data.document {
        Document::File => emit(Part::End),
        Document::Line => emit_text("\n"),
    }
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
            _ => emit(part),
        }
    }
}
