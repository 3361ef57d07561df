//! The Kneser-Ney baseline as a model. It is the sparse model without classes, and its weights come
//! from the counts, so it takes no steps.

use candle_core::{Device, Result, Tensor};

use super::architecture::{Architecture, BuiltInModel};
use super::mixture::Mixture;
use super::predictor::Predictor;
use super::sparse_weights::SparseArchitecture;
use super::weights::{BIAS, PAIR_WEIGHTS, Parameter, Tensors, Variables};
use crate::dataset::baseline::KneserNey;
use crate::support::parallel;

/// A common pair with a rare target needs a higher weight than training allows. This bound is above
/// what any count below 2^63 needs, and only a predictor's f64 sums meet it.
const WIDEST_PAIR_WEIGHT: f32 = 80.0;

pub(super) struct KneserNeyArchitecture(pub SparseArchitecture);

impl Architecture for KneserNeyArchitecture {
    fn parameters(&self) -> Vec<Parameter> {
        self.0.parameters()
    }

    fn starting_weights(&self, _seed: u64) -> Result<Tensors> {
        let pairs = &*self.0.pairs;
        let model = KneserNey::new(pairs);
        let ln = |value: f64| value.ln() as f32;
        let bias = parallel::from_fn(pairs.vocab_size(), |id| ln(model.continuation(id as u32)));

        let mut pair_weights = vec![0.0; pairs.distinct()];
        parallel::for_each(pairs.tasks(&mut pair_weights), |(inputs, weights)| {
            let gains = inputs.flat_map(|input| model.gains(input as u32));
            gains.enumerate().for_each(|(pair, gain)| weights[pair] = ln(gain));
        });
        let bias = Tensor::from_vec(bias, pairs.vocab_size(), &Device::Cpu)?;
        let pair_weights = Tensor::from_vec(pair_weights, pairs.distinct(), &Device::Cpu)?;
        Ok(Tensors::from([(BIAS.into(), bias), (PAIR_WEIGHTS.into(), pair_weights)]))
    }

    fn model(&self, weights: &Variables) -> Box<BuiltInModel> {
        self.0.model(weights)
    }

    fn freeze(&self, weights: &Tensors) -> Result<Predictor> {
        let mut mixture = Mixture::new(&self.0.rows, weights)?;
        mixture.widest_pair_weight = WIDEST_PAIR_WEIGHT;
        Predictor::of_mixture(&self.0.pairs, weights, mixture)
    }
}
