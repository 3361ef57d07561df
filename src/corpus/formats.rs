//! One file to documents or running text, by its extensions: plain, JSONL or Parquet; gzip or zstd.

use std::cell::Cell;
use std::io::{self, Read};
use std::path::Path;

use serde_json::{Map, Value};

use super::decode::{decode, unreadable};
use super::normalize::{Normalizer, normalized};
use super::{CorpusFile, LONGEST_RECORD, LONGEST_TOKEN, files, parquet};
use crate::config::{DataConfig, Document};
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
}

#[derive(Clone, Copy, PartialEq)]
enum Compression {
    None,
    Gzip,
    Zstd,
}

fn format_of(path: &Path) -> (Format, Compression) {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    let (name, compression) = match name.rsplit_once('.') {
        Some((name, "gz" | "dz")) => (name, Compression::Gzip),
        Some((name, "zst" | "zstd")) => (name, Compression::Zstd),
        _ => (name.as_str(), Compression::None),
    };
    match name.rsplit_once('.') {
        Some((_, "jsonl" | "ndjson" | "json")) => (Format::Jsonl, compression),
        Some((_, "parquet")) => (Format::Parquet, compression),
        _ => (Format::Plain, compression),
    }
}

pub(super) fn holds_documents(file: &CorpusFile, data: &DataConfig) -> bool {
    data.document == Document::Line || format_of(&file.path).0 != Format::Plain
}

/// Reads one file, and returns how many null or empty records it skipped. `progress` is told how
/// many of the bytes on disk have been read.
pub(crate) fn read_file(
    path: &Path,
    data: &DataConfig,
    progress: &dyn Fn(u64) -> Result<()>,
    emit: Emit,
) -> Result<u64> {
    let (format, compression) = format_of(path);
    let bytes_read = Cell::new(0);
    let on_disk = Counting { source: files::open(path)?, count: &bytes_read };
    let mut source: Box<dyn Read> = match compression {
        Compression::None => Box::new(on_disk),
        Compression::Gzip => Box::new(flate2::read::MultiGzDecoder::new(on_disk)),
        Compression::Zstd => {
            let mut decoder = zstd::Decoder::new(on_disk).map_err(Error::io("read", path))?;
            // Large corpora are often packed with `zstd --long=31`.
            decoder.window_log_max(31).map_err(Error::io("read", path))?;
            Box::new(decoder)
        }
    };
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
    match format {
        Format::Plain => read_plain(source, path, data, &report, emit)?,
        Format::Jsonl => {
            let mut lines = Lines::default();
            let mut emit_line = |line: &str, number| {
                emit_record(json_field(line, number, path, &data.field)?.as_deref(), number)
            };
            decode(source, path, data, &mut |text| {
                report().and_then(|()| lines.push(text, path, &mut emit_line))
            })?;
            lines.push("\n", path, &mut emit_line)?;
        }
        Format::Parquet if compression == Compression::None => {
            let file = std::fs::File::open(path).map_err(Error::io("read", path))?;
            parquet::read_column(file, path, &data.field, progress, &mut emit_record)?;
        }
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

/// The text of one JSONL record, or `None` if it is null.
fn json_field(line: &str, number: u64, path: &Path, field: &str) -> Result<Option<String>> {
    let wrong = |problem: String| Error::input(path, format!("line {number} {problem}"));
    let mut record: Map<String, Value> = match serde_json::from_str(line) {
        Ok(Some(record)) => record,
        Ok(None) => return Ok(None),
        Err(error) => {
            let reason = error.to_string().replace(" line 1", "");
            return Err(wrong(format!(
                "is not a JSON object ({reason:.200}): JSONL has one whole object on each line"
            )));
        }
    };
    match record.remove(field) {
        Some(Value::String(text)) => Ok(Some(text)),
        Some(Value::Null) => Ok(None),
        None if record.is_empty() => Ok(None),
        Some(other) => Err(wrong(format!(
            "has {:.40} as its {field:?}: set data.field to a field that holds text",
            other.to_string()
        ))),
        None => Err(wrong(format!(
            "has no field {field:?}: set data.field to one of {:?}",
            record.keys().collect::<Vec<_>>()
        ))),
    }
}

fn record_too_long(path: &Path, line: u64) -> Error {
    let problem = format!(
        "line {line} is past the limit of 64 MiB for one document: divide it, or save it as plain text \
         and read that with data.document = \"file\", which has no limit"
    );
    Error::input(path, problem)
}

/// Cuts a stream of text into numbered lines, without trailing white space or blank lines.
#[derive(Default)]
struct Lines {
    unfinished: String,
    finished: u64,
}

impl Lines {
    fn push(
        &mut self,
        text: &str,
        path: &Path,
        emit: &mut dyn FnMut(&str, u64) -> Result<()>,
    ) -> Result<()> {
        let mut start = 0;
        for end in memchr::memchr_iter(b'\n', text.as_bytes()) {
            let mut line = &text[start..end];
            if !self.unfinished.is_empty() {
                self.hold(line, path)?;
                line = &self.unfinished;
            }
            self.finished += 1;
            match line.trim_end() {
                "" => {}
                line => emit(line, self.finished)?,
            }
            self.unfinished.clear();
            start = end + 1;
        }
        self.hold(&text[start..], path)
    }

    fn hold(&mut self, text: &str, path: &Path) -> Result<()> {
        if self.unfinished.len() + text.len() > LONGEST_RECORD {
            return Err(record_too_long(path, self.finished + 1));
        }
        self.unfinished.push_str(text);
        Ok(())
    }
}

/// The length of the word that the text so far ends in.
#[derive(Default)]
pub(super) struct OpenWord(usize);

impl OpenWord {
    pub fn extend(&mut self, part: Part, path: &Path) -> Result<()> {
        let longest = match part {
            // A stretch of running text is shorter than the limit, so only its ends can matter.
            Part::Running(text) => {
                let joined = self.0 + text.find(char::is_whitespace).unwrap_or(text.len());
                self.0 =
                    text.rsplit_once(char::is_whitespace).map_or(joined, |(_, last)| last.len());
                joined
            }
            Part::Document { text, .. } if text.len() > LONGEST_TOKEN => {
                text.split_whitespace().map(str::len).max().unwrap_or(0)
            }
            _ => 0,
        };
        if longest > LONGEST_TOKEN {
            let problem = "one word is past the limit of 1 MiB: for text without spaces, set tokenizer.kind to \"char\" or \"bpe\"";
            return Err(Error::input(path, problem));
        }
        Ok(())
    }
}

struct Counting<'a> {
    source: Box<dyn Read>,
    count: &'a Cell<u64>,
}

impl Read for Counting<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.source.read(buffer).inspect(|&length| self.count.update(|count| count + length as u64))
    }
}
