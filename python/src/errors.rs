//! The library's errors, as Python's exceptions.

use bigram::Error;
use pyo3::exceptions::*;
use pyo3::prelude::*;

pub fn exception(error: Error) -> PyErr {
    let remedy = match error {
        Error::NoTestSplit => ": evaluate \"validation\"",
        Error::NoValidationSplit => ": evaluate \"test\"",
        Error::RunExists(_) => ": load it, go on with resume=True, or choose another out",
        Error::ForeignFile(_) => ": choose another out",
        _ => "",
    };
    let message = format!("{error}{remedy}");
    match error {
        // The kind chooses among FileNotFoundError, PermissionError and the rest.
        Error::Io { cause, .. } => std::io::Error::new(cause.kind(), message).into(),
        Error::Hub { .. } => PyOSError::new_err(message),
        Error::FileExists(_) | Error::ForeignFile(_) | Error::RunExists(_) => {
            PyFileExistsError::new_err(message)
        }
        Error::NotARun(_) | Error::Unsaved(_) | Error::NothingToResume(_) => {
            PyFileNotFoundError::new_err(message)
        }
        Error::Locked(_) => PyBlockingIOError::new_err(message),
        Error::Diverged { .. } | Error::Report(_) | Error::Candle(_) => {
            PyRuntimeError::new_err(message)
        }
        _ => PyValueError::new_err(message),
    }
}
