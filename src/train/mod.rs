//! The training loop, in memory. [`run`](crate::run) drives it, and keeps it in a folder.

mod history;
mod setup;
mod trainer;
mod verdict;

pub(crate) use history::is_better;
pub use history::{Ending, History, Metrics};
pub use setup::Setup;
pub use trainer::{Checkpoint, State, Step, Trainer};
pub use verdict::Verdict;
