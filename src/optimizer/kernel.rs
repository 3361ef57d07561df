//! Adam in place, in one pass on all cores. `optimizer::adam` is its plain twin.

use candle_core::{Result, Tensor};
use fearless_simd::{Level, dispatch};
use rayon::prelude::*;

use super::{AdamStep, EPSILON};
use crate::model::kernels::storage::{in_place, values};

/// Weights in one task: enough to pay for handing it to a thread.
const TASK: usize = 1 << 15;

pub(super) fn adam(
    weights: &Tensor,
    gradient: &Tensor,
    state: &Tensor,
    step: AdamStep,
) -> Result<()> {
    let gradient = values::<f32>(gradient)?;
    in_place(weights, |weights| {
        in_place(state, |state| {
            let (means, squares) = state.split_at_mut(weights.len());
            let [weights, means, squares] =
                [weights, means, squares].map(|all| all.par_chunks_mut(TASK));
            let tasks = (weights, gradient.par_chunks(TASK), means, squares).into_par_iter();
            tasks.for_each(|(weights, gradient, means, squares)| {
                dispatch!(Level::new(), _ => update(weights, gradient, means, squares, step));
            });
            Ok(())
        })
    })
}

#[inline(always)]
fn update(
    weights: &mut [f32],
    gradient: &[f32],
    means: &mut [f32],
    squares: &mut [f32],
    step: AdamStep,
) {
    let [keep_mean, add_mean, keep_square, add_square] =
        [step.beta1, 1.0 - step.beta1, step.beta2, 1.0 - step.beta2].map(|share| share as f32);
    let (rate, correction) =
        ((step.rate * step.mean_correction) as f32, step.square_correction as f32);
    for ((weight, gradient), (mean, square)) in
        weights.iter_mut().zip(gradient).zip(means.iter_mut().zip(squares))
    {
        *mean = keep_mean * *mean + add_mean * gradient;
        *square = keep_square * *square + add_square * (gradient * gradient);
        *weight -= rate * *mean / ((*square * correction).sqrt() + EPSILON as f32);
    }
}
