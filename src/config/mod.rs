//! Settings: what is asked for ([`Settings`]), and what it comes to with defaults ([`Config`]).
//!
//! `keys.rs` has each setting with its type, its range and its default. `tuned.rs` has the defaults
//! that follow the model and the corpus, `file.rs` and `read.rs` read them, and `resolve.rs` is the one validation.

mod choices;
mod file;
mod keys;
mod presets;
mod read;
mod resolve;
mod tuned;
pub(crate) mod values;

pub use choices::*;
pub(crate) use file::{ConfigFile, read_text};
pub(crate) use keys::keys;
pub use keys::*;
pub(crate) use presets::built_in_corpus;
pub(crate) use read::{STANDARD_INPUT, names_corpus};
pub(crate) use tuned::{CorpusSize, TUNED_KEYS};

#[cfg(test)]
mod tests;
