//! One file of a corpus, or what stands in its place, and what its bytes hash to.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::Xxh3;

use super::{CHUNK_BYTES, Listener, Reading, bytes};
use crate::config::{STANDARD_INPUT, built_in_corpus};
use crate::display::hex;
use crate::error::{Error, Result};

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
    /// As it comes, and so only once.
    StandardInput,
    /// A copy of standard input, in a file that has no name.
    Spooled(Arc<File>),
    /// UTF-8.
    Text(Arc<[u8]>),
    /// Little-endian u32s.
    Ids(Arc<[u8]>),
    Documents(Arc<Vec<String>>),
}

impl CorpusFile {
    /// The file or the pipe at `path`, to be read once.
    pub(crate) fn to_stream(path: &Path) -> Result<Self> {
        if path == STANDARD_INPUT {
            return Ok(Self::new("standard input".into(), (0, None), Content::StandardInput));
        }
        Ok(Self::new(path.to_owned(), stamp(path)?, Content::AtPath))
    }

    /// The file at `path`, to be read any number of times.
    fn to_reread(path: &Path, listener: Listener) -> Result<Self> {
        let file = Self::to_stream(path)?;
        if path != STANDARD_INPUT {
            let problem = "a corpus is read more than once, so it cannot be a pipe or a device: save it \
                           to a file, or pipe it in and give - as its name";
            let is_file = built_in_corpus(path).is_some() || path.is_file();
            return if is_file { Ok(file) } else { Err(Error::input(path, problem)) };
        }
        let failed = || Error::io("keep a copy of standard input in", std::env::temp_dir());
        let (mut spool, mut input) = (tempfile::tempfile().map_err(failed())?, io::stdin().lock());
        let mut bytes = 0;
        while let length @ 1.. =
            io::copy(&mut input.by_ref().take(CHUNK_BYTES as u64), &mut spool).map_err(failed())?
        {
            bytes += length;
            listener(Reading::Working("reading standard input"))?;
        }
        Ok(Self { bytes, content: Content::Spooled(spool.into()), ..file })
    }

    /// `text` in a file's place, to be read once.
    pub(crate) fn of_text(text: &str) -> Self {
        Self::new(
            "the text".into(),
            (text.len() as u64, None),
            Content::Text(text.as_bytes().into()),
        )
    }

    /// Text or IDs in memory, in a file's place.
    pub(super) fn in_memory(content: Content) -> Self {
        let parts = match &content {
            Content::Text(bytes) | Content::Ids(bytes) => vec![&**bytes],
            Content::Documents(texts) => texts.iter().map(String::as_bytes).collect(),
            _ => Vec::new(),
        };
        let mut hasher = Xxh3::new();
        parts.iter().for_each(|part| hasher.update(part));
        let bytes = parts.iter().map(|part| part.len() as u64).sum();
        Self {
            fingerprint: hex(hasher.digest128()),
            ..Self::new("the text".into(), (bytes, None), content)
        }
    }

    fn new(path: PathBuf, (bytes, modified): (u64, Option<SystemTime>), content: Content) -> Self {
        Self { path, bytes, fingerprint: String::new(), modified, content }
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
    built_in_corpus(path).is_some() || path != STANDARD_INPUT && path.exists()
}

/// The files at `paths`, with their fingerprints.
pub(crate) fn fingerprinted(paths: &[PathBuf], listener: Listener) -> Result<Vec<CorpusFile>> {
    let mut files = paths
        .iter()
        .map(|path| CorpusFile::to_reread(path, listener))
        .collect::<Result<Vec<_>>>()?;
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
    // A pointer that stands for a plain file is refused when that is read, if its format is open.
    let mut opened = bytes::open(file, bytes::extensions(&file.path).1.is_none())?;
    let (mut buffer, mut hasher) = (vec![0; CHUNK_BYTES], Xxh3::new());
    while let length @ 1.. =
        opened.stream.read(&mut buffer).map_err(|cause| bytes::unreadable(&file.path, cause))?
    {
        hasher.update(&buffer[..length]);
        progress(opened.read_so_far.load(Relaxed))?;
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

fn stamp(path: &Path) -> Result<(u64, Option<SystemTime>)> {
    if let Some(bytes) = built_in_corpus(path) {
        return Ok((bytes.len() as u64, None));
    }
    let metadata = fs::metadata(path).map_err(Error::io("read", path))?;
    Ok((metadata.len(), metadata.modified().ok()))
}

fn lossy<S: serde::Serializer>(path: &Path, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&path.to_string_lossy())
}
