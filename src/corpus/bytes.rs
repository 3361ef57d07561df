//! A file's bytes, decompressed if its name says so.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Cursor, Read, Seek};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::{Receiver, sync_channel};

use flate2::bufread::GzDecoder;

use super::files::Content;
use super::{CHUNK_BYTES, CorpusFile};
use crate::config::built_in_corpus;
use crate::error::{Error, Result};

/// xz's presets need 65 MB at most. A header that asks for over 2 GB is damaged.
const MOST_XZ_KILOBYTES: u32 = 2 << 20;

type Stream = Box<dyn Read + Send>;

#[derive(Clone, Copy)]
pub(super) enum Compression {
    Gzip,
    Zstd,
    Xz,
    Bzip2,
}

/// In lower case, the extension that says what the file holds, and how that is compressed.
pub(super) fn extensions(path: &Path) -> (String, Option<Compression>) {
    let extension =
        |path: &Path| path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
    let compression = match extension(path).as_str() {
        "gz" | "gzip" | "dz" => Compression::Gzip,
        "zst" | "zstd" => Compression::Zstd,
        "xz" => Compression::Xz,
        "bz2" => Compression::Bzip2,
        _ => return (extension(path), None),
    };
    (extension(&path.with_extension("")), Some(compression))
}

/// An open file.
pub(super) struct Bytes {
    pub stream: Stream,
    pub is_decompressed: bool,
    /// How much of it has been read from the disk.
    pub read_so_far: Arc<AtomicU64>,
}

/// Opens `file`. Unless it is `surely_text`, a Git LFS pointer is refused.
pub(super) fn open(file: &CorpusFile, surely_text: bool) -> Result<Bytes> {
    let (path, read_so_far) = (&file.path, Arc::<AtomicU64>::default());
    let failed = || Error::io("read", path);
    let stream: Stream = match (&file.content, built_in_corpus(path)) {
        (Content::Text(bytes) | Content::Ids(bytes), _) => Box::new(Cursor::new(bytes.clone())),
        (Content::StandardInput, _) => Box::new(io::stdin()),
        (Content::Spooled(spool), _) => {
            let mut spool = spool.try_clone().map_err(failed())?;
            spool.rewind().map_err(failed())?;
            Box::new(spool)
        }
        (_, Some(bytes)) => Box::new(bytes),
        _ => Box::new(File::open(path).map_err(failed())?),
    };
    let mut on_disk =
        BufReader::with_capacity(CHUNK_BYTES / 4, Counting(stream, read_so_far.clone()));

    let (start, compression) = (on_disk.fill_buf().map_err(failed())?, extensions(path).1);
    if start.starts_with(b"version https://git-lfs.github.com/spec/") && !surely_text {
        return Err(Error::input(
            path,
            "this is a Git LFS pointer, and not the file: fetch that with `git lfs pull`",
        ));
    }
    // Spark and pandas name a Parquet file after the compression that is inside it.
    let compression = compression.filter(|_| !start.starts_with(b"PAR1"));
    let stream: Stream = match compression {
        None => Box::new(on_disk),
        Some(Compression::Gzip) => Box::new(Members(Some(GzDecoder::new(on_disk)))),
        Some(Compression::Bzip2) => Box::new(bzip2::bufread::MultiBzDecoder::new(on_disk)),
        Some(Compression::Xz) => {
            Box::new(lzma_rust2::XzReader::new_mem_limit(on_disk, true, MOST_XZ_KILOBYTES))
        }
        Some(Compression::Zstd) => {
            let mut decoder = zstd::Decoder::with_buffer(on_disk).map_err(failed())?;
            // Large corpora are often packed with `zstd --long=31`.
            decoder.window_log_max(31).map_err(failed())?;
            Box::new(decoder)
        }
    };
    Ok(Bytes { stream, is_decompressed: compression.is_some(), read_so_far })
}

/// The system's errors carry a code. Those without one come from a decompressor.
pub(super) fn unreadable(path: &Path, cause: io::Error) -> Error {
    match cause.raw_os_error() {
        Some(_) => Error::io("read", path)(cause),
        None => Error::input(
            path,
            format!("this archive is cut off or damaged ({cause}): fetch or compress it again"),
        ),
    }
}

struct Counting(Stream, Arc<AtomicU64>);

impl Read for Counting {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).inspect(|&length| _ = self.1.fetch_add(length as u64, Relaxed))
    }
}

/// The members of a gzip file. flate2's own reader fails on the zeros that some writers pad with.
struct Members<R>(Option<GzDecoder<R>>);

impl<R: BufRead> Read for Members<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while let Some(mut member) = self.0.take() {
            if let length @ 1.. = member.read(buffer)? {
                self.0 = Some(member);
                return Ok(length);
            }
            let mut rest = member.into_inner();
            while let zeros @ 1.. = rest.fill_buf()?.iter().take_while(|&&byte| byte == 0).count() {
                rest.consume(zeros);
            }
            self.0 = (!rest.fill_buf()?.is_empty()).then(|| GzDecoder::new(rest));
        }
        Ok(0)
    }
}

/// A stream that is read on a thread of its own, so that unpacking and parsing share the work.
pub(super) struct ReadAhead {
    /// An empty buffer is the end.
    buffers: Receiver<io::Result<Vec<u8>>>,
    current: Cursor<Vec<u8>>,
    has_ended: bool,
}

impl ReadAhead {
    pub fn new(mut stream: Stream) -> Self {
        let (sender, buffers) = sync_channel(2);
        std::thread::spawn(move || {
            loop {
                let mut buffer = vec![0; CHUNK_BYTES];
                let read = stream.read(&mut buffer).inspect(|&length| buffer.truncate(length));
                let is_last = !matches!(read, Ok(1..));
                if sender.send(read.map(|_| buffer)).is_err() || is_last {
                    return;
                }
            }
        });
        Self { buffers, current: Cursor::default(), has_ended: false }
    }
}

impl Read for ReadAhead {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.current.fill_buf()?.is_empty() && !self.has_ended {
            self.current = Cursor::new(self.buffers.recv().map_err(io::Error::other)??);
            self.has_ended = self.current.get_ref().is_empty();
        }
        self.current.read(buffer)
    }
}
