//! How often token j follows token i, stored for the pairs that occur.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::hint::select_unpredictable;
use std::ops::Range;

use xxhash_rust::xxh3::Xxh3;

use crate::config::CorpusSize;
use crate::error::{Error, Result};
use crate::support::display::grouped;
use crate::support::parallel;
use crate::support::simd::prefetch;

/// Enough work to outweigh the cost of starting a parallel task.
const PAIRS_IN_A_TASK: usize = 512;

/// Shifts `ids` by one, into inputs and the targets that follow them.
pub fn shift(ids: &[u32]) -> (&[u32], &[u32]) {
    match ids {
        [] => (ids, ids),
        _ => (&ids[..ids.len() - 1], &ids[1..]),
    }
}

/// The tokens whose `totals` are above zero, by falling total and then by ID.
pub(crate) fn by_falling_total(totals: &[u64]) -> Vec<u32> {
    let mut tokens = Vec::from_iter((0..totals.len() as u32).filter(|&id| totals[id as usize] > 0));
    tokens.sort_by_key(|&id| Reverse(totals[id as usize]));
    tokens
}

/// A sparse V x V matrix of counts, in compressed sparse row (CSR) form. The distinct pairs are
/// indexed in order of input, then target.
#[derive(Clone, Debug, PartialEq)]
pub struct PairCounts {
    /// The pairs of input i are those from `row_starts[i]` to `row_starts[i + 1]`.
    row_starts: Vec<u32>,
    targets: Vec<u32>,
    counts: Vec<u64>,
    total: u64,
}

impl PairCounts {
    /// How many pairs [`Self::find_each`] takes.
    pub(crate) const AT_ONCE: usize = 256;

    /// Collects `(input, target, count)`. Gives `None` unless they are in order, distinct, within
    /// the vocabulary and above zero.
    pub(crate) fn from_sorted(
        vocab_size: usize,
        entries: impl IntoIterator<Item = (u32, u32, u64)>,
    ) -> Option<Self> {
        Self::from_sorted_with_capacity(vocab_size, entries, 0)
    }

    /// The same, with room for `capacity` entries from the start.
    pub(crate) fn from_sorted_with_capacity(
        vocab_size: usize,
        entries: impl IntoIterator<Item = (u32, u32, u64)>,
        capacity: usize,
    ) -> Option<Self> {
        let mut row_starts = vec![0; vocab_size + 1];
        let mut targets = Vec::with_capacity(capacity);
        let mut counts = Vec::with_capacity(capacity);
        let mut total = 0_u64;
        let mut previous = None;
        for (input, target, count) in entries {
            let pair = Some(u64::from(input) << 32 | u64::from(target));
            if previous >= pair || input.max(target) as usize >= vocab_size || count == 0 {
                return None;
            }
            previous = pair;
            targets.push(target);
            counts.push(count);
            total = total.checked_add(count)?;
            row_starts[input as usize + 1] = targets.len().try_into().ok()?;
        }
        // An empty row ends where the one before it does. Without pairs, no page is touched.
        let mut end = 0;
        for start in row_starts.iter_mut().take(if total > 0 { usize::MAX } else { 0 }) {
            end = end.max(*start);
            *start = end;
        }
        Some(Self { row_starts, targets, counts, total })
    }

    /// Refuses a number of `distinct` pairs that an index of 32 bits cannot reach.
    pub(super) fn check_distinct(distinct: usize) -> Result<()> {
        u32::try_from(distinct).map(drop).map_err(|_| {
            Error::TooLarge(format!(
                "a split has {} distinct pairs, past the limit of 2^32: use fewer tokens",
                grouped(distinct as u64)
            ))
        })
    }

    /// Counts the pairs of each sequence, the plain way. Gives `None` for an ID past the
    /// vocabulary.
    pub fn from_sequences(vocab_size: usize, sequences: &[impl AsRef<[u32]>]) -> Option<Self> {
        let mut counts = BTreeMap::new();
        for ids in sequences {
            let (inputs, targets) = shift(ids.as_ref());
            for (&input, &target) in inputs.iter().zip(targets) {
                *counts.entry((input, target)).or_insert(0) += 1;
            }
        }
        Self::from_sorted(
            vocab_size,
            counts.into_iter().map(|((input, target), count)| (input, target, count)),
        )
    }

    /// V.
    pub fn vocab_size(&self) -> usize {
        self.row_starts.len() - 1
    }

    /// The number of pairs in the text, repeats included.
    pub fn total(&self) -> u64 {
        self.total
    }

    /// The number of different pairs.
    pub fn distinct(&self) -> usize {
        self.targets.len()
    }

    /// Each distinct pair's target.
    pub fn targets(&self) -> &[u32] {
        &self.targets
    }

    /// Each distinct pair's count.
    pub fn counts(&self) -> &[u64] {
        &self.counts
    }

    /// The index of each input's first pair, and then the number of distinct pairs.
    pub(crate) fn row_starts(&self) -> &[u32] {
        &self.row_starts
    }

    /// The indices of the pairs that have this input.
    pub(crate) fn row(&self, input: usize) -> Range<usize> {
        self.rows(input..input + 1)
    }

    /// The indices of the pairs that have one of these inputs.
    pub(crate) fn rows(&self, inputs: Range<usize>) -> Range<usize> {
        self.row_starts[inputs.start] as usize..self.row_starts[inputs.end] as usize
    }

    /// The targets that follow `input`, in order.
    pub(crate) fn targets_of(&self, input: usize) -> &[u32] {
        &self.targets[self.row(input)]
    }

    /// The input of each pair that has one of these `inputs`.
    pub(crate) fn inputs_in_rows(&self, inputs: Range<usize>) -> impl Iterator<Item = u32> {
        inputs.flat_map(|input| self.row(input).map(move |_| input as u32))
    }

    /// The index of each pair that has one of these `inputs`, and its offset in a dense matrix of
    /// `[inputs, V]`.
    pub(crate) fn dense_places(&self, inputs: &[u32]) -> impl Iterator<Item = (usize, usize)> {
        inputs.iter().enumerate().flat_map(move |(row, &input)| {
            let place = move |pair: usize| row * self.vocab_size() + self.targets[pair] as usize;
            self.row(input as usize).map(move |pair| (pair, place(pair)))
        })
    }

    /// Cuts `inputs` into ranges of whole rows. Each range but the last has at least `size` pairs
    /// or `size` rows.
    pub(crate) fn row_ranges(
        &self,
        inputs: Range<usize>,
        size: usize,
    ) -> impl Iterator<Item = Range<usize>> {
        let mut start = inputs.start;
        std::iter::from_fn(move || {
            let ends = self.row_starts.get(start + 1..inputs.end)?;
            // Search only `size` rows: that many are enough, and a short search stays in cache.
            let too_few = ends[..ends.len().min(size)]
                .partition_point(|&end| ((end - self.row_starts[start]) as usize) < size);
            let first = start;
            start += too_few + 1;
            Some(first..start)
        })
    }

    /// Parallel tasks that cover all the rows. Each has a range of inputs, and their part of
    /// `by_pair`, which has a value for each pair.
    pub(crate) fn tasks<'v, T>(
        &self,
        mut by_pair: &'v mut [T],
    ) -> impl Iterator<Item = (Range<usize>, &'v mut [T])> {
        let with_values = move |inputs: Range<usize>| {
            let values = by_pair.split_off_mut(..self.rows(inputs.clone()).len());
            (inputs, values.expect("there is a value for each pair"))
        };
        self.row_ranges(0..self.vocab_size(), 64 * PAIRS_IN_A_TASK).map(with_values)
    }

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

    /// The tokens that occur as inputs.
    pub(crate) fn inputs(&self) -> impl Iterator<Item = u32> {
        (0..self.vocab_size() as u32).filter(|&input| !self.row(input as usize).is_empty())
    }

    /// The index of a pair, if it occurs.
    pub(crate) fn find(&self, input: u32, target: u32) -> Option<usize> {
        let places = self.places_for(input, target);
        self.targets[places.clone()].binary_search(&target).ok().map(|at| places.start + at)
    }

    /// The indices that a pair can have. A row's targets are distinct and in order, so one with a
    /// low ID, as a common token has, is near the start. The boundary, whose ID is high, is last.
    #[inline(always)]
    fn places_for(&self, input: u32, target: u32) -> Range<usize> {
        let row = self.row(input as usize);
        let up_to_it = target as usize + 1;
        let from_it_on = self.vocab_size().saturating_sub(target as usize);
        row.end - row.len().min(from_it_on)..row.start + row.len().min(up_to_it)
    }

    /// [`Self::find`] for up to [`Self::AT_ONCE`] pairs. Their binary searches advance together, so
    /// that their cache misses overlap.
    #[inline(always)]
    pub(crate) fn find_each(
        &self,
        inputs: &[u32],
        targets: &[u32],
    ) -> [Option<usize>; Self::AT_ONCE] {
        // For each pair, the start and the length of the segment of `self.targets` that must hold
        // it. The searches that are still open have a segment of two or more.
        let mut segments = [(0, 0); Self::AT_ONCE];
        let mut open = [0; Self::AT_ONCE];
        let mut open_count = 0;
        for (at, (&input, &target)) in inputs.iter().zip(targets).enumerate() {
            let places = self.places_for(input, target);
            segments[at] = (places.start, places.len());
            open[open_count] = at;
            open_count += usize::from(places.len() > 1);
        }
        while open_count > 0 {
            for search in 0..std::mem::take(&mut open_count) {
                let at = open[search];
                let (start, length) = &mut segments[at];
                let middle = *start + *length / 2;
                *start = select_unpredictable(self.targets[middle] <= targets[at], middle, *start);
                *length -= *length / 2;
                prefetch(&self.targets[*start + *length / 2]);
                open[open_count] = at;
                open_count += usize::from(*length > 1);
            }
        }
        let mut found = [None; Self::AT_ONCE];
        for ((found, (start, length)), &target) in found.iter_mut().zip(segments).zip(targets) {
            *found = (length > 0 && self.targets[start] == target).then_some(start);
        }
        found
    }

    /// How often `target` follows `input`.
    pub(crate) fn count(&self, input: u32, target: u32) -> u64 {
        self.find(input, target).map_or(0, |pair| self.counts[pair])
    }

    /// Every `(input, target, count)`, in order.
    pub fn iter(&self) -> impl Iterator<Item = (u32, u32, u64)> + '_ {
        (0..self.vocab_size()).flat_map(move |input| {
            self.row(input).map(move |pair| (input as u32, self.targets[pair], self.counts[pair]))
        })
    }

    /// Feeds all the counts to `hasher`.
    pub(crate) fn hash_into(&self, hasher: &mut Xxh3) {
        hasher.update(bytemuck::cast_slice(&self.input_totals()));
        hasher.update(bytemuck::cast_slice(&self.targets));
        hasher.update(bytemuck::cast_slice(&self.counts));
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
