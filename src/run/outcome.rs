//! A run as training left it.

use super::saved::Run;
use crate::language_model::LanguageModel;
use crate::training_loop::{Ending, History, Metrics};

/// What [`train`](crate::train()) gives back.
#[non_exhaustive]
pub struct Outcome {
    /// The run, ready to evaluate and sample.
    pub run: Run,
    /// Its best checkpoint. [`LanguageModel::account`] says how the run went.
    pub model: LanguageModel,
    /// The step that this call started from.
    pub first_step: u64,
    /// The step that was saved.
    pub step: u64,
    /// Every evaluation of the run.
    pub history: History,
    /// The losses of its best checkpoint.
    pub best: Metrics,
    /// Why training ended.
    pub ending: Ending,
}
