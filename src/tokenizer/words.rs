//! Finding words and looking them up, at the speed that a large corpus needs.

use std::cmp::Reverse;
use std::ops::Range;

use rayon::prelude::*;
use xxhash_rust::xxh3::xxh3_128;

use super::vocabulary::TokenList;
use crate::support::count_map::{CountMap, GROUP};

/// A word of up to 15 bytes is its own key: those bytes, then zeros, then its length. A longer one
/// is known by 124 bits of its hash, which no two words of any corpus will share by chance.
#[inline(always)]
fn key_of(text: &str, word: Range<usize>) -> [u64; 2] {
    let length = word.len();
    let rest = &text.as_bytes()[word.start..];
    let key = if length > 15 {
        xxh3_128(&rest[..length]) | 0xF << 124
    } else {
        // One wide load and a mask take the place of a copy.
        let wide = rest.first_chunk().copied().unwrap_or_else(|| padded(rest, 0));
        u128::from_le_bytes(wide) & ((1 << (8 * length)) - 1) | (length as u128) << 120
    };
    [key as u64, (key >> 64) as u64]
}

#[cold]
fn padded<const N: usize>(bytes: &[u8], padding: u8) -> [u8; N] {
    let mut array = [padding; N];
    array[..bytes.len()].copy_from_slice(bytes);
    array
}

/// The words that `text.split_whitespace()` gives, a group at a time: their keys and their places.
/// It looks at 64 bytes at once.
#[inline(always)]
fn in_groups(text: &str, mut each: impl FnMut(&[[u64; 2]], &[[usize; 2]])) {
    // Where words start and end, in turn.
    let mut edges = [0; 2 * GROUP + 64];
    let mut count = 0;
    let mut keys = [[0; 2]; GROUP];
    let mut pass_on = |edges: &[usize]| {
        let (places, _) = edges.as_chunks();
        keys.iter_mut()
            .zip(places)
            .for_each(|(key, &[start, end])| *key = key_of(text, start..end));
        each(&keys[..places.len()], places);
    };
    let mut ends_in_word = 0;
    let mut spill = 0;
    // The range includes `text.len()`, so that a padding space always ends the last word.
    for offset in (0..=text.len()).step_by(64) {
        let rest = &text.as_bytes()[offset..];
        let block = rest.first_chunk().copied().unwrap_or_else(|| padded(rest, b' '));
        let mut spaces =
            u128::from(bits(&block, |byte| byte == b' ' || (b'\t'..=b'\r').contains(&byte)))
                | spill;
        // All other white space begins with one of four bytes.
        let mut suspects = if block.is_ascii() {
            0
        } else {
            bits(&block, |byte| byte == 0xC2 || (0xE1..=0xE3).contains(&byte))
        };
        while suspects != 0 {
            let at = suspects.trailing_zeros() as usize;
            if let Some(space) = text[offset + at..].chars().next().filter(|c| c.is_whitespace()) {
                spaces |= ((1 << space.len_utf8()) - 1) << at;
            }
            suspects &= suspects - 1;
        }
        spill = spaces >> 64;

        let letters = !(spaces as u64);
        let mut changes = letters ^ (letters << 1 | ends_in_word);
        ends_in_word = letters >> 63;
        while changes != 0 {
            edges[count] = offset + changes.trailing_zeros() as usize;
            count += 1;
            changes &= changes - 1;
        }
        if count >= 2 * GROUP {
            pass_on(&edges[..2 * GROUP]);
            edges.copy_within(2 * GROUP.., 0);
            count -= 2 * GROUP;
        }
    }
    pass_on(&edges[..count]);
}

/// Bit i says whether byte i passes `test`.
#[inline(always)]
fn bits(block: &[u8; 64], test: impl Fn(u8) -> bool) -> u64 {
    let flags: [u8; 64] = std::array::from_fn(|at| u8::from(test(block[at])));
    // The product gathers the low bits of eight bytes in its top byte.
    let gather =
        |eight: &[u8; 8]| u64::from_le_bytes(*eight).wrapping_mul(0x0102_0408_1020_4080) >> 56;
    flags
        .as_chunks()
        .0
        .iter()
        .enumerate()
        .fold(0, |bits, (index, eight)| bits | gather(eight) << (8 * index))
}

/// Each word of a vocabulary, with its ID plus one.
pub(super) struct WordIds(CountMap<2>);

impl WordIds {
    pub fn new(words: &TokenList) -> Self {
        let mut ids = CountMap::with_capacity(words.len());
        for first in (0..words.len()).step_by(GROUP) {
            let group = (first..words.len().min(first + GROUP)).map(|id| words.get(id));
            let keys = Vec::from_iter(group.map(|word| key_of(word, 0..word.len())));
            ids.add_each(&keys, |at| (first + at + 1) as u64, |_| ());
        }
        Self(ids)
    }

    /// Passes the place of each word of `text` to `found`, with its ID if it has one.
    #[inline(always)]
    pub fn look_up(&self, text: &str, mut found: impl FnMut(Range<usize>, Option<u32>)) {
        in_groups(text, |keys, places| {
            for (&[start, end], number) in places.iter().zip(self.0.get_each(keys)) {
                found(start..end, (number as u32).checked_sub(1));
            }
        });
    }
}

/// How often each word of some text occurs.
#[derive(Default)]
pub(super) struct WordCounts {
    counts: CountMap<2>,
    /// Each word once, with a space after it.
    distinct: String,
}

impl WordCounts {
    pub fn count(&mut self, text: &str) {
        in_groups(text, |keys, places| self.add(text, keys, places, |_| 1));
    }

    #[inline(always)]
    fn add(
        &mut self,
        text: &str,
        keys: &[[u64; 2]],
        places: &[[usize; 2]],
        count: impl Fn(usize) -> u64,
    ) {
        self.counts.add_each(keys, count, |at| {
            self.distinct.extend([&text[places[at][0]..places[at][1]], " "])
        });
    }

    pub fn merged(mut self, other: Self) -> Self {
        in_groups(&other.distinct, |keys, places| {
            let counts = other.counts.get_each(keys);
            self.add(&other.distinct, keys, places, |at| counts[at]);
        });
        self
    }

    /// The `most` commonest words that occur at least `least` times. Ties are in byte order.
    pub fn commonest(self, least: u64, most: usize, is_wanted: impl Fn(&str) -> bool) -> TokenList {
        let Self { counts, distinct } = self;
        let mut words = Vec::with_capacity(counts.len());
        in_groups(&distinct, |keys, places| {
            for (&[start, end], count) in places.iter().zip(counts.get_each(keys)) {
                let word = &distinct[start..end];
                // The first bytes settle most comparisons, with no read from elsewhere in memory.
                let opening =
                    u128::from_be_bytes(padded(&word.as_bytes()[..word.len().min(16)], 0));
                if count >= least && is_wanted(word) {
                    words.push((Reverse(count), [(opening >> 64) as u64, opening as u64], word));
                }
            }
        });
        drop(counts);
        words.par_sort_unstable();
        words.into_iter().take(most).map(|(_, _, word)| word).collect()
    }
}
