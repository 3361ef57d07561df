//! Which files a source comes to, and which split each is for.

use std::collections::HashSet;
use std::io;
use std::path::{Path, PathBuf};

use walkdir::{DirEntry, WalkDir};

use super::chunk::Split;
use super::source::{CorpusFile, Source};
use crate::config::DataConfig;
use crate::error::{Error, Result, Warning};
use crate::support::run_files::{MARKER, is_run_file};

/// The files of a corpus.
#[derive(Default)]
pub(crate) struct Listing {
    /// Those to train on or to deal, and those of a ready-made validation and test split.
    pub files: [Vec<CorpusFile>; 3],
    /// The cards and metadata in its folders, and their splits that other files replace.
    pub left_out: Vec<PathBuf>,
}

impl Listing {
    /// `source` as training text, beside the held-out files that `data` names. Those take the place
    /// of a dataset folder's own.
    pub fn for_training(source: &Source, data: &DataConfig) -> Result<Self> {
        let mut listing = Self::default();
        listing.files[0].extend(source.in_memory.clone());
        for path in source.paths() {
            let files = listing.texts_at(path)?;
            let splits = named_splits(path, &files);
            for (at, file) in files.iter().enumerate() {
                let split = splits.as_ref().map_or(Split::Train, |splits| splits[at]);
                listing.files[split as usize].push(CorpusFile::at(file)?);
            }
        }
        for (split, paths) in
            data.paths().into_iter().enumerate().skip(1).filter(|(_, paths)| !paths.is_empty())
        {
            let named = listing.files_at(paths)?;
            let kept = HashSet::<_>::from_iter(named.iter().map(|file| file.path.clone()));
            let replaced = std::mem::replace(&mut listing.files[split], named);
            listing.left_out.extend(
                replaced.into_iter().map(|file| file.path).filter(|path| !kept.contains(path)),
            );
        }
        if listing.files[0].is_empty() { Err(Error::NoCorpus) } else { Ok(listing) }
    }

    /// `source` as test text, from end to end.
    pub fn held_out(source: &Source) -> Result<Self> {
        let mut listing = Self::default();
        let mut files = listing.files_at(source.paths())?;
        files.extend(source.in_memory.clone());
        listing.files[Split::Test as usize] = files;
        Ok(listing)
    }

    pub fn warning(&self) -> Option<Warning> {
        (!self.left_out.is_empty()).then(|| Warning::LeftOut(self.left_out.clone()))
    }

    fn files_at(&mut self, paths: &[PathBuf]) -> Result<Vec<CorpusFile>> {
        let texts = paths.iter().map(|path| self.texts_at(path)).collect::<Result<Vec<_>>>()?;
        texts.iter().flatten().map(|path| CorpusFile::at(path)).collect()
    }

    /// The file at `path`, or those under it that are not cards.
    fn texts_at(&mut self, path: &Path) -> Result<Vec<PathBuf>> {
        let is_card = |file: &PathBuf| file.strip_prefix(path).is_ok_and(is_card);
        let (cards, texts): (Vec<_>, Vec<_>) = files_under(path)?.into_iter().partition(is_card);
        self.left_out.extend(cards);
        match (texts.is_empty(), path.join(MARKER).exists()) {
            (true, true) => Err(Error::input(path, "this is a run's folder, and no corpus")),
            (true, false) => Err(Error::input(path, "this folder holds no files to read")),
            (false, _) => Ok(texts),
        }
    }
}

fn is_card(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    name.starts_with("readme")
        || name.starts_with("license")
        || name.starts_with("dataset_info") && name.ends_with(".json")
        || name == "state.json"
        || path.iter().any(|part| part.as_encoded_bytes().starts_with(b"_"))
}

/// Each file's split, if every one is named for one, and there is both training and held-out text.
fn named_splits(folder: &Path, files: &[PathBuf]) -> Option<Vec<Split>> {
    let splits: Vec<_> = files
        .iter()
        .map(|file| split_named_in(file.strip_prefix(folder).ok()?))
        .collect::<Option<_>>()?;
    (splits.contains(&Split::Train) && splits.iter().any(|&split| split != Split::Train))
        .then_some(splits)
}

/// The one split that is a whole word of `path`.
fn split_named_in(path: &Path) -> Option<Split> {
    let path = path.to_string_lossy().to_lowercase();
    let mut named = path.split(|c: char| !c.is_alphabetic()).filter_map(|word| match word {
        "train" => Some(Split::Train),
        "validation" | "valid" | "val" | "dev" => Some(Split::Validation),
        "test" => Some(Split::Test),
        _ => None,
    });
    named.next().filter(|&first| named.all(|other| other == first))
}

/// The file at `path`, or those under it in sorted order, without hidden files and those of any run.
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
            // Editors leave hidden links that lead nowhere, and those fail before they are filtered.
            Err(error) if error.path().is_some_and(is_hidden) => {}
            Err(error) => return Err(Error::io("read", path)(io::Error::other(error))),
        }
    }
    Ok(files)
}
