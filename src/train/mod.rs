//! The training loop, in memory. [`run`](crate::run) drives it, and keeps it in a folder.

mod events;
mod history;
mod setup;
mod trainer;

pub use events::{Ending, Event, Observer, Options, Step};
pub use history::{History, Metrics};
pub use setup::Setup;
pub use trainer::{Checkpoint, State, Trainer};
