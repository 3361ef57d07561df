//! Which weights each token has. It follows from the training pairs and the tokens' spellings, so
//! it is not saved, and any change to it is a change of the run format.

use std::cmp::Reverse;
use std::sync::Arc;

use rayon::prelude::*;

use crate::dataset::PairCounts;
use crate::model::Spelling;

/// A token's last character, its last two, its first, and its first three.
pub const FEATURES: usize = 4;
/// Features are hashed to at most this many embeddings, which then fit a core's cache.
const MOST_FEATURE_EMBEDDINGS: usize = 8192;
/// A rarer token would overfit an embedding of its own, and has only those of its spelling.
const FEWEST_FOR_AN_EMBEDDING: u64 = 3;
/// Only the commonest tokens have enough pairs to gain from factors of their own.
const MOST_WITH_FACTORS: usize = 2000;

/// The tokens that training saw. A token's *place* counts them in order of ID, and its *rank* from
/// the commonest down.
pub struct Roster {
    pub pairs: Arc<PairCounts>,
    /// The ID at each place.
    pub tokens: Vec<u32>,
    /// For each ID, and then for V, how many lower IDs were seen.
    pub places_before: Vec<u32>,
    /// The rank of each place, and the place of each rank.
    pub ranks: Vec<u32>,
    pub by_rank: Vec<u32>,
    /// For each place, the rows of the embeddings of its spelling.
    pub features: Vec<[u32; FEATURES]>,
    /// Ranks below this have a row of E and of U.
    pub with_factors: usize,
    /// Ranks below this have an embedding of their own.
    pub with_embedding: usize,
    /// For each input, how often to expect a token that training never saw, as a share of all pairs.
    ///
    /// Good and Turing's estimate: as often as it led to a token that training saw once. Training
    /// adds these to its pairs. Else the seen tokens, which share embeddings, crowd the others out.
    pub novel_shares: Vec<f32>,
    /// Their sum.
    pub novel_share: f64,
}

impl Roster {
    pub fn new(pairs: &Arc<PairCounts>, spelling: Spelling) -> Self {
        let as_target = pairs.target_totals();
        let counts = Vec::from_iter(
            pairs.input_totals().into_iter().zip(&as_target).map(|(a, &b)| a.max(b)),
        );
        let tokens = Vec::from_iter((0..counts.len() as u32).filter(|&id| counts[id as usize] > 0));
        let mut places_before = vec![0];
        counts.iter().for_each(|&count| {
            places_before.push(places_before[places_before.len() - 1] + u32::from(count > 0))
        });

        let mut by_rank = Vec::from_iter(0..tokens.len() as u32);
        by_rank.sort_by_key(|&place| Reverse(counts[tokens[place as usize] as usize]));
        let mut ranks = vec![0; tokens.len()];
        (0..).zip(&by_rank).for_each(|(rank, &place)| ranks[place as usize] = rank);

        // At least one, because candle has no empty matrix products.
        let with_embedding =
            counts.iter().filter(|&&count| count >= FEWEST_FOR_AN_EMBEDDING).count().max(1);
        let rows = tokens.len().min(MOST_FEATURE_EMBEDDINGS) as u32;
        let features_of = |&id: &u32| {
            feature_hashes(&spelling(id)).map(|hash| with_embedding as u32 + hash % rows)
        };

        let has_unseen = tokens.len() < counts.len();
        let novel_share = |input| {
            let targets = pairs.targets()[pairs.row(input)].iter();
            let once =
                targets.filter(|&&target| has_unseen && as_target[target as usize] == 1).count();
            (once as f64 / pairs.total() as f64) as f32
        };
        let novel_shares = Vec::from_iter((0..counts.len()).map(novel_share));
        Self {
            pairs: pairs.clone(),
            features: tokens.par_iter().map(features_of).collect(),
            tokens,
            places_before,
            ranks,
            by_rank,
            with_factors: with_embedding.min(MOST_WITH_FACTORS),
            with_embedding,
            novel_share: novel_shares.iter().copied().map(f64::from).sum(),
            novel_shares,
        }
    }

    /// The place of a token, if training saw it.
    #[inline(always)]
    pub fn place(&self, token: usize) -> Option<usize> {
        let place = self.places_before[token];
        (self.places_before[token + 1] > place).then_some(place as usize)
    }

    /// How many embeddings there are: the tokens' own, and the features'.
    pub fn embeddings(&self) -> usize {
        self.with_embedding + self.tokens.len().min(MOST_FEATURE_EMBEDDINGS)
    }
}

/// The 32-bit FNV-1a hash of each feature's tag and text.
fn feature_hashes(token: &str) -> [u32; FEATURES] {
    let first = |count| &token[..token.char_indices().nth(count).map_or(token.len(), |(at, _)| at)];
    let last =
        |count: usize| &token[token.char_indices().nth_back(count - 1).map_or(0, |(at, _)| at)..];
    [("s1", last(1)), ("s2", last(2)), ("p1", first(1)), ("p3", first(3))].map(|(tag, text)| {
        let bytes = tag.bytes().chain(text.bytes());
        bytes
            .fold(0x811C_9DC5, |hash: u32, byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193))
    })
}
