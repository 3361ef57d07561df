//! A trained model, frozen: the probability of any token after any other, in f64.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::kernels::log_sum_exp;
use crate::dataset::PairCounts;

/// What stands for a normalizer that nobody has needed yet. It is a NaN that no sum gives.
const UNKNOWN: u64 = u64::MAX;

/// What each kind of model must tell of its trained weights.
pub(super) trait Logits: Send + Sync {
    /// The logit of `target` after `input`. `pair` is their number, if training saw them.
    fn logit(&self, input: usize, target: usize, pair: Option<usize>) -> f64;

    /// All V logits after `input`.
    fn row(&self, input: usize) -> Vec<f64>;

    /// For each of `inputs`, ln of the sum of exp(logit). No result depends on the other inputs.
    fn log_normalizers(&self, inputs: &[u32]) -> Vec<f64>;

    /// The biases, if they alone decide the unseen pairs.
    fn back_off(&self) -> Option<Vec<f64>> {
        None
    }
}

/// Answers "how likely is j after i?" for a model of any kind. IDs must be below V.
pub struct Predictor {
    pairs: Arc<PairCounts>,
    logits: Box<dyn Logits>,
    /// The bits of each row's, computed when it is first needed: with a rank, one costs V.
    log_normalizers: Vec<AtomicU64>,
}

impl Predictor {
    pub(super) fn new(logits: impl Logits + 'static, pairs: &Arc<PairCounts>) -> Self {
        let log_normalizers = (0..pairs.vocab_size()).map(|_| AtomicU64::new(UNKNOWN)).collect();
        Self { pairs: pairs.clone(), logits: Box::new(logits), log_normalizers }
    }

    /// The pairs that the model was trained on.
    pub fn training_pairs(&self) -> &PairCounts {
        &self.pairs
    }

    /// ln p of every token after `input`: the plain softmax of one row.
    pub fn row(&self, input: u32) -> Vec<f64> {
        let mut logits = self.logits.row(input as usize);
        let log_normalizer = log_sum_exp(&logits);
        logits.iter_mut().for_each(|logit| *logit -= log_normalizer);
        logits
    }

    /// Normalizes the rows of `inputs` together, which is faster than one at a time.
    pub fn prepare(&self, inputs: impl IntoIterator<Item = u32>) {
        let is_new = |&input: &u32| self.log_normalizers[input as usize].load(Relaxed) == UNKNOWN;
        let mut inputs = inputs.into_iter().filter(is_new);
        // In rounds, so that the many repeats in a long text are dropped as they come.
        loop {
            let mut round: Vec<u32> = inputs.by_ref().take(1 << 16).collect();
            if round.is_empty() {
                return;
            }
            round.sort_unstable();
            round.dedup();
            for (&input, value) in round.iter().zip(self.logits.log_normalizers(&round)) {
                self.log_normalizers[input as usize].store(value.to_bits(), Relaxed);
            }
        }
    }

    /// ln p(`target` | `input`).
    pub fn log_probability(&self, input: u32, target: u32) -> f64 {
        self.log_probability_of(input, target, self.pairs.find(input, target))
    }

    /// The likeliest token after `input`. A tie goes to the lowest ID.
    pub fn likeliest(&self, input: u32) -> u32 {
        let row = self.logits.row(input as usize);
        (0..row.len()).rev().max_by(|&a, &b| row[a].total_cmp(&row[b])).unwrap_or(0) as u32
    }

    /// The mean cross-entropy of `pairs`, which must not be empty.
    pub fn loss(&self, pairs: &PairCounts) -> f64 {
        self.prepare(pairs.inputs());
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
        let logit = self.logits.logit(input as usize, target as usize, training_pair);
        // Rounding must not lift a certain token above a probability of 1. NaN passes through.
        (logit - self.log_normalizer(input)).clamp(f64::NEG_INFINITY, 0.0)
    }

    #[inline(always)]
    fn log_normalizer(&self, input: u32) -> f64 {
        let stored = &self.log_normalizers[input as usize];
        if stored.load(Relaxed) == UNKNOWN {
            self.prepare([input]);
        }
        f64::from_bits(stored.load(Relaxed))
    }

    /// For a sparse model without rank, its back-off form: ln q(j) for each token, and for each
    /// input the ln of the factor that turns q(j) into p(j | i) where the pair is unseen.
    pub fn back_off(&self) -> Option<(Vec<f64>, Vec<f64>)> {
        let bias = self.logits.back_off()?;
        let shared = log_sum_exp(&bias);
        Some((
            bias.iter().map(|bias| bias - shared).collect(),
            (0..bias.len() as u32).map(|input| shared - self.log_normalizer(input)).collect(),
        ))
    }
}
