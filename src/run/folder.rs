//! Choosing, locking and tidying a run's folder.

use std::fs::{self, File, TryLockError};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use super::record::Record;
use super::{BEST, COUNTS, FILES, LAST};
use crate::corpus::RUN_MARKER;
use crate::error::{Error, Result};
use crate::write::TEMPORARY;

/// Where runs go when no folder is named.
const CHECKPOINTS: &str = "checkpoints";

/// The sole right to write to a folder. The system takes it back when the process ends, however it ends.
pub(crate) struct Folder {
    path: PathBuf,
    _lock: File,
    /// Whether this is a new run, which leaves nothing behind unless it reaches a checkpoint.
    is_new: bool,
    made_folder: bool,
}

impl Folder {
    /// Claims `path` for a new run. It may hold what a run left that was killed before its first save.
    pub fn for_new_run(path: &Path) -> Result<Self> {
        let is_marked = path.join(RUN_MARKER).exists();
        if let Some(file) =
            FILES.iter().find(|file| !is_marked && !holds_run(path) && path.join(file).exists())
        {
            return Err(Error::Refused(format!(
                "{} has a {file} that a run would replace: choose another --out",
                path.display()
            )));
        }
        let taken = || {
            Error::Refused(format!(
                "{} holds a run already: continue it with --resume, or choose another --out",
                path.display()
            ))
        };
        if !is_marked && holds_run(path) {
            return Err(taken());
        }
        let made_folder = !path.exists();
        fs::create_dir_all(path).map_err(Error::io("create the folder", path))?;
        let mut folder = Self::lock(path)?;
        if holds_run(path) {
            return Err(taken());
        }
        (folder.is_new, folder.made_folder) = (true, made_folder);
        Ok(folder)
    }

    /// Claims the next of `checkpoints/NAME`, `checkpoints/NAME-2` and so on.
    pub fn next_named(name: &str) -> Result<Self> {
        fs::create_dir_all(CHECKPOINTS)
            .map_err(Error::io("create the folder", CHECKPOINTS.as_ref()))?;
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
        let marker = path.join(RUN_MARKER);
        let lock = File::options()
            .create(true)
            .append(true)
            .open(&marker)
            .map_err(Error::io("write to", path))?;
        lock.try_lock().map_err(|refusal| match refusal {
            TryLockError::WouldBlock => Error::Refused(format!(
                "{} is locked: another process is training there. Wait for it, or stop it",
                path.display()
            )),
            TryLockError::Error(cause) => Error::io("lock", &marker)(cause),
        })?;
        for entry in fs::read_dir(path).map_err(Error::io("read", path))?.flatten() {
            if entry.file_name().to_string_lossy().starts_with(TEMPORARY) {
                fs::remove_file(entry.path()).map_err(Error::io("remove", &entry.path()))?;
            }
        }
        // An old lock file can be opened in a folder that takes no new ones.
        tempfile::Builder::new()
            .prefix(TEMPORARY)
            .make_in(path, |path| File::create_new(path))
            .map_err(Error::io("write to", path))?;
        Ok(Self { path: path.to_owned(), _lock: lock, is_new: false, made_folder: false })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        if self.is_new && !holds_run(&self.path) {
            FILES
                .iter()
                .chain([&RUN_MARKER])
                .for_each(|file| _ = fs::remove_file(self.path.join(file)));
            if self.made_folder {
                _ = fs::remove_dir(&self.path);
            }
        }
    }
}

fn holds_run(path: &Path) -> bool {
    path.join(LAST).exists() || path.join(BEST).exists()
}

pub(super) fn expect_run(path: &Path) -> Result<()> {
    let problem = match path.metadata() {
        Err(cause) => return Err(Error::io("open the run", path)(cause)),
        _ if holds_run(path) => return Ok(()),
        _ if path.join(RUN_MARKER).exists() => {
            "has neither last.safetensors nor best.safetensors yet. If its training was stopped, start it again without --resume"
        }
        _ => "is not a run: give the folder that `bigram train` wrote, such as checkpoints/small",
    };
    Err(Error::Refused(format!("{} {problem}", path.display())))
}

/// The highest-numbered run that was given `name`.
pub(crate) fn newest_run(name: &str) -> Result<PathBuf> {
    // `small-2` may be the second run of small.toml or the first of small-2.toml. A damaged run is
    // not passed over for an older one: opening it will name the damage.
    let has_name = |path: &Path| {
        Record::read(&path.join(COUNTS))
            .map_or(true, |(record, _)| record.settings.name().is_none_or(|own| own == name))
    };
    let newest = numbered(name)
        .into_iter()
        .map(|(_, path)| path)
        .find(|path| holds_run(path) && has_name(path));
    newest.ok_or_else(|| Error::Refused(format!("there is no run of {name} under {CHECKPOINTS}/ to resume: name its folder with --out, or start without --resume")))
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
    let entries = fs::read_dir(CHECKPOINTS).into_iter().flatten().flatten();
    let mut folders: Vec<_> = entries
        .filter_map(|entry| Some((number(entry.file_name().to_str()?)?, entry.path())))
        .collect();
    folders.sort_by(|a, b| b.cmp(a));
    folders
}
