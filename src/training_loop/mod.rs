//! Gradient descent on pair counts. It knows no tokenizer and no corpus.
//!
//! `step.rs` is the loop. `evaluate.rs` measures its losses, and `history.rs` records them.
//! `state.rs` saves the loop and resumes it.

mod evaluate;
mod history;
mod state;
mod step;

pub use evaluate::SplitLoss;
pub(crate) use history::is_better;
pub use history::{Checkpoint, Ending, History, Metrics};
pub(crate) use state::HISTORY;
pub use state::State;
pub use step::{Step, TrainingLoop};

#[cfg(test)]
mod tests;
