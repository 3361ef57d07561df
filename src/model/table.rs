//! The textbook bigram model: a V x V table, whose row i holds the logits of the token after i.

use candle_core::{Context, Result, Var};

use super::loss::{tile_loss, tiles};
use super::{Gradients, TABLE, Tensors};
use crate::dataset::Batch;

/// The table's loss on `batch`, and its gradient, by autograd.
///
/// Rows do not affect each other, so a large table is taken a tile of rows at a time.
pub fn gradients(table: &Var, batch: &Batch) -> Result<Gradients> {
    let (mut total_loss, gradient) = (0.0, table.zeros_like()?);
    for inputs in tiles(batch) {
        // The whole forward pass: looking up a token's row gives its logits.
        let logits = Var::from_tensor(&table.narrow(0, inputs.start, inputs.len())?)?;
        let loss = tile_loss(&logits, batch, inputs.clone())?;

        // Each logit's slope is the share of the batch that the model expects of its pair, less
        // the share that the pair has.
        let slopes = loss.backward()?;
        gradient.slice_set(
            slopes.get(&logits).context("the loss depends on the logits")?,
            0,
            inputs.start,
        )?;
        total_loss += f64::from(loss.to_scalar::<f32>()?);
    }
    Ok(Gradients { loss: total_loss, tensors: Tensors::from([(TABLE, gradient)]) })
}
