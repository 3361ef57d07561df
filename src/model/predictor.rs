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
    rank: usize,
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
        let rank = weights.get(INPUT_FACTORS).map_or(Ok(0), |factors| factors.dim(1))?;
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
        Ok(Self { pairs: pairs.clone(), weights, rank, log_normalizers: OnceLock::new() })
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
        self.log_probability_of(input, target, self.pairs.find(input, target))
    }

    /// The mean cross-entropy of `pairs`, which must not be empty.
    pub fn loss(&self, pairs: &PairCounts) -> f64 {
        // Once, before the threads each find that it is not done.
        self.log_normalizers();
        if std::ptr::eq(pairs, &*self.pairs) {
            // The training pairs need not be searched for among themselves.
            return pairs.mean_loss(|input, target, pair| {
                self.log_probability_of(input, target, Some(pair))
            });
        }
        pairs.mean_loss(|input, target, _| self.log_probability(input, target))
    }

    #[inline(always)]
    fn log_probability_of(&self, input: u32, target: u32, training_pair: Option<usize>) -> f64 {
        let (input, target) = (input as usize, target as usize);
        let logit = match &self.weights {
            Frozen::Table(table) => f64::from(table[input * self.pairs.vocab_size() + target]),
            Frozen::Sparse(weights) => self.sparse(weights).logit(input, target, training_pair),
        };
        // Rounding must not lift a certain token above a probability of 1. NaN passes through.
        (logit - self.log_normalizers()[input]).clamp(f64::NEG_INFINITY, 0.0)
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

    #[inline(always)]
    fn log_normalizers(&self) -> &[f64] {
        self.log_normalizers.get().unwrap_or_else(|| self.normalize())
    }

    #[cold]
    fn normalize(&self) -> &Vec<f64> {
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
            rank: self.rank,
        }
    }
}
