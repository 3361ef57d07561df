//! Weights to logits, logits to a loss, and the loss to gradients.
//!
//! Read `loss.rs` and `table.rs` first: together they are `examples/textbook.rs`, on counts.
//! `sparse.rs` is the default model, which scales that to any vocabulary. Those use ordinary candle
//! operations and autograd, on any device, and `kernels/` computes the same gradients faster on a
//! CPU. A [`Predictor`] is a trained model of any kind, frozen for evaluation.

mod back_off;
mod draw;
pub(crate) mod kernels;
mod kinds;
mod loss;
mod mixture;
mod predictor;
mod rank;
mod resources;
mod rows;
mod sparse;
mod table;
pub mod weights;

pub use back_off::BackOff;
pub use draw::{Drawer, Lottery};
pub use kinds::new;
pub use loss::{Gradients, Model};
pub use predictor::Predictor;
pub use resources::{check_size, device, seconds_for_a_step};
pub use rows::RowMap;

#[cfg(test)]
mod tests;
