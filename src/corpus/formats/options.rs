//! How files are to be read, and what each is taken for.

use super::id_checks::IdRules;
use crate::config::{DataConfig, Document, Format, TokenizerKind};
use crate::corpus::bytes::extensions;
use crate::corpus::source::{CorpusFile, Storage};
use crate::error::{Error, Result};

/// How to read files.
#[derive(Clone)]
pub(crate) struct Reader {
    pub data: DataConfig,
    pub tokens: TokenizerKind,
    /// If the files may hold token IDs, what those must be like.
    pub ids: Option<IdRules>,
    /// Whether the run has a boundary, which stands for a plain file's last line end.
    pub has_boundary: bool,
    /// Whether to give each record's other fields too.
    pub keeps_records: bool,
}

impl Reader {
    /// For a run on the training `files`, which has a boundary if they hold documents.
    pub fn for_training(data: &DataConfig, tokens: TokenizerKind, files: &[CorpusFile]) -> Self {
        let reader = Self {
            data: data.clone(),
            tokens,
            ids: None,
            has_boundary: false,
            keeps_records: false,
        };
        Self { has_boundary: files.iter().any(|file| reader.holds_documents(file)), ..reader }
    }

    /// Documents in memory are in no format, which is given as `Auto`.
    pub(super) fn format_of(&self, file: &CorpusFile) -> Format {
        match (&file.storage, extensions(&file.path).0.as_str()) {
            (Storage::Documents(_), _) => Format::Auto,
            (Storage::Text(_), _) => Format::Text,
            (Storage::Ids(_), _) => Format::U32,
            _ if self.data.format != Format::Auto => self.data.format,
            (_, "jsonl" | "ndjson" | "json" | "jl") => Format::Jsonl,
            (_, "parquet" | "pq") => Format::Parquet,
            (_, "csv" | "tsv") => Format::Csv,
            (_, "npy") => Format::Npy,
            (_, "bin") if self.ids.as_ref().is_some_and(|ids| ids.vocab_size > Some(1 << 16)) => {
                Format::U32
            }
            (_, "bin") => Format::U16,
            _ => Format::Text,
        }
    }

    pub fn holds_documents(&self, file: &CorpusFile) -> bool {
        match self.format_of(file) {
            Format::Text => self.data.document == Document::Line || self.data.separator.is_some(),
            _ => !self.holds_running_ids(file),
        }
    }

    pub fn holds_running_ids(&self, file: &CorpusFile) -> bool {
        matches!(self.format_of(file), Format::U16 | Format::U32 | Format::U64 | Format::Npy)
    }

    /// Refuses a setting of `asked` that is not the default, and applies to none of `files`.
    pub fn refuse_unused_settings(
        &self,
        files: &[Vec<CorpusFile>],
        asked: &crate::config::DataSettings,
    ) -> Result<()> {
        use Format::*;
        let default = DataConfig::default();
        let rules: [(_, _, _, &[_]); _] = [
            (
                "data.field",
                asked.field.as_ref().is_some_and(|field| *field != default.field),
                "JSON, CSV and Parquet",
                &[Jsonl, Csv, Tsv, Parquet],
            ),
            ("data.document", asked.document == Some(Document::Line), "plain text", &[Text]),
            ("data.separator", asked.separator.is_some(), "plain text", &[Text]),
            (
                "data.encoding",
                asked.encoding.is_some_and(|encoding| encoding != default.encoding),
                "plain text, JSON and CSV",
                &[Text, Jsonl, Csv, Tsv],
            ),
            (
                "data.verbatim",
                asked.verbatim == Some(true),
                "text",
                &[Text, Jsonl, Csv, Tsv, Parquet, Auto],
            ),
        ];
        for (key, is_changed, in_words, formats) in rules {
            if is_changed
                && !files.iter().flatten().any(|file| formats.contains(&self.format_of(file)))
            {
                let problem = format!(
                    "applies to no file: it is for {in_words}. Leave it unset, or say what the files are with data.format"
                );
                return Err(Error::setting(key, problem));
            }
        }
        Ok(())
    }

    /// Whether `path` ends as one of `files` does, compression aside.
    pub fn has_extension_of<'f>(
        path: &std::path::Path,
        mut files: impl Iterator<Item = &'f CorpusFile>,
    ) -> bool {
        files.any(|file| extensions(&file.path).0 == extensions(path).0)
    }
}
