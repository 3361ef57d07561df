//! The state of training.

use super::history::History;
use crate::model::weights::Tensors;
use crate::run::snapshots::Snapshots;

/// All that a trainer needs to go on exactly as if it had never stopped.
pub struct State {
    pub(crate) step: u64,
    pub(crate) weights: Tensors,
    pub(crate) optimizer: Tensors,
    pub(crate) history: History,
    pub(crate) best_weights: Tensors,
    pub(crate) snapshots: Snapshots,
}
