//! Finds the words of many texts at once.
//!
//! A line has only a few words. Taken together, the lines of a chunk can be scanned 64 bytes at a
//! time, and their words looked up in groups whose cache misses overlap.

use std::ops::Range;

use xxhash_rust::xxh3::xxh3_128;

use crate::support::count_map::{GROUP, Key};

const BLOCK_BYTES: usize = 64;

/// The words that `split_whitespace` gives for each of some texts.
pub(super) struct WordBatch {
    /// The texts, with a space after each, and a block of spaces after them all.
    text: String,
    /// Where each word starts and ends, in turn.
    edges: Vec<usize>,
}

impl WordBatch {
    pub fn new<'t>(texts: impl Iterator<Item = &'t str>) -> Self {
        let mut text = String::new();
        for part in texts {
            text.push_str(part);
            text.push(' ');
        }
        text.extend([' '; BLOCK_BYTES]);
        Self { edges: edges(&text), text }
    }

    /// Each word's start and end, in the texts joined by spaces.
    pub fn places(&self) -> &[[usize; 2]] {
        self.edges.as_chunks().0
    }

    pub fn word(&self, [start, end]: [usize; 2]) -> &str {
        &self.text[start..end]
    }

    /// Passes the words to `each` a group at a time: their keys, and their places.
    #[inline(always)]
    pub fn in_groups(&self, mut each: impl FnMut(&[Key], &[[usize; 2]])) {
        let mut keys = [[0; 2]; GROUP];
        for places in self.places().chunks(GROUP) {
            for (key, &[start, end]) in keys.iter_mut().zip(places) {
                *key = key_in(self.text.as_bytes(), start..end);
            }
            each(&keys[..places.len()], places);
        }
    }
}

/// A word of up to 15 bytes is its own key: those bytes, then zeros, then its length. A longer one
/// is known by 124 bits of its hash, which no two words of any corpus will share by chance.
pub(super) fn key_of(word: &str) -> Key {
    key_in(word.as_bytes(), 0..word.len())
}

#[inline(always)]
fn key_in(text: &[u8], word: Range<usize>) -> Key {
    let length = word.len();
    let rest = &text[word.start..];
    let key = if length > 15 {
        xxh3_128(&rest[..length]) | 0xF << 124
    } else {
        // One wide load and a mask take the place of a copy.
        let wide = rest.first_chunk().copied().unwrap_or_else(|| padded(rest));
        u128::from_le_bytes(wide) & ((1 << (8 * length)) - 1) | (length as u128) << 120
    };
    [key as u64, (key >> 64) as u64]
}

/// Up to 16 `bytes`, and then zeros.
pub(super) fn padded(bytes: &[u8]) -> [u8; 16] {
    let mut array = [0; 16];
    array[..bytes.len()].copy_from_slice(bytes);
    array
}

/// Where the words of `text` start and end. It must end in a block of spaces.
fn edges(text: &str) -> Vec<usize> {
    let mut edges = Vec::with_capacity(text.len() / 2);
    let mut ends_in_word = 0;
    let mut spill = 0;
    let (blocks, _) = text.as_bytes().as_chunks::<BLOCK_BYTES>();
    for (offset, block) in (0..).step_by(BLOCK_BYTES).zip(blocks) {
        let ascii_spaces = bits(block, |byte| byte == b' ' || (b'\t'..=b'\r').contains(&byte));
        let mut spaces = u128::from(ascii_spaces) | spill;
        // All other white space begins with one of four bytes.
        let mut suspects = if block.is_ascii() {
            0
        } else {
            bits(block, |byte| byte == 0xC2 || (0xE1..=0xE3).contains(&byte))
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
        edges.extend((0..changes.count_ones()).map(|_| {
            let edge = offset + changes.trailing_zeros() as usize;
            changes &= changes - 1;
            edge
        }));
    }
    edges
}

/// Bit i says whether byte i passes `test`.
#[inline(always)]
fn bits(block: &[u8; BLOCK_BYTES], test: impl Fn(u8) -> bool) -> u64 {
    let flags: [u8; BLOCK_BYTES] = std::array::from_fn(|at| u8::from(test(block[at])));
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
