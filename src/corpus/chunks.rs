//! Packs the stream into chunks, and hands them to one worker thread for each core.

use std::ops::Range;
use std::sync::Mutex;
use std::sync::mpsc::{Receiver, sync_channel};

use super::{Corpus, Piece, Split};
use crate::error::{Error, Result};

/// Small enough for a chunk and its token IDs to stay in a core's cache.
pub(crate) const CHUNK_BYTES: usize = 128 << 10;

/// Running text with no safe cut is cut all the same once this much has piled up.
const LONGEST_UNCUT: usize = 4 << 20;

/// Finds a place near the end of a text where cutting it changes no token.
pub(crate) type SafeCut<'a> = &'a dyn Fn(&str) -> Option<usize>;

/// A document, or a stretch of running text in one file and one split.
#[derive(Clone, Debug)]
pub(crate) struct Span {
    pub split: Split,
    pub range: Range<usize>,
    pub is_document: bool,
    pub is_ids: bool,
    /// It began in the chunk before.
    pub is_continued: bool,
    /// It goes on in the next chunk.
    pub is_unfinished: bool,
}

/// One worker's job.
#[derive(Debug, Default)]
pub(crate) struct Chunk {
    /// Its place in the stream, from 0.
    pub number: u64,
    pub text: String,
    pub spans: Vec<Span>,
}

impl Chunk {
    /// Appends `piece`, to the last span if it continues that.
    pub fn push(&mut self, Piece { split, text, is_document, is_ids, continues }: Piece) {
        let at = self.text.len();
        self.text.push_str(text);
        match self.spans.last_mut().filter(|_| continues) {
            Some(span) => span.range.end = self.text.len(),
            None => {
                let range = at..self.text.len();
                self.spans.push(Span {
                    split,
                    range,
                    is_document,
                    is_ids,
                    is_continued: false,
                    is_unfinished: false,
                });
            }
        }
    }

    /// Its spans, as if each stood alone.
    pub fn pieces(&self) -> impl Iterator<Item = Piece<'_>> {
        self.texts().map(|(&Span { split, is_document, is_ids, .. }, text)| Piece {
            split,
            text,
            is_document,
            is_ids,
            continues: false,
        })
    }

    pub fn texts(&self) -> impl Iterator<Item = (&Span, &str)> {
        self.spans.iter().map(|span| (span, &self.text[span.range.clone()]))
    }
}

/// Gathers pieces until they fill a chunk.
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

    pub fn push(&mut self, piece: Piece, send: &mut dyn FnMut(Chunk) -> Result<()>) -> Result<()> {
        if !piece.continues {
            if self.chunk.text.len() >= self.chunk_bytes / 2 {
                send(self.take())?;
            }
            self.chunk.push(Piece { text: "", ..piece });
        }
        let mut rest = piece.text;
        while !rest.is_empty() {
            if self.chunk.text.len() >= self.next_attempt {
                self.cut(send)?;
            }
            let (next, after) =
                rest.split_at(rest.ceil_char_boundary(self.next_attempt - self.chunk.text.len()));
            self.chunk.push(Piece { text: next, continues: true, ..piece });
            rest = after;
        }
        Ok(())
    }

    /// Sends the chunk up to a safe cut in its last span, if there is one.
    fn cut(&mut self, send: &mut dyn FnMut(Chunk) -> Result<()>) -> Result<()> {
        let span = self.chunk.spans.last_mut().expect("a full chunk has a span");
        let text = &self.chunk.text[span.range.clone()];
        let must_cut = !span.is_document && text.len() >= LONGEST_UNCUT;
        let forced = || {
            must_cut
                .then(|| text.rfind(char::is_whitespace).filter(|&at| at > 0).unwrap_or(text.len()))
        };
        let cut = if span.is_ids { Some(text.len()) } else { (self.safe_cut)(text) };
        if let Some(cut) = cut.or_else(forced) {
            let tail = Span { range: 0..text.len() - cut, is_continued: true, ..span.clone() };
            (span.range.end, span.is_unfinished) = (span.range.start + cut, true);
            let tail_start = span.range.end;
            let mut full = self.take();
            self.chunk.text.extend(full.text.drain(tail_start..));
            self.chunk.spans.push(tail);
            send(full)?;
        }
        self.next_attempt = self.chunk.text.len() + self.chunk_bytes;
        Ok(())
    }

    /// The chunk so far. A new one starts.
    pub fn take(&mut self) -> Chunk {
        self.next_attempt = self.chunk_bytes;
        let text = String::with_capacity(self.chunk_bytes + self.chunk_bytes / 8);
        let next = Chunk { number: self.chunk.number + 1, text, spans: Vec::new() };
        std::mem::replace(&mut self.chunk, next)
    }
}

impl Corpus<'_> {
    /// Runs `work` on every chunk of `splits`, in no fixed order, and returns each worker's state.
    /// This thread reads ahead meanwhile, and shows each piece to `inspect`, in order.
    pub(crate) fn in_parallel<State: Send>(
        &self,
        purpose: &'static str,
        splits: &[Split],
        mut packer: Packer,
        mut inspect: impl FnMut(Piece),
        new_state: impl Fn() -> State + Sync,
        work: impl Fn(&mut State, &Chunk) -> Result<()> + Sync,
    ) -> Result<Vec<State>> {
        let workers = rayon::current_num_threads();
        let (sender, receiver) = sync_channel(2 * workers);
        let receiver = std::sync::Arc::new(Mutex::new(receiver));
        let run_worker = |receiver: std::sync::Arc<Mutex<Receiver<Chunk>>>| {
            let mut state = new_state();
            while let Some(chunk) = receiver.lock().ok().and_then(|receiver| receiver.recv().ok()) {
                work(&mut state, &chunk)?;
            }
            Ok(state)
        };
        std::thread::scope(|scope| {
            // The workers own the receiver, so sending fails, and does not block, once all have
            // failed.
            let handles: Vec<_> = std::iter::repeat_n(receiver, workers)
                .map(|receiver| scope.spawn(|| run_worker(receiver)))
                .collect();
            let mut send = move |chunk| sender.send(chunk).map_err(|_| Error::Interrupted);
            let read = self.read(purpose, splits, &mut |piece| {
                inspect(piece);
                packer.push(piece, &mut send)
            });
            let read = read.and_then(|()| send(packer.take()));
            drop(send);
            let joined = handles.into_iter().map(|handle| {
                handle.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
            });
            let states = joined.collect::<Result<Vec<State>>>()?;
            read.map(|()| states)
        })
    }
}
