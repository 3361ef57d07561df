//! Packs spans into chunks that are cut between tokens, and hands them to a worker on each core.

use std::sync::mpsc::{Receiver, sync_channel};
use std::sync::{Arc, Mutex};

use super::chunk::{Chunk, Content, Emit, Span};
use crate::error::{Error, Result};

/// Continuous text with no safe cut is cut anyway at this many bytes, to bound memory.
const LONGEST_UNCUT: usize = 4 << 20;

/// Finds a place near the end of a text where cutting it changes no token.
type SafeCut<'a> = &'a dyn Fn(&str) -> Option<usize>;
type Dispatch<'a> = &'a mut dyn FnMut(Chunk) -> Result<()>;

/// Gathers spans until they fill a chunk. It numbers its chunks from 0.
pub(crate) struct Packer<'a> {
    chunk_bytes: usize,
    safe_cut: SafeCut<'a>,
    chunk: Chunk,
    /// The length at which to look for a cut next.
    next_attempt: usize,
}

impl<'a> Packer<'a> {
    pub fn new(chunk_bytes: usize, safe_cut: SafeCut<'a>) -> Self {
        Self { chunk_bytes, safe_cut, chunk: Chunk::default(), next_attempt: chunk_bytes }
    }

    pub fn push(&mut self, mut span: Span, mut content: Content, send: Dispatch) -> Result<()> {
        // Empty documents add no bytes, so the number of spans is limited too.
        if !span.continues
            && (self.chunk.len() >= self.chunk_bytes / 2
                || self.chunk.spans().len() >= self.chunk_bytes)
        {
            send(self.replace(Chunk::default()))?;
        }
        while self.chunk.len() + content.len() > self.next_attempt {
            let (before, after) =
                content.split_at(self.next_attempt.saturating_sub(self.chunk.len()));
            let (span_before, span_after) = span.cut();
            self.chunk.push(span_before, before);
            self.cut(send)?;
            span = span_after;
            content = after;
        }
        self.chunk.push(span, content);
        Ok(())
    }

    /// Sends the chunk up to a safe cut in its last span, if there is one.
    fn cut(&mut self, send: Dispatch) -> Result<()> {
        let cut = match self.chunk.spans().next_back() {
            Some((span, Content::Text(text))) => {
                let must_cut = !span.is_record() && text.len() >= LONGEST_UNCUT;
                let last_space =
                    || text.rfind(char::is_whitespace).filter(|&at| at > 0).unwrap_or(text.len());
                (self.safe_cut)(text).or_else(|| must_cut.then(last_space))
            }
            _ => Some(self.chunk.len()),
        };
        if let Some(cut) = cut {
            let rest = self.chunk.split_off(cut);
            send(self.replace(rest))?;
        }
        self.next_attempt = self.chunk.len() + self.chunk_bytes;
        Ok(())
    }

    /// Returns the current chunk, and makes `next` the current one.
    pub fn replace(&mut self, mut next: Chunk) -> Chunk {
        self.next_attempt = self.chunk_bytes;
        next.position = self.chunk.position + 1;
        next.text.reserve(self.chunk_bytes + self.chunk_bytes / 8);
        std::mem::replace(&mut self.chunk, next)
    }

    /// Packs all that `read` emits, and runs `work` on the chunks in no fixed order. Returns each
    /// worker's state, and the result of `read`.
    pub fn in_parallel<State: Send, Outcome>(
        mut self,
        read: impl FnOnce(Emit) -> Result<Outcome>,
        new_state: impl Fn() -> State + Sync,
        work: impl Fn(&mut State, &Chunk) -> Result<()> + Sync,
    ) -> Result<(Vec<State>, Outcome)> {
        let workers = rayon::current_num_threads();
        let (sender, receiver) = sync_channel(2 * workers);
        let run_worker = |receiver: Arc<Mutex<Receiver<Chunk>>>| {
            let mut state = new_state();
            while let Some(chunk) = receiver.lock().ok().and_then(|receiver| receiver.recv().ok()) {
                work(&mut state, &chunk)?;
            }
            Ok(state)
        };
        std::thread::scope(|scope| {
            // Only the workers own the receiver, so if all of them fail, `send` cannot block.
            let receivers = std::iter::repeat_n(Arc::new(Mutex::new(receiver)), workers);
            let threads =
                Vec::from_iter(receivers.map(|receiver| scope.spawn(|| run_worker(receiver))));
            let mut send = move |chunk| sender.send(chunk).map_err(|_| Error::Interrupted);
            let outcome = read(&mut |span, content| self.push(span, content, &mut send));
            let last = send(self.chunk);
            drop(send);
            let states = threads.into_iter().map(|thread| {
                thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
            });
            Ok((states.collect::<Result<_>>()?, last.and(outcome)?))
        })
    }
}
