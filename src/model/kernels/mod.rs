//! The sparse model, tuned for CPUs. `model::sparse` is the plain twin of everything here.
//!
//! Each row's softmax has a *background*, `exp(b[j] + E[i] . U[j])` summed over all j, and a
//! correction for each of the row's seen pairs. Where the correction would cancel most of the
//! background, or f32 would overflow, that row is computed the plain way in f64.
//!
//! Vector instructions are chosen at run time. Work is divided by the data alone and summed in a
//! fixed order, so the result is the same at any number of threads.

mod background;
mod gradient;
mod normalizers;
mod pairs;
pub(crate) mod vector;
pub(crate) mod weighted_sums;

pub(super) use gradient::sparse_gradients;
pub(super) use normalizers::log_normalizers;

use crate::dataset::PairCounts;

/// The sparse model's tensors, as slices.
#[derive(Clone, Copy)]
pub(super) struct SparseWeights<'a> {
    pub pairs: &'a PairCounts,
    pub bias: &'a [f32],
    pub pair_weights: &'a [f32],
    pub input_factors: &'a [f32],
    pub output_factors: &'a [f32],
    pub rank: usize,
}

impl SparseWeights<'_> {
    fn input_factor(&self, input: usize) -> &[f32] {
        &self.input_factors[input * self.rank..][..self.rank]
    }

    fn output_factor(&self, target: usize) -> &[f32] {
        &self.output_factors[target * self.rank..][..self.rank]
    }

    /// The logit of `target` after `input`. `pair` is their number, if training saw them.
    #[inline(always)]
    pub fn logit(&self, input: usize, target: usize, pair: Option<usize>) -> f64 {
        let factors = self.input_factor(input).iter().zip(self.output_factor(target));
        let product: f64 =
            factors.map(|(&input, &output)| f64::from(input) * f64::from(output)).sum();
        f64::from(self.bias[target])
            + product
            + pair.map_or(0.0, |pair| f64::from(self.pair_weights[pair]))
    }

    /// All V logits after `input`.
    pub fn row_logits(&self, input: usize) -> Vec<f64> {
        let mut logits: Vec<f64> =
            (0..self.bias.len()).map(|target| self.logit(input, target, None)).collect();
        for pair in self.pairs.row(input) {
            logits[self.pairs.targets()[pair] as usize] += f64::from(self.pair_weights[pair]);
        }
        logits
    }
}

pub(super) fn log_sum_exp(logits: &[f64]) -> f64 {
    let highest = logits.iter().copied().fold(f64::NEG_INFINITY, f64::max);
    highest + logits.iter().map(|logit| (logit - highest).exp()).sum::<f64>().ln()
}

/// Whether a normalizer that was reached by correcting `background` kept its digits.
fn is_precise(normalizer: f64, background: f64) -> bool {
    background > 1e-15 && normalizer > background / 16.0 && normalizer < 1e15
}
