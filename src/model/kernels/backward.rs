//! The sparse kernel's backward pass: from the gradients of `pairs.rs` to each tensor's.

use candle_core::{Device, Result, Tensor};

use super::factors::{self, RowGradients};
use super::scatter::scatter_sum;
use super::sparse::{Activations, Buffers, narrowed, row_products};
use crate::dataset::PairCounts;
use crate::model::mixture::{Mixture, TOKENS_IN_A_TASK, weighted_sum};
use crate::model::prior::Prior;
use crate::model::weights::{BAND_BIASES, BIAS, PAIR_WEIGHTS, Tensors};
use crate::support::parallel;
use crate::support::simd::simd;

impl Activations {
    pub fn backward(self, pairs: &PairCounts) -> Result<Tensors> {
        let Self { kernel, mixture, class_sums, background_sums, mut buffers } = self;
        let Buffers { background_gradients, scales, products, product_gradients, .. } =
            &mut buffers;
        let prior = kernel.prior.as_ref();

        // For each row, the gradient of its background's sum, A . C. From that, those of C and of
        // each row's mass.
        let mut scales = kernel.rows.wide_sums(scales);
        prior.inspect(|prior| prior.add_to_scales(&background_sums, &mut scales));
        let class_sum_gradients = narrowed(&weighted_sum(&mixture.input_factors, &scales));
        let mut mass_gradients = row_products(&mixture.target_factors, &class_sum_gradients);
        prior.inspect(|prior| prior.add_to_masses(&mixture, &mut mass_gradients));

        // The gradient of ln g is summed by target and by cell, each on half of the threads.
        let threads = rayon::current_num_threads().div_ceil(2);
        let of_biases = || {
            let mut gradients = vec![0.0; pairs.vocab_size()];
            scatter_sum(pairs.targets(), background_gradients, &mut gradients, threads);
            add_to_biases(&mixture, prior, &mass_gradients, &mut gradients);
            Tensor::from_vec(gradients, pairs.vocab_size(), &Device::Cpu)
        };
        let of_factors = || {
            // Without a prior there are no classes, and so no factors.
            let Some(prior) = prior else { return Ok(Tensors::new()) };
            scatter_sum(&kernel.cells.of_pair, background_gradients, product_gradients, threads);
            divide(product_gradients, products);
            // q is needed no more, so its buffer takes the gradients in the other order.
            let numbers = &kernel.cells.in_target_order;
            parallel::update(products, |at, c| *c = product_gradients[numbers[at] as usize]);
            let so_far = RowGradients {
                by_input: product_gradients,
                by_target: products,
                scales: &scales,
                class_sums: &class_sums,
                class_sum_gradients: &class_sum_gradients,
            };
            let mut tensors = factors::backward(&kernel, &mixture, prior, &so_far)?;

            let of_band = |row: usize| mixture.row_masses[row] as f32 * mass_gradients[row];
            let band_gradients = kernel.rows.unseen_rows().map(of_band);
            tensors.insert(BAND_BIASES.into(), Tensor::from_iter(band_gradients, &Device::Cpu)?);
            Result::Ok(tensors)
        };
        let (tensors, bias_gradients) = parallel::join(of_factors, of_biases);

        let mut tensors = tensors?;
        tensors.insert(BIAS.into(), bias_gradients?);
        tensors.insert(PAIR_WEIGHTS.into(), buffers.pair_weight_gradients.clone());
        *kernel.spare_buffers.lock().expect("no holder panics") = Some(buffers);
        Ok(tensors)
    }
}

/// Turns the `gradients` of each cell's ln q into those of q, which are the `products`.
fn divide(gradients: &mut [f32], products: &[f32]) {
    let tasks = gradients.chunks_mut(TOKENS_IN_A_TASK).zip(products.chunks(TOKENS_IN_A_TASK));
    parallel::for_each(tasks, |(gradients, products)| {
        simd(
            #[inline(always)]
            || {
                for (gradient, product) in gradients.iter_mut().zip(products) {
                    *gradient /= product;
                }
            },
        )
    });
}

/// Adds `w x the gradient of its row's mass` and the prior's part to the `gradients` of b, which
/// have the seen pairs' part.
fn add_to_biases(
    mixture: &Mixture,
    prior: Option<&Prior>,
    mass_gradients: &[f32],
    gradients: &mut [f32],
) {
    parallel::for_each(gradients.chunks_mut(TOKENS_IN_A_TASK).enumerate(), |(task, gradients)| {
        let first = task * TOKENS_IN_A_TASK;
        let tokens = mixture.token_weights[first..].iter().zip(&mixture.rows.row_of[first..]);
        for (gradient, (weight, &row)) in gradients.iter_mut().zip(tokens) {
            *gradient += weight * mass_gradients[row as usize];
        }
        if let Some(prior) = prior {
            let even_shares = &prior.even_targets[first..];
            gradients.iter_mut().zip(even_shares).for_each(|(sum, share)| *sum -= share);
        }
    });
}
