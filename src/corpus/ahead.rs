//! Several files unpacked and parsed at once, and handed over in order.

use std::collections::VecDeque;
use std::sync::mpsc::{Receiver, sync_channel};
use std::thread::JoinHandle;

use super::chunk::Chunk;
use super::formats::Reader;
use super::listener::{Listener, Reading};
use super::source::CorpusFile;
use crate::error::{Error, Result};

/// How far each file may be read ahead, in chunks. With the number of cores, this bounds memory.
const CHUNKS_AHEAD: usize = 3;

/// A file that a thread of its own is reading.
struct ReadingAhead {
    chunks: Receiver<Chunk>,
    thread: JoinHandle<Result<CorpusFile>>,
}

impl ReadingAhead {
    fn start(file: &CorpusFile, reader: &Reader) -> Self {
        let (sender, chunks) = sync_channel(CHUNKS_AHEAD);
        let file = file.clone();
        let reader = reader.clone();
        // The thread is not scoped: one that waits for a pipe must not hold up an error.
        let thread = std::thread::spawn(move || {
            reader.read(&file, &mut |chunk| sender.send(chunk).map_err(|_| Error::Interrupted))
        });
        Self { chunks, thread }
    }

    fn finish(self, take: &mut dyn FnMut(Chunk) -> Result<()>) -> Result<CorpusFile> {
        self.chunks.into_iter().try_for_each(take)?;
        self.thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }
}

/// Passes each chunk to `take` with its file's index, in the order that one thread would read them.
/// Returns the files, with their fingerprints and their counts of what was mended.
pub(crate) fn read_in_order(
    files: &[&CorpusFile],
    reader: &Reader,
    purpose: &'static str,
    listener: Listener,
    take: &mut dyn FnMut(usize, &Chunk) -> Result<()>,
) -> Result<Vec<CorpusFile>> {
    let long_files = files.iter().filter(|file| !file.is_short());
    let mut waiting = long_files.map(|file| ReadingAhead::start(file, reader));
    let mut started = VecDeque::from_iter(waiting.by_ref().take(rayon::current_num_threads()));
    let total: u64 = files.iter().map(|file| file.bytes).sum();
    let mut done = 0;
    let mut read = Vec::new();
    for (index, file) in files.iter().enumerate() {
        let take = &mut |chunk: Chunk| {
            take(index, &chunk)?;
            let progress =
                Reading::Progress { purpose, done: total.min(done + chunk.position), total };
            listener(if total > 0 { progress } else { Reading::Working(purpose) })
        };
        if file.is_short() {
            read.push(reader.read(file, take)?);
        } else {
            read.push(started.pop_front().expect("each long file is started").finish(take)?);
            started.extend(waiting.next());
        }
        done += file.bytes;
    }
    Ok(read)
}
