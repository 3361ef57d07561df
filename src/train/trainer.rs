//! The training loop with a tokenizer: from a corpus to a language model, in memory.

use std::ops::ControlFlow;
use std::sync::Arc;

use super::prepare::prepare;
use crate::config::Settings;
use crate::corpus::Source;
use crate::error::{Result, Warning};
use crate::language_model::LanguageModel;
use crate::model::BuiltInModel;
use crate::model::weights::Parameter;
use crate::setup::Setup;
use crate::training_loop::{Checkpoint, Ending, History, Metrics, State, Step, TrainingLoop};

/// A built-in model in training: a [`TrainingLoop`], and the [`Setup`] that it trains on.
pub struct Trainer {
    setup: Arc<Setup>,
    pub(super) training: TrainingLoop<BuiltInModel>,
}

impl Trainer {
    /// Reads and counts `source`, in place of `data.files`, and starts an untrained model.
    pub fn new(settings: &Settings, source: Source) -> Result<Self> {
        Self::start(Arc::new(prepare(settings, source, &|_| Ok(()))?))
    }

    /// Starts a model on text that is counted already. Its loss is ln V, unless it is Kneser-Ney,
    /// which is finished from the start.
    pub fn start(setup: Arc<Setup>) -> Result<Self> {
        let mut training = setup.training_loop()?;
        // A run that only counts its corpus may have no pairs to measure a loss on.
        if !setup.config.only_counts() {
            training.evaluate_start()?;
        }
        Ok(Self { setup, training })
    }

    /// Goes on from the [state](Self::state) of a trainer that had the same setup.
    pub fn resume(setup: Arc<Setup>, state: State) -> Result<Self> {
        let mut training = setup.training_loop()?;
        training.restore(state)?;
        Ok(Self { setup, training })
    }

    /// Takes one step of gradient descent, and validates if that is due.
    pub fn step(&mut self) -> Result<Step> {
        self.training.step()
    }

    /// Takes steps until training ends, or until `after_step` breaks.
    pub fn run(&mut self, after_step: impl FnMut(Step) -> ControlFlow<()>) -> Result<Ending> {
        self.training.run(after_step)
    }

    /// The model at `checkpoint`. Later steps leave it alone.
    pub fn language_model(&self, checkpoint: Checkpoint) -> Result<LanguageModel> {
        let weights = self.training.checkpoint(checkpoint)?;
        LanguageModel::new(&self.setup, weights, self.history().evaluations())
    }

    /// The best checkpoint. The optimizer's state is freed first, to make room for its predictor.
    pub(super) fn into_best_model(self) -> Result<LanguageModel> {
        let weights = self.training.checkpoint(Checkpoint::Best)?;
        let history = self.history().clone();
        drop(self.training);
        LanguageModel::new(&self.setup, weights, history.evaluations())
    }

    /// The current training and validation loss. It changes nothing, and fails after a divergence.
    pub fn evaluate(&self) -> Result<Metrics> {
        self.training.evaluate()
    }

    /// The losses of the best checkpoint. Between evaluations, the present weights compete too.
    pub fn best(&self) -> Result<Metrics> {
        self.training.best()
    }

    /// Why training is over, if it is.
    pub fn ending(&self) -> Option<Ending> {
        self.training.ending()
    }

    /// A warning, if training has ended and no step has beaten the untrained model.
    pub fn warning(&self) -> Option<Warning> {
        let has_trained = self.ending().is_some() && self.steps_taken() > 0;
        (has_trained && self.history().best().step == 0).then_some(Warning::NothingLearned)
    }

    /// A copy of its state, which later steps leave alone.
    pub fn state(&self) -> Result<State> {
        self.training.state()
    }

    /// What it trains on.
    pub fn setup(&self) -> &Arc<Setup> {
        &self.setup
    }

    /// How many steps it has taken.
    pub fn steps_taken(&self) -> u64 {
        self.training.steps_taken()
    }

    /// Every evaluation so far.
    pub fn history(&self) -> &History {
        self.training.history()
    }

    /// How many weights the model has.
    pub fn weight_count(&self) -> usize {
        self.setup.architecture().parameters().iter().map(Parameter::size).sum()
    }
}
