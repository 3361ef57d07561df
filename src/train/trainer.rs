//! The training loop. It reads no file and writes none.

use std::ops::ControlFlow;
use std::sync::Arc;

use super::prepare::prepare;
use crate::config::{BatchSize, Settings};
use crate::corpus::{Source, Split};
use crate::dataset::{Batch, Batches};
use crate::error::{Error, Result, Warning};
use crate::language_model::LanguageModel;
use crate::model::weights::{self, Parameter, Tensors, Variables, copied};
use crate::model::{self, BuiltInModel, Gradients, Predictor};
use crate::optimizer::Optimizer;
use crate::run::snapshots::Snapshots;
use crate::setup::Setup;
use crate::training_loop::{Checkpoint, Ending, History, Metrics, State, is_better};

/// The loss falls fastest at first, so the first steps have snapshots, with or without an evaluation.
/// Each costs as much as a step, so a model with more pairs and tokens than a small one has fewer.
const EARLY_STEPS: [u64; 2] = [48, 2];
const SMALL_MODEL: usize = 20_000;

/// What one step came to.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Step {
    /// How many steps have been taken, with this one.
    pub number: u64,
    /// The loss on its batch, before the weights moved.
    pub batch_loss: f64,
    /// Both splits' losses, if an evaluation was due.
    pub metrics: Option<Metrics>,
    /// Whether that evaluation is the best so far.
    pub is_best: bool,
}

/// A model in training, to be driven a step at a time or [to its end](Self::run).
pub struct Trainer {
    setup: Arc<Setup>,
    model: Box<BuiltInModel>,
    batches: Batches,
    weights: Variables,
    optimizer: Optimizer,
    step: u64,
    /// The next step's batch, and what it says of the present weights.
    batch: Arc<Batch>,
    gradients: Gradients,
    history: History,
    best_weights: Tensors,
    snapshots: Snapshots,
}

impl Trainer {
    /// Takes steps until training ends, or until `after_step` breaks.
    pub fn run(&mut self, mut after_step: impl FnMut(Step) -> ControlFlow<()>) -> Result<Ending> {
        while self.ending().is_none() && after_step(self.step()?).is_continue() {}
        Ok(self.ending().unwrap_or(Ending::Interrupted))
    }

    /// Takes one step of gradient descent, and evaluates if that is due.
    pub fn step(&mut self) -> Result<Step> {
        let config = &self.setup.config.train;
        if self.step >= config.steps {
            return Err(Error::setting("train.steps", "have all been taken"));
        }

        // Each weight moves against its gradient.
        let Gradients { loss: batch_loss, tensors } = std::mem::take(&mut self.gradients);
        self.optimizer.step(self.step, &self.weights, &tensors, &self.batch)?;
        self.step += 1;
        drop(tensors);

        // Forward, to the logits and the loss, and backward, to the next gradients.
        self.batch = self.batches.at(self.step);
        self.gradients = gradients_of(&*self.model, &self.weights, &self.batch)?;
        if self.has_blown_up(self.gradients.loss) {
            // A small batch can be unlucky. The whole training split decides.
            self.evaluate()?;
        }

        // Validation chooses the weights that are kept.
        let is_due = self.step.is_multiple_of(config.eval_every) || self.step == config.steps;
        let metrics = self.look_at_weights(is_due)?;
        let is_best = metrics.is_some_and(|metrics| self.history.record(metrics));
        if is_best {
            // Freed first, so that there are never three sets of weights.
            self.best_weights.clear();
            self.best_weights = copied(&weights::tensors(&self.weights))?;
        }
        Ok(Step { number: self.step, batch_loss, metrics, is_best })
    }

    /// Evaluates if that `is_due`, and takes a snapshot if there is reason to.
    fn look_at_weights(&mut self, is_due: bool) -> Result<Option<Metrics>> {
        let pairs = self.setup.pairs(Split::Train);
        let is_early = self.step
            <= EARLY_STEPS[usize::from(pairs.distinct() + pairs.vocab_size() > SMALL_MODEL)];
        let is_pictured = (is_due || is_early) && self.snapshots.has_room_at(self.step)
            || self.step == self.setup.config.train.steps;
        if !is_due && !is_pictured {
            return Ok(None);
        }
        let predictor = self.freeze()?;
        let metrics = is_due.then(|| self.losses_of(&predictor)).transpose()?;
        if is_pictured {
            self.snapshots.record(self.step, self.gradients.loss, &predictor);
        }
        Ok(metrics)
    }

    fn freeze(&self) -> Result<Predictor> {
        Ok(self.setup.architecture().freeze(&weights::tensors(&self.weights))?)
    }

    /// Both splits' losses now. It changes nothing, and fails if training has diverged.
    pub fn evaluate(&self) -> Result<Metrics> {
        self.losses_of(&self.freeze()?)
    }

    fn losses_of(&self, predictor: &Predictor) -> Result<Metrics> {
        let train_loss = match self.setup.config.train.batch_size {
            BatchSize::Full => self.gradients.loss,
            BatchSize::Pairs(_) => predictor.loss(self.setup.pairs(Split::Train)),
        };
        let validation_loss = predictor.loss(self.setup.pairs(Split::Validation));
        if self.has_blown_up(train_loss) || !validation_loss.is_finite() {
            return Err(self.divergence(train_loss));
        }
        Ok(Metrics { step: self.step, train_loss, validation_loss })
    }

    /// Why training is over, if it is.
    pub fn ending(&self) -> Option<Ending> {
        self.history.ending(&self.setup.config.train)
    }

    /// A warning, if training has ended and has been of no use.
    pub fn warning(&self) -> Option<Warning> {
        (self.ending().is_some() && self.step > 0 && self.history.best().step == 0)
            .then_some(Warning::NothingLearned)
    }

    /// Knowing nothing costs ln V. A healthy run can overshoot that, but not by this much.
    fn has_blown_up(&self, training_loss: f64) -> bool {
        training_loss.is_nan() || training_loss.abs() > 3.0 * self.setup.uniform_loss() + 3.0
    }

    fn divergence(&self, loss: f64) -> Error {
        let config = &self.setup.config;
        let mut rates = format!("train.learning_rate well below {:?}", config.train.learning_rate);
        if config.model.has_factors() {
            rates += &format!(
                ", or train.factor_learning_rate well below {:?}",
                config.train.factor_learning_rate
            );
        }
        Error::Diverged { step: self.step, loss, start: self.setup.uniform_loss(), rates }
    }
}

impl Trainer {
    /// Reads and counts `source`, in place of `data.files`, and starts from ln V.
    pub fn new(settings: &Settings, source: Source) -> Result<Self> {
        Self::start(Arc::new(prepare(settings, source, &|_| Ok(()))?))
    }

    /// Starts from ln V, on text that is counted already.
    pub fn start(setup: Arc<Setup>) -> Result<Self> {
        let weights =
            weights::starting_weights(&setup.architecture().parameters(), setup.config.train.seed)?;
        let uniform = Metrics {
            step: 0,
            train_loss: setup.uniform_loss(),
            validation_loss: setup.uniform_loss(),
        };
        let history = History::new([uniform]).expect("it has one");
        let snapshots = Snapshots::default();
        let state = State {
            step: 0,
            best_weights: weights.clone(),
            weights,
            optimizer: Tensors::new(),
            history,
            snapshots,
        };
        let mut trainer = Self::resume(setup, state)?;
        // A corpus that is only counted may have no pairs to measure a loss on.
        if trainer.ending().is_none() {
            trainer.history = History::new(trainer.look_at_weights(true)?).expect("it was due");
        }
        Ok(trainer)
    }

    /// Goes on from the [state](Self::state) of a trainer that had the same setup.
    pub fn resume(setup: Arc<Setup>, state: State) -> Result<Self> {
        let State { step, weights, optimizer, history, best_weights, mut snapshots } = state;
        if snapshots.cells.is_empty() {
            snapshots =
                Snapshots::new(setup.pairs(Split::Train), setup.tokenizer.vocabulary().kind);
        }
        let config = &setup.config.train;
        let parameters = setup.architecture().parameters();
        let fits = |parameter: &Parameter| {
            weights.get(&parameter.name).is_some_and(|tensor| tensor.dims() == parameter.shape)
        };
        if !parameters.iter().all(fits) {
            return Err(Error::Changed("this state is of another model or corpus".into()));
        }
        let weights = weights::variables(&weights, &model::device(config.device)?)?;
        let model = setup.architecture().model(&weights);
        let optimizer = Optimizer::new(config, parameters, &weights, optimizer)?;
        let batches = Batches::new(setup.pairs(Split::Train), config.batch_size, config.seed);
        let batch = batches.at(step);

        let is_counted_only = config.steps == 0;
        let gradients = if is_counted_only {
            Gradients { loss: setup.uniform_loss(), ..Gradients::default() }
        } else {
            gradients_of(&*model, &weights, &batch)?
        };
        Ok(Self {
            setup,
            model,
            batches,
            weights,
            optimizer,
            step,
            batch,
            gradients,
            history,
            best_weights,
            snapshots,
        })
    }

    /// A copy of its state, which later steps leave alone.
    pub fn state(&self) -> Result<State> {
        let shared = self.shared_state();
        Ok(State {
            weights: copied(&shared.weights)?,
            optimizer: copied(&shared.optimizer)?,
            ..shared
        })
    }

    /// Its state, in tensors that the next step changes.
    pub(crate) fn shared_state(&self) -> State {
        State {
            step: self.step,
            weights: weights::tensors(&self.weights),
            optimizer: self.optimizer.state().clone(),
            history: self.history.clone(),
            best_weights: self.best_weights.clone(),
            snapshots: self.snapshots.clone(),
        }
    }

    /// The step and a copy of the weights of `checkpoint`.
    pub(crate) fn checkpoint(&self, checkpoint: Checkpoint) -> Result<(u64, Tensors)> {
        let step = if checkpoint == Checkpoint::Best { self.best()?.step } else { self.step };
        if step == self.history.best().step {
            return Ok((step, self.best_weights.clone()));
        }
        Ok((step, copied(&weights::tensors(&self.weights))?))
    }

    /// The losses of the best checkpoint. Between evaluations, the present weights compete too.
    pub fn best(&self) -> Result<Metrics> {
        let best = self.history.best();
        match (self.history.latest().step != self.step).then(|| self.evaluate()) {
            Some(Ok(now)) if is_better(now.validation_loss, best.validation_loss) => Ok(now),
            None | Some(Ok(_) | Err(Error::Diverged { .. })) => Ok(best),
            Some(Err(error)) => Err(error),
        }
    }

    /// What it trains on.
    pub fn setup(&self) -> &Arc<Setup> {
        &self.setup
    }

    /// How many steps it has taken.
    pub fn steps_taken(&self) -> u64 {
        self.step
    }

    /// Every evaluation so far.
    pub fn history(&self) -> &History {
        &self.history
    }

    /// How many weights the model has.
    pub fn weight_count(&self) -> usize {
        self.setup.architecture().parameters().iter().map(Parameter::size).sum()
    }
}

fn gradients_of(
    model: &BuiltInModel,
    weights: &Variables,
    batch: &Arc<Batch>,
) -> Result<Gradients> {
    let mut gradients = Gradients::default();
    for inputs in model.micro_batches(batch) {
        let loss = model.forward(batch, inputs)?.cross_entropy(batch)?;
        gradients.accumulate(loss.backward(weights)?)?;
    }
    Ok(gradients)
}

impl Trainer {
    /// The model at `checkpoint`. Later steps leave it alone.
    pub fn language_model(&self, checkpoint: Checkpoint) -> Result<LanguageModel> {
        LanguageModel::new(self.setup(), self.checkpoint(checkpoint)?, self.history().evaluations())
    }
}
