//! A hash map from 128-bit keys to counts, for maps far larger than the processor's caches.
//!
//! Cache misses are most of the cost of counting a large corpus. So a key is stored beside its
//! count, and keys come in groups whose slots are all prefetched before any is read.

use std::hash::BuildHasher;
use std::hint::black_box;

use foldhash::quality::RandomState;

use crate::support::simd::prefetch;

/// How many keys' slots are prefetched together, so that their cache misses overlap.
pub(crate) const GROUP: usize = 64;

pub(crate) type Key = [u64; 2];

/// Open addressing with linear probing. A count of zero marks an empty slot.
pub(crate) struct CountMap {
    slots: Vec<(Key, u64)>,
    length: usize,
    /// Random, so that no corpus can be made to collide. Nothing depends on the order of the slots.
    seeds: [u64; 2],
}

impl Default for CountMap {
    fn default() -> Self {
        Self::with_capacity(0)
    }
}

impl CountMap {
    /// A map that holds this many keys before it must grow.
    pub fn with_capacity(keys: usize) -> Self {
        // `black_box` keeps this from becoming a calloc, whose pages would fault twice: when first
        // read, and again when first written.
        let slots = std::iter::repeat_n((black_box([0; 2]), 0), (keys + GROUP) * 3 / 2 + 1);
        let random = RandomState::default();
        Self {
            slots: slots.collect(),
            length: 0,
            seeds: [0, 1].map(|index| random.hash_one(index)),
        }
    }

    /// Adds `count(i)`, which must be above zero, to the count of each `keys[i]`. Calls `on_new(i)`
    /// if that key was not in the map.
    #[inline(always)]
    pub fn add_each(
        &mut self,
        keys: &[Key],
        count: impl Fn(usize) -> u64,
        mut on_new: impl FnMut(usize),
    ) {
        for (first, group) in (0..).step_by(GROUP).zip(keys.chunks(GROUP)) {
            if 3 * (self.length + GROUP) > 2 * self.slots.len() {
                self.grow();
            }
            for ((index, &key), home) in (first..).zip(group).zip(self.fetch(group)) {
                if self.add_from(home, key, count(index)) {
                    on_new(index);
                }
            }
        }
    }

    /// The count of each key of a group, or zero.
    #[inline(always)]
    pub fn get_each(&self, group: &[Key]) -> [u64; GROUP] {
        let mut counts = [0; GROUP];
        for ((&key, home), count) in group.iter().zip(self.fetch(group)).zip(&mut counts) {
            *count = self.slots[self.probe(home, key)].1;
        }
        counts
    }

    /// The slot at which probing for `key` starts. The hash is two folded multiplications, where
    /// `fold(a, b)` is the high half of `a * b` XOR its low half.
    #[inline(always)]
    fn home(&self, key: Key) -> usize {
        let fold = |a: u64, b: u64| {
            let product = u128::from(a) * u128::from(b);
            (product >> 64) as u64 ^ product as u64
        };
        let hash =
            fold(fold(key[0] ^ self.seeds[0], key[1] ^ self.seeds[1]), 0x9E37_79B9_7F4A_7C15);
        ((u128::from(hash) * self.slots.len() as u128) >> 64) as usize
    }

    /// Returns each key's home slot, and prefetches them all.
    #[inline(always)]
    fn fetch(&self, group: &[Key]) -> [usize; GROUP] {
        let mut homes = [0; GROUP];
        for (home, &key) in homes.iter_mut().zip(group) {
            *home = self.home(key);
            prefetch(&self.slots[*home].1);
        }
        homes
    }

    /// The slot that has `key`, or else the empty one where it belongs.
    #[inline(always)]
    fn probe(&self, mut slot: usize, key: Key) -> usize {
        while self.slots[slot].0 != key && self.slots[slot].1 > 0 {
            slot = if slot + 1 < self.slots.len() { slot + 1 } else { 0 };
        }
        slot
    }

    /// Adds `count` to `key`, probing from `home`. Returns whether `key` is new.
    #[inline(always)]
    fn add_from(&mut self, home: usize, key: Key, count: u64) -> bool {
        let slot = self.probe(home, key);
        let before = self.slots[slot].1;
        self.slots[slot] = (key, before + count);
        self.length += usize::from(before == 0);
        before == 0
    }

    /// Adds half as many slots again, so that at most two thirds are full. The seeds stay the same,
    /// so keys keep their order, and both tables are accessed sequentially.
    fn grow(&mut self) {
        let larger = Self { seeds: self.seeds, ..Self::with_capacity(self.slots.len()) };
        let old = std::mem::replace(self, larger).slots;
        // Common keys go first and so get their home slots, which spares most lookups a probe.
        for counts in [16..=u64::MAX, 1..=15] {
            for &(key, count) in old.iter().filter(|(_, count)| counts.contains(count)) {
                self.add_from(self.home(key), key, count);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::testing::seeded(32))]
        #[test]
        fn it_counts_as_a_plain_map_does(
            keys in prop::collection::vec([0..60_u64, 0..60_u64], 0..5000),
        ) {
            let mut fast = CountMap::default();
            let mut plain = BTreeMap::from([([0, 0], 1 << 40)]);
            fast.add_each(&[[0, 0]], |_| 1 << 40, |_| ());
            let mut new = 1;
            fast.add_each(&keys, |_| 1, |_| new += 1);
            keys.iter().for_each(|&key| *plain.entry(key).or_default() += 1);

            let asked = Vec::from_iter((0..GROUP as u64).map(|word| [word, 7]));
            let plain_count = |key: &[u64; 2]| plain.get(key).copied().unwrap_or(0);
            let expected = Vec::from_iter(asked.iter().map(plain_count));
            prop_assert_eq!(fast.get_each(&asked).to_vec(), expected);
            prop_assert_eq!(new, plain.len());
            prop_assert_eq!(fast.length, plain.len());
            for (&key, &count) in &plain {
                prop_assert_eq!(fast.get_each(&[key])[0], count);
            }
        }
    }
}
