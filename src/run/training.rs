//! Drives a [`Trainer`], and saves it in a folder as it goes.

use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use super::resume::resume;
use super::{Folder, Run};
use crate::baseline::Baselines;
use crate::config::Settings;
use crate::corpus::{Listener, Reading, Source, Split};
use crate::error::{Error, Result};
use crate::train::{Ending, Event, History, Metrics, Observer, Options, Setup, Trainer};

/// A run as training left it.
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
    /// The counted models' losses on the validation split.
    pub fn baselines(&self) -> Baselines {
        let dataset = self.run.dataset();
        Baselines::new(&dataset[Split::Train].pairs, &dataset[Split::Validation].pairs)
    }
}

/// Starts or resumes a run on `data.files`, and trains it until it ends or is told to stop.
pub fn train(settings: &Settings, options: &Options, observe: Observer) -> Result<Outcome> {
    train_on(Source::files(settings.data.files.iter().flatten()), settings, options, observe)
}

/// The same, on `source` in place of `data.files`. A resumed run goes on with its stored counts.
pub fn train_on(
    source: Source,
    settings: &Settings,
    options: &Options,
    observe: Observer,
) -> Result<Outcome> {
    let listener = |reading: Reading| {
        observe(Event::Reading(reading));
        if options.interrupt.load(Ordering::Relaxed) { Err(Error::Interrupted) } else { Ok(()) }
    };
    let mut training = if options.resume {
        resume(settings, options, &listener)?
    } else {
        start(source, settings, options, &listener)?
    };

    let first_step = training.trainer.steps_taken();
    // On one of rayon's own threads, a kernel starts its tasks without a hand-over.
    match rayon::scope(|_| training.drive(options, observe)) {
        Ok(ending) => {
            let Training { run, trainer, .. } = training;
            let (step, history) = (trainer.steps_taken(), trainer.history().clone());
            Ok(Outcome { run, first_step, step, history, best: trainer.best()?, ending })
        }
        Err(divergence @ Error::Diverged { .. }) => {
            training.replay_to(training.trainer.history().latest().step)?;
            Err(divergence)
        }
        Err(error) => Err(error),
    }
}

fn start(
    source: Source,
    settings: &Settings,
    options: &Options,
    listener: Listener,
) -> Result<Training> {
    settings.resolve()?;
    let mut folder = match &options.out {
        Some(path) => Folder::for_new_run(path)?,
        None => Folder::next_named(&settings.written.name(source.paths()).unwrap_or("run".into()))?,
    };
    let run = Run::create(&mut folder, settings, Setup::new(settings, source, listener)?)?;
    let trainer = Trainer::start(run.setup.clone())?;
    let mut training =
        Training { _folder: folder, run, trainer, saved: None, next_save: Instant::now() };
    // The folder is a whole run before the first step.
    training.commit()?;
    Ok(training)
}

/// A trainer with the sole right to a folder.
pub(super) struct Training {
    /// Held for its lock.
    _folder: Folder,
    pub run: Run,
    pub trainer: Trainer,
    /// The steps of the last and the best checkpoint on disk.
    saved: Option<(u64, u64)>,
    next_save: Instant,
}

impl Training {
    /// `trainer` must be as the folder has it.
    pub fn resumed(folder: Folder, run: Run, trainer: Trainer) -> Self {
        let saved = Some((trainer.steps_taken(), trainer.history().best().step));
        Self {
            _folder: folder,
            run,
            trainer,
            saved,
            next_save: Instant::now() + save_interval(Duration::ZERO),
        }
    }

    fn drive(&mut self, options: &Options, observe: Observer) -> Result<Ending> {
        observe(Event::Started { trainer: &self.trainer, folder: self.run.path() });
        if self.trainer.steps_taken() == 0 {
            observe(Event::Evaluated { metrics: self.trainer.history().latest(), is_best: true });
        }
        loop {
            let is_interrupted = options.interrupt.load(Ordering::Relaxed);
            let is_paused =
                options.stop_after.is_some_and(|last| self.trainer.steps_taken() >= last);
            let stop = is_interrupted
                .then_some(Ending::Interrupted)
                .or(is_paused.then_some(Ending::Paused));
            if let Some(ending) = self.trainer.ending().or(stop) {
                return self.commit().map(|()| ending);
            }

            let began = Instant::now();
            let step = self.trainer.step()?;
            observe(Event::Stepped(step.number));
            if let Some(metrics) = step.metrics {
                observe(Event::Evaluated { metrics, is_best: step.is_best });
            }
            // Save now if one more step like this one would make the save late.
            if Instant::now() + began.elapsed() >= self.next_save {
                self.commit()?;
            }
        }
    }

    /// The one way that a run's progress reaches the disk.
    fn commit(&mut self) -> Result<()> {
        let (began, state) = (Instant::now(), self.trainer.shared_state());
        let best_step = state.history.best().step;
        if self.saved.is_some_and(|(last, _)| last == state.step) {
            return Ok(());
        }
        if state.history.latest().step != state.step {
            // Weights that have diverged must never become the last checkpoint.
            self.trainer.evaluate()?;
        }
        self.run.save(&state, self.saved.is_some_and(|(_, best)| best == best_step))?;
        self.saved = Some((state.step, best_step));
        self.next_save = began + save_interval(began.elapsed());
        Ok(())
    }

    /// Saves the run as it was at `step`, if that is after the last save. Steps repeat exactly, so
    /// they are taken again from there, and no copy need be kept against a divergence.
    pub fn replay_to(&mut self, step: u64) -> Result<()> {
        if self.saved.is_some_and(|(last, _)| last >= step) {
            return Ok(());
        }
        self.trainer = Trainer::resume(self.run.setup.clone(), self.run.read_state()?)?;
        while self.trainer.steps_taken() < step {
            self.trainer.step()?;
        }
        self.commit()
    }
}

/// Saves are spaced to take a twentieth of the time, within bounds.
pub(super) fn save_interval(one_save: Duration) -> Duration {
    (20 * one_save).clamp(Duration::from_secs(1), Duration::from_secs(20))
}
