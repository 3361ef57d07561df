//! Cross-entropy on counts, and the three passes of training: forward, loss and backward.

use std::ops::Range;
use std::sync::Arc;

use candle_core::{DType, Result, Tensor, bail};
use candle_nn::ops::log_softmax;

use super::weights::{Tensors, Variables};
use crate::dataset::Batch;

pub(super) const NO_GRADIENT: &str = "no gradient reaches the variables: build the model from them";

/// The mean of -ln p(target) over a batch.
///
/// - `logits`: `[inputs, V]`, a row of scores for each input token.
/// - `shares`: `[inputs, V]`, each (input, target) pair's count, divided by the size of the batch.
///
/// A pair that occurs a thousand times has the same loss each time. So this equals the usual
/// token-by-token cross-entropy, but needs only one softmax for each distinct input.
pub fn cross_entropy(logits: &Tensor, shares: &Tensor) -> Result<Tensor> {
    let log_probabilities = log_softmax(logits, 1)?;
    (log_probabilities * shares)?.to_dtype(DType::F64)?.sum_all()?.neg()
}

/// The same mean from the `log_probabilities` of the pairs themselves, each with its share.
pub(super) fn mean_loss(log_probabilities: &Tensor, shares: &[f32]) -> Result<Tensor> {
    let shares = Tensor::new(shares, log_probabilities.device())?.to_dtype(DType::F64)?;
    (log_probabilities * shares)?.sum_all()?.neg()
}

/// What the training loop needs of a model.
pub trait Model {
    /// Divides the inputs of `batch` into ranges of token IDs, each small enough for one forward
    /// pass to fit in memory. Their losses add up to the batch's, and so do their gradients.
    fn micro_batches(&self, batch: &Batch) -> Vec<Range<usize>>;

    /// The forward pass over one micro-batch.
    fn forward(&self, batch: &Batch, inputs: Range<usize>) -> Result<Box<dyn Predictions>>;
}

/// The output of a forward pass, such as a row of logits for each input of the micro-batch.
pub trait Predictions {
    /// The part of the mean loss of `batch` that comes from these inputs.
    fn cross_entropy(self: Box<Self>, batch: &Arc<Batch>) -> Result<Loss>;
}

type BackwardPass = dyn FnOnce(&Variables) -> Result<Tensors> + Send + Sync;

/// A micro-batch's loss, with what its backward pass needs.
pub struct Loss {
    pub value: f64,
    backward: Box<BackwardPass>,
}

impl Loss {
    /// A loss whose `backward` pass is written by hand.
    pub fn new(
        value: f64,
        backward: impl FnOnce(&Variables) -> Result<Tensors> + Send + Sync + 'static,
    ) -> Self {
        Self { value, backward: Box::new(backward) }
    }

    /// A loss that reports `value`, and whose gradients autograd computes from `objective`.
    pub fn with_autograd(value: f64, objective: Tensor) -> Self {
        Self::new(value, move |weights| {
            let mut found = objective.backward()?;
            if weights.values().all(|weight| found.get(weight).is_none()) {
                bail!("{NO_GRADIENT}")
            }
            let mut gradients = Tensors::new();
            for (name, weight) in weights {
                let gradient = found.remove(weight).map_or_else(|| weight.zeros_like(), Ok)?;
                gradients.insert(name.clone(), gradient.detach().contiguous()?);
            }
            Ok(gradients)
        })
    }

    /// The gradient of this loss with respect to each of the model's `weights`.
    pub fn backward(self, weights: &Variables) -> Result<Gradients> {
        Ok(Gradients { loss: self.value, tensors: (self.backward)(weights)? })
    }
}

/// A loss and its gradient for each tensor. The optimizer adds the gradients of the penalties.
#[derive(Default)]
pub struct Gradients {
    pub loss: f64,
    pub tensors: Tensors,
}

impl Gradients {
    /// Adds the loss and the gradients of one more micro-batch.
    pub fn accumulate(&mut self, more: Self) -> Result<()> {
        self.loss += more.loss;
        for (name, gradient) in more.tensors {
            let sum = match self.tensors.get(&name) {
                Some(so_far) => (so_far + gradient)?,
                None => gradient,
            };
            self.tensors.insert(name, sum);
        }
        Ok(())
    }
}
