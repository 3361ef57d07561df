//! A source to text: finding, decoding and splitting a corpus, as a stream.
//!
//! Nothing holds the whole corpus. It is read once for each job: to fit a tokenizer, then to count.
//! All the way, text travels in a `Chunk` of about 128 KiB. Each record or unbroken stretch of running
//! text in a chunk is a `Span`, whose `Content` is text or token IDs.
//!
//! | file | takes | gives |
//! | --- | --- | --- |
//! | `folder`, `names` | paths | files, by split |
//! | `bytes`, `formats/`, `ahead` | files | chunks, in order |
//! | `deal` | spans | the same, each with its split |
//! | `workers` | spans | chunks that are cut between tokens, for all cores |
//! | `passes` | | the `Corpus`, which runs all of that |

mod ahead;
mod bytes;
mod chunk;

mod deal;
mod folder;
mod formats;
mod names;
mod news;
mod passes;
mod source;
mod workers;

#[cfg(feature = "cli")]
pub(crate) use ahead::read_in_order;
pub(crate) use bytes::fingerprint_at;
pub use chunk::Split;
pub(crate) use chunk::{CHUNK_BYTES, Chunk, Content, Emit, LONGEST_RECORD, Span};
pub(crate) use folder::{Listing, files_under};
pub(crate) use formats::{IdRules, Reader, normalized};
pub(crate) use news::stoppable;
pub use news::{Listener, Reading};
pub(crate) use passes::Corpus;
pub(crate) use source::exists;
pub use source::{CorpusFile, Provenance, Source};
pub(crate) use workers::Packer;

#[cfg(test)]
mod tests;
