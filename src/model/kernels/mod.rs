//! The models' losses and gradients, tuned for CPUs.
//!
//! | kernel | its plain twin |
//! | --- | --- |
//! | `cross_entropy.rs` | `model::loss::cross_entropy` |
//! | `sparse.rs`, `backward.rs`, `pairs.rs`, `cells.rs`, `factors.rs` | `model::sparse` |
//! | `prior.rs` | `model::prior` |
//! | `ragged.rs`, `scatter.rs` | the loops in their tests |
//!
//! The work is divided into these units:
//!
//! - A *micro-batch* is the part of a batch that one forward pass takes: a range of input tokens.
//! - A *row* is one factor for each class. Rare tokens share rows: see `RowMap`. But a row of
//!   logits, or of `PairCounts`, is all that follows one input token.
//! - A *cell* is an (input row, target row) that has at least one training pair.
//! - A *tile* is 32 classes of a row, the unit of vector arithmetic.
//! - A *task* is the part of a pass that one thread takes at a time.
//! - A *block* is a part of a task's pairs that fits in a core's first-level cache.
//!
//! Vector instructions are chosen at run time. Each sum is added up in an order that the data alone
//! decides, so the result is the same at any number of threads.

mod backward;
mod cells;
mod cross_entropy;
mod factors;
mod pairs;
mod prior;
pub mod ragged;
mod scatter;
pub mod sparse;
pub mod storage;
pub mod vector;

pub(super) use cross_entropy::FusedCrossEntropy;
