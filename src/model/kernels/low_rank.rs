//! The background of biases and low-rank factors, `q[i, j] = exp(b[j] + E[i] . U[j])`, summed over
//! all pairs.

use std::collections::HashMap;

use foldhash::fast::RandomState;

use super::vector::add_scaled;
use super::weighted_sums::{Packed, Points, Sums, weighted_sums};
use crate::dataset::PairCounts;

/// The kernels hold exp to 2^-100..2^100, which is nothing beside a sum within this factor of 1.
pub(super) const RANGE: f64 = 1e15;

/// The sparse model's tensors, as slices. Without a rank, the factors are empty.
#[derive(Clone, Copy)]
pub(super) struct SparseWeights<'a> {
    pub pairs: &'a PairCounts,
    pub bias: &'a [f32],
    pub pair_weights: &'a [f32],
    pub input_factors: &'a [f32],
    pub output_factors: &'a [f32],
    pub rank: usize,
}

impl SparseWeights<'_> {
    pub fn input_factor(&self, input: usize) -> &[f32] {
        &self.input_factors[input * self.rank..][..self.rank]
    }

    pub fn output_factor(&self, target: usize) -> &[f32] {
        &self.output_factors[target * self.rank..][..self.rank]
    }

    /// The highest bias. It is taken from every logit, so that `exp` stays in range.
    pub fn shift(&self) -> f32 {
        self.bias.iter().copied().fold(f32::NEG_INFINITY, f32::max)
    }

    /// The logit of `target` after `input`. `pair` is their number, if training saw them.
    #[inline(always)]
    pub fn logit(&self, input: usize, target: usize, pair: Option<usize>) -> f64 {
        let factors = self.input_factor(input).iter().zip(self.output_factor(target));
        let product: f64 =
            factors.map(|(&input, &output)| f64::from(input) * f64::from(output)).sum();
        f64::from(self.bias[target])
            + product
            + pair.map_or(0.0, |pair| f64::from(self.pair_weights[pair]))
    }

    /// All V logits after `input`.
    pub fn row(&self, input: usize) -> Vec<f64> {
        let mut logits: Vec<f64> =
            (0..self.bias.len()).map(|target| self.logit(input, target, None)).collect();
        for pair in self.pairs.row(input) {
            logits[self.pairs.targets()[pair] as usize] += f64::from(self.pair_weights[pair]);
        }
        logits
    }
}

/// Tokens with equal factors, as all that training never saw have, share one point.
pub(super) struct Distinct {
    points: Points,
    /// Each token, with its point.
    members: Vec<(usize, usize)>,
}

impl Distinct {
    pub fn new(factors: &[f32], rank: usize, tokens: impl Iterator<Item = usize>) -> Self {
        let bits: &[u32] = bytemuck::cast_slice(factors);
        let mut known: HashMap<&[u32], usize, RandomState> = HashMap::default();
        let mut points = Points { rank, factors: Vec::new(), offsets: Vec::new() };
        let member = |token: usize| {
            let point = known.entry(&bits[token * rank..][..rank]).or_insert_with(|| {
                points.factors.extend(&factors[token * rank..][..rank]);
                points.offsets.push(0.0);
                points.offsets.len() - 1
            });
            (token, *point)
        };
        Self { members: tokens.map(member).collect(), points }
    }

    /// Makes each point weigh as much as its tokens do together, and returns those weights.
    fn weigh(&mut self, token_weights: &[f64]) -> Vec<f64> {
        let mut weights = vec![f64::MIN_POSITIVE; self.points.offsets.len()];
        self.members.iter().for_each(|&(token, point)| weights[point] += token_weights[token]);
        self.points.offsets = weights.iter().map(|weight| weight.ln() as f32).collect();
        weights
    }
}

/// All the targets, ready to be summed over for any inputs.
pub(super) struct Columns {
    distinct: Distinct,
    /// Each point's sum of `exp(b[j] - shift)`.
    weights: Vec<f64>,
    packed: Packed,
}

impl Columns {
    pub fn new(weights: SparseWeights, bias_weights: &[f64]) -> Self {
        let mut distinct =
            Distinct::new(weights.output_factors, weights.rank, 0..bias_weights.len());
        let weights = distinct.weigh(bias_weights);
        Self { packed: Packed::new(&distinct.points), distinct, weights }
    }

    /// The sum of q for each of the inputs in `rows`, in their order, and the kernel's own result.
    pub fn row_sums(&self, rows: &Distinct, with_factors: bool) -> (Vec<(usize, f64)>, Sums) {
        let sums = weighted_sums(&rows.points, &self.packed, with_factors);
        (rows.members.iter().map(|&(input, row)| (input, sums.weights[row])).collect(), sums)
    }

    /// For each column, the sum of `scales[i] x q[i, j]` over `rows`. With that come each target,
    /// its column and its part of that column.
    pub fn column_sums(
        &self,
        rows: &mut Distinct,
        bias_weights: &[f64],
        scales: &[f64],
        with_factors: bool,
    ) -> (Sums, impl Iterator<Item = (usize, usize, f64)>) {
        rows.weigh(scales);
        let part = |&(target, column): &(usize, usize)| {
            (target, column, bias_weights[target] / self.weights[column])
        };
        let sums = weighted_sums(&self.distinct.points, &Packed::new(&rows.points), with_factors);
        (sums, self.distinct.members.iter().map(part))
    }

    /// Adds the gradients of `sum over i of scales[i] x (the sum of row i)` for b, E and U.
    /// `by_row` is what [`Self::row_sums`] gave.
    pub fn add_gradients(
        &self,
        (mut rows, by_row): (Distinct, Sums),
        bias_weights: &[f64],
        scales: &[f64],
        [bias, input_factors, output_factors]: [&mut [f32]; 3],
    ) {
        let rank = rows.points.rank;
        for &(input, row) in rows.members.iter().filter(|&&(input, _)| scales[input] > 0.0) {
            add_scaled(
                &mut input_factors[input * rank..][..rank],
                scales[input] as f32,
                &by_row.factors[row * rank..][..rank],
            );
        }
        let (by_column, parts) = self.column_sums(&mut rows, bias_weights, scales, true);
        for (target, column, part) in parts {
            bias[target] += (part * by_column.weights[column]) as f32;
            add_scaled(
                &mut output_factors[target * rank..][..rank],
                part as f32,
                &by_column.factors[column * rank..][..rank],
            );
        }
    }
}
