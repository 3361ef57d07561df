//! From the pairs of an input to one value for that input, and back.
//!
//! Most inputs have a pair or two, so a loop over each input's pairs would be mispredicted. Here a
//! row of up to `LANES` pairs takes one vector operation, which reaches past the row's end.

use std::ops::Range;

use fearless_simd::{Simd, f32x16, prelude::*};

use super::vector::{LANES, sum};
use crate::dataset::PairCounts;

/// The most values that are added up in f32. The sums of a longer row's parts are added in f64.
pub const MOST_SUMMED: usize = 1024;

/// With this many pairs, a block's arrays fit in a core's first-level cache.
const BLOCK_PAIRS: usize = 1024;

/// A block: the rows of some consecutive inputs.
pub struct RaggedRows<'a> {
    pub inputs: Range<usize>,
    pub pairs: Range<usize>,
    /// The index of each row's first pair, and then the end of the last row.
    starts: &'a [u32],
    /// Whether each row has just one pair, as in the long tail of words that occur once.
    is_one_to_one: bool,
}

impl<'a> RaggedRows<'a> {
    /// Cuts `inputs` into blocks of about `BLOCK_PAIRS` pairs, or of that many rows.
    #[inline(always)]
    pub fn blocks(pairs: &'a PairCounts, mut inputs: Range<usize>) -> impl Iterator<Item = Self> {
        std::iter::from_fn(move || {
            let starts = &pairs.row_starts()[inputs.start..=inputs.end];
            let most_rows = inputs.len().min(BLOCK_PAIRS);
            // A binary search would wait for memory at each step.
            let is_full = |&rows: &usize| starts[rows] - starts[0] >= BLOCK_PAIRS as u32;
            let rows = (1..most_rows).step_by(4).find(is_full).unwrap_or(most_rows);
            let block = inputs.start..inputs.start + rows;
            inputs.start = block.end;
            (rows > 0).then(|| Self::new(block, &starts[..=rows]))
        })
    }

    #[inline(always)]
    fn new(inputs: Range<usize>, starts: &'a [u32]) -> Self {
        let pairs = starts[0] as usize..starts[inputs.len()] as usize;
        let is_one_to_one = pairs.len() == inputs.len()
            && starts.array_windows().fold(true, |so_far, [start, end]| so_far & (start < end));
        Self { inputs, pairs, starts, is_one_to_one }
    }

    /// The length of a buffer with a value for each pair, and the padding that must follow them.
    pub fn padded_length(&self) -> usize {
        self.pairs.len() + LANES
    }

    /// Each row's place in such a buffer.
    #[inline(always)]
    fn rows(&self) -> impl Iterator<Item = Range<usize>> {
        let first = self.pairs.start;
        self.starts
            .array_windows()
            .map(move |&[start, end]| start as usize - first..end as usize - first)
    }

    /// Writes the sum of each row of the padded buffer `by_pair`.
    #[inline(always)]
    pub fn sums<S: Simd>(&self, by_pair: &[f32], by_input: &mut [f32], simd: S) {
        if self.is_one_to_one {
            return by_input.copy_from_slice(&by_pair[..by_input.len()]);
        }
        let lanes = f32x16::from_fn(simd, |lane| lane as f32);
        let zeros = f32x16::splat(simd, 0.0);
        for (mut row, row_sum) in self.rows().zip(by_input) {
            let mut of_long_parts = 0.0;
            while row.len() > MOST_SUMMED {
                of_long_parts += f64::from(sum(&by_pair[row.start..][..MOST_SUMMED]));
                row.start += MOST_SUMMED;
            }
            let mut sums = zeros;
            while row.len() > LANES {
                sums += f32x16::from_slice(simd, &by_pair[row.start..][..LANES]);
                row.start += LANES;
            }
            let last = f32x16::from_slice(simd, &by_pair[row.start..][..LANES]);
            sums += lanes.simd_lt(row.len() as i32 as f32).select(last, zeros);
            *row_sum = sums.reduce_sum() + of_long_parts as f32;
        }
    }

    /// Copies each input's value to all of its pairs in the padded buffer `by_pair`.
    #[inline(always)]
    pub fn spread(&self, by_input: &[f32], by_pair: &mut [f32]) {
        if self.is_one_to_one {
            return by_pair[..by_input.len()].copy_from_slice(by_input);
        }
        for (mut row, &value) in self.rows().zip(by_input) {
            // The next rows overwrite what is written past this one's end.
            loop {
                by_pair[row.start..][..LANES].fill(value);
                row.start += LANES;
                if row.is_empty() {
                    break;
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use fearless_simd::{Level, dispatch};

    use super::*;

    #[test]
    fn sums_and_copies_are_those_of_plain_loops_whatever_the_padding_holds() {
        let lengths = [3, 0, 1, 16, 17, 0, 0, 32, 1024, 1025, 3000, 2, 0];
        let rows = (0..).zip(lengths.into_iter().chain([1; 2100]).chain([2, 0]));
        let pairs = rows.flat_map(|(input, length)| (0..length).map(move |at| (input, at, 1)));
        let pairs = PairCounts::from_sorted(5000, pairs).unwrap();
        let blocks = Vec::from_iter(RaggedRows::blocks(&pairs, 1..5000));
        assert!(blocks.iter().flat_map(|block| block.inputs.clone()).eq(1..5000));
        for block in blocks {
            let targets = &pairs.targets()[block.pairs.clone()];
            let mut by_pair = Vec::from_iter(targets.iter().map(|&target| target as f32));
            by_pair.resize(block.padded_length(), f32::NAN);

            let mut sums = vec![0.0; block.inputs.len()];
            dispatch!(Level::new(), simd => block.sums(&by_pair, &mut sums, simd));
            let plain_sum = |input| pairs.targets_of(input).iter().sum::<u32>() as f32;
            assert_eq!(sums, Vec::from_iter(block.inputs.clone().map(plain_sum)));

            block.spread(&sums, &mut by_pair);
            let plain = pairs.inputs_in_rows(block.inputs).map(|input| plain_sum(input as usize));
            assert_eq!(by_pair[..targets.len()], Vec::from_iter(plain));
        }
    }
}
