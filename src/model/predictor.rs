//! A trained model, frozen: the probability of any token after any other, in f64.

use std::ops::{Deref, Range};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use candle_core::{DType, Device, Result, Tensor};

use super::kernels::storage::values;
use super::kernels::vector::{wide_ln, wide_ln_each};
use super::mixture::{Mixture, gain, weighted_sum};
use super::weights::{PAIR_WEIGHTS, Tensors};
use crate::dataset::PairCounts;
use crate::support::simd::simd;

/// Marks a log normalizer that has not been computed. These are the bits of a NaN that no sum
/// gives.
const NOT_YET: u64 = u64::MAX;
/// Memory for log normalizers is taken for this many inputs at a time. A text has few of them all.
const PAGE_INPUTS: usize = 64;

/// Up to this V, whole rows are kept once they are needed. All of them take 32 MB. A row
/// this short is summed on one thread, so its `OnceLock` never waits for a task that needs it.
const MOST_KEPT_ROWS: usize = 2048;

/// A model's logits without its pair weights.
enum BaseLogits {
    Mixture(Mixture),
    /// A function from an input and a target to a logit. Its softmax visits every target.
    Dense(Box<dyn Fn(usize, usize) -> f64 + Send + Sync>),
}

/// Answers "how likely is j after i?" for a model of any kind. IDs must be below V.
pub struct Predictor {
    pairs: Arc<PairCounts>,
    /// One weight for each training pair. Empty for a table. This is no copy, because it can be
    /// large, so the predictor must not outlive a change to the model's weights.
    pair_weights: Tensor,
    base: BaseLogits,
    /// Each input's log normalizer, as the bits of an f64, computed on first use.
    log_normalizers: Vec<OnceLock<Box<[AtomicU64; PAGE_INPUTS]>>>,
    /// Each input's [`Self::row`], computed on first use. Empty if V is large.
    kept_rows: Vec<OnceLock<Vec<f64>>>,
    /// Each token with its *peak*, its highest probability in any class. The highest peak is first.
    pub(super) peaks: OnceLock<Vec<(u32, f32)>>,
}

impl Predictor {
    pub(super) fn of_mixture(
        pairs: &Arc<PairCounts>,
        weights: &Tensors,
        mixture: Mixture,
    ) -> Result<Self> {
        Self::new(pairs, weights, BaseLogits::Mixture(mixture))
    }

    pub(super) fn dense(
        pairs: &Arc<PairCounts>,
        weights: &Tensors,
        logit: impl Fn(usize, usize) -> f64 + Send + Sync + 'static,
    ) -> Result<Self> {
        Self::new(pairs, weights, BaseLogits::Dense(Box::new(logit)))
    }

    fn new(pairs: &Arc<PairCounts>, weights: &Tensors, base: BaseLogits) -> Result<Self> {
        let pair_weights = match weights.get(PAIR_WEIGHTS) {
            Some(tensor) => tensor.to_device(&Device::Cpu)?,
            None => Tensor::zeros(0, DType::F32, &Device::Cpu)?,
        };
        values::<f32>(&pair_weights)?;
        let pages = (0..pairs.vocab_size()).step_by(PAGE_INPUTS).map(|_| OnceLock::new());
        let log_normalizers = pages.collect();
        let is_small = pairs.vocab_size() <= MOST_KEPT_ROWS;
        let kept_rows = vec![OnceLock::new(); if is_small { pairs.vocab_size() } else { 0 }];
        Ok(Self {
            pairs: pairs.clone(),
            pair_weights,
            base,
            log_normalizers,
            kept_rows,
            peaks: OnceLock::new(),
        })
    }

    /// This takes a lock, so a loop calls it once, and passes the weights on.
    pub(super) fn pair_weights(&self) -> impl Deref<Target = [f32]> {
        values(&self.pair_weights).expect("they were checked")
    }

    /// The pairs that the model was trained on.
    pub fn training_pairs(&self) -> &PairCounts {
        &self.pairs
    }

    /// The model's background, if that is a mixture of classes. Biases alone count as one class.
    pub fn mixture(&self) -> Option<&Mixture> {
        match &self.base {
            BaseLogits::Mixture(mixture) => Some(mixture),
            BaseLogits::Dense(_) => None,
        }
    }

    #[inline(always)]
    fn logit(&self, input: usize, target: usize, pair_weight: f32) -> f64 {
        match &self.base {
            BaseLogits::Mixture(mixture) => {
                let gain = gain(pair_weight, mixture.widest_pair_weight);
                wide_ln(mixture.background(input, target) * f64::from(gain))
            }
            BaseLogits::Dense(logit) => logit(input, target) + f64::from(pair_weight),
        }
    }

    fn logits(&self, input: usize) -> Vec<f64> {
        let targets = 0..self.pairs.vocab_size();
        let mut logits = match &self.base {
            BaseLogits::Mixture(mixture) => {
                let mut backgrounds = Vec::from_iter(mixture.backgrounds(input));
                wide_ln_each(&mut backgrounds);
                backgrounds
            }
            BaseLogits::Dense(logit) => Vec::from_iter(targets.map(|target| logit(input, target))),
        };
        let pair_weights = self.pair_weights();
        let of_row = pair_weights.get(self.pairs.row(input)).unwrap_or_default();
        for (&target, &pair_weight) in self.pairs.targets_of(input).iter().zip(of_row) {
            logits[target as usize] = self.logit(input, target as usize, pair_weight);
        }
        logits
    }

    /// ln of the sum of exp(logit) after `input`.
    fn log_normalizer(&self, input: usize) -> f64 {
        self.log_normalizer_with(&self.pair_weights(), input)
    }

    #[inline(always)]
    fn log_normalizer_with(&self, pair_weights: &[f32], input: usize) -> f64 {
        let new_page = || Box::new([NOT_YET; PAGE_INPUTS].map(AtomicU64::new));
        let page = self.log_normalizers[input / PAGE_INPUTS].get_or_init(new_page);
        let stored = &page[input % PAGE_INPUTS];
        if stored.load(Relaxed) == NOT_YET {
            stored.store(self.sum_row(pair_weights, input).to_bits(), Relaxed);
        }
        f64::from_bits(stored.load(Relaxed))
    }

    /// The log normalizer of the logits as the weights define them, before a mixture's scaling.
    pub fn unscaled_log_normalizer(&self, input: u32) -> f64 {
        let shift = self.mixture().map_or(0.0, |mixture| {
            mixture.logit_shifts[mixture.rows.row_of[input as usize] as usize]
        });
        self.log_normalizer(input as usize) + f64::from(shift)
    }

    fn sum_row(&self, pair_weights: &[f32], input: usize) -> f64 {
        let Some(mixture) = self.mixture() else {
            let logits = self.logits(input);
            let highest = logits.iter().copied().fold(f64::MIN, f64::max);
            return highest + logits.iter().map(|logit| (logit - highest).exp()).sum::<f64>().ln();
        };
        mixture
            .normalizer(input, self.pairs.targets_of(input), &pair_weights[self.pairs.row(input)])
            .ln()
    }

    /// `pair` is the index of (`input`, `target`) among the training pairs, if it is one of them.
    #[inline(always)]
    pub(super) fn log_probability_of(
        &self,
        pair_weights: &[f32],
        [input, target]: [u32; 2],
        pair: Option<usize>,
    ) -> f64 {
        let logit = self.logit(input as usize, target as usize, weight_of(pair, pair_weights));
        self.normalized(pair_weights, logit, input)
    }

    #[inline(always)]
    fn normalized(&self, pair_weights: &[f32], logit: f64, input: u32) -> f64 {
        at_most_certain(logit - self.log_normalizer_with(pair_weights, input as usize))
    }

    /// The probability of `target` after `input` with its pair weight left out of the logit, but
    /// not out of the normalizer. For a seen pair it can be above 1.
    pub(super) fn background_probability(&self, input: u32, target: u32) -> f64 {
        (self.logit(input as usize, target as usize, 0.0) - self.log_normalizer(input as usize))
            .exp()
    }

    /// ln p(`target` | `input`).
    pub fn log_probability(&self, input: u32, target: u32) -> f64 {
        self.log_probability_of(
            &self.pair_weights(),
            [input, target],
            self.pairs.find(input, target),
        )
    }

    /// Writes [`Self::log_probability`] of many pairs, faster than one by one.
    pub fn write_log_probabilities(&self, inputs: &[u32], targets: &[u32], results: &mut [f64]) {
        if !self.kept_rows.is_empty() {
            for ((result, &input), &target) in results.iter_mut().zip(inputs).zip(targets) {
                let row = self.kept_rows[input as usize].get_or_init(|| self.row(input));
                *result = at_most_certain(row[target as usize]);
            }
            return;
        }
        const GROUP: usize = PairCounts::AT_ONCE;
        let pair_weights = &*self.pair_weights();
        let groups = inputs.chunks(GROUP).zip(targets.chunks(GROUP)).zip(results.chunks_mut(GROUP));
        for ((inputs, targets), results) in groups {
            let pairs = self.pairs.find_each(inputs, targets);
            let Some(mixture) = self.mixture() else {
                for (at, result) in results.iter_mut().enumerate() {
                    *result =
                        self.log_probability_of(pair_weights, [inputs[at], targets[at]], pairs[at]);
                }
                continue;
            };
            // In short loops, so that their cache misses overlap.
            let weights = pairs.map(|pair| weight_of(pair, pair_weights));
            let gains = weights.map(|weight| gain(weight, mixture.widest_pair_weight));
            mixture.write_backgrounds(inputs, targets, results);
            for (result, gain) in results.iter_mut().zip(gains) {
                *result *= f64::from(gain);
            }
            wide_ln_each(results);
            for (result, &input) in results.iter_mut().zip(inputs) {
                *result = self.normalized(pair_weights, *result, input);
            }
        }
    }

    /// ln p of every token after `input`.
    pub fn row(&self, input: u32) -> Vec<f64> {
        let log_normalizer = self.log_normalizer(input as usize);
        let mut row = self.logits(input as usize);
        simd(
            #[inline(always)]
            || row.iter_mut().for_each(|logit| *logit -= log_normalizer),
        );
        row
    }

    /// The mean cross-entropy of `pairs`, which must not be empty.
    pub fn loss(&self, pairs: &PairCounts) -> f64 {
        let pair_weights = &*self.pair_weights();
        pairs.mean_loss(|input, target| {
            self.log_probability_of(pair_weights, [input, target], self.pairs.find(input, target))
        })
    }

    /// The sum of the losses of some `[input, target, count]`.
    pub fn summed_loss(&self, pairs: &[[u32; 3]]) -> f64 {
        let [inputs, targets] =
            [0, 1].map(|part| Vec::from_iter(pairs.iter().map(|pair| pair[part])));
        let mut log_probabilities = vec![0.0; pairs.len()];
        self.write_log_probabilities(&inputs, &targets, &mut log_probabilities);
        let counts = pairs.iter().map(|&[_, _, count]| f64::from(count));
        counts.zip(log_probabilities).map(|(count, log_probability)| -count * log_probability).sum()
    }

    /// The probabilities of the pairs that training saw after `input`.
    pub fn seen_probabilities(&self, input: u32) -> impl Iterator<Item = f64> {
        let pairs = self.pairs.row(input as usize).zip(self.pairs.targets_of(input as usize));
        let pair_weights = self.pair_weights();
        pairs.map(move |(pair, &target)| {
            self.log_probability_of(&pair_weights, [input, target], Some(pair)).exp()
        })
    }

    /// The seen pairs of `input` whose targets are among `tokens`: each target, and its pair weight
    /// within a mixture's bound.
    pub(super) fn pair_weights_among(
        &self,
        input: u32,
        tokens: Range<usize>,
    ) -> impl Iterator<Item = (u32, f32)> {
        let widest = self.mixture().map_or(f32::MAX, |mixture| mixture.widest_pair_weight);
        let targets = self.pairs.targets_of(input as usize);
        let pair_weights = self.pair_weights();
        let first_pair = self.pairs.row(input as usize).start;
        let [start, end] = [tokens.start, tokens.end]
            .map(|token| targets.partition_point(|&target| (target as usize) < token));
        (start..end)
            .map(move |at| (targets[at], pair_weights[first_pair + at].clamp(-widest, widest)))
    }

    /// The probability that each class gets after `input`, before the pair weights act.
    pub fn class_probabilities(&self, mixture: &Mixture, input: u32) -> impl Iterator<Item = f64> {
        let normalizer = self.log_normalizer(input as usize).exp();
        mixture.class_parts(input as usize).map(move |part| part / normalizer)
    }

    /// Each target's expected count under the background, if each input i occurs `totals[i]` times.
    pub(super) fn background_counts(&self, totals: &[f64]) -> Vec<f64> {
        let inputs = || self.pairs.inputs().map(|input| input as usize);
        let targets = 0..totals.len();
        let Some(mixture) = self.mixture() else {
            let count = |input: usize, target: usize| {
                totals[input] * self.background_probability(input as u32, target as u32)
            };
            return targets
                .map(|target| inputs().map(|input| count(input, target)).sum())
                .collect();
        };
        let mut scales = vec![0.0; mixture.rows.len()];
        for input in inputs() {
            scales[mixture.rows.row_of[input] as usize] +=
                totals[input] / self.log_normalizer(input).exp();
        }
        let by_class = weighted_sum(&mixture.input_factors, &scales);
        let count = |target: usize| {
            let row = mixture.target_row(mixture.rows.row_of[target] as usize);
            let of_row: f64 = mixture.weighted(row, &by_class).sum();
            of_row * f64::from(mixture.token_weights[target])
        };
        targets.map(count).collect()
    }
}

/// The weight of a training `pair`. It is zero for any other pair, and in a table.
#[inline(always)]
fn weight_of(pair: Option<usize>, pair_weights: &[f32]) -> f32 {
    pair.and_then(|pair| pair_weights.get(pair)).copied().unwrap_or(0.0)
}

/// Rounding must not lift a certain token above a probability of 1. NaN passes through.
#[inline(always)]
fn at_most_certain(log_probability: f64) -> f64 {
    log_probability.clamp(f64::NEG_INFINITY, 0.0)
}
