//! Which files some paths come to. A folder is read as Hugging Face's `datasets` reads it.

use std::collections::HashSet;
use std::io;
use std::path::{Path, PathBuf};

use walkdir::{DirEntry, WalkDir};

use super::{Listener, Reading, Split};
use crate::config::DataConfig;
use crate::error::{Error, Result};
use crate::run_files::{MARKER, is_run_file};

/// The files of a corpus.
#[derive(Default)]
pub(crate) struct Listing {
    /// Those to train on or to deal, and those of a ready-made validation and test split.
    pub by_split: [Vec<PathBuf>; 3],
    /// The cards and metadata in its folders, and their splits that other files replace.
    pub left_out: Vec<PathBuf>,
}

impl Listing {
    /// `paths` as training text, beside the held-out files that `data` names. Those take the place
    /// of a dataset folder's own.
    pub fn for_training(paths: &[PathBuf], data: &DataConfig, listener: Listener) -> Result<Self> {
        let mut listing = Self::default();
        for path in paths {
            let files = listing.files_at(std::slice::from_ref(path), data)?;
            let splits = if path.is_dir() && data.rules >= 2 {
                named_splits(path, &files, listener)?
            } else {
                None
            };
            for (at, file) in files.into_iter().enumerate() {
                listing.by_split[splits.as_ref().map_or(0, |splits| splits[at] as usize)]
                    .push(file);
            }
        }
        for (split, paths) in
            data.paths().into_iter().enumerate().skip(1).filter(|(_, paths)| !paths.is_empty())
        {
            let named = listing.files_at(paths, data)?;
            let own = std::mem::take(&mut listing.by_split[split]);
            let kept: HashSet<_> = named.iter().collect();
            listing.left_out.extend(own.into_iter().filter(|file| !kept.contains(file)));
            listing.by_split[split] = named;
        }
        Ok(listing)
    }

    /// The files at and under `paths`, each folder in sorted order.
    pub fn files_at(&mut self, paths: &[PathBuf], data: &DataConfig) -> Result<Vec<PathBuf>> {
        let mut files = Vec::new();
        for path in paths {
            if !path.is_dir() {
                files.push(path.clone());
                continue;
            }
            let is_card = |file: &PathBuf| {
                data.rules >= 2 && is_card(file.strip_prefix(path).unwrap_or(file))
            };
            let (cards, texts): (Vec<_>, Vec<_>) = walk(path)?.into_iter().partition(is_card);
            if texts.is_empty() && path.join(MARKER).exists() {
                return Err(Error::input(path, "this is a run's folder, and no corpus"));
            }
            if texts.is_empty() {
                return Err(Error::input(path, "this folder holds no files to read"));
            }
            files.extend(texts);
            self.left_out.extend(cards);
        }
        Ok(files)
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
fn named_splits(
    folder: &Path,
    files: &[PathBuf],
    listener: Listener,
) -> Result<Option<Vec<Split>>> {
    let splits = Vec::from_iter(
        files.iter().map(|file| split_named_in(file.strip_prefix(folder).unwrap_or(file))),
    );
    let has = |split| splits.contains(&Some(split));
    if !(has(Split::Train) && (has(Split::Validation) || has(Split::Test))) {
        return Ok(None);
    }
    if let Some(odd) = splits.iter().position(Option::is_none) {
        listener(Reading::Notice(&format!(
            "{} is not named for one split, so the folder is not read as a dataset, and its files \
             named for validation or test are dealt with the rest",
            files[odd].display()
        )))?;
    }
    Ok(splits.into_iter().collect())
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

/// Without hidden files, and without the files of any run.
fn walk(folder: &Path) -> Result<Vec<PathBuf>> {
    let is_hidden = |path: &Path| {
        path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
    };
    let is_corpus = |entry: &DirEntry| {
        entry.depth() == 0 || !(is_hidden(entry.path()) || is_run_file(entry.path()))
    };
    let mut paths = Vec::new();
    for entry in WalkDir::new(folder)
        .follow_links(true)
        .sort_by_file_name()
        .into_iter()
        .filter_entry(is_corpus)
    {
        match entry {
            Ok(entry) if entry.file_type().is_dir() => {}
            Ok(entry) => paths.push(entry.into_path()),
            // Editors leave hidden links that lead nowhere, and those fail before they are filtered.
            Err(error) if error.path().is_some_and(is_hidden) => {}
            Err(error) => return Err(Error::io("read", folder)(io::Error::other(error))),
        }
    }
    Ok(paths)
}
