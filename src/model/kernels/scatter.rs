//! Adds values into sums by an index, on any number of threads and with the same bits.
//!
//! Each thread owns a range of the sums, and picks that range's values out of all of them. So each
//! sum gets its values in their own order, however the sums are divided.

use std::ops::Range;

use fearless_simd::{Level, Simd, dispatch, prelude::*, u32x16};

use super::vector::{LANES, take};
use crate::support::parallel;

/// Enough values to pay for a task.
const VALUES_IN_A_TASK: usize = 1 << 15;
/// The ranges are chosen from a sample of the indexes, with this many for each range.
const SAMPLES_IN_A_TASK: usize = 64;

/// Sets each of `sums` to the sum of the `values` that have its index, on up to `threads` threads.
pub fn scatter_sum(indexes: &[u32], values: &[f32], mut sums: &mut [f32], threads: usize) {
    let tasks = threads.min(values.len() / VALUES_IN_A_TASK);
    let ranges = even_ranges(indexes, sums.len() as u32, tasks);
    let parts = ranges.iter().map(|range| (range, take(&mut sums, range.len())));
    parallel::for_each(parts, |(range, sums)| {
        sums.fill(0.0);
        dispatch!(Level::new(), simd => add_range(indexes, values, range.start, sums, simd))
    });
}

/// Divides `0..length` into ranges that have about equally many of `indexes`: `count` of them, but
/// at least one.
fn even_ranges(indexes: &[u32], length: u32, count: usize) -> Vec<Range<u32>> {
    let mut edges = vec![0];
    if count > 1 {
        let stride = indexes.len() / (count * SAMPLES_IN_A_TASK);
        let mut sample = Vec::from_iter(indexes.iter().step_by(stride).copied());
        sample.sort_unstable();
        edges.extend((1..count).map(|range| sample[range * sample.len() / count]));
    }
    edges.push(length);
    edges.array_windows().map(|&[start, end]| start..end).collect()
}

/// Adds to `sums`, which are those from the index `first` on.
#[inline(always)]
fn add_range<S: Simd>(indexes: &[u32], values: &[f32], first: u32, sums: &mut [f32], simd: S) {
    let (index_blocks, last_indexes) = indexes.as_chunks::<64>();
    let (value_blocks, last_values) = values.as_chunks::<64>();
    for (indexes, values) in index_blocks.iter().zip(value_blocks) {
        // A bit for each value that is ours. A branch for each would be mispredicted.
        let mut ours = 0;
        for (vector, indexes) in indexes.chunks_exact(LANES).enumerate() {
            let offsets = u32x16::from_slice(simd, indexes) - first;
            ours |= offsets.simd_lt(sums.len() as u32).to_bitmask() << (vector * LANES);
        }
        while ours != 0 {
            let at = ours.trailing_zeros() as usize;
            sums[(indexes[at] - first) as usize] += values[at];
            ours &= ours - 1;
        }
    }
    for (&index, value) in last_indexes.iter().zip(last_values) {
        if let Some(sum) = sums.get_mut(index.wrapping_sub(first) as usize) {
            *sum += value;
        }
    }
}

#[cfg(test)]
mod tests {
    use rand::Rng;

    use super::*;
    use crate::support::random::{Stream, generator};

    #[test]
    fn any_number_of_threads_gives_the_bits_of_a_plain_loop() {
        let mut generator = generator(0, Stream::Batch, 0);
        let values = Vec::from_iter((0..600_001).map(|_| generator.random::<f32>()));
        // A third of the values go to the first sum, and none to the last.
        let indexes = Vec::from_iter(values.iter().map(|value| (value.powi(6) * 900.0) as u32));
        let mut plain = vec![0.0; 1000];
        indexes.iter().zip(&values).for_each(|(&index, value)| plain[index as usize] += value);
        for threads in [1, 2, 7, 64] {
            let mut sums = vec![f32::NAN; plain.len()];
            scatter_sum(&indexes, &values, &mut sums, threads);
            assert_eq!(sums, plain);
        }
    }
}
