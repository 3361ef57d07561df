//! Text to token IDs and back.
//!
//! Every tokenizer is a standard `tokenizer.json`, run by the `tokenizers` crate. For `char`,
//! `byte` and `word`, a direct lookup gives the same IDs faster.

mod codec;
mod cuts;
mod decoded_length;
mod direct;
mod fit;
#[cfg(feature = "hub")]
mod hub;
mod json;
mod lossiness;
mod pretrained;
mod reading;
mod spans;
mod specials;
pub(crate) mod spelling;
mod vocabulary;
mod word_batch;
mod word_gaps;
mod words;

pub use codec::Tokenizer;
pub(crate) use reading::reader;
pub(crate) use spans::{Measured, SpanEncoder};
pub(crate) use spelling::Fidelity;
pub use spelling::Omission;
pub use vocabulary::Vocabulary;

#[cfg(test)]
pub(crate) mod tests;
