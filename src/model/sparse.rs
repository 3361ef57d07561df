//! The model for any vocabulary, in ordinary candle operations.
//!
//! The logit of j after i is `b[j] + s[i, j] + E[i] . U[j]`. The weight `s[i, j]` exists only for
//! pairs seen in training, and the last term only with a rank.

use std::ops::Range;

use candle_core::{DType, Result, Tensor};

use super::loss::{tile_loss, tiles};
use super::{BIAS, Gradients, INPUT_FACTORS, OUTPUT_FACTORS, PAIR_WEIGHTS, Tensors, Variables};
use crate::config::Penalties;
use crate::dataset::Batch;

/// The sparse model's loss on `batch`, and the gradients of that loss plus the penalties, by
/// autograd.
pub fn gradients(weights: &Variables, batch: &Batch, penalties: Penalties) -> Result<Gradients> {
    let mut tensors = Tensors::new();
    let mut add_slopes_of = |term: Tensor| {
        let mut slopes = term.backward()?;
        for (&name, weight) in weights {
            let slope = slopes.remove(weight).map_or_else(|| weight.zeros_like(), Ok)?;
            let sum = tensors.remove(name).map_or(Ok(slope.clone()), |sum| sum + slope)?;
            tensors.insert(name, sum.detach());
        }
        term.to_dtype(DType::F64)?.to_scalar::<f64>()
    };

    let mut loss = 0.0;
    if weights.contains_key(INPUT_FACTORS) {
        for inputs in tiles(batch) {
            loss += add_slopes_of(tile_loss(
                &low_rank_logits(weights, batch, inputs.clone())?,
                batch,
                inputs,
            )?)?;
        }
    } else {
        loss = add_slopes_of(loss_without_rank(weights, batch)?)?;
    }
    // Penalties stand against the summed loss, so they fade as the corpus grows.
    add_slopes_of((penalty(weights, penalties)? / batch.pairs.total() as f64)?)?;
    Ok(Gradients { loss, tensors })
}

/// An exact softmax in O(pairs + V). All rows share one sum over the biases, and each corrects it
/// for its own pairs. In f64, because that correction can cancel nearly all of the sum.
fn loss_without_rank(weights: &Variables, batch: &Batch) -> Result<Tensor> {
    let (bias, pair_weights) =
        (weights[BIAS].to_dtype(DType::F64)?, weights[PAIR_WEIGHTS].to_dtype(DType::F64)?);
    let device = bias.device();
    let inputs = Tensor::from_iter(batch.pairs.iter().map(|(input, ..)| input), device)?;
    let targets = Tensor::new(batch.pairs.targets(), device)?;
    let shares = Tensor::new(batch.shares.as_slice(), device)?.to_dtype(DType::F64)?;

    let bias = bias.broadcast_sub(&bias.max_all()?.detach())?;
    let target_bias = bias.index_select(&targets, 0)?;
    let logits = (&target_bias + pair_weights)?;
    let row_sums = |values: Tensor| bias.zeros_like()?.index_add(&inputs, &values, 0);
    let unseen = bias.exp()?.sum_all()?.broadcast_sub(&row_sums(target_bias.exp()?)?)?;
    // In a row that has every column, that difference is only rounding.
    let vocab_size = batch.pairs.vocab_size();
    let has_unseen =
        (0..vocab_size).map(|input| f64::from(batch.pairs.row(input).len() < vocab_size));
    let normalizers =
        ((unseen.relu()? * Tensor::from_iter(has_unseen, device)?)? + row_sums(logits.exp()?)?)?;
    let log_probabilities = (logits - normalizers.log()?.index_select(&inputs, 0)?)?;
    (log_probabilities * shares)?.sum_all()?.neg()
}

/// The `[inputs, V]` logits of the model with a rank.
fn low_rank_logits(weights: &Variables, batch: &Batch, inputs: Range<usize>) -> Result<Tensor> {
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

/// The sum of the penalties on all weights.
///
/// The discount's term has a slope that levels off at `discount`. So a well-attested pair gives up
/// that much of its count, whatever the count is, as it does under Kneser-Ney.
fn penalty(weights: &Variables, penalties: Penalties) -> Result<Tensor> {
    let discounted = (weights[PAIR_WEIGHTS].sqr()? + 1.0)?.sqrt()?.sum_all()?;
    let mut sum = (discounted * penalties.discount)?;
    for (&name, weight) in weights {
        sum = (sum + (weight.sqr()?.sum_all()? * penalties.on_squares_of(name))?)?;
    }
    Ok(sum)
}

impl Penalties {
    pub(super) fn on_squares_of(&self, name: &str) -> f64 {
        match name {
            BIAS => self.bias_penalty,
            PAIR_WEIGHTS => self.pair_penalty,
            _ => self.factor_penalty,
        }
    }
}
