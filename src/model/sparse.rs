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

use super::background::{Background, clamped};
use super::loss::{Loss, Model, Predictions, mean_loss};
use super::mixture::WIDEST_PAIR_WEIGHT;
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
