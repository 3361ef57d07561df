//! The back-off model that is nearest to a trained one.
//!
//! Seen pairs keep their probabilities. Each input's remaining probability goes to its unseen pairs
//! in proportion to one distribution, which all inputs share. That distribution is fitted so that
//! each target's expected count over unseen pairs is the same as under the trained model. A model
//! of biases and pair weights alone is a back-off model already.

use super::predictor::Predictor;

/// Rounds of iterative proportional fitting. Perplexity has stopped moving by then.
const ROUNDS: usize = 20;
/// A difference of two sums is rounding error if it is below this fraction of them.
const ROUNDING: f64 = 1e-12;

/// For an unseen pair, p(j | i) = `factors[i] x shared[j]`.
pub struct BackOff {
    pub shared: Vec<f64>,
    pub factors: Vec<f64>,
    pub is_exact: bool,
}

impl BackOff {
    /// Fits the back-off model. `predictor` must not be a table, which has no background.
    pub fn new(predictor: &Predictor) -> Self {
        let pairs = predictor.training_pairs();
        let inputs = 0..pairs.vocab_size();
        let totals = Vec::from_iter(pairs.input_totals().into_iter().map(|total| total as f64));
        let left_over = |input| 1.0 - predictor.seen_probabilities(input as u32).sum::<f64>();
        let left_over = Vec::from_iter(inputs.clone().map(left_over));
        let factors_for = |shared: &[f64]| {
            let factor = |input: usize| {
                let seen: f64 =
                    pairs.targets_of(input).iter().map(|&target| shared[target as usize]).sum();
                left_over[input].max(ROUNDING) / (1.0 - seen).max(ROUNDING)
            };
            Vec::from_iter(inputs.clone().map(factor))
        };

        let mut shared = predictor.background_counts(&totals);
        let mut unseen_counts = shared.clone();
        for (input, target, _) in pairs.iter() {
            unseen_counts[target as usize] -=
                totals[input as usize] * predictor.background_probability(input, target);
        }
        normalize(&mut shared);
        let is_exact = predictor.mixture().is_some_and(|mixture| mixture.classes == 1);
        for _ in 0..if is_exact { 0 } else { ROUNDS } {
            // A target's expected count over unseen pairs is its share, times the summed weights of
            // the inputs that it never followed.
            let weights = Vec::from_iter(
                factors_for(&shared).iter().zip(&totals).map(|(factor, total)| factor * total),
            );
            let all: f64 = weights.iter().sum();
            let mut lacking = vec![all; shared.len()];
            pairs
                .iter()
                .for_each(|(input, target, _)| lacking[target as usize] -= weights[input as usize]);
            for ((share, &wanted), lacking) in shared.iter_mut().zip(&unseen_counts).zip(lacking) {
                if wanted > 0.0 && lacking > ROUNDING * all {
                    *share = wanted / lacking;
                }
            }
            normalize(&mut shared);
        }
        Self { factors: factors_for(&shared), shared, is_exact }
    }
}

fn normalize(weights: &mut [f64]) {
    let sum: f64 = weights.iter().sum();
    weights.iter_mut().for_each(|weight| *weight /= sum);
}
