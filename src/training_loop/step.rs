//! The training loop.

use std::ops::ControlFlow;
use std::sync::Arc;

use candle_core::Module;
use candle_nn::VarMap;

use super::evaluate::Memo;
use super::history::{Checkpoint, Ending, History, Metrics};
use crate::config::{DeviceKind, TrainConfig, TrainSettings};
use crate::dataset::{Batches, PairCounts};
use crate::error::{Error, Result};
use crate::model::weights::{self, Parameter, Tensors, Variables};
use crate::model::{self, Architecture, BuiltInModel, Gradients, Model, ModuleModel};
use crate::optimizer::Optimizer;

/// A model in training, on the pair counts of a training and a validation split.
///
/// [`new`](Self::new) takes a model of your own, as `examples/own_model.rs` shows. A
/// [`Trainer`](crate::Trainer) is this loop with a built-in model and a tokenizer.
pub struct TrainingLoop<M: ?Sized> {
    pub(super) model: Box<M>,
    pub(super) weights: Variables,
    /// Only a built-in model has an architecture, which freezes the weights to evaluate them in
    /// f64.
    pub(super) architecture: Option<Box<dyn Architecture>>,
    pub(super) config: TrainConfig,
    pub(super) training_pairs: Arc<PairCounts>,
    pub(super) validation_pairs: Arc<PairCounts>,
    pub(super) batches: Batches,
    pub(super) optimizer: Optimizer,
    pub(super) steps_taken: u64,
    pub(super) history: History,
    pub(super) best_weights: Tensors,
    pub(super) memo: Memo,
}

/// The result of one step.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Step {
    /// How many steps have been taken, including this one.
    pub number: u64,
    /// The loss on its batch, before the weights moved.
    pub batch_loss: f64,
    /// Both splits' losses, if an evaluation was due.
    pub metrics: Option<Metrics>,
    /// Whether that evaluation is the best so far.
    pub is_best: bool,
}

impl<M: Model + ?Sized> TrainingLoop<M> {
    /// Takes one step of gradient descent, and validates if that is due.
    pub fn step(&mut self) -> Result<Step> {
        if self.steps_taken >= self.config.steps {
            return Err(Error::setting("train.steps", "have all been taken"));
        }

        // The batch: every training pair, or a sample of them.
        let batch = self.batches.at(self.steps_taken);

        // Forward, loss and backward. A large batch goes through in parts, whose gradients add up.
        let mut gradients = Gradients::default();
        for inputs in self.model.micro_batches(&batch) {
            let loss = match self.reuse_evaluated_loss() {
                Some(loss) => loss,
                None => {
                    let predictions = self.model.forward(&batch, inputs)?;
                    predictions.cross_entropy(&batch)?
                }
            };
            gradients.accumulate(loss.backward(&self.weights)?)?;
        }
        let batch_loss = gradients.loss;
        self.fail_if_diverged(batch_loss)?;

        // Update: each weight moves against its gradient.
        self.optimizer.update(self.steps_taken, &self.weights, gradients.tensors, &batch)?;
        self.steps_taken += 1;
        self.memo = Memo::default();

        // Validate, and keep the weights with the lowest validation loss.
        let is_due = self.config.evaluates(self.steps_taken);
        let metrics = if is_due { Some(self.evaluate()?) } else { None };
        let is_best = metrics.is_some_and(|metrics| self.history.record(metrics));
        if is_best {
            self.keep_as_best()?;
        }
        Ok(Step { number: self.steps_taken, batch_loss, metrics, is_best })
    }

    /// Takes steps until training ends, or until `after_step` breaks.
    pub fn run(&mut self, mut after_step: impl FnMut(Step) -> ControlFlow<()>) -> Result<Ending> {
        while self.ending().is_none() && after_step(self.step()?).is_continue() {}
        Ok(self.ending().unwrap_or(Ending::Interrupted))
    }

    /// Why training is over, if it is.
    pub fn ending(&self) -> Option<Ending> {
        // A restored state can be past the last step without an evaluation there.
        let is_finished = self.steps_taken >= self.config.steps;
        is_finished.then_some(Ending::Finished).or(self.history.ending(&self.config))
    }

    /// How many steps it has taken.
    pub fn steps_taken(&self) -> u64 {
        self.steps_taken
    }

    /// Every evaluation so far.
    pub fn history(&self) -> &History {
        &self.history
    }

    fn keep_as_best(&mut self) -> Result<()> {
        // The old copy is freed first, so that there are never three sets of weights.
        self.best_weights.clear();
        self.best_weights = self.copy_of_weights()?;
        Ok(())
    }

    /// Evaluates step 0, whose weights are the best so far.
    pub(crate) fn evaluate_start(&mut self) -> Result<()> {
        self.history = History::starting_with(self.evaluate()?);
        Ok(())
    }

    /// A loop at step 0. Until it is evaluated or restored, its history holds a placeholder loss of
    /// ln V. `best_weights` equal `weights`, and no step may change them.
    fn assemble(
        model: Box<M>,
        weights: Variables,
        best_weights: Tensors,
        parameters: Vec<Parameter>,
        [training_pairs, validation_pairs]: [&Arc<PairCounts>; 2],
        config: &TrainConfig,
    ) -> Result<Self> {
        let uniform = (training_pairs.vocab_size() as f64).ln();
        let validation_loss = if validation_pairs.total() > 0 { uniform } else { f64::NAN };
        let start = Metrics { step: 0, train_loss: uniform, validation_loss };
        Ok(Self {
            model,
            architecture: None,
            config: config.clone(),
            training_pairs: training_pairs.clone(),
            validation_pairs: validation_pairs.clone(),
            batches: Batches::new(training_pairs, config.batch_size, config.seed),
            optimizer: Optimizer::new(config, parameters, &weights)?,
            steps_taken: 0,
            history: History::starting_with(start),
            best_weights,
            weights,
            memo: Memo::default(),
        })
    }
}

impl<M: Module> TrainingLoop<ModuleModel<M>> {
    /// A loop for `module`, which is built from the f32 `variables`. It evaluates step 0.
    ///
    /// The module takes `[inputs]` u32 token IDs, and gives `[inputs, V]` logits for the token
    /// after each. The inputs are distinct tokens, and not a sequence, so the module has one token
    /// of context. It trains on the device of its variables.
    ///
    /// Unset `settings` get the table's defaults, but a tenth of its learning rate.
    /// `pair_penalty` is an L2 penalty on all the variables. If `validation` is empty, the last
    /// step is kept as the best.
    pub fn new(
        module: M,
        variables: &VarMap,
        training: &Arc<PairCounts>,
        validation: &Arc<PairCounts>,
        settings: &TrainSettings,
    ) -> Result<Self> {
        let weights = weights::in_order(variables)?;
        let mut config = settings.resolve_for_module()?;
        let is_on_cpu = weights.values().all(|weight| weight.device().is_cpu());
        config.device = if is_on_cpu { DeviceKind::Cpu } else { DeviceKind::Cuda };

        let parameters =
            weights::parameters_of(&weights, config.learning_rate, config.pair_penalty);
        let model = Box::new(ModuleModel::new(module, &weights, config.uses_kernels()));
        let start = weights::copied(&weights::tensors(&weights))?;
        let splits = [training, validation];
        let mut new = Self::assemble(model, weights, start, parameters, splits, &config)?;
        new.evaluate_start()?;
        Ok(new)
    }

    /// Ends training, and gives the module back with its variables set to `checkpoint`.
    pub fn into_module(mut self, checkpoint: Checkpoint) -> Result<M> {
        let (_, weights) = self.checkpoint(checkpoint)?;
        self.set_weights(&weights)?;
        Ok(self.model.module)
    }
}

impl TrainingLoop<BuiltInModel> {
    /// A loop at step 0 for a built-in model, on training and validation pairs.
    pub(crate) fn built_in(
        architecture: Box<dyn Architecture>,
        splits: [&Arc<PairCounts>; 2],
        config: &TrainConfig,
    ) -> Result<Self> {
        // Without steps, the optimizer needs no memory for any tensor.
        let parameters = if config.steps > 0 { architecture.parameters() } else { Vec::new() };
        let mut start = architecture.starting_weights(config.seed)?;
        let weights = weights::variables(&start, &model::device(config.device)?)?;
        if config.steps == 0 {
            // Weights that no step will move need no second copy.
            start = weights::tensors(&weights);
        }
        let model = architecture.model(&weights);
        let assembled = Self::assemble(model, weights, start, parameters, splits, config)?;
        Ok(Self { architecture: Some(architecture), ..assembled })
    }
}
