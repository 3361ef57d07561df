//! A run's folder: all that it takes to evaluate, sample and resume, without the corpus.
//!
//! `docs/files.md` describes each file. `last.safetensors` is the one that commits a save: it holds
//! the best weights and the metrics too, so `best.safetensors` and `metrics.jsonl` can be written
//! after it, and written again from it. Only `migrate.rs` knows an older format.

mod checkpoint;
pub mod compare;
mod config_file;
mod container;
mod counts;
mod events;
mod folder;
mod migrate;
mod packed;
mod record;
mod resume;
mod same_corpus;
mod saved;
mod sources;
mod training;

pub(crate) use container::write_header;
pub use events::{Event, Observer, Options};
pub use saved::Run;
pub use training::{Outcome, train, train_on};

#[cfg(test)]
mod tests;
