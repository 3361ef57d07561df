//! Finds a corpus's files, decodes them and splits their text, as a stream.
//!
//! Nothing holds the whole corpus. It is read once for each job: to fit a tokenizer, then to count.
//!
//! | term | meaning |
//! | --- | --- |
//! | record | a line, a JSON object or a table's row, which holds one document |
//! | document | the text or token IDs of a record. It goes whole to one split |
//! | continuous text | a file that is not divided into documents |
//! | block | a short part of continuous text that goes whole to one split |
//! | `Content` | borrowed text, or borrowed token IDs |
//! | `Span` | labels a `Content`: its split, its line, and whether it continues the one before |
//! | `Chunk` | about 128 KiB of content with its spans, which one thread sends to the next |
//! | marker | what another program wrote at a document's edge, such as `</s>`. It is not read |
//! | card | a file that describes a dataset and is not read: a README, a licence, metadata |
//!
//! Text passes through these files in order:
//!
//! | file | takes | gives |
//! | --- | --- | --- |
//! | `listing`, `names`, `shards` | paths | files, by split |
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
mod shards;
mod source;
mod split;

#[cfg(feature = "cli")]
pub(crate) use ahead::read_in_order;
pub(crate) use bytes::fingerprint;
pub(crate) use chunk::{CHUNK_BYTES, Chunk, Content, Emit, Span};
#[cfg(feature = "report")]
pub(crate) use formats::MARKERS;
pub(crate) use formats::{
    IdRules, Padding, Reader, is_marker, normalized, without_opening_markers,
};
pub(crate) use listener::stoppable;
pub use listener::{Listener, Reading};
pub(crate) use listing::{Listing, files_under};
pub(crate) use names::is_card;
pub(crate) use packer::Packer;
pub(crate) use passes::Corpus;
pub(crate) use source::exists;
pub use source::{CorpusFile, Provenance, Source};
pub use split::Split;

#[cfg(test)]
mod tests;
