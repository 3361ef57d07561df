//! How the learning rate falls.

use crate::config::{Schedule, TrainConfig};

/// The share of the full learning rate to use after `step` steps. It depends on nothing but the
/// step and the settings, so a run whose `train.steps` is raised goes on along the new schedule.
pub fn rate_factor(config: &TrainConfig, step: u64) -> f64 {
    let progress = step as f64 / config.steps as f64;
    let fallen = ((progress - config.hold) / (1.0 - config.hold)).max(0.0);
    match config.schedule {
        Schedule::Linear => 1.0 - fallen,
        Schedule::Cosine => (1.0 + (std::f64::consts::PI * fallen).cos()) / 2.0,
        Schedule::Constant => 1.0,
    }
}
