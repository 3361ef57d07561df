//! Settings: what is asked for ([`Settings`]), and what it comes to with defaults ([`Config`]).
//!
//! `keys.rs` lists each setting once, with its type and its range. `read.rs` reads TOML and
//! overrides into those types, and `resolve.rs` adds the defaults.

mod changes;
mod keys;
mod presets;
mod read;
mod resolve;
mod rules;
mod saved;
mod tables;
mod tuned;
mod values;

pub use keys::*;
pub(crate) use presets::built_in_corpus;
pub(crate) use read::{Origin, STANDARD_INPUT, Values, Written, names_corpus, read_text};
pub(crate) use tuned::CorpusSize;
pub use values::*;

#[cfg(test)]
mod tests;
