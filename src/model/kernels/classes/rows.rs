//! The pass over pairs by input: `pairs`, on the background `q[i, j] = A[i] . B[j]`.
//!
//! With c the gradient of a seen pair's q, and g the input's share of novel tokens:
//!
//! ```text
//! d / d e[i] = A[i] x (scale[i] x sum over all j of B[j] + sum over seen j of c[i, j] B[j])
//!              - g[i] A[i] / (sum of A[i])
//! ```

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, f32x16};
use rayon::prelude::*;

use super::factors::Factors;
use super::tile::{Lanes, Tile, add_tiles, sum_each};
use crate::model::kernels::pairs::{Background, Block, PairPass, take};
use crate::model::kernels::vector::{dot, ln};

/// Enough to pay for a task, and few enough that Penn Treebank has dozens.
pub const PAIRS_IN_A_TASK: usize = 8192;

pub struct RowPass<'a> {
    pub factors: &'a Factors<'a>,
    pub pairs: PairPass<'a>,
    pub pair_places: &'a [[u32; 2]],
    /// A and B.
    pub exps: &'a [Vec<Tile>; 2],
    /// The sum of B over all tokens.
    pub class_sums: &'a [Tile],
}

impl RowPass<'_> {
    /// Writes the gradients of s, q and e. Gives the loss, and the gradient that every B has through
    /// `class_sums`, unless a row was not precise.
    pub fn run(
        &self,
        mut pair_weight_gradients: &mut [f32],
        mut product_gradients: &mut [f32],
        mut input_gradients: &mut [Tile],
    ) -> Option<(f64, Vec<Tile>)> {
        let (roster, tiles) = (self.factors.roster, self.factors.tiles);
        let tasks =
            roster.pairs.row_ranges(0..roster.pairs.vocab_size(), PAIRS_IN_A_TASK).map(|inputs| {
                let pairs = roster.pairs.rows(inputs.clone());
                let [first_place, end] =
                    [inputs.start, inputs.end].map(|token| roster.places_before[token] as usize);
                let task = RowTask {
                    pass: self,
                    first_pair: pairs.start,
                    first_place,
                    product_gradients: take(&mut product_gradients, pairs.len()),
                    input_gradients: take(&mut input_gradients, (end - first_place) * tiles),
                    shared: vec![Tile::ZERO; tiles],
                    novel_loss: 0.0,
                };
                (task, take(&mut pair_weight_gradients, pairs.len()), inputs)
            });
        let run = |(mut task, gradients, inputs): (RowTask, _, std::ops::Range<usize>)| {
            let (mut scales, shares) =
                (vec![0.0; inputs.len()], &self.pairs.input_shares[inputs.clone()]);
            let loss = dispatch!(Level::new(), simd => self.pairs.run(simd, &mut task, inputs, gradients, &mut scales));
            let is_precise =
                scales.iter().zip(shares).all(|(&scale, &share)| scale > 0.0 || share == 0.0);
            is_precise.then_some((loss - task.novel_loss, task.shared))
        };
        let results: Option<Vec<_>> = Vec::from_iter(tasks).into_par_iter().map(run).collect();
        results?.into_iter().reduce(|(loss, mut shared), (more_loss, more_shared)| {
            add_tiles(&mut shared, &more_shared);
            (loss + more_loss, shared)
        })
    }
}

struct RowTask<'a> {
    pass: &'a RowPass<'a>,
    first_pair: usize,
    first_place: usize,
    /// Between a block's two passes, these hold its pairs' q.
    product_gradients: &'a mut [f32],
    input_gradients: &'a mut [Tile],
    /// The sum of `scale[i] x A[i]`.
    shared: Vec<Tile>,
    /// What the shares of novel tokens have added to the loss, which is reported without them.
    novel_loss: f64,
}

impl Background for RowTask<'_> {
    /// Far inside an f32, whose `exp` here ends at 2^100.
    const RANGE: f64 = 1e28;

    #[inline(always)]
    fn forward<S: Simd>(&mut self, simd: S, block: &Block, logits: &mut [f32]) {
        let (tiles, places) =
            (self.pass.factors.tiles, &self.pass.pair_places[block.range.clone()]);
        let (a, b) = (self.pass.exps[0].as_slice(), self.pass.exps[1].as_slice());
        logits.fill(0.0);
        // Pairs are taken in sixteens whatever their rows, so that many gathers are under way at once.
        for tile in 0..tiles {
            for (places, products) in places.chunks(16).zip(logits.as_chunks_mut().0) {
                let mut partial = [f32x16::splat(simd, 1.0); 16];
                for (partial, &[input, target]) in partial.iter_mut().zip(places) {
                    let (a, b) =
                        (&a[input as usize * tiles + tile], &b[target as usize * tiles + tile]);
                    *partial = a.load(simd).partial_dot(b.load(simd));
                }
                *products = (f32x16::load_array_ref(simd, products) + sum_each(partial)).to_array();
            }
        }
        self.product_gradients[block.range.start - self.first_pair..][..places.len()]
            .copy_from_slice(&logits[..places.len()]);
        for logit in logits {
            *logit = ln(*logit);
        }
    }

    #[inline(always)]
    fn sum<S: Simd>(&self, simd: S, input: usize) -> f64 {
        let Factors { roster, tiles, .. } = *self.pass.factors;
        let (a, mut sum) = (
            &self.pass.exps[0][roster.places_before[input] as usize * tiles..],
            f32x16::splat(simd, 0.0),
        );
        for (a, class_sums) in a.iter().zip(self.pass.class_sums) {
            sum += a.load(simd).partial_dot(class_sums.load(simd));
        }
        sum.reduce_sum().into()
    }

    #[inline(always)]
    fn backward<S: Simd>(&mut self, simd: S, block: &Block, gradients: &[f32], scales: &[f64]) {
        let Factors { roster, tiles, .. } = *self.pass.factors;
        let (a, b) = (self.pass.exps[0].as_slice(), self.pass.exps[1].as_slice());
        let places = &self.pass.pair_places[block.range.clone()];
        let next_block = &self.pass.pair_places[block.range.end..];
        let products =
            &mut self.product_gradients[block.range.start - self.first_pair..][..places.len()];
        for (product, gradient) in products.iter_mut().zip(gradients) {
            *product = gradient / *product;
        }

        for tile in 0..tiles {
            let (class_sums, mut shared) =
                (self.pass.class_sums[tile].load(simd), self.shared[tile].load(simd));
            for ((input, row), &scale) in block.rows().zip(scales) {
                let Some(place) = roster.place(input) else { continue };
                let mut sum = Lanes::splat(simd, scale as f32) * class_sums;
                // These B are in the cache still, so this is the time to ask for the next block's.
                let mut ahead = next_block.get(row.start..).unwrap_or_default().iter();
                for (&gradient, &[_, target]) in products[row.clone()].iter().zip(&places[row]) {
                    if let Some(&[_, target]) = ahead.next() {
                        b[target as usize * tiles + tile].prefetch();
                    }
                    sum = sum.plus_scaled(gradient, b[target as usize * tiles + tile].load(simd));
                }
                let (own, novel_share) = (&a[place * tiles..][..tiles], roster.novel_shares[input]);
                if novel_share > 0.0 {
                    let total = dot(
                        bytemuck::cast_slice(own),
                        bytemuck::cast_slice(&self.pass.factors.mask),
                    );
                    sum = sum + Lanes::splat(simd, -novel_share / total);
                    let normalizer = self.pass.pairs.input_shares[input] / scale as f32;
                    self.novel_loss +=
                        if tile == 0 { f64::from(novel_share * ln(normalizer)) } else { 0.0 };
                }
                self.input_gradients[(place - self.first_place) * tiles + tile] =
                    (sum * own[tile].load(simd)).store();
                shared = shared.plus_scaled(scale as f32, own[tile].load(simd));
            }
            self.shared[tile] = shared.store();
        }
    }
}
