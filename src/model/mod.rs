//! Weights to logits, logits to a loss, and the loss to gradients.
//!
//! Read `loss.rs` and `table.rs` first: together they are `examples/textbook.rs`, on counts.
//! `sparse.rs` scales that to any vocabulary, and `classes/` is the default model. Those use
//! ordinary candle operations and autograd, on any device, and `kernels/` computes the same
//! gradients faster on a CPU. A [`Predictor`] is a trained model of any kind, frozen for evaluation.

mod back_off;
mod classes;
mod draw;
pub(crate) mod kernels;
mod loss;
mod parameter;
mod predictor;
mod sparse;
mod table;

use std::collections::BTreeMap;
use std::sync::Arc;

use candle_core::{Device, Tensor, Var};

pub use back_off::BackOff;
pub use draw::Drawer;
pub use parameter::Parameter;
pub use predictor::Predictor;

use crate::config::{Config, DeviceKind, ModelConfig, ModelKind};
use crate::dataset::{Batch, PairCounts};
use crate::display::{grouped, size};
use crate::error::{Error, Result};

const LARGEST_TABLE: usize = 16_384;
/// The limit on V x rank.
const MOST_FACTORS: usize = 50_000_000;
/// The limit on V x classes. Training holds three f32s for each.
const MOST_MEMBERSHIPS: usize = 500_000_000;
/// A weight, its gradient and Adam's two running means, in f32.
const BYTES_IN_TRAINING: u64 = 16;

/// Weights, gradients or optimizer state, by name. The order is fixed, so files repeat exactly.
pub type Tensors = BTreeMap<&'static str, Tensor>;

/// The trainable weights, by name.
pub type Variables = BTreeMap<&'static str, Var>;

/// Gives a token as tokenizer.json spells it.
pub type Spelling<'a> = &'a (dyn Fn(u32) -> String + Sync);

/// What one batch says about the weights.
pub struct Gradients {
    /// The batch's mean cross-entropy, without penalties.
    pub loss: f64,
    /// For each weight, the gradient of that loss plus the penalties.
    pub tensors: Tensors,
}

/// One kind of model, for one set of training pairs. It holds no weights.
pub trait Model: Send + Sync {
    /// Its tensors.
    fn parameters(&self) -> &[Parameter];

    /// Weights that make a row's logits equal, so that the first loss is ln V.
    fn starting_weights(&self, seed: u64) -> Result<Tensors> {
        parameter::starting_weights(self.parameters(), seed)
    }

    /// The forward and the backward pass. The next call may overwrite the result.
    fn gradients(&mut self, weights: &Variables, batch: &Batch) -> Result<Gradients>;

    /// A copy of `weights` that gives probabilities.
    fn freeze(&self, weights: &Tensors) -> Result<Predictor>;
}

/// The model that `config` describes.
pub fn new(config: &Config, pairs: &Arc<PairCounts>, spelling: Spelling) -> Box<dyn Model> {
    match config.model.kind {
        ModelKind::Table => Box::new(table::Table::new(config, pairs)),
        ModelKind::Sparse if config.model.classes > 0 => {
            Box::new(classes::Classes::new(config, pairs, spelling))
        }
        ModelKind::Sparse => Box::new(sparse::Sparse::new(config, pairs)),
    }
}

/// Refuses a model that is past its limit, before any of it is allocated.
pub fn check_size(config: &ModelConfig, vocab_size: usize) -> Result<()> {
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
        ModelKind::Sparse if vocab_size * config.classes > MOST_MEMBERSHIPS => format!(
            "{} classes for V = {} are past the limit of V x classes = {}: set model.classes to {} \
             or less",
            config.classes,
            grouped(tokens),
            grouped(MOST_MEMBERSHIPS as u64),
            MOST_MEMBERSHIPS / vocab_size,
        ),
        _ => return Ok(()),
    };
    Err(Error::TooLarge(problem))
}

/// Roughly how long a step takes on this many cores, if it visits every pair of tokens.
pub fn seconds_for_a_dense_step(config: &Config, pairs: &PairCounts, cores: usize) -> Option<f64> {
    let (inputs, vocab_size) = (pairs.inputs().count() as f64, pairs.vocab_size() as f64);
    // Seconds for each logit, on the machine of docs/benchmarks.md.
    match (config.model.kind, config.model.rank) {
        _ if config.train.device != DeviceKind::Cpu => None,
        (ModelKind::Sparse, 0) => None,
        (ModelKind::Sparse, rank) if config.train.kernels => {
            Some(inputs * inputs * 1e-10 * (rank + 6) as f64 / cores as f64)
        }
        _ => Some(inputs * vocab_size * 3e-8),
    }
}

/// Opens a device, or says why this build or this machine cannot.
pub fn device(kind: DeviceKind) -> Result<Device> {
    let problem = match kind {
        DeviceKind::Cpu => return Ok(Device::Cpu),
        DeviceKind::Cuda if !cfg!(feature = "cuda") => {
            "this program was built without it: build with `--features cuda`".to_owned()
        }
        DeviceKind::Cuda => match Device::new_cuda(0) {
            Ok(device) => return Ok(device),
            Err(reason) => format!("no GPU could be opened ({reason}): check the driver"),
        },
    };
    Err(Error::setting("train.device", format!("is \"cuda\", but {problem}, or set it to \"cpu\"")))
}

/// Copies of `weights` on `device`, to train.
pub fn variables(weights: &Tensors, device: &Device) -> Result<Variables> {
    let variable =
        |(&name, tensor): (_, &Tensor)| Ok((name, Var::from_tensor(&tensor.to_device(device)?)?));
    weights.iter().map(variable).collect()
}

/// The tensors of `variables`. They share its storage, and so change with it.
pub fn tensors(variables: &Variables) -> Tensors {
    variables.iter().map(|(&name, variable)| (name, variable.as_detached_tensor())).collect()
}

/// A tensor's values, from any device.
fn to_vec(tensor: &Tensor) -> candle_core::Result<Vec<f32>> {
    tensor.flatten_all()?.to_vec1()
}

#[cfg(test)]
mod tests;
