//! What training tells its caller. The library never prints.

use crate::baseline::Baselines;
use crate::corpus::{Reading, Split};
use crate::run::{History, Metrics, Run};

/// Something that has just happened.
#[derive(Clone, Copy)]
pub enum Event<'a> {
    /// The corpus is being read.
    Reading(Reading<'a>),
    /// The loop starts.
    Started {
        /// The run, with its corpus counted.
        run: &'a Run,
        /// The step that it starts from.
        step: u64,
    },
    /// This many steps have been taken.
    Stepped(u64),
    /// Both splits were scored.
    Evaluated {
        /// The two losses.
        metrics: Metrics,
        /// Whether these weights are the new best checkpoint.
        is_best: bool,
    },
}

/// Why the loop ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// It took `train.steps` steps.
    Finished,
    /// `train.patience` evaluations passed without a new best.
    OutOfPatience,
    /// It reached `stop_after`, and can be resumed.
    Paused,
    /// It was interrupted, and can be resumed.
    Interrupted,
}

/// A run as training left it.
pub struct Outcome {
    /// The run, ready to evaluate and sample.
    pub run: Run,
    /// The step that this call started from.
    pub first_step: u64,
    /// The step that was saved.
    pub step: u64,
    /// Every evaluation of the run.
    pub history: History,
    /// Why training ended.
    pub ending: Ending,
}

impl Outcome {
    /// The counted models' losses on the validation split.
    pub fn baselines(&self) -> Baselines {
        let dataset = self.run.dataset();
        Baselines::new(&dataset[Split::Train].pairs, &dataset[Split::Validation].pairs)
    }
}
