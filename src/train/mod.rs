//! The training loop, in memory. [`run`](crate::run) drives it, and keeps it in a folder.

mod counts;
mod history;
mod setup;
pub(crate) mod snapshots;
mod trainer;
mod verdict;

pub(crate) use counts::{Counts, CountsSum};
pub(crate) use history::is_better;
pub use history::{Ending, History, Metrics};
pub use setup::Setup;
pub use trainer::{Checkpoint, State, Step, Trainer};
pub use verdict::Verdict;
