//! The library's one error type. Every message names the cause and, where there is one, the remedy.

use std::io;
use std::path::{Path, PathBuf};

/// The result of anything in this crate that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why something could not be done.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A setting is unknown, has the wrong type, is out of range or contradicts another.
    #[error("{0}")]
    Setting(String),

    /// The operating system refused.
    #[error("cannot {action} {}: {cause}", path.display())]
    Io {
        /// What was attempted, as a verb.
        action: &'static str,
        /// The file or folder.
        path: PathBuf,
        /// The system's reason.
        cause: io::Error,
    },

    /// A file of the user's does not hold what it should.
    #[error("{}: {problem}", path.display())]
    Input {
        /// The file.
        path: PathBuf,
        /// The place in it, what is wrong there, and the remedy.
        problem: String,
    },

    /// A file of a run is damaged, or belongs to another run.
    #[error("{} {problem}. Restore it from a copy, or train the run again", path.display())]
    Damaged {
        /// The file.
        path: PathBuf,
        /// What is wrong with it.
        problem: String,
    },

    /// A tokenizer could not be fetched, loaded, fitted or applied.
    #[error("{0}")]
    Tokenizer(String),

    /// The request is well formed, but carrying it out would lose work or give a wrong answer.
    #[error("{0}")]
    Refused(String),

    /// The loss is not finite, or has grown far past ln V.
    #[error(
        "training diverged: the loss at step {step} is {loss:.4e}, and it began at {start:.4}. \
         Start a new run with {rates}"
    )]
    Diverged {
        /// The step whose weights gave that loss.
        step: u64,
        /// The loss.
        loss: f64,
        /// ln V.
        start: f64,
        /// The learning rates to lower, in words.
        rates: String,
    },

    /// The caller asked to stop before there was anything to save.
    #[error("interrupted while reading the corpus; nothing was changed")]
    Interrupted,

    /// A tensor operation failed.
    #[error(transparent)]
    Candle(#[from] candle_core::Error),
}

impl Error {
    /// For `map_err`: says what was being done, and to which path.
    pub(crate) fn io(action: &'static str, path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |cause| Self::Io { action, path: path.to_owned(), cause }
    }

    pub(crate) fn input(path: &Path, problem: impl Into<String>) -> Self {
        Self::Input { path: path.to_owned(), problem: problem.into() }
    }

    pub(crate) fn damaged(path: &Path, problem: impl Into<String>) -> Self {
        Self::Damaged { path: path.to_owned(), problem: problem.into() }
    }
}
