//! A run's folder: all that it takes to evaluate, sample and resume, without the corpus.
//!
//! `docs/files.md` describes each file. A save takes effect when `last.safetensors` is written.
//! That file holds the best weights and the metrics too, so `best.safetensors` and `metrics.jsonl`
//! are copies, which can be restored from it. `migrate.rs` upgrades the older formats.

mod checkpoint;
pub mod compare;
pub(crate) mod config_file;
mod counts;
pub(crate) mod folder;
pub(crate) mod migrate;
mod outcome;
mod record;
mod saved;
pub(crate) mod snapshots;

pub use outcome::Outcome;
pub(crate) use record::Record;
pub use saved::Run;
