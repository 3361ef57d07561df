//! Several files unpacked and parsed at once, and handed over in order.

use std::collections::VecDeque;
use std::sync::mpsc::sync_channel;

use super::chunk::Chunk;
use super::formats::Reader;
use super::listener::{Listener, Reading};
use super::source::CorpusFile;
use crate::error::{Error, Result};

/// How far each file may be read ahead, in chunks. With the number of cores, this bounds memory.
const CHUNKS_AHEAD: usize = 3;

/// Passes each chunk to `take` with its file's index, in the order that one thread would read them.
/// Returns the files, with their fingerprints and their counts of what was mended.
pub(crate) fn read_in_order(
    files: &[&CorpusFile],
    reader: &Reader,
    purpose: &'static str,
    listener: Listener,
    take: &mut dyn FnMut(usize, &Chunk) -> Result<()>,
) -> Result<Vec<CorpusFile>> {
    // The threads are not scoped: one that waits for a pipe must not hold up an error.
    let mut waiting = files.iter().map(|&file| {
        let (sender, chunks) = sync_channel(CHUNKS_AHEAD);
        let file = file.clone();
        let reader = reader.clone();
        let thread = std::thread::spawn(move || {
            reader.read(&file, &mut |chunk| sender.send(chunk).map_err(|_| Error::Interrupted))
        });
        (chunks, thread)
    });
    let mut started = VecDeque::from_iter(waiting.by_ref().take(rayon::current_num_threads()));
    let total: u64 = files.iter().map(|file| file.bytes).sum();
    let mut done = 0;
    let mut read = Vec::new();
    while let Some((chunks, thread)) = started.pop_front() {
        for chunk in chunks {
            take(read.len(), &chunk)?;
            let progress =
                Reading::Progress { purpose, done: total.min(done + chunk.position), total };
            listener(if total > 0 { progress } else { Reading::Working(purpose) })?;
        }
        done += files[read.len()].bytes;
        read.push(thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?);
        started.extend(waiting.next());
    }
    Ok(read)
}
