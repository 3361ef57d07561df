//! Which files a list of paths comes to, and what each one's bytes hash to.

use std::cell::Cell;
use std::collections::HashMap;
use std::fs;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};
use walkdir::{DirEntry, WalkDir};
use xxhash_rust::xxh3::Xxh3;

use super::{CHUNK_BYTES, Listener, Reading, bytes};
use crate::config::built_in_corpus;
use crate::display::hex;
use crate::error::{Error, Result};
use crate::run_files::is_run_file;

/// One file of a corpus.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CorpusFile {
    /// Where it was.
    #[serde(serialize_with = "lossy")]
    pub path: PathBuf,
    /// Its size on disk.
    pub bytes: u64,
    /// XXH3-128 of its bytes once decompressed, so that a compressed copy is known for one.
    pub fingerprint: String,
    #[serde(skip)]
    modified: Option<SystemTime>,
    #[serde(skip)]
    pub(super) content: Content,
}

/// Where a [`CorpusFile`] is read from.
#[derive(Clone, Debug, Default)]
pub(super) enum Content {
    #[default]
    AtPath,
    Text(Arc<String>),
    Documents(Arc<Vec<String>>),
}

impl CorpusFile {
    /// The file at `path`, not yet fingerprinted.
    pub(crate) fn at(path: PathBuf) -> Result<Self> {
        let (bytes, modified) = stamp(&path)?;
        Ok(Self { path, bytes, fingerprint: String::new(), modified, content: Content::AtPath })
    }

    /// Text in memory, in a file's place.
    pub(super) fn in_memory(content: Content) -> Self {
        let texts = match &content {
            Content::Text(text) => std::slice::from_ref(&**text),
            Content::Documents(texts) => texts,
            Content::AtPath => &[],
        };
        let mut hasher = Xxh3::new();
        texts.iter().for_each(|text| hasher.update(text.as_bytes()));
        let bytes = texts.iter().map(|text| text.len() as u64).sum();
        let fingerprint = hex(hasher.digest128());
        Self { path: "the text in memory".into(), bytes, fingerprint, modified: None, content }
    }

    /// What is known of it once its text is let go.
    pub(super) fn forgotten(&self) -> Self {
        Self { content: Content::AtPath, ..self.clone() }
    }

    /// The passes over a corpus must all see the same text.
    pub(super) fn check_unchanged(&self) -> Result<()> {
        if !matches!(self.content, Content::AtPath)
            || stamp(&self.path)? == (self.bytes, self.modified)
        {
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

/// The files at and under `paths`, each folder in sorted order, with their fingerprints.
pub(crate) fn list(paths: &[PathBuf], listener: Listener) -> Result<Vec<CorpusFile>> {
    let mut files = Vec::new();
    for path in paths {
        for path in if path.is_dir() { walk(path)? } else { vec![path.clone()] } {
            files.push(CorpusFile::at(path)?);
        }
    }
    let (mut done, total) = (0, files.iter().map(|file| file.bytes).sum());
    for group in files.chunks_mut(rayon::current_num_threads()) {
        let mut fingerprints: Vec<_> = group.iter().map(|_| Ok(String::new())).collect();
        rayon::in_place_scope(|scope| {
            let mut jobs = fingerprints.iter_mut().zip(&*group);
            // This thread takes the first file of each group, and reports its progress.
            let own = jobs.next();
            jobs.for_each(|(result, file)| {
                scope.spawn(|_| *result = fingerprint(file, &|_| Ok(())))
            });
            let progress = |read| {
                listener(Reading::Progress { purpose: "fingerprinting", done: done + read, total })
            };
            own.into_iter().for_each(|(result, file)| *result = fingerprint(file, &progress));
        });
        for (file, fingerprint) in group.iter_mut().zip(fingerprints) {
            file.fingerprint = fingerprint?;
            done += file.bytes;
        }
    }
    Ok(files)
}

fn fingerprint(file: &CorpusFile, progress: &dyn Fn(u64) -> Result<()>) -> Result<String> {
    let (bytes_read, mut buffer, mut hasher) = (Cell::new(0), vec![0; CHUNK_BYTES], Xxh3::new());
    let mut source = bytes::open(file, &bytes_read)?;
    while let length @ 1.. =
        source.read(&mut buffer).map_err(|cause| bytes::unreadable(&file.path, cause))?
    {
        hasher.update(&buffer[..length]);
        progress(bytes_read.get())?;
    }
    Ok(hex(hasher.digest128()))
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
        entry.depth() == 0 || !(is_hidden || is_run_file(entry.path()))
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
            // Editors leave hidden links that lead nowhere, and those fail before they are
            // filtered.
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
            "a corpus is read more than once, so it cannot be a pipe or a device: save it to a \
             file",
        ));
    }
    Ok((metadata.len(), metadata.modified().ok()))
}

fn lossy<S: serde::Serializer>(path: &Path, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&path.to_string_lossy())
}
