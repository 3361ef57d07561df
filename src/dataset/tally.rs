//! Counts pairs from many threads, in memory proportional to the number of distinct pairs.
//!
//! Pairs are sorted in portions that fit a core's cache, and the sorted lists are merged. That
//! takes half the time of a hash map, which misses the cache for most pairs and must be sorted too.

use std::hint::select_unpredictable;
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::pairs::{PairCounts, shift};
use crate::error::Result;
use crate::support::parallel;

/// Each thread counts the pairs of IDs below this in an array, which takes about 1 MB at most.
const DENSE_IDS: usize = 512;
/// Sorting this many pairs takes about as long as clearing and reading that array.
const FEWEST_FOR_DENSE: usize = 1 << 14;
/// IDs are checked against that bound this many at a time.
const DENSE_BLOCK: usize = 256;
/// Unused counts after each row of the array. Rows of 256 would compete for a few cache sets.
const DENSE_PADDING: usize = 16;
/// How many pairs a thread gathers for a shard before it takes that shard's lock.
const WAITING: usize = 1024;
/// How many pairs a shard gathers before they are sorted.
const UNSORTED: usize = 1 << 15;
const SHARDS_IN_AN_OCTAVE: u32 = 4;

/// Distinct keys in order, each with its count.
type SortedCounts = Vec<(u64, u64)>;

/// The pairs of one range of inputs: see [`shard_of`].
#[derive(Default)]
struct Shard {
    unsorted: Vec<u64>,
    /// A list, or an empty one, for each power of two in length. Only lists of like length are
    /// merged, so a pair is merged only a few times.
    sorted: Vec<SortedCounts>,
}

/// The counts that all threads add to, each through a [`Counter`].
pub(super) struct Tally {
    vocab_size: usize,
    shards: Vec<Mutex<Shard>>,
}

impl Tally {
    pub fn new(vocab_size: usize) -> Self {
        let shards = (0..=shard_of(key(vocab_size as u32, 0))).map(|_| Mutex::default());
        Self { vocab_size, shards: shards.collect() }
    }

    pub fn starting_from(pairs: &PairCounts) -> Self {
        let tally = Self::new(pairs.vocab_size());
        tally.add(pairs);
        tally
    }

    pub fn add(&self, pairs: &PairCounts) {
        let entries = pairs.iter().map(|(input, target, count)| (key(input, target), count));
        let shards = self.by_shard(entries).into_iter().enumerate();
        parallel::for_each(shards, |(shard, counts)| self.add_sorted(shard, counts));
    }

    pub fn counter(&self) -> Counter<'_> {
        let waiting = vec![Vec::new(); self.shards.len()];
        Counter { tally: self, dense: Vec::new(), dense_total: 0, total: 0, waiting }
    }

    pub fn into_counts(self) -> Result<PairCounts> {
        let vocab_size = self.vocab_size;
        let (distinct, entries) = self.into_entries();
        PairCounts::check_distinct(distinct)?;
        let counts = PairCounts::from_sorted_with_capacity(vocab_size, entries, distinct);
        Ok(counts.expect("a tokenizer's IDs are below its size"))
    }

    /// The number of distinct pairs, and each `(input, target, count)` in order.
    pub fn into_entries(self) -> (usize, impl Iterator<Item = (u32, u32, u64)>) {
        let finished = |shard: Mutex<Shard>| {
            let Shard { unsorted, sorted } =
                shard.into_inner().unwrap_or_else(PoisonError::into_inner);
            sorted.into_iter().filter(|list| !list.is_empty()).fold(counted(unsorted), merged)
        };
        let shards = parallel::map(self.shards, finished);
        let distinct = shards.iter().map(Vec::len).sum();
        let entries = shards.into_iter().flatten();
        (distinct, entries.map(|(key, count)| ((key >> 32) as u32, key as u32, count)))
    }

    fn by_shard(&self, entries: impl Iterator<Item = (u64, u64)>) -> Vec<SortedCounts> {
        let mut by_shard = vec![Vec::new(); self.shards.len()];
        entries.for_each(|entry| by_shard[shard_of(entry.0)].push(entry));
        by_shard
    }

    /// Empties `keys` into a shard. Sorting and merging happen outside its lock.
    fn add_unsorted(&self, shard: usize, keys: &mut Vec<u64>) {
        let mut locked = self.lock(shard);
        locked.unsorted.append(keys);
        if locked.unsorted.len() + WAITING > UNSORTED {
            let full = std::mem::replace(&mut locked.unsorted, Vec::with_capacity(UNSORTED));
            drop(locked);
            self.add_sorted(shard, counted(full));
        }
    }

    fn add_sorted(&self, shard: usize, mut counts: SortedCounts) {
        while let Some(level) = counts.len().checked_ilog2() {
            let mut locked = self.lock(shard);
            let levels = locked.sorted.len().max(level as usize + 1);
            locked.sorted.resize(levels, Vec::new());
            let alike = std::mem::take(&mut locked.sorted[level as usize]);
            if alike.is_empty() {
                locked.sorted[level as usize] = counts;
                return;
            }
            drop(locked);
            counts = merged(alike, counts);
        }
    }

    fn lock(&self, shard: usize) -> MutexGuard<'_, Shard> {
        self.shards[shard].lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// One thread's buffer for a [`Tally`]. Its remaining counts are added when it is dropped.
pub(super) struct Counter<'a> {
    tally: &'a Tally,
    /// Allocated on first use, and emptied before the total of its counts could overflow one.
    dense: Vec<u32>,
    dense_total: u32,
    /// How many pairs it has been given.
    total: usize,
    /// For each shard, the keys that it has yet to get.
    waiting: Vec<Vec<u64>>,
}

impl Counter<'_> {
    /// Counts each token of `ids` with the one after it.
    pub fn add(&mut self, ids: &[u32]) {
        let has_only_low_ids = self.tally.vocab_size <= DENSE_IDS;
        for start in (0..ids.len()).step_by(DENSE_BLOCK) {
            let block = &ids[start..ids.len().min(start + DENSE_BLOCK + 1)];
            let (inputs, targets) = shift(block);
            // Text in a small alphabet has low IDs, even if the corpus has other characters too.
            self.total += inputs.len();
            if self.total > FEWEST_FOR_DENSE && (has_only_low_ids || is_below(block, DENSE_IDS)) {
                self.add_dense(inputs, targets);
                continue;
            }
            for (&input, &target) in inputs.iter().zip(targets) {
                let key = key(input, target);
                let waiting = &mut self.waiting[shard_of(key)];
                waiting.push(key);
                if waiting.len() == WAITING {
                    self.tally.add_unsorted(shard_of(key), waiting);
                }
            }
        }
    }

    /// The rows of `dense`, and the length of one.
    fn dense_shape(&self) -> (usize, usize) {
        let rows = self.tally.vocab_size.min(DENSE_IDS);
        (rows, rows + DENSE_PADDING)
    }

    fn add_dense(&mut self, inputs: &[u32], targets: &[u32]) {
        if self.dense_total > u32::MAX - DENSE_BLOCK as u32 {
            self.empty_dense();
        }
        self.dense_total += inputs.len() as u32;
        let (rows, width) = self.dense_shape();
        self.dense.resize(rows * width, 0);
        let dense = self.dense.as_mut_slice();
        for (&input, &target) in inputs.iter().zip(targets) {
            dense[input as usize * width + target as usize] += 1;
        }
    }

    fn empty_dense(&mut self) {
        let (_, width) = self.dense_shape();
        let cell_key = |cell: usize| key((cell / width) as u32, (cell % width) as u32);
        let cells = self.dense.iter().enumerate().filter(|&(_, &count)| count > 0);
        let entries = cells.map(|(cell, &count)| (cell_key(cell), count.into()));
        for (shard, counts) in self.tally.by_shard(entries).into_iter().enumerate() {
            self.tally.add_sorted(shard, counts);
        }
        self.dense.clear();
        self.dense_total = 0;
    }
}

impl Drop for Counter<'_> {
    fn drop(&mut self) {
        self.empty_dense();
        for (shard, waiting) in self.waiting.iter_mut().enumerate() {
            self.tally.add_unsorted(shard, waiting);
        }
    }
}

fn is_below(ids: &[u32], bound: usize) -> bool {
    // A fold over all of them compiles to vector instructions, and a search does not.
    (ids.iter().fold(0, |highest, &id| id.max(highest)) as usize) < bound
}

/// Sorts `keys`, and counts each.
fn counted(mut keys: Vec<u64>) -> SortedCounts {
    keys.sort_unstable();
    let changes = keys.array_windows().filter(|[key, next]| key != next).count();
    let mut counts = vec![(0, 0); keys.len().min(changes + 1)];
    let mut previous = keys.first().copied().unwrap_or(0);
    let mut at = 0;
    let mut count = 0;
    // This loop and the next have no branch, because nothing can predict where the key changes.
    for key in keys {
        at += usize::from(key != previous);
        count = select_unpredictable(key == previous, count + 1, 1);
        counts[at] = (key, count);
        previous = key;
    }
    counts
}

/// The sum of two lists of counts.
fn merged(left: SortedCounts, right: SortedCounts) -> SortedCounts {
    let mut sum = Vec::with_capacity(left.len() + right.len());
    let [mut left, mut right] = [left.as_slice(), right.as_slice()];
    while let (Some(&(left_key, left_count)), Some(&(right_key, right_count))) =
        (left.first(), right.first())
    {
        let takes_left = left_key <= right_key;
        let takes_right = right_key <= left_key;
        let count = select_unpredictable(takes_left, left_count, 0)
            + select_unpredictable(takes_right, right_count, 0);
        sum.push((left_key.min(right_key), count));
        left = &left[usize::from(takes_left)..];
        right = &right[usize::from(takes_right)..];
    }
    sum.extend_from_slice(left);
    sum.extend_from_slice(right);
    sum
}

fn key(input: u32, target: u32) -> u64 {
    u64::from(input) << 32 | u64::from(target)
}

/// The shards are in order of input, so each can be sorted by itself. Their ranges grow
/// geometrically, because most tokenizers give lower IDs to commoner tokens.
fn shard_of(key: u64) -> usize {
    // A float's exponent and first digits are a logarithm.
    let logarithm = |number: f32| number.to_bits() / ((1 << 23) / SHARDS_IN_AN_OCTAVE);
    let input = (key >> 32) as u32;
    (logarithm(input as f32 + 1.0) - logarithm(1.0)) as usize
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_count_in_the_array_goes_past_32_bits() {
        let tally = Tally::new(2);
        let mut counter = tally.counter();
        counter.add_dense(&[0], &[0]);
        counter.total = FEWEST_FOR_DENSE;
        counter.dense[0] = u32::MAX - 5;
        counter.dense_total = u32::MAX - 5;
        counter.add(&[0; 1001]);
        drop(counter);
        assert_eq!(tally.into_counts().unwrap().counts(), [u64::from(u32::MAX) + 995]);
    }
}
