//! A source to text: finding, decoding and splitting a corpus, as a stream.
//!
//! Nothing holds the whole corpus. It is read once for each job: to fit a tokenizer, then to count.
//! On its way the text is cut four times:
//!
//! | type | is | made in |
//! | --- | --- | --- |
//! | `Part` | a document, or as much running text as one read gave | `formats/`, from `bytes` |
//! | `Bundle` | the parts of one read, on their way from the thread that parsed them | `ahead` |
//! | `Piece` | a document or a block of running text, with its split | `split` |
//! | `Chunk` | about 128 KiB for one worker; each document or unbroken stretch in it is a `Span` | `chunks` |

mod ahead;
mod bytes;
mod chunks;
mod copies;
mod files;
mod folder;
mod formats;
mod parts;
mod passes;
mod source;
mod split;
mod word_limit;

use serde::{Deserialize, Serialize};

pub(crate) use ahead::read_in_order;
pub(crate) use chunks::{CHUNK_BYTES, Chunk, Packer, Span};
pub use files::CorpusFile;
pub(crate) use files::{exists, fingerprinted};
pub(crate) use folder::Listing;
pub(crate) use formats::{Reader, has_extension_of, normalized};
pub(crate) use parts::{LastLineEnd, Part, Record, ids_of};
pub(crate) use passes::Corpus;
pub use source::{Provenance, Source};
pub(crate) use split::Piece;

use crate::error::Result;

/// The longest line or record that can be a document.
pub(crate) const LONGEST_RECORD: usize = 64 << 20;

/// The longest word, for the `word` tokenizer, and the longest run of combining marks, for any.
pub(crate) const LONGEST_TOKEN: usize = 1 << 20;

/// One of the three parts of a corpus.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[serde(rename_all = "lowercase")]
pub enum Split {
    /// The text that the tokenizer and the model learn from.
    Train,
    /// The text that selects the best checkpoint.
    Validation,
    /// The text that only the final evaluation looks at.
    Test,
}

impl Split {
    /// The splits, in the order of their `as usize` values.
    pub const ALL: [Self; 3] = [Self::Train, Self::Validation, Self::Test];
}

impl std::fmt::Display for Split {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.serialize(formatter)
    }
}

/// News from a pass over the files.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Reading<'a> {
    /// How far the pass has come, in bytes on disk.
    Progress {
        /// What the pass is for.
        purpose: &'static str,
        /// Bytes read so far.
        done: u64,
        /// Bytes in all.
        total: u64,
    },
    /// Work whose length is not known goes on. This comes several times a second.
    Working(&'static str),
    /// Something that the user should know, though the work goes on.
    Notice(&'a str),
}

/// Hears the news. An error from it ends the reading.
pub type Listener<'a> = &'a dyn Fn(Reading) -> Result<()>;

#[cfg(test)]
mod tests;
