//! A hash map from small keys to counts, for maps far larger than the processor's caches.
//!
//! Waiting for memory is most of the cost of counting a large corpus. So a key lies beside its
//! count, and keys come in groups whose slots are all fetched before any is needed.

use std::hash::BuildHasher;
use std::hint::black_box;

use foldhash::quality::RandomState;

use crate::prefetch::prefetch;

/// How many keys' slots are fetched together.
pub(crate) const GROUP: usize = 64;

/// Open addressing with linear probing. A count of zero marks an empty slot.
pub(crate) struct CountMap<const WORDS: usize> {
    slots: Vec<([u64; WORDS], u64)>,
    length: usize,
    /// Random, so that no corpus can be made to collide. Nothing depends on the order of the slots.
    seeds: [u64; 2],
}

impl<const WORDS: usize> Default for CountMap<WORDS> {
    fn default() -> Self {
        let random = RandomState::default();
        Self {
            slots: vec![([0; WORDS], 0); 4 * GROUP],
            length: 0,
            seeds: [0, 1].map(|index| random.hash_one(index)),
        }
    }
}

impl<const WORDS: usize> CountMap<WORDS> {
    /// Adds `count`, which must be above zero, to one key's.
    pub fn add(&mut self, key: [u64; WORDS], count: u64) {
        self.make_room();
        self.add_from(self.home(key), key, count);
    }

    /// Adds one to the count of each key.
    pub fn add_each(&mut self, keys: &[[u64; WORDS]]) {
        for group in keys.chunks(GROUP) {
            self.make_room();
            for (&key, home) in group.iter().zip(self.fetch(group)) {
                self.add_from(home, key, 1);
            }
        }
    }

    /// Writes the count of each key, or zero, to `counts`.
    pub fn get_each(&self, keys: &[[u64; WORDS]], counts: &mut [u64]) {
        for (group, counts) in keys.chunks(GROUP).zip(counts.chunks_mut(GROUP)) {
            for ((&key, home), count) in group.iter().zip(self.fetch(group)).zip(counts) {
                *count = self.slots[self.probe(home, key)].1;
            }
        }
    }

    pub fn len(&self) -> usize {
        self.length
    }

    pub fn counts(&self) -> impl Iterator<Item = u64> {
        self.slots.iter().map(|&(_, count)| count).filter(|&count| count > 0)
    }

    pub fn into_entries(self) -> impl Iterator<Item = ([u64; WORDS], u64)> {
        self.slots.into_iter().filter(|&(_, count)| count > 0)
    }

    #[inline(always)]
    fn home(&self, key: [u64; WORDS]) -> usize {
        let fold = |a: u64, b: u64| {
            let product = u128::from(a) * u128::from(b);
            (product >> 64) as u64 ^ product as u64
        };
        let second = key.get(1).unwrap_or(&0);
        let hash =
            fold(fold(key[0] ^ self.seeds[0], second ^ self.seeds[1]), 0x9E37_79B9_7F4A_7C15);
        hash as usize & (self.slots.len() - 1)
    }

    /// Each key's home slot. They are all on their way from memory at once.
    #[inline(always)]
    fn fetch(&self, group: &[[u64; WORDS]]) -> [usize; GROUP] {
        let mut homes = [0; GROUP];
        for (home, &key) in homes.iter_mut().zip(group) {
            *home = self.home(key);
            prefetch(&self.slots[*home].1);
        }
        homes
    }

    /// The slot that has `key`, or else the empty one where it belongs.
    #[inline(always)]
    fn probe(&self, mut slot: usize, key: [u64; WORDS]) -> usize {
        while self.slots[slot].0 != key && self.slots[slot].1 > 0 {
            slot = (slot + 1) & (self.slots.len() - 1);
        }
        slot
    }

    #[inline(always)]
    fn add_from(&mut self, home: usize, key: [u64; WORDS], count: u64) {
        let slot = self.probe(home, key);
        let before = self.slots[slot].1;
        self.slots[slot] = (key, before + count);
        self.length += usize::from(before == 0);
    }

    /// Keeps the map at most two thirds full after one more group.
    fn make_room(&mut self) {
        if 3 * (self.length + GROUP) > 2 * self.slots.len() {
            // Written, not calloc'd: a page that is read before it is written faults twice.
            let larger =
                std::iter::repeat_n((black_box([0; WORDS]), 0), 2 * self.slots.len()).collect();
            let old = std::mem::replace(&mut self.slots, larger);
            self.length = 0;
            // Common keys go first and so get their home slots, which spares most lookups a probe.
            for counts in [16..=u64::MAX, 1..=15] {
                old.iter()
                    .filter(|(_, count)| counts.contains(count))
                    .for_each(|&(key, count)| self.add_from(self.home(key), key, count));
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
            let (mut fast, mut plain) = (CountMap::default(), BTreeMap::from([([0, 0], 1 << 40)]));
            fast.add([0, 0], 1 << 40);
            fast.add_each(&keys);
            keys.iter().for_each(|&key| *plain.entry(key).or_default() += 1);

            let (asked, mut answers) = (Vec::from_iter((0..100).map(|word| [word, 7])), vec![0; 100]);
            fast.get_each(&asked, &mut answers);
            prop_assert_eq!(
                answers,
                Vec::from_iter(asked.iter().map(|key| plain.get(key).copied().unwrap_or(0)))
            );
            prop_assert_eq!(
                (fast.len(), fast.into_entries().collect::<BTreeMap<_, _>>()),
                (plain.len(), plain)
            );
        }
    }
}
