//! The sparse model's background, tuned for CPUs. The kernel and a frozen model both use it.
//!
//! `sparse.rs` defines the background, and the A, B, C and w that it is made of. Here w, and each
//! row of A and of B, is scaled so that its highest value is 1. That changes no probability. With
//! the bounds below, it keeps every sum within the range of an f32, whatever the weights are.

use std::sync::Arc;

use candle_core::{Device, Result};
use fearless_simd::{Level, Simd, dispatch};

use super::kernels::storage;
use super::kernels::vector::{TILE, Tile, Vector, exp, highest};
use super::row_factors::{scaled_factors, summed_embeddings};
use super::rows::RowMap;
use super::weights::*;
use crate::support::parallel;
use crate::support::simd::{prefetch, simd};

/// The length of an embedding, which fills one AVX-512 register.
pub const WIDTH: usize = 16;
/// The floor of ln A and ln B. With the floor of ln w, it keeps every background above e^-80, which
/// is still a normal f32.
pub const LOWEST_FACTOR: f32 = -30.0;
/// The floor of ln w.
pub const LOWEST_TOKEN: f32 = -50.0;
/// Pair weights are clamped to this distance from zero, so that no sum of exp(logit) overflows.
pub const WIDEST_PAIR_WEIGHT: f32 = 25.0;

/// Enough rows, tokens or pairs to pay for a task.
pub const ROWS_IN_A_TASK: usize = 512;
pub const TOKENS_IN_A_TASK: usize = 32_768;
const PAIRS_IN_A_TASK: usize = 16_384;

pub type Embedding = Vector<WIDTH>;

/// exp(s): the factor by which a pair weight multiplies its pair's background. s is clamped to
/// within `widest` of zero.
#[inline(always)]
pub fn gain(pair_weight: f32, widest: f32) -> f32 {
    exp(pair_weight.clamp(-widest, widest))
}

/// The background of one set of weights: a mixture of classes.
pub struct Mixture {
    pub rows: Arc<RowMap>,
    pub classes: usize,
    /// How many tiles hold one row's classes.
    pub tiles: usize,
    /// x, for each row.
    pub embeddings: Vec<Embedding>,
    /// A, row after row. The padding of a row's last tile is zero.
    pub input_factors: Vec<Tile>,
    /// B, in the same layout.
    pub target_factors: Vec<Tile>,
    /// w, for each token.
    pub token_weights: Vec<f32>,
    /// The sum of w over each row's tokens.
    pub row_masses: Vec<f64>,
    /// C, padded as the factors are.
    pub class_sums: Vec<f64>,
    /// For each input row, the constant that the scaling subtracted from all of its logits.
    pub logit_shifts: Vec<f32>,
    /// The bound on the pair weights of a frozen model.
    pub widest_pair_weight: f32,
}

impl Mixture {
    pub fn new(rows: &Arc<RowMap>, weights: &Tensors) -> Result<Self> {
        // Without classes these tensors are absent, and count as zero.
        let values = |name| weights.get(name).map_or(Ok(Vec::new()), to_vec);
        let classes = weights.get(INPUT_PROJECTION).map_or(1, |projection| projection.dims()[1]);
        let table =
            weights.get(EMBEDDINGS).map(|table| table.to_device(&Device::Cpu)).transpose()?;
        let table = table.as_ref().map(storage::values).transpose()?;
        let embeddings = summed_embeddings(rows, table.as_deref().unwrap_or_default());
        let factors = |own_name, unseen_name, projection_name| -> Result<_> {
            let of_unseen = values(unseen_name)?.repeat(rows.unseen_rows().len());
            let own = [values(own_name)?, of_unseen].map(|own| Tile::pack(&own, classes));
            let mut projection = Tile::pack(&values(projection_name)?, classes);
            projection.resize(WIDTH * classes.div_ceil(TILE), Tile::ZERO);
            Ok(scaled_factors(&embeddings, &own, &projection, classes))
        };
        let (as_input, as_target) = parallel::join(
            || factors(INPUT_FACTORS, UNSEEN_INPUT_FACTORS, INPUT_PROJECTION),
            || factors(TARGET_FACTORS, UNSEEN_TARGET_FACTORS, TARGET_PROJECTION),
        );
        let (input_factors, mut logit_shifts) = as_input?;
        let (target_factors, mut row_biases) = as_target?;
        // Scaling B took each row's highest u out of the logits, so the biases put it back.
        for (row, band_bias) in rows.unseen_rows().zip(values(BAND_BIASES)?) {
            row_biases[row] += band_bias;
        }

        let mut token_weights = values(BIAS)?;
        let tasks =
            token_weights.chunks_mut(TOKENS_IN_A_TASK).zip(rows.row_of.chunks(TOKENS_IN_A_TASK));
        let highest_in_task = parallel::map(tasks, |(offsets, token_rows)| {
            offsets
                .iter_mut()
                .zip(token_rows)
                .for_each(|(offset, &row)| *offset += row_biases[row as usize]);
            simd(
                #[inline(always)]
                || highest(offsets),
            )
        });
        let shift = highest(&highest_in_task);
        logit_shifts.iter_mut().for_each(|highest_e| *highest_e += shift);
        parallel::for_each(token_weights.chunks_mut(TOKENS_IN_A_TASK), |offsets| {
            simd(
                #[inline(always)]
                || {
                    for offset in offsets {
                        *offset = exp((*offset - shift).clamp(LOWEST_TOKEN, 0.0));
                    }
                },
            )
        });

        let row_masses = rows.wide_sums(&token_weights);
        let class_sums = weighted_sum(&target_factors, &row_masses);
        let tiles = classes.div_ceil(TILE);
        Ok(Self {
            rows: rows.clone(),
            classes,
            tiles,
            embeddings,
            input_factors,
            target_factors,
            token_weights,
            row_masses,
            class_sums,
            logit_shifts,
            widest_pair_weight: WIDEST_PAIR_WEIGHT,
        })
    }

    /// One row of A.
    #[inline(always)]
    pub fn input_row(&self, row: usize) -> &[Tile] {
        &self.input_factors[row * self.tiles..][..self.tiles]
    }

    /// One row of B.
    #[inline(always)]
    pub fn target_row(&self, row: usize) -> &[Tile] {
        &self.target_factors[row * self.tiles..][..self.tiles]
    }

    /// Each class's factor in a `row` of A or B, times that class's entry in `weights`.
    pub fn weighted(&self, row: &[Tile], weights: &[f64]) -> impl Iterator<Item = f64> {
        Tile::unpack(row, self.classes)
            .zip(weights)
            .map(|(factor, weight)| f64::from(factor) * weight)
    }

    /// One pair's background, `w[j] x A[i] . B[j]`. It is computed in f64, so that subtracting it
    /// from the sum of [`Self::class_parts`] cancels accurately.
    pub fn background(&self, input: usize, target: usize) -> f64 {
        let a = self.input_row(self.rows.row_of[input] as usize);
        let row = self.rows.row_of[target] as usize;
        let product = dispatch!(Level::new(), simd => self.product(a, row, simd));
        product * f64::from(self.token_weights[target])
    }

    /// Writes [`Self::background`] for each of `inputs` with its target.
    pub fn write_backgrounds(&self, inputs: &[u32], targets: &[u32], backgrounds: &mut [f64]) {
        let row_of = |token: &u32| self.rows.row_of[*token as usize] as usize;
        let rows = Vec::from_iter(inputs.iter().map(row_of).zip(targets.iter().map(row_of)));
        for &(a, b) in &rows {
            for Vector(first_tile) in [&self.input_row(a)[0], &self.target_row(b)[0]] {
                prefetch(&first_tile[0]);
                prefetch(&first_tile[TILE / 2]);
            }
        }
        dispatch!(Level::new(), simd => for (product, (a, b)) in backgrounds.iter_mut().zip(rows) {
            *product = self.product(self.input_row(a), b, simd);
        });
        for (background, &target) in backgrounds.iter_mut().zip(targets) {
            *background *= f64::from(self.token_weights[target as usize]);
        }
    }

    /// [`Self::background`] for every target. The tokens of a row share one product.
    pub fn backgrounds(&self, input: usize) -> impl Iterator<Item = f64> {
        let a = self.input_row(self.rows.row_of[input] as usize);
        let mut products = vec![0.0; self.rows.len()];
        dispatch!(Level::new(), simd => for (tile, &a) in a.iter().enumerate() {
            let rows = self.target_factors.chunks_exact(self.tiles);
            for (product, b) in products.iter_mut().zip(rows) {
                *product += a.wide_dot(&b[tile], simd);
            }
        });
        let tokens = self.rows.row_of.iter().zip(&self.token_weights);
        tokens.map(move |(&row, &weight)| products[row as usize] * f64::from(weight))
    }

    /// The dot product of `a`, a row of A, with one `row` of B.
    #[inline(always)]
    fn product<S: Simd>(&self, a: &[Tile], row: usize, simd: S) -> f64 {
        let mut product = 0.0;
        for (a, b) in a.iter().zip(self.target_row(row)) {
            product += a.wide_dot(b, simd);
        }
        product
    }

    /// The softmax's denominator for `input`, whose seen pairs have these `targets` and
    /// `pair_weights`.
    pub fn normalizer(&self, input: usize, targets: &[u32], pair_weights: &[f32]) -> f64 {
        let sums_of_task = |(targets, pair_weights)| {
            dispatch!(Level::new(), simd => {
                self.seen_sums(input, targets, pair_weights, simd)
            })
        };
        let (seen_background, seen) = if targets.len() <= PAIRS_IN_A_TASK {
            sums_of_task((targets, pair_weights))
        } else {
            let tasks = targets.chunks(PAIRS_IN_A_TASK).zip(pair_weights.chunks(PAIRS_IN_A_TASK));
            let sums = parallel::map(tasks, sums_of_task);
            (sums.iter().map(|sums| sums.0).sum(), sums.iter().map(|sums| sums.1).sum())
        };
        // If every target was seen after `input`, this difference is rounding error, of either
        // sign.
        seen + (self.class_parts(input).sum::<f64>() - seen_background).clamp(0.0, f64::MAX)
    }

    /// The sums of the backgrounds and of exp(logit) over some seen pairs of `input`.
    #[inline(always)]
    fn seen_sums<S: Simd>(
        &self,
        input: usize,
        targets: &[u32],
        pair_weights: &[f32],
        simd: S,
    ) -> (f64, f64) {
        let a = self.input_row(self.rows.row_of[input] as usize);
        let mut seen_background = 0.0;
        let mut seen = 0.0;
        let mut gains = [0.0; 64];
        let mut tokens = [(0, 0.0); 64];
        for (targets, pair_weights) in targets.chunks(64).zip(pair_weights.chunks(64)) {
            // In a loop of their own, the cache misses of these reads overlap.
            for (token, &target) in tokens.iter_mut().zip(targets) {
                *token = (self.rows.row_of[target as usize], self.token_weights[target as usize]);
            }
            for (slot, &pair_weight) in gains.iter_mut().zip(pair_weights) {
                *slot = gain(pair_weight, self.widest_pair_weight);
            }
            for (&(row, weight), &gain) in tokens[..targets.len()].iter().zip(&gains) {
                let background = self.product(a, row as usize, simd) * f64::from(weight);
                seen_background += background;
                seen += background * f64::from(gain);
            }
        }
        (seen_background, seen)
    }

    /// `A[i, k] x C[k]` for each class k. Their sum is the background of `input` over all targets.
    pub fn class_parts(&self, input: usize) -> impl Iterator<Item = f64> {
        self.weighted(self.input_row(self.rows.row_of[input] as usize), &self.class_sums)
    }

    /// One entry of B.
    pub fn target_factor(&self, row: usize, class: usize) -> f64 {
        self.target_row(row)[class / TILE].0[class % TILE].into()
    }

    /// The probability that `class` picks `token`.
    pub fn probability_in(&self, class: usize, token: usize) -> f64 {
        let b = self.target_factor(self.rows.row_of[token] as usize, class);
        f64::from(self.token_weights[token]) * b / self.class_sums[class]
    }
}

/// The sum of the rows of `factors`, each times its weight.
pub fn weighted_sum(factors: &[Tile], row_weights: &[f64]) -> Vec<f64> {
    let tiles = factors.len() / row_weights.len();
    let sum_of_tile = |tile: usize| {
        simd(
            #[inline(always)]
            || {
                let mut sums = [0.0; TILE];
                for (row, weight) in factors.chunks_exact(tiles).zip(row_weights) {
                    for (sum, factor) in sums.iter_mut().zip(row[tile].0) {
                        *sum += weight * f64::from(factor);
                    }
                }
                sums
            },
        )
    };
    (0..tiles).flat_map(sum_of_tile).collect()
}
