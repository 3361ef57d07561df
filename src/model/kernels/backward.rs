//! The sparse kernel's backward pass: from the sums of `pairs.rs` to each tensor's gradient.

use std::ops::Range;

use candle_core::{Device, Result, Tensor};
use rayon::prelude::*;

use super::factors;
use super::pairs::refilled;
use super::sparse::{Activations, Buffers, narrowed, row_products};
use super::vector::{Tile, simd, take};
use crate::model::mixture::{Mixture, ROWS_IN_A_TASK, TOKENS_IN_A_TASK, weighted_sum};
use crate::model::weights::{BAND_BIASES, BIAS, PAIR_WEIGHTS, Tensors};

impl Activations {
    pub fn backward(mut self) -> Result<Tensors> {
        // Add up the tasks' scales: for each row, the gradient of its background's sum, A . C.
        let scale = |row: usize| self.buffers.pair_sums.iter().map(|sums| sums.scales[row]).sum();
        let mut scales = Vec::from_iter((0..self.kernel.rows.len()).map(scale));
        let kernel = self.kernel.clone();
        if let Some(prior) = &kernel.prior {
            prior.add_to_scales(&self.background_sums, &mut scales);
        }
        let class_sum_gradients = narrowed(&weighted_sum(&self.mixture.input_factors, &scales));
        let mut mass_gradients = row_products(&self.mixture.target_factors, &class_sum_gradients);

        // Without a prior there are no classes, and so no factors.
        let mut tensors = Tensors::new();
        if let Some(prior) = &kernel.prior {
            self.write_product_gradients();
            let mut e_gradients = self.e_gradients(&scales);
            let mut u_gradients = self.u_gradients(&class_sum_gradients);
            prior.add_to_factors(&self.mixture, &mut e_gradients, &mut u_gradients);
            prior.add_to_masses(&self.mixture, &mut mass_gradients);
            tensors =
                factors::backward(&self.mixture, &kernel.weights, &e_gradients, &u_gradients)?;

            let of_band = |row: usize| self.mixture.row_masses[row] as f32 * mass_gradients[row];
            let band_gradients = kernel.rows.unseen_rows().map(of_band);
            tensors.insert(BAND_BIASES.into(), Tensor::from_iter(band_gradients, &Device::Cpu)?);
        }
        tensors.insert(BIAS.into(), self.bias_gradients(&mass_gradients)?);
        tensors.insert(PAIR_WEIGHTS.into(), self.buffers.pair_weight_gradients.clone());
        *self.kernel.spare_buffers.lock().expect("no holder panics") = Some(self.buffers);
        Ok(tensors)
    }

    /// The gradient of each cell's q is that of ln q, divided by q.
    fn write_product_gradients(&mut self) {
        let Buffers { product_gradients, products, pair_sums, .. } = &mut self.buffers;
        let tasks = product_gradients.par_chunks_mut(TOKENS_IN_A_TASK).enumerate();
        tasks.for_each(|(task, gradients)| {
            let first = task * TOKENS_IN_A_TASK;
            gradients.fill(0.0);
            pair_sums.iter().for_each(|sums| add_to(gradients, &sums.by_cell[first..]));
            for (gradient, product) in gradients.iter_mut().zip(&products[first..]) {
                *gradient /= product;
            }
        });
    }

    /// The gradient of e: `(scale x C + the cells' part of A's gradient) x A`. The same pass leaves
    /// the cells' part of B's gradient in `b_gradients`.
    fn e_gradients(&mut self, scales: &[f64]) -> Vec<Tile> {
        let Self { kernel, mixture, class_sums, buffers, .. } = self;
        let Buffers { product_gradients, b_gradients, .. } = buffers;
        let length = mixture.input_factors.len();
        let mut e_gradients: Vec<_> = rayon::iter::repeat_n(Tile::ZERO, length).collect();
        let mut rest = e_gradients.as_mut_slice();
        let part_of = |rows: &Range<usize>| take(&mut rest, rows.len() * mixture.tiles);
        let parts = Vec::from_iter(kernel.row_tasks.iter().map(part_of));

        let tasks = (&kernel.row_tasks, parts, b_gradients).into_par_iter();
        tasks.for_each(|(rows, gradients, b_gradients)| {
            simd(
                #[inline(always)]
                || {
                    let b_gradients = refilled(b_gradients, length);
                    let cells = &kernel.cells;
                    cells.backward(
                        mixture,
                        rows.clone(),
                        product_gradients,
                        gradients,
                        b_gradients,
                    );
                    let by_row = gradients.chunks_exact_mut(mixture.tiles);
                    for (row, gradients) in rows.clone().zip(by_row) {
                        for (tile, a) in mixture.input_row(row).iter().enumerate() {
                            gradients[tile].add_scaled(scales[row] as f32, &class_sums[tile]);
                            gradients[tile] = gradients[tile].times(a);
                        }
                    }
                },
            )
        });
        e_gradients
    }

    /// The gradient of u: `(mass x the gradient of C + the cells' part of B's gradient) x B`.
    fn u_gradients(&self, class_sum_gradients: &[Tile]) -> Vec<Tile> {
        let Mixture { row_masses, tiles, target_factors, .. } = &self.mixture;
        let gradient = |(at, b): (usize, &Tile)| {
            let mut gradient = Tile::ZERO;
            gradient.add_scaled(row_masses[at / tiles] as f32, &class_sum_gradients[at % tiles]);
            self.buffers.b_gradients.iter().for_each(|part| gradient.add_scaled(1.0, &part[at]));
            gradient.times(b)
        };
        target_factors.par_iter().with_min_len(ROWS_IN_A_TASK).enumerate().map(gradient).collect()
    }

    /// The gradient of b: `w x the gradient of its row's mass + the seen pairs' part`.
    fn bias_gradients(&self, mass_gradients: &[f32]) -> Result<Tensor> {
        let Mixture { rows, token_weights, .. } = &self.mixture;
        let mut gradients = vec![0.0; token_weights.len()];
        gradients.par_chunks_mut(TOKENS_IN_A_TASK).enumerate().for_each(|(task, gradients)| {
            let first = task * TOKENS_IN_A_TASK;
            let tokens = token_weights[first..].iter().zip(&rows.row_of[first..]);
            for (gradient, (weight, &row)) in gradients.iter_mut().zip(tokens) {
                *gradient = weight * mass_gradients[row as usize];
            }
            if let Some(prior) = &self.kernel.prior {
                let even_shares = &prior.even_targets[first..];
                gradients.iter_mut().zip(even_shares).for_each(|(sum, share)| *sum -= share);
            }
            for sums in &self.buffers.pair_sums {
                add_to(gradients, &sums.by_target[first..]);
            }
        });
        Tensor::from_vec(gradients, token_weights.len(), &Device::Cpu)
    }
}

fn add_to(sums: &mut [f32], parts: &[f32]) {
    sums.iter_mut().zip(parts).for_each(|(sum, part)| *sum += part);
}
