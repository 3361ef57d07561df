//! Gradients to steps: SGD and Adam, with state that can be saved.
//!
//! `candle_nn::AdamW` hides its running means, so a run that used it could not resume exactly.

mod kernel;
mod schedule;

use candle_core::{DType, Tensor, Var};

use schedule::rate_factor;

use crate::config::{OptimizerKind, TrainConfig};
use crate::error::Result;
use crate::model::{Parameter, Tensors, Variables};

/// Far below the usual 1e-8: in a large corpus, a rare pair's whole gradient is smaller than that.
const EPSILON: f64 = 1e-14;

/// An update rule and its state.
pub struct Optimizer {
    config: TrainConfig,
    /// For each weight tensor, its running means, stacked: one for SGD, two for Adam.
    state: Tensors,
}

/// The numbers of one Adam step.
#[derive(Clone, Copy)]
struct AdamStep {
    rate: f64,
    beta1: f64,
    beta2: f64,
    /// The running means start at zero, and these undo that bias.
    mean_correction: f64,
    square_correction: f64,
}

impl Optimizer {
    /// An optimizer for `variables`, with the `saved` state of an earlier one. If that is empty, it
    /// starts from zero.
    pub fn new(config: &TrainConfig, variables: &Variables, saved: Tensors) -> Result<Self> {
        let mut state = Tensors::new();
        for (&name, variable) in variables {
            let shape = Self::state_shape(config.optimizer, variable.dims());
            let means = match saved.get(name) {
                Some(means) => means.to_device(variable.device())?.reshape(shape)?,
                None => Tensor::zeros(shape, DType::F32, variable.device())?,
            };
            state.insert(name, means);
        }
        Ok(Self { config: config.clone(), state })
    }

    /// The shape of the state for weights of this shape.
    pub fn state_shape(kind: OptimizerKind, weights: &[usize]) -> Vec<usize> {
        let means = if kind == OptimizerKind::Adam { 2 } else { 1 };
        [&[means], weights].concat()
    }

    /// All that is needed, beside the step, to go on exactly.
    pub fn state(&self) -> &Tensors {
        &self.state
    }

    /// Moves `variables` against `gradients`. `step` is the number of steps already taken.
    pub fn step(
        &mut self,
        step: u64,
        parameters: &[Parameter],
        variables: &Variables,
        gradients: &Tensors,
    ) -> Result<()> {
        let config = &self.config;
        for Parameter { name, learning_rate, .. } in parameters {
            let (weights, gradient) = (&variables[name], &gradients[name]);
            let state = self.state.get_mut(name).expect("each variable has its state");
            let rate = rate_factor(config, step) * learning_rate;
            let correction = |beta: f64| 1.0 / (1.0 - beta.powf((step + 1) as f64));
            let (beta1, beta2) = (config.momentum, config.beta2);
            let numbers = AdamStep {
                rate,
                beta1,
                beta2,
                mean_correction: correction(beta1),
                square_correction: correction(beta2),
            };
            match config.optimizer {
                OptimizerKind::Sgd => {
                    *state = sgd(weights, gradient, state, rate, config.momentum)?
                }
                OptimizerKind::Adam if config.uses_kernels() => {
                    kernel::adam(weights, gradient, state, numbers)?
                }
                OptimizerKind::Adam => *state = adam(weights, gradient, state, numbers)?,
            }
        }
        Ok(())
    }
}

/// Steps along the velocity: the sum of past gradients, each faded by `momentum` a step.
fn sgd(
    weights: &Var,
    gradient: &Tensor,
    state: &Tensor,
    rate: f64,
    momentum: f64,
) -> candle_core::Result<Tensor> {
    let velocity = ((state.get(0)? * momentum)? + gradient.detach())?;
    weights.set(&weights.sub(&(&velocity * rate)?)?)?;
    velocity.unsqueeze(0)
}

/// Steps along the mean gradient, in units of its usual size (Kingma and Ba, 2015, algorithm 1).
/// So a rare pair, whose gradient is tiny, learns as fast as a common one.
fn adam(
    weights: &Var,
    gradient: &Tensor,
    state: &Tensor,
    step: AdamStep,
) -> candle_core::Result<Tensor> {
    let gradient = gradient.detach();
    let mean = ((state.get(0)? * step.beta1)? + (&gradient * (1.0 - step.beta1))?)?;
    let square = ((state.get(1)? * step.beta2)? + (gradient.sqr()? * (1.0 - step.beta2))?)?;
    let size = ((&square * step.square_correction)?.sqrt()? + EPSILON)?;
    let movement = ((&mean * (step.rate * step.mean_correction))? / size)?;
    weights.set(&weights.sub(&movement)?)?;
    Tensor::stack(&[mean, square], 0)
}

#[cfg(test)]
mod tests;
