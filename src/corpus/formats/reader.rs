//! Opens one file, and hands it to its format.

use super::options::Reader;
use super::sink::{Field, Sink};
use super::{csv, ids, json, text};
use crate::config::Format;
use crate::corpus::bytes::{Bytes, extensions};
use crate::corpus::chunk::Chunk;
use crate::corpus::source::{CorpusFile, Storage};
use crate::error::{Error, Result};

impl Reader {
    /// Gives `send` a chunk before each wait for more of `file`. Returns the file, with what was
    /// found in it.
    pub fn read(
        &self,
        file: &CorpusFile,
        send: &mut dyn FnMut(Chunk) -> Result<()>,
    ) -> Result<CorpusFile> {
        let format = self.format_of(file);
        let is_in_memory =
            matches!(file.storage, Storage::Text(_) | Storage::Ids(_) | Storage::Documents(_));
        // Whether the format is only what the name suggests, so that the content is looked at too.
        let is_guessed = self.data.format == Format::Auto && !is_in_memory;
        let mut bytes = Bytes::open(file)?;
        if is_guessed || format != Format::Text && !is_in_memory {
            refuse_other_kinds(file, &bytes.start, is_guessed)?;
        }

        let mut sink = Sink::new(&file.path, self, send);
        sink.is_guessed = is_guessed;
        sink.read_so_far = bytes.read_so_far.clone();
        if is_in_memory {
            sink.encoding = encoding_rs::UTF_8;
        }
        let parsed = match (format, &file.storage) {
            (_, Storage::Documents(texts)) => (1..).zip(&**texts).try_for_each(|(line, text)| {
                bytes.note(text.as_bytes());
                sink.record(&Field::of_text(text), line, String::new)
            }),
            (Format::Jsonl, _) => json::read(&mut bytes, &mut sink),
            (Format::Csv, _) => csv::read(&mut bytes, &mut sink),
            (Format::U16, _) => ids::read_bin(&mut bytes, 2, &mut sink),
            (Format::U32, _) => ids::read_bin(&mut bytes, 4, &mut sink),
            (Format::Npy, _) => ids::read_npy(&mut bytes, &mut sink),
            #[cfg(feature = "parquet")]
            (Format::Parquet, _) => super::parquet::read(&mut bytes, &mut sink),
            #[cfg(not(feature = "parquet"))]
            (Format::Parquet, _) => {
                Err(sink.error("reading Parquet needs the cargo feature `parquet`"))
            }
            (Format::Text | Format::Auto, _) => text::read(&mut bytes, &mut sink),
        };
        // What came before an error is still given.
        sink.flush().and(parsed)?;
        let mut file = file.clone();
        file.mended = sink.mended;
        file.fingerprint = bytes.fingerprint(&file.path)?;
        Ok(file)
    }
}

/// These can pass for text, and the remedy is not another encoding.
fn refuse_other_kinds(file: &CorpusFile, start: &[u8], is_guessed: bool) -> Result<()> {
    let remedy = match &*extensions(&file.path).0 {
        _ if start.starts_with(b"version https://git-lfs.github.com/spec/") => {
            return Err(Error::input(
                &file.path,
                "this is a Git LFS pointer, and not the file: fetch that with `git lfs pull`",
            ));
        }
        "pdf" | "docx" | "epub" if is_guessed => "convert it to plain text",
        "zip" | "tar" | "tgz" | "7z" if is_guessed => "unpack it",
        "xlsx" | "arrow" | "feather" | "pkl" if is_guessed => "save it as Parquet, JSONL or CSV",
        _ => return Ok(()),
    };
    Err(Error::input(
        &file.path,
        format!("this kind of file is not text in any data.encoding: {remedy}"),
    ))
}
