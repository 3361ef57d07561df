//! What a pass over files tells its caller, who can stop it.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use crate::error::{Result, Warning};

/// An event from a pass over the files.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Reading<'a> {
    /// How far the pass has come, in bytes on disk.
    Progress {
        /// What the pass is for.
        purpose: &'static str,
        /// Bytes read so far.
        done: u64,
        /// Bytes in all.
        total: u64,
    },
    /// Work of unknown length is under way. This event comes several times a second.
    Working(&'static str),
    /// Something that the user should know, though the work goes on.
    Notice(&'a Warning),
}

/// The callback for [`Reading`] events. It stops the pass by returning an error.
pub type Listener<'a> = &'a dyn Fn(Reading) -> Result<()>;

/// Runs `work`, which cannot be interrupted, on another thread. If `listener` returns an error,
/// this returns at once and abandons that thread.
pub(crate) fn stoppable<T: Send + 'static>(
    listener: Listener,
    purpose: &'static str,
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    let (sender, receiver) = mpsc::channel();
    // A pool of its own, so that abandoned work does not occupy rayon's global pool.
    let pool = rayon::ThreadPoolBuilder::new()
        .num_threads(rayon::current_num_threads())
        .build()
        .expect("threads start");
    let worker = std::thread::spawn(move || _ = sender.send(pool.install(work)));
    loop {
        listener(Reading::Working(purpose))?;
        match receiver.recv_timeout(Duration::from_millis(50)) {
            Ok(result) => return result,
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => {
                std::panic::resume_unwind(worker.join().expect_err("it ended with no result"))
            }
        }
    }
}
