//! Cross-entropy, weighted by counts.

use std::ops::Range;

use candle_core::{DType, Result, Tensor};
use candle_nn::ops::log_softmax;

use super::{Parameter, Tensors, Variables};
use crate::dataset::Batch;

/// Autograd keeps many temporaries the size of the logits, so logits come in tiles of this size.
const TILE_CELLS: usize = 1 << 20;

/// The mean of -ln p(target) over a batch.
///
/// - `logits`: `[inputs, V]`, a row of scores for each input token.
/// - `shares`: `[inputs, V]`, each (input, target) pair's count, divided by the size of the batch.
///
/// A pair that occurs a thousand times has the same loss each time. So this equals the usual
/// token-by-token cross-entropy, at one softmax for each distinct input.
pub fn cross_entropy(logits: &Tensor, shares: &Tensor) -> Result<Tensor> {
    let log_probabilities = log_softmax(logits, 1)?;
    (log_probabilities * shares)?.sum_all()?.neg()
}

/// Ranges of inputs that cover the batch. Small vocabularies need only one.
pub(super) fn tiles(batch: &Batch) -> Vec<Range<usize>> {
    let vocab_size = batch.pairs.vocab_size();
    let rows = TILE_CELLS.div_ceil(vocab_size);
    let tiles = (0..vocab_size).step_by(rows).map(|first| first..vocab_size.min(first + rows));
    tiles
        .filter(|inputs| batch.input_shares[inputs.clone()].iter().any(|&share| share > 0.0))
        .collect()
}

/// The backward pass of one term of the loss. Adds its gradients to `sums`, and gives its value.
pub(super) fn backward(term: &Tensor, weights: &Variables, sums: &mut Tensors) -> Result<f64> {
    let mut gradients = term.backward()?;
    for (&name, weight) in weights {
        let Some(gradient) = gradients.remove(weight) else { continue };
        let sum = sums.remove(name).map_or(Ok(gradient.clone()), |sum| sum + gradient)?;
        sums.insert(name, sum.detach());
    }
    term.to_dtype(DType::F64)?.to_scalar()
}

/// The same for each tensor's penalty.
pub(super) fn backward_penalties(
    parameters: &[Parameter],
    weights: &Variables,
    sums: &mut Tensors,
) -> Result<()> {
    parameters.iter().try_for_each(|Parameter { name, penalty, .. }| {
        backward(&penalty.on(&weights[name])?, weights, sums).map(drop)
    })
}
