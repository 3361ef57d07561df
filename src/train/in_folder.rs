//! Drives a [`Trainer`], and saves it in a folder as it goes.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use super::events::{Event, Observer, Options};
use super::prepare::prepare;
use super::resume;
use super::trainer::Trainer;
use crate::config::Settings;
use crate::corpus::{Listener, Reading, Source};
use crate::error::{Error, Result, Warning};
use crate::run::folder::Folder;
use crate::run::{Outcome, Run, migrate};
use crate::support::run_files::BEST;
use crate::training_loop::Ending;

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
    // On one of rayon's own threads, a kernel starts its tasks without a hand-over.
    rayon::scope(|_| {
        let listener = |reading: Reading| {
            observe(Event::Reading(reading));
            if options.interrupt.load(Ordering::Relaxed) { Err(Error::Interrupted) } else { Ok(()) }
        };
        let mut training = match options.resume {
            true => Training::resume(settings.clone(), options, &listener)?,
            false => Training::start(source, settings, options, &listener)?,
        };
        let first_step = training.trainer.steps_taken();
        let ending = training.drive(options, observe);
        if let Err(Error::Diverged { .. }) = ending {
            training.replay_to(training.trainer.history().latest().step)?;
        }
        let Training { run, trainer, .. } = training;
        trainer
            .warning()
            .iter()
            .for_each(|warning| observe(Event::Reading(Reading::Notice(warning))));
        Ok(Outcome {
            ending: ending?,
            run,
            first_step,
            step: trainer.steps_taken(),
            history: trainer.history().clone(),
            best: trainer.best()?,
        })
    })
}

/// A trainer with the sole right to a folder.
struct Training {
    /// Held for its lock.
    _folder: Folder,
    run: Run,
    trainer: Trainer,
    /// The steps of the last and the best checkpoint on disk.
    saved_step: Option<u64>,
    saved_best_step: Option<u64>,
    next_save: Instant,
}

impl Training {
    fn start(
        source: Source,
        settings: &Settings,
        options: &Options,
        listener: Listener,
    ) -> Result<Self> {
        let mut settings = settings.clone();
        settings.set_files(source.paths())?.resolve()?;
        let mut folder = match &options.out {
            Some(path) => Folder::for_new_run(path)?,
            None => Folder::next_named(&settings.run_name().unwrap_or("run".into()))?,
        };
        let setup = Arc::new(prepare(&settings, source, listener)?);
        folder.clear()?;
        let (run, trainer) = rayon::join(
            || Run::create(folder.path(), &settings, &setup),
            || Trainer::start(setup.clone()),
        );
        let mut training = Self {
            _folder: folder,
            run: run?,
            trainer: trainer?,
            saved_step: None,
            saved_best_step: None,
            next_save: Instant::now(),
        };
        // The folder is a whole run before the first step.
        training.commit()?;
        Ok(training)
    }

    fn resume(mut settings: Settings, options: &Options, listener: Listener) -> Result<Self> {
        let path = resume::chosen_run(&mut settings, options.out.as_deref())?;
        let folder = Folder::for_resuming(&path)?;
        let run = Run::open(&path)?;
        let state = run.checkpoints().read_state()?;
        let steps = resume::asked_steps(&run, &settings, listener)?;

        let best_step = run.checkpoints().read_weights(BEST).ok().map(|(step, _)| step);
        let step_ahead = migrate::step_ahead_of_last(best_step, state.step);
        if step_ahead.is_none() {
            for path in run.checkpoints().restore_copies(&state, best_step)? {
                listener(Reading::Notice(&Warning::Restored(path)))?;
            }
        }
        let mut training = Self {
            _folder: folder,
            saved_step: Some(state.step),
            saved_best_step: Some(state.history.best().step),
            next_save: Instant::now() + save_interval(Duration::ZERO),
            trainer: Trainer::resume(run.setup().clone(), state)?,
            run,
        };
        training.replay_to(step_ahead.unwrap_or(0))?;

        let config = &training.run.config().train;
        if steps > config.steps && !training.trainer.history().is_out_of_patience(config.patience) {
            training.run.raise_steps(steps)?;
            training.trainer =
                Trainer::resume(training.run.setup().clone(), training.trainer.shared_state())?;
        }
        Ok(training)
    }

    fn drive(&mut self, options: &Options, observe: Observer) -> Result<Ending> {
        observe(Event::Started { trainer: &self.trainer, folder: self.run.path() });
        if self.trainer.steps_taken() == 0 {
            observe(Event::Evaluated { metrics: self.trainer.history().latest(), is_best: true });
        }
        loop {
            let is_paused =
                options.stop_after.is_some_and(|last| self.trainer.steps_taken() >= last);
            let interruption =
                options.interrupt.load(Ordering::Relaxed).then_some(Ending::Interrupted);
            if let Some(ending) =
                self.trainer.ending().or(interruption).or(is_paused.then_some(Ending::Paused))
            {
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
        let began = Instant::now();
        let state = self.trainer.shared_state();
        if self.saved_step == Some(state.step) {
            return Ok(());
        }
        if state.history.latest().step != state.step {
            // Weights that have diverged must never become the last checkpoint.
            self.trainer.evaluate()?;
        }
        let best_step = Some(state.history.best().step);
        self.run.checkpoints().save(&state, self.saved_best_step == best_step)?;
        self.saved_step = Some(state.step);
        self.saved_best_step = best_step;
        self.next_save = began + save_interval(began.elapsed());
        Ok(())
    }

    /// Saves the run as it was at `step`, if that is after the last save. Steps repeat exactly, so
    /// they are taken again from there, and no copy need be kept against a divergence.
    fn replay_to(&mut self, step: u64) -> Result<()> {
        if self.saved_step >= Some(step) {
            return Ok(());
        }
        self.trainer =
            Trainer::resume(self.run.setup().clone(), self.run.checkpoints().read_state()?)?;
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
