//! Decides what format a file has, opens it, and hands it to that format.

use std::path::Path;

use super::id_checks::IdRules;
use super::signatures::other_kind;
use super::sink::{Field, Sink};
use super::{csv, ids, json, text};
use crate::config::{DataConfig, Document, Format};
use crate::corpus::bytes::{Bytes, extensions};
use crate::corpus::chunk::{Chunk, LONGEST_RECORD};
use crate::corpus::source::{CorpusFile, Storage};
use crate::error::{Error, Result};

/// How to read files, and the rules that their content must follow.
#[derive(Clone)]
pub(crate) struct Reader {
    pub data: DataConfig,
    /// Whether each text will get a boundary token, which replaces a plain file's last line end.
    pub has_boundary: bool,
    /// The most bytes between two spaces, if there is a limit.
    pub longest_word: Option<usize>,
    /// The rules for token IDs, or `None` if files of token IDs are refused.
    pub ids: Option<IdRules>,
    /// Whether to keep each whole record as JSON, in [`Chunk::records`].
    pub keeps_records: bool,
}

impl Reader {
    /// A reader of any text, and of no token IDs.
    pub fn new(data: &DataConfig) -> Self {
        Self {
            data: data.clone(),
            has_boundary: false,
            longest_word: None,
            ids: None,
            keeps_records: false,
        }
    }

    /// The format to read `file` in. Documents in memory have none, and get `Auto`.
    pub fn format_of(&self, file: &CorpusFile) -> Format {
        match &file.storage {
            Storage::Documents(_) => Format::Auto,
            Storage::Text(_) => Format::Text,
            Storage::Ids(_) => Format::U32,
            _ if self.data.format != Format::Auto => self.data.format,
            Storage::StandardInput | Storage::Spooled(_) => Format::Text,
            Storage::AtPath => {
                let of_folder = || self.format_named(&table_folder(&file.path)?);
                let named = self.format_named(&extensions(&file.path).0).or_else(of_folder);
                named.unwrap_or(Format::Text)
            }
        }
    }

    fn format_named(&self, extension: &str) -> Option<Format> {
        Some(match extension {
            "txt" | "text" | "md" => Format::Text,
            "jsonl" | "ndjson" | "json" | "jl" => Format::Jsonl,
            "parquet" | "pq" => Format::Parquet,
            "csv" | "tsv" => Format::Csv,
            "npy" => Format::Npy,
            "bin" if self.ids.as_ref().is_some_and(|ids| ids.are_wide) => Format::U32,
            "bin" => Format::U16,
            _ => return None,
        })
    }

    pub fn holds_documents(&self, file: &CorpusFile) -> bool {
        match self.format_of(file) {
            Format::Text => self.data.document == Document::Line || self.data.separator.is_some(),
            _ => !self.holds_continuous_ids(file),
        }
    }

    pub fn holds_continuous_ids(&self, file: &CorpusFile) -> bool {
        matches!(self.format_of(file), Format::U16 | Format::U32 | Format::U64 | Format::Npy)
    }

    /// Whether `path` has the same extension as one of `files`, ignoring compression.
    pub fn has_extension_of<'f>(
        path: &Path,
        mut files: impl Iterator<Item = &'f CorpusFile>,
    ) -> bool {
        files.any(|file| extensions(&file.path).0 == extensions(path).0)
    }

    /// All of `file` in one chunk.
    pub fn read_whole(&self, file: &CorpusFile) -> Result<Chunk> {
        let mut whole = Chunk::default();
        self.read(file, &mut |chunk| {
            chunk.spans().for_each(|(span, content)| whole.push(span, content));
            if whole.len() <= LONGEST_RECORD {
                return Ok(());
            }
            let problem = "this is past the limit of 64 MiB for one text: evaluate it, or score it \
                           a line at a time";
            Err(Error::input(&file.path, problem))
        })?;
        Ok(whole)
    }

    /// Parses `file`, and calls `send` with a chunk before each wait for more input. Returns the
    /// file, with its fingerprint and its counts of what was mended.
    pub fn read(
        &self,
        file: &CorpusFile,
        send: &mut dyn FnMut(Chunk) -> Result<()>,
    ) -> Result<CorpusFile> {
        let format = self.format_of(file);
        let is_in_memory =
            matches!(file.storage, Storage::Text(_) | Storage::Ids(_) | Storage::Documents(_));
        // A format that is guessed is checked against the content too.
        let is_guessed = self.data.format == Format::Auto;
        let is_checked = match file.storage {
            Storage::Ids(_) | Storage::Documents(_) => false,
            _ => is_guessed || format != Format::Text,
        };
        let mut bytes = Bytes::open(file)?;
        if is_checked
            && let Some(kind) =
                other_kind(bytes.start(&file.path)?, &extensions(&file.path).0, format)
        {
            return Err(Error::input(&file.path, format!("this is {kind}")));
        }

        let mut sink = Sink::new(&file.path, self, send);
        sink.is_guessed = is_guessed;
        if file.is_short() {
            sink.expected_bytes = file.bytes as usize;
        }
        sink.read_so_far = bytes.read_so_far.clone();
        if is_in_memory {
            sink.encoding = encoding_rs::UTF_8;
        }
        let parsed = match (format, &file.storage) {
            (_, Storage::Documents(documents)) => {
                documents.spans().try_for_each(|(span, content)| {
                    bytes.note(content.bytes());
                    sink.record(&Field::of(content), span.line, String::new)
                })
            }
            (Format::Jsonl, _) => json::read(&mut bytes, &mut sink),
            (Format::Csv | Format::Tsv, _) => csv::read(&mut bytes, &mut sink),
            (Format::U16, _) => ids::read_bin(&mut bytes, 2, &mut sink),
            (Format::U32, _) => ids::read_bin(&mut bytes, 4, &mut sink),
            (Format::U64, _) => ids::read_bin(&mut bytes, 8, &mut sink),
            (Format::Npy, _) => ids::read_npy(&mut bytes, &mut sink),
            #[cfg(feature = "parquet")]
            (Format::Parquet, _) => super::parquet::read(&mut bytes, &mut sink),
            #[cfg(not(feature = "parquet"))]
            (Format::Parquet, _) => {
                Err(sink.error("reading Parquet needs the cargo feature `parquet`"))
            }
            (Format::Text | Format::Auto, _) => text::read(&mut bytes, &mut sink),
        };
        // Send what was parsed before any error.
        sink.flush().and(parsed)?;
        sink.check_ids()?;
        let mut file = file.clone();
        file.mended = sink.mended;
        file.is_empty = !sink.has_begun;
        file.fingerprint = bytes.fingerprint(&file.path)?;
        Ok(file)
    }
}

/// The extension of the folder that holds `path`. Dask, Spark and Hive save a table as a folder
/// such as `reviews.csv`, whose parts may lie in partitions such as `year=2020`.
fn table_folder(path: &Path) -> Option<String> {
    let is_partition = |folder: &Path| {
        folder.file_name().is_some_and(|name| name.as_encoded_bytes().contains(&b'='))
    };
    let path = std::path::absolute(path).ok()?;
    let folder = path.ancestors().skip(1).find(|folder| !is_partition(folder))?;
    // A folder such as `Plots.jl` is a Julia package.
    Some(extensions(folder).0).filter(|extension| extension != "jl")
}
