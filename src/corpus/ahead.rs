//! Several files unpacked and parsed at once, and handed over in order.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::thread::JoinHandle;

use super::formats::{Notes, Reader};
use super::{CorpusFile, Part, Record};
use crate::error::{Error, Result};

/// How far each file may be read ahead, in bundles. With the number of cores, this bounds memory.
const BUNDLES_AHEAD: usize = 3;

/// The parts that came of one read from a file, with their text.
#[derive(Default)]
pub(crate) struct Bundle {
    text: String,
    parts: Vec<Held>,
    /// How much of the file had been read from the disk.
    pub read_so_far: u64,
}

enum Held {
    Document { text: Range<usize>, is_ids: bool, line: u64, whole: Range<usize> },
    Running(Range<usize>),
    Ids(Range<usize>),
    End,
}

impl Bundle {
    fn push(&mut self, part: Part) {
        let mut hold = |text: &str| {
            self.text.push_str(text);
            self.text.len() - text.len()..self.text.len()
        };
        let held = match part {
            Part::Document(Record { text, is_ids, line, whole }) => {
                Held::Document { text: hold(text), is_ids, line, whole: hold(whole) }
            }
            Part::Running(text) => Held::Running(hold(text)),
            Part::Ids(text) => Held::Ids(hold(text)),
            Part::End => Held::End,
        };
        self.parts.push(held);
    }

    pub fn parts(&self) -> impl Iterator<Item = Part<'_>> {
        let at = |range: &Range<usize>| &self.text[range.clone()];
        self.parts.iter().map(move |held| match *held {
            Held::Document { ref text, is_ids, line, ref whole } => {
                Part::Document(Record { text: at(text), is_ids, line, whole: at(whole) })
            }
            Held::Running(ref text) => Part::Running(at(text)),
            Held::Ids(ref text) => Part::Ids(at(text)),
            Held::End => Part::End,
        })
    }
}

/// Passes each file's bundles to `take`, with the file's index, as one thread reading in order would.
pub(crate) fn read_in_order(
    files: &[&CorpusFile],
    reader: &Reader,
    take: &mut dyn FnMut(usize, &Bundle) -> Result<()>,
) -> Result<Notes> {
    // The threads are not scoped: one that waits for a pipe must not hold up an error.
    let start = |&file: &&CorpusFile| -> (Receiver<Bundle>, JoinHandle<Result<Notes>>) {
        let ((sender, bundles), file, reader) =
            (sync_channel(BUNDLES_AHEAD), file.clone(), reader.clone());
        (bundles, std::thread::spawn(move || send_bundles(&file, &reader, &sender)))
    };
    let mut waiting = files.iter().map(start);
    let (mut started, mut notes) = (
        VecDeque::from_iter(waiting.by_ref().take(rayon::current_num_threads())),
        Notes::default(),
    );
    for index in 0..files.len() {
        let (bundles, thread) = started.pop_front().expect("each file is started in its turn");
        bundles.iter().try_for_each(|bundle| take(index, &bundle))?;
        notes += thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
        started.extend(waiting.next());
    }
    Ok(notes)
}

fn send_bundles(file: &CorpusFile, reader: &Reader, sender: &SyncSender<Bundle>) -> Result<Notes> {
    let bundle = std::cell::RefCell::new(Bundle::default());
    let send = |read_so_far| {
        let room =
            Bundle { text: String::with_capacity(bundle.borrow().text.len()), ..Bundle::default() };
        sender.send(Bundle { read_so_far, ..bundle.replace(room) }).map_err(|_| Error::Interrupted)
    };
    let read = reader.read(file, &send, &mut |part| {
        bundle.borrow_mut().push(part);
        Ok(())
    });
    // What came before an error is still given.
    send(file.bytes)?;
    read
}
