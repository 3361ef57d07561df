//! How often token j follows token i, stored for the pairs that occur.

use std::collections::BTreeMap;
use std::ops::Range;

use xxhash_rust::xxh3::Xxh3;

use crate::error::{Error, Result};
use crate::support::display::grouped;

/// Enough cheap updates to pay for a task.
const PAIRS_IN_A_TASK: usize = 1 << 15;

/// Shifts `ids` by one, into inputs and the targets that follow them.
pub fn shift(ids: &[u32]) -> (&[u32], &[u32]) {
    match ids {
        [] => (ids, ids),
        _ => (&ids[..ids.len() - 1], &ids[1..]),
    }
}

/// A sparse V x V matrix of counts, in compressed sparse row (CSR) form. The distinct pairs are
/// indexed in order of input, then target.
#[derive(Clone, Debug, PartialEq)]
pub struct PairCounts {
    /// The pairs of input i are those from `row_starts[i]` to `row_starts[i + 1]`.
    pub(super) row_starts: Vec<u32>,
    pub(super) targets: Vec<u32>,
    pub(super) counts: Vec<u64>,
    pub(super) total: u64,
}

impl PairCounts {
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
        self.row_ranges(0..self.vocab_size(), PAIRS_IN_A_TASK).map(with_values)
    }

    /// The tokens that occur as inputs.
    pub(crate) fn inputs(&self) -> impl Iterator<Item = u32> {
        (0..self.vocab_size() as u32).filter(|&input| !self.row(input as usize).is_empty())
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
}
