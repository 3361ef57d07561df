//! A trained model with its tokenizer. Every use of a run goes through it.

mod evaluate;
mod extras;
mod interval;
mod sample;
mod score;

use std::sync::{Arc, OnceLock};

use rayon::prelude::*;

pub use evaluate::Evaluation;
use extras::ExtraCosts;
pub use sample::{Sampler, Sampling};
pub use score::{Explanation, Score, Token, TokenScore};

use crate::corpus::{Split, normalized};
use crate::dataset::{FIRST_TOKEN, shift};
use crate::error::Result;
use crate::model::{Model, Predictor, Tensors};
use crate::tokenizer::{Omission, Tokenizer, Vocabulary};
use crate::train::{Checkpoint, Setup, Trainer};

/// Enough to pay for handing them to a thread.
const PAIRS_IN_A_TASK: usize = 4096;

/// One checkpoint, ready to score and sample. It is `Send + Sync`, and a clone shares its weights.
#[derive(Clone)]
pub struct LanguageModel {
    setup: Arc<Setup>,
    step: u64,
    pub(crate) weights: Tensors,
    pub(crate) predictor: Arc<Predictor>,
    extra_costs: Arc<OnceLock<ExtraCosts>>,
}

impl Trainer {
    /// The model at `checkpoint`. Later steps leave it alone.
    pub fn language_model(&self, checkpoint: Checkpoint) -> Result<LanguageModel> {
        let (step, weights) = self.checkpoint(checkpoint)?;
        LanguageModel::new(self.setup(), self.model(), step, weights)
    }
}

impl LanguageModel {
    pub(crate) fn new(
        setup: &Arc<Setup>,
        model: &dyn Model,
        step: u64,
        weights: Tensors,
    ) -> Result<Self> {
        Ok(Self {
            setup: setup.clone(),
            step,
            predictor: Arc::new(model.freeze(&weights)?),
            weights,
            extra_costs: Arc::default(),
        })
    }

    /// The IDs of `text`, with its line ends and Unicode forms as in training, and no boundary.
    pub fn encode(&self, text: &str) -> Result<Vec<u32>> {
        self.tokenizer().encode(&normalized(text, self.setup.config.data.verbatim))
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
        Ok(self.pair_log_probs(inputs, targets))
    }

    fn pair_log_probs(&self, inputs: &[u32], targets: &[u32]) -> Vec<f64> {
        self.predictor.prepare(inputs.iter().copied());
        let mut log_probs = vec![0.0; inputs.len()];
        let [inputs, targets] = [inputs, targets].map(|ids| ids.par_chunks(PAIRS_IN_A_TASK));
        (inputs, targets, log_probs.par_chunks_mut(PAIRS_IN_A_TASK)).into_par_iter().for_each(
            |(inputs, targets, results)| {
                self.predictor.write_log_probabilities(inputs, targets, results)
            },
        );
        log_probs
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

    /// ln p of `id` as the first token of running text: its add-one unigram probability.
    pub(crate) fn first_token_log_prob(&self, id: u32) -> f64 {
        -self.extra_costs().of(FIRST_TOKEN, id)
    }

    fn extra_costs(&self) -> &ExtraCosts {
        self.extra_costs.get_or_init(|| ExtraCosts::new(&self.setup))
    }

    /// Why a text's cost is not all paid, given what its tokens are known to lack.
    fn omission(&self, lacking: Option<Omission>) -> Option<Omission> {
        let needs_spelling = self.vocabulary().unknown.is_some();
        let is_too_old = needs_spelling && !self.extra_costs().can_spell();
        lacking.or(is_too_old.then_some(Omission::OlderFormat))
    }

    pub(crate) fn validation_loss(&self) -> f64 {
        self.predictor.loss(&self.setup.dataset[Split::Validation].pairs)
    }
}
