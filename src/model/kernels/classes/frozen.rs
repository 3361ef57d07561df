//! The logits and normalizers of a trained model with classes. Its sums are in f64.

use std::sync::Arc;

use candle_core::{Device, Result};
use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, f64x8};
use rayon::prelude::*;

use super::factors::{Factors, TOKENS_IN_A_TASK};
use super::rows::PAIRS_IN_A_TASK;
use super::tile::{Lanes, TILE, Tile};
use crate::model::classes::{EMBEDDINGS, Roster};
use crate::model::kernels::pairs::{is_precise, take};
use crate::model::kernels::storage::values;
use crate::model::kernels::vector::log_sum_exp;
use crate::model::parameter::{BIAS, PAIR_WEIGHTS};
use crate::model::predictor::{Logits, Mixture};
use crate::model::{Tensors, to_vec};

/// The background is `q[i, j] = scales[j] x A[i] . B[j]`. Each token's A and B are scaled to a
/// highest value of 1, so that no weights can overflow them.
pub struct FrozenClasses {
    roster: Arc<Roster>,
    classes: usize,
    /// A and B, by place. One more place serves all the tokens that training never saw.
    exps: [Vec<Tile>; 2],
    /// For each token, what its B was divided by, times exp(b). The highest is 1.
    scales: Vec<f64>,
    /// The sum of `scales[j] x B[j]`.
    class_sums: Vec<f64>,
    /// The logit of each pair that training saw.
    seen_logits: Vec<f64>,
    /// For each input, what its pair weights add to the sum of its row.
    corrections: Vec<f64>,
    level: Level,
}

impl FrozenClasses {
    pub fn new(roster: &Arc<Roster>, weights: &Tensors) -> Result<Self> {
        let embeddings = weights[EMBEDDINGS].to_device(&Device::Cpu)?;
        let embeddings = values(&embeddings)?;
        let (factors, level) = (Factors::new(roster, weights, &embeddings)?, Level::new());
        let (seen, tiles) = (roster.tokens.len(), factors.tiles);

        // In parallel, because touching fresh memory is most of this.
        let unwritten =
            || rayon::iter::repeat_n(Tile::ZERO, (seen + 1) * tiles).collect::<Vec<_>>();
        let (mut exps, mut highest) = ([unwritten(), unwritten()], vec![0.0; seen + 1]);
        exps.iter_mut().for_each(|exps| exps[seen * tiles..].copy_from_slice(&factors.mask));
        let [a, b] = exps
            .each_mut()
            .map(|exps| exps[..seen * tiles].par_chunks_mut(TOKENS_IN_A_TASK * tiles));
        (a, b, highest.par_chunks_mut(TOKENS_IN_A_TASK)).into_par_iter().enumerate().for_each(|(task, (a, b, highest))| {
            dispatch!(level, simd => write_scaled_exps(simd, &factors, task * TOKENS_IN_A_TASK, [a, b], highest));
        });

        let offset = |(token, bias)| {
            f64::from(bias) + f64::from(highest[roster.place(token).unwrap_or(seen)])
        };
        let mut scales =
            Vec::from_iter(to_vec(&weights[BIAS])?.into_iter().enumerate().map(offset));
        let shift = scales.iter().copied().fold(f64::NEG_INFINITY, f64::max);
        scales
            .par_iter_mut()
            .with_min_len(TOKENS_IN_A_TASK)
            .for_each(|offset| *offset = (*offset - shift).exp());
        let mut frozen = Self {
            roster: roster.clone(),
            classes: factors.classes,
            exps,
            scales,
            class_sums: Vec::new(),
            seen_logits: Vec::new(),
            corrections: Vec::new(),
            level,
        };
        frozen.class_sums = dispatch!(level, _ => frozen.sum_classes());
        (frozen.seen_logits, frozen.corrections) =
            frozen.seen_pairs(&values(&weights[PAIR_WEIGHTS].to_device(&Device::Cpu)?)?);
        Ok(frozen)
    }

    /// `seen_logits` and `corrections`. Most of any text is seen pairs, which then cost one read.
    fn seen_pairs(&self, pair_weights: &[f32]) -> (Vec<f64>, Vec<f64>) {
        let pairs = &*self.roster.pairs;
        let (mut logits, mut corrections) =
            (vec![0.0; pairs.distinct()], vec![0.0; pairs.vocab_size()]);
        let (mut logits_left, mut corrections_left) = (&mut logits[..], &mut corrections[..]);
        let tasks = pairs.row_ranges(0..pairs.vocab_size(), PAIRS_IN_A_TASK).map(|inputs| {
            let logits = take(&mut logits_left, pairs.rows(inputs.clone()).len());
            (logits, take(&mut corrections_left, inputs.len()), inputs)
        });
        Vec::from_iter(tasks).into_par_iter().for_each(|(logits, corrections, inputs)| {
            let first = pairs.row(inputs.start).start;
            // The gathers have a loop of their own, so that many are under way at once.
            dispatch!(self.level, simd => for input in inputs.clone() {
                for pair in pairs.row(input) {
                    logits[pair - first] = self.background(simd, input, pairs.targets()[pair] as usize);
                }
            });
            for (input, correction) in inputs.zip(corrections) {
                for pair in pairs.row(input) {
                    let (background, own) = (logits[pair - first], f64::from(pair_weights[pair]));
                    *correction += background * (own.exp() - 1.0);
                    logits[pair - first] = background.ln() + own;
                }
            }
        });
        (logits, corrections)
    }

    #[inline(always)]
    fn sum_classes(&self) -> Vec<f64> {
        let mut sums = vec![0.0; self.classes];
        for (target, scale) in self.scales.iter().enumerate() {
            for (sum, &b) in sums.iter_mut().zip(Tile::unpack(self.exps(1, target), self.classes)) {
                *sum += scale * f64::from(b);
            }
        }
        sums
    }

    /// A token's A, for role 0, or its B.
    #[inline(always)]
    fn exps(&self, role: usize, token: usize) -> &[Tile] {
        let tiles = self.classes.div_ceil(TILE);
        &self.exps[role][self.roster.place(token).unwrap_or(self.roster.tokens.len()) * tiles..]
            [..tiles]
    }

    #[inline(always)]
    fn background<S: Simd>(&self, simd: S, input: usize, target: usize) -> f64 {
        let mut sums = f64x8::splat(simd, 0.0);
        for (a, b) in self.exps(0, input).iter().zip(self.exps(1, target)) {
            for (a, b) in a.load(simd).0.into_iter().zip(b.load(simd).0) {
                let (a, b) = (a.widen(), b.widen());
                sums += a.0.mul_add(b.0, a.1 * b.1);
            }
        }
        self.scales[target] * sums.reduce_sum()
    }

    /// Each class's part of the sum of a row's background.
    #[inline(always)]
    fn class_parts(&self, input: usize) -> impl Iterator<Item = f64> {
        let a = Tile::unpack(self.exps(0, input), self.classes);
        a.iter().zip(&self.class_sums).map(|(&a, sum)| f64::from(a) * sum)
    }

    #[inline(always)]
    fn log_normalizer(&self, input: usize) -> f64 {
        let sum: f64 = self.class_parts(input).sum();
        let normalizer = sum + self.corrections[input];
        if is_precise(normalizer, sum, 1e100) {
            normalizer.ln()
        } else {
            log_sum_exp(&self.row(input))
        }
    }
}

/// Writes A and B for the places from `first` on, and the highest u of each.
#[inline(always)]
fn write_scaled_exps<S: Simd>(
    simd: S,
    factors: &Factors,
    first: usize,
    [a, b]: [&mut [Tile]; 2],
    highest_u: &mut [f32],
) {
    let tokens =
        a.chunks_exact_mut(factors.tiles).zip(b.chunks_exact_mut(factors.tiles)).zip(highest_u);
    for (place, ((a, b), highest_u)) in (first..).zip(tokens) {
        let x = factors.embedding(simd, place);
        for tile in 0..factors.tiles {
            let [e, u] = factors.of(simd, place, &x, tile);
            (a[tile], b[tile]) = (e.store(), u.store());
        }
        scaled_exp(simd, a, &factors.mask);
        *highest_u = scaled_exp(simd, b, &factors.mask);
    }
}

/// Replaces each value with exp of its distance from the highest, and returns the highest.
#[inline(always)]
fn scaled_exp<S: Simd>(simd: S, tiles: &mut [Tile], mask: &[Tile]) -> f32 {
    let mut highest = f32::NEG_INFINITY;
    for (tile, mask) in tiles.iter().zip(mask) {
        // Padding is pushed far down.
        let Lanes([low, high]) =
            tile.load(simd).plus_scaled(1e30, mask.load(simd) + Lanes::splat(simd, -1.0));
        highest = highest.max(low.max(high).reduce_max());
    }
    for (tile, mask) in tiles.iter_mut().zip(mask) {
        *tile =
            ((tile.load(simd) + Lanes::splat(simd, -highest)).exp(simd) * mask.load(simd)).store();
    }
    highest
}

impl Logits for FrozenClasses {
    fn logit(&self, input: usize, target: usize, pair: Option<usize>) -> f64 {
        match pair {
            Some(pair) => self.seen_logits[pair],
            None => dispatch!(self.level, simd => self.background(simd, input, target)).ln(),
        }
    }

    fn row(&self, input: usize) -> Vec<f64> {
        let pairs = &self.roster.pairs;
        let mut logits =
            Vec::from_iter((0..pairs.vocab_size()).map(|target| self.logit(input, target, None)));
        for pair in pairs.row(input) {
            logits[pairs.targets()[pair] as usize] = self.seen_logits[pair];
        }
        logits
    }

    fn log_normalizers(&self, inputs: &[u32]) -> Vec<f64> {
        inputs
            .par_iter()
            .map(|&input| dispatch!(self.level, _ => self.log_normalizer(input as usize)))
            .collect()
    }

    fn background_counts(&self, log_scales: &[f64]) -> Vec<f64> {
        let mut by_class = vec![0.0; self.classes];
        for (input, scale) in log_scales.iter().map(|log_scale| log_scale.exp()).enumerate() {
            by_class
                .iter_mut()
                .zip(Tile::unpack(self.exps(0, input), self.classes))
                .for_each(|(sum, &a)| *sum += scale * f64::from(a));
        }
        let count = |(target, scale): (usize, &f64)| {
            let b = Tile::unpack(self.exps(1, target), self.classes);
            scale * b.iter().zip(&by_class).map(|(&b, sum)| f64::from(b) * sum).sum::<f64>()
        };
        self.scales.iter().enumerate().map(count).collect()
    }

    fn mixture(&self) -> Option<&dyn Mixture> {
        Some(self)
    }
}

impl Mixture for FrozenClasses {
    fn classes_after(&self, input: usize) -> (f64, Vec<f64>) {
        let sum: f64 = self.class_parts(input).sum();
        (sum.ln(), self.class_parts(input).map(|part| part / sum).collect())
    }

    fn tokens_of(&self, class: usize) -> Vec<f64> {
        let probability = |(target, scale): (usize, &f64)| {
            scale * f64::from(self.exps(1, target)[class / TILE].0[class % TILE])
                / self.class_sums[class]
        };
        self.scales.iter().enumerate().map(probability).collect()
    }
}
