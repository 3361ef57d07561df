//! What a model says of each of its tensors: its shape, its start, its rate and its penalty.

use candle_core::{DType, Device, Tensor};
use rand::Rng;
use rand_distr::StandardNormal;

use super::Tensors;
use crate::config::TrainConfig;
use crate::error::Result;
use crate::random::{Stream, generator};

/// b, one for each token.
pub const BIAS: &str = "bias";
/// s, one for each distinct training pair.
pub const PAIR_WEIGHTS: &str = "pair_weights";
/// E: what a token expects after it.
pub const INPUT_FACTORS: &str = "input_factors";
/// U: what a token offers as a target.
pub const OUTPUT_FACTORS: &str = "output_factors";

/// One tensor of a model.
#[derive(Clone, Debug)]
pub struct Parameter {
    pub name: &'static str,
    pub shape: Vec<usize>,
    /// The standard deviation of its starting values, whose mean is zero.
    pub spread: f32,
    pub learning_rate: f64,
    pub penalty: Penalty,
}

/// What a tensor w adds to the mean loss: `discount x sum(sqrt(w^2 + 1)) + squares x sum(w^2)`.
///
/// The first term's gradient levels off at `discount`. So a well-attested pair gives up that much
/// of its count, whatever the count is, as it does under Kneser-Ney.
#[derive(Clone, Copy, Debug)]
pub struct Penalty {
    pub discount: f64,
    pub squares: f64,
}

impl Penalty {
    /// The settings stand against the loss summed over `pairs`, so they fade as a corpus grows.
    pub fn new(discount: f64, squares: f64, pairs: u64) -> Self {
        Self { discount: discount / pairs as f64, squares: squares / pairs as f64 }
    }

    pub fn on(self, weights: &Tensor) -> candle_core::Result<Tensor> {
        let squares = weights.sqr()?;
        ((&squares + 1.0)?.sqrt()?.sum_all()? * self.discount)?
            + (squares.sum_all()? * self.squares)?
    }
}

impl Parameter {
    /// b and s, which every sparse model has.
    pub fn bias_and_pair_weights(
        config: &TrainConfig,
        pairs: &crate::dataset::PairCounts,
    ) -> Vec<Self> {
        let parameter = |name, length, discount, squares| Self {
            name,
            shape: vec![length],
            spread: 0.0,
            learning_rate: config.learning_rate,
            penalty: Penalty::new(discount, squares, pairs.total()),
        };
        vec![
            parameter(BIAS, pairs.vocab_size(), 0.0, config.bias_penalty),
            parameter(PAIR_WEIGHTS, pairs.distinct(), config.discount, config.pair_penalty),
        ]
    }

    /// How many weights it has.
    pub fn size(&self) -> usize {
        self.shape.iter().product()
    }
}

pub(super) fn starting_weights(parameters: &[Parameter], seed: u64) -> Result<Tensors> {
    let mut generator = generator(seed, Stream::Weights, 0);
    let start = |parameter: &Parameter| {
        let Parameter { name, ref shape, spread, .. } = *parameter;
        if spread == 0.0 {
            return Ok((name, Tensor::zeros(shape.as_slice(), DType::F32, &Device::Cpu)?));
        }
        let draw = |_| spread * generator.sample::<f32, _>(StandardNormal);
        let values = (0..parameter.size()).map(draw).collect();
        Ok((name, Tensor::from_vec(values, shape.as_slice(), &Device::Cpu)?))
    };
    parameters.iter().map(start).collect()
}
