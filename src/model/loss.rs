//! Cross-entropy, weighted by counts, and what every model must do with it.

use std::ops::Range;
use std::sync::Arc;

use candle_core::{DType, Result, Tensor};
use candle_nn::ops::log_softmax;

use super::predictor::Predictor;
use super::weights::{Parameter, Tensors, Variables};
use crate::dataset::Batch;

/// Autograd keeps many temporaries the size of the logits, so logits come in tiles of this size.
pub(super) const TILE_LOGITS: usize = 1 << 23;

/// One kind of model, for one set of training pairs.
pub trait Model: Send + Sync {
    /// Its tensors.
    fn parameters(&self) -> Vec<Parameter>;

    /// The forward and the backward pass. The next call may overwrite the result.
    fn gradients(&mut self, weights: &Variables, batch: &Arc<Batch>) -> Result<Gradients>;

    /// A copy of `weights` that gives probabilities.
    fn freeze(&self, weights: &Tensors) -> Result<Predictor>;
}

/// What one batch says about the weights. Penalties are the optimizer's to add.
#[derive(Default)]
pub struct Gradients {
    /// The batch's mean cross-entropy.
    pub loss: f64,
    /// The gradient of each tensor.
    pub tensors: Tensors,
}

impl Gradients {
    /// Runs the backward pass of `objective`, and adds its gradients to these.
    pub(super) fn backward(&mut self, objective: &Tensor, weights: &Variables) -> Result<()> {
        let mut found = objective.backward()?;
        for (&name, weight) in weights {
            let gradient = found.remove(weight).map_or_else(|| weight.zeros_like(), Ok)?;
            let sum = match self.tensors.get(name) {
                Some(so_far) => (so_far + gradient)?,
                None => gradient,
            };
            self.tensors.insert(name, sum.detach());
        }
        Ok(())
    }
}

/// The mean of -ln p(target) over a batch.
///
/// - `logits`: `[inputs, V]`, a row of scores for each input token.
/// - `shares`: `[inputs, V]`, each (input, target) pair's count, divided by the size of the batch.
///
/// A pair that occurs a thousand times has the same loss each time. So this equals the usual
/// token-by-token cross-entropy, at one softmax for each distinct input.
pub fn cross_entropy(logits: &Tensor, shares: &Tensor) -> Result<Tensor> {
    let log_probabilities = log_softmax(logits, 1)?;
    (log_probabilities * shares)?.to_dtype(DType::F64)?.sum_all()?.neg()
}

/// The gradients of a model that gives whole rows of `logits`, a tile of inputs at a time.
pub(super) fn gradients_by_tile(
    weights: &Variables,
    batch: &Batch,
    logits: impl Fn(Range<usize>) -> Result<Tensor>,
) -> Result<Gradients> {
    let vocab_size = batch.pairs.vocab_size();
    let rows_in_a_tile = TILE_LOGITS.div_ceil(vocab_size);
    let mut gradients = Gradients::default();
    for first in (0..vocab_size).step_by(rows_in_a_tile) {
        let inputs = first..vocab_size.min(first + rows_in_a_tile);
        let logits = logits(inputs.clone())?;
        let loss = cross_entropy(&logits, &batch.dense_rows(inputs, logits.device())?)?;
        gradients.loss += loss.to_scalar::<f64>()?;
        gradients.backward(&loss, weights)?;
    }
    Ok(gradients)
}
