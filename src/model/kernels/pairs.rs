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

use fearless_simd::Simd;

use super::ragged::{MOST_SUMMED, RaggedRows};
use super::vector::{ln, resized, sum, take};
use crate::dataset::Batch;
use crate::model::mixture::{Mixture, WIDEST_PAIR_WEIGHT, gain};

pub struct PairPass<'a> {
    pub mixture: &'a Mixture,
    pub batch: &'a Batch,
    /// Each input's pseudo-counts. Empty without classes.
    pub prior_shares: &'a [f32],
    pub pair_weights: &'a [f32],
    pub cell_of_pair: &'a [u32],
    /// q, for each cell.
    pub products: &'a [f32],
    /// The sum of g over all targets, for each input row.
    pub background_sums: &'a [f32],
}

/// The gradients that the pass writes for a range of inputs.
pub struct PairGradients<'a> {
    /// Those of s and of ln g, for each pair.
    pub pair_weights: &'a mut [f32],
    pub backgrounds: &'a mut [f32],
    /// The scale of each input.
    pub scales: &'a mut [f32],
}

impl PairGradients<'_> {
    /// Splits off the first `inputs`, which have this many `pairs`.
    pub fn take(&mut self, inputs: usize, pairs: usize) -> Self {
        Self {
            pair_weights: take(&mut self.pair_weights, pairs),
            backgrounds: take(&mut self.backgrounds, pairs),
            scales: take(&mut self.scales, inputs),
        }
    }
}

impl PairPass<'_> {
    /// Writes the `gradients` of `inputs`, and gives their part of the loss.
    #[inline(always)]
    pub fn run<S: Simd>(&self, inputs: Range<usize>, mut gradients: PairGradients, simd: S) -> f64 {
        let pairs = &*self.batch.pairs;
        let token_weights = self.mixture.token_weights.as_slice();
        let Self { products, background_sums, .. } = *self;
        let mut loss = 0.0;
        let mut by_pair = [const { Vec::new() }; 4];
        let mut by_input = [const { Vec::new() }; 4];

        for rows in RaggedRows::blocks(pairs, inputs) {
            let inputs = rows.inputs.clone();
            let block = rows.pairs.clone();
            let targets = &pairs.targets()[block.clone()];
            let cells = &self.cell_of_pair[block.clone()];
            let shares = &self.batch.shares[block.clone()];
            let pair_weights = &self.pair_weights[block.clone()];
            let gradients = gradients.take(inputs.len(), block.len());
            let [backgrounds, exp_logits, reciprocals, scales] =
                resized(&mut by_pair, rows.padded_length());
            let [wholes, seen_backgrounds, seen_sums, input_reciprocals] =
                resized(&mut by_input, inputs.len());

            for (background, (&target, &cell)) in
                backgrounds.iter_mut().zip(targets.iter().zip(cells))
            {
                *background = token_weights[target as usize] * products[cell as usize];
            }
            for pair in 0..block.len() {
                exp_logits[pair] = backgrounds[pair] * gain(pair_weights[pair], WIDEST_PAIR_WEIGHT);
            }

            rows.sums(backgrounds, seen_backgrounds, simd);
            rows.sums(exp_logits, seen_sums, simd);
            for (whole, &row) in wholes.iter_mut().zip(&self.mixture.rows.row_of[inputs.clone()]) {
                *whole = background_sums[row as usize];
            }
            gradients.scales.copy_from_slice(&self.batch.input_shares[inputs.clone()]);
            let prior_shares = self.prior_shares.get(inputs.clone()).unwrap_or_default();
            for (input_share, prior_share) in gradients.scales.iter_mut().zip(prior_shares) {
                *input_share += prior_share;
            }
            for input in 0..inputs.len() {
                // If nearly every target is seen, rounding can make this difference negative.
                let unseen = (wholes[input] - seen_backgrounds[input]).max(0.0);
                input_reciprocals[input] = 1.0 / (unseen + seen_sums[input]);
                gradients.scales[input] *= input_reciprocals[input];
            }
            rows.spread(input_reciprocals, reciprocals);
            rows.spread(gradients.scales, scales);

            for pair in 0..block.len() {
                let gradient = scales[pair] * exp_logits[pair] - shares[pair];
                gradients.pair_weights[pair] = gradient;
                gradients.backgrounds[pair] = gradient - scales[pair] * backgrounds[pair];
            }
            let losses = &mut backgrounds[..block.len()];
            for pair in 0..block.len() {
                losses[pair] = -shares[pair] * ln(reciprocals[pair] * exp_logits[pair]);
            }
            for losses in losses.chunks(MOST_SUMMED) {
                loss += f64::from(sum(losses));
            }
        }
        loss
    }
}
