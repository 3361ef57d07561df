//! Adam's and Newton's updates in place, each in one pass on all cores. `rules.rs` has their plain
//! twins and their formulas.

use candle_core::{Result, Tensor};
use rayon::prelude::*;

use super::rules::{EPSILON, Update};
use crate::model::kernels::storage::{in_place, values};
use crate::model::kernels::vector::simd;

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

pub fn adam(update: Update, weights: &Tensor, gradient: &Tensor, state: &Tensor) -> Result<()> {
    let gradient = values::<f32>(gradient)?;
    in_place(weights, |weights| {
        in_place(state, |state| {
            let (means, squares) = state.split_at_mut(weights.len());
            let [weights, means, squares] =
                [weights, means, squares].map(|all| all.par_chunks_mut(TASK));
            (weights, gradient.par_chunks(TASK), means, squares).into_par_iter().for_each(
                |(weights, gradient, means, squares)| {
                    simd(
                        #[inline(always)]
                        || adam_task(update, weights, gradient, means, squares),
                    )
                },
            );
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

pub fn newton(update: Update, weights: &Tensor, gradient: &Tensor, shares: &[f32]) -> Result<()> {
    let gradient = values::<f32>(gradient)?;
    in_place(weights, |weights| {
        (weights.par_chunks_mut(TASK), gradient.par_chunks(TASK), shares.par_chunks(TASK))
            .into_par_iter()
            .for_each(|(weights, gradient, shares)| {
                simd(
                    #[inline(always)]
                    || newton_task(update, weights, gradient, shares),
                )
            });
        Ok(())
    })
}

#[inline(always)]
fn newton_task(update: Update, weights: &mut [f32], gradient: &[f32], shares: &[f32]) {
    for ((weight, gradient), share) in weights.iter_mut().zip(gradient).zip(shares) {
        let (penalty_gradient, penalty_curvature) = penalty(update, *weight);
        let expected = (gradient + share).max(0.0);
        let wanted = (share - penalty_gradient).max(0.0);
        let curvature = 0.5 * (expected + wanted) + EPSILON as f32 + penalty_curvature;
        *weight -= update.rate as f32 * (gradient + penalty_gradient) / curvature;
    }
}
