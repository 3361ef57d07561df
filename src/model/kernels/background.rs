//! The part of each row's softmax that has no pair weights in it: `exp(b[j] + E[i] . U[j])`.

use std::collections::HashMap;

use foldhash::fast::RandomState;

use super::SparseWeights;
use super::gradient::Slopes;
use super::vector::add_scaled;
use super::weighted_sums::{Points, weighted_sums};

pub(super) struct Background<'a> {
    weights: SparseWeights<'a>,
    /// The highest bias. It is taken from every logit, so that `exp` stays in range.
    pub shift: f32,
    /// `exp(b[j] - shift)`.
    pub bias_weights: Vec<f64>,
    /// For each input, the sum over all targets.
    pub sums: Vec<f64>,
    low_rank: Option<LowRank>,
}

struct LowRank {
    rows: Distinct,
    columns: Distinct,
    /// Each column's sum of `bias_weights`.
    column_weights: Vec<f64>,
    /// For each row, the sum of the targets' factors, weighted as in `sums`.
    expected_factors: Vec<f32>,
}

/// Tokens with equal factors, as all that training never saw have, share one point.
struct Distinct {
    points: Points,
    /// Each token, with its point.
    members: Vec<(usize, usize)>,
}

impl Distinct {
    fn new(factors: &[f32], rank: usize, tokens: impl Iterator<Item = usize>) -> Self {
        let bits: Vec<u32> = factors.iter().map(|factor| factor.to_bits()).collect();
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

impl<'a> Background<'a> {
    /// The sums of the rows that are `wanted`. Only `for_gradient` prepares [`Self::add_slopes`].
    pub fn new(
        weights: SparseWeights<'a>,
        wanted: impl Fn(usize) -> bool,
        for_gradient: bool,
    ) -> Self {
        let SparseWeights { bias, rank, .. } = weights;
        let shift = bias.iter().copied().fold(f32::NEG_INFINITY, f32::max);
        let exp = |&bias: &f32| {
            if for_gradient {
                f64::from((bias - shift).exp())
            } else {
                (f64::from(bias) - f64::from(shift)).exp()
            }
        };
        let bias_weights: Vec<f64> = bias.iter().map(exp).collect();
        let mut sums = vec![bias_weights.iter().sum(); bias.len()];
        let low_rank = (rank > 0).then(|| {
            let rows = Distinct::new(
                weights.input_factors,
                rank,
                (0..bias.len()).filter(|&input| wanted(input)),
            );
            let mut columns = Distinct::new(weights.output_factors, rank, 0..bias.len());
            let column_weights = columns.weigh(&bias_weights);
            let by_row = weighted_sums(&rows.points, &columns.points, for_gradient);
            rows.members.iter().for_each(|&(input, row)| sums[input] = by_row.weights[row]);
            LowRank { rows, columns, column_weights, expected_factors: by_row.factors }
        });
        Self { weights, shift, bias_weights, sums, low_rank }
    }

    /// Adds the slopes of `sum over i of scales[i] * sums[i]`.
    pub fn add_slopes(self, scales: &[f64], slopes: &mut Slopes) {
        let Some(LowRank { mut rows, columns, column_weights, expected_factors }) = self.low_rank
        else {
            let scale: f64 = scales.iter().sum();
            return slopes
                .bias
                .iter_mut()
                .zip(&self.bias_weights)
                .for_each(|(slope, weight)| *slope += (scale * weight) as f32);
        };
        let rank = self.weights.rank;
        for &(input, row) in rows.members.iter().filter(|&&(input, _)| scales[input] > 0.0) {
            add_scaled(
                &mut slopes.input_factors[input * rank..][..rank],
                scales[input] as f32,
                &expected_factors[row * rank..][..rank],
            );
        }
        rows.weigh(scales);
        let by_column = weighted_sums(&columns.points, &rows.points, true);
        for (target, column) in columns.members {
            let part = self.bias_weights[target] / column_weights[column];
            slopes.bias[target] += (part * by_column.weights[column]) as f32;
            add_scaled(
                &mut slopes.output_factors[target * rank..][..rank],
                part as f32,
                &by_column.factors[column * rank..][..rank],
            );
        }
    }
}
