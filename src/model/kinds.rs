//! Which model a config describes.

use std::sync::Arc;

use super::loss::Model;
use super::rank::RankModel;
use super::rows::RowMap;
use super::sparse::SparseModel;
use super::table::TableModel;
use crate::config::{Config, ModelKind};
use crate::dataset::PairCounts;

/// The model for the training `pairs`. It holds no weights, and is cheap to make.
pub fn new(config: &Config, pairs: &Arc<PairCounts>, rows: &Arc<RowMap>) -> Box<dyn Model> {
    let config = config.clone();
    let pairs = pairs.clone();
    match (config.model.kind, config.model.rank) {
        (ModelKind::Table, _) => Box::new(TableModel { config, pairs }),
        (ModelKind::Sparse, Some(rank)) => Box::new(RankModel { config, pairs, rank }),
        (ModelKind::Sparse, None) => {
            Box::new(SparseModel { config, pairs, rows: rows.clone(), kernel: None })
        }
    }
}
