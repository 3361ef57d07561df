//! Drives a [`Trainer`], and saves it in a folder as it goes.

use std::path::{Path, absolute};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use super::events::{Event, Observer, Options};
use super::prepare::prepare;
use super::resume;
use super::trainer::Trainer;
use super::which_run::chosen_run;
use crate::config::{BatchSize, Settings};
use crate::corpus::{Listener, Reading, Source};
use crate::error::{Error, Result, Warning};
use crate::run::folder::Folder;
use crate::run::snapshots::Snapshots;
use crate::run::{Outcome, Run, migrate};
use crate::training_loop::{Ending, Metrics, Step};

/// Starts or resumes a run on `data.files`, and trains it until it ends or is told to stop.
pub fn train(settings: &Settings, options: &Options, observe: Observer) -> Result<Outcome> {
    train_on(Source::files(settings.data.files.iter().flatten()), settings, options, observe)
}

/// Like [`train`], on `source` in place of `data.files`. A resumed run uses its stored
/// counts, and checks that any text it is given is the text that it began with.
pub fn train_on(
    source: Source,
    settings: &Settings,
    options: &Options,
    observe: Observer,
) -> Result<Outcome> {
    // Run on one of rayon's threads, so that a kernel starts its tasks without a thread switch.
    rayon::scope(|_| {
        let listener = |reading: Reading| {
            observe(Event::Reading(reading));
            if options.interrupt.load(Ordering::Relaxed) { Err(Error::Interrupted) } else { Ok(()) }
        };
        let mut driver = match options.resume {
            true => Driver::resume(source, settings.clone(), options.out.as_deref(), &listener)?,
            false => Driver::start(source, settings, options.out.as_deref(), &listener)?,
        };
        let first_step = driver.trainer.steps_taken();
        let ending = driver.drive(options, observe);
        if let Err(Error::Diverged { step, .. }) = ending {
            driver.save_last_evaluation(step)?;
        }
        let Driver { run, trainer, .. } = driver;
        if let Some(warning) = trainer.warning() {
            observe(Event::Reading(Reading::Notice(&warning)));
        }
        let ending = ending?;
        let step = trainer.steps_taken();
        let history = trainer.history().clone();
        let best = trainer.best()?;
        let mut model = trainer.into_best_model()?;
        model.is_resumable = true;
        Ok(Outcome { run, model, first_step, step, history, best, ending })
    })
}

/// A trainer, and the locked folder that it is saved in.
struct Driver {
    /// Held for its lock.
    _folder: Folder,
    run: Run,
    trainer: Trainer,
    snapshots: Snapshots,
    /// The steps of the last and the best checkpoint on disk.
    saved_step: Option<u64>,
    saved_best_step: Option<u64>,
    next_save: Instant,
}

impl Driver {
    fn start(
        source: Source,
        settings: &Settings,
        out: Option<&Path>,
        listener: Listener,
    ) -> Result<Self> {
        // Check the settings first, so that a wrong one creates no folder.
        let mut settings = settings.clone();
        settings.set_files(source.paths())?.resolve()?;
        let mut folder = match out {
            Some(path) => Folder::for_new_run(path)?,
            None => Folder::next_named(&settings.run_name().unwrap_or("run".into()))?,
        };
        let setup = Arc::new(prepare(&settings, source, listener)?);
        folder.clear()?;
        // Writing waits for the disk, so it has its own thread and leaves rayon's to the model.
        let (trainer, run) = std::thread::scope(|scope| {
            let writing = scope.spawn(|| Run::create(folder.path(), &settings, &setup));
            let trainer = Trainer::start(setup.clone());
            (trainer, writing.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
        });
        let mut driver = Self {
            _folder: folder,
            run: run?,
            trainer: trainer?,
            snapshots: Snapshots::default(),
            saved_step: None,
            saved_best_step: None,
            next_save: Instant::now(),
        };
        if driver.trainer.ending().is_none() {
            driver.snapshots.observe(&driver.trainer.training, &setup)?;
        }
        // Save step 0, so that the run can be resumed however early it is killed.
        driver.commit()?;
        Ok(driver)
    }

    fn resume(
        source: Source,
        mut settings: Settings,
        out: Option<&Path>,
        listener: Listener,
    ) -> Result<Self> {
        let path = out.map_or_else(|| chosen_run(&mut settings), |out| Ok(out.into()))?;
        let has_corpus = !source.is_empty()
            && source.paths() != [absolute(&path).map_err(Error::io("find", &path))?];
        let folder = match Folder::for_resuming(&path) {
            // A run that was killed before its first save goes on from the very start.
            Err(Error::Unsaved(_)) if has_corpus => {
                return Self::start(source, &settings, Some(&path), listener);
            }
            folder => folder?,
        };
        let mut run = Run::open_unverified(&path, None)?;
        let (state, mut snapshots) = run.checkpoints().read_last()?;
        let asked = resume::asked_config(&run, &settings, &source, listener)?.train;

        let best_step = run.checkpoints().saved_best_step();
        let mut state = migrate::catch_up(&run, state, &mut snapshots, best_step)?;
        for path in run.checkpoints().restore_copies(&state, best_step)? {
            listener(Reading::Notice(&Warning::Restored(path)))?;
        }
        let config = &run.config().train;
        if asked.steps > config.steps && state.history.is_out_of_patience(config) {
            let reason = "a run that has not run out of train.patience";
            listener(Reading::Notice(&Warning::NoEffect { key: "train.steps".into(), reason }))?;
        } else if asked.steps > config.steps {
            run.raise_steps(asked.steps)?;
            // A run that only counted has just been given its weights.
            if state.weights.is_empty() {
                (state, _) = run.checkpoints().read_last()?;
            }
        }
        let mut setup = run.setup().clone();
        if setup.config.train.device != asked.device {
            Arc::make_mut(&mut setup).config.train.device = asked.device;
        }
        Ok(Self {
            _folder: folder,
            snapshots,
            saved_step: Some(state.step),
            saved_best_step: Some(state.history.best().step),
            next_save: Instant::now() + save_interval(Duration::ZERO),
            trainer: Trainer::resume(setup, state)?,
            run,
        })
    }

    /// Takes steps until there is a reason to stop, and saves now and then.
    fn drive(&mut self, options: &Options, observe: Observer) -> Result<Ending> {
        observe(Event::Started { trainer: &self.trainer, folder: self.run.path() });
        if self.trainer.steps_taken() == 0 && self.trainer.ending().is_none() {
            self.announce(self.trainer.history().latest(), true, observe)?;
        }
        loop {
            if let Some(ending) = self.ending(options) {
                self.commit()?;
                return Ok(ending);
            }
            let began = Instant::now();
            let step = self.step()?;
            observe(Event::Stepped(step.number));
            if let Some(metrics) = step.metrics {
                self.announce(metrics, step.is_best, observe)?;
            }
            // Save now if one more step like this one would make the save late.
            if Instant::now() + began.elapsed() >= self.next_save {
                self.commit()?;
            }
        }
    }

    /// Reports an evaluation of the present weights.
    fn announce(&self, metrics: Metrics, is_best: bool, observe: Observer) -> Result<()> {
        if self.run.config().train.batch_size != BatchSize::Full {
            observe(Event::BatchLoss(self.trainer.training.next_batch_loss()?));
        }
        observe(Event::Evaluated { metrics, is_best });
        Ok(())
    }

    fn ending(&self, options: &Options) -> Option<Ending> {
        let is_interrupted = options.interrupt.load(Ordering::Relaxed);
        let is_paused = options.stop_after.is_some_and(|last| self.trainer.steps_taken() >= last);
        let stop = is_interrupted.then_some(Ending::Interrupted);
        self.trainer.ending().or(stop).or(is_paused.then_some(Ending::Paused))
    }

    fn step(&mut self) -> Result<Step> {
        let step = self.trainer.step()?;
        self.snapshots.observe(&self.trainer.training, self.run.setup())?;
        Ok(step)
    }

    /// Saves the present step, unless it is saved already.
    fn commit(&mut self) -> Result<()> {
        let began = Instant::now();
        if self.saved_step == Some(self.trainer.steps_taken()) {
            return Ok(());
        }
        let state = self.trainer.training.shared_state()?;
        let best_step = Some(state.history.best().step);
        let best_is_saved = self.saved_best_step == best_step;
        self.run.checkpoints().save(&state, &self.snapshots, best_is_saved)?;
        self.saved_step = Some(state.step);
        self.saved_best_step = best_step;
        self.next_save = began + save_interval(began.elapsed());
        Ok(())
    }

    /// After a divergence, saves the run as it was at its last good evaluation. Steps are
    /// deterministic, so replaying them from the last save avoids keeping a copy of the state.
    fn save_last_evaluation(&mut self, diverged_at: u64) -> Result<()> {
        let sound_step = self.trainer.history().latest().step;
        let (state, snapshots) = self.run.checkpoints().read_last()?;
        self.trainer.training.restore(state)?;
        self.snapshots = snapshots;
        while self.trainer.steps_taken() < sound_step {
            self.step()?;
        }
        self.commit()?;
        let state = self.trainer.training.shared_state()?;
        self.run.checkpoints().stage_last(&state, &self.snapshots, Some(diverged_at))?.commit()
    }
}

/// The time between saves. Saving should take a twentieth of the time, but a fast run need not save
/// more than once a second, and a kill should lose at most 20 seconds.
pub(super) fn save_interval(one_save: Duration) -> Duration {
    (20 * one_save).clamp(Duration::from_secs(1), Duration::from_secs(20))
}
