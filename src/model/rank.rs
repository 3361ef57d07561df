//! The low-rank model, for stored runs that set `model.rank`:
//! `logit(j | i) = b[j] + s[i, j] + E[i] . U[j]`.
//!
//! A new run cannot set a rank, so this model has no kernel. Its softmax visits all V x V pairs.

use std::ops::Range;
use std::sync::Arc;

use candle_core::{Result, Tensor};

use super::architecture::{Architecture, BuiltInModel};
use super::loss::{Model, Predictions};
use super::module::{Logits, MICRO_BATCH_LOGITS};
use super::predictor::Predictor;
use super::sparse_weights::bias_and_pair_weights;
use super::weights::*;
use crate::config::Config;
use crate::dataset::{Batch, PairCounts};

struct RankModel(Variables);

impl Model for RankModel {
    fn micro_batches(&self, batch: &Batch) -> Vec<Range<usize>> {
        let vocab_size = batch.pairs.vocab_size();
        let rows = MICRO_BATCH_LOGITS.div_ceil(vocab_size);
        (0..vocab_size).step_by(rows).map(|first| first..vocab_size.min(first + rows)).collect()
    }

    fn forward(&self, batch: &Batch, inputs: Range<usize>) -> Result<Box<dyn Predictions>> {
        let weights = &self.0;
        let factors = weights[INPUT_FACTORS].narrow(0, inputs.start, inputs.len())?;
        let logits =
            factors.matmul(&weights[TARGET_FACTORS].t()?)?.broadcast_add(&weights[BIAS])?;

        let seen = batch.pairs.rows(inputs.clone());
        let pair_weights = weights[PAIR_WEIGHTS].narrow(0, seen.start, seen.len())?;
        let inputs = Vec::from_iter(inputs.start as u32..inputs.end as u32);
        let places = batch.pairs.dense_places(&inputs).map(|(_, place)| place as u32);
        let places = Tensor::from_iter(places, logits.device())?;
        let values =
            logits.flatten_all()?.index_add(&places, &pair_weights, 0)?.reshape(logits.shape())?;
        Ok(Box::new(Logits { inputs, values, uses_kernels: false }))
    }
}

pub(super) struct RankArchitecture {
    pub config: Config,
    pub pairs: Arc<PairCounts>,
    pub rank: usize,
}

impl Architecture for RankArchitecture {
    fn parameters(&self) -> Vec<Parameter> {
        let train = &self.config.train;
        let shape = [self.pairs.vocab_size(), self.rank];
        let factors = [INPUT_FACTORS, TARGET_FACTORS].map(|name| {
            Parameter::new(name, &shape, train.factor_learning_rate, train.factor_penalty)
        });
        [bias_and_pair_weights(&self.config, &self.pairs), factors].concat()
    }

    fn model(&self, weights: &Variables) -> Box<BuiltInModel> {
        Box::new(RankModel(weights.clone()))
    }

    fn freeze(&self, weights: &Tensors) -> Result<Predictor> {
        let bias = to_vec(&weights[BIAS])?;
        let input_factors = weights[INPUT_FACTORS].to_vec2::<f32>()?;
        let target_factors = weights[TARGET_FACTORS].to_vec2::<f32>()?;
        let logit = move |input: usize, target: usize| {
            let products = input_factors[input].iter().zip(&target_factors[target]);
            f64::from(bias[target] + products.map(|(e, u)| e * u).sum::<f32>())
        };
        Predictor::dense(&self.pairs, weights, logit)
    }
}
