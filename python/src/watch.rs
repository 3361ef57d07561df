//! Runs work on other threads, while Python's own waits without the GIL and looks out for Ctrl-C.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bigram::corpus::Reading;
use bigram::{Error, Result, Warning};
use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::errors::exception;

/// How often Python's thread wakes.
const HEARTBEAT: Duration = Duration::from_millis(50);

/// The work's line to Python's thread.
#[derive(Default)]
pub struct Watch {
    pub interrupt: Arc<AtomicBool>,
    news: Mutex<News>,
}

#[derive(Default)]
struct News {
    /// What is being done, and how much of how much.
    progress: Option<(&'static str, u64, u64)>,
    notices: Vec<String>,
}

impl Watch {
    /// Tells how far the work is, and fails if it should stop. A `total` of 0 is not known.
    pub fn progress(&self, purpose: &'static str, done: u64, total: u64) -> Result<()> {
        self.news.lock().expect("no holder panics").progress = Some((purpose, done, total));
        if self.interrupt.load(Ordering::Relaxed) { Err(Error::Interrupted) } else { Ok(()) }
    }

    pub fn reading(&self, reading: Reading) -> Result<()> {
        match reading {
            Reading::Progress { purpose, done, total } => {
                return self.progress(purpose, done, total);
            }
            Reading::Working(purpose) => return self.progress(purpose, 0, 0),
            Reading::Notice(warning) => self.warn([warning.clone()]),
            _ => {}
        }
        Ok(())
    }

    pub fn warn(&self, warnings: impl IntoIterator<Item = Warning>) {
        let in_words = |warning| match warning {
            Warning::Unfinished { is_resumable: true, .. } => {
                format!("{warning}. To finish it, train with its folder as out, and resume=True")
            }
            _ => warning.to_string(),
        };
        self.news
            .lock()
            .expect("no holder panics")
            .notices
            .extend(warnings.into_iter().map(in_words));
    }

    fn pass_on(&self, reporter: &Bound<PyAny>, is_over: bool) -> PyResult<()> {
        let News { progress, notices } =
            std::mem::take(&mut *self.news.lock().expect("no holder panics"));
        for notice in notices {
            reporter.call_method1("notice", (notice,))?;
        }
        if let Some(progress) = progress.filter(|_| !is_over) {
            reporter.call_method1("progress", progress)?;
        }
        reporter.py().check_signals()
    }
}

/// Runs `work` in `pool`. `reporter` is the package's `Reporter`.
pub fn watched<T: Send>(
    reporter: &Bound<PyAny>,
    pool: &ThreadPool,
    work: impl FnOnce(&Watch) -> Result<T> + Send,
) -> PyResult<T> {
    let watch = &Watch::default();
    let (sender, mut receiver) = mpsc::channel();
    pool.in_place_scope(|scope| {
        scope.spawn(move |_| _ = sender.send(work(watch)));
        let mut raised = Ok(());
        loop {
            let receiver = &mut receiver;
            let received = reporter.py().detach(move || receiver.recv_timeout(HEARTBEAT));
            // After Ctrl-C the work is still waited for, so that a run is saved.
            raised = raised.and_then(|()| watch.pass_on(reporter, received.is_ok()));
            watch.interrupt.store(raised.is_err(), Ordering::Relaxed);
            match received {
                Ok(result) => return raised.and(result.map_err(exception)),
                Err(RecvTimeoutError::Timeout) => {}
                // The scope passes the panic on.
                Err(lost) => return Err(PyRuntimeError::new_err(lost.to_string())),
            }
        }
    })
}

/// Threads for one long job, which then holds up no other.
pub fn own_pool() -> PyResult<ThreadPool> {
    ThreadPoolBuilder::new().build().map_err(|cause| PyRuntimeError::new_err(cause.to_string()))
}

/// This process's threads. A forked child inherits a pool without its threads, so rayon's global
/// one would hang there. The GIL keeps a fork from coming while the lock is held.
pub fn shared_pool(_gil: Python) -> PyResult<&'static ThreadPool> {
    static POOL: Mutex<Option<(u32, &ThreadPool)>> = Mutex::new(None);
    let mut kept = POOL.lock().expect("no holder panics");
    let process = std::process::id();
    match *kept {
        Some((owner, pool)) if owner == process => Ok(pool),
        _ => Ok(kept.insert((process, Box::leak(Box::new(own_pool()?)))).1),
    }
}
