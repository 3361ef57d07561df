//! The training loop.

use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use super::{Ending, Event, Observer, Options, Outcome};
use crate::corpus::Split;
use crate::dataset::{Batch, Batches};
use crate::error::{Error, Result};
use crate::model::{Model, Predictor, Tensors, starting_weights};
use crate::optimizer::Optimizer;
use crate::run::{Folder, History, Metrics, Run, State};

/// A run in training.
pub(super) struct Trainer {
    /// Held for its lock.
    _folder: Folder,
    run: Run,
    model: Model,
    optimizer: Optimizer,
    step: u64,
    history: History,
    best_weights: Tensors,
    /// The steps of the last and the best checkpoint on disk.
    saved: Option<(u64, u64)>,
    next_save: Instant,
}

impl Trainer {
    /// Takes steps until the run ends or is told to stop, and saves it.
    pub fn train(mut self, options: &Options, observe: Observer) -> Result<Outcome> {
        let (config, first_step) = (self.run.config().train.clone(), self.step);
        let batches =
            Batches::new(&self.run.dataset()[Split::Train].pairs, config.batch_size, config.seed);
        observe(Event::Started { run: &self.run, step: self.step });
        if self.step == 0 {
            observe(Event::Evaluated { metrics: self.history.latest(), is_best: true });
        }

        let ending = loop {
            if let Some(ending) = self.ending(options) {
                break ending;
            }
            let began = Instant::now();

            self.take_step(&batches.at(self.step))?;
            observe(Event::Stepped(self.step));

            if self.step.is_multiple_of(config.eval_every) || self.step == config.steps {
                let metrics = self.measure()?;
                self.stop_if_diverged(metrics)?;
                let is_best = self.history.record(metrics);
                if is_best {
                    self.best_weights = self.model.snapshot()?;
                }
                observe(Event::Evaluated { metrics, is_best });
            }

            // Save now if one more step like this one would make the save late.
            if Instant::now() + began.elapsed() >= self.next_save {
                self.save()?;
            }
        };
        self.save()?;
        Ok(Outcome { run: self.run, first_step, step: self.step, history: self.history, ending })
    }

    /// Gradient descent: the loss on a batch, its slope for each weight, and a move downhill.
    fn take_step(&mut self, batch: &Batch) -> Result<()> {
        let gradients = self.model.gradients(batch)?;
        if has_blown_up(gradients.loss, &self.run) {
            // A small batch can be unlucky. The whole training split decides.
            self.stop_if_diverged(self.measure()?)?;
        }
        self.optimizer.step(self.step, self.model.variables(), &gradients.tensors)?;
        self.step += 1;
        Ok(())
    }

    fn ending(&self, options: &Options) -> Option<Ending> {
        let config = &self.run.config().train;
        let endings = [
            (self.step >= config.steps, Ending::Finished),
            (self.history.is_out_of_patience(config.patience), Ending::OutOfPatience),
            (options.interrupt.load(Ordering::Relaxed), Ending::Interrupted),
            (options.stop_after.is_some_and(|last| self.step >= last), Ending::Paused),
        ];
        endings.into_iter().find_map(|(has_come, ending)| has_come.then_some(ending))
    }

    /// Both splits' exact losses.
    fn measure(&self) -> Result<Metrics> {
        measure(&self.model, &self.run, self.step)
    }

    /// If the losses have blown up, saves the best weights so far and fails.
    fn stop_if_diverged(&self, metrics: Metrics) -> Result<()> {
        if !has_blown_up(metrics.train_loss, &self.run) && metrics.validation_loss.is_finite() {
            return Ok(());
        }
        self.run.save_best(&self.history, &self.best_weights)?;
        self.run.save_metrics(&self.history)?;
        let (config, start) = (self.run.config(), self.history.evaluations()[0].train_loss);
        let mut rates = format!("train.learning_rate well below {:?}", config.train.learning_rate);
        if config.model.rank > 0 {
            rates += &format!(
                ", or train.factor_learning_rate well below {:?}",
                config.train.factor_learning_rate
            );
        }
        Err(Error::Diverged { step: self.step, loss: metrics.train_loss, start, rates })
    }

    fn save(&mut self) -> Result<()> {
        let (began, best_step) = (Instant::now(), self.history.best().step);
        if self.saved.is_some_and(|(last, _)| last == self.step) {
            return Ok(());
        }
        if self.history.latest().step != self.step {
            // Weights that have diverged must never become the last checkpoint.
            self.stop_if_diverged(self.measure()?)?;
        }
        let state = State {
            step: self.step,
            weights: self.model.weights(),
            optimizer: self.optimizer.state().clone(),
            history: self.history.clone(),
            best_weights: self.best_weights.clone(),
        };
        self.run.save(&state, self.saved.is_some_and(|(_, best)| best == best_step))?;
        self.saved = Some((self.step, best_step));
        self.next_save = began + save_interval(began.elapsed());
        Ok(())
    }

    /// Evaluates and saves step 0, so that the folder is a whole run before the first step.
    pub fn from_start(folder: Folder, run: Run) -> Result<Self> {
        let config = run.config();
        let best_weights =
            starting_weights(config.model, &run.dataset()[Split::Train].pairs, config.train.seed)?;
        let model = Model::new(&best_weights, &config.train)?;
        let optimizer = Optimizer::new(&config.train, model.variables(), None)?;
        let history = History::new(measure(&model, &run, 0)?);
        let mut trainer = Self {
            _folder: folder,
            run,
            model,
            optimizer,
            step: 0,
            history,
            best_weights,
            saved: None,
            next_save: Instant::now(),
        };
        trainer.save()?;
        Ok(trainer)
    }

    pub fn from_state(folder: Folder, run: Run, state: State) -> Result<Self> {
        let State { step, weights, optimizer, history, best_weights } = state;
        let model = Model::new(&weights, &run.config().train)?;
        let optimizer = Optimizer::new(&run.config().train, model.variables(), Some(optimizer))?;
        let (saved, next_save) =
            (Some((step, history.best().step)), Instant::now() + save_interval(Duration::ZERO));
        Ok(Self {
            _folder: folder,
            run,
            model,
            optimizer,
            step,
            history,
            best_weights,
            saved,
            next_save,
        })
    }
}

fn measure(model: &Model, run: &Run, step: u64) -> Result<Metrics> {
    let [train, validation] =
        [Split::Train, Split::Validation].map(|split| &run.dataset()[split].pairs);
    let predictor = Predictor::new(&model.weights(), train)?;
    Ok(Metrics {
        step,
        train_loss: predictor.loss(train),
        validation_loss: predictor.loss(validation),
    })
}

/// Saves are spaced to take a twentieth of the time, within bounds.
pub(super) fn save_interval(one_save: Duration) -> Duration {
    (20 * one_save).clamp(Duration::from_secs(1), Duration::from_secs(20))
}

/// Knowing nothing costs ln V. A healthy run can overshoot that, but not by this much.
fn has_blown_up(training_loss: f64, run: &Run) -> bool {
    let limit = 3.0 * (run.tokenizer().vocabulary().size as f64).ln() + 3.0;
    training_loss.is_nan() || training_loss > limit
}
