//! Which tensors each model has, how large they may be, and where they start.

use candle_core::{DType, Device, Tensor};
use rand::Rng;
use rand_distr::StandardNormal;

use super::Tensors;
use crate::config::{ModelConfig, ModelKind};
use crate::dataset::PairCounts;
use crate::display::{grouped, size};
use crate::error::{Error, Result};
use crate::random::{Stream, generator};

/// W, V x V: row i holds the logits after token i.
pub const TABLE: &str = "table";
/// b, one for each token.
pub const BIAS: &str = "bias";
/// s, one for each distinct training pair.
pub const PAIR_WEIGHTS: &str = "pair_weights";
/// E, V x rank: what a token expects after it.
pub const INPUT_FACTORS: &str = "input_factors";
/// U, V x rank: what a token offers as a target.
pub const OUTPUT_FACTORS: &str = "output_factors";

const LARGEST_TABLE: usize = 16_384;
/// The limit on V x rank.
const MOST_FACTORS: usize = 50_000_000;
/// A weight, its gradient and Adam's two running means, in f32.
const BYTES_IN_TRAINING: u64 = 16;
const FACTOR_SPREAD: f32 = 0.03;

/// Refuses a model that is past its limit, before any of it is allocated.
pub fn check_size(config: ModelConfig, vocab_size: usize) -> Result<()> {
    let (tokens, rank) = (vocab_size as u64, config.rank as u64);
    let problem = match config.kind {
        ModelKind::Table if vocab_size > LARGEST_TABLE => format!(
            "a table for V = {} needs {} in training, and the limit is V = {}: set model.kind = \
             \"sparse\"",
            grouped(tokens),
            size(tokens * tokens * BYTES_IN_TRAINING),
            grouped(LARGEST_TABLE as u64),
        ),
        ModelKind::Sparse if vocab_size * config.rank > MOST_FACTORS => format!(
            "rank {rank} for V = {} needs {} in training, and the limit is V x rank = {}: set \
             model.rank to {} or less",
            grouped(tokens),
            size(2 * tokens * rank * BYTES_IN_TRAINING),
            grouped(MOST_FACTORS as u64),
            MOST_FACTORS / vocab_size,
        ),
        _ => return Ok(()),
    };
    Err(Error::Setting(problem))
}

/// The name and shape of each tensor of a model that trains on `pairs`.
pub fn shapes(config: ModelConfig, pairs: &PairCounts) -> Vec<(&'static str, Vec<usize>)> {
    let vocab_size = pairs.vocab_size();
    if config.kind == ModelKind::Table {
        return vec![(TABLE, vec![vocab_size, vocab_size])];
    }
    let mut shapes = vec![(BIAS, vec![vocab_size]), (PAIR_WEIGHTS, vec![pairs.distinct()])];
    if config.rank > 0 {
        shapes.extend(
            [INPUT_FACTORS, OUTPUT_FACTORS].map(|name| (name, vec![vocab_size, config.rank])),
        );
    }
    shapes
}

/// Weights that make every logit zero, so that the first loss is ln V.
///
/// One of the two factors is random: at zero, each would hold the other's gradient at zero.
pub fn starting_weights(config: ModelConfig, pairs: &PairCounts, seed: u64) -> Result<Tensors> {
    let start = |(name, shape): (&'static str, Vec<usize>)| {
        if name != INPUT_FACTORS {
            return Ok((name, Tensor::zeros(shape, DType::F32, &Device::Cpu)?));
        }
        let mut generator = generator(seed, Stream::Weights, 0);
        // A token that is never an input would keep its noise, so it gets none.
        let spreads = (0..pairs.vocab_size())
            .map(|input| if pairs.row(input).is_empty() { 0.0 } else { FACTOR_SPREAD });
        let spreads = spreads.flat_map(|spread| std::iter::repeat_n(spread, config.rank));
        // Adding zero turns -0.0 into 0.0, so that all those tokens have the same bits.
        let values: Vec<f32> = spreads
            .map(|spread| spread * generator.sample::<f32, _>(StandardNormal) + 0.0)
            .collect();
        Ok((name, Tensor::from_vec(values, shape, &Device::Cpu)?))
    };
    shapes(config, pairs).into_iter().map(start).collect()
}
