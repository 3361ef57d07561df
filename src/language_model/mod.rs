//! A trained model with its tokenizer. Every use of a run goes through it.

mod evaluate;
mod sample;
mod score;

use std::sync::Arc;

pub use evaluate::Evaluation;
pub use sample::{Sampler, Sampling};
pub use score::{Explanation, Score, Token, TokenScore};

use crate::corpus::Split;
use crate::dataset::shift;
use crate::error::Result;
use crate::model::{Predictor, Tensors};
use crate::tokenizer::{Tokenizer, Vocabulary};
use crate::train::{Checkpoint, Setup, Trainer};

/// One checkpoint, ready to score and sample. It is `Send + Sync`, and a clone shares its weights.
#[derive(Clone)]
pub struct LanguageModel {
    setup: Arc<Setup>,
    step: u64,
    pub(crate) predictor: Arc<Predictor>,
}

impl Trainer {
    /// The model at `checkpoint`. Later steps leave it alone.
    pub fn language_model(&self, checkpoint: Checkpoint) -> Result<LanguageModel> {
        let (step, weights) = self.checkpoint(checkpoint)?;
        LanguageModel::new(self.setup(), step, &weights)
    }
}

impl LanguageModel {
    pub(crate) fn new(setup: &Arc<Setup>, step: u64, weights: &Tensors) -> Result<Self> {
        Ok(Self { setup: setup.clone(), step, predictor: Arc::new(setup.model().freeze(weights)?) })
    }

    /// ln p of every token after `input`.
    pub fn log_probs(&self, input: u32) -> Result<Vec<f64>> {
        self.vocabulary().check(&[input])?;
        Ok(self.predictor.row(input))
    }

    /// ln p of each of `ids` but the first, given the one before it.
    pub fn token_log_probs(&self, ids: &[u32]) -> Result<Vec<f64>> {
        self.vocabulary().check(ids)?;
        let (inputs, targets) = shift(ids);
        self.predictor.prepare(inputs.iter().copied());
        let pairs = inputs.iter().zip(targets);
        Ok(pairs.map(|(&input, &target)| self.predictor.log_probability(input, target)).collect())
    }

    /// Its tokenizer, to encode and decode with.
    pub fn tokenizer(&self) -> &Tokenizer {
        &self.setup.tokenizer
    }

    /// V, and the special tokens.
    pub fn vocabulary(&self) -> Vocabulary {
        self.setup.tokenizer.vocabulary()
    }

    /// Its settings and pair counts.
    pub fn setup(&self) -> &Setup {
        &self.setup
    }

    /// The step that its weights are from.
    pub fn step(&self) -> u64 {
        self.step
    }

    pub(crate) fn validation_loss(&self) -> f64 {
        self.predictor.loss(&self.setup.dataset[Split::Validation].pairs)
    }
}
