//! The model for any vocabulary, in ordinary candle operations.
//!
//! The logit of j after i is `b[j] + s[i, j] + E[i] . U[j]`. The weight `s[i, j]` exists only for
//! pairs seen in training, and the last term only with a rank.

use std::ops::Range;
use std::sync::Arc;

use candle_core::{DType, Device, Tensor};

use super::kernels::{self, FrozenSparse};
use super::loss::{backward, backward_penalties, cross_entropy, tiles};
use super::parameter::*;
use super::{Gradients, Model, Predictor, Tensors, Variables};
use crate::config::Config;
use crate::dataset::{Batch, PairCounts};
use crate::error::Result;

/// E starts at this size and U at zero. Were both zero, each would hold the other's gradient there.
const FACTOR_SPREAD: f32 = 0.03;

pub(super) struct Sparse {
    parameters: Vec<Parameter>,
    pairs: Arc<PairCounts>,
    rank: usize,
    uses_kernels: bool,
}

impl Sparse {
    pub fn new(config: &Config, pairs: &Arc<PairCounts>) -> Self {
        let (train, rank) = (&config.train, config.model.rank);
        let mut parameters = Parameter::bias_and_pair_weights(train, pairs);
        let factors = |(name, spread)| Parameter {
            name,
            shape: vec![pairs.vocab_size(), rank],
            spread,
            learning_rate: train.factor_learning_rate,
            penalty: Penalty::new(0.0, train.factor_penalty, pairs.total()),
        };
        if rank > 0 {
            parameters.extend([(INPUT_FACTORS, FACTOR_SPREAD), (OUTPUT_FACTORS, 0.0)].map(factors));
        }
        Self { parameters, pairs: pairs.clone(), rank, uses_kernels: train.uses_kernels() }
    }
}

impl Model for Sparse {
    fn parameters(&self) -> &[Parameter] {
        &self.parameters
    }

    fn starting_weights(&self, seed: u64) -> Result<Tensors> {
        let mut weights = starting_weights(&self.parameters, seed)?;
        // A token that is never an input would keep its noise, so it gets none.
        if let Some(factors) = weights.get_mut(INPUT_FACTORS) {
            let inputs = 0..self.pairs.vocab_size();
            let is_input = inputs.map(|input| u8::from(!self.pairs.row(input).is_empty()));
            let is_input = Tensor::from_iter(is_input, &Device::Cpu)?.unsqueeze(1)?;
            *factors = is_input
                .broadcast_as(factors.shape())?
                .where_cond(factors, &factors.zeros_like()?)?;
        }
        Ok(weights)
    }

    fn gradients(&mut self, weights: &Variables, batch: &Batch) -> Result<Gradients> {
        if self.uses_kernels {
            return Ok(kernels::sparse_gradients(&self.parameters, weights, batch)?);
        }
        let (mut loss, mut tensors) = (0.0, Tensors::new());
        if self.rank == 0 {
            loss = backward(&loss_without_rank(weights, batch)?, weights, &mut tensors)?;
        } else {
            for inputs in tiles(batch) {
                let logits = low_rank_logits(weights, batch, inputs.clone())?;
                let shares = batch.dense_rows(inputs, logits.device())?;
                loss += backward(&cross_entropy(&logits, &shares)?, weights, &mut tensors)?;
            }
        }
        backward_penalties(&self.parameters, weights, &mut tensors)?;
        Ok(Gradients { loss, tensors })
    }

    fn freeze(&self, weights: &Tensors) -> Result<Predictor> {
        Ok(Predictor::new(FrozenSparse::new(weights, &self.pairs)?, &self.pairs))
    }
}

/// Without a rank, all rows have one background: `exp(b[j])`.
fn loss_without_rank(weights: &Variables, batch: &Batch) -> candle_core::Result<Tensor> {
    let bias = weights[BIAS].to_dtype(DType::F64)?;
    let background = bias.broadcast_sub(&bias.max_all()?.detach())?.exp()?;
    let targets = Tensor::new(batch.pairs.targets(), bias.device())?;
    let sums = background.sum_all()?.broadcast_as(bias.shape())?;
    let seen = background.index_select(&targets, 0)?;
    Ok(sparse_cross_entropy(&seen, &sums, weights, batch, 0..bias.dim(0)?)?.0)
}

/// The loss on the rows `inputs`, and their ln normalizers, by an exact softmax that never visits an unseen pair.
///
/// - `backgrounds`: `[pairs]`, exp of each of their seen pairs' logits, without `s`.
/// - `sums`: `[inputs]`, the sum of those over all V targets.
///
/// In f64, because taking the seen pairs out of a sum can cancel nearly all of it.
pub(super) fn sparse_cross_entropy(
    backgrounds: &Tensor,
    sums: &Tensor,
    weights: &Variables,
    batch: &Batch,
    inputs: Range<usize>,
) -> candle_core::Result<(Tensor, Tensor)> {
    let (pairs, device) = (&batch.pairs, sums.device());
    let seen = pairs.rows(inputs.clone());
    let pair_weights = weights[PAIR_WEIGHTS].narrow(0, seen.start, seen.len())?;
    let shares = Tensor::new(&batch.shares[seen], device)?.to_dtype(DType::F64)?;
    let rows_of = |(row, input)| pairs.row(input).map(move |_| row as u32);
    let rows = Tensor::from_iter(inputs.clone().enumerate().flat_map(rows_of), device)?;
    let row_sums = |values: &Tensor| sums.zeros_like()?.index_add(&rows, values, 0);

    let logits = (backgrounds.log()? + pair_weights.to_dtype(DType::F64)?)?;
    // In a row that has every column, this difference is only rounding.
    let unseen = (sums - row_sums(backgrounds)?)?.relu()?;
    let has_unseen = inputs.map(|input| f64::from(pairs.row(input).len() < pairs.vocab_size()));
    let normalizers =
        ((unseen * Tensor::from_iter(has_unseen, device)?)? + row_sums(&logits.exp()?)?)?;
    let log_normalizers = normalizers.log()?;
    let log_probabilities = (logits - log_normalizers.index_select(&rows, 0)?)?;
    Ok(((log_probabilities * shares)?.sum_all()?.neg()?, log_normalizers))
}

/// The `[inputs, V]` logits of the model with a rank.
fn low_rank_logits(
    weights: &Variables,
    batch: &Batch,
    inputs: Range<usize>,
) -> candle_core::Result<Tensor> {
    let input_factors = weights[INPUT_FACTORS].narrow(0, inputs.start, inputs.len())?;
    let logits =
        input_factors.matmul(&weights[OUTPUT_FACTORS].t()?)?.broadcast_add(&weights[BIAS])?;

    let (pairs, width) = (&batch.pairs, batch.pairs.vocab_size());
    let cells_of = |(row, input)| {
        pairs.targets()[pairs.row(input)].iter().map(move |&target| (row * width) as u32 + target)
    };
    let cells = Tensor::from_iter(inputs.clone().enumerate().flat_map(cells_of), logits.device())?;
    let seen = pairs.rows(inputs);
    let pair_weights = weights[PAIR_WEIGHTS].narrow(0, seen.start, seen.len())?;
    logits.flatten_all()?.index_add(&cells, &pair_weights, 0)?.reshape(logits.shape())
}
