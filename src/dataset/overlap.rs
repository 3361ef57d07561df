//! Estimates how much of a held-out text is also in the training text, from a bounded sample of
//! each text's long lines.
//!
//! A sample keeps the lines with the lowest hashes. So up to the hash that both samples reach, a
//! shared line is in both, and two samples can be merged into the sample of both texts.

use fearless_simd::{Level, dispatch, prelude::*, u8x64};
use xxhash_rust::xxh3::xxh3_64;

use crate::corpus::{Content, Span};

/// A shorter line, such as `ROMEO:`, is repeated by nature, and is no leak.
const SHORTEST_LINE: usize = 40;
/// Only this many bytes at the start of a line are hashed.
const COMPARED_BYTES: usize = 1024;
const MOST_LINES: usize = 1 << 16;
/// With fewer lines to compare, the estimated share could be off by a quarter.
const FEWEST_COMPARED: usize = 20;

/// `[hash, bytes]` for some long lines, sorted by hash. The bytes are summed over a line's repeats.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct LineSample(pub Vec<[u64; 2]>);

impl LineSample {
    /// The sample of `lines`, which may be in any order.
    pub fn new(mut lines: Vec<[u64; 2]>) -> Self {
        // A stable sort merges lines that are sorted already.
        lines.sort_by_key(|&[hash, _]| hash);
        lines.dedup_by(|[hash, bytes], [earlier_hash, earlier_bytes]| {
            *earlier_bytes += if hash == earlier_hash { *bytes } else { 0 };
            hash == earlier_hash
        });
        lines.truncate(MOST_LINES);
        Self(lines)
    }

    /// Makes it the sample of its own text and of that of `other`.
    pub fn add(&mut self, other: &Self) {
        *self = Self::new([&*self.0, &other.0].concat());
    }

    /// Whether it says much about its whole text, which has this many `bytes`. A few long lines
    /// among many short ones do not: they may be a heading that many texts have.
    pub fn stands_for(&self, bytes: u64) -> bool {
        let sampled_bytes: u64 = self.0.iter().map(|[_, bytes]| bytes).sum();
        self.0.len() >= FEWEST_COMPARED || sampled_bytes >= bytes / 2
    }

    /// The sample has every long line of its text whose hash is at most this.
    fn reach(&self) -> u64 {
        self.0.get(MOST_LINES - 1).map_or(u64::MAX, |&[hash, _]| hash)
    }

    /// The share of its text's long lines, by bytes, that the `other` text has too.
    pub fn overlap(&self, other: &Self) -> Option<f64> {
        let compared = &self.0[..self.0.partition_point(|&[hash, _]| hash <= other.reach())];
        let is_shared =
            |[hash, _]: &&[u64; 2]| other.0.binary_search_by_key(hash, |&[hash, _]| hash).is_ok();
        let shared: u64 = compared.iter().filter(is_shared).map(|[_, bytes]| bytes).sum();
        let all: u64 = compared.iter().map(|[_, bytes]| bytes).sum();
        (all > 0 && compared.len() >= self.0.len().min(FEWEST_COMPARED))
            .then(|| shared as f64 / all as f64)
    }
}

/// Samples the three splits as they stream by. A line that is cut between splits belongs to the
/// split that has its end.
pub(super) struct LineSampler {
    lines: [Vec<[u64; 2]>; 3],
    reaches: [u64; 3],
    /// The start of the line that has not ended yet, and the length of the rest of it.
    open: String,
    beyond: usize,
    /// Token IDs have no lines.
    has_ids: [bool; 3],
}

impl LineSampler {
    pub fn new() -> Self {
        Self {
            lines: Default::default(),
            reaches: [u64::MAX; 3],
            open: String::new(),
            beyond: 0,
            has_ids: [false; 3],
        }
    }

    pub fn add(&mut self, span: Span, content: Content) {
        let split = span.split as usize;
        self.has_ids[split] |= matches!(content, Content::Ids(_));
        let text = content.text();
        let Some(first_end) = memchr::memchr(b'\n', text.as_bytes()) else {
            return if span.ends_text { self.end_line(split, text) } else { self.hold(text) };
        };
        self.end_line(split, &text[..first_end]);
        let (whole_lines, last) = text[first_end..].rsplit_once('\n').expect("it starts with one");
        for line in long_lines(whole_lines.as_bytes()) {
            self.add_line(split, line, 0);
        }
        if span.ends_text { self.end_line(split, last) } else { self.hold(last) }
    }

    /// Takes the `end` of the open line.
    #[inline(always)]
    fn end_line(&mut self, split: usize, end: &str) {
        if self.open.is_empty() {
            return self.add_line(split, end.as_bytes(), 0);
        }
        self.hold(end);
        let open = std::mem::take(&mut self.open);
        self.add_line(split, open.as_bytes(), self.beyond);
        self.beyond = 0;
    }

    fn hold(&mut self, text: &str) {
        let kept = text.ceil_char_boundary((2 * COMPARED_BYTES).saturating_sub(self.open.len()));
        self.open += &text[..kept];
        self.beyond += text.len() - kept;
    }

    #[inline(always)]
    fn add_line(&mut self, split: usize, line: &[u8], bytes_beyond: usize) {
        // Most lines of code or verse are short, and trimming them first would take longer.
        let trimmed = (line.len() >= SHORTEST_LINE).then(|| line.trim_ascii());
        let Some(line) = trimmed.filter(|line| line.len() >= SHORTEST_LINE) else { return };
        let hash = xxh3_64(&line[..line.len().min(COMPARED_BYTES)]);
        let lines = &mut self.lines[split];
        lines.extend(
            (hash <= self.reaches[split]).then_some([hash, (line.len() + bytes_beyond) as u64]),
        );
        if lines.len() == MOST_LINES * 3 / 2 {
            let sample = LineSample::new(std::mem::take(lines));
            self.reaches[split] = sample.reach();
            *lines = sample.0;
        }
    }

    pub fn finish(&mut self, split: usize) -> Option<LineSample> {
        (!self.has_ids[split]).then(|| LineSample::new(std::mem::take(&mut self.lines[split])))
    }
}

/// The lines of `text` that are long before they are trimmed. They are found with few branches,
/// because nothing can predict a line's length.
fn long_lines(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    let mut places = vec![[0; 2]; text.len() / SHORTEST_LINE + 2];
    let mut count = 0;
    let mut start = 0;
    let (blocks, rest) = text.as_chunks::<64>();
    let mut last_block = [b'\n'; 64];
    last_block[..rest.len()].copy_from_slice(rest);
    let blocks = blocks.iter().chain([&last_block]).enumerate();
    dispatch!(Level::new(), simd => for (index, block) in blocks {
        let mut line_feeds = u8x64::from_slice(simd, block).simd_eq(b'\n').to_bitmask();
        while line_feeds != 0 {
            let end = 64 * index + line_feeds.trailing_zeros() as usize;
            places[count] = [start, end];
            count += usize::from(end - start >= SHORTEST_LINE);
            start = end + 1;
            line_feeds &= line_feeds - 1;
        }
    });
    places.into_iter().take(count).map(|[start, end]| &text[start..end])
}

#[cfg(test)]
mod tests {
    use std::ops::Range;

    use super::*;
    use crate::testing::assert_near;

    /// The sample of continuous text that arrives in pieces of `size`.
    fn sample(numbers: Range<u32>, size: usize) -> LineSample {
        let text = String::from_iter(numbers.map(|number| format!("  {number:050}\nshort\n")));
        let mut sampler = LineSampler::new();
        text.as_bytes().chunks(size).for_each(|piece| {
            sampler.add(Span::default(), Content::Text(str::from_utf8(piece).unwrap()))
        });
        sampler.finish(0).unwrap()
    }

    #[test]
    fn long_lines_are_those_that_split_finds() {
        let lines = (0..300).map(|at| "x".repeat(at * at % 131));
        let text = Vec::from_iter(lines).join("\n");
        for end in (0..200).chain([text.len()]) {
            let plain = text[..end].split('\n').filter(|line| line.len() >= SHORTEST_LINE);
            assert!(long_lines(&text.as_bytes()[..end]).eq(plain.map(str::as_bytes)));
        }
    }

    #[test]
    fn overlap_is_exact_for_a_small_text_and_estimated_or_unknown_for_a_large_one() {
        assert_eq!(sample(70..170, 7).overlap(&sample(0..100, 999)), Some(0.3));
        let large = sample(0..400_000, 4096);
        assert_near(sample(394_000..414_000, 31).overlap(&large).unwrap(), 0.3, 0.03);
        assert_eq!(
            [sample(0..30, 99).overlap(&large), sample(0..0, 9).overlap(&large)],
            [None, None]
        );
        assert!(
            LineSample::new([sample(0..150_000, 99).0, sample(150_000..400_000, 99).0].concat())
                == large
        );
    }
}
