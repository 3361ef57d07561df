//! Which rule moves which tensor, and the state that the rules keep.

use candle_core::{DType, Result, Tensor, Var};

use super::kernels;
use super::rules::Update;
use crate::config::{OptimizerKind, Schedule, TrainConfig};
use crate::dataset::{Batch, PairCounts};
use crate::model::weights::{BIAS, PAIR_WEIGHTS, Parameter, Tensors, Variables};

/// The update rules of a model's tensors, and their state.
pub struct Optimizer {
    config: TrainConfig,
    parameters: Vec<Parameter>,
    /// For each tensor, its running means, stacked.
    state: Tensors,
}

fn rule_for(kind: OptimizerKind, parameter: &Parameter) -> OptimizerKind {
    match kind {
        OptimizerKind::Newton if parameter.name != PAIR_WEIGHTS => OptimizerKind::Adam,
        _ => kind,
    }
}

impl Optimizer {
    /// An optimizer whose running means are zero.
    pub fn new(
        config: &TrainConfig,
        parameters: Vec<Parameter>,
        variables: &Variables,
    ) -> Result<Self> {
        let mut state = Tensors::new();
        for parameter in &parameters {
            let running_means = match rule_for(config.optimizer, parameter) {
                OptimizerKind::Newton => 0,
                OptimizerKind::Sgd => 1,
                OptimizerKind::Adam => 2,
            };
            let shape = [&[running_means], &*parameter.shape].concat();
            let device = variables[&parameter.name].device();
            state.insert(parameter.name.clone(), Tensor::zeros(shape, DType::F32, device)?);
        }
        Ok(Self { config: config.clone(), parameters, state })
    }

    /// Adopts the `saved` state of a like optimizer. Running means that `saved` lacks become zero.
    pub fn restore(&mut self, saved: &Tensors) -> Result<()> {
        for (name, means) in &mut self.state {
            *means = match saved.get(name) {
                Some(saved) => saved.to_device(means.device())?,
                None => means.zeros_like()?,
            };
        }
        Ok(())
    }

    /// The running means. With the step number, they are all that an exact resume needs.
    pub fn state(&self) -> &Tensors {
        &self.state
    }

    /// Moves `variables` against the `gradients` of `batch`. `step` counts the steps already taken.
    pub fn update(
        &mut self,
        step: u64,
        variables: &Variables,
        gradients: Tensors,
        batch: &Batch,
    ) -> Result<()> {
        let config = &self.config;
        let is_newton = config.optimizer == OptimizerKind::Newton;
        if is_newton && step == 0 {
            return move_to_unigram(&variables[BIAS], &batch.pairs);
        }
        // Adam takes no part in the first step of Newton's method, so it counts one step fewer.
        let adam_steps = step + u64::from(!is_newton);
        let correction = |beta: f64| 1.0 / (1.0 - beta.powf(adam_steps as f64));
        for parameter in &self.parameters {
            let weights = &variables[&parameter.name];
            let gradient = &gradients[&parameter.name];
            let state = self.state.get_mut(&parameter.name).expect("each tensor has its state");
            let rule = rule_for(config.optimizer, parameter);
            // More than a whole Newton step would overshoot.
            let highest_rate = if rule == OptimizerKind::Newton { 1.0 } else { f64::MAX };
            let update = Update {
                rate: rate_factor(config, step) * parameter.learning_rate.min(highest_rate),
                beta1: config.momentum,
                beta2: config.beta2,
                mean_correction: correction(config.momentum),
                square_correction: correction(config.beta2),
                squares: parameter.squares / batch.pairs.total() as f64,
                discount: parameter.discount / batch.pairs.total() as f64,
                smoothing: parameter.smoothing,
                damping: config.damping,
            };
            match (rule, config.uses_kernels()) {
                (OptimizerKind::Sgd, true) => kernels::sgd(update, weights, gradient, state),
                (OptimizerKind::Sgd, false) => update.sgd(weights, gradient, state),
                (OptimizerKind::Adam, true) => kernels::adam(update, weights, gradient, state),
                (OptimizerKind::Adam, false) => update.adam(weights, gradient, state),
                (OptimizerKind::Newton, true) => kernels::newton(update, weights, gradient, batch),
                (OptimizerKind::Newton, false) => update.newton(weights, gradient, batch),
            }?;
        }
        Ok(())
    }
}

/// The fraction of the full learning rate to use after `step` steps. It depends only on the step
/// and the settings, so a run whose `train.steps` is raised continues on the new schedule.
pub(super) fn rate_factor(config: &TrainConfig, step: u64) -> f64 {
    let progress = step as f64 / config.steps as f64;
    let fallen = ((progress - config.hold) / (1.0 - config.hold)).max(0.0);
    match config.schedule {
        Schedule::Linear => 1.0 - fallen,
        Schedule::Cosine => (1.0 + (std::f64::consts::PI * fallen).cos()) / 2.0,
        Schedule::Constant => 1.0,
    }
}

/// Sets the biases to the unigram model: ln of each target's count, minus the mean of those logs.
/// From zero, that is one step of iterative scaling, and it saves Adam a dozen steps.
fn move_to_unigram(bias: &Var, pairs: &PairCounts) -> Result<()> {
    // Half a count keeps a token that training never saw possible.
    let mut logs =
        Vec::from_iter(pairs.target_totals().into_iter().map(|total| (total as f32 + 0.5).ln()));
    let mean = logs.iter().copied().map(f64::from).sum::<f64>() / logs.len() as f64;
    logs.iter_mut().for_each(|log| *log -= mean as f32);
    bias.set(&Tensor::new(logs, bias.device())?)
}
