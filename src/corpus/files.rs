//! Which files a list of paths comes to, and what each one's bytes hash to.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};
use walkdir::{DirEntry, WalkDir};
use xxhash_rust::xxh3::Xxh3;

use super::{CHUNK_BYTES, Listener, Reading};
use crate::config::built_in_corpus;
use crate::error::{Error, Result};

/// The file that every run folder has. A run saved inside its corpus's folder is not more corpus.
pub(crate) const RUN_MARKER: &str = ".bigram-lock";

/// One file of a corpus.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CorpusFile {
    /// Where it was.
    #[serde(serialize_with = "lossy")]
    pub path: PathBuf,
    /// Its size on disk.
    pub bytes: u64,
    /// XXH3-128 of those bytes, in hexadecimal.
    pub fingerprint: String,
    #[serde(skip)]
    modified: Option<SystemTime>,
}

impl CorpusFile {
    /// The passes over a corpus must all see the same text.
    pub(super) fn check_unchanged(&self) -> Result<()> {
        if stamp(&self.path)? == (self.bytes, self.modified) {
            return Ok(());
        }
        Err(Error::input(
            &self.path,
            "this file changed while it was being read: try again once it is complete",
        ))
    }
}

pub(crate) fn exists(path: &Path) -> bool {
    built_in_corpus(path).is_some() || path.exists()
}

pub(super) fn open(path: &Path) -> Result<Box<dyn Read>> {
    Ok(match built_in_corpus(path) {
        Some(bytes) => Box::new(bytes),
        None => Box::new(File::open(path).map_err(Error::io("read", path))?),
    })
}

/// The files at and under `paths`, each folder in sorted order, with their fingerprints.
pub(crate) fn list(paths: &[PathBuf], listener: Listener) -> Result<Vec<CorpusFile>> {
    let mut files = Vec::new();
    for path in paths {
        for path in if path.is_dir() { walk(path)? } else { vec![path.clone()] } {
            let (bytes, modified) = stamp(&path)?;
            files.push(CorpusFile { path, bytes, fingerprint: String::new(), modified });
        }
    }
    let (mut done, total) = (0, files.iter().map(|file| file.bytes).sum());
    for file in &mut files {
        let (mut reader, mut hasher) =
            (BufReader::with_capacity(CHUNK_BYTES, open(&file.path)?), Xxh3::new());
        while let bytes @ [_, ..] = reader.fill_buf().map_err(Error::io("read", &file.path))? {
            hasher.update(bytes);
            let length = bytes.len();
            reader.consume(length);
            done += length as u64;
            listener(Reading::Progress { purpose: "fingerprinting", done, total })?;
        }
        file.fingerprint = format!("{:032x}", hasher.digest128());
    }
    Ok(files)
}

/// Drops each file whose bytes an earlier one has: it would land in two splits at once.
pub(super) fn without_copies(
    files: Vec<CorpusFile>,
    listener: Listener,
) -> Result<Vec<CorpusFile>> {
    let mut originals: HashMap<String, PathBuf> = HashMap::new();
    let mut kept = Vec::new();
    for file in files {
        match originals.get(&file.fingerprint) {
            Some(first) if *first == file.path => listener(Reading::Notice(&format!(
                "{} was given twice, and is read once",
                first.display()
            )))?,
            Some(first) => {
                let (copy, first) = (file.path.display(), first.display());
                listener(Reading::Notice(&format!(
                    "{copy} is an identical copy of {first}, which is read once"
                )))?;
            }
            None => {
                originals.insert(file.fingerprint.clone(), file.path.clone());
                kept.push(file);
            }
        }
    }
    Ok(kept)
}

fn walk(folder: &Path) -> Result<Vec<PathBuf>> {
    let is_corpus = |entry: &DirEntry| {
        let is_hidden = entry.file_name().as_encoded_bytes().starts_with(b".");
        entry.depth() == 0
            || !(is_hidden || entry.file_type().is_dir() && entry.path().join(RUN_MARKER).exists())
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
            Err(error)
                if error
                    .path()
                    .and_then(Path::file_name)
                    .is_some_and(|name| name.as_encoded_bytes().starts_with(b".")) => {}
            Err(error) => return Err(Error::io("read", folder)(io::Error::other(error))),
        }
    }
    Ok(paths)
}

fn stamp(path: &Path) -> Result<(u64, Option<SystemTime>)> {
    if let Some(bytes) = built_in_corpus(path) {
        return Ok((bytes.len() as u64, None));
    }
    let metadata = fs::metadata(path).map_err(Error::io("read", path))?;
    if !metadata.is_file() {
        return Err(Error::input(
            path,
            "a corpus is read more than once, so it cannot be a pipe or a device: save it to a file",
        ));
    }
    Ok((metadata.len(), metadata.modified().ok()))
}

fn lossy<S: serde::Serializer>(path: &Path, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&path.to_string_lossy())
}
