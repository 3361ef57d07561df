//! A source to text: finding, decoding and splitting a corpus, as a stream.
//!
//! Nothing holds the whole corpus. It is read once for each job: to fit a tokenizer, then to count.
//! All the way, text travels in a `Chunk` of about 128 KiB. Each record or unbroken stretch of running
//! text in a chunk is a `Span`, whose `Content` is text or token IDs.
//!
//! | file | takes | gives |
//! | --- | --- | --- |
//! | `listing`, `names` | paths | files, by split |
//! | `bytes`, `formats/`, `ahead` | files | chunks, in order |
//! | `split` | spans | the same, each with its split |
//! | `packer` | spans | chunks that are cut between tokens, for all cores |
//! | `passes` | | the `Corpus`, which runs all of that |

mod ahead;
mod bytes;
mod chunk;
mod formats;
mod listener;
mod listing;
mod names;
mod packer;
mod passes;
mod source;
mod split;

#[cfg(feature = "cli")]
pub(crate) use ahead::read_in_order;
pub(crate) use bytes::fingerprint_at;
pub(crate) use chunk::{CHUNK_BYTES, Chunk, Content, Emit, LONGEST_RECORD, Span};
pub(crate) use formats::{IdRules, Reader, normalized};
pub(crate) use listener::stoppable;
pub use listener::{Listener, Reading};
pub(crate) use listing::{Listing, files_under};
pub(crate) use packer::Packer;
pub(crate) use passes::Corpus;
pub(crate) use source::exists;
pub use source::{CorpusFile, Provenance, Source};
pub use split::Split;

#[cfg(test)]
mod tests;
