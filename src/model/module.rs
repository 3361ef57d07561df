//! Trains any candle `Module` that maps input IDs to logits, such as the table.

use std::ops::Range;
use std::sync::Arc;

use candle_core::{DType, Device, Module, Result, Tensor, Var, bail};

use super::background::at_least;
use super::kernels::FusedCrossEntropy;
use super::kernels::storage::values;
use super::loss::{Loss, Model, NO_GRADIENT, Predictions, cross_entropy};
use super::weights::Variables;
use crate::dataset::Batch;

/// The logits in a micro-batch. Autograd keeps about twenty temporaries of this size.
pub(super) const MICRO_BATCH_LOGITS: usize = 1 << 23;

/// Its probability is 0, and no sum with another logit overflows.
const LOWEST_FINITE_LOGIT: f32 = -1e30;

/// A candle `Module`, as a [`TrainingLoop`](crate::train::TrainingLoop) runs it.
pub struct ModuleModel<M> {
    pub(crate) module: M,
    device: Device,
    weight_count: usize,
    uses_kernels: bool,
}

impl<M> ModuleModel<M> {
    /// `module` must be built from `weights`, so that gradients reach them.
    pub(crate) fn new(module: M, weights: &Variables, uses_kernels: bool) -> Self {
        Self {
            module,
            device: weights.values().next().map_or(Device::Cpu, |first| first.device().clone()),
            weight_count: weights.values().map(|weight| weight.elem_count()).sum(),
            uses_kernels,
        }
    }

    /// The `inputs` that occur in `batch`. A module with at least V x V weights, such as a table,
    /// gets all of `inputs`: running them costs less than selecting some.
    fn ids(&self, batch: &Batch, inputs: Range<usize>) -> Vec<u32> {
        let runs_all = batch.pairs.vocab_size().pow(2) <= self.weight_count;
        let wanted = inputs.filter(|&input| runs_all || batch.input_shares[input] > 0.0);
        wanted.map(|input| input as u32).collect()
    }
}

impl<M: Module> Model for ModuleModel<M> {
    fn micro_batches(&self, batch: &Batch) -> Vec<Range<usize>> {
        // The fused loss has no temporaries, so it can take as many logits as there are weights.
        let most_logits = match self.uses_kernels {
            true => MICRO_BATCH_LOGITS.max(self.weight_count),
            false => MICRO_BATCH_LOGITS,
        };
        let vocab_size = batch.pairs.vocab_size();
        let range_of = |ids: &[u32]| ids[0] as usize..ids[ids.len() - 1] as usize + 1;
        let ids = self.ids(batch, 0..vocab_size);
        ids.chunks(most_logits.div_ceil(vocab_size)).map(range_of).collect()
    }

    fn forward(&self, batch: &Batch, inputs: Range<usize>) -> Result<Box<dyn Predictions>> {
        let inputs = self.ids(batch, inputs);
        let logits = self.module.forward(&Tensor::new(&*inputs, &self.device)?)?;
        let expected = [inputs.len(), batch.pairs.vocab_size()];
        if logits.dims() != expected {
            bail!("the model must give [inputs, V] = {expected:?} logits, not {:?}", logits.dims())
        }
        let values = logits.to_dtype(DType::F32)?.contiguous()?;
        Ok(Box::new(Logits { inputs, values, uses_kernels: self.uses_kernels }))
    }
}

/// A row of V logits for each of `inputs`.
pub(super) struct Logits {
    pub inputs: Vec<u32>,
    pub values: Tensor,
    pub uses_kernels: bool,
}

impl Predictions for Logits {
    fn cross_entropy(self: Box<Self>, batch: &Arc<Batch>) -> Result<Loss> {
        if self.uses_kernels && self.values.is_variable() {
            return self.loss_of_variable(batch);
        }
        let loss = if self.uses_kernels {
            self.values.apply_op1(FusedCrossEntropy::new(batch, self.inputs))?
        } else {
            let shares = batch.dense_rows(&self.inputs, self.values.device())?;
            // A model may mask a token with a logit of -inf, and -inf times a share of 0 is NaN.
            cross_entropy(&at_least(&self.values, LOWEST_FINITE_LOGIT)?, &shares)?
        };
        Ok(Loss::with_autograd(loss.to_scalar()?, loss))
    }
}

impl Logits {
    /// The loss of logits that are themselves a variable, as a whole table's are. The fused loss
    /// has their gradient, which autograd would add to a tensor of zeros: three more passes.
    fn loss_of_variable(self, batch: &Arc<Batch>) -> Result<Loss> {
        let logits = self.values;
        let (value, gradient) =
            FusedCrossEntropy::new(batch, self.inputs).loss_and_gradient(&values(&logits)?);
        let gradient = Tensor::from_vec(gradient, logits.shape(), logits.device())?;
        Ok(Loss::new(value, move |weights| {
            let gradient_of = |weight: &Var| match weight.id() == logits.id() {
                true => Ok(gradient.clone()),
                false => weight.zeros_like(),
            };
            if weights.values().all(|weight| weight.id() != logits.id()) {
                bail!("{NO_GRADIENT}")
            }
            weights.iter().map(|(name, weight)| Ok((name.clone(), gradient_of(weight)?))).collect()
        }))
    }
}
