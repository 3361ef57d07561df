//! Every row's softmax denominator, for evaluation.

use rayon::prelude::*;

use super::background::Background;
use super::{SparseWeights, is_precise, log_sum_exp};

/// ln of the sum of exp(logit), for each input.
pub(in crate::model) fn log_normalizers(weights: SparseWeights) -> Vec<f64> {
    let background = Background::new(weights, |_| true, false);
    let shift = f64::from(background.shift);
    let log_normalizer = |input: usize| {
        let correction = |pair: usize| {
            let target = weights.pairs.targets()[pair] as usize;
            let unseen = match weights.rank {
                0 => background.bias_weights[target],
                _ => (weights.logit(input, target, None) - shift).exp(),
            };
            (weights.logit(input, target, Some(pair)) - shift).exp() - unseen
        };
        let normalizer =
            background.sums[input] + weights.pairs.row(input).map(correction).sum::<f64>();
        if is_precise(normalizer, background.sums[input]) {
            shift + normalizer.ln()
        } else {
            log_sum_exp(&weights.row_logits(input))
        }
    };
    (0..weights.bias.len()).into_par_iter().map(log_normalizer).collect()
}
