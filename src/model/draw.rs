//! Draws the next token without computing its row, so in time that does not grow with V.

use std::sync::Arc;

use rand::Rng;
use rand_distr::weighted::WeightedAliasIndex;

use super::Predictor;

/// A try fails about as often as the background gives a seen pair. After this many, a whole row is
/// the cheaper way.
const MOST_TRIES: usize = 64;

/// Draws from a model whose unseen pairs come from a mixture of classes.
///
/// A try takes a seen pair by its probability, or else a class and then a token. The classes can
/// give a seen pair too, which has had its chance, so that try is thrown away.
pub struct Drawer {
    predictor: Arc<Predictor>,
    /// For each input so far, running sums over its seen pairs and then over the classes.
    rows: Vec<Option<Box<[f64]>>>,
    /// For each class so far, its tokens.
    classes: Vec<Option<WeightedAliasIndex<f64>>>,
}

impl Drawer {
    pub fn new(predictor: &Arc<Predictor>) -> Self {
        let rows = vec![None; predictor.training_pairs().vocab_size()];
        Self { predictor: predictor.clone(), rows, classes: Vec::new() }
    }

    /// A token after `input` that `is_allowed`, or `None` if this model or this row needs the plain
    /// way. Tries are independent, so turning to that way changes no probability.
    pub fn draw(
        &mut self,
        input: u32,
        is_allowed: impl Fn(u32) -> bool,
        generator: &mut impl Rng,
    ) -> Option<u32> {
        let (predictor, mixture) = (&self.predictor, self.predictor.mixture()?);
        let pairs = predictor.training_pairs();
        let seen = &pairs.targets()[pairs.row(input as usize)];
        let sums = self.rows[input as usize].get_or_insert_with(|| {
            let (background, classes) = predictor.classes_after(mixture, input);
            let weights = predictor
                .seen_probabilities(input)
                .chain(classes.into_iter().map(|share| background * share));
            let running = weights.scan(0.0, |sum, weight| {
                *sum += weight;
                Some(*sum)
            });
            running.collect()
        });
        self.classes.resize(sums.len() - seen.len(), None);

        for _ in 0..MOST_TRIES {
            let point = generator.random::<f64>() * sums[sums.len() - 1];
            let choice = sums.partition_point(|&sum| sum <= point).min(sums.len() - 1);
            let Some(class) = choice.checked_sub(seen.len()) else { return Some(seen[choice]) };
            let tokens = match &mut self.classes[class] {
                Some(tokens) => tokens,
                none => none.insert(WeightedAliasIndex::new(mixture.tokens_of(class)).ok()?),
            };
            let token = generator.sample(&*tokens) as u32;
            if seen.binary_search(&token).is_err() && is_allowed(token) {
                return Some(token);
            }
        }
        None
    }
}
