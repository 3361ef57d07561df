//! Gradient descent on pair counts. It knows no tokenizer and no corpus.

mod history;
mod state;
mod verdict;

pub(crate) use history::is_better;
pub use history::{Checkpoint, Ending, History, Metrics};
pub use state::State;
pub use verdict::Verdict;
