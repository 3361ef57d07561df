//! Where a corpus comes from, and what is remembered of it.

use std::any::Any;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use super::bytes::extensions;
use super::chunk::{Chunk, Content, Span};
use super::listener::{Listener, stoppable};
use super::split::Split;
use crate::config::{STANDARD_INPUT, built_in_corpus};
use crate::error::{Error, Result, Warning};

const SHORT_FILE_BYTES: u64 = 32 << 10;

/// Text to train on, or to evaluate.
#[derive(Clone, Debug, Default)]
pub struct Source {
    paths: Vec<PathBuf>,
    pub(super) in_memory: Vec<CorpusFile>,
    /// Ready-made validation and test text.
    pub(super) held_out: Vec<(Split, Source)>,
    /// The setups of the models that stand for their counts, each after this many of `paths`. Only
    /// `train/add_up.rs` knows their type.
    pub(crate) models: Vec<(usize, Arc<dyn Any + Send + Sync>)>,
}

impl Source {
    /// Files, folders of them, and `-` for standard input.
    pub fn files(paths: impl IntoIterator<Item = impl Into<PathBuf>>) -> Self {
        Self { paths: paths.into_iter().map(Into::into).collect(), ..Self::default() }
    }

    /// Documents in memory, read as the records of a file are.
    pub fn documents(texts: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let mut documents = Chunk::default();
        for (line, text) in (1..).zip(texts) {
            documents.push(Span::record(line), Content::Text(&text.into()));
        }
        CorpusFile::of_documents(documents).into()
    }

    /// Documents of token IDs in memory, read as records that hold IDs are.
    pub fn documents_of_ids(rows: impl IntoIterator<Item = impl AsRef<[u32]>>) -> Self {
        let mut documents = Chunk::default();
        for (line, ids) in (1..).zip(rows) {
            documents.push(Span::record(line), Content::Ids(ids.as_ref()));
        }
        CorpusFile::of_documents(documents).into()
    }

    /// One text in memory, read as a plain file is.
    pub fn text(text: impl AsRef<str>) -> Self {
        CorpusFile::of_text(text.as_ref()).into()
    }

    /// One continuous sequence of token IDs in memory.
    pub fn ids(ids: &[u32]) -> Self {
        CorpusFile::in_memory(
            4 * ids.len(),
            Storage::Ids(bytemuck::cast_slice::<_, u8>(ids).into()),
        )
        .into()
    }

    /// This source with more `text`. For the validation or the test `split`, that text is
    /// ready-made, as with `data.validation_files`, and only training reads it.
    pub fn with(mut self, split: Split, mut text: Self) -> Self {
        self.held_out.append(&mut text.held_out);
        if split == Split::Train {
            let earlier_paths = self.paths.len();
            self.models.extend(text.models.into_iter().map(|(at, it)| (earlier_paths + at, it)));
            self.paths.extend(text.paths);
            self.in_memory.extend(text.in_memory);
        } else {
            text.in_memory
                .iter_mut()
                .for_each(|file| file.path = format!("the {split} text").into());
            self.held_out.push((split, text));
        }
        self
    }

    /// Whether it has nothing to train on.
    pub(crate) fn is_empty(&self) -> bool {
        self.paths.is_empty() && self.in_memory.is_empty() && self.models.is_empty()
    }

    /// Each text that it holds in memory, and the split whose files it is among.
    pub(crate) fn texts_in_memory(&self) -> impl Iterator<Item = (Split, &CorpusFile)> {
        let held_out = self.held_out.iter().map(|(split, source)| (*split, source));
        let sources = [(Split::Train, self)].into_iter().chain(held_out);
        sources.flat_map(|(split, source)| source.in_memory.iter().map(move |file| (split, file)))
    }

    /// The source without its models, and without the paths that pass `is_run`.
    pub(crate) fn text_alone(mut self, is_run: impl Fn(&Path) -> bool) -> Self {
        self.paths.retain(|path| !is_run(path));
        Self { models: Vec::new(), ..self }
    }

    /// The files and folders that it names.
    pub fn paths(&self) -> &[PathBuf] {
        &self.paths
    }
}

/// One file of a corpus. Standard input and text in memory count as files too.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct CorpusFile {
    /// Its path when it was read.
    #[serde(serialize_with = "lossy")]
    pub path: PathBuf,
    /// Its size on disk.
    pub bytes: u64,
    /// XXH3-128 of its bytes once decompressed. It is known once the file has been read.
    pub fingerprint: String,
    /// Whether it gave no text and no token ID. That too is known once it has been read.
    #[serde(default)]
    pub is_empty: bool,
    /// What was skipped or replaced while it was read.
    #[serde(skip)]
    pub(crate) mended: Mended,
    #[serde(skip)]
    modified: Option<SystemTime>,
    /// Whether its path leads to a regular file, and not to a pipe or a device.
    #[serde(skip)]
    pub(super) is_regular: bool,
    #[serde(skip)]
    pub(super) storage: Storage,
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Mended {
    pub skipped_records: u64,
    /// Blank lines skipped in plain text that has a document on each line.
    pub blank_lines: u64,
    pub replaced_surrogates: u64,
    pub padding_ids: u64,
}

/// Where a [`CorpusFile`] is read from.
#[derive(Clone, Debug, Default)]
pub(super) enum Storage {
    #[default]
    AtPath,
    /// Streamed, so it can be read only once.
    StandardInput,
    /// A copy of standard input, in a file that has no name.
    Spooled(Arc<File>),
    /// UTF-8.
    Text(Arc<[u8]>),
    /// Little-endian u32s.
    Ids(Arc<[u8]>),
    Documents(Arc<Chunk>),
}

impl From<CorpusFile> for Source {
    fn from(file: CorpusFile) -> Self {
        Self { in_memory: vec![file], ..Self::default() }
    }
}

impl CorpusFile {
    fn in_memory(bytes: usize, storage: Storage) -> Self {
        Self { path: "the text".into(), bytes: bytes as u64, storage, ..Self::default() }
    }

    fn of_documents(documents: Chunk) -> Self {
        Self::in_memory(documents.len(), Storage::Documents(documents.into()))
    }

    pub(crate) fn of_text(text: &str) -> Self {
        Self::in_memory(text.len(), Storage::Text(text.as_bytes().into()))
    }

    /// The file or the pipe at `path`.
    pub(crate) fn at(path: &Path) -> Result<Self> {
        let mut file = Self { path: path.into(), ..Self::default() };
        if path == STANDARD_INPUT {
            file.path = "standard input".into();
            file.storage = Storage::StandardInput;
        } else if let Some(bytes) = built_in_corpus(path) {
            file.bytes = bytes.len() as u64;
        } else {
            let metadata = path.metadata().map_err(Error::io("read", path))?;
            file.bytes = metadata.len();
            file.modified = metadata.modified().ok();
            file.is_regular = metadata.is_file();
        }
        Ok(file)
    }

    /// Whether reading it takes about as long as starting a thread. A pipe may never end, and
    /// a short archive may hold much text.
    pub(super) fn is_short(&self) -> bool {
        let is_compressed = extensions(&self.path).1.is_some();
        let may_be_pipe = self.modified.is_some() && !self.is_regular;
        (1..=SHORT_FILE_BYTES).contains(&self.bytes) && !may_be_pipe && !is_compressed
    }

    /// Its path as the user gave it.
    pub(crate) fn given_path(&self) -> &Path {
        if let Storage::StandardInput = self.storage { STANDARD_INPUT.as_ref() } else { &self.path }
    }

    /// Allows several passes: copies standard input to a temporary file, and refuses other pipes.
    pub(super) fn make_rereadable(&mut self, listener: Listener) -> Result<()> {
        if self.modified.is_some() && !self.is_regular {
            let problem = "a corpus is read more than once, so it cannot be a pipe or a device: \
                           save it to a file, or pipe it in and give - as its name";
            return Err(Error::input(&self.path, problem));
        }
        if let Storage::StandardInput = self.storage {
            let spool = || {
                let mut spool = tempfile::tempfile()?;
                Ok((io::copy(&mut io::stdin(), &mut spool)?, Storage::Spooled(spool.into())))
            };
            let failed = Error::io("keep a copy of standard input in", std::env::temp_dir());
            (self.bytes, self.storage) =
                stoppable(listener, "reading standard input", move || spool().map_err(failed))?;
        }
        Ok(())
    }

    /// The passes over a corpus must all see the same text.
    pub(super) fn check_unchanged(&self) -> Result<()> {
        let now = self.modified.map(|_| Self::at(&self.path)).transpose()?;
        if now.is_some_and(|now| now.bytes != self.bytes || now.modified != self.modified) {
            return Err(Error::input(
                &self.path,
                "this file changed while it was being read: try again once it is complete",
            ));
        }
        Ok(())
    }
}

pub(crate) fn exists(path: &Path) -> bool {
    built_in_corpus(path).is_some() || path != STANDARD_INPUT && path.exists()
}

fn lossy<S: serde::Serializer>(path: &Path, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&path.to_string_lossy())
}

/// What a corpus was made of.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Provenance {
    /// The training files, which may have been split, then any validation files and test files.
    pub files: [Vec<CorpusFile>; 3],
    /// The files that were not read: cards and metadata in its folders, and copies.
    pub left_out: Vec<String>,
    /// How many records were null or empty.
    pub skipped_records: u64,
    /// How many halves of surrogate pairs in JSON became U+FFFD.
    pub replaced_surrogates: u64,
    /// How many long documents were copies of earlier ones.
    pub copies: u64,
    /// Whether `copies` is only a lower bound: copies between runs that were added up are not seen.
    pub has_uncounted_copies: bool,
    /// If text was added to a run, the share of that text's tokens that are unknown.
    pub unknown_in_new_text: Option<f64>,
    /// Whether some of the counts came from saved runs, and not from text.
    #[serde(default)]
    pub is_from_runs: bool,
    /// Whether its parts were split by different methods.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) has_mixed_splits: bool,
    /// The first 60 characters that were read, with a string for each document. A run does not save
    /// them, so that it keeps no text.
    #[serde(skip)]
    pub opening: Vec<String>,
    /// Whether it was read as continuous text, though its first lines look like a list.
    #[serde(skip)]
    pub(crate) begins_as_list: bool,
}

impl Provenance {
    /// Whether `split` is held out in files of its own, and was not taken from the training files.
    pub(crate) fn is_ready_made(&self, split: Split) -> bool {
        split != Split::Train && !self.files[split as usize].is_empty()
    }

    /// What reading skipped or mended.
    pub(crate) fn warnings(&self) -> Vec<Warning> {
        let skipped =
            (self.skipped_records > 0).then_some(Warning::SkippedRecords(self.skipped_records));
        let replaced = (self.replaced_surrogates > 0)
            .then_some(Warning::ReplacedSurrogates(self.replaced_surrogates));
        let padding = self.files.iter().flatten().map(|file| file.mended.padding_ids).sum();
        let padding = (padding > 0).then_some(Warning::DroppedPadding(padding));
        let empty = self.files.iter().flatten().filter(|file| file.is_empty);
        let empty = Vec::from_iter(empty.map(|file| file.path.clone()));
        let empty = (!empty.is_empty()).then_some(Warning::EmptyFiles(empty));
        [skipped, replaced, padding, empty].into_iter().flatten().collect()
    }

    /// A warning for each of `files` that has the same bytes as a file of the split `role`.
    pub(crate) fn leaks(&self, role: Split, files: &[CorpusFile]) -> Vec<Warning> {
        let known = std::collections::HashSet::<_>::from_iter(
            self.files[role as usize].iter().map(|file| &file.fingerprint),
        );
        let role = if role == Split::Train { "training" } else { "validation" };
        files
            .iter()
            .filter(|file| !file.is_empty && known.contains(&file.fingerprint))
            .map(|file| Warning::Leak { file: file.path.clone(), role })
            .collect()
    }
}
