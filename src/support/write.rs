//! Atomic writes: fill a temporary file in the same folder, sync it to the disk, and rename it.
//!
//! A reader, or a run that was killed, sees the old file or the new one, and never a part of
//! either.

use std::fs::File;
use std::io::{self, BufWriter, ErrorKind, Write};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

use crate::error::{Error, Result};

/// What the names of unfinished files start with.
pub(crate) const TEMPORARY: &str = ".bigram-tmp";

/// The longest chain of symbolic links to follow, which is Linux's limit too.
const MOST_LINKS: usize = 40;

/// Whether a file that is already there may be replaced.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Overwrite {
    /// It is an error if the file exists.
    Never,
    /// The file is replaced whole.
    Always,
}

/// Writes one of a run's files. A link at `path` is replaced and not followed, because it may lead
/// to another run's file.
pub(crate) fn replace(
    path: &Path,
    fill: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> Result<()> {
    stage(path, fill)?.commit()
}

/// A run's file that is whole and on the disk, but does not have its name yet.
pub(crate) struct Staged {
    temporary: NamedTempFile,
    path: PathBuf,
}

/// The slow half of [`replace`], for files that are filled in one order and named in another.
pub(crate) fn stage(
    path: &Path,
    fill: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> Result<Staged> {
    let temporary = filled_beside(path, Box::new(fill)).map_err(Error::io("write", path))?;
    Ok(Staged { temporary, path: path.into() })
}

impl Staged {
    pub fn commit(self) -> Result<()> {
        let Self { temporary, path } = self;
        rename(temporary, &path, Overwrite::Always).map_err(Error::io("write", &path))
    }
}

/// A new file with the usual permissions, which is removed unless it is given a name.
pub(crate) fn temporary_in(folder: &Path) -> io::Result<NamedTempFile> {
    tempfile::Builder::new().prefix(TEMPORARY).make_in(folder, |path| File::create_new(path))
}

/// Writes a file that the user has named, through any link.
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
    let mut target = path.to_owned();
    for _ in 0..MOST_LINKS {
        let Ok(next) = target.read_link() else { break };
        target = target.with_file_name("").join(next);
    }
    filled_beside(&target, Box::new(fill))
        .and_then(|temporary| rename(temporary, &target, overwrite))
        .map_err(Error::io("write", path))
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

type Fill<'a> = Box<dyn FnOnce(&mut dyn Write) -> io::Result<()> + 'a>;

fn filled_beside(path: &Path, fill: Fill) -> io::Result<NamedTempFile> {
    let temporary = temporary_in(folder_of(path))?;
    if let Ok(old) = path.metadata() {
        unless_unsupported(temporary.as_file().set_permissions(old.permissions()))?;
    }
    let mut writer = BufWriter::new(temporary.as_file());
    fill(&mut writer)?;
    writer.into_inner()?.sync_all()?;
    Ok(temporary)
}

fn rename(temporary: NamedTempFile, path: &Path, overwrite: Overwrite) -> io::Result<()> {
    let folder = folder_of(path);
    #[cfg(test)]
    crate::testing::faults::strike(folder)?;
    match overwrite {
        Overwrite::Never => drop(temporary.persist_noclobber(path)?),
        // Unlike `persist`, this replaces a file that a reader has open on Windows too.
        Overwrite::Always => std::fs::rename(&temporary, path)?,
    }
    // The new name is only safe from a power cut once its folder is on the disk too.
    if cfg!(unix) {
        unless_unsupported(File::open(folder).and_then(|folder| folder.sync_all()))?;
    }
    Ok(())
}

/// Ignores an error that means the file system lacks the operation. SMB and some NFS servers refuse
/// to sync a folder, to lock a file or to set its mode.
pub(crate) fn unless_unsupported(result: io::Result<()>) -> io::Result<()> {
    /// "No locks available", which has no kind of its own.
    const ENOLCK: i32 = if cfg!(target_os = "linux") { 37 } else { 77 };
    result.or_else(|cause| match cause.kind() {
        ErrorKind::Unsupported | ErrorKind::InvalidInput | ErrorKind::PermissionDenied => Ok(()),
        _ if cfg!(unix) && cause.raw_os_error() == Some(ENOLCK) => Ok(()),
        _ => Err(cause),
    })
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;

    #[test]
    fn what_a_network_file_system_cannot_do_is_no_failure_but_a_full_disk_is() {
        // EINVAL, ENOLCK, ENOSYS and EOPNOTSUPP; then EIO and ENOSPC.
        let passes = [22, 37, 38, 95, 5, 28]
            .map(|code| unless_unsupported(Err(io::Error::from_raw_os_error(code))).is_ok());
        assert_eq!(passes, [true, true, true, true, false, false]);
    }
}
