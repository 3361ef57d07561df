//! What to expect of tokens that training never saw, by leaving one out.
//!
//! Without its one occurrence, a *singleton*, a token that training saw once, would be unseen. So
//! singletons show where unseen tokens will come, which IDs they will have, and what will follow
//! them (Good, 1953). Text from elsewhere has far more unseen tokens than that, and a margin for
//! them costs little on text like the corpus.

use super::rows::RowMap;
use crate::config::TrainConfig;
use crate::dataset::PairCounts;
use crate::support::parallel;

/// Each band is assumed to have this many more singletons, and as many more unseen tokens. That
/// favours the narrow bands of low IDs, whose tokens are common in most text but this corpus.
const BAND_PSEUDO_COUNT: f64 = 10.0;

/// The share of the unseen targets that ignores the bands, because not every tokenizer's IDs are in
/// order of frequency.
const EVEN_SHARE: f64 = 0.25;

/// An alphabet has few singletons or none, and so the margin has a further pair for each seen
/// token. The bound keeps that from mattering in a large vocabulary.
const LARGEST_ALPHABET: f64 = 100.0;

/// After an unseen input, the margin has this many unseen targets for each seen one.
/// Unseen tokens come in runs, as the bytes of a foreign word do.
const UNSEEN_AFTER_UNSEEN: f64 = 0.5;

/// Estimates the pseudo-counts of the pairs that have an unseen token.
pub(super) struct UnseenPairs<'a> {
    pairs: &'a PairCounts,
    rows: &'a RowMap,
    weight: f64,
    margin: f64,
    totals: Vec<u64>,
    /// Whether each token came just once, if a run of its repeats counts as once.
    came_once: Vec<bool>,
    /// The margin's pairs with an unseen target, and with an unseen input, beyond the singletons'.
    further_targets: f64,
    further_inputs: f64,
}

impl<'a> UnseenPairs<'a> {
    pub fn new(pairs: &'a PairCounts, rows: &'a RowMap, train: &TrainConfig) -> Self {
        let first_band = rows.unseen_rows().start as u32;
        let seen_tokens = rows.row_of.iter().filter(|&&row| row < first_band).count() as f64;
        let unseen_share = 1.0 - seen_tokens / pairs.vocab_size() as f64;
        let if_any = |weight| if unseen_share > 0.0 { weight } else { 0.0 };
        // This many of the seen tokens would be unseen ones, had they been drawn from all V.
        let by_chance = seen_tokens * unseen_share;
        let alphabet = seen_tokens.min(LARGEST_ALPHABET);
        let totals = pairs.target_totals();
        let came_once =
            |id: usize| totals[id] == 1 || totals[id] == 1 + pairs.count(id as u32, id as u32);
        Self {
            pairs,
            rows,
            weight: if_any(train.unseen_weight),
            margin: if_any(train.unseen_margin),
            came_once: parallel::from_fn(totals.len(), came_once),
            totals,
            further_targets: by_chance + alphabet * unseen_share,
            further_inputs: by_chance + alphabet,
        }
    }

    /// How many unseen targets to expect after `input`.
    pub fn after(&self, input: usize) -> f64 {
        let targets = self.pairs.targets_of(input);
        let stands_for = |&target: &u32| match self.came_once[target as usize] {
            false => 0.0,
            true if self.totals[target as usize] == 1 => self.weight,
            true => self.margin,
        };
        // As under Kneser-Ney, an input with many different targets is likelier to get a new one.
        let share = targets.len() as f64 / self.pairs.distinct() as f64;
        targets.iter().map(stands_for).sum::<f64>() + self.margin * self.further_targets * share
    }

    /// For each target row, how often to expect it after an unseen input. The last row stands for
    /// all unseen targets. `distinct_pairs` has each target row's number of distinct pairs.
    pub fn after_unseen(&self, distinct_pairs: &[f32]) -> Vec<f64> {
        let Self { pairs, rows, further_inputs, .. } = self;
        let part_of = |&own: &f32| further_inputs * f64::from(own) / pairs.distinct() as f64;
        let mut counts = Vec::from_iter(distinct_pairs.iter().map(part_of));
        let unseen_row = rows.unseen_row();
        counts[unseen_row] += further_inputs * UNSEEN_AFTER_UNSEEN;

        for pair in self.singletons().flat_map(|input| pairs.row(input)) {
            let target = pairs.targets()[pair] as usize;
            let count = pairs.counts()[pair] as f64;
            if self.came_once[target] {
                counts[unseen_row] += self.weight * count;
            } else {
                counts[rows.row_of[target] as usize] += count;
            }
        }
        counts.into_iter().map(|count| self.margin * count).collect()
    }

    /// The probability of each band that has unseen tokens, given that a token is unseen. By Good
    /// and Turing's estimate, such a token's count is its band's singletons over its unseen tokens.
    pub fn bands(&self) -> Vec<f64> {
        let first_band = self.rows.unseen_rows().start as u32;
        let unseen = (0..).zip(&self.rows.row_of).filter(|&(_, &row)| row >= first_band);
        let unseen = Vec::from_iter(unseen);
        let singleton_bands = Vec::from_iter(self.singletons().map(|id| RowMap::band(id as u32)));
        let expected_count = |tokens: &[(u32, &u32)]| {
            let band = RowMap::band(tokens[0].0);
            let below = |band| singleton_bands.partition_point(|&other| other < band);
            let singletons = (below(band + 1) - below(band)) as f64;
            let tokens = tokens.len() as f64;
            tokens * (singletons + BAND_PSEUDO_COUNT) / (tokens + BAND_PSEUDO_COUNT)
        };
        let bands = || unseen.chunk_by(|a, b| a.1 == b.1);
        let total: f64 = bands().map(expected_count).sum();
        let probability = |tokens: &[(u32, &u32)]| {
            let estimated = expected_count(tokens) / total;
            let even = tokens.len() as f64 / unseen.len() as f64;
            (1.0 - EVEN_SHARE) * estimated + EVEN_SHARE * even
        };
        bands().map(probability).collect()
    }

    fn singletons(&self) -> impl Iterator<Item = usize> {
        (0..self.came_once.len()).filter(|&id| self.came_once[id])
    }
}
