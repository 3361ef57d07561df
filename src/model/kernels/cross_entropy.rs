//! Cross-entropy on counts, fused into one operation with its own backward pass. With W the logits,
//! n an input's share of the batch and Z the sum of exp(W) over its row:
//!
//! ```text
//! loss          = sum over i of n[i] ln Z[i] - sum over seen pairs of share[i, j] W[i, j]
//! d / d W[i, j] = n[i] exp(W[i, j]) / Z[i] - share[i, j]
//! ```

use std::sync::{Arc, Mutex};

use candle_core::{Context, CpuStorage, CustomOp1, Layout, Result, Shape, Tensor};

use super::storage::range;
use super::vector::{exp, highest, sum};
use crate::dataset::Batch;
use crate::support::parallel;
use crate::support::simd::simd;

/// Enough logits to pay for a task.
const LOGITS_IN_A_TASK: usize = 1 << 15;
/// The floor of a logit minus its row's highest. A lower logit adds nothing to an f32 sum, and Adam
/// would square its gradient into a subnormal number, which is slow.
const LOWEST_LOGIT: f32 = -40.0;

/// From `[inputs, V]` logits to those inputs' part of the batch's mean loss.
pub struct FusedCrossEntropy {
    batch: Arc<Batch>,
    inputs: Vec<u32>,
    /// The forward pass has each row's softmax at hand, so it leaves the gradient here.
    gradient: Mutex<Option<Vec<f32>>>,
}

impl FusedCrossEntropy {
    pub fn new(batch: &Arc<Batch>, inputs: Vec<u32>) -> Self {
        Self { batch: batch.clone(), inputs, gradient: Mutex::default() }
    }

    pub fn loss_and_gradient(&self, logits: &[f32]) -> (f64, Vec<f32>) {
        let width = self.batch.pairs.vocab_size();
        let mut gradient = vec![0.0; logits.len()];
        let rows = LOGITS_IN_A_TASK.div_ceil(width);
        let tasks = logits.chunks(rows * width).zip(gradient.chunks_mut(rows * width));
        let losses =
            parallel::map(tasks.zip(self.inputs.chunks(rows)), |((logits, gradient), inputs)| {
                let rows = logits.chunks(width).zip(gradient.chunks_mut(width)).zip(inputs);
                simd(
                    #[inline(always)]
                    || {
                        let mut loss = 0.0;
                        for ((logits, gradient), &input) in rows {
                            loss += self.row(input as usize, logits, gradient);
                        }
                        loss
                    },
                )
            });
        (losses.iter().sum(), gradient)
    }

    /// Writes the gradient of one row, and gives its part of the loss.
    #[inline(always)]
    fn row(&self, input: usize, logits: &[f32], gradient: &mut [f32]) -> f64 {
        let input_share = self.batch.input_shares[input];
        if input_share == 0.0 {
            return 0.0;
        }
        let shift = highest(logits);
        for (exp_logit, logit) in gradient.iter_mut().zip(logits) {
            *exp_logit = exp((logit - shift).clamp(LOWEST_LOGIT, 0.0));
        }
        let normalizer = sum(gradient);
        let scale = input_share / normalizer;
        for expected_share in &mut *gradient {
            *expected_share *= scale;
        }

        let log_normalizer = f64::from(shift) + f64::from(normalizer).ln();
        let shares = &self.batch.shares[self.batch.pairs.row(input)];
        let mut loss = 0.0;
        for (&target, &share) in self.batch.pairs.targets_of(input).iter().zip(shares) {
            gradient[target as usize] -= share;
            loss += f64::from(share) * (log_normalizer - f64::from(logits[target as usize]));
        }
        loss
    }
}

impl CustomOp1 for FusedCrossEntropy {
    fn name(&self) -> &'static str {
        "cross-entropy-on-counts"
    }

    fn cpu_fwd(&self, storage: &CpuStorage, layout: &Layout) -> Result<(CpuStorage, Shape)> {
        let logits = &storage.as_slice::<f32>()?[range(layout)?];
        let (loss, gradient) = self.loss_and_gradient(logits);
        *self.gradient.lock().expect("no holder panics") = Some(gradient);
        Ok((CpuStorage::F64(vec![loss]), Shape::from(())))
    }

    fn bwd(
        &self,
        logits: &Tensor,
        _loss: &Tensor,
        loss_gradient: &Tensor,
    ) -> Result<Option<Tensor>> {
        let gradient = self.gradient.lock().expect("no holder panics").take();
        let gradient =
            gradient.context("the fused loss has one backward pass for each forward pass")?;
        let gradient = Tensor::from_vec(gradient, logits.shape(), logits.device())?;
        let scale: f64 = loss_gradient.to_scalar()?;
        Ok(Some(if scale == 1.0 { gradient } else { (gradient * scale)? }))
    }
}
