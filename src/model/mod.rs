//! From weights to predictions, from predictions to a loss, and from the loss to gradients.
//!
//! | read | for |
//! | --- | --- |
//! | `loss.rs` | cross-entropy on counts, and the three passes that every model has |
//! | `table.rs`, `module.rs` | the textbook model, and how it or any other candle `Module` is run |
//! | `sparse.rs`, `background.rs` | the default model, which scales to any vocabulary |
//! | `prior.rs`, `unseen.rs` | what that model expects of new text, beyond its training pairs |
//! | `kneser_ney.rs` | its weights without classes, from a formula and not from steps |
//! | `uniform.rs` | no weights at all, for a run that only counts |
//! | `kernels/`, `mixture.rs`, `row_factors.rs` | the same losses and gradients, faster on a CPU |
//! | `predictor.rs` | a trained model of any kind, frozen for scoring and sampling |
//! | `draw.rs`, `tempered.rs`, `likeliest.rs` | choosing tokens from it, however large V is |

mod architecture;
mod back_off;
mod background;
mod draw;
pub(crate) mod kernels;
mod kneser_ney;
mod likeliest;
mod loss;
mod mixture;
mod module;
mod predictor;
mod prior;
mod rank;
mod resources;
mod row_factors;
mod rows;
mod sparse;
mod sparse_weights;
mod table;
mod tempered;
mod uniform;
mod unseen;
pub mod weights;

pub use architecture::{Architecture, BuiltInModel, architecture};
pub use back_off::BackOff;
pub use draw::{Drawer, Lottery};
pub use loss::{Gradients, Loss, Model};
pub use module::ModuleModel;
pub use predictor::Predictor;
pub use resources::{check_size, device, seconds_for_a_step};
pub use rows::RowMap;
pub use tempered::TemperedDrawer;

#[cfg(test)]
mod tests;
