//! The pairs that one step learns from: all of the training split, or a seeded sample of it.

use std::sync::{Arc, OnceLock};

use candle_core::{Device, Tensor};
use rand::RngCore;

use super::pairs::PairCounts;
use crate::config::BatchSize;
use crate::support::random::{Stream, generator};

/// The pair counts of one step, divided by their sum.
#[derive(Clone, Debug)]
pub struct Batch {
    /// The training pairs.
    pub pairs: Arc<PairCounts>,
    /// Each distinct training pair's share of the batch.
    pub shares: Vec<f32>,
    /// Each token's share of the batch's inputs.
    pub input_shares: Vec<f32>,
}

impl Batch {
    /// The batch that holds each distinct pair of `pairs` as often as `counts` says.
    pub fn new(pairs: &Arc<PairCounts>, counts: &[u64]) -> Self {
        let scale = 1.0 / counts.iter().sum::<u64>() as f64;
        let share = |count: u64| (count as f64 * scale) as f32;
        let input_shares = (0..pairs.vocab_size())
            .map(|input| share(counts[pairs.row(input)].iter().sum()))
            .collect();
        Self {
            pairs: pairs.clone(),
            shares: counts.iter().copied().map(share).collect(),
            input_shares,
        }
    }

    /// The shares as a dense matrix, with a row for each of `inputs` and a column for each target.
    pub fn dense_rows(&self, inputs: &[u32], device: &Device) -> candle_core::Result<Tensor> {
        let width = self.pairs.vocab_size();
        let mut dense = vec![0.0; inputs.len() * width];
        for (pair, place) in self.pairs.dense_places(inputs) {
            dense[place] = self.shares[pair];
        }
        Tensor::from_vec(dense, (inputs.len(), width), device)
    }
}

/// The batch of every step. Each depends on the seed and the step alone, so resuming replays
/// nothing.
pub struct Batches {
    pairs: Arc<PairCounts>,
    /// Made on first use, because a run may take no steps.
    full: OnceLock<Arc<Batch>>,
    sampler: Option<PairSampler>,
}

impl Batches {
    /// Batches from `pairs`. If those are empty, so is every batch.
    pub fn new(pairs: &Arc<PairCounts>, size: BatchSize, seed: u64) -> Self {
        let sampler = match size {
            BatchSize::Pairs(draws) if pairs.total() > 0 => {
                Some(PairSampler::new(pairs, draws, seed))
            }
            _ => None,
        };
        Self { pairs: pairs.clone(), full: OnceLock::new(), sampler }
    }

    /// The batch for the step after `step`.
    pub fn at(&self, step: u64) -> Arc<Batch> {
        let pairs = &self.pairs;
        match &self.sampler {
            None => self.full.get_or_init(|| Batch::new(pairs, pairs.counts()).into()).clone(),
            Some(sampler) => Arc::new(Batch::new(pairs, &sampler.draw(step))),
        }
    }
}

/// Draws positions in the training text, with replacement, and finds the pair at each.
pub(super) struct PairSampler {
    /// Pair k owns the positions from `ends[k - 1]` up to `ends[k]`.
    ends: Vec<u64>,
    /// For each value of a random number's top bits, the first pair that it can lead to.
    guide: Vec<u32>,
    draws: u64,
    seed: u64,
}

impl PairSampler {
    pub fn new(pairs: &PairCounts, draws: u64, seed: u64) -> Self {
        let ends = pairs.counts().iter().scan(0, |end, count| {
            *end += count;
            Some(*end)
        });
        let mut sampler = Self { ends: ends.collect(), guide: Vec::new(), draws, seed };
        let bits = pairs.distinct().next_power_of_two().ilog2().max(15);
        sampler.guide = (0..1_u64 << bits)
            .map(|top| sampler.search(top << (u64::BITS - bits)) as u32)
            .collect();
        sampler
    }

    fn position(&self, random: u64) -> u64 {
        ((u128::from(random) * u128::from(self.ends[self.ends.len() - 1])) >> u64::BITS) as u64
    }

    /// The pair that a random number picks, the plain way.
    pub fn search(&self, random: u64) -> usize {
        let position = self.position(random);
        self.ends.partition_point(|&end| end <= position)
    }

    /// The same result as [`Self::search`] in about one comparison, by starting from `guide`.
    pub fn look_up(&self, random: u64) -> usize {
        let position = self.position(random);
        let mut pair =
            self.guide[(random >> (u64::BITS - self.guide.len().ilog2())) as usize] as usize;
        while self.ends[pair] <= position {
            pair += 1;
        }
        pair
    }

    fn draw(&self, step: u64) -> Vec<u64> {
        let mut generator = generator(self.seed, Stream::Batch, step);
        let mut counts = vec![0; self.ends.len()];
        (0..self.draws).for_each(|_| counts[self.look_up(generator.next_u64())] += 1);
        counts
    }
}
