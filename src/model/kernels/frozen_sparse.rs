//! The logits and normalizers of a trained sparse model without classes.

use std::sync::Arc;

use candle_core::Result;
use rayon::prelude::*;

use super::low_rank::{Columns, Distinct, RANGE, SparseWeights};
use super::pairs::is_precise;
use super::vector::log_sum_exp;
use crate::dataset::PairCounts;
use crate::model::parameter::{BIAS, INPUT_FACTORS, OUTPUT_FACTORS, PAIR_WEIGHTS};
use crate::model::predictor::{Logits, Mixture};
use crate::model::{Tensors, to_vec};

pub(in crate::model) struct FrozenSparse {
    pairs: Arc<PairCounts>,
    /// b, s, E and U.
    tensors: [Vec<f32>; 4],
    rank: usize,
    shift: f64,
    /// `exp(b[j] - shift)`, and their sum.
    bias_weights: Vec<f64>,
    bias_sum: f64,
    /// With a rank.
    columns: Option<Columns>,
}

impl FrozenSparse {
    pub fn new(weights: &Tensors, pairs: &Arc<PairCounts>) -> Result<Self> {
        let [bias, pair_weights, inputs, outputs] =
            [BIAS, PAIR_WEIGHTS, INPUT_FACTORS, OUTPUT_FACTORS]
                .map(|name| weights.get(name).map_or(Ok(Vec::new()), to_vec));
        let tensors = [bias?, pair_weights?, inputs?, outputs?];
        let rank = tensors[2].len() / pairs.vocab_size();
        let weights = view(pairs, &tensors, rank);
        let shift = f64::from(weights.shift());
        let bias_weights =
            Vec::from_iter(weights.bias.iter().map(|&bias| (f64::from(bias) - shift).exp()));
        let columns = (rank > 0).then(|| Columns::new(weights, &bias_weights));
        let (pairs, bias_sum) = (pairs.clone(), bias_weights.iter().sum());
        Ok(Self { pairs, tensors, rank, shift, bias_weights, bias_sum, columns })
    }

    #[inline(always)]
    fn weights(&self) -> SparseWeights<'_> {
        view(&self.pairs, &self.tensors, self.rank)
    }
}

#[inline(always)]
fn view<'a>(pairs: &'a PairCounts, tensors: &'a [Vec<f32>; 4], rank: usize) -> SparseWeights<'a> {
    let [bias, pair_weights, input_factors, output_factors] = tensors;
    SparseWeights { pairs, bias, pair_weights, input_factors, output_factors, rank }
}

impl Logits for FrozenSparse {
    fn logit(&self, input: usize, target: usize, pair: Option<usize>) -> f64 {
        self.weights().logit(input, target, pair)
    }

    fn row(&self, input: usize) -> Vec<f64> {
        self.weights().row(input)
    }

    fn log_normalizers(&self, inputs: &[u32]) -> Vec<f64> {
        let (weights, inputs) = (self.weights(), inputs.iter().map(|&input| input as usize));
        let sums = match &self.columns {
            Some(columns) => {
                columns.row_sums(&Distinct::new(weights.input_factors, self.rank, inputs), false).0
            }
            None => inputs.map(|input| (input, self.bias_sum)).collect(),
        };
        let log_normalizer = |(input, sum): (usize, f64)| {
            let correction = |pair: usize| {
                let target = self.pairs.targets()[pair] as usize;
                let unseen = match self.rank {
                    0 => self.bias_weights[target],
                    _ => (weights.logit(input, target, None) - self.shift).exp(),
                };
                (weights.logit(input, target, Some(pair)) - self.shift).exp() - unseen
            };
            let normalizer = sum + self.pairs.row(input).map(correction).sum::<f64>();
            if is_precise(normalizer, sum, RANGE) {
                self.shift + normalizer.ln()
            } else {
                log_sum_exp(&weights.row(input))
            }
        };
        sums.into_par_iter().map(log_normalizer).collect()
    }

    fn background_counts(&self, log_scales: &[f64]) -> Vec<f64> {
        let scales =
            Vec::from_iter(log_scales.iter().map(|log_scale| (log_scale + self.shift).exp()));
        let Some(columns) = &self.columns else {
            let scale: f64 = scales.iter().sum();
            return self.bias_weights.iter().map(|weight| scale * weight).collect();
        };
        let mut rows = Distinct::new(self.weights().input_factors, self.rank, 0..scales.len());
        let (by_column, parts) = columns.column_sums(&mut rows, &self.bias_weights, &scales, false);
        parts.map(|(_, column, part)| part * by_column.weights[column]).collect()
    }

    fn mixture(&self) -> Option<&dyn Mixture> {
        (self.rank == 0).then_some(self)
    }
}

impl Mixture for FrozenSparse {
    fn classes_after(&self, _: usize) -> (f64, Vec<f64>) {
        (self.shift + self.bias_sum.ln(), vec![1.0])
    }

    fn tokens_of(&self, _: usize) -> Vec<f64> {
        self.bias_weights.iter().map(|weight| weight / self.bias_sum).collect()
    }
}
