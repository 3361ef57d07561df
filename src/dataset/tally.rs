//! Counts pairs from many threads, in memory proportional to the number of distinct pairs.

use std::sync::{Mutex, MutexGuard, PoisonError};

use rayon::prelude::*;

use super::pairs::{PairCounts, shift};
use crate::support::count_map::CountMap;

/// Up to this V, each thread counts in a V x V array of its own, which takes at most 2 MB.
const LARGEST_DENSE: usize = 512;
/// For a larger V the threads share a map for each range of inputs: see [`shard_of`].
const SHARDS_IN_AN_OCTAVE: u32 = 4;
/// How many pairs a thread gathers for a map before it takes that map's lock.
const WAITING: usize = 8192;
/// How many pairs a thread counts in a small table of its own, which stays in cache. Each slot goes
/// to the first pair that hashes to it, which is usually a common one.
const HOT: usize = 4096;

type Shard = Mutex<CountMap<1>>;

/// The counts that all threads add to, each through a [`Counter`].
pub(super) struct Tally {
    vocab_size: usize,
    shards: Vec<Shard>,
}

impl Tally {
    pub fn new(vocab_size: usize) -> Self {
        let shards = (0..=shard_of(key(vocab_size as u32, 0))).map(|_| Shard::default());
        Self { vocab_size, shards: shards.collect() }
    }

    pub fn starting_from(pairs: &PairCounts) -> Self {
        let tally = Self::new(pairs.vocab_size());
        tally.add(pairs);
        tally
    }

    pub fn add(&self, pairs: &PairCounts) {
        self.add_counts(pairs.iter().map(|(input, target, count)| (key(input, target), count)));
    }

    fn add_counts(&self, entries: impl Iterator<Item = (u64, u64)>) {
        let mut by_shard = vec![(Vec::new(), Vec::new()); self.shards.len()];
        for (key, count) in entries.filter(|&(_, count)| count > 0) {
            let (keys, counts) = &mut by_shard[shard_of(key)];
            keys.push([key]);
            counts.push(count);
        }
        for (shard, (keys, counts)) in by_shard.iter().enumerate() {
            self.lock(shard).add_each(keys, |at| counts[at], |_| ());
        }
    }

    pub fn counter(&self) -> Counter<'_> {
        let cells = if self.vocab_size <= LARGEST_DENSE { self.vocab_size.pow(2) } else { 0 };
        Counter {
            tally: self,
            dense: vec![0; cells],
            hot: Box::new([(0, 0); HOT]),
            keys: Vec::new(),
            waiting: vec![Vec::new(); self.shards.len()],
        }
    }

    pub fn into_counts(self) -> PairCounts {
        let sorted = |shard: Shard| {
            let mut entries =
                shard.into_inner().unwrap_or_else(PoisonError::into_inner).into_entries();
            entries.par_sort_unstable_by_key(|&([key], _)| key);
            entries
        };
        let shards: Vec<_> = self.shards.into_par_iter().with_max_len(1).map(sorted).collect();
        let distinct = shards.iter().map(Vec::len).sum();
        let entries = shards.into_iter().flatten();
        let entries = entries.map(|([key], count)| ((key >> 32) as u32, key as u32, count));
        PairCounts::from_sorted_with_capacity(self.vocab_size, entries, distinct)
            .expect("a tokenizer's IDs are below its size")
    }

    fn lock(&self, shard: usize) -> MutexGuard<'_, CountMap<1>> {
        self.shards[shard].lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// One thread's buffer for a [`Tally`]. Its remaining counts are added when it is dropped.
pub(super) struct Counter<'a> {
    tally: &'a Tally,
    dense: Vec<u64>,
    /// Keys and their counts.
    hot: Box<[(u64, u64); HOT]>,
    /// The latest pairs, which have yet to be counted.
    keys: Vec<u64>,
    waiting: Vec<Vec<[u64; 1]>>,
}

impl Counter<'_> {
    /// Counts each token of `ids` with the one after it.
    pub fn add(&mut self, ids: &[u32]) {
        let (inputs, targets) = shift(ids);
        let pairs = inputs.iter().zip(targets);
        if !self.dense.is_empty() {
            let dense = self.dense.as_mut_slice();
            let width = self.tally.vocab_size;
            return pairs.for_each(|(&input, &target)| {
                dense[input as usize * width + target as usize] += 1
            });
        }

        self.keys.extend(pairs.map(|(&input, &target)| key(input, target)));
        if self.keys.len() >= HOT {
            self.count_keys();
        }
    }

    fn count_keys(&mut self) {
        // The keys that have no slot in `hot` move to the front. Without a branch, because nothing
        // can predict which pairs are hot.
        let hot = &mut *self.hot;
        let keys = self.keys.as_mut_slice();
        let mut cold_count = 0;
        for at in 0..keys.len() {
            let key = keys[at];
            let (owner, count) = &mut hot[place_among(HOT, key)];
            if *count == 0 {
                *owner = key;
            }
            *count += u64::from(*owner == key);
            keys[cold_count] = key;
            cold_count += usize::from(*owner != key);
        }
        self.keys.truncate(cold_count);
        for key in self.keys.drain(..) {
            let waiting = &mut self.waiting[shard_of(key)];
            waiting.push([key]);
            if waiting.len() == WAITING {
                self.tally.lock(shard_of(key)).add_each(waiting, |_| 1, |_| ());
                waiting.clear();
            }
        }
    }
}

impl Drop for Counter<'_> {
    fn drop(&mut self) {
        self.count_keys();
        let width = self.tally.vocab_size;
        let cell_key = |cell: usize| key((cell / width) as u32, (cell % width) as u32);
        let dense = self
            .dense
            .iter()
            .enumerate()
            .filter(|&(_, &count)| count > 0)
            .map(|(cell, &count)| (cell_key(cell), count));
        self.tally.add_counts(dense.chain(self.hot.iter().copied()));
        for (shard, waiting) in self.waiting.iter().enumerate() {
            self.tally.lock(shard).add_each(waiting, |_| 1, |_| ());
        }
    }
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

/// Fibonacci hashing of `key` to an index below `places`, which must be a power of two.
fn place_among(places: usize, key: u64) -> usize {
    (key.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> (u64::BITS - places.ilog2())) as usize
}
