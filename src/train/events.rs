//! What a caller tells training, and what training tells its caller. The library never prints.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use super::trainer::Trainer;
use crate::corpus::Reading;
use crate::training_loop::Metrics;

/// Where [`train`](crate::train()) keeps a run, and when it pauses. None of this changes its
/// result.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// The run's folder. Without one, the next free folder under `checkpoints/`.
    pub out: Option<PathBuf>,
    /// Go on with the run in `out`, or else with the one under `checkpoints/` that these settings
    /// began. Without any settings, that is the newest unfinished run.
    pub resume: bool,
    /// Save and stop once this step is reached.
    pub stop_after: Option<u64>,
    /// Once this is set, from any thread, training finishes its step, saves and stops.
    pub interrupt: Arc<AtomicBool>,
}

/// A callback for each [`Event`] of [`train`](crate::train()).
pub type Observer<'a> = &'a (dyn Fn(Event) + Sync);

/// Something that has just happened in [`train`](crate::train()).
#[derive(Clone, Copy)]
#[non_exhaustive]
pub enum Event<'a> {
    /// The corpus is being read.
    Reading(Reading<'a>),
    /// The loop starts.
    Started {
        /// The trainer, at the step that it starts from.
        trainer: &'a Trainer,
        /// The run's folder.
        folder: &'a Path,
    },
    /// This many steps have been taken.
    Stepped(u64),
    /// With sampled batches, this comes just before each [`Event::Evaluated`]. It has the loss of
    /// the same weights on one batch: the one that the next step learns from.
    BatchLoss(f64),
    /// Both splits were scored.
    Evaluated {
        /// The two losses.
        metrics: Metrics,
        /// Whether these weights are the new best checkpoint.
        is_best: bool,
    },
}
