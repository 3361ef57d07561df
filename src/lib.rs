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
//! # Reading order
//!
//! Start with `examples/textbook.rs`, the whole design in plain candle. `model/loss.rs`,
//! `model/table.rs` and `train/trainer.rs` are the same thing on counts. Each module uses only
//! those above it.
//!
//! | module | job |
//! | --- | --- |
//! | `support` | plumbing: files, numbers in words, seeds and a hash map |
//! | [`error`], [`config`] | errors, warnings and settings |
//! | [`corpus`] | a source to text, dealt to three splits |
//! | [`tokenizer`] | text to token IDs |
//! | [`dataset`], [`baseline`] | IDs to shifted pairs and their counts; models that only count |
//! | `model` | logits, cross-entropy and gradients |
//! | `optimizer` | SGD and Adam |
//! | [`mod@train`] | the loop, in memory |
//! | [`language_model`] | a trained model: evaluating, scoring and sampling |
//! | [`run`] | the folder on disk, and [`compare`] for several |
//! | [`export`], `report`, `cli` | uses of saved runs |

#![forbid(unsafe_code)]
#![warn(missing_docs)]
// Some of the library's helpers have the command as their one caller.
#![cfg_attr(not(feature = "cli"), allow(dead_code))]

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
