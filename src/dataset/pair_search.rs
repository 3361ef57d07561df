//! Finds a pair among the counts, by binary search in its input's row.

use std::hint::select_unpredictable;
use std::ops::Range;

use super::pairs::PairCounts;
use crate::support::simd::prefetch;

impl PairCounts {
    /// How many pairs [`Self::find_each`] takes.
    pub(crate) const AT_ONCE: usize = 256;

    /// The index of a pair, if it occurs.
    pub(crate) fn find(&self, input: u32, target: u32) -> Option<usize> {
        let places = self.places_for(input, target);
        self.targets[places.clone()].binary_search(&target).ok().map(|at| places.start + at)
    }

    /// The indices that a pair can have. A row's targets are distinct and in order, so one with a
    /// low ID, as a common token has, is near the start. The boundary, whose ID is high, is last.
    #[inline(always)]
    fn places_for(&self, input: u32, target: u32) -> Range<usize> {
        let row = self.row(input as usize);
        let up_to_it = target as usize + 1;
        let from_it_on = self.vocab_size().saturating_sub(target as usize);
        row.end - row.len().min(from_it_on)..row.start + row.len().min(up_to_it)
    }

    /// [`Self::find`] for up to [`Self::AT_ONCE`] pairs. Their binary searches advance together, so
    /// that their cache misses overlap.
    #[inline(always)]
    pub(crate) fn find_each(
        &self,
        inputs: &[u32],
        targets: &[u32],
    ) -> [Option<usize>; Self::AT_ONCE] {
        // For each pair, the start and the length of the segment of `self.targets` that must hold
        // it. The searches that are still open have a segment of two or more.
        let mut segments = [(0, 0); Self::AT_ONCE];
        let mut open = [0; Self::AT_ONCE];
        let mut open_count = 0;
        for (at, (&input, &target)) in inputs.iter().zip(targets).enumerate() {
            let places = self.places_for(input, target);
            segments[at] = (places.start, places.len());
            open[open_count] = at;
            open_count += usize::from(places.len() > 1);
        }
        while open_count > 0 {
            for search in 0..std::mem::take(&mut open_count) {
                let at = open[search];
                let (start, length) = &mut segments[at];
                let middle = *start + *length / 2;
                *start = select_unpredictable(self.targets[middle] <= targets[at], middle, *start);
                *length -= *length / 2;
                prefetch(&self.targets[*start + *length / 2]);
                open[open_count] = at;
                open_count += usize::from(*length > 1);
            }
        }
        let mut found = [None; Self::AT_ONCE];
        for ((found, (start, length)), &target) in found.iter_mut().zip(segments).zip(targets) {
            *found = (length > 0 && self.targets[start] == target).then_some(start);
        }
        found
    }

    /// How often `target` follows `input`.
    pub(crate) fn count(&self, input: u32, target: u32) -> u64 {
        self.find(input, target).map_or(0, |pair| self.counts[pair])
    }
}
