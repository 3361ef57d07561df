//! The seen pairs' part of the loss and its gradient: one pass, in blocks that stay in cache.
//!
//! With q the background, Z a row's normalizer and n its share of the batch:
//!
//! ```text
//! Z[i]           = sum over all j of q[i, j] + sum over seen j of q[i, j] x (exp(s[i, j]) - 1)
//! d / d s[i, j]  = n[i] / Z[i] x q[i, j] x exp(s[i, j]) - share[i, j]
//! d / d ln q     = n[i] / Z[i] x q[i, j] x (exp(s[i, j]) - 1) - share[i, j], for the seen pair
//! d / d sum of q = n[i] / Z[i], the row's *scale*
//! ```

use std::ops::Range;

use fearless_simd::prelude::*;

use super::vector::{MOST_LANES, add_penalty, dot, exp_in_place, wide_sum};
use crate::dataset::{Batch, PairCounts};
use crate::model::parameter::Penalty;

/// A block's few arrays then fit a core's first-level cache.
const BLOCK_PAIRS: usize = 2048;

/// Some whole rows of pairs.
pub(super) struct Block<'a> {
    pairs: &'a PairCounts,
    pub inputs: Range<usize>,
    /// The numbers of its pairs.
    pub range: Range<usize>,
}

impl Block<'_> {
    /// Each input, and where its pairs stand in the block.
    #[inline(always)]
    pub fn rows(&self) -> impl Iterator<Item = (usize, Range<usize>)> {
        self.inputs.clone().map(|input| {
            let row = self.pairs.row(input);
            (input, row.start - self.range.start..row.end - self.range.start)
        })
    }
}

/// One task's view of a model without its pair weights.
pub(super) trait Background {
    /// A row is precise only if its sums are within this factor of 1.
    const RANGE: f64;

    /// Writes ln q of each of the block's pairs. `logits` is padded to whole vectors.
    fn forward<S: Simd>(&mut self, simd: S, block: &Block, logits: &mut [f32]);

    /// The sum of q over all targets, for an input of the latest block.
    fn sum<S: Simd>(&self, simd: S, input: usize) -> f64;

    /// Takes the gradient of each pair's ln q, and each row's scale.
    fn backward<S: Simd>(&mut self, simd: S, block: &Block, gradients: &[f32], scales: &[f64]);
}

pub(super) struct PairPass<'a> {
    pub batch: &'a Batch,
    /// The weight of each row's ln Z: its share of the batch, and any more that the model adds.
    pub input_shares: &'a [f32],
    pub pair_weights: &'a [f32],
    pub penalty: Penalty,
}

impl PairPass<'_> {
    /// Writes the gradients of the pair weights of `inputs`, and their rows' scales. Gives their
    /// loss. A row that is not [precise](is_precise) is left out, with a scale of 0.
    #[inline(always)]
    pub fn run<S: Simd, B: Background>(
        &self,
        simd: S,
        background: &mut B,
        inputs: Range<usize>,
        mut gradients: &mut [f32],
        mut scales: &mut [f64],
    ) -> f64 {
        let (batch, pairs, mut loss) = (self.batch, &*self.batch.pairs, 0.0);
        // exp(logit) of each pair of a block: as if it were unseen, and with its own weight.
        let (mut unseen, mut seen) = (Vec::new(), Vec::new());

        for inputs in pairs.row_ranges(inputs, BLOCK_PAIRS) {
            let block = Block { pairs, range: pairs.rows(inputs.clone()), inputs };
            let (shares, own) =
                (&batch.shares[block.range.clone()], &self.pair_weights[block.range.clone()]);
            let gradients = take(&mut gradients, own.len());
            let scales = take(&mut scales, block.inputs.len());

            unseen.resize(own.len().next_multiple_of(MOST_LANES), 0.0);
            seen.resize(unseen.len(), 0.0);
            background.forward(simd, &block, &mut unseen);
            for ((logit, unseen), own) in seen.iter_mut().zip(&unseen).zip(own) {
                *logit = unseen + own;
            }
            loss -= f64::from(dot(shares, &seen[..shares.len()]));
            exp_in_place(simd, &mut unseen);
            exp_in_place(simd, &mut seen);
            // From here on, `unseen` holds each pair's correction to the background.
            let corrections = &mut unseen[..own.len()];
            for (correction, seen) in corrections.iter_mut().zip(&seen) {
                *correction = seen - *correction;
            }

            for ((input, row), scale) in block.rows().zip(&mut *scales) {
                let share = f64::from(self.input_shares[input]);
                let sum = if share > 0.0 { background.sum(simd, input) } else { 0.0 };
                let normalizer = sum + wide_sum(&corrections[row.clone()]);
                if !is_precise(normalizer, sum, B::RANGE) {
                    *scale = 0.0;
                    corrections[row.clone()].fill(0.0);
                    gradients[row].fill(0.0);
                    continue;
                }
                loss += share * f64::from((normalizer as f32).ln());
                *scale = share / normalizer;
                let scale = *scale as f32;
                let outputs = gradients[row.clone()].iter_mut().zip(&mut corrections[row.clone()]);
                for ((gradient, correction), (seen, share)) in
                    outputs.zip(seen[row.clone()].iter().zip(&shares[row]))
                {
                    *gradient = scale * seen - share;
                    *correction = scale * *correction - share;
                }
            }

            background.backward(simd, &block, corrections, scales);
            add_penalty(gradients, self.penalty, own);
        }
        loss
    }
}

/// Whether a normalizer that was reached by correcting `background` kept its digits: at most four
/// bits cancelled, and both are within a factor `range` of 1.
pub(super) fn is_precise(normalizer: f64, background: f64, range: f64) -> bool {
    background > 1.0 / range && normalizer > background / 16.0 && normalizer < range
}

/// Hands out the start of `slice`.
pub(super) fn take<'a, T>(slice: &mut &'a mut [T], length: usize) -> &'a mut [T] {
    slice.split_off_mut(..length).expect("the tasks' parts add up to the whole")
}
