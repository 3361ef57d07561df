//! Training on a corpus: in memory with a [`Trainer`], or in a folder with [`train()`].
//!
//! Both begin with [`prepare`], and both run a [`TrainingLoop`], which also takes a model of your
//! own.

mod add_up;
mod events;
mod in_folder;
mod prepare;
mod resume;
mod same_corpus;
mod seen;
mod sum;
mod trainer;
mod which_run;

pub use events::{Event, Observer, Options};
pub use in_folder::{train, train_on};
pub use prepare::prepare;
pub use trainer::Trainer;

pub use crate::account::Verdict;
pub use crate::model::ModuleModel;
pub use crate::model::weights::randomize;
pub use crate::setup::Setup;
pub use crate::training_loop::{
    Checkpoint, Ending, History, Metrics, SplitLoss, State, Step, TrainingLoop,
};

#[cfg(test)]
mod tests;
