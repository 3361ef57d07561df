//! Models that count and do not learn. A trained model is only as good as its lead over them.

use std::ops::Deref;
use std::sync::OnceLock;

use foldhash::HashMap;
use serde::Serialize;

use super::pairs::PairCounts;
use crate::support::parallel;

/// The losses of four counted models on one text.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Baselines {
    /// Every token equally likely: ln V.
    pub uniform: f64,
    /// Each token in proportion to its training count plus one, whatever came before it.
    pub unigram: f64,
    /// Each target in proportion to the pair's training count plus one: Laplace smoothing.
    pub add_one: f64,
    /// Interpolated modified Kneser-Ney.
    pub kneser_ney: f64,
}

impl Baselines {
    /// Estimates the models from `training`, and scores them on `scored`.
    pub fn new(training: &PairCounts, scored: &PairCounts) -> Self {
        KneserNey::new(training).baselines(scored)
    }
}

/// Each token's share of the targets of some training pairs, with one added to every count.
pub(crate) struct Unigram {
    counts: Vec<u64>,
    total: f64,
}

impl Unigram {
    pub fn new(training: &PairCounts) -> Self {
        let total = training.total() as f64 + training.vocab_size() as f64;
        Self { counts: training.target_totals(), total }
    }

    pub fn probability(&self, token: u32) -> f64 {
        (self.counts[token as usize] + 1) as f64 / self.total
    }
}

/// A shorter row is summed again when it is needed, which saves two numbers for most tokens.
const SHORTEST_STORED_ROW: usize = 8;

/// Chen and Goodman (1998), section 3, with the lowest level spread evenly over all V tokens.
pub(crate) struct KneserNey<Pairs> {
    pairs: Pairs,
    discounts: Discounts,
    /// The [`Self::row_sums`] of the inputs that have long rows.
    long_rows: HashMap<u32, (f64, f64)>,
    continuation: Continuation,
    unigram: OnceLock<Unigram>,
}

/// The lower level: a token is likely if it has followed many different tokens.
struct Continuation {
    predecessors: Vec<u32>,
    discounts: Discounts,
    total: f64,
    /// Each token's even part of all that the discounts took.
    spread: f64,
}

impl Continuation {
    fn new(pairs: &PairCounts) -> Self {
        let predecessors = pairs.predecessors();
        let discounts = Discounts::estimate(&predecessors);
        let (total, taken) = discounts.apply(&predecessors);
        Self { predecessors, discounts, total, spread: taken / pairs.vocab_size() as f64 }
    }
}

impl<Pairs: Deref<Target = PairCounts> + Sync> KneserNey<Pairs> {
    pub fn new(pairs: Pairs) -> Self {
        let upper_level = || {
            let discounts = Discounts::estimate(pairs.counts());
            let rows = (0..pairs.vocab_size()).map(|input| (input as u32, pairs.row(input)));
            let long_rows = rows.filter(|(_, row)| row.len() >= SHORTEST_STORED_ROW);
            let sums = long_rows.map(|(input, row)| (input, discounts.apply(&pairs.counts()[row])));
            (discounts, sums.collect())
        };
        let ((discounts, long_rows), continuation) =
            parallel::join(upper_level, || Continuation::new(&pairs));
        Self { pairs, discounts, long_rows, continuation, unigram: OnceLock::new() }
    }

    /// Its own loss on `scored`, and those of the simpler models.
    pub fn baselines(&self, scored: &PairCounts) -> Baselines {
        let vocab_size = self.pairs.vocab_size() as f64;
        let unigram = self.unigram.get_or_init(|| Unigram::new(&self.pairs));
        let add_one = |input, target| {
            (self.pairs.count(input, target) + 1) as f64 / (self.row_sums(input).0 + vocab_size)
        };
        Baselines {
            uniform: vocab_size.ln(),
            unigram: scored.mean_loss(|_, target| unigram.probability(target).ln()),
            add_one: scored.mean_loss(|input, target| add_one(input, target).ln()),
            kneser_ney: scored.mean_loss(|input, target| self.probability(input, target).ln()),
        }
    }

    /// The total count of `input`, and the part of it that the discounts took.
    fn row_sums(&self, input: u32) -> (f64, f64) {
        let counts = &self.pairs.counts()[self.pairs.row(input as usize)];
        match counts.len() {
            ..SHORTEST_STORED_ROW => self.discounts.apply(counts),
            _ => self.long_rows[&input],
        }
    }

    /// The lower level's probability of `token`.
    pub fn continuation(&self, token: u32) -> f64 {
        let Continuation { predecessors, discounts, total, spread } = &self.continuation;
        let count = u64::from(predecessors[token as usize]);
        (count as f64 - discounts.of(count) + spread) / total
    }

    /// For each training pair of `input`, how many times likelier it is than if it were unseen.
    pub fn gains(&self, input: u32) -> impl Iterator<Item = f64> {
        let (_, taken) = self.row_sums(input);
        let counts = &self.pairs.counts()[self.pairs.row(input as usize)];
        self.pairs.targets_of(input as usize).iter().zip(counts).map(move |(&target, &count)| {
            self.smoothed_count(target, count, taken) / self.smoothed_count(target, 0, taken)
        })
    }

    /// A pair's `count` less its discount, plus its part of all that was `taken` from its row.
    fn smoothed_count(&self, target: u32, count: u64, taken: f64) -> f64 {
        count as f64 - self.discounts.of(count) + taken * self.continuation(target)
    }

    pub fn probability(&self, input: u32, target: u32) -> f64 {
        let (total, taken) = self.row_sums(input);
        if total == 0.0 {
            return self.continuation(target);
        }
        self.smoothed_count(target, self.pairs.count(input, target), taken) / total
    }
}

/// The discounts: what is subtracted from counts of 0, 1, 2, and 3 or more.
#[derive(Clone, Copy)]
struct Discounts([f64; 4]);

impl Discounts {
    /// Estimates them from how many `counts` are 1, 2, 3 and 4: Chen and Goodman's equation 26.
    fn estimate(counts: &[impl Copy + Into<u64>]) -> Self {
        let mut times = [0_u64; 6];
        counts.iter().for_each(|&count| times[count.into().min(5) as usize] += 1);
        let times = times.map(|times| times as f64);
        let y = times[1] / (times[1] + 2.0 * times[2]);
        let [one, two, more] = [1, 2, 3]
            .map(|count| count as f64 - (count + 1) as f64 * y * times[count + 1] / times[count]);
        // A small vocabulary has too few rare counts, and then gives NaN or a discount below zero.
        Self(if one > 0.0 && two > 0.0 && more > 0.0 {
            [0.0, one, two, more]
        } else {
            [0.0, 0.5, 1.0, 1.5]
        })
    }

    fn of(self, count: u64) -> f64 {
        self.0[count.min(3) as usize]
    }

    /// The sum of `counts`, and the sum of their discounts.
    fn apply(self, counts: &[impl Copy + Into<u64>]) -> (f64, f64) {
        let counts = counts.iter().map(|&count| count.into());
        (counts.clone().sum::<u64>() as f64, counts.map(|count| self.of(count)).sum())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::{assert_near, seeded};

    #[test]
    fn a_small_example_worked_out_in_full() {
        // Pairs 0-1 twice, 1-0 and 1-2, in a vocabulary of 4: too few for estimated discounts.
        let training = PairCounts::from_sequences(4, &[[0, 1, 0, 1, 2]]).unwrap();
        let scored = PairCounts::from_sequences(4, &[[0, 1, 3]]).unwrap();
        let baselines = Baselines::new(&training, &scored);
        assert_near(baselines.uniform, 4_f64.ln(), 1e-12);
        assert_near(baselines.unigram, -(3.0 / 8.0 * (1.0 / 8.0_f64)).ln() / 2.0, 1e-12);
        assert_near(baselines.add_one, -(3.0 / 6.0 * (1.0 / 6.0_f64)).ln() / 2.0, 1e-12);
        let (seen_target, unseen_target): (f64, f64) = ((0.5 + 1.5 / 4.0) / 3.0, (1.5 / 4.0) / 3.0);
        let probabilities = (1.0 + seen_target) / 2.0 * (unseen_target / 2.0);
        assert_near(baselines.kneser_ney, -probabilities.ln() / 2.0, 1e-12);
    }

    #[test]
    fn kneser_ney_gives_kenlms_perplexities() {
        let lines =
            include_str!("../../data/prose.txt").lines().filter(|line| !line.trim().is_empty());
        let lines = Vec::from_iter(lines);
        // From KenLM 0.3.0: `lmplz -o 2` on the first lines, and `query` on those after line 150.
        for (length, kenlms) in [(40, 438.57401), (150, 573.54862)] {
            let training = &lines[..length];
            let scored = &lines[150..];
            let words = training.iter().flat_map(|line| line.split_whitespace());
            let words = Vec::from_iter(std::collections::BTreeSet::from_iter(words));
            let unknown = words.len();
            let boundary = words.len() + 1;
            let ids = |line: &&str| {
                let ids = line
                    .split_whitespace()
                    .map(|word| words.binary_search(&word).unwrap_or(unknown));
                Vec::from_iter(
                    [boundary].into_iter().chain(ids).chain([boundary]).map(|id| id as u32),
                )
            };
            let [training, scored] = [training, scored].map(|lines| {
                PairCounts::from_sequences(boundary + 1, &Vec::from_iter(lines.iter().map(ids)))
                    .unwrap()
            });
            assert_near(Baselines::new(&training, &scored).kneser_ney.exp(), kenlms, 1e-3);
        }
    }

    #[test]
    fn discounts_follow_the_counts_of_counts() {
        let counts = [[1_u64].repeat(12), [2].repeat(4), [3].repeat(2), vec![4, 9]].concat();
        let discounts = Discounts::estimate(&counts);
        for (count, expected) in [(1, 0.6), (2, 1.1), (3, 1.8), (50, 1.8)] {
            assert_near(discounts.of(count), expected, 1e-12);
        }
    }

    proptest! {
        #![proptest_config(seeded(64))]
        #[test]
        fn every_row_of_kneser_ney_sums_to_one(ids in prop::collection::vec(0..20_u32, 2..600)) {
            let pairs = PairCounts::from_sequences(23, &[ids]).unwrap();
            let model = KneserNey::new(&pairs);
            for input in 0..23 {
                assert_near(
                    (0..23).map(|target| model.probability(input, target)).sum(),
                    1.0,
                    1e-12,
                );
            }
        }
    }
}
