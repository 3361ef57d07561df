//! The sparse model's background in ordinary candle operations. `sparse.rs` defines it.

use candle_core::{DType, Result, Tensor};

use super::mixture::{LOWEST_FACTOR, LOWEST_TOKEN, WIDTH};
use super::rows::RowMap;
use super::weights::*;

/// The plain twin of [`Mixture`](super::mixture::Mixture), which says how A, B and w are scaled.
pub(super) struct Background {
    /// `[V]`: each token's row of factors.
    pub row_of: Tensor,
    /// `[rows, classes]`: A.
    pub input_factors: Tensor,
    /// `[rows, classes]`: B.
    pub target_factors: Tensor,
    /// `[V]`: w.
    pub token_weights: Tensor,
    /// `[rows]`: the sum of w over each row's tokens.
    pub row_masses: Tensor,
}

impl Background {
    pub fn new(weights: &Variables, rows: &RowMap) -> Result<Self> {
        let device = weights[BIAS].device();
        let row_of = Tensor::new(&*rows.row_of, device)?;
        let e =
            log_factors(weights, rows, [INPUT_FACTORS, UNSEEN_INPUT_FACTORS, INPUT_PROJECTION])?;
        let u =
            log_factors(weights, rows, [TARGET_FACTORS, UNSEEN_TARGET_FACTORS, TARGET_PROJECTION])?;
        let (input_factors, _) = exp_below_highest(&e, LOWEST_FACTOR)?;
        let (target_factors, highest_u) = exp_below_highest(&u, LOWEST_FACTOR)?;

        // Scaling B subtracted each row's highest u. Adding it to the bias keeps the logits.
        let mut row_biases = highest_u.squeeze(1)?;
        if let Some(band_biases) = weights.get(BAND_BIASES) {
            let by_row = band_biases.pad_with_zeros(0, rows.unseen_rows().start, 0)?;
            row_biases = (row_biases + by_row.to_dtype(DType::F64)?)?;
        }
        let biases =
            (weights[BIAS].to_dtype(DType::F64)? + row_biases.index_select(&row_of, 0)?)?;
        let (token_weights, _) = exp_below_highest(&biases, LOWEST_TOKEN)?;
        let zeros = Tensor::zeros(rows.len(), DType::F64, device)?;
        let row_masses = zeros.index_add(&row_of, &token_weights, 0)?;
        Ok(Self { row_of, input_factors, target_factors, token_weights, row_masses })
    }

    /// `w[j] x A[i] . B[j]`, for each input i and its target j.
    pub fn of_pairs(&self, inputs: &Tensor, targets: &Tensor) -> Result<Tensor> {
        let a = self.input_factors.index_select(&self.row_of.index_select(inputs, 0)?, 0)?;
        let b = self.target_factors.index_select(&self.row_of.index_select(targets, 0)?, 0)?;
        (a * b)?.sum(1)? * self.token_weights.index_select(targets, 0)?
    }

    /// `[classes]`: C.
    pub fn class_sums(&self) -> Result<Tensor> {
        self.target_factors.broadcast_mul(&self.row_masses.unsqueeze(1)?)?.sum(0)
    }

    /// `A[i] . C`, for each token i.
    pub fn of_all_targets(&self) -> Result<Tensor> {
        self.input_factors.broadcast_mul(&self.class_sums()?)?.sum(1)?.index_select(&self.row_of, 0)
    }
}

/// `[rows, classes]`: e = E + x P, or u = U + x Q. The names are those of the common tokens' own
/// factors, of the unseen tokens', and of the projection.
fn log_factors(
    weights: &Variables,
    rows: &RowMap,
    [common, unseen, projection]: [&str; 3],
) -> Result<Tensor> {
    let device = weights[BIAS].device();
    let Some(embeddings) = weights.get(EMBEDDINGS) else {
        return Tensor::zeros((1, 1), DType::F64, device);
    };
    // The index past the last embedding means "no embedding", so it picks a row of zeros.
    let picks = Tensor::new(rows.embeddings_of.as_flattened(), device)?;
    let picked = embeddings.pad_with_zeros(0, 0, 1)?.index_select(&picks, 0)?;
    let x = picked.reshape((rows.len(), (), WIDTH))?.sum(1)?;
    let bands = rows.unseen_rows();
    let common = weights[common].pad_with_zeros(0, 0, bands.start - rows.with_factors())?;
    let unseen = weights[unseen].broadcast_as((bands.len(), common.dim(1)?))?.contiguous()?;
    let own = Tensor::cat(&[common, unseen], 0)?;
    (own + x.matmul(&weights[projection])?)?.to_dtype(DType::F64)
}

/// exp(value - highest) along the last dimension, and those highest values.
fn exp_below_highest(values: &Tensor, lowest: f32) -> Result<(Tensor, Tensor)> {
    let highest = values.max_keepdim(values.rank() - 1)?.detach();
    Ok((clamped(&values.broadcast_sub(&highest)?, lowest, 0.0)?.exp()?, highest))
}

/// Clamps `values`, but passes the gradient straight through, so that a weight beyond a bound can
/// come back.
pub(super) fn clamped(values: &Tensor, lowest: f32, highest: f32) -> Result<Tensor> {
    let within = at_least(values, lowest)?.broadcast_minimum(&scalar_like(values, highest)?)?;
    values + (within - values)?.detach()
}

/// `Tensor::maximum`, which is generic: calling it compiles its loops for every type in this crate.
pub(super) fn at_least(values: &Tensor, lowest: f32) -> Result<Tensor> {
    values.broadcast_maximum(&scalar_like(values, lowest)?)
}

fn scalar_like(values: &Tensor, scalar: f32) -> Result<Tensor> {
    Tensor::new(scalar, values.device())?.to_dtype(values.dtype())
}
