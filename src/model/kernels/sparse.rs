//! The loss and gradients of the sparse model without classes.

use candle_core::{Device, Result, Tensor};
use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch};
use rayon::prelude::*;

use super::low_rank::{Columns, Distinct, RANGE, SparseWeights};
use super::pairs::{Background, Block, PairPass, take};
use super::storage::values;
use super::vector::{add_penalty, add_scaled, dot, log_sum_exp};
use crate::dataset::Batch;
use crate::model::{Gradients, Parameter, Variables};

/// Each task sums the biases' gradients on its own, so it needs several pairs for each to pay.
const PAIRS_FOR_EACH_BIAS: usize = 2;
/// A smaller task costs more to hand to a thread than to do.
const FEWEST_PAIRS_IN_A_TASK: usize = 16_384;
/// No healthy model has this loss. Rows in f64 cost V each, so none is computed past it.
const HOPELESS_LOSS: f64 = 1e6;

/// What autograd gives in `model::sparse`, faster. `parameters` are b, s and, with a rank, E and U.
pub(in crate::model) fn sparse_gradients(
    parameters: &[Parameter],
    variables: &Variables,
    batch: &Batch,
) -> Result<Gradients> {
    let stored = parameters.iter().map(|parameter| values(&variables[parameter.name]));
    let stored = stored.collect::<Result<Vec<_>>>()?;
    let slices: [&[f32]; 4] =
        std::array::from_fn(|at| stored.get(at).map_or(&[][..], |slice| slice));
    let [bias, pair_weights, input_factors, output_factors] = slices;
    let (pairs, rank) = (&*batch.pairs, input_factors.len() / bias.len());
    let weights = SparseWeights { pairs, bias, pair_weights, input_factors, output_factors, rank };

    let mut gradients = slices.map(|slice| vec![0.0; slice.len()]);
    let pass = PairPass {
        batch,
        input_shares: &batch.input_shares,
        pair_weights,
        penalty: parameters[1].penalty,
    };
    let loss = loss_and_gradients(weights, &pass, &mut gradients);
    // The pass has added the penalty on s.
    for (at, parameter) in parameters.iter().enumerate().filter(|&(at, _)| at != 1) {
        add_penalty(&mut gradients[at], parameter.penalty, slices[at]);
    }
    let tensor = |(parameter, gradient): (&Parameter, _)| {
        Ok((parameter.name, Tensor::from_vec(gradient, parameter.shape.clone(), &Device::Cpu)?))
    };
    Ok(Gradients {
        loss,
        tensors: parameters.iter().zip(gradients).map(tensor).collect::<Result<_>>()?,
    })
}

fn loss_and_gradients(
    weights: SparseWeights,
    pass: &PairPass,
    gradients: &mut [Vec<f32>; 4],
) -> f64 {
    let (shares, shift) = (&pass.batch.input_shares, weights.shift());
    let in_batch = || (0..shares.len()).filter(|&input| shares[input] > 0.0);
    let bias_weights =
        Vec::from_iter(weights.bias.iter().map(|bias| f64::from((bias - shift).exp())));
    let mut sums = vec![bias_weights.iter().sum(); shares.len()];
    let low_rank = (weights.rank > 0).then(|| {
        let rows = Distinct::new(weights.input_factors, weights.rank, in_batch());
        let columns = Columns::new(weights, &bias_weights);
        let (row_sums, by_row) = columns.row_sums(&rows, true);
        row_sums.into_iter().for_each(|(input, sum)| sums[input] = sum);
        (columns, (rows, by_row))
    });

    let (mut loss, mut scales, mut product_gradients) = (0.0, vec![0.0; shares.len()], Vec::new());
    for (task_loss, task) in pair_passes(weights, pass, &sums, &mut gradients[1], &mut scales) {
        loss += task_loss;
        product_gradients.extend(task.product_gradients);
        add_scaled(&mut gradients[0], 1.0, &task.bias_gradients);
    }
    if let Some((columns, rows)) = low_rank {
        dispatch!(Level::new(), _ => add_product_gradients(weights, &product_gradients, gradients));
        let [bias, _, input_factors, output_factors] = gradients;
        columns.add_gradients(rows, &bias_weights, &scales, [bias, input_factors, output_factors]);
    } else {
        let scale: f64 = scales.iter().sum();
        for (gradient, weight) in gradients[0].iter_mut().zip(&bias_weights) {
            *gradient += (scale * weight) as f32;
        }
    }

    for input in in_batch().filter(|&input| scales[input] == 0.0) {
        let log_normalizer = add_plain_row(weights, pass.batch, input, gradients);
        loss += f64::from(shares[input]) * (log_normalizer - f64::from(shift));
        if !loss.is_finite() || loss > HOPELESS_LOSS {
            break;
        }
    }
    loss
}

/// One task of the pass over pairs.
struct SparseTask<'a> {
    weights: SparseWeights<'a>,
    shift: f32,
    sums: &'a [f64],
    bias_gradients: Vec<f32>,
    /// With a rank, the gradient of each pair's `E[i] . U[j]`.
    product_gradients: Vec<f32>,
}

impl Background for SparseTask<'_> {
    const RANGE: f64 = RANGE;

    #[inline(always)]
    fn forward<S: Simd>(&mut self, _: S, block: &Block, logits: &mut [f32]) {
        let (weights, shift) = (self.weights, self.shift);
        let targets = &weights.pairs.targets()[block.range.clone()];
        for (logit, &target) in logits.iter_mut().zip(targets) {
            *logit = weights.bias[target as usize] - shift;
        }
        if weights.rank > 0 {
            for (input, row) in block.rows() {
                for (logit, &target) in logits[row.clone()].iter_mut().zip(&targets[row]) {
                    *logit +=
                        dot(weights.input_factor(input), weights.output_factor(target as usize));
                }
            }
        }
    }

    #[inline(always)]
    fn sum<S: Simd>(&self, _: S, input: usize) -> f64 {
        self.sums[input]
    }

    #[inline(always)]
    fn backward<S: Simd>(&mut self, _: S, block: &Block, gradients: &[f32], _: &[f64]) {
        let targets = &self.weights.pairs.targets()[block.range.clone()];
        let bias_gradients = self.bias_gradients.as_mut_slice();
        for (&target, gradient) in targets.iter().zip(gradients) {
            bias_gradients[target as usize] += gradient;
        }
        if self.weights.rank > 0 {
            self.product_gradients.extend(gradients);
        }
    }
}

fn pair_passes<'a>(
    weights: SparseWeights<'a>,
    pass: &PairPass,
    sums: &'a [f64],
    mut gradients: &mut [f32],
    mut scales: &mut [f64],
) -> Vec<(f64, SparseTask<'a>)> {
    let (pairs, vocab_size, shift) = (weights.pairs, weights.bias.len(), weights.shift());
    let fewest_pairs = FEWEST_PAIRS_IN_A_TASK.max(PAIRS_FOR_EACH_BIAS * vocab_size);
    let tasks = (pairs.distinct() / fewest_pairs / 2 + 1).next_power_of_two();
    let tasks = pairs.row_ranges(0..vocab_size, pairs.distinct().div_ceil(tasks)).map(|inputs| {
        let gradients = take(&mut gradients, pairs.rows(inputs.clone()).len());
        (gradients, take(&mut scales, inputs.len()), inputs)
    });
    let run = |(gradients, scales, inputs)| {
        let (bias_gradients, product_gradients) = (vec![0.0; vocab_size], Vec::new());
        let mut task = SparseTask { weights, shift, sums, bias_gradients, product_gradients };
        (
            dispatch!(Level::new(), simd => pass.run(simd, &mut task, inputs, gradients, scales)),
            task,
        )
    };
    Vec::from_iter(tasks).into_par_iter().map(run).collect()
}

/// Adds one row's gradients from its whole softmax, in f64, and returns its ln normalizer.
fn add_plain_row(
    weights: SparseWeights,
    batch: &Batch,
    input: usize,
    gradients: &mut [Vec<f32>; 4],
) -> f64 {
    let logits = weights.row(input);
    let (log_normalizer, share) = (log_sum_exp(&logits), f64::from(batch.input_shares[input]));
    let mut row: Vec<f32> =
        logits.iter().map(|logit| (share * (logit - log_normalizer).exp()) as f32).collect();
    for pair in weights.pairs.row(input) {
        let target = weights.pairs.targets()[pair] as usize;
        row[target] -= batch.shares[pair];
        gradients[1][pair] += row[target];
    }
    add_scaled(&mut gradients[0], 1.0, &row);
    for (target, &gradient) in row.iter().enumerate() {
        add_product_gradient(weights, input, target, gradient, gradients);
    }
    log_normalizer
}

#[inline(always)]
fn add_product_gradients(weights: SparseWeights, products: &[f32], gradients: &mut [Vec<f32>; 4]) {
    for input in 0..weights.bias.len() {
        for pair in weights.pairs.row(input) {
            let target = weights.pairs.targets()[pair] as usize;
            add_product_gradient(weights, input, target, products[pair], gradients);
        }
    }
}

/// Passes the gradient of `E[input] . U[target]` on to the two factors.
#[inline(always)]
fn add_product_gradient(
    weights: SparseWeights,
    input: usize,
    target: usize,
    gradient: f32,
    [_, _, input_factors, output_factors]: &mut [Vec<f32>; 4],
) {
    let rank = weights.rank;
    add_scaled(&mut input_factors[input * rank..][..rank], gradient, weights.output_factor(target));
    add_scaled(&mut output_factors[target * rank..][..rank], gradient, weights.input_factor(input));
}
