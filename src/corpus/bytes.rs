//! A file's bytes, decompressed if its name says so.

use std::cell::Cell;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use super::CorpusFile;
use super::files::Content;
use crate::config::built_in_corpus;
use crate::error::{Error, Result};

pub(super) enum Compression {
    Gzip,
    Zstd,
}

/// In lower case, the extension that says what the file holds, and how that is compressed.
pub(super) fn extensions(path: &Path) -> (String, Option<Compression>) {
    let extension =
        |path: &Path| path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
    let compression = match extension(path).as_str() {
        "gz" | "dz" => Compression::Gzip,
        "zst" | "zstd" => Compression::Zstd,
        _ => return (extension(path), None),
    };
    (extension(&path.with_extension("")), Some(compression))
}

/// Opens a file. `bytes_read` follows how much of it has been read from the disk.
pub(super) fn open<'a>(
    file: &'a CorpusFile,
    bytes_read: &'a Cell<u64>,
) -> Result<Box<dyn Read + 'a>> {
    let path = &file.path;
    let source: Box<dyn Read> = match (&file.content, built_in_corpus(path)) {
        (Content::Text(text), _) => Box::new(text.as_bytes()),
        (_, Some(bytes)) => Box::new(bytes),
        _ => Box::new(File::open(path).map_err(Error::io("read", path))?),
    };
    let on_disk = Counting { source, count: bytes_read };
    Ok(match extensions(path).1 {
        None => Box::new(on_disk),
        Some(Compression::Gzip) => Box::new(flate2::read::MultiGzDecoder::new(on_disk)),
        Some(Compression::Zstd) => {
            let mut decoder = zstd::Decoder::new(on_disk).map_err(Error::io("read", path))?;
            // Large corpora are often packed with `zstd --long=31`.
            decoder.window_log_max(31).map_err(Error::io("read", path))?;
            Box::new(decoder)
        }
    })
}

/// The system's errors carry a code. Those without one come from a decompressor.
pub(super) fn unreadable(path: &Path, cause: std::io::Error) -> Error {
    match cause.raw_os_error() {
        Some(_) => Error::io("read", path)(cause),
        None => Error::input(
            path,
            format!("this archive is cut off or damaged ({cause}): fetch or compress it again"),
        ),
    }
}

struct Counting<'a> {
    source: Box<dyn Read + 'a>,
    count: &'a Cell<u64>,
}

impl Read for Counting<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.source.read(buffer).inspect(|&length| self.count.update(|count| count + length as u64))
    }
}
