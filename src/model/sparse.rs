//! The default model, in ordinary candle operations.
//!
//! A token picks a class, the class picks the next token (Saul and Pereira, 1997), and a pair
//! weight `s` corrects each pair that training saw:
//!
//! ```text
//! logit(j | i) = b[j] + s[i, j] + ln sum over k of exp(e[i, k] + u[j, k])
//! e = E + x P,   u = U + x Q
//! ```
//!
//! b is the bias. E and U are a token's own factors, and P and Q are projections. x is the sum of
//! the embeddings of a token's row: see [`RowMap`]. Tokens that training never saw have no
//! embeddings. They share one E and one U, and each band of their IDs adds its own bias to b.
//! Without classes, e and u are a single zero.
//!
//! A pair's *background* is exp(logit) without `s`. With A = exp(e), B = exp(u) and w = exp(b), it
//! is `w[j] x A[i] . B[j]`. Its sum over all targets is `A[i] . C`, where C, the sum of
//! `w[j] x B[j]`, is the same for every input. So the softmax need not visit V x V pairs.

use std::ops::Range;
use std::sync::Arc;

use candle_core::{DType, Result, Tensor};

use super::loss::{Loss, Model, Predictions};
use super::mixture::{LOWEST_FACTOR, LOWEST_TOKEN, WIDEST_PAIR_WEIGHT, WIDTH};
use super::prior::Prior;
use super::rows::RowMap;
use super::weights::*;
use crate::dataset::Batch;

/// The pairs in a micro-batch. Autograd keeps several temporaries of pairs x classes values.
pub(super) const MICRO_BATCH_PAIRS: usize = 1 << 18;

pub(super) struct SparseModel {
    pub weights: Variables,
    pub rows: Arc<RowMap>,
    /// Only a model with classes has one.
    pub prior: Option<Prior>,
}

/// Returns ln p of each seen pair, and each token's softmax denominator. `inputs`, `targets` and
/// `pair_weights` have an entry for each pair, and must include every seen pair of those inputs.
///
/// The sums are in f64, because subtracting the seen pairs can cancel nearly all of a normalizer.
fn log_probabilities(
    background: &Background,
    inputs: &Tensor,
    targets: &Tensor,
    pair_weights: &Tensor,
) -> Result<(Tensor, Tensor)> {
    let backgrounds = background.of_pairs(inputs, targets)?;
    let gains = clamped(pair_weights, -WIDEST_PAIR_WEIGHT, WIDEST_PAIR_WEIGHT)?.exp()?;
    let exp_logits = (gains * &backgrounds)?;

    // The softmax's denominator: the whole background, corrected at each seen pair.
    let corrections = (&exp_logits - backgrounds)?;
    let normalizers = background.of_all_targets()?.index_add(inputs, &corrections, 0)?;

    let probabilities = (exp_logits / normalizers.index_select(inputs, 0)?)?;
    Ok((probabilities.log()?, normalizers))
}

impl Model for SparseModel {
    fn micro_batches(&self, batch: &Batch) -> Vec<Range<usize>> {
        let pairs = &batch.pairs;
        let ranges = pairs.row_ranges(0..pairs.vocab_size(), MICRO_BATCH_PAIRS);
        ranges.filter(|inputs| !pairs.rows(inputs.clone()).is_empty()).collect()
    }

    fn forward(&self, batch: &Batch, inputs: Range<usize>) -> Result<Box<dyn Predictions>> {
        let device = self.weights[BIAS].device();
        let pairs = batch.pairs.rows(inputs.clone());
        let background = Background::new(&self.weights, &self.rows)?;
        let (seen, normalizers) = log_probabilities(
            &background,
            &Tensor::from_iter(batch.pairs.inputs_in_rows(inputs.clone()), device)?,
            &Tensor::new(&batch.pairs.targets()[pairs.clone()], device)?,
            &self.weights[PAIR_WEIGHTS]
                .narrow(0, pairs.start, pairs.len())?
                .to_dtype(DType::F64)?,
        )?;
        let prior_loss = self.prior.as_ref().map(|prior| {
            let of_inputs = prior.loss_of_normalizers(&normalizers, inputs)?;
            // The rest belongs to no input, so the micro-batches share it.
            let share = pairs.len() as f64 / batch.pairs.distinct() as f64;
            of_inputs + prior.loss_of_background(&background)? * share
        });
        Ok(Box::new(LogProbabilities { seen, pairs, prior_loss: prior_loss.transpose()? }))
    }
}

struct LogProbabilities {
    /// ln p of each of the training pairs in the range `pairs`.
    seen: Tensor,
    pairs: Range<usize>,
    /// Like a penalty, this has a gradient but is not in the reported loss.
    prior_loss: Option<Tensor>,
}

impl Predictions for LogProbabilities {
    fn cross_entropy(self: Box<Self>, batch: &Arc<Batch>) -> Result<Loss> {
        let loss = mean_loss(&self.seen, &batch.shares[self.pairs])?;
        let value = loss.to_scalar()?;
        let objective = self.prior_loss.map_or(Ok(loss.clone()), |prior_loss| loss + prior_loss)?;
        Ok(Loss::with_autograd(value, objective))
    }
}

/// The sum of -`log_probabilities`, each times its share.
pub(super) fn mean_loss(log_probabilities: &Tensor, shares: &[f32]) -> Result<Tensor> {
    let shares = Tensor::new(shares, log_probabilities.device())?.to_dtype(DType::F64)?;
    (log_probabilities * shares)?.sum_all()?.neg()
}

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
    fn new(weights: &Variables, rows: &RowMap) -> Result<Self> {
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
    fn of_pairs(&self, inputs: &Tensor, targets: &Tensor) -> Result<Tensor> {
        let a = self.input_factors.index_select(&self.row_of.index_select(inputs, 0)?, 0)?;
        let b = self.target_factors.index_select(&self.row_of.index_select(targets, 0)?, 0)?;
        (a * b)?.sum(1)? * self.token_weights.index_select(targets, 0)?
    }

    /// `[classes]`: C.
    pub fn class_sums(&self) -> Result<Tensor> {
        self.target_factors.broadcast_mul(&self.row_masses.unsqueeze(1)?)?.sum(0)
    }

    /// `A[i] . C`, for each token i.
    fn of_all_targets(&self) -> Result<Tensor> {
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
fn clamped(values: &Tensor, lowest: f32, highest: f32) -> Result<Tensor> {
    values + (values.clamp(lowest, highest)? - values)?.detach()
}
