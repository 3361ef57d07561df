//! Where a corpus comes from, and what is remembered of it.

use std::path::PathBuf;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::CorpusFile;
use super::files::Content;

/// Text to train on, or to evaluate.
#[derive(Clone, Debug, Default)]
pub struct Source {
    paths: Vec<PathBuf>,
    in_memory: Option<Content>,
}

impl Source {
    /// Files, folders of them, and `-` for standard input.
    pub fn files(paths: impl IntoIterator<Item = impl Into<PathBuf>>) -> Self {
        Self { paths: paths.into_iter().map(Into::into).collect(), in_memory: None }
    }

    /// Documents in memory, read as the records of a file are.
    pub fn documents(texts: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self::of(Content::Documents(Arc::new(texts.into_iter().map(Into::into).collect())))
    }

    /// One text in memory, read as a plain file is.
    pub fn text(text: impl AsRef<str>) -> Self {
        Self::of(Content::Text(text.as_ref().as_bytes().into()))
    }

    /// Running token IDs in memory, of the tokenizer that `tokenizer.source` names.
    pub fn ids(ids: &[u32]) -> Self {
        Self::of(Content::Ids(bytemuck::cast_slice::<_, u8>(ids).into()))
    }

    fn of(content: Content) -> Self {
        Self { paths: Vec::new(), in_memory: Some(content) }
    }

    /// The files and folders that it names.
    pub fn paths(&self) -> &[PathBuf] {
        &self.paths
    }

    /// What it has in memory, as a file.
    pub(super) fn in_memory(self) -> Option<CorpusFile> {
        self.in_memory.map(CorpusFile::in_memory)
    }
}

/// What a corpus was made of. A run stores it, so a field that came after format 1 has a default.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Provenance {
    /// The files that were trained on or dealt, and those of a ready-made validation and test split.
    pub files: [Vec<CorpusFile>; 3],
    /// The files in its folders that were not read, such as cards and metadata.
    #[serde(default)]
    pub left_out: Vec<String>,
    /// How many records were null or empty.
    pub skipped_records: u64,
    /// How many halves of surrogate pairs in JSON became U+FFFD.
    #[serde(default)]
    pub replaced_surrogates: u64,
    /// How many long documents were copies of earlier ones, and were kept in their splits.
    #[serde(default)]
    pub copies: u64,
    /// Whether the corpus was so large that copies of training documents went uncounted.
    #[serde(default)]
    pub has_uncounted_copies: bool,
}
