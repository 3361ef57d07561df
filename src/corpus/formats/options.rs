//! How files are to be read, and what each is taken for.

use super::id_checks::IdRules;
use crate::config::{DataConfig, Document, FileKinds, Format, TokenizerKind};
use crate::corpus::bytes::extensions;
use crate::corpus::source::{CorpusFile, Storage};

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

    /// What the settings have to work on, among the `files` of the three splits.
    pub fn kinds_of(&self, files: &[Vec<CorpusFile>; 3]) -> FileKinds {
        let [training, validation, test] = files;
        FileKinds {
            formats: files.iter().flatten().map(|file| self.format_of(file)).collect(),
            has_unsplit_text: !training.is_empty() && validation.is_empty(),
            has_test_files: !test.is_empty(),
        }
    }

    /// Whether `path` ends as one of `files` does, compression aside.
    pub fn has_extension_of<'f>(
        path: &std::path::Path,
        mut files: impl Iterator<Item = &'f CorpusFile>,
    ) -> bool {
        files.any(|file| extensions(&file.path).0 == extensions(path).0)
    }
}
