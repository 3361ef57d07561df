//! A file's bytes, decompressed if its name says so.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Cursor, Read, Seek};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::{Receiver, sync_channel};

use flate2::bufread::GzDecoder;
use xxhash_rust::xxh3::Xxh3;

use super::chunk::CHUNK_BYTES;
use super::formats::LFS_POINTER;
use super::listener::{Listener, Reading};
use super::source::{CorpusFile, Storage};
use crate::config::built_in_corpus;
use crate::error::{Error, Result};
use crate::support::display::hex;

/// xz's presets need 65 MB at most. A header that asks for over 2 GB is damaged.
const MOST_XZ_KILOBYTES: u32 = 2 << 20;

/// Enough of a file's start to tell its kind. It is also the size of the read buffers, which
/// longer reads bypass.
const START_BYTES: usize = 8192;

type ByteStream = Box<dyn Read + Send>;

#[derive(Clone, Copy)]
pub(super) enum Compression {
    Gzip,
    Zstd,
    Xz,
    Bzip2,
}

/// A path's extension in lower case, and its compression: `jsonl` and gzip for `a.jsonl.gz`.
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

/// An open file. It hashes what is read from it.
pub(super) struct Bytes {
    stream: BufReader<ByteStream>,
    /// Bytes read from the disk, before decompression, for showing progress.
    pub read_so_far: Arc<AtomicU64>,
    is_as_on_disk: bool,
    has_ended: bool,
    hasher: Xxh3,
}

impl Bytes {
    pub fn open(file: &CorpusFile) -> Result<Self> {
        let failed = || Error::io("read", &file.path);
        let stream: ByteStream = match (&file.storage, built_in_corpus(&file.path)) {
            (Storage::Text(bytes) | Storage::Ids(bytes), _) => Box::new(Cursor::new(bytes.clone())),
            (Storage::Documents(_), _) => Box::new(io::empty()),
            (Storage::StandardInput, _) => Box::new(io::stdin()),
            (Storage::Spooled(spool), _) => {
                Box::new((&**spool).rewind().map(|()| spool.clone()).map_err(failed())?)
            }
            (Storage::AtPath, Some(bytes)) => Box::new(bytes),
            (Storage::AtPath, None) => Box::new(File::open(&file.path).map_err(failed())?),
        };
        let read_so_far = Arc::<AtomicU64>::default();

        let mut on_disk =
            BufReader::with_capacity(START_BYTES, Counting(stream, read_so_far.clone()));
        let start = on_disk.fill_buf().map_err(failed())?;
        // Spark and pandas name a Parquet file after the compression that is inside it.
        let is_misnamed = start.starts_with(b"PAR1") || start.starts_with(LFS_POINTER);
        let compression = extensions(&file.path).1.filter(|_| !is_misnamed);
        let stream: ByteStream = match compression {
            None => Box::new(on_disk),
            Some(Compression::Gzip) => ReadAhead::boxed(Members(Some(GzDecoder::new(on_disk)))),
            Some(Compression::Bzip2) => {
                ReadAhead::boxed(bzip2::bufread::MultiBzDecoder::new(on_disk))
            }
            Some(Compression::Xz) => ReadAhead::boxed(lzma_rust2::XzReader::new_mem_limit(
                on_disk,
                true,
                MOST_XZ_KILOBYTES,
            )),
            Some(Compression::Zstd) => {
                let mut decoder = zstd::Decoder::with_buffer(on_disk).map_err(failed())?;
                // Large corpora are often packed with `zstd --long=31`.
                decoder.window_log_max(31).map_err(failed())?;
                ReadAhead::boxed(decoder)
            }
        };
        let is_as_on_disk = compression.is_none() && file.is_regular;
        let stream = BufReader::with_capacity(START_BYTES, stream);
        Ok(Self { stream, read_so_far, is_as_on_disk, has_ended: false, hasher: Xxh3::new() })
    }

    /// Peeks at the file's first bytes, without consuming them.
    pub fn start(&mut self, path: &Path) -> Result<&[u8]> {
        self.stream.fill_buf().map_err(|cause| unreadable(path, cause))
    }

    /// Adds `bytes` to the fingerprint and the progress, for documents that are already in memory.
    pub fn note(&mut self, bytes: &[u8]) {
        self.hasher.update(bytes);
        self.read_so_far.fetch_add(bytes.len() as u64, Relaxed);
    }

    /// The file itself, or else a temporary copy of the stream.
    pub fn seekable(&mut self, path: &Path) -> Result<File> {
        if self.is_as_on_disk {
            return File::open(path).map_err(Error::io("read", path));
        }
        let mut copy = tempfile::tempfile().map_err(Error::io("unpack", path))?;
        io::copy(self, &mut copy).map_err(|cause| unreadable(path, cause))?;
        Ok(copy)
    }

    /// Reads whatever is left, and returns the XXH3-128 of all the decompressed bytes.
    pub fn fingerprint(self, path: &Path) -> Result<String> {
        self.fingerprint_of_first(u64::MAX, path)
    }

    /// The fingerprint that the file would have if it ended after this many more `bytes`.
    pub fn fingerprint_of_first(mut self, bytes: u64, path: &Path) -> Result<String> {
        let mut first = self.by_ref().take(bytes);
        io::copy(&mut first, &mut io::sink()).map_err(|cause| unreadable(path, cause))?;
        Ok(hex(self.hasher.digest128()))
    }
}

impl Read for Bytes {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.has_ended {
            return Ok(0);
        }
        let length = self.stream.read(buffer)?;
        self.hasher.update(&buffer[..length]);
        self.has_ended = length == 0 && !buffer.is_empty();
        Ok(length)
    }
}

/// The fingerprint of `file`, without parsing it.
pub(crate) fn fingerprint(file: CorpusFile, listener: Listener) -> Result<String> {
    let is_short = file.is_short();
    let read = move || {
        let mut bytes = Bytes::open(&file)?;
        if let Storage::Documents(documents) = &file.storage {
            documents.spans().for_each(|(_, content)| bytes.note(content.bytes()));
        }
        bytes.fingerprint(&file.path)
    };
    listener(Reading::Working("checking the corpus"))?;
    if is_short {
        read()
    } else {
        super::listener::stoppable(listener, "checking the corpus", read)
    }
}

/// Words a read error. One without an operating system's error code comes from a decompressor.
pub(super) fn unreadable(path: &Path, cause: io::Error) -> Error {
    match cause.raw_os_error() {
        Some(_) => Error::io("read", path)(cause),
        None => Error::input(
            path,
            format!("this archive is cut off or damaged ({cause}): fetch or compress it again"),
        ),
    }
}

struct Counting(ByteStream, Arc<AtomicU64>);

impl Read for Counting {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).inspect(|&length| _ = self.1.fetch_add(length as u64, Relaxed))
    }
}

/// Reads a gzip file's members in turn. flate2's `MultiGzDecoder` fails on the zeros that some
/// writers pad with.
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
struct ReadAhead {
    /// An empty buffer marks the end of the stream.
    buffers: Receiver<io::Result<Vec<u8>>>,
    current: Cursor<Vec<u8>>,
    has_ended: bool,
}

impl ReadAhead {
    fn boxed(mut stream: impl Read + Send + 'static) -> ByteStream {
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
        Box::new(Self { buffers, current: Cursor::default(), has_ended: false })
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
