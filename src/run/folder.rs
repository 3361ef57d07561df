//! Choosing, locking and tidying a run's folder.

use std::cmp::Reverse;
use std::fs::{self, File, TryLockError};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use super::config_file;
use super::record::Record;
use crate::error::{Error, Result};
use crate::support::run_files::{BEST, CONFIG, FILES, LAST, MARKER, TOKENIZER, holds_run};
use crate::support::write::{TEMPORARY, temporary_in, unless_unsupported};

/// Where runs go when no folder is named.
const CHECKPOINTS: &str = "checkpoints";

/// A run's folder, locked so that only this process writes to it. The operating system releases the
/// lock when the process ends, however it ends.
pub(crate) struct Folder {
    path: PathBuf,
    _lock: File,
    /// Whether this is a new run, which leaves nothing behind unless it reaches a checkpoint.
    is_new: bool,
    made_folder: bool,
    /// Whether [`Self::clear`] has run, so that any run files here were written by this process.
    is_cleared: bool,
}

impl Folder {
    /// Claims `path` for a new run. It may hold the files of a run that was killed before its first
    /// save.
    pub fn for_new_run(path: &Path) -> Result<Self> {
        let taken = || Error::RunExists(path.to_owned());
        // If there is a marker, try the lock first, so that a run in progress is reported as such.
        if !path.join(MARKER).exists() && holds_run(path) {
            return Err(taken());
        }
        let made_folder = !path.exists();
        fs::create_dir_all(path).map_err(Error::io("create the folder", path))?;
        let mut folder = Self::lock(path)?;
        if holds_run(path) {
            return Err(taken());
        }
        folder.is_new = true;
        folder.made_folder = made_folder;
        refuse_foreign_files(path)?;
        Ok(folder)
    }

    /// Claims the next of `checkpoints/NAME`, `checkpoints/NAME-2` and so on.
    pub fn next_named(name: &str) -> Result<Self> {
        fs::create_dir_all(CHECKPOINTS).map_err(Error::io("create the folder", CHECKPOINTS))?;
        let mut number = numbered(name).first().map_or(1, |&(highest, _)| u64::from(highest) + 1);
        loop {
            let path = Path::new(CHECKPOINTS).join(if number == 1 {
                name.to_owned()
            } else {
                format!("{name}-{number}")
            });
            // Of two runs that start together, only one can create the folder.
            match fs::create_dir(&path) {
                Err(cause) if cause.kind() == ErrorKind::AlreadyExists => number += 1,
                created => {
                    created.map_err(Error::io("create the folder", &path))?;
                    let mut folder = Self::for_new_run(&path)?;
                    folder.made_folder = true;
                    return Ok(folder);
                }
            }
        }
    }

    /// Claims the run in `path`, to go on with it.
    pub fn for_resuming(path: &Path) -> Result<Self> {
        expect_run(path)?;
        Self::lock(path)
    }

    fn lock(path: &Path) -> Result<Self> {
        let marker = path.join(MARKER);
        // Windows locks a file only if it is open for reading or writing, and appending is neither.
        let lock =
            File::options().read(true).write(true).create(true).truncate(false).open(&marker);
        let lock = lock.map_err(Error::io("write to", path))?;
        match lock.try_lock() {
            Err(TryLockError::WouldBlock) => return Err(Error::Locked(path.to_owned())),
            Err(TryLockError::Error(cause)) => {
                unless_unsupported(Err(cause)).map_err(Error::io("lock", &marker))?
            }
            Ok(()) => {}
        }
        for entry in fs::read_dir(path).map_err(Error::io("read", path))?.flatten() {
            if entry.file_name().to_string_lossy().starts_with(TEMPORARY) {
                fs::remove_file(entry.path()).map_err(Error::io("remove", &entry.path()))?;
            }
        }
        // Check that new files can be created: an existing marker opens even in a read-only folder.
        temporary_in(path).map_err(Error::io("write to", path))?;
        Ok(Self {
            path: path.to_owned(),
            _lock: lock,
            is_new: false,
            made_folder: false,
            is_cleared: false,
        })
    }

    /// Removes the files of an unfinished start. Call it once their replacements are ready.
    pub fn clear(&mut self) -> Result<()> {
        refuse_foreign_files(&self.path)?;
        self.is_cleared = true;
        self.remove_files()
    }

    fn remove_files(&self) -> Result<()> {
        let mut present =
            FILES.iter().map(|file| self.path.join(file)).filter(|path| path.exists());
        present.try_for_each(|path| fs::remove_file(&path).map_err(Error::io("remove", &path)))
    }

    pub fn path(&self) -> &Path {
        &self.path
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        if self.is_new && !holds_run(&self.path) {
            if self.is_cleared {
                _ = self.remove_files();
            }
            _ = fs::remove_file(self.path.join(MARKER));
            if self.made_folder {
                _ = fs::remove_dir(&self.path);
            }
        }
    }
}

/// Refuses to overwrite a user's own file that has the name of a run's file. Such a file counts as
/// left over from a run only if the `counts.safetensors` beside it confirms that.
fn refuse_foreign_files(folder: &Path) -> Result<()> {
    let record = Record::peek_in(folder);
    let is_left_over = |file: &str| {
        record.as_ref().is_some_and(|record| match file {
            CONFIG => config_file::read(&folder.join(CONFIG), None).is_ok(),
            TOKENIZER => {
                fs::read(folder.join(TOKENIZER)).is_ok_and(|json| record.is_tokenizer(&json))
            }
            _ => true,
        })
    };
    match FILES.iter().find(|file| folder.join(file).exists() && !is_left_over(file)) {
        Some(file) => Err(Error::ForeignFile(folder.join(file))),
        None => Ok(()),
    }
}

/// Fails if another process is training in the run at `path`. It writes nothing.
pub(crate) fn expect_unlocked(path: &Path) -> Result<()> {
    match File::open(path.join(MARKER)).map(|marker| marker.try_lock_shared()) {
        Ok(Err(TryLockError::WouldBlock)) => Err(Error::Locked(path.to_owned())),
        _ => Ok(()),
    }
}

pub(crate) fn expect_run(path: &Path) -> Result<()> {
    match path.metadata() {
        Err(cause) => Err(Error::io("open the run", path)(cause)),
        _ if holds_run(path) => Ok(()),
        _ if path.join(MARKER).exists() => Err(Error::Unsaved(path.to_owned())),
        _ => Err(Error::NotARun(path.to_owned())),
    }
}

/// Whether `path` is a run's folder, even if the run is damaged or was killed before saving.
pub(crate) fn is_run(path: &Path) -> bool {
    holds_run(path) || path.join(MARKER).exists()
}

/// Whether `path`, in a corpus, stands for the run there. A folder of text is still text if a run
/// on that text was saved inside it.
pub(crate) fn stands_for_run(path: &Path) -> bool {
    let is_own_corpus = || {
        let files = config_file::read(&path.join(CONFIG), None).ok()?.remove("data.files")?;
        let files: Vec<PathBuf> = files.try_into().ok()?;
        Some(files.contains(&std::path::absolute(path).ok()?))
    };
    holds_run(path) && is_own_corpus() != Some(true)
}

/// The runs that were given `name`, the newest first.
pub(crate) fn runs_named(name: &str) -> Vec<PathBuf> {
    numbered(name).into_iter().map(|(_, path)| path).filter(|path| is_run(path)).collect()
}

/// The runs under `checkpoints/`, the latest to be saved first. It leaves out a model that was
/// shipped without its last checkpoint.
pub(crate) fn resumable_runs() -> Vec<PathBuf> {
    let is_shipped = |path: &Path| path.join(BEST).exists() && !path.join(LAST).exists();
    let mut runs = Vec::from_iter(folders().filter(|path| is_run(path) && !is_shipped(path)));
    runs.sort_by_cached_key(|path| {
        let latest_file = path.join(LAST).metadata().or_else(|_| path.join(MARKER).metadata());
        Reverse((latest_file.and_then(|file| file.modified()).ok(), path.clone()))
    });
    runs
}

fn folders() -> impl Iterator<Item = PathBuf> {
    fs::read_dir(CHECKPOINTS).into_iter().flatten().flatten().map(|entry| entry.path())
}

/// The folders `NAME` and `NAME-N`, with their numbers, highest first.
fn numbered(name: &str) -> Vec<(u32, PathBuf)> {
    let number = |folder: &str| {
        if folder == name {
            Some(1)
        } else {
            folder.strip_prefix(name)?.strip_prefix('-')?.parse().ok()
        }
    };
    let with_number = |path: PathBuf| Some((number(path.file_name()?.to_str()?)?, path));
    let mut folders = Vec::from_iter(folders().filter_map(with_number));
    // `small-2` may be the second run of small.toml, or the first of small-2.toml.
    let own_name = |path: &Path| Record::peek_in(path)?.name;
    folders.retain(|(_, path)| own_name(path).is_none_or(|own| own == name));
    folders.sort_by(|a, b| b.cmp(a));
    folders
}
