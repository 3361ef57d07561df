//! The seen pairs' part of the loss and its gradient: one pass, in blocks that stay in cache.

use std::ops::Range;

use fearless_simd::prelude::*;

use super::background::Background;
use super::gradient::Penalty;
use super::vector::{MOST_LANES, dot, exp_in_place};
use super::{SparseWeights, is_precise};
use crate::dataset::{Batch, PairCounts};

const BLOCK_PAIRS: usize = 2048;

/// Cuts `inputs` into ranges of whole rows, each with at least `size` pairs but for the last.
pub(super) fn row_ranges(
    pairs: &PairCounts,
    inputs: Range<usize>,
    size: usize,
) -> impl Iterator<Item = Range<usize>> {
    let mut start = inputs.start;
    std::iter::from_fn(move || {
        let end = (start + 1..inputs.end)
            .find(|&end| pairs.rows(start..end).len() >= size)
            .unwrap_or(inputs.end);
        (start < end).then(|| std::mem::replace(&mut start, end)..end)
    })
}

/// What the pairs of some rows come to.
#[derive(Default)]
pub(super) struct RowsResult {
    pub loss: f64,
    /// For each row, its share of the batch over its normalizer; 0 for those left to the plain way.
    pub scales: Vec<f64>,
    /// For each bias, what these pairs add to the background's slope.
    pub bias_slopes: Vec<f32>,
    /// With a rank, the same for each pair's `E[i] . U[j]`.
    pub product_slopes: Vec<f32>,
}

pub(super) struct PairPass<'a> {
    pub weights: SparseWeights<'a>,
    pub batch: &'a Batch,
    pub background: &'a Background<'a>,
    pub penalty: Penalty,
}

impl PairPass<'_> {
    /// Writes the slopes of the pair weights of `inputs` to `slopes`.
    #[inline(always)]
    pub fn run<S: Simd>(
        &self,
        simd: S,
        inputs: Range<usize>,
        mut slopes: &mut [f32],
    ) -> RowsResult {
        let Self { weights, batch, background, penalty } = self;
        let pairs = weights.pairs;
        let mut result =
            RowsResult { bias_slopes: vec![0.0; weights.bias.len()], ..RowsResult::default() };
        // exp(logit) of each pair of a block: as if it were unseen, and with its own weight.
        let (mut unseen, mut seen) = (Vec::new(), Vec::new());

        for block in row_ranges(pairs, inputs, BLOCK_PAIRS) {
            let range = pairs.rows(block.clone());
            let (targets, shares, own) = (
                &pairs.targets()[range.clone()],
                &batch.shares[range.clone()],
                &weights.pair_weights[range.clone()],
            );
            let rows = block.map(|input| {
                (input, pairs.row(input).start - range.start..pairs.row(input).end - range.start)
            });
            let block_slopes =
                slopes.split_off_mut(..range.len()).expect("there is a slope for each pair");

            unseen.resize(range.len().next_multiple_of(MOST_LANES), 0.0);
            seen.resize(unseen.len(), 0.0);
            for (logit, &target) in unseen.iter_mut().zip(targets) {
                *logit = weights.bias[target as usize] - background.shift;
            }
            for (input, row) in rows.clone().filter(|_| weights.rank > 0) {
                for (logit, &target) in unseen[row.clone()].iter_mut().zip(&targets[row]) {
                    *logit +=
                        dot(weights.input_factor(input), weights.output_factor(target as usize));
                }
            }
            for ((logit, unseen), own) in seen.iter_mut().zip(&unseen).zip(own) {
                *logit = unseen + own;
            }
            result.loss -= f64::from(dot(shares, &seen[..shares.len()]));
            exp_in_place(simd, &mut unseen);
            exp_in_place(simd, &mut seen);
            // From here on, `unseen` holds each pair's correction to the background.
            let corrections = &mut unseen[..range.len()];
            for (correction, seen) in corrections.iter_mut().zip(&seen) {
                *correction = seen - *correction;
            }

            for (input, row) in rows {
                let share = f64::from(batch.input_shares[input]);
                let normalizer = background.sums[input] + sum(&corrections[row.clone()]);
                if share == 0.0 || !is_precise(normalizer, background.sums[input]) {
                    result.scales.push(0.0);
                    corrections[row].fill(0.0);
                    continue;
                }
                result.loss += share * f64::from((normalizer as f32).ln());
                result.scales.push(share / normalizer);
                let scale = (share / normalizer) as f32;
                let outputs =
                    block_slopes[row.clone()].iter_mut().zip(&mut corrections[row.clone()]);
                for ((slope, correction), (seen, share)) in
                    outputs.zip(seen[row.clone()].iter().zip(&shares[row]))
                {
                    *slope = scale * seen - share;
                    *correction = scale * *correction - share;
                }
            }

            for (&target, slope) in targets.iter().zip(&*corrections) {
                result.bias_slopes[target as usize] += slope;
            }
            if weights.rank > 0 {
                result.product_slopes.extend(&*corrections);
            }
            penalty.add_slopes(own, block_slopes);
        }
        result
    }
}

#[inline(always)]
fn sum(values: &[f32]) -> f64 {
    let (vectors, rest) = values.as_chunks::<8>();
    let mut sums = [0.0; 8];
    for vector in vectors {
        (0..8).for_each(|lane| sums[lane] += f64::from(vector[lane]));
    }
    let whole = if vectors.is_empty() { 0.0 } else { sums.iter().sum() };
    rest.iter().fold(whole, |sum, &value| sum + f64::from(value))
}
