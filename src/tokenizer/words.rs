//! Counting words and looking them up, at the speed that a large corpus needs.

use std::cmp::Reverse;
use std::ops::Range;

use rayon::prelude::*;

use super::vocabulary::TokenList;
use super::word_batch::{WordBatch, key_of, padded};
use crate::support::count_map::{CountMap, GROUP};
use crate::support::parallel;

/// Each word of a vocabulary, with its ID plus one.
pub(super) struct WordIds(CountMap);

impl WordIds {
    pub fn new(words: &TokenList) -> Self {
        let mut ids = CountMap::with_capacity(words.len());
        for first in (0..words.len()).step_by(GROUP) {
            let group = (first..words.len().min(first + GROUP)).map(|id| words.get(id));
            let keys = Vec::from_iter(group.map(key_of));
            ids.add_each(&keys, |at| (first + at + 1) as u64, |_| ());
        }
        Self(ids)
    }

    /// Finds the words of all `texts`. One that is not in the vocabulary gets the ID `unknown`.
    pub fn look_up<'t>(&self, texts: impl Iterator<Item = &'t str>, unknown: u32) -> FoundWords {
        let batch = WordBatch::new(texts);
        let mut ids = Vec::with_capacity(batch.places().len());
        batch.in_groups(|keys, _| {
            let numbers = &self.0.get_each(keys)[..keys.len()];
            ids.extend(numbers.iter().map(|&id| (id as u32).checked_sub(1).unwrap_or(unknown)));
        });
        FoundWords { batch, ids, unknown, next_text: 0, next_word: 0 }
    }
}

/// The words of some texts, to be taken text by text.
pub(super) struct FoundWords {
    batch: WordBatch,
    pub ids: Vec<u32>,
    pub unknown: u32,
    /// Where the next text starts in the batch, and the index of its first word.
    next_text: usize,
    next_word: usize,
}

impl FoundWords {
    /// Passes each word of the next text, which has this `length`, to `each`: its place and its ID.
    #[inline(always)]
    pub fn take(&mut self, length: usize, mut each: impl FnMut(Range<usize>, u32)) {
        let first = self.next_text;
        self.next_text += length + 1;
        let words = self.batch.places()[self.next_word..].iter().zip(&self.ids[self.next_word..]);
        for (&[start, end], &id) in words.take_while(|([start, _], _)| *start < first + length) {
            each(start - first..end - first, id);
            self.next_word += 1;
        }
    }
}

/// How often each word of some text occurs.
#[derive(Default)]
pub(super) struct WordCounts {
    counts: CountMap,
    /// Each word once.
    words: TokenList,
}

/// A word with its count. They sort in byte order.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct CountedWord<'a> {
    /// The first bytes settle most comparisons, with no read from elsewhere in memory.
    opening: [u64; 2],
    word: &'a str,
    count: u64,
}

impl WordCounts {
    pub fn count<'t>(&mut self, texts: impl Iterator<Item = &'t str>) {
        let batch = WordBatch::new(texts);
        batch.in_groups(|keys, places| {
            self.counts.add_each(keys, |_| 1, |at| _ = self.words.push(batch.word(places[at])))
        });
    }

    /// The words, and the count of each.
    fn into_lists(self) -> (TokenList, Vec<u64>) {
        let mut counts = Vec::with_capacity(self.words.len());
        for first in (0..self.words.len()).step_by(GROUP) {
            let group = (first..self.words.len().min(first + GROUP)).map(|at| self.words.get(at));
            let keys = Vec::from_iter(group.map(key_of));
            counts.extend(&self.counts.get_each(&keys)[..keys.len()]);
        }
        (self.words, counts)
    }

    /// The `most` commonest words that occur at least `least` times in all the `parts` of a text,
    /// except for `reserved`. Ties are in byte order.
    pub fn commonest(parts: Vec<Self>, least: u64, most: usize, reserved: &str) -> TokenList {
        let parts = parallel::map(parts, Self::into_lists);
        let mut words = Vec::with_capacity(parts.iter().map(|(words, _)| words.len()).sum());
        for (list, counts) in &parts {
            words.extend(list.iter().zip(counts).map(|(word, &count)| {
                let opening = u128::from_be_bytes(padded(&word.as_bytes()[..word.len().min(16)]));
                CountedWord { opening: [(opening >> 64) as u64, opening as u64], word, count }
            }));
        }
        words.par_sort_unstable();
        words.dedup_by(|later, earlier| {
            let is_same = later.opening == earlier.opening && later.word == earlier.word;
            earlier.count += if is_same { later.count } else { 0 };
            is_same
        });

        let wanted = (0..).zip(&words).filter(|(_, it)| it.count >= least && it.word != reserved);
        let mut order = Vec::from_iter(wanted.map(|(at, word)| (word.count, at)));
        order.sort_by_key(|&(count, _)| Reverse(count));
        order.truncate(most);
        let chosen = order.iter().map(|&(_, at): &(_, usize)| words[at].word);
        let bytes: usize = chosen.clone().map(str::len).sum();
        // With room for the special tokens, so that adding them does not double the list.
        let mut list = TokenList::with_capacity(order.len() + 2, bytes + 64);
        chosen.for_each(|word| _ = list.push(word));
        list
    }
}
