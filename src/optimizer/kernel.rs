//! Adam in place, on all cores. `optimizer::adam` is its plain twin.
//!
//! An in-place operation may write to one tensor, so there are two: the means, then the weights.

use candle_core::{CpuStorage, InplaceOp2, Layout, Result, Tensor};
use fearless_simd::{Level, dispatch};
use rayon::prelude::*;

use super::{AdamStep, EPSILON};
use crate::model::kernels::vector::{values, values_mut};

/// Values in one task.
const TASK: usize = 1 << 15;

pub(super) fn adam(
    weights: &Tensor,
    gradient: &Tensor,
    state: &Tensor,
    step: AdamStep,
) -> Result<()> {
    state.inplace_op2(gradient, &UpdateMeans(step))?;
    weights.inplace_op2(state, &MoveWeights(step))
}

struct UpdateMeans(AdamStep);

impl InplaceOp2 for UpdateMeans {
    fn name(&self) -> &'static str {
        "adam-means"
    }

    fn cpu_fwd(
        &self,
        state: &mut CpuStorage,
        state_layout: &Layout,
        gradient: &CpuStorage,
        layout: &Layout,
    ) -> Result<()> {
        let gradient = values(gradient, layout)?;
        let (means, squares) = values_mut(state, state_layout)?.split_at_mut(gradient.len());
        let tasks =
            (means.par_chunks_mut(TASK), squares.par_chunks_mut(TASK), gradient.par_chunks(TASK))
                .into_par_iter();
        tasks.for_each(|(means, squares, gradient)| {
            dispatch!(Level::new(), _ => self.apply(means, squares, gradient));
        });
        Ok(())
    }
}

impl UpdateMeans {
    #[inline(always)]
    fn apply(&self, means: &mut [f32], squares: &mut [f32], gradient: &[f32]) {
        let AdamStep { beta1, beta2, .. } = self.0;
        let [keep_mean, add_mean, keep_square, add_square] =
            [beta1, 1.0 - beta1, beta2, 1.0 - beta2].map(|share| share as f32);
        for ((mean, square), slope) in means.iter_mut().zip(squares).zip(gradient) {
            *mean = keep_mean * *mean + add_mean * slope;
            *square = keep_square * *square + add_square * (slope * slope);
        }
    }
}

struct MoveWeights(AdamStep);

impl InplaceOp2 for MoveWeights {
    fn name(&self) -> &'static str {
        "adam-weights"
    }

    fn cpu_fwd(
        &self,
        weights: &mut CpuStorage,
        layout: &Layout,
        state: &CpuStorage,
        state_layout: &Layout,
    ) -> Result<()> {
        let weights = values_mut(weights, layout)?;
        let (means, squares) = values(state, state_layout)?.split_at(weights.len());
        let tasks =
            (weights.par_chunks_mut(TASK), means.par_chunks(TASK), squares.par_chunks(TASK))
                .into_par_iter();
        tasks.for_each(|(weights, means, squares)| {
            dispatch!(Level::new(), _ => self.apply(weights, means, squares));
        });
        Ok(())
    }
}

impl MoveWeights {
    #[inline(always)]
    fn apply(&self, weights: &mut [f32], means: &[f32], squares: &[f32]) {
        let (rate, correction) =
            ((self.0.rate * self.0.mean_correction) as f32, self.0.square_correction as f32);
        for ((weight, mean), square) in weights.iter_mut().zip(means).zip(squares) {
            *weight -= rate * mean / ((square * correction).sqrt() + EPSILON as f32);
        }
    }
}
