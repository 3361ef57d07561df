//! The model of a stored run that has a rank: `logit(j | i) = b[j] + s[i, j] + E[i] . U[j]`.
//!
//! No new run has one, so it has no kernel. Its softmax visits every pair of tokens.

use std::sync::Arc;

use candle_core::{Result, Tensor};

use super::loss::{Gradients, Model, gradients_by_tile};
use super::predictor::Predictor;
use super::sparse::bias_and_pair_weights;
use super::weights::*;
use crate::config::Config;
use crate::dataset::{Batch, PairCounts};

pub(super) struct RankModel {
    pub config: Config,
    pub pairs: Arc<PairCounts>,
    pub rank: usize,
}

impl Model for RankModel {
    fn parameters(&self) -> Vec<Parameter> {
        let train = &self.config.train;
        let shape = [self.pairs.vocab_size(), self.rank];
        let factors = [INPUT_FACTORS, TARGET_FACTORS].map(|name| {
            Parameter::new(name, &shape, train.factor_learning_rate, train.factor_penalty)
        });
        [bias_and_pair_weights(&self.config, &self.pairs), factors].concat()
    }

    fn gradients(&mut self, weights: &Variables, batch: &Arc<Batch>) -> Result<Gradients> {
        let [input_factors, target_factors] =
            [INPUT_FACTORS, TARGET_FACTORS].map(|name| &weights[name]);
        gradients_by_tile(weights, batch, |inputs| {
            let factors = input_factors.narrow(0, inputs.start, inputs.len())?;
            let logits = factors.matmul(&target_factors.t()?)?.broadcast_add(&weights[BIAS])?;
            let seen = self.pairs.rows(inputs.clone());
            let pair_weights = weights[PAIR_WEIGHTS].narrow(0, seen.start, seen.len())?;
            let places = Tensor::from_iter(self.pairs.places_in_rows(inputs), logits.device())?;
            logits.flatten_all()?.index_add(&places, &pair_weights, 0)?.reshape(logits.shape())
        })
    }

    fn freeze(&self, weights: &Tensors) -> Result<Predictor> {
        let bias = to_vec(&weights[BIAS])?;
        let input_factors = weights[INPUT_FACTORS].to_vec2::<f32>()?;
        let target_factors = weights[TARGET_FACTORS].to_vec2::<f32>()?;
        Ok(Predictor::dense(&self.pairs, to_vec(&weights[PAIR_WEIGHTS])?, move |input, target| {
            f64::from(
                bias[target]
                    + super::kernels::vector::dot(&input_factors[input], &target_factors[target]),
            )
        }))
    }
}
