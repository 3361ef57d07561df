//! Training, from settings to a saved run. The loop is in `trainer.rs`.

mod events;
mod resume;
mod start;
mod trainer;

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

pub use events::{Ending, Event, Outcome};
use trainer::Trainer;

use crate::config::Settings;
use crate::corpus::Reading;
use crate::error::{Error, Result};

/// Where a run goes and when it pauses. None of this changes its result.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// The run's folder. Without one, the next free folder under `checkpoints/`.
    pub out: Option<PathBuf>,
    /// Go on with the run in `out`, or else with the newest run of these settings.
    pub resume: bool,
    /// Save and stop once this step is reached.
    pub stop_after: Option<u64>,
    /// Once this is set, from any thread, training finishes its step, saves and stops.
    pub interrupt: Arc<AtomicBool>,
}

/// Hears what training does.
pub type Observer<'a> = &'a (dyn Fn(Event) + Sync);

/// Starts or resumes a run, and trains it until it ends or is told to stop.
pub fn train(settings: &Settings, options: &Options, observe: Observer) -> Result<Outcome> {
    let listener = |reading: Reading| {
        observe(Event::Reading(reading));
        if options.interrupt.load(Ordering::Relaxed) { Err(Error::Interrupted) } else { Ok(()) }
    };
    let trainer = if options.resume {
        resume::resume(settings, options, &listener)?
    } else {
        start::start(settings, options, &listener)?
    };
    // On one of rayon's own threads, a kernel starts its tasks without a hand-over.
    rayon::scope(|_| trainer.train(options, observe))
}

#[cfg(test)]
mod tests;
