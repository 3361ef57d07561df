//! Which row of factors each token has, and which embeddings each row is made of.
//!
//! Real text has a long tail of words that occur once. Those with the same first and last
//! characters share a row. So the number of rows is bounded however large V is, and a rare token
//! costs only its bias.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::ops::Range;

use foldhash::HashMap;

use super::mixture::TOKENS_IN_A_TASK;
use crate::dataset::{PairCounts, by_falling_total};
use crate::support::parallel;

/// A rarer token would overfit an embedding of its own.
const FEWEST_FOR_AN_EMBEDDING: u64 = 3;
/// These three bounds keep the rows and the embeddings small enough for a processor's cache.
const MOST_OWN_ROWS: usize = 32_768;
const MOST_POOLED_ROWS: usize = 8192;
const MOST_SPELLING_EMBEDDINGS: usize = 8192;
/// Only the commonest tokens have enough pairs to gain from factors of their own.
const MOST_WITH_FACTORS: usize = 2000;

/// Gives a token as tokenizer.json writes it.
pub type TokenStrings<'a> = &'a (dyn Fn(u32) -> Cow<'a, str> + Sync);

/// Maps tokens to rows of factors. Tokens with a row of their own come first, the commonest first,
/// and then the shared rows. The last rows are for tokens that training never saw.
#[derive(Clone, Debug, PartialEq)]
pub struct RowMap {
    /// The row of each token.
    pub row_of: Vec<u32>,
    /// For each row, the indexes of its own embedding and of four for its spelling. The index past
    /// the last embedding means "no embedding". An unseen token's row has only that index.
    pub embeddings_of: Vec<[u32; 5]>,
}

impl RowMap {
    /// For a model without classes: every token is in the last row.
    pub fn single(vocab_size: usize) -> Self {
        Self { row_of: vec![0; vocab_size], embeddings_of: vec![[0; 5]] }
    }

    /// The commonest tokens have a row each. The others are grouped by their first character and
    /// their last two, with a row for each group. The rarest groups all share one row.
    /// Unseen tokens have a row for each [band](Self::band) in which there are any.
    pub fn pooled(pairs: &PairCounts, strings: TokenStrings) -> Self {
        let mut rows = Self::new(pairs, strings, MOST_OWN_ROWS, 0);
        let unseen_row = rows.unseen_row() as u32;
        let no_embeddings = rows.embeddings_of[unseen_row as usize];
        let mut latest_band = None;
        for (id, row) in (0..).zip(&mut rows.row_of).filter(|(_, row)| **row == unseen_row) {
            let band = Self::band(id);
            if latest_band.replace(band).is_some_and(|latest| latest != band) {
                rows.embeddings_of.push(no_embeddings);
            }
            *row = rows.embeddings_of.len() as u32 - 1;
        }
        rows
    }

    /// The half octave that `id` lies in. Most tokenizers give lower IDs to commoner tokens, so the
    /// tokens of a band are about equally common.
    pub fn band(id: u32) -> u32 {
        (u64::from(id) + 1).pow(2).ilog2()
    }

    /// Up to `most_embeddings` of the commonest tokens get a row and an embedding of their own.
    /// Up to `further_rows` more get a row of their own, and the rest are pooled. All unseen tokens
    /// share the last row.
    pub fn new(
        pairs: &PairCounts,
        strings: TokenStrings,
        most_embeddings: usize,
        further_rows: usize,
    ) -> Self {
        let counts = pairs.token_totals();
        let seen = by_falling_total(&counts);
        let common = seen.partition_point(|&id| counts[id as usize] >= FEWEST_FOR_AN_EMBEDDING);
        // At least one, because candle cannot multiply empty matrices.
        let with_embedding = common.min(most_embeddings).max(1);
        let (apart, tail) = seen.split_at(seen.len().min(with_embedding + further_rows));

        let spelling_embeddings = seen.len().min(MOST_SPELLING_EMBEDDINGS) as u32;
        let embedding_of = |hash: u32| with_embedding as u32 + hash % spelling_embeddings;
        let none = with_embedding as u32 + spelling_embeddings;
        let mut row_of = vec![u32::MAX; counts.len()];
        let mut embeddings_of = Vec::new();
        for (row, &id) in apart.iter().enumerate() {
            let own = if row < with_embedding { row as u32 } else { none };
            let [last, last_two, first, first_three] =
                spelling_hashes(&strings(id)).map(embedding_of);
            row_of[id as usize] = row as u32;
            embeddings_of.push([own, last, last_two, first, first_three]);
        }

        let group_of = |id: u32| {
            let [last, last_two, first, _] = spelling_hashes(&strings(id));
            [last, last_two, first]
        };
        let tail_groups = parallel::from_fn(tail.len(), |at| group_of(tail[at]));
        let sizes_of_task = |(groups, tokens): (&[[u32; 3]], &[u32])| {
            let mut sizes = HashMap::<_, u64>::default();
            for (&group, &id) in groups.iter().zip(tokens) {
                *sizes.entry(group).or_default() += counts[id as usize];
            }
            sizes
        };
        let tasks = tail_groups.chunks(TOKENS_IN_A_TASK).zip(tail.chunks(TOKENS_IN_A_TASK));
        let mut sizes = HashMap::<_, u64>::default();
        for (group, size) in parallel::map(tasks, sizes_of_task).into_iter().flatten() {
            *sizes.entry(group).or_default() += size;
        }
        let mut groups = Vec::from_iter(sizes);
        groups.sort_unstable_by_key(|&(group, size)| (Reverse(size), group));
        let mut group_rows = HashMap::default();
        for &(group, _) in groups.iter().take(MOST_POOLED_ROWS) {
            let [last, last_two, first] = group.map(embedding_of);
            group_rows.insert(group, embeddings_of.len() as u32);
            embeddings_of.push([none, last, last_two, first, none]);
        }
        let row_of_the_rarest = embeddings_of.len() as u32;
        if groups.len() > MOST_POOLED_ROWS {
            embeddings_of.push([none, embedding_of(0), none, none, none]);
        }
        let row_of_group = |group| *group_rows.get(group).unwrap_or(&row_of_the_rarest);
        let tail_rows = parallel::from_fn(tail.len(), |at| row_of_group(&tail_groups[at]));
        tail.iter().zip(tail_rows).for_each(|(&id, row)| row_of[id as usize] = row);

        let last_row = embeddings_of.len() as u32;
        embeddings_of.push([none; 5]);
        row_of.iter_mut().for_each(|row| *row = last_row.min(*row));
        Self { row_of, embeddings_of }
    }

    pub fn len(&self) -> usize {
        self.embeddings_of.len()
    }

    /// The rows of the tokens that training never saw: one for each band, and at least one.
    pub fn unseen_rows(&self) -> Range<usize> {
        let none = self.embeddings_of[self.unseen_row()];
        self.embeddings_of.partition_point(|&picks| picks != none)..self.len()
    }

    /// The last of the unseen rows. They all have the same factors, so it stands for them all.
    pub fn unseen_row(&self) -> usize {
        self.len() - 1
    }

    /// For each row, the sum of its tokens' `values`.
    pub fn sums(&self, values: &[f32]) -> Vec<f32> {
        self.wide_sums(values).into_iter().map(|sum| sum as f32).collect()
    }

    /// The same sums in f64.
    pub fn wide_sums(&self, values: &[f32]) -> Vec<f64> {
        let sums_of_task = |(rows, values): (&[u32], &[f32])| {
            let mut sums = vec![0.0; self.len()];
            for (&row, &value) in rows.iter().zip(values) {
                sums[row as usize] += f64::from(value);
            }
            sums
        };
        // Each task has a sum for each row, so it must have several times as many tokens.
        let tokens = TOKENS_IN_A_TASK.max(4 * self.len());
        let tasks = self.row_of.chunks(tokens).zip(values.chunks(tokens));
        let mut parts = parallel::map(tasks, sums_of_task);
        let mut sums = parts.pop().unwrap_or_default();
        for part in parts {
            sums.iter_mut().zip(part).for_each(|(sum, part)| *sum += part);
        }
        sums
    }

    /// How many embeddings there are.
    pub fn embeddings(&self) -> usize {
        self.embeddings_of[self.unseen_row()][0] as usize
    }

    /// How many rows, from the first on, have factors E and U of their own.
    pub fn with_factors(&self) -> usize {
        let has_embedding = |row: &[u32; 5]| (row[0] as usize) < self.embeddings();
        self.embeddings_of.partition_point(has_embedding).min(MOST_WITH_FACTORS)
    }
}

/// The 32-bit FNV-1a hashes of a token's last character, its last two, its first and its first
/// three. Each is prefixed with a tag, so that equal text in different places hashes differently.
fn spelling_hashes(token: &str) -> [u32; 4] {
    let first = |count| &token[..token.char_indices().nth(count).map_or(token.len(), |(at, _)| at)];
    let last =
        |count: usize| &token[token.char_indices().nth_back(count - 1).map_or(0, |(at, _)| at)..];
    [("s1", last(1)), ("s2", last(2)), ("p1", first(1)), ("p3", first(3))].map(|(tag, text)| {
        let bytes = tag.bytes().chain(text.bytes());
        bytes
            .fold(0x811C_9DC5, |hash: u32, byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193))
    })
}
