//! The sparse models, tuned for CPUs. `model::sparse` and `model::classes` are their plain twins.
//!
//! A row's softmax has a *background*, exp of its logits without the pair weights, summed over all
//! targets, and a correction for each of the row's seen pairs. Each file uses only those above it:
//!
//! | file | job |
//! | --- | --- |
//! | `storage`, `vector` | tensors as slices, and arithmetic on vectors |
//! | `pairs` | the pass over seen pairs, for any background |
//! | `weighted_sums`, `low_rank` | the background of biases and low-rank factors |
//! | `sparse`, `frozen_sparse` | that model's gradients, and its logits once it is trained |
//! | `classes/` | the same for the background of classes |
//!
//! Vector instructions are chosen at run time. Work is divided by the data alone and summed in a
//! fixed order, so the result is the same at any number of threads.

mod classes;
mod frozen_sparse;
mod low_rank;
mod pairs;
mod sparse;
pub mod storage;
mod vector;
mod weighted_sums;

pub(super) use classes::{ClassKernel, FrozenClasses};
pub(super) use frozen_sparse::FrozenSparse;
pub(super) use sparse::sparse_gradients;
pub(super) use vector::log_sum_exp;
