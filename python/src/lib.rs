//! The compiled half of the Python package. `bigram/` has the half that users call.
//!
//! It only converts: arrays cross as NumPy's, and results as the JSON that the command prints.

#![forbid(unsafe_code)]

mod errors;
mod model;
mod training;
mod watch;

/// As in the command: it spares a large run most of its page faults.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[pyo3::pymodule]
mod _native {
    use std::ffi::OsString;

    use pyo3::prelude::*;

    #[pymodule_export]
    use crate::model::Model;
    #[pymodule_export]
    use crate::training::{Corpus, load, train};

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    /// Makes candle's own pool, whose size it reads from the environment once.
    #[pyfunction]
    fn start_candle() {
        candle_core::utils::barrier_pool();
    }

    /// Runs the `bigram` command, and gives its exit code.
    #[pyfunction]
    fn command(py: Python, arguments: Vec<OsString>) -> u8 {
        py.detach(|| bigram::cli::main(arguments))
    }
}
