//! The back-off model that is nearest to a trained one.
//!
//! Seen pairs keep their probabilities. What is left of each row goes to its unseen pairs by one
//! distribution that all rows share, fitted so that each target gets the unseen count that the
//! model gives it. Without classes or a rank, that is the model itself.

use super::Predictor;

/// Rounds of iterative proportional fitting. Perplexity has stopped moving by then.
const ROUNDS: usize = 20;
/// A difference of sums that is smaller than this share of them is rounding.
const ROUNDING: f64 = 1e-12;

/// For an unseen pair, p(j | i) = `factors[i] x shared[j]`.
pub struct BackOff {
    pub shared: Vec<f64>,
    pub factors: Vec<f64>,
    pub is_exact: bool,
}

impl BackOff {
    /// For any model but a table.
    pub fn new(predictor: &Predictor) -> Self {
        let pairs = predictor.training_pairs();
        let inputs = 0..pairs.vocab_size() as u32;
        predictor.prepare(inputs.clone());
        if let Some(mixture) =
            predictor.mixture().filter(|mixture| mixture.classes_after(0).1.len() == 1)
        {
            let factors = inputs.map(|input| predictor.classes_after(mixture, input).0).collect();
            return Self { shared: mixture.tokens_of(0), factors, is_exact: true };
        }

        let totals = Vec::from_iter(pairs.input_totals().into_iter().map(|total| total as f64));
        let left =
            Vec::from_iter(inputs.map(|input| {
                (1.0 - predictor.seen_probabilities(input).sum::<f64>()).max(ROUNDING)
            }));
        let factors_for = |shared: &[f64]| {
            let unseen = |input| {
                1.0 - pairs.targets()[pairs.row(input)]
                    .iter()
                    .map(|&target| shared[target as usize])
                    .sum::<f64>()
            };
            Vec::from_iter((0..left.len()).map(|input| left[input] / unseen(input).max(ROUNDING)))
        };
        let (mut shared, wanted) = predictor.background_and_unseen_counts(&totals);
        for _ in 0..ROUNDS {
            normalize(&mut shared);
            // A target's unseen count is its share, times the weights of the rows that lack it.
            let weights = Vec::from_iter(
                factors_for(&shared).iter().zip(&totals).map(|(factor, total)| factor * total),
            );
            let all: f64 = weights.iter().sum();
            let mut lacking = vec![all; shared.len()];
            pairs
                .iter()
                .for_each(|(input, target, _)| lacking[target as usize] -= weights[input as usize]);
            for ((share, wanted), lacking) in shared.iter_mut().zip(&wanted).zip(lacking) {
                if *wanted > 0.0 && lacking > ROUNDING * all {
                    *share = wanted / lacking;
                }
            }
        }
        normalize(&mut shared);
        Self { factors: factors_for(&shared), shared, is_exact: false }
    }
}

fn normalize(weights: &mut [f64]) {
    let sum: f64 = weights.iter().sum();
    weights.iter_mut().for_each(|weight| *weight /= sum);
}
