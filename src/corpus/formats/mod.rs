//! One file to documents or running text. Each format has a file here.

mod csv;
mod decode;
mod ids;
mod json;
mod json_field;
mod lines;
mod normalize;
#[cfg(feature = "parquet")]
mod parquet;
mod sink;
mod text;

use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;

pub(crate) use normalize::normalized;
pub(crate) use sink::Notes;
use sink::{Field, Sink};

use super::CorpusFile;
use super::bytes::{self, ReadAhead, extensions};
use super::files::Content;
use super::parts::Emit;
use crate::config::{DataConfig, Document, Format};
use crate::error::{Error, Result};

/// How to read files.
#[derive(Clone)]
pub(crate) struct Reader {
    pub data: DataConfig,
    /// V, if the tokenizer is a pretrained one, whose IDs a file may hold.
    pub pretrained_size: Option<usize>,
    /// Whether to give each record's other fields too.
    pub keeps_records: bool,
}

impl Reader {
    pub fn new(data: &DataConfig) -> Self {
        Self { data: data.clone(), pretrained_size: None, keeps_records: false }
    }

    /// The format of `file`, if it is in one: documents in memory are not.
    fn format_of(&self, file: &CorpusFile) -> Option<Format> {
        Some(match (&file.content, extensions(&file.path).0.as_str()) {
            (Content::Documents(_), _) => return None,
            (Content::Text(_), _) => Format::Text,
            (Content::Ids(_), _) => Format::U32,
            _ if self.data.format != Format::Auto => self.data.format,
            (_, "jsonl" | "ndjson" | "json") => Format::Jsonl,
            (_, "parquet") => Format::Parquet,
            _ if self.data.rules < 2 => Format::Text,
            (_, "jl") => Format::Jsonl,
            (_, "pq") => Format::Parquet,
            (_, "csv" | "tsv") => Format::Csv,
            (_, "npy") => Format::Npy,
            (_, "bin") if self.pretrained_size > Some(1 << 16) => Format::U32,
            (_, "bin") => Format::U16,
            _ => Format::Text,
        })
    }

    pub fn holds_documents(&self, file: &CorpusFile) -> bool {
        if self.is_plain(file) {
            self.data.document == Document::Line
        } else {
            !self.is_running_ids(file)
        }
    }

    pub fn is_running_ids(&self, file: &CorpusFile) -> bool {
        matches!(self.format_of(file), Some(Format::U16 | Format::U32 | Format::Npy))
    }

    /// Whether `file` is read faster than another thread could hand it over.
    pub fn is_quick(&self, file: &CorpusFile) -> bool {
        self.format_of(file).is_none() || self.is_plain(file) && extensions(&file.path).1.is_none()
    }

    pub fn is_plain(&self, file: &CorpusFile) -> bool {
        self.format_of(file) == Some(Format::Text)
    }

    /// Refuses a setting that `is_asked` for, is not the default, and applies to none of `files`.
    pub fn refuse_unused_settings<'f>(
        &self,
        files: impl Iterator<Item = &'f CorpusFile> + Clone,
        is_asked: impl Fn(&str) -> bool,
    ) -> Result<()> {
        use Format::*;
        let (data, default) = (&self.data, DataConfig::default());
        let has = |formats: &[Option<Format>]| {
            files.clone().any(|file| formats.contains(&self.format_of(file)))
        };
        let rules = [
            (
                "data.field",
                data.field != default.field,
                "JSON, CSV and Parquet",
                has(&[Jsonl, Csv, Parquet].map(Some)),
            ),
            ("data.document", data.document != default.document, "plain text", has(&[Some(Text)])),
            (
                "data.encoding",
                data.encoding != default.encoding,
                "plain text, JSON and CSV",
                has(&[Text, Jsonl, Csv].map(Some)),
            ),
            (
                "data.verbatim",
                data.verbatim,
                "text",
                has(&[Some(Text), Some(Jsonl), Some(Csv), Some(Parquet), None]),
            ),
        ];
        match rules
            .into_iter()
            .find(|&(key, is_changed, _, applies)| is_changed && !applies && is_asked(key))
        {
            Some((key, _, formats, _)) => Err(Error::setting(
                key,
                format!(
                    "applies to no file: it is for {formats}. Leave it unset, or say what the files are with data.format"
                ),
            )),
            None => Ok(()),
        }
    }

    /// Reads one file. `pause` is called before each wait for more of it, with the bytes read so far.
    pub fn read(
        &self,
        file: &CorpusFile,
        pause: &dyn Fn(u64) -> Result<()>,
        emit: Emit,
    ) -> Result<Notes> {
        let (path, format) = (&file.path, self.format_of(file));
        let is_in_memory = matches!(file.content, Content::Text(_) | Content::Ids(_));
        // Whether the format is only what the name suggests, so that the content is looked at too.
        let is_guessed = self.data.format == Format::Auto && !is_in_memory;
        if let Content::Documents(texts) = &file.content {
            let (mut sink, mut read) = (Sink::new(path, self, &|| Ok(()), emit), 0);
            for (line, text) in (1..).zip(texts.iter()) {
                read += text.len() as u64;
                sink.record(&Field::of_text(text), line, "").and_then(|()| pause(read))?;
            }
            return Ok(sink.notes);
        }
        // These can pass for text, and the remedy is not another encoding.
        let remedy = match &*extensions(path).0 {
            "pdf" | "docx" | "epub" => Some("convert it to plain text"),
            "zip" | "tar" | "tgz" | "7z" => Some("unpack it"),
            "xlsx" | "arrow" | "feather" | "pkl" => Some("save it as Parquet, JSONL or CSV"),
            _ => None,
        };
        if let Some(remedy) = remedy.filter(|_| is_guessed) {
            let problem = format!("this kind of file is not text in any data.encoding: {remedy}");
            return Err(Error::input(path, problem));
        }

        let has_guards = is_guessed && self.data.rules >= 2;
        let opened = bytes::open(file, format == Some(Format::Text) && !has_guards)?;
        let stream = if opened.is_decompressed {
            Box::new(ReadAhead::new(opened.stream))
        } else {
            opened.stream
        };
        let pause_here = || pause(opened.read_so_far.load(Relaxed));
        let mut sink = Sink::new(path, self, &pause_here, emit);
        if is_in_memory {
            sink.encoding = encoding_rs::UTF_8;
        }
        match format {
            Some(Format::Jsonl) => json::read(stream, &mut sink)?,
            Some(Format::Csv) => csv::read(stream, &mut sink)?,
            Some(Format::U16) => ids::read_bin(stream, 2, is_guessed, &mut sink)?,
            Some(Format::U32) => ids::read_bin(stream, 4, is_guessed, &mut sink)?,
            Some(Format::Npy) => ids::read_npy(stream, &mut sink)?,
            #[cfg(feature = "parquet")]
            Some(Format::Parquet) => {
                let is_at_path = matches!(file.content, Content::AtPath) && !opened.is_decompressed;
                let progress = |share: f64| {
                    opened.read_so_far.store((file.bytes as f64 * share) as u64, Relaxed)
                };
                parquet::read((!is_at_path).then_some(stream), &progress, &mut sink)?;
            }
            #[cfg(not(feature = "parquet"))]
            Some(Format::Parquet) => {
                return Err(sink.error("reading Parquet needs the cargo feature `parquet`"));
            }
            _ => text::read(stream, has_guards, &mut sink)?,
        }
        Ok(sink.notes)
    }
}

/// Whether `path` ends as one of `files` does, compression aside.
pub(crate) fn has_extension_of<'f>(
    path: &Path,
    mut files: impl Iterator<Item = &'f CorpusFile>,
) -> bool {
    files.any(|file| extensions(&file.path).0 == extensions(path).0)
}

#[cfg(test)]
mod tests;
