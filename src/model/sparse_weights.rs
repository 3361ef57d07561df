//! The sparse model's tensors: the shape, starting values, learning rate and penalty of each.

use std::sync::Arc;

use candle_core::Result;

use super::architecture::{Architecture, BuiltInModel};
use super::kernels::sparse::KernelModel;
use super::mixture::{Mixture, WIDTH};
use super::predictor::Predictor;
use super::prior::Prior;
use super::rows::RowMap;
use super::sparse::SparseModel;
use super::weights::*;
use crate::config::{Config, OptimizerKind};
use crate::dataset::PairCounts;

/// The embeddings' penalty, as a multiple of the factors'.
const EMBEDDING_PENALTY_SCALE: f64 = 6.3;

pub(super) struct SparseArchitecture {
    pub config: Config,
    pub pairs: Arc<PairCounts>,
    pub rows: Arc<RowMap>,
}

impl Architecture for SparseArchitecture {
    fn parameters(&self) -> Vec<Parameter> {
        let mut parameters = bias_and_pair_weights(&self.config, &self.pairs).to_vec();
        let classes = self.config.model.classes;
        if classes == 0 {
            return parameters;
        }
        let train = &self.config.train;
        let rate = train.factor_learning_rate;
        let penalty = train.factor_penalty;
        // Weights that many tokens share get a lower rate and a higher penalty.
        let (embedding_rate, projection_rate) = match train.optimizer {
            OptimizerKind::Newton => (0.08 * rate, 0.12 * rate),
            _ => (0.1 * rate, 0.075 * rate),
        };
        let embedding_penalty = EMBEDDING_PENALTY_SCALE * penalty;
        let projection_penalty = train.projection_penalty_scale * penalty;

        let factors =
            |name| Parameter::new(name, &[self.rows.with_factors(), classes], rate, penalty);
        let projection =
            |name| Parameter::new(name, &[WIDTH, classes], projection_rate, projection_penalty);
        let embeddings_shape = [self.rows.embeddings(), WIDTH];
        let bands = self.rows.unseen_rows().len();
        let unseen_rate = train.unseen_learning_rate;
        // x and U start at zero, so the first loss is ln V. Noise in E and Q lets the classes
        // differ.
        parameters.extend([
            Parameter { standard_deviation: 1.35, ..factors(INPUT_FACTORS) },
            factors(TARGET_FACTORS),
            Parameter::new(EMBEDDINGS, &embeddings_shape, embedding_rate, embedding_penalty),
            projection(INPUT_PROJECTION),
            Parameter { standard_deviation: 0.2, ..projection(TARGET_PROJECTION) },
            Parameter::new(UNSEEN_INPUT_FACTORS, &[classes], unseen_rate, penalty),
            Parameter::new(UNSEEN_TARGET_FACTORS, &[classes], unseen_rate, penalty),
            Parameter::new(BAND_BIASES, &[bands], unseen_rate, train.bias_penalty),
        ]);
        parameters
    }

    fn model(&self, weights: &Variables) -> Box<BuiltInModel> {
        let train = &self.config.train;
        let has_prior = self.config.model.classes > 0;
        let prior = || has_prior.then(|| Prior::new(&self.pairs, &self.rows, train));
        // The kernel's indexes are slow to build, and Kneser-Ney takes no steps.
        if train.uses_kernels() && train.steps > 0 {
            Box::new(KernelModel::new(&self.pairs, &self.rows, prior, tensors(weights)))
        } else {
            let rows = self.rows.clone();
            Box::new(SparseModel { weights: weights.clone(), rows, prior: prior() })
        }
    }

    fn freeze(&self, weights: &Tensors) -> Result<Predictor> {
        let mixture = Mixture::new(&self.rows, weights)?;
        Predictor::of_mixture(&self.pairs, weights, mixture)
    }
}

pub(super) fn bias_and_pair_weights(config: &Config, pairs: &PairCounts) -> [Parameter; 2] {
    let train = &config.train;
    let rate = train.learning_rate;
    let (bias_rate, pair_rate) = match train.optimizer {
        // Newton's first step puts the biases near their goal, so they need only small steps.
        OptimizerKind::Newton => (0.1 * rate, rate),
        // Pair weights move slowly, so that the classes get to explain a pair first.
        _ if config.model.classes > 0 => (rate, 0.4 * rate),
        _ => (rate, rate),
    };
    let pair_weights = Parameter {
        discount: train.discount,
        smoothing: train.discount_smoothing,
        ..Parameter::new(PAIR_WEIGHTS, &[pairs.distinct()], pair_rate, train.pair_penalty)
    };
    [Parameter::new(BIAS, &[pairs.vocab_size()], bias_rate, train.bias_penalty), pair_weights]
}
