//! A trained model, frozen: the probability of any token after any other, in f64.

use std::sync::{Arc, OnceLock};

use rayon::prelude::*;

use super::kernels::{self, SparseWeights, log_sum_exp};
use super::{BIAS, INPUT_FACTORS, OUTPUT_FACTORS, PAIR_WEIGHTS, TABLE, Tensors};
use crate::dataset::PairCounts;
use crate::error::Result;

/// Answers "how likely is j after i?" for a model of any kind.
pub struct Predictor {
    pairs: Arc<PairCounts>,
    weights: Frozen,
    log_normalizers: OnceLock<Vec<f64>>,
}

enum Frozen {
    Table(Vec<f32>),
    /// Biases, pair weights, input factors and output factors.
    Sparse([Vec<f32>; 4]),
}

impl Predictor {
    /// Copies `weights`, which were trained on `pairs`.
    pub fn new(weights: &Tensors, pairs: &Arc<PairCounts>) -> Result<Self> {
        let values = |name| {
            weights
                .get(name)
                .map_or(Ok(Vec::new()), |tensor| tensor.flatten_all()?.to_vec1::<f32>())
        };
        let weights = if weights.contains_key(TABLE) {
            Frozen::Table(values(TABLE)?)
        } else {
            Frozen::Sparse([
                values(BIAS)?,
                values(PAIR_WEIGHTS)?,
                values(INPUT_FACTORS)?,
                values(OUTPUT_FACTORS)?,
            ])
        };
        Ok(Self { pairs: pairs.clone(), weights, log_normalizers: OnceLock::new() })
    }

    /// The pairs that the model was trained on.
    pub fn training_pairs(&self) -> &PairCounts {
        &self.pairs
    }

    /// ln p of every token after `input`: the plain softmax of one row.
    pub fn row(&self, input: u32) -> Vec<f64> {
        let mut logits = self.logits(input as usize);
        let log_normalizer = log_sum_exp(&logits);
        logits.iter_mut().for_each(|logit| *logit -= log_normalizer);
        logits
    }

    /// ln p(`target` | `input`). The first call normalizes every row; the others cost a lookup.
    pub fn log_probability(&self, input: u32, target: u32) -> f64 {
        let logit = match &self.weights {
            Frozen::Table(table) => {
                f64::from(table[input as usize * self.pairs.vocab_size() + target as usize])
            }
            Frozen::Sparse(weights) => self.sparse(weights).logit(
                input as usize,
                target as usize,
                self.pairs.find(input, target),
            ),
        };
        // Rounding must not lift a certain token above a probability of 1. NaN passes through.
        (logit - self.log_normalizers()[input as usize]).clamp(f64::NEG_INFINITY, 0.0)
    }

    /// The mean cross-entropy of `pairs`, which must not be empty.
    pub fn loss(&self, pairs: &PairCounts) -> f64 {
        match &self.weights {
            // The training pairs are in the order of their weights, so none need be searched for.
            Frozen::Sparse(weights) if std::ptr::eq(pairs, &*self.pairs) => {
                let (weights, log_normalizers) = (self.sparse(weights), self.log_normalizers());
                let row_loss = |input: usize| -> f64 {
                    let loss = |pair| {
                        log_normalizers[input]
                            - weights.logit(input, pairs.targets()[pair] as usize, Some(pair))
                    };
                    pairs.row(input).map(|pair| pairs.counts()[pair] as f64 * loss(pair)).sum()
                };
                let row_losses: Vec<f64> =
                    (0..pairs.vocab_size()).into_par_iter().map(row_loss).collect();
                row_losses.iter().sum::<f64>() / pairs.total() as f64
            }
            _ => pairs.mean_loss(|input, target| self.log_probability(input, target)),
        }
    }

    /// For a sparse model without rank, its back-off form: ln q(j) for each token, and for each
    /// input the ln of the factor that turns q(j) into p(j | i) where the pair is unseen.
    pub(crate) fn back_off(&self) -> Option<(Vec<f64>, Vec<f64>)> {
        let Frozen::Sparse([bias, _, input_factors, _]) = &self.weights else { return None };
        let bias: Vec<f64> = bias.iter().copied().map(f64::from).collect();
        let shared = log_sum_exp(&bias);
        input_factors.is_empty().then(|| {
            (
                bias.iter().map(|bias| bias - shared).collect(),
                self.log_normalizers().iter().map(|own| shared - own).collect(),
            )
        })
    }

    fn logits(&self, input: usize) -> Vec<f64> {
        let width = self.pairs.vocab_size();
        match &self.weights {
            Frozen::Table(table) => {
                table[input * width..][..width].iter().copied().map(f64::from).collect()
            }
            Frozen::Sparse(weights) => self.sparse(weights).row_logits(input),
        }
    }

    fn log_normalizers(&self) -> &[f64] {
        if let Some(known) = self.log_normalizers.get() {
            return known;
        }
        // Computed outside the lock: a thread that waits for rayon may be handed a caller of this.
        let computed = match &self.weights {
            Frozen::Table(_) => (0..self.pairs.vocab_size())
                .into_par_iter()
                .map(|input| log_sum_exp(&self.logits(input)))
                .collect(),
            Frozen::Sparse(weights) => kernels::log_normalizers(self.sparse(weights)),
        };
        self.log_normalizers.get_or_init(|| computed)
    }

    fn sparse<'a>(
        &'a self,
        [bias, pair_weights, input_factors, output_factors]: &'a [Vec<f32>; 4],
    ) -> SparseWeights<'a> {
        SparseWeights {
            pairs: &self.pairs,
            bias,
            pair_weights,
            input_factors,
            output_factors,
            rank: input_factors.len() / bias.len(),
        }
    }
}
