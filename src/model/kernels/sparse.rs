//! The sparse model's loss and gradients, in five passes:
//!
//! | pass | over | gives |
//! | --- | --- | --- |
//! | `Mixture::new` | rows and tokens | A, B and w |
//! | `Cells::forward` | cells | q = A . B |
//! | `PairPass::run` | pairs | the loss, and the gradients of s, ln w and ln q |
//! | `Cells::backward` | cells | the gradients of A and B, and so of e, u and b |
//! | `factors::backward` | rows | the gradients of the weights behind e and u |

use std::ops::Range;
use std::sync::Arc;

use candle_core::{DType, Device, Result, Tensor};
use fearless_simd::{Level, dispatch};
use rayon::prelude::*;

use super::cells::Cells;
use super::factors;
use super::pairs::{PairPass, PairSums, refilled};
use super::storage::{in_place, values};
use super::vector::{TILE, Tile, simd, sum, take};
use crate::dataset::{Batch, PairCounts};
use crate::model::mixture::{Mixture, ROWS_IN_A_TASK, TOKENS_IN_A_TASK, weighted_sum};
use crate::model::rows::RowMap;
use crate::model::weights::{BIAS, EMBEDDINGS, PAIR_WEIGHTS, Tensors};

/// The kernel's indexes, and its working memory.
pub struct SparseKernel {
    rows: Arc<RowMap>,
    cells: Cells,
    input_of_pair: Vec<u16>,
    unseen_shares: Vec<f32>,
    /// The same, summed by row.
    unseen_by_row: Vec<f32>,
    /// The inputs of each task of the pass over pairs, and the rows of each task over cells.
    input_tasks: Vec<Range<usize>>,
    row_tasks: Vec<Range<usize>>,
    /// Each task's own sums, so that no two threads add to one.
    pair_sums: Vec<PairSums>,
    b_gradients: Vec<Vec<Tile>>,
    products: Vec<f32>,
    product_gradients: Vec<f32>,
    pair_weight_gradients: Tensor,
}

impl SparseKernel {
    pub fn new(pairs: &PairCounts, rows: &Arc<RowMap>, unseen_shares: Vec<f32>) -> Result<Self> {
        let cells = Cells::new(pairs, rows);

        let mut unseen_by_row = vec![0.0; rows.len()];
        rows.row_of
            .iter()
            .zip(&unseen_shares)
            .for_each(|(&row, share)| unseen_by_row[row as usize] += share);
        let tasks = task_count(pairs);
        Ok(Self {
            rows: rows.clone(),
            input_of_pair: pairs
                .inputs_in_rows(0..pairs.vocab_size())
                .map(|input| input as u16)
                .collect(),
            unseen_shares,
            unseen_by_row,
            input_tasks: even_ranges(pairs.vocab_size(), tasks, |input| pairs.rows(0..input).len()),
            row_tasks: even_ranges(rows.len(), tasks, |row| cells.starts[row]),
            pair_sums: (0..tasks).map(|_| PairSums::default()).collect(),
            b_gradients: vec![Vec::new(); tasks],
            products: vec![0.0; cells.target_rows.len()],
            product_gradients: vec![0.0; cells.target_rows.len()],
            pair_weight_gradients: Tensor::zeros(pairs.distinct(), DType::F32, &Device::Cpu)?,
            cells,
        })
    }

    /// The loss, and each tensor's gradient.
    pub fn gradients(&mut self, weights: &Tensors, batch: &Batch) -> Result<(f64, Tensors)> {
        let mixture = Mixture::new(&self.rows, weights)?;
        self.cells.forward(&mixture, &self.row_tasks, &mut self.products);
        let class_sums = narrowed(&mixture.class_sums);
        self.pass_over_pairs(&mixture, &class_sums, &values(&weights[PAIR_WEIGHTS])?, batch)?;
        let scales = Vec::from_iter(
            (0..self.rows.len())
                .map(|row| self.pair_sums.iter().map(|sums| sums.scales[row]).sum()),
        );
        let class_sum_gradients = narrowed(&weighted_sum(&mixture.input_factors, &scales));

        let mut tensors = Tensors::new();
        if weights.contains_key(EMBEDDINGS) {
            let e_gradients = self.pass_back_over_cells(&mixture, &class_sums, &scales);
            let u_gradients = self.u_gradients(&mixture, &class_sum_gradients);
            tensors = factors::backward(&mixture, weights, &e_gradients, &u_gradients)?;
        }
        tensors.insert(BIAS, self.bias_gradients(&mixture, &class_sum_gradients)?);
        tensors.insert(PAIR_WEIGHTS, self.pair_weight_gradients.clone());
        Ok((self.pair_sums.iter().map(|sums| sums.loss).sum(), tensors))
    }

    fn pass_over_pairs(
        &mut self,
        mixture: &Mixture,
        class_sums: &[Tile],
        pair_weights: &[f32],
        batch: &Batch,
    ) -> Result<()> {
        let pass = PairPass {
            mixture,
            batch,
            unseen_shares: &self.unseen_shares,
            pair_weights,
            input_of_pair: &self.input_of_pair,
            cell_of_pair: &self.cells.of_pair,
            products: &self.products,
            background_sums: &row_products(&mixture.input_factors, class_sums),
        };
        in_place(&self.pair_weight_gradients, |mut gradients| {
            let parts = Vec::from_iter(
                self.input_tasks
                    .iter()
                    .map(|inputs| take(&mut gradients, batch.pairs.rows(inputs.clone()).len())),
            );
            (&self.input_tasks, parts, &mut self.pair_sums).into_par_iter().for_each(
                |(inputs, gradients, sums)| {
                    simd(
                        #[inline(always)]
                        || pass.run(inputs.clone(), gradients, sums),
                    )
                },
            );
            Ok(())
        })
    }

    /// Gives the gradient of e, and leaves the cells' parts of that of B in `b_gradients`.
    fn pass_back_over_cells(
        &mut self,
        mixture: &Mixture,
        class_sums: &[Tile],
        scales: &[f64],
    ) -> Vec<Tile> {
        self.product_gradients.par_chunks_mut(TOKENS_IN_A_TASK).enumerate().for_each(
            |(task, gradients)| {
                let first = task * TOKENS_IN_A_TASK;
                gradients.fill(0.0);
                self.pair_sums.iter().for_each(|sums| add_to(gradients, &sums.by_cell[first..]));
                gradients
                    .iter_mut()
                    .zip(&self.products[first..])
                    .for_each(|(gradient, product)| *gradient /= product);
            },
        );

        let mut e_gradients: Vec<_> =
            rayon::iter::repeat_n(Tile::ZERO, mixture.input_factors.len()).collect();
        let mut rest = e_gradients.as_mut_slice();
        let parts = Vec::from_iter(
            self.row_tasks.iter().map(|rows| take(&mut rest, rows.len() * mixture.tiles)),
        );
        (&self.row_tasks, parts, &mut self.b_gradients).into_par_iter().for_each(
            |(rows, gradients, b_gradients)| {
                simd(
                    #[inline(always)]
                    || {
                        let b_gradients = refilled(b_gradients, mixture.target_factors.len());
                        self.cells.backward(
                            mixture,
                            rows.clone(),
                            &self.product_gradients,
                            gradients,
                            b_gradients,
                        );
                        let ones = mixture.target_row(self.rows.unseen_row());
                        for (row, gradients) in
                            rows.clone().zip(gradients.chunks_exact_mut(mixture.tiles))
                        {
                            let a = mixture.input_row(row);
                            let unseen = self.unseen_by_row[row]
                                / a.iter().map(|tile| sum(&tile.0)).sum::<f32>();
                            for (tile, gradient) in gradients.iter_mut().enumerate() {
                                gradient.add_scaled(scales[row] as f32, &class_sums[tile]);
                                gradient.add_scaled(-unseen, &ones[tile]);
                                *gradient = gradient.times(&a[tile]);
                            }
                        }
                    },
                )
            },
        );
        e_gradients
    }

    fn u_gradients(&self, mixture: &Mixture, class_sum_gradients: &[Tile]) -> Vec<Tile> {
        let gradient = |(at, b): (usize, &Tile)| {
            let mut gradient = Tile::ZERO;
            gradient.add_scaled(
                mixture.row_masses[at / mixture.tiles] as f32,
                &class_sum_gradients[at % mixture.tiles],
            );
            self.b_gradients.iter().for_each(|part| gradient.add_scaled(1.0, &part[at]));
            gradient.times(b)
        };
        mixture
            .target_factors
            .par_iter()
            .with_min_len(ROWS_IN_A_TASK)
            .enumerate()
            .map(gradient)
            .collect()
    }

    fn bias_gradients(&self, mixture: &Mixture, class_sum_gradients: &[Tile]) -> Result<Tensor> {
        let mut mass_gradients = row_products(&mixture.target_factors, class_sum_gradients);
        if !self.unseen_shares.is_empty() {
            let unseen = self.rows.unseen_row();
            mass_gradients[unseen] -= sum(&self.unseen_by_row) / mixture.row_masses[unseen] as f32;
        }
        let mut gradients = vec![0.0; self.rows.row_of.len()];
        gradients.par_chunks_mut(TOKENS_IN_A_TASK).enumerate().for_each(|(task, gradients)| {
            let first = task * TOKENS_IN_A_TASK;
            let tokens = mixture.token_weights[first..].iter().zip(&self.rows.row_of[first..]);
            for (gradient, (weight, &row)) in gradients.iter_mut().zip(tokens) {
                *gradient = weight * mass_gradients[row as usize];
            }
            self.pair_sums.iter().for_each(|sums| add_to(gradients, &sums.by_target[first..]));
        });
        Tensor::from_vec(gradients, self.rows.row_of.len(), &Device::Cpu)
    }
}

/// How many tasks share each pass. Each task needs its own sums, as long as V and the cells, so
/// only a large corpus gains from more than two.
pub fn task_count(pairs: &PairCounts) -> usize {
    match pairs.distinct() {
        ..10_000 => 1,
        many @ 4_000_000.. if many > 4 * pairs.vocab_size() => 4,
        _ => 2,
    }
}

fn add_to(sums: &mut [f32], parts: &[f32]) {
    sums.iter_mut().zip(parts).for_each(|(sum, part)| *sum += part);
}

fn narrowed(values: &[f64]) -> Vec<Tile> {
    Tile::pack(&Vec::from_iter(values.iter().map(|&value| value as f32)), TILE)
}

/// The dot product of each row of `factors` with `vector`.
fn row_products(factors: &[Tile], vector: &[Tile]) -> Vec<f32> {
    let mut products = vec![0.0; factors.len() / vector.len()];
    dispatch!(Level::new(), simd => for (product, row) in products.iter_mut().zip(factors.chunks_exact(vector.len())) {
        for (a, b) in row.iter().zip(vector) {
            *product += a.dot(b, simd);
        }
    });
    products
}

/// Cuts `0..length` into ranges of about equal work. `entries_before` counts the pairs or cells of
/// the items before one, and an item costs as much as a few of those.
fn even_ranges(
    length: usize,
    count: usize,
    entries_before: impl Fn(usize) -> usize,
) -> Vec<Range<usize>> {
    let work_before = |item: usize| entries_before(item) + 4 * item;
    let end = |range: usize| {
        (0..length)
            .find(|&item| work_before(item) * count >= work_before(length) * range)
            .unwrap_or(length)
    };
    (0..count).map(|range| end(range)..end(range + 1)).collect()
}
