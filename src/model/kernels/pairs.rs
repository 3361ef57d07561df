//! The pass over seen pairs. It works on scalars alone, in blocks that stay in cache.
//!
//! With g a pair's background, n its input's share of the batch and Z that input's normalizer:
//!
//! ```text
//! Z[i]             = sum of g over all targets + sum over seen j of g[i, j] (exp(s[i, j]) - 1)
//! d / d s[i, j]    = n[i] / Z[i] x g[i, j] exp(s[i, j]) - share[i, j]
//! d / d ln g[i, j] = d / d s[i, j] - n[i] / Z[i] x g[i, j], for a seen pair
//! d / d sum of g   = n[i] / Z[i], the input's *scale*
//! ```

use std::ops::Range;

use super::vector::{ln, resized, sum, take};
use crate::dataset::Batch;
use crate::model::mixture::{Mixture, WIDEST_PAIR_WEIGHT, gain};
use crate::support::prefetch::prefetch;

/// With this many pairs, a block's arrays fit in a core's first-level cache.
const BLOCK_PAIRS: usize = 1024;

pub struct PairPass<'a> {
    pub mixture: &'a Mixture,
    pub batch: &'a Batch,
    /// Each input's pseudo-counts. Empty without classes.
    pub prior_shares: &'a [f32],
    pub pair_weights: &'a [f32],
    /// The low 16 bits of each pair's input, which are enough to tell one block's inputs apart.
    pub input_of_pair: &'a [u16],
    pub cell_of_pair: &'a [u32],
    /// q, for each cell.
    pub products: &'a [f32],
    /// The sum of g over all targets, for each input row.
    pub background_sums: &'a [f32],
}

/// What one task has added up.
#[derive(Clone, Default)]
pub struct PairSums {
    pub loss: f64,
    /// The gradient of ln g, summed by target and by cell.
    pub by_target: Vec<f32>,
    pub by_cell: Vec<f32>,
    /// The inputs' scales, summed by row.
    pub scales: Vec<f64>,
}

impl PairPass<'_> {
    /// Writes the gradients of the pair weights of `inputs`, and the `sums` over those pairs.
    #[inline(always)]
    pub fn run(&self, inputs: Range<usize>, mut gradients: &mut [f32], sums: &mut PairSums) {
        let pairs = &*self.batch.pairs;
        let token_weights = self.mixture.token_weights.as_slice();
        sums.loss = 0.0;
        let by_target = refilled(&mut sums.by_target, token_weights.len());
        let by_cell = refilled(&mut sums.by_cell, self.products.len());
        let scales = refilled(&mut sums.scales, self.background_sums.len());
        let mut by_pair = [const { Vec::new() }; 4];
        let mut by_input = [const { Vec::new() }; 2];
        let mut seen_sums = Vec::new();

        for inputs in pairs.row_ranges(inputs, BLOCK_PAIRS) {
            let block = pairs.rows(inputs.clone());
            let pair_inputs = &self.input_of_pair[block.clone()];
            let targets = &pairs.targets()[block.clone()];
            let cells = &self.cell_of_pair[block.clone()];
            let shares = &self.batch.shares[block.clone()];
            let pair_weights = &self.pair_weights[block.clone()];
            let gradients = take(&mut gradients, block.len());
            let length = block.len();
            let [backgrounds, exp_logits, reciprocals, pair_scales] = resized(&mut by_pair, length);
            let [input_reciprocals, input_scales] = resized(&mut by_input, inputs.len());

            for pair in 0..length {
                prefetch(&by_target[targets[pair] as usize]);
                backgrounds[pair] =
                    token_weights[targets[pair] as usize] * self.products[cells[pair] as usize];
            }
            for pair in 0..length {
                exp_logits[pair] = backgrounds[pair] * gain(pair_weights[pair], WIDEST_PAIR_WEIGHT);
            }
            // Sum g and exp(logit) for each input, in running sums that restart without a branch.
            // Most inputs have a pair or two, so a loop for each input would be mispredicted.
            let seen_sums = refilled::<[f64; 2]>(&mut seen_sums, inputs.len());
            let mut so_far = [0.0; 2];
            let mut previous = 0;
            for pair in 0..length {
                let kept = f64::from(u8::from(pair_inputs[pair] == previous));
                so_far = [
                    kept * so_far[0] + f64::from(backgrounds[pair]),
                    kept * so_far[1] + f64::from(exp_logits[pair]),
                ];
                previous = pair_inputs[pair];
                seen_sums[usize::from(previous.wrapping_sub(inputs.start as u16))] = so_far;
            }
            for (at, input) in inputs.clone().enumerate() {
                let row = self.mixture.rows.row_of[input] as usize;
                let [seen_background, seen] = seen_sums[at];
                // If nearly every target is seen, rounding can make this difference negative.
                let unseen = (self.background_sums[row] - seen_background as f32).max(0.0);
                let input_share =
                    self.batch.input_shares[input] + self.prior_shares.get(input).unwrap_or(&0.0);
                input_reciprocals[at] = 1.0 / (unseen + seen as f32);
                input_scales[at] = input_share * input_reciprocals[at];
                scales[row] += f64::from(input_scales[at]);
            }
            for pair in 0..length {
                let at = usize::from(pair_inputs[pair].wrapping_sub(inputs.start as u16));
                reciprocals[pair] = input_reciprocals[at];
                pair_scales[pair] = input_scales[at];
            }
            for pair in 0..length {
                gradients[pair] = pair_scales[pair] * exp_logits[pair] - shares[pair];
            }
            for pair in 0..length {
                let background_gradient = gradients[pair] - pair_scales[pair] * backgrounds[pair];
                by_target[targets[pair] as usize] += background_gradient;
                by_cell[cells[pair] as usize] += background_gradient;
            }
            let losses = backgrounds;
            for pair in 0..length {
                losses[pair] = -shares[pair] * ln(reciprocals[pair] * exp_logits[pair]);
            }
            for losses in losses.chunks(BLOCK_PAIRS) {
                sums.loss += f64::from(sum(losses));
            }
        }
    }
}

/// Resets `buffer` to `length` zeros. Buffers are reused, because allocating them is slow.
#[inline(always)]
pub fn refilled<T: Clone + Default>(buffer: &mut Vec<T>, length: usize) -> &mut [T] {
    buffer.clear();
    buffer.resize(length, T::default());
    buffer
}
