//! The three updates in place, each in one pass on all cores. `rules.rs` has their plain
//! twins and their formulas.

use std::ops::Range;

use candle_core::{Result, Tensor};
use fearless_simd::{Level, Simd, dispatch};

use super::rules::{EPSILON, Update};
use crate::dataset::Batch;
use crate::model::kernels::ragged::RaggedRows;
use crate::model::kernels::storage::{in_place, values};
use crate::model::kernels::vector::{resized, take};
use crate::support::parallel;
use crate::support::simd::simd;

/// Weights in one task: enough to pay for handing it to a thread.
const TASK: usize = 1 << 15;

/// The penalty's first and second derivatives at `weight`.
#[inline(always)]
fn penalty(update: Update, weight: f32) -> (f32, f32) {
    let of_squares = 2.0 * update.squares as f32;
    if update.discount == 0.0 {
        return (of_squares * weight, of_squares);
    }
    let reciprocal = 1.0 / (weight * weight + update.smoothing as f32).sqrt();
    let of_discount = update.discount as f32 * reciprocal;
    (
        (of_discount + of_squares) * weight,
        of_discount * update.smoothing as f32 * reciprocal * reciprocal + of_squares,
    )
}

pub fn sgd(update: Update, weights: &Tensor, gradient: &Tensor, state: &Tensor) -> Result<()> {
    let gradient = values::<f32>(gradient)?;
    in_place(weights, |weights| {
        in_place(state, |velocities| {
            let tasks = weights.chunks_mut(TASK).zip(gradient.chunks(TASK));
            parallel::for_each(
                tasks.zip(velocities.chunks_mut(TASK)),
                |((weights, gradient), velocities)| {
                    simd(
                        #[inline(always)]
                        || sgd_task(update, weights, gradient, velocities),
                    )
                },
            );
            Ok(())
        })
    })
}

#[inline(always)]
fn sgd_task(update: Update, weights: &mut [f32], gradient: &[f32], velocities: &mut [f32]) {
    for ((weight, gradient), velocity) in weights.iter_mut().zip(gradient).zip(velocities) {
        let gradient = gradient + penalty(update, *weight).0;
        *velocity = update.beta1 as f32 * *velocity + gradient;
        *weight -= update.rate as f32 * *velocity;
    }
}

pub fn adam(update: Update, weights: &Tensor, gradient: &Tensor, state: &Tensor) -> Result<()> {
    let gradient = values::<f32>(gradient)?;
    in_place(weights, |weights| {
        in_place(state, |state| {
            let (means, squares) = state.split_at_mut(weights.len());
            let [weights, means, squares] =
                [weights, means, squares].map(|all| all.chunks_mut(TASK));
            let tasks = weights.zip(gradient.chunks(TASK)).zip(means.zip(squares));
            parallel::for_each(tasks, |((weights, gradient), (means, squares))| {
                simd(
                    #[inline(always)]
                    || adam_task(update, weights, gradient, means, squares),
                )
            });
            Ok(())
        })
    })
}

#[inline(always)]
fn adam_task(
    update: Update,
    weights: &mut [f32],
    gradient: &[f32],
    means: &mut [f32],
    squares: &mut [f32],
) {
    let rate = (update.rate * update.mean_correction) as f32;
    for ((weight, gradient), (mean, square)) in
        weights.iter_mut().zip(gradient).zip(means.iter_mut().zip(squares))
    {
        let gradient = gradient + penalty(update, *weight).0;
        *mean = update.beta1 as f32 * *mean + (1.0 - update.beta1) as f32 * gradient;
        *square =
            update.beta2 as f32 * *square + (1.0 - update.beta2) as f32 * (gradient * gradient);
        *weight -=
            rate * *mean / ((*square * update.square_correction as f32).sqrt() + EPSILON as f32);
    }
}

pub fn newton(update: Update, weights: &Tensor, gradient: &Tensor, batch: &Batch) -> Result<()> {
    let gradient = values::<f32>(gradient)?;
    let gradient = &*gradient;
    in_place(weights, |weights| {
        parallel::for_each(batch.pairs.tasks(weights), |(inputs, weights)| {
            dispatch!(Level::new(), simd => {
                newton_task(update, weights, gradient, batch, inputs, simd)
            })
        });
        Ok(())
    })
}

/// Moves the `weights` of the pairs of `inputs`. `gradient` is that of all pairs.
#[inline(always)]
fn newton_task<S: Simd>(
    update: Update,
    mut weights: &mut [f32],
    gradient: &[f32],
    batch: &Batch,
    inputs: Range<usize>,
    simd: S,
) {
    let rate = update.rate as f32;
    let coupling = 1.0 - update.damping as f32;
    let mut by_pair = [const { Vec::new() }; 4];
    let mut by_input = [const { Vec::new() }; 3];
    for rows in RaggedRows::blocks(&batch.pairs, inputs) {
        let inputs = rows.inputs.clone();
        let block = rows.pairs.clone();
        let weights = take(&mut weights, block.len());
        let gradient = &gradient[block.clone()];
        let shares = &batch.shares[block.clone()];
        let input_shares = &batch.input_shares[inputs.clone()];
        let [responses, joint_gradients, cancelled, joint_movements] =
            resized(&mut by_pair, rows.padded_length());
        let [input_gradients, input_cancelled, input_movements] =
            resized(&mut by_input, inputs.len());

        for pair in 0..block.len() {
            let (penalty_gradient, penalty_curvature) = penalty(update, weights[pair]);
            let expected = (gradient[pair] + shares[pair]).max(0.0);
            let wanted = (shares[pair] - penalty_gradient).max(0.0);
            let m = 0.5 * (expected + wanted);
            let inverse_curvature = 1.0 / (m + EPSILON as f32 + penalty_curvature);
            let own_movement = (gradient[pair] + penalty_gradient) * inverse_curvature;
            weights[pair] -= rate * own_movement;
            responses[pair] = m * inverse_curvature;
            joint_gradients[pair] = m * own_movement;
            cancelled[pair] = m * responses[pair];
        }

        rows.sums(joint_gradients, input_gradients, simd);
        rows.sums(cancelled, input_cancelled, simd);
        for input in 0..inputs.len() {
            let joint_gradient = coupling * input_gradients[input];
            let cancelled = input_cancelled[input].min(input_shares[input]);
            let joint_curvature = input_shares[input] - coupling * cancelled + EPSILON as f32;
            input_movements[input] = rate * joint_gradient / joint_curvature;
        }
        rows.spread(input_movements, joint_movements);
        for pair in 0..block.len() {
            weights[pair] -= responses[pair] * joint_movements[pair];
        }
    }
}
