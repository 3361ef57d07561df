//! A run as training left it.

use super::saved::Run;
use crate::corpus::Split;
use crate::dataset::baseline::Baselines;
use crate::training_loop::{Ending, History, Metrics};

/// What [`train`](crate::train()) gives back.
#[non_exhaustive]
pub struct Outcome {
    /// The run, ready to evaluate and sample.
    pub run: Run,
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

impl Outcome {
    /// The counted models' losses on the validation split, if there is one.
    pub fn baselines(&self) -> Option<Baselines> {
        let setup = self.run.setup();
        let [training, validation] =
            [Split::Train, Split::Validation].map(|split| setup.pairs(split));
        setup.has(Split::Validation).then(|| Baselines::new(training, validation))
    }
}
