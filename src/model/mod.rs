//! Weights to logits, logits to a loss, and the loss to gradients.
//!
//! Read [`loss`] and [`table`] first: together they are the textbook model. [`sparse`] scales it to
//! any vocabulary. Those three use ordinary candle operations and autograd, on any device. The
//! kernels compute the sparse model's gradients faster on a CPU, and a [`Predictor`] is a trained
//! model of any kind, frozen for evaluation.

pub(crate) mod kernels;
pub mod loss;
mod predictor;
pub mod sparse;
pub mod table;
mod weights;

use std::collections::BTreeMap;

use candle_core::{Device, Tensor, Var};

pub use predictor::Predictor;
pub use weights::{
    BIAS, INPUT_FACTORS, OUTPUT_FACTORS, PAIR_WEIGHTS, TABLE, check_size, shapes, starting_weights,
};

use crate::config::{DeviceKind, Penalties, TrainConfig};
use crate::dataset::Batch;
use crate::error::{Error, Result};

/// Weights, gradients or optimizer state, by name. The order is fixed, so files repeat exactly.
pub type Tensors = BTreeMap<&'static str, Tensor>;

/// The trainable weights, by name.
pub type Variables = BTreeMap<&'static str, Var>;

/// What one batch says about the weights.
pub struct Gradients {
    /// The batch's mean cross-entropy, without penalties.
    pub loss: f64,
    /// For each weight, the slope of that loss plus the penalties.
    pub tensors: Tensors,
}

/// A model in training.
pub struct Model {
    variables: Variables,
    penalties: Penalties,
    uses_kernels: bool,
}

impl Model {
    /// A model with these weights, on the device that `config` names.
    pub fn new(weights: &Tensors, config: &TrainConfig) -> Result<Self> {
        let device = device(config.device)?;
        let variable = |(&name, tensor): (_, &Tensor)| {
            Ok((name, Var::from_tensor(&tensor.to_device(&device)?)?))
        };
        Ok(Self {
            variables: weights.iter().map(variable).collect::<Result<_>>()?,
            penalties: config.penalties,
            uses_kernels: config.kernels && device.is_cpu(),
        })
    }

    /// The weights, for an optimizer to update in place.
    pub fn variables(&self) -> &Variables {
        &self.variables
    }

    /// The weights as they are now. These tensors share storage with the model, and change with it.
    pub fn weights(&self) -> Tensors {
        self.variables
            .iter()
            .map(|(&name, variable)| (name, variable.as_detached_tensor()))
            .collect()
    }

    /// A copy of the weights that later steps leave alone.
    pub fn snapshot(&self) -> Result<Tensors> {
        self.weights().into_iter().map(|(name, tensor)| Ok((name, tensor.copy()?))).collect()
    }

    /// The loss on `batch`, and its gradients.
    pub fn gradients(&self, batch: &Batch) -> Result<Gradients> {
        Ok(match self.variables.get(TABLE) {
            Some(weights) => table::gradients(weights, batch)?,
            None if self.uses_kernels => {
                kernels::sparse_gradients(&self.weights(), batch, self.penalties)?
            }
            None => sparse::gradients(&self.variables, batch, self.penalties)?,
        })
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
    Err(Error::Setting(format!(
        "train.device is \"cuda\", but {problem}, or set train.device = \"cpu\""
    )))
}

#[cfg(test)]
mod tests;
