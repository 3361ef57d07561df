//! The one way that this crate writes a file: beside its place, to the disk, and then into place.
//!
//! A reader, or a run that was killed, sees the old file or the new one, and never a part of
//! either.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::Path;

use crate::error::{Error, Result};

/// What the names of unfinished files start with.
pub(crate) const TEMPORARY: &str = ".bigram-tmp";

/// Whether a file that is already there may be replaced.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Overwrite {
    /// It is an error if the file exists.
    Never,
    /// The file is replaced whole.
    Always,
}

pub(crate) fn replace(
    path: &Path,
    fill: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> Result<()> {
    write_file(path, Overwrite::Always, fill)
}

/// A new file with the usual permissions, which is removed unless it is given a name.
pub(crate) fn temporary_in(folder: &Path) -> io::Result<tempfile::NamedTempFile> {
    tempfile::Builder::new().prefix(TEMPORARY).make_in(folder, |path| File::create_new(path))
}

/// Writes the file at `path` whole, or not at all.
pub fn write_file(
    path: &Path,
    overwrite: Overwrite,
    fill: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> Result<()> {
    if overwrite == Overwrite::Never && path.symlink_metadata().is_ok() {
        return Err(Error::FileExists(path.to_owned()));
    }
    if path.metadata().is_ok_and(|existing| !existing.is_file()) {
        return Err(Error::input(path, "this is a folder or a device: give the name of a file"));
    }
    let folder =
        path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let attempt = || {
        let temporary = temporary_in(folder)?;
        let mut writer = BufWriter::new(temporary.as_file());
        fill(&mut writer)?;
        writer.into_inner()?.sync_all()?;
        #[cfg(test)]
        faults::strike(folder)?;
        match overwrite {
            Overwrite::Never => temporary.persist_noclobber(path)?,
            Overwrite::Always => temporary.persist(path)?,
        };
        // The new name is only safe from a power cut once its folder is on the disk too.
        #[cfg(unix)]
        File::open(folder)?.sync_all()?;
        Ok(())
    };
    attempt().map_err(Error::io("write", path))
}

/// Lets a test fail the nth write to a folder.
#[cfg(test)]
pub(crate) mod faults {
    use std::collections::BTreeMap;
    use std::io;
    use std::path::{Path, PathBuf};
    use std::sync::Mutex;

    static WRITES_LEFT: Mutex<BTreeMap<PathBuf, usize>> = Mutex::new(BTreeMap::new());

    pub fn fail_after(folder: &Path, writes: usize) {
        WRITES_LEFT.lock().unwrap().insert(folder.to_owned(), writes);
    }

    pub(super) fn strike(folder: &Path) -> io::Result<()> {
        let mut plans = WRITES_LEFT.lock().unwrap();
        match plans.remove(folder) {
            Some(0) => return Err(io::ErrorKind::StorageFull.into()),
            Some(left) => plans.insert(folder.to_owned(), left - 1),
            None => None,
        };
        Ok(())
    }
}
