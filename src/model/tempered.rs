//! Draws with a temperature or a top-p from a large vocabulary, with no sort and little memory.
//!
//! A token's *weight* is exp((logit - the row's highest logit) / temperature). An input's weights
//! are computed once, in f32, and only their sums by block are kept. A draw picks a block, and
//! computes that block's weights again. The plain twin is `lottery` in `language_model/sample.rs`.

use std::sync::Arc;

use fearless_simd::{Level, dispatch};
use foldhash::HashMap;
use rand::Rng;

use super::draw::Lottery;
use super::kernels::vector::{exp, highest, ln, sum};
use super::mixture::{Mixture, ROWS_IN_A_TASK, TOKENS_IN_A_TASK};
use super::predictor::Predictor;
use crate::support::parallel;
use crate::support::simd::simd;

const BLOCK_TOKENS: usize = 512;
/// A smaller vocabulary's whole rows are cheap to compute and to keep.
const FEWEST_TOKENS: usize = 8 * BLOCK_TOKENS;
/// Above this many blocks, the cache of rows is cleared to bound its memory.
const MOST_CACHED: usize = 1 << 23;
/// A weight below e to this power counts as zero.
const LOWEST_EXPONENT: f32 = -80.0;
/// A weight's bin is its exponent and first five digits, which is its bits without this many.
const BIN_SHIFT: u32 = 18;
const BINS: usize = (1_f32.to_bits() >> BIN_SHIFT) as usize + 1;

pub struct TemperedDrawer {
    logits: RowLogits,
    top_p: f64,
    after_input: HashMap<u32, TemperedRow>,
    /// The weights of the latest new row.
    weights: Vec<f32>,
}

/// Computes the logits of a mixture in f32, and turns them into weights.
struct RowLogits {
    predictor: Arc<Predictor>,
    /// ln w for each token, and far less for an ID that must never be drawn.
    token_logits: Vec<f32>,
    inverse_temperature: f32,
}

/// What is kept of one input's weights.
struct TemperedRow {
    highest_logit: f32,
    least_kept: Candidate,
    blocks: Lottery,
}

/// A token with its weight. Top-p ranks by falling weight, and then by rising ID.
#[derive(Clone, Copy)]
struct Candidate {
    weight: f32,
    token: u32,
}

impl TemperedDrawer {
    /// `None` for a table or a small vocabulary. `temperature` must be above zero.
    pub fn new(
        predictor: &Arc<Predictor>,
        temperature: f64,
        top_p: f64,
        is_allowed: impl Fn(u32) -> bool,
    ) -> Option<Self> {
        let token_weights = &predictor.mixture()?.token_weights;
        let logit = |(token, &weight)| if is_allowed(token) { ln(weight) } else { -1e30 };
        (token_weights.len() >= FEWEST_TOKENS).then(|| Self {
            logits: RowLogits {
                predictor: predictor.clone(),
                token_logits: (0..).zip(token_weights).map(logit).collect(),
                inverse_temperature: (temperature.recip() as f32).clamp(1e-20, f32::MAX),
            },
            top_p,
            after_input: HashMap::default(),
            weights: vec![0.0; token_weights.len()],
        })
    }

    /// Draws a token after `input`.
    pub fn draw(&mut self, input: u32, generator: &mut impl Rng) -> u32 {
        let vocab_size = self.weights.len();
        if self.after_input.len() * vocab_size / BLOCK_TOKENS > MOST_CACHED {
            self.after_input.clear();
        }
        let new_row = || TemperedRow::new(&self.logits, input, self.top_p, &mut self.weights);
        let row = self.after_input.entry(input).or_insert_with(new_row);

        let first = row.blocks.pick(generator.random()) as usize * BLOCK_TOKENS;
        let weights = &mut [0.0; BLOCK_TOKENS][..BLOCK_TOKENS.min(vocab_size - first)];
        let target_rows = &self.logits.mixture().rows.row_of[first..][..weights.len()];
        self.logits.write_row_logits(input, target_rows.iter().copied(), weights);
        self.logits.add_token_logits(input, first, weights);
        self.logits.to_weights(weights, row.highest_logit);
        row.least_kept.zero_lower(first, weights);
        Lottery::new((first as u32..).zip(weights.iter().map(|&weight| weight.into())))
            .pick(generator.random())
    }
}

impl TemperedRow {
    /// `weights` is a buffer with room for V values.
    fn new(logits: &RowLogits, input: u32, top_p: f64, weights: &mut [f32]) -> Self {
        let rows = &logits.mixture().rows;
        let mut row_logits = vec![0.0; rows.len()];
        let task_rows = 8 * ROWS_IN_A_TASK;
        parallel::for_each(row_logits.chunks_mut(task_rows).enumerate(), |(task, row_logits)| {
            logits.write_row_logits(input, (task * task_rows) as u32.., row_logits)
        });
        let highest_in_task = parallel::map(tasks(weights), |(first, values)| {
            for (logit, &row) in values.iter_mut().zip(&rows.row_of[first..]) {
                *logit = row_logits[row as usize];
            }
            logits.add_token_logits(input, first, values)
        });
        let highest_logit = highest(&highest_in_task);
        parallel::for_each(tasks(weights), |(_, values)| logits.to_weights(values, highest_logit));

        let least_kept = Candidate::least_in_top(top_p, weights);
        let block_sums = parallel::map(tasks(weights), |(first, weights)| {
            least_kept.zero_lower(first, weights);
            Vec::from_iter(weights.chunks(BLOCK_TOKENS).map(|block| f64::from(sum(block))))
        });
        let blocks = Lottery::new((0..).zip(block_sums.concat()));
        Self { highest_logit, least_kept, blocks }
    }
}

/// The parts of `by_token` that threads take, each after its first token.
fn tasks(by_token: &mut [f32]) -> impl Iterator<Item = (usize, &mut [f32])> {
    let parts = by_token.chunks_mut(TOKENS_IN_A_TASK).enumerate();
    parts.map(|(task, values)| (task * TOKENS_IN_A_TASK, values))
}

impl RowLogits {
    fn mixture(&self) -> &Mixture {
        self.predictor.mixture().expect("a table has no drawer")
    }

    /// Writes ln(A . B) of `input` with each of `target_rows`.
    fn write_row_logits(
        &self,
        input: u32,
        target_rows: impl Iterator<Item = u32>,
        logits: &mut [f32],
    ) {
        let mixture = self.mixture();
        let a = mixture.input_row(mixture.rows.row_of[input as usize] as usize);
        dispatch!(Level::new(), simd => {
            for (product, row) in logits.iter_mut().zip(target_rows) {
                *product = 0.0;
                for (a, b) in a.iter().zip(mixture.target_row(row as usize)) {
                    *product += a.dot(b, simd);
                }
            }
            for product in logits {
                *product = ln(*product);
            }
        })
    }

    /// Adds ln w and the pair weights to the `logits` of the tokens from `first` on. Gives the
    /// highest of them.
    fn add_token_logits(&self, input: u32, first: usize, logits: &mut [f32]) -> f32 {
        let tokens = first..first + logits.len();
        for (target, pair_weight) in self.predictor.pair_weights_among(input, tokens.clone()) {
            logits[target as usize - first] += pair_weight;
        }
        simd(
            #[inline(always)]
            || {
                for (logit, token_logit) in logits.iter_mut().zip(&self.token_logits[tokens]) {
                    *logit += token_logit;
                }
                highest(logits)
            },
        )
    }

    fn to_weights(&self, logits: &mut [f32], highest_logit: f32) {
        let scale = self.inverse_temperature;
        simd(
            #[inline(always)]
            || {
                for logit in logits {
                    let exponent = (*logit - highest_logit) * scale;
                    *logit = if exponent > LOWEST_EXPONENT { exp(exponent) } else { 0.0 };
                }
            },
        )
    }
}

impl Candidate {
    /// The last of the fewest top-ranked tokens whose `weights` reach the share `top_p` of all.
    /// A histogram shows which bin that token is in, and only that bin is sorted.
    fn least_in_top(top_p: f64, weights: &mut [f32]) -> Self {
        if top_p == 1.0 {
            return Self { weight: 0.0, token: 0 };
        }
        let bin_of = |weight: f32| (weight.to_bits() >> BIN_SHIFT) as usize;
        let histogram = |(_, weights): (usize, &mut [f32])| {
            // Neighbours often share a bin, so they take turns among four sums.
            let mut bins = vec![[0.0; 4]; BINS];
            for (at, &weight) in weights.iter().enumerate() {
                bins[bin_of(weight)][at % 4] += f64::from(weight);
            }
            Vec::from_iter(bins.iter().map(|sums| sums.iter().sum::<f64>()))
        };
        let mut bins = vec![0.0; BINS];
        for part in parallel::map(tasks(weights), histogram) {
            bins.iter_mut().zip(part).for_each(|(sum, part)| *sum += part);
        }

        let mut wanted = top_p * bins.iter().sum::<f64>();
        let mut last_bin = BINS - 1;
        while last_bin > 0 && bins[last_bin] < wanted {
            wanted -= bins[last_bin];
            last_bin -= 1;
        }
        let in_bin = parallel::map(tasks(weights), |(first, weights)| {
            let candidates = (first as u32..).zip(&*weights);
            let in_bin = candidates.filter(move |&(_, &weight)| bin_of(weight) == last_bin);
            Vec::from_iter(in_bin.map(|(token, &weight)| Self { weight, token }))
        });
        let mut in_bin = in_bin.concat();
        in_bin.sort_by(|a, b| b.weight.total_cmp(&a.weight));
        let mut least = Self { weight: 0.0, token: 0 };
        for candidate in in_bin {
            least = candidate;
            wanted -= f64::from(candidate.weight);
            if wanted <= 0.0 {
                break;
            }
        }
        least
    }

    /// Sets to zero the `weights` of the tokens that rank below it. They are from `first` on.
    fn zero_lower(self, first: usize, weights: &mut [f32]) {
        let ties_kept = (self.token as usize + 1).saturating_sub(first).min(weights.len());
        let (up_to_it, after_it) = weights.split_at_mut(ties_kept);
        for (weights, lowest) in [(up_to_it, self.weight), (after_it, self.weight.next_up())] {
            for weight in weights {
                *weight = if *weight < lowest { 0.0 } else { *weight };
            }
        }
    }
}
