//! The sparse model's softmax, loss, penalties and gradients, fused in one candle operation.

use candle_core::{CpuStorage, CustomOp3, DType, Device, Layout, Result, Shape, Tensor};
use fearless_simd::{Level, dispatch};
use rayon::prelude::*;

use super::background::Background;
use super::pairs::{PairPass, RowsResult, row_ranges};
use super::vector::{add_scaled, values};
use super::{SparseWeights, log_sum_exp};
use crate::config::Penalties;
use crate::dataset::Batch;
use crate::model::{BIAS, Gradients, INPUT_FACTORS, OUTPUT_FACTORS, PAIR_WEIGHTS, Tensors};

/// Each task sums the biases' slopes on its own, so it needs several pairs for each bias to pay.
const PAIRS_FOR_EACH_BIAS: usize = 2;
const FEWEST_PAIRS_IN_A_TASK: usize = 16_384;

/// What `model::sparse::gradients` gives, faster.
pub(in crate::model) fn sparse_gradients(
    weights: &Tensors,
    batch: &Batch,
    penalties: Penalties,
) -> Result<Gradients> {
    // An operation takes three tensors and gives one, so factors go in, and results come out,
    // joined.
    let factors = match weights.get(INPUT_FACTORS) {
        Some(input_factors) => Tensor::cat(&[input_factors, &weights[OUTPUT_FACTORS]], 0)?,
        None => Tensor::zeros(0, DType::F32, &Device::Cpu)?,
    };
    let joined = weights[BIAS].apply_op3_no_bwd(
        &weights[PAIR_WEIGHTS],
        &factors,
        &Fused { batch, penalties },
    )?;
    let (mut tensors, mut start) = (Tensors::new(), 1);
    for name in [BIAS, PAIR_WEIGHTS, INPUT_FACTORS, OUTPUT_FACTORS] {
        if let Some(weight) = weights.get(name) {
            tensors.insert(
                name,
                joined.narrow(0, start, weight.elem_count())?.reshape(weight.shape())?,
            );
            start += weight.elem_count();
        }
    }
    Ok(Gradients { loss: joined.get(0)?.to_scalar::<f32>()?.into(), tensors })
}

/// The slope of each weight.
pub(super) struct Slopes<'a> {
    pub bias: &'a mut [f32],
    pub pair_weights: &'a mut [f32],
    pub input_factors: &'a mut [f32],
    pub output_factors: &'a mut [f32],
}

/// One tensor's penalties, scaled to stand against the mean loss.
#[derive(Clone, Copy)]
pub(super) struct Penalty {
    discount: f32,
    on_squares: f32,
}

impl Penalty {
    #[inline(always)]
    pub fn add_slopes(self, weights: &[f32], slopes: &mut [f32]) {
        if self.discount == 0.0 {
            return add_scaled(slopes, 2.0 * self.on_squares, weights);
        }
        for (slope, weight) in slopes.iter_mut().zip(weights) {
            *slope +=
                weight * (self.discount / (weight * weight + 1.0).sqrt() + 2.0 * self.on_squares);
        }
    }
}

struct Fused<'a> {
    batch: &'a Batch,
    penalties: Penalties,
}

impl CustomOp3 for Fused<'_> {
    fn name(&self) -> &'static str {
        "sparse-gradients"
    }

    fn cpu_fwd(
        &self,
        bias: &CpuStorage,
        bias_layout: &Layout,
        pair_weights: &CpuStorage,
        pair_layout: &Layout,
        factors: &CpuStorage,
        factor_layout: &Layout,
    ) -> Result<(CpuStorage, Shape)> {
        let (bias, pair_weights, factors) = (
            values(bias, bias_layout)?,
            values(pair_weights, pair_layout)?,
            values(factors, factor_layout)?,
        );
        let (input_factors, output_factors) = factors.split_at(factors.len() / 2);
        let rank = input_factors.len() / bias.len();
        let weights = SparseWeights {
            pairs: &self.batch.pairs,
            bias,
            pair_weights,
            input_factors,
            output_factors,
            rank,
        };

        let mut joined = vec![0.0; 1 + bias.len() + pair_weights.len() + factors.len()];
        let (bias, rest) = joined[1..].split_at_mut(bias.len());
        let (pair_weights, rest) = rest.split_at_mut(pair_weights.len());
        let (input_factors, output_factors) = rest.split_at_mut(input_factors.len());
        joined[0] = self.loss_and_slopes(
            weights,
            &mut Slopes { bias, pair_weights, input_factors, output_factors },
        ) as f32;
        let shape = joined.len().into();
        Ok((CpuStorage::F32(joined), shape))
    }
}

impl Fused<'_> {
    fn loss_and_slopes(&self, weights: SparseWeights, slopes: &mut Slopes) -> f64 {
        let shares = &self.batch.input_shares;
        let background = Background::new(weights, |input| shares[input] > 0.0, true);
        let shift = f64::from(background.shift);

        let (mut loss, mut scales, mut product_slopes) =
            (0.0, Vec::with_capacity(shares.len()), Vec::new());
        for rows in self.pair_passes(weights, &background, slopes.pair_weights) {
            loss += rows.loss;
            scales.extend(rows.scales);
            product_slopes.extend(rows.product_slopes);
            add_scaled(slopes.bias, 1.0, &rows.bias_slopes);
        }
        dispatch!(Level::new(), _ => add_product_slopes(weights, &product_slopes, slopes));
        background.add_slopes(&scales, slopes);

        for input in (0..shares.len()).filter(|&input| scales[input] == 0.0 && shares[input] > 0.0)
        {
            loss += f64::from(shares[input]) * (self.add_plain_row(weights, input, slopes) - shift);
            // These rows cost V each, and weights this far gone will not take another step.
            if !loss.is_finite() || loss > 1e6 {
                break;
            }
        }

        self.penalty(BIAS).add_slopes(weights.bias, slopes.bias);
        self.penalty(INPUT_FACTORS).add_slopes(weights.input_factors, slopes.input_factors);
        self.penalty(OUTPUT_FACTORS).add_slopes(weights.output_factors, slopes.output_factors);
        loss
    }

    fn pair_passes(
        &self,
        weights: SparseWeights,
        background: &Background,
        mut slopes: &mut [f32],
    ) -> Vec<RowsResult> {
        let pass = PairPass {
            weights,
            batch: self.batch,
            background,
            penalty: self.penalty(PAIR_WEIGHTS),
        };
        let (pairs, vocab_size) = (weights.pairs, weights.bias.len());
        let tasks =
            (pairs.distinct() / FEWEST_PAIRS_IN_A_TASK.max(PAIRS_FOR_EACH_BIAS * vocab_size) / 2
                + 1)
            .next_power_of_two();
        let with_slopes = |inputs: std::ops::Range<usize>| {
            let own = slopes
                .split_off_mut(..pairs.rows(inputs.clone()).len())
                .expect("there is a slope for each pair");
            (inputs, own)
        };
        let tasks: Vec<_> = row_ranges(pairs, 0..vocab_size, pairs.distinct().div_ceil(tasks))
            .map(with_slopes)
            .collect();
        tasks
            .into_par_iter()
            .map(|(inputs, slopes)| dispatch!(Level::new(), simd => pass.run(simd, inputs, slopes)))
            .collect()
    }

    /// Adds one row's slopes from its whole softmax, in f64, and returns its ln normalizer.
    fn add_plain_row(&self, weights: SparseWeights, input: usize, slopes: &mut Slopes) -> f64 {
        let logits = weights.row_logits(input);
        let (log_normalizer, share) =
            (log_sum_exp(&logits), f64::from(self.batch.input_shares[input]));
        let mut row: Vec<f32> =
            logits.iter().map(|logit| (share * (logit - log_normalizer).exp()) as f32).collect();
        for pair in weights.pairs.row(input) {
            let target = weights.pairs.targets()[pair] as usize;
            row[target] -= self.batch.shares[pair];
            slopes.pair_weights[pair] += row[target];
        }
        add_scaled(slopes.bias, 1.0, &row);
        row.iter()
            .enumerate()
            .for_each(|(target, &slope)| add_product_slope(weights, input, target, slope, slopes));
        log_normalizer
    }

    fn penalty(&self, name: &str) -> Penalty {
        let scaled = |penalty: f64| (penalty / self.batch.pairs.total() as f64) as f32;
        let discount = if name == PAIR_WEIGHTS { self.penalties.discount } else { 0.0 };
        Penalty {
            discount: scaled(discount),
            on_squares: scaled(self.penalties.on_squares_of(name)),
        }
    }
}

#[inline(always)]
fn add_product_slopes(weights: SparseWeights, product_slopes: &[f32], slopes: &mut Slopes) {
    for input in (0..weights.bias.len()).take_while(|_| weights.rank > 0) {
        for pair in weights.pairs.row(input) {
            add_product_slope(
                weights,
                input,
                weights.pairs.targets()[pair] as usize,
                product_slopes[pair],
                slopes,
            );
        }
    }
}

/// Passes the slope of `E[input] . U[target]` on to the two factors.
#[inline(always)]
fn add_product_slope(
    weights: SparseWeights,
    input: usize,
    target: usize,
    slope: f32,
    slopes: &mut Slopes,
) {
    let rank = weights.rank;
    add_scaled(
        &mut slopes.input_factors[input * rank..][..rank],
        slope,
        weights.output_factor(target),
    );
    add_scaled(
        &mut slopes.output_factors[target * rank..][..rank],
        slope,
        weights.input_factor(input),
    );
}
