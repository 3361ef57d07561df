//! Trains a bigram language model by gradient descent, and tells the truth about how good it is.
//!
//! In memory:
//!
//! ```
//! use bigram::{Checkpoint, Settings, Source, Trainer};
//!
//! let names = ["emma", "olivia", "ava", "isabella", "sophia", "mia", "amelia"];
//! let mut trainer = Trainer::new(&Settings::default(), Source::documents(names))?;
//! while trainer.ending().is_none() {
//!     trainer.step()?;
//! }
//! let model = trainer.language_model(Checkpoint::Best)?;
//! assert!(model.score("ella")?.log_probability > model.score("lbsv")?.log_probability);
//! # Ok::<(), bigram::Error>(())
//! ```
//!
//! In a folder, as the command does:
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
//! To train a candle model of your own, see [`train::TrainingLoop`] and `examples/own_model.rs`.
//!
//! # Reading order
//!
//! A bigram's loss depends on a text only through its pair counts. So the text is counted once,
//! and all else works on counts. Two functions say all of it, from top to bottom:
//!
//! | function | in | reads |
//! | --- | --- | --- |
//! | [`prepare`] | `train/prepare.rs` | list the files, split, fit the tokenizer, count the pairs |
//! | [`step`] | `training_loop/step.rs` | batch, forward, loss, backward, update, validate |
//!
//! [`step`]: train::TrainingLoop::step
//!
//! Then read `model/loss.rs` and `model/table.rs`. `examples/textbook.rs` is the same design in
//! plain candle, without counts.
//!
//! | module | job |
//! | --- | --- |
//! | `support` | plumbing: files, numbers in words, seeds, threads and a hash map |
//! | [`error`], [`config`] | errors, warnings and settings |
//! | [`corpus`] | reads text, and divides it into three splits |
//! | [`tokenizer`] | text to token IDs |
//! | [`dataset`], [`baseline`] | IDs to shifted pairs and their counts; models that only count |
//! | `model` | the forward pass, cross-entropy and gradients |
//! | `optimizer` | SGD, Adam and Newton's method |
//! | `training_loop` | gradient descent on pair counts, for any model |
//! | `setup` | a counted corpus, with its tokenizer and its settings |
//! | [`language_model`] | a trained model: evaluating, scoring and sampling |
//! | [`run`] | the folder on disk, and [`compare`] for several |
//! | [`account`] | what to say of a run or a comparison: figures, verdict and advice |
//! | [`mod@train`] | from a corpus to a model, in memory or in a folder |
//! | [`export`], `report`, `cli` | uses of saved runs |
//!
//! Each module uses only those above it. The exceptions are two constructors that read what a run
//! has saved: [`Settings::load`] and [`Sampler::new`].

#![forbid(unsafe_code)]
#![warn(missing_docs)]
// Some of the library's helpers have the command as their one caller.
#![cfg_attr(not(feature = "cli"), allow(dead_code))]

pub mod account;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
pub mod config;
pub mod corpus;
pub mod dataset;
pub mod error;
pub mod export;
pub mod language_model;
mod model;
mod optimizer;
#[cfg(feature = "report")]
pub mod report;
pub mod run;
mod setup;
mod support;
#[cfg(test)]
mod testing;
pub mod tokenizer;
pub mod train;
mod training_loop;

pub use candle_core;
pub use candle_nn;
pub use config::Settings;
pub use corpus::{Source, Split};
pub use dataset::baseline;
pub use error::{Error, Result, Warning};
pub use language_model::{LanguageModel, Sampler, Sampling};
pub use run::{Run, compare};
pub use train::{Checkpoint, Trainer, prepare, train};
