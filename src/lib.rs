//! Trains a bigram language model by gradient descent, and tells the truth about how good it is.
//!
//! ```
//! use bigram::{Checkpoint, Sampler, Sampling, Settings, Split, train};
//!
//! let folder = tempfile::tempdir()?;
//! let options = train::Options { out: Some(folder.path().join("run")), ..Default::default() };
//! let run = train(&Settings::load("small.toml")?, &options, &|_event| ())?.run;
//!
//! let test = run.evaluate(Checkpoint::Best, Split::Test)?;
//! assert!(test.loss < test.baselines.unigram);
//! let text = Sampler::new(&run, Checkpoint::Best, Sampling::default())?.sample("The ", 0)?;
//! println!("perplexity {:.2}: {text}", test.perplexity);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! # Reading order
//!
//! Each module uses only those above it.
//!
//! | module | job |
//! | --- | --- |
//! | [`error`], [`display`], [`mod@write`], [`config`] | errors, spelling, safe writing and settings |
//! | [`corpus`] | files to text, dealt to three splits |
//! | [`tokenizer`] | text to token IDs |
//! | [`dataset`] | IDs to shifted pairs, pair counts and batches |
//! | [`model`] | logits, cross-entropy and gradients |
//! | [`optimizer`] | SGD and Adam |
//! | [`baseline`], [`eval`] | counted models, and exact held-out loss |
//! | [`run`] | the folder on disk |
//! | [`mod@train`] | the loop |
//! | [`sample`], [`score`], [`compare`], [`export`], [`report`] | uses of a trained run |
//!
//! For the shortest way from pairs to a falling loss, read `model/loss.rs`, `model/table.rs` and
//! `train/trainer.rs`.

#![forbid(unsafe_code)]
#![warn(missing_docs)]

pub mod baseline;
pub mod compare;
pub mod config;
pub mod corpus;
mod count_map;
pub mod dataset;
pub mod display;
pub mod error;
pub mod eval;
pub mod export;
pub mod model;
pub mod optimizer;
mod random;
pub mod report;
pub mod run;
mod run_files;
pub mod sample;
pub mod score;
#[cfg(test)]
mod testing;
pub mod tokenizer;
pub mod train;
pub mod write;

pub use config::Settings;
pub use corpus::Split;
pub use error::{Error, Result};
pub use run::{Checkpoint, Run};
pub use sample::{Sampler, Sampling};
pub use train::train;
