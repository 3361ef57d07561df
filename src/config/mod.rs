//! Settings: what is asked for ([`Settings`]), and the same with every default ([`Config`]).
//!
//! | file | job |
//! | --- | --- |
//! | `keys.rs` | the table of settings, with all of a setting's facts in its row |
//! | `ranges.rs`, `effect.rs` | the ranges and the conditions that those rows name |
//! | `declare.rs` | turns the rows into structs, and into a list of `Key`s |
//! | `file.rs`, `presets.rs`, `settings.rs` | read a config file, and apply overrides |
//! | `suggest.rs` | finds the setting that a wrong name means |
//! | `resolve.rs`, `tuned.rs` | check the settings, and fill in the defaults |

mod choices;
mod declare;
mod effect;
mod file;
mod keys;
mod presets;
mod ranges;
mod resolve;
mod settings;
mod suggest;
mod tuned;

pub use choices::*;
pub(crate) use declare::{Key, Stage};
pub(crate) use effect::FileKinds;
pub(crate) use file::{ConfigFile, Values, in_words, read_text};
pub use keys::*;
pub(crate) use presets::built_in_corpus;
pub use resolve::Config;
pub(crate) use resolve::MOST_IDS;
pub(crate) use settings::STANDARD_INPUT;
pub use settings::Settings;
#[cfg(feature = "cli")]
pub(crate) use suggest::likeliest_key;
pub(crate) use tuned::CorpusSize;

#[cfg(test)]
mod tests;
