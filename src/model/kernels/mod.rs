//! The models' losses and gradients, tuned for CPUs.
//!
//! | kernel | its plain twin |
//! | --- | --- |
//! | `cross_entropy.rs` | `model::loss::cross_entropy` |
//! | `sparse.rs` and `backward.rs`, which run `pairs.rs`, `cells.rs` and `factors.rs` | `model::sparse` |
//!
//! Vector instructions are chosen at run time. Work is divided by the data alone and summed in a
//! fixed order, so the result is the same at any number of threads.

mod backward;
mod cells;
mod cross_entropy;
mod factors;
mod pairs;
pub mod sparse;
pub mod storage;
pub mod vector;

pub(super) use cross_entropy::FusedCrossEntropy;
