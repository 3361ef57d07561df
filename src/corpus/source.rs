//! Where a corpus comes from, and what is remembered of it.

use std::path::PathBuf;
use std::sync::Arc;

use super::files::{Content, list, without_copies};
use super::{CorpusFile, Listener};
use crate::error::{Error, Result};

/// Text to train on, or to evaluate.
#[derive(Clone, Debug, Default)]
pub struct Source {
    paths: Vec<PathBuf>,
    in_memory: Option<Content>,
}

impl Source {
    /// Files, and folders of them.
    pub fn files(paths: impl IntoIterator<Item = impl Into<PathBuf>>) -> Self {
        Self { paths: paths.into_iter().map(Into::into).collect(), in_memory: None }
    }

    /// Documents in memory, read as the records of a file are.
    pub fn documents(texts: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self::of(Content::Documents(Arc::new(texts.into_iter().map(Into::into).collect())))
    }

    /// One text in memory, read as a plain file is.
    pub fn text(text: impl Into<String>) -> Self {
        Self::of(Content::Text(Arc::new(text.into())))
    }

    fn of(content: Content) -> Self {
        Self { paths: Vec::new(), in_memory: Some(content) }
    }

    /// The files and folders that it names.
    pub(crate) fn paths(&self) -> &[PathBuf] {
        &self.paths
    }

    pub(super) fn into_files(self, listener: Listener) -> Result<Vec<CorpusFile>> {
        if let Some(content) = self.in_memory {
            return Ok(vec![CorpusFile::in_memory(content)]);
        }
        let files = without_copies(list(&self.paths, listener)?, listener)?;
        match self.paths.first() {
            Some(folder) if files.is_empty() => {
                Err(Error::input(folder, "this folder holds no files to read"))
            }
            _ => Ok(files),
        }
    }
}

/// What a corpus was made of.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Provenance {
    /// The files that `data.files`, `data.validation_files` and `data.test_files` came to.
    pub files: [Vec<CorpusFile>; 3],
    /// How many records were null or empty.
    pub skipped_records: u64,
    /// How many long documents were copies of earlier ones, and were kept in their splits.
    pub copies: u64,
    /// False if the corpus was so large that copies of training documents went uncounted.
    pub all_copies_counted: bool,
}
