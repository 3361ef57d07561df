//! Draws the next token without computing all V probabilities, in time that hardly grows with V.

use std::sync::Arc;

use foldhash::HashMap;
use rand::Rng;

use super::predictor::Predictor;

/// A try is rejected when the background picks a seen pair. After this many rejections, computing
/// all V probabilities is cheaper than trying on.
const MOST_TRIES: usize = 64;

/// A discrete distribution: the numbers to draw, each with its cumulative weight.
#[derive(Clone, Default)]
pub struct Lottery(Vec<(u32, f64)>);

impl Lottery {
    pub fn new(weighted: impl Iterator<Item = (u32, f64)>) -> Self {
        let mut lottery = Self::default();
        weighted.for_each(|(number, weight)| lottery.add(number, weight));
        lottery
    }

    fn add(&mut self, number: u32, weight: f64) {
        self.0.push((number, self.total() + weight));
    }

    fn total(&self) -> f64 {
        self.0.last().map_or(0.0, |&(_, sum)| sum)
    }

    /// Keeps the shortest prefix whose weights add up to at least this `share` of the total.
    pub fn truncate_to(&mut self, share: f64) {
        self.0.truncate(self.0.partition_point(|&(_, sum)| sum < share * self.total()) + 1);
    }

    /// The number that a uniform value in 0..1 falls on.
    pub fn pick(&self, uniform: f64) -> u32 {
        let place = self.0.partition_point(|&(_, sum)| sum <= uniform * self.total());
        self.0[place.min(self.0.len() - 1)].0
    }
}

/// Draws from a model whose background is a mixture of classes.
///
/// This is rejection sampling. A try picks either a seen pair, by its probability, or a class. A
/// class picks a row of factors, and the row picks one of its tokens. If that token makes a seen
/// pair, the try is rejected, because the first choice already gave that pair its probability.
pub struct Drawer {
    predictor: Arc<Predictor>,
    /// For each input drawn from so far, a lottery over its seen pairs and then the classes.
    after_input: HashMap<u32, Lottery>,
    rows_of_class: HashMap<usize, Lottery>,
    tokens_of_row: Vec<Lottery>,
}

impl Drawer {
    pub fn new(predictor: &Arc<Predictor>) -> Option<Self> {
        let mixture = predictor.mixture()?;
        let mut tokens_of_row = vec![Lottery::default(); mixture.rows.len()];
        for (token, (&row, &weight)) in
            (0..).zip(mixture.rows.row_of.iter().zip(&mixture.token_weights))
        {
            tokens_of_row[row as usize].add(token, weight.into());
        }
        Some(Self {
            predictor: predictor.clone(),
            after_input: HashMap::default(),
            rows_of_class: HashMap::default(),
            tokens_of_row,
        })
    }

    /// Draws a token after `input`, or gives `None` if the caller must draw from all V
    /// probabilities instead. Tries are independent, so that fallback changes no probability.
    /// `is_allowed` is asked only about unseen pairs.
    pub fn draw(
        &mut self,
        input: u32,
        is_allowed: impl Fn(u32) -> bool,
        generator: &mut impl Rng,
    ) -> Option<u32> {
        let predictor = &self.predictor;
        let mixture = predictor.mixture()?;
        let seen = predictor.training_pairs().targets_of(input as usize);
        let choices = self.after_input.entry(input).or_insert_with(|| {
            let classes = predictor.class_probabilities(mixture, input);
            Lottery::new((0..).zip(predictor.seen_probabilities(input).chain(classes)))
        });
        for _ in 0..MOST_TRIES {
            let choice = choices.pick(generator.random()) as usize;
            let Some(class) = choice.checked_sub(seen.len()) else { return Some(seen[choice]) };
            let rows = self.rows_of_class.entry(class).or_insert_with(|| {
                let weight = |(row, mass)| mass * mixture.target_factor(row, class);
                Lottery::new((0..).zip(mixture.row_masses.iter().enumerate().map(weight)))
            });
            let token =
                self.tokens_of_row[rows.pick(generator.random()) as usize].pick(generator.random());
            if seen.binary_search(&token).is_err() && is_allowed(token) {
                return Some(token);
            }
        }
        None
    }
}
