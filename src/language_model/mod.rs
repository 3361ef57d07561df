//! A trained model with its tokenizer. Every use of a run goes through it.

mod evaluate;
mod extras;
mod inspect;
mod interval;
mod sample;
mod score;
mod trained;

pub use evaluate::Evaluation;
pub use inspect::{Candidate, Inspection};
pub use sample::{Sampler, Sampling};
#[cfg(feature = "cli")]
pub(crate) use score::TEXTS_IN_A_TASK;
pub use score::{Explanation, Score, Token, TokenScore};
pub use trained::LanguageModel;
