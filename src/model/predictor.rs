//! A trained model, frozen: the probability of any token after any other, in f64.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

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

    /// The *background* is exp of the logits without the pair weights. For each target, this is its
    /// sum over all inputs, each times exp of its `log_scales`.
    fn background_counts(&self, log_scales: &[f64]) -> Vec<f64> {
        let mut counts = vec![0.0; log_scales.len()];
        for (input, log_scale) in log_scales.iter().enumerate() {
            for (target, count) in counts.iter_mut().enumerate() {
                *count += (log_scale + self.logit(input, target, None)).exp();
            }
        }
        counts
    }

    /// The background as a mixture, if it is one.
    fn mixture(&self) -> Option<&dyn Mixture> {
        None
    }
}

/// A background in which the input picks a class, and the class picks the target. Biases alone are
/// one class.
pub trait Mixture {
    /// ln of the sum of the background after `input`, and each class's share of it.
    fn classes_after(&self, input: usize) -> (f64, Vec<f64>);

    /// Each token's probability in `class`.
    fn tokens_of(&self, class: usize) -> Vec<f64>;
}

/// Answers "how likely is j after i?" for a model of any kind. IDs must be below V.
pub struct Predictor {
    pairs: Arc<PairCounts>,
    logits: Box<dyn Logits>,
    /// The bits of each row's, computed when it is first needed: with a rank, one costs V.
    log_normalizers: Vec<AtomicU64>,
    peaks: OnceLock<Vec<(u32, f64)>>,
}

impl Predictor {
    pub(super) fn new(logits: impl Logits + 'static, pairs: &Arc<PairCounts>) -> Self {
        let log_normalizers = (0..pairs.vocab_size()).map(|_| AtomicU64::new(UNKNOWN)).collect();
        Self {
            pairs: pairs.clone(),
            logits: Box::new(logits),
            log_normalizers,
            peaks: OnceLock::new(),
        }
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

    /// Writes [`Self::log_probability`] of many pairs, faster than one by one.
    pub fn write_log_probabilities(&self, inputs: &[u32], targets: &[u32], results: &mut [f64]) {
        const GROUP: usize = PairCounts::AT_ONCE;
        let groups = inputs.chunks(GROUP).zip(targets.chunks(GROUP));
        for ((inputs, targets), results) in groups.zip(results.chunks_mut(GROUP)) {
            let pairs = self.pairs.find_each(inputs, targets);
            // Seen pairs first, in a short loop whose reads overlap.
            for is_seen in [true, false] {
                for at in (0..results.len()).filter(|&at| pairs[at].is_some() == is_seen) {
                    results[at] = self.log_probability_of(inputs[at], targets[at], pairs[at]);
                }
            }
        }
    }

    /// The likeliest token after `input`.
    pub fn likeliest(&self, input: u32) -> u32 {
        let mut best = (0, f64::NEG_INFINITY);
        let mut beats_all_below = |target: u32, bound: f64| {
            if bound <= best.1 {
                return true;
            }
            let log_probability = self.log_probability(input, target);
            best = if log_probability > best.1 { (target, log_probability) } else { best };
            false
        };
        let Some(mixture) = self.mixture() else {
            (0..self.pairs.vocab_size() as u32).for_each(|target| _ = beats_all_below(target, 0.0));
            return best.0;
        };
        self.pairs.targets()[self.pairs.row(input as usize)]
            .iter()
            .for_each(|&target| _ = beats_all_below(target, 0.0));
        // No unseen pair is likelier than the background times its target's peak, so few are tried.
        let background = self.classes_after(mixture, input).0.ln();
        _ = self
            .peaks(mixture)
            .iter()
            .any(|&(target, peak)| beats_all_below(target, background + peak));
        best.0
    }

    /// Each token with ln of its highest probability in any class, from the highest down.
    fn peaks(&self, mixture: &dyn Mixture) -> &[(u32, f64)] {
        self.peaks.get_or_init(|| {
            let mut peaks = vec![0.0; self.pairs.vocab_size()];
            for class in 0..mixture.classes_after(0).1.len() {
                peaks
                    .iter_mut()
                    .zip(mixture.tokens_of(class))
                    .for_each(|(peak, own)| *peak = own.max(*peak));
            }
            let mut peaks = Vec::from_iter((0..).zip(peaks.into_iter().map(f64::ln)));
            peaks.sort_by(|a, b| b.1.total_cmp(&a.1));
            peaks
        })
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

    /// The probabilities of the pairs that training saw after `input`.
    pub fn seen_probabilities(&self, input: u32) -> impl Iterator<Item = f64> {
        let probability = move |pair| {
            self.log_probability_of(input, self.pairs.targets()[pair], Some(pair)).exp()
        };
        self.pairs.row(input as usize).map(probability)
    }

    pub fn mixture(&self) -> Option<&dyn Mixture> {
        self.logits.mixture()
    }

    /// The background after `input`, as a probability, and each class's share of it.
    pub fn classes_after(&self, mixture: &dyn Mixture, input: u32) -> (f64, Vec<f64>) {
        let (log_sum, shares) = mixture.classes_after(input as usize);
        ((log_sum - self.log_normalizer(input)).exp(), shares)
    }

    /// How often the background gives each target after `totals` of each input: in all, and in pairs
    /// that training never saw.
    pub(super) fn background_and_unseen_counts(&self, totals: &[f64]) -> (Vec<f64>, Vec<f64>) {
        let log_scales = Vec::from_iter(
            (0..).zip(totals).map(|(input, total)| total.ln() - self.log_normalizer(input)),
        );
        let all = self.logits.background_counts(&log_scales);
        let mut unseen = all.clone();
        for (input, target) in
            self.pairs.iter().map(|(input, target, _)| (input as usize, target as usize))
        {
            unseen[target] -= (log_scales[input] + self.logits.logit(input, target, None)).exp();
        }
        (all, unseen)
    }
}
