//! What follows from pair counts by adding up: each token's totals, a mean loss and the floor.

use std::cmp::Reverse;

use super::pairs::PairCounts;
use crate::config::CorpusSize;
use crate::support::parallel;

/// Enough work to outweigh the cost of starting a parallel task.
const PAIRS_IN_A_TASK: usize = 512;

/// The tokens whose `totals` are above zero, by falling total and then by ID.
pub(crate) fn by_falling_total(totals: &[u64]) -> Vec<u32> {
    let mut tokens = Vec::from_iter((0..totals.len() as u32).filter(|&id| totals[id as usize] > 0));
    tokens.sort_by_key(|&id| Reverse(totals[id as usize]));
    tokens
}

impl PairCounts {
    pub(crate) fn size(&self) -> CorpusSize {
        let seen = |times| self.counts.iter().filter(|&&count| count == times).count();
        CorpusSize {
            distinct_pairs: self.distinct(),
            inputs: self.inputs().count(),
            vocab_size: self.vocab_size(),
            pairs_seen_once: seen(1),
            pairs_seen_twice: seen(2),
        }
    }

    /// How often each token is an input.
    pub fn input_totals(&self) -> Vec<u64> {
        (0..self.vocab_size()).map(|input| self.counts[self.row(input)].iter().sum()).collect()
    }

    /// How often each token is a target.
    pub fn target_totals(&self) -> Vec<u64> {
        let mut totals = vec![0; self.vocab_size()];
        self.targets
            .iter()
            .zip(&self.counts)
            .for_each(|(&target, count)| totals[target as usize] += count);
        totals
    }

    /// How many different tokens each token has followed.
    pub(crate) fn predecessors(&self) -> Vec<u32> {
        let mut predecessors = vec![0; self.vocab_size()];
        self.targets.iter().for_each(|&target| predecessors[target as usize] += 1);
        predecessors
    }

    /// How often each token occurs: the larger of its totals as an input and as a target.
    pub(crate) fn token_totals(&self) -> Vec<u64> {
        let mut totals = self.target_totals();
        parallel::update(&mut totals, |id, total| {
            *total = self.counts[self.row(id)].iter().sum::<u64>().max(*total)
        });
        totals
    }

    /// The tokens that occur, by falling total and then by ID.
    pub(crate) fn commonest(&self) -> Vec<u32> {
        by_falling_total(&self.token_totals())
    }

    /// The share of the targets that are `token`.
    pub(crate) fn target_share(&self, token: Option<u32>) -> f64 {
        let matching =
            self.targets.iter().zip(&self.counts).filter(|&(&target, _)| Some(target) == token);
        matching.map(|(_, count)| count).sum::<u64>() as f64 / self.total as f64
    }

    /// The mean of `-log_probability(input, target)`, repeats included.
    pub(crate) fn mean_loss(&self, log_probability: impl Fn(u32, u32) -> f64 + Sync) -> f64 {
        let summed_loss = |input: usize| {
            let mut sum = 0.0;
            for pair in self.row(input) {
                sum -= self.counts[pair] as f64 * log_probability(input as u32, self.targets[pair]);
            }
            sum
        };
        self.summed_over_rows(summed_loss) / self.total as f64
    }

    /// The conditional entropy of the counts: the lowest loss that any bigram can have on them.
    pub fn floor(&self) -> f64 {
        let times_log =
            |&count: &u64| if count > 1 { count as f64 * (count as f64).ln() } else { 0.0 };
        let row_entropy = |input| {
            let counts = &self.counts[self.row(input)];
            times_log(&counts.iter().sum()) - counts.iter().map(times_log).sum::<f64>()
        };
        self.summed_over_rows(row_entropy) / self.total as f64
    }

    /// The sum of `of_row(input)` over the inputs that occur.
    fn summed_over_rows(&self, of_row: impl Fn(usize) -> f64 + Sync) -> f64 {
        let of_task = |first_pair: usize| {
            let end = self.distinct().min(first_pair + PAIRS_IN_A_TASK);
            // The task has the rows that start among its pairs.
            let mut input = self.row_starts.partition_point(|&start| start < first_pair as u32);
            let mut sum = 0.0;
            while self.row_starts[input] < end as u32 {
                input = self.next_input(input);
                sum += of_row(input);
                input += 1;
            }
            sum
        };
        let tasks = (0..self.distinct()).step_by(PAIRS_IN_A_TASK);
        // The tasks' sums are added in order, so the result does not depend on the thread count.
        parallel::map(tasks, of_task).iter().sum()
    }

    /// The first input from `first` on that has any pairs. There must be one. A short text has few
    /// of a large vocabulary's inputs, so the search takes ever longer strides.
    fn next_input(&self, first: usize) -> usize {
        let ends = &self.row_starts[first + 1..];
        let is_empty = |&end: &u32| end == self.row_starts[first];
        let mut reach = 1;
        while reach < ends.len() && is_empty(&ends[reach - 1]) {
            reach *= 2;
        }
        first + ends[..reach.min(ends.len())].partition_point(is_empty)
    }
}
