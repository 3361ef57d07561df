//! Finding words and looking them up, at the speed that a large corpus needs.

use std::collections::HashMap;
use std::ops::Range;

use foldhash::fast::RandomState;

use crate::count_map::{CountMap, GROUP};

/// One word of a text. Most are short enough to be their own key.
#[derive(Clone, Copy)]
enum Word<'a> {
    /// Up to 15 bytes, then zeros, then the length.
    Short([u64; 2]),
    Long(&'a str),
}

const LONGEST_SHORT: usize = 15;

impl<'a> Word<'a> {
    /// The word `text[start..end]`. One wide load and a mask take the place of a copy.
    #[inline(always)]
    fn within(text: &'a str, start: usize, end: usize) -> Self {
        let length = end - start;
        if length > LONGEST_SHORT {
            return Self::Long(&text[start..end]);
        }
        let rest = &text.as_bytes()[start..];
        let wide = rest.first_chunk().copied().unwrap_or_else(|| padded(rest, 0));
        let key = u128::from_le_bytes(wide) & ((1 << (8 * length)) - 1) | (length as u128) << 120;
        Self::Short([key as u64, (key >> 64) as u64])
    }
}

#[cold]
fn padded<const N: usize>(bytes: &[u8], padding: u8) -> [u8; N] {
    let mut array = [padding; N];
    array[..bytes.len()].copy_from_slice(bytes);
    array
}

/// Calls `found` with the place of each word that `text.split_whitespace()` gives, looking at 64 bytes at a time.
#[inline(always)]
fn for_each_word(text: &str, mut found: impl FnMut(Range<usize>)) {
    let (mut start, mut in_word, mut spill) = (0, false, 0);
    for (index, block) in text.as_bytes().chunks(64).enumerate() {
        let offset = 64 * index;
        let block: [u8; 64] = block.try_into().unwrap_or_else(|_| padded(block, b' '));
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
        let after_letter = letters << 1 | u64::from(in_word);
        let (mut starts, mut ends) = (letters & !after_letter, !letters & after_letter);
        while ends != 0 {
            if !in_word {
                start = offset + starts.trailing_zeros() as usize;
                starts &= starts - 1;
            }
            found(start..offset + ends.trailing_zeros() as usize);
            (ends, in_word) = (ends & (ends - 1), false);
        }
        if starts != 0 {
            (start, in_word) = (offset + starts.trailing_zeros() as usize, true);
        }
    }
    if in_word {
        found(start..text.len());
    }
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

/// A number above zero for each word: its count, or its ID plus one.
#[derive(Default)]
pub(super) struct WordMap {
    short: CountMap<2>,
    long: HashMap<Box<str>, u64, RandomState>,
}

impl WordMap {
    pub fn add(&mut self, word: &str, number: u64) {
        match Word::within(word, 0, word.len()) {
            Word::Short(key) => self.short.add(key, number),
            Word::Long(word) => *self.long.entry(word.into()).or_default() += number,
        }
    }

    /// Adds one for each word of `text`.
    pub fn count(&mut self, text: &str) {
        in_groups(text, |short, _, long| {
            self.short.add_each(short);
            long.into_iter().for_each(|word| self.add(word, 1));
        });
    }

    /// Passes the place and the number, or zero, of each word of `text` to `found`.
    #[inline(always)]
    pub fn look_up(&self, text: &str, mut found: impl FnMut(Range<usize>, u64)) {
        in_groups(text, |short, places, long| {
            let mut numbers = [0; GROUP];
            self.short.get_each(short, &mut numbers);
            numbers[short.len()..].iter_mut().zip(long).for_each(|(number, word)| {
                *number = self.long.get(word).copied().unwrap_or(0);
            });
            places
                .iter()
                .zip(numbers)
                .for_each(|(&(start, end), number)| found(start..end, number));
        });
    }

    /// The sum of two sets of counts.
    pub fn merged(mut self, other: Self) -> Self {
        other.short.into_entries().for_each(|(key, count)| self.short.add(key, count));
        other
            .long
            .into_iter()
            .for_each(|(word, count)| *self.long.entry(word).or_default() += count);
        self
    }

    /// The number that `rank` other words equal or pass, or zero if there are not that many.
    pub fn number_at(&self, rank: usize) -> u64 {
        let mut numbers: Vec<u64> =
            self.short.counts().chain(self.long.values().copied()).collect();
        if rank < numbers.len() {
            *numbers.select_nth_unstable_by(rank, |a, b| b.cmp(a)).1
        } else {
            0
        }
    }

    /// The words whose numbers are at least `least`.
    pub fn into_entries(self, least: u64) -> impl Iterator<Item = (String, u64)> {
        let spelled = |([low, high], number): ([u64; 2], u64)| {
            let bytes = (u128::from(low) | u128::from(high) << 64).to_le_bytes();
            (
                String::from_utf8_lossy(&bytes[..usize::from(bytes[LONGEST_SHORT])]).into_owned(),
                number,
            )
        };
        let short =
            self.short.into_entries().filter(move |&(_, number)| number >= least).map(spelled);
        short.chain(
            self.long
                .into_iter()
                .filter(move |&(_, number)| number >= least)
                .map(|(word, number)| (word.into(), number)),
        )
    }
}

/// The words of `text` in order: a group of short ones, then perhaps a long one, and so on. With
/// them come the start and the end of each.
#[inline(always)]
fn in_groups(text: &str, mut each: impl FnMut(&[[u64; 2]], &[(usize, usize)], Option<&str>)) {
    let (mut keys, mut places, mut length) = ([[0; 2]; GROUP], [(0, 0); GROUP], 0);
    for_each_word(
        text,
        #[inline(always)]
        |Range { start, end }| {
            places[length] = (start, end);
            match Word::within(text, start, end) {
                Word::Short(key) => {
                    (keys[length], length) = (key, length + 1);
                    if length == GROUP {
                        each(&keys, &places, None);
                        length = 0;
                    }
                }
                Word::Long(word) => {
                    each(&keys[..length], &places[..=length], Some(word));
                    length = 0;
                }
            }
        },
    );
    each(&keys[..length], &places[..length], None);
}
