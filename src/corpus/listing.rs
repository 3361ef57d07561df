//! Lists the files of a source, and the split that each is for.

use std::collections::HashSet;
use std::io;
use std::path::{Path, PathBuf};

use walkdir::{DirEntry, WalkDir};

use super::formats::Reader;
use super::names::{is_card, named_splits};
use super::shards::gaps;
use super::source::{CorpusFile, Source};
use super::split::Split;
use crate::config::{DataConfig, FileKinds};
use crate::error::{Error, Result, Warning};
use crate::support::run_files::{MARKER, holds_run, is_run_file};

/// The files of a corpus.
#[derive(Default)]
pub(crate) struct Listing {
    /// The training files, which may yet be split, then any validation files and test files.
    pub files: [Vec<CorpusFile>; 3],
    /// Files that are not read: cards, copies, a dataset folder's other files, and held-out files
    /// that the settings replace.
    pub left_out: Vec<PathBuf>,
    /// The held-out splits whose files were named, and not found in a dataset folder.
    pub named: Vec<Split>,
    /// The splits that are ready-made in the runs that this text is added to. It gives them no
    /// share.
    pub ready_made_in_runs: Vec<Split>,
    /// The files that were named, and not found in a folder.
    named_alone: HashSet<PathBuf>,
}

impl Listing {
    /// Lists `source` as training text. Validation or test files that `data` names replace those
    /// found in a dataset folder.
    pub fn for_training(source: &Source, data: &DataConfig) -> Result<Self> {
        let mut listing = Self::default();
        listing.files[0].extend(source.in_memory.clone());
        for path in source.paths() {
            let files = listing.texts_at(path)?;
            let splits = if data.named_splits { named_splits(path, &files)? } else { None };
            for (at, file) in files.into_iter().enumerate() {
                match splits.as_ref().map_or(Some(Split::Train), |splits| splits[at]) {
                    Some(split) => listing.files[split as usize].push(CorpusFile::at(&file)?),
                    None => listing.left_out.push(file),
                }
            }
        }
        for split in Split::HELD_OUT {
            let mut named = listing.files_at(data.paths()[split as usize])?;
            for (_, text) in source.held_out.iter().filter(|(own, _)| *own == split) {
                named.extend(listing.files_of(text)?);
            }
            if !named.is_empty() {
                let replaced = std::mem::replace(&mut listing.files[split as usize], named);
                listing.left_out.extend(replaced.into_iter().map(|file| file.path));
                listing.named.push(split);
            }
        }
        let kept = HashSet::<_>::from_iter(listing.files.iter().flatten().map(|file| &file.path));
        listing.left_out.retain(|path| !kept.contains(path));
        Ok(listing)
    }

    /// Lists all of `source` as test text.
    pub fn held_out(source: &Source) -> Result<Self> {
        let mut listing = Self::default();
        listing.files[Split::Test as usize] = listing.files_of(source)?;
        Ok(listing)
    }

    pub fn is_empty(&self) -> bool {
        self.files.iter().all(Vec::is_empty)
    }

    /// Whether the validation split must be taken from the training files.
    pub fn has_unsplit_text(&self) -> bool {
        !self.files[Split::Train as usize].is_empty() && !self.is_ready_made(Split::Validation)
    }

    /// Whether a held-out `split` comes from files of its own.
    pub fn is_ready_made(&self, split: Split) -> bool {
        !self.files[split as usize].is_empty() || self.ready_made_in_runs.contains(&split)
    }

    /// Whether the training text has documents, and so needs a boundary token.
    pub fn has_documents(&self, data: &DataConfig) -> bool {
        let reader = Reader::new(data);
        self.files[Split::Train as usize].iter().any(|file| reader.holds_documents(file))
    }

    /// The kinds of files listed, which decide whether each `[data]` setting has any effect.
    pub fn kinds(&self, data: &DataConfig) -> FileKinds {
        let reader = Reader::new(data);
        FileKinds {
            formats: self.files.iter().flatten().map(|file| reader.format_of(file)).collect(),
            has_unsplit_text: self.has_unsplit_text(),
            has_training_files: !self.files[Split::Train as usize].is_empty(),
            has_test_files: self.is_ready_made(Split::Test),
        }
    }

    /// What was left out, and which shards are missing.
    pub fn warnings(&self) -> Vec<Warning> {
        let files = self.files.iter().flatten().map(|file| &*file.path);
        let left_out = (!self.left_out.is_empty()).then(|| Warning::LeftOut(self.left_out.clone()));
        left_out.into_iter().chain(gaps(files, |file| self.named_alone.contains(file))).collect()
    }

    fn files_of(&mut self, source: &Source) -> Result<Vec<CorpusFile>> {
        if !source.models.is_empty() {
            let problem = "this has counts and no text, so it can only be trained on";
            return Err(Error::input(Path::new("a model"), problem));
        }
        Ok([self.files_at(source.paths())?, source.in_memory.clone()].concat())
    }

    fn files_at(&mut self, paths: &[PathBuf]) -> Result<Vec<CorpusFile>> {
        let texts = paths.iter().map(|path| self.texts_at(path)).collect::<Result<Vec<_>>>()?;
        texts.iter().flatten().map(|path| CorpusFile::at(path)).collect()
    }

    /// The file at `path`, or those under it that are not cards.
    fn texts_at(&mut self, path: &Path) -> Result<Vec<PathBuf>> {
        let is_card = |file: &PathBuf| is_card(file, path);
        let (cards, texts): (Vec<_>, Vec<_>) = files_under(path)?.into_iter().partition(is_card);
        self.left_out.extend(cards);
        if path.is_dir() && texts.is_empty() {
            return Err(match (path.join(MARKER).exists(), holds_run(path)) {
                (true, true) => {
                    Error::input(path, "this is a run's folder, which keeps counts and no text")
                }
                (true, false) => Error::Unsaved(path.into()),
                (false, _) => Error::input(
                    path,
                    "this folder holds no text. To add up runs that it holds, name each of them",
                ),
            });
        }
        if !path.is_dir() {
            self.named_alone.insert(path.into());
        }
        Ok(texts)
    }
}

/// The file at `path`, or the files under it in sorted order, except hidden files and runs' files.
pub(crate) fn files_under(path: &Path) -> Result<Vec<PathBuf>> {
    if !path.is_dir() {
        return Ok(vec![path.into()]);
    }
    let is_hidden = |path: &Path| {
        path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
    };
    let is_corpus = |entry: &DirEntry| {
        entry.depth() == 0 || !(is_hidden(entry.path()) || is_run_file(entry.path()))
    };
    let mut files = Vec::new();
    for entry in WalkDir::new(path)
        .follow_links(true)
        .sort_by_file_name()
        .into_iter()
        .filter_entry(is_corpus)
    {
        match entry {
            Ok(entry) if entry.file_type().is_dir() => {}
            Ok(entry) => files.push(entry.into_path()),
            // Editors leave hidden, broken links, which fail before the filter sees them.
            Err(error) if error.path().is_some_and(is_hidden) => {}
            Err(error) => return Err(Error::io("read", path)(io::Error::other(error))),
        }
    }
    Ok(files)
}
