//! The architecture of a built-in model: all of the model but its weights.

use std::sync::Arc;

use candle_core::Result;

use super::kneser_ney::KneserNeyArchitecture;
use super::loss::Model;
use super::predictor::Predictor;
use super::rank::RankArchitecture;
use super::rows::RowMap;
use super::sparse_weights::SparseArchitecture;
use super::table::TableArchitecture;
use super::uniform::UniformArchitecture;
use super::weights::{Parameter, Tensors, Variables, starting_weights};
use crate::config::{Config, ModelKind};
use crate::dataset::PairCounts;

/// Unlike a caller's own model, a built-in one can always be shared between threads.
pub type BuiltInModel = dyn Model + Send + Sync;

/// One kind of model, sized for one set of training pairs. It is cheap to make.
pub trait Architecture: Send + Sync {
    /// The model's trainable tensors.
    fn parameters(&self) -> Vec<Parameter>;

    /// The weights at step 0.
    fn starting_weights(&self, seed: u64) -> Result<Tensors> {
        starting_weights(&self.parameters(), seed)
    }

    /// The model that reads these `weights`, for training.
    fn model(&self, weights: &Variables) -> Box<BuiltInModel>;

    /// A predictor, which computes probabilities in f64. `weights` must not change while it lives.
    fn freeze(&self, weights: &Tensors) -> Result<Predictor>;
}

/// The architecture that `config` describes.
pub fn architecture(
    config: &Config,
    pairs: &Arc<PairCounts>,
    rows: &Arc<RowMap>,
) -> Box<dyn Architecture> {
    let config = config.clone();
    let pairs = pairs.clone();
    let rows = rows.clone();
    match (config.model.kind, config.model.rank) {
        _ if config.only_counts() => Box::new(UniformArchitecture { pairs }),
        (ModelKind::Table, _) => Box::new(TableArchitecture { config, pairs }),
        (ModelKind::Sparse, None) => Box::new(SparseArchitecture { config, pairs, rows }),
        (ModelKind::KneserNey, _) => {
            Box::new(KneserNeyArchitecture(SparseArchitecture { config, pairs, rows }))
        }
        (ModelKind::Sparse, Some(rank)) => Box::new(RankArchitecture { config, pairs, rank }),
    }
}
