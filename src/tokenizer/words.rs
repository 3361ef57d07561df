//! Finding words and looking them up, at the speed that a large corpus needs.

use std::collections::HashMap;

use foldhash::fast::RandomState;

/// One word of a text. Most are short enough to be their own key.
#[derive(Clone, Copy)]
pub(super) enum Word<'a> {
    /// Up to 15 bytes, then zeros, then the length.
    Short([u64; 2]),
    Long(&'a str),
}

const LONGEST_SHORT: usize = 15;

impl<'a> Word<'a> {
    pub fn new(word: &'a str) -> Self {
        Self::within(word, 0, word.len())
    }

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

/// Calls `found` with what `text.split_whitespace()` gives, looking at 64 bytes at a time.
#[inline(always)]
pub(super) fn for_each_word<'a>(text: &'a str, mut found: impl FnMut(Word<'a>)) {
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
            found(Word::within(text, start, offset + ends.trailing_zeros() as usize));
            (ends, in_word) = (ends & (ends - 1), false);
        }
        if starts != 0 {
            (start, in_word) = (offset + starts.trailing_zeros() as usize, true);
        }
    }
    if in_word {
        found(Word::within(text, start, text.len()));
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

/// A map from words, in which a short word costs no allocation and no second cache miss.
#[derive(Default)]
pub(super) struct WordMap<T> {
    short: HashMap<(u64, u64), T, RandomState>,
    long: HashMap<Box<str>, T, RandomState>,
}

impl<T: Copy + Default> WordMap<T> {
    #[inline(always)]
    pub fn get(&self, word: Word) -> Option<T> {
        match word {
            Word::Short([low, high]) => self.short.get(&(low, high)).copied(),
            Word::Long(word) => self.long.get(word).copied(),
        }
    }

    #[inline(always)]
    pub fn entry(&mut self, word: Word) -> &mut T {
        match word {
            Word::Short([low, high]) => self.short.entry((low, high)).or_default(),
            Word::Long(word) => self.long.entry(word.into()).or_default(),
        }
    }

    pub fn into_entries(
        self,
        keep: impl Fn(&T) -> bool + Copy,
    ) -> impl Iterator<Item = (String, T)> {
        let short = self.short.into_iter().filter(move |(_, value)| keep(value)).map(
            |((low, high), value)| {
                let bytes = (u128::from(low) | u128::from(high) << 64).to_le_bytes();
                (
                    String::from_utf8_lossy(&bytes[..usize::from(bytes[LONGEST_SHORT])])
                        .into_owned(),
                    value,
                )
            },
        );
        short.chain(
            self.long
                .into_iter()
                .filter(move |(_, value)| keep(value))
                .map(|(word, value)| (word.into(), value)),
        )
    }
}

impl WordMap<u64> {
    /// The sum of two sets of counts.
    pub fn merged(mut self, other: Self) -> Self {
        other
            .short
            .into_iter()
            .for_each(|(word, count)| *self.short.entry(word).or_default() += count);
        other
            .long
            .into_iter()
            .for_each(|(word, count)| *self.long.entry(word).or_default() += count);
        self
    }
}
