//! Snapshots of some of the model's log-probabilities during training, for the report to replay.

use std::cmp::Reverse;
use std::sync::Arc;

use crate::config::TokenizerKind;
use crate::corpus::Split;
use crate::dataset::PairCounts;
use crate::error::Result;
use crate::model::{BuiltInModel, Predictor};
use crate::setup::Setup;
use crate::training_loop::TrainingLoop;

/// The loss falls fastest at first, so this many steps get snapshots even without an evaluation.
const EARLY_STEPS: u64 = 48;
/// A snapshot costs as much as a step, so a model with more pairs and tokens than this gets fewer
/// early snapshots.
const SMALL_MODEL: usize = 20_000;
const EARLY_STEPS_OF_A_LARGE_MODEL: u64 = 2;

/// Enough for all the characters of most alphabets. A vocabulary of longer tokens is too large to
/// show whole, so fewer of its tokens are kept.
const MOST_CHARACTERS: usize = 96;
const MOST_OTHER_TOKENS: usize = 40;
/// A row also keeps its commonest targets that are not among those tokens. They include nearly
/// all of its likeliest.
const MOST_FURTHER_TARGETS: usize = 20;
/// Enough for a smooth replay.
const MOST_FRAMES: usize = 20;

/// A cell with this target holds the log of its row's softmax normalizer.
pub(crate) const NORMALIZER: u32 = u32::MAX;

/// The log-probabilities of the same pairs at several steps.
#[derive(Clone, Default)]
pub(crate) struct Snapshots {
    /// The `[input, target]` of each cell, row by row. A row has its [`NORMALIZER`], then each
    /// token that has a row of its own, then its further targets.
    pub cells: Arc<[[u32; 2]]>,
    pub frames: Vec<Frame>,
}

#[derive(Clone)]
pub(crate) struct Frame {
    pub step: u64,
    /// The loss on that step's batch.
    pub loss: f64,
    /// One for each cell.
    pub values: Arc<[f32]>,
}

impl Snapshots {
    /// Chooses the cells: a row for each of the commonest inputs of the training `pairs`.
    pub fn new(pairs: &PairCounts, kind: TokenizerKind) -> Self {
        let is_alphabet = matches!(kind, TokenizerKind::Char | TokenizerKind::Byte)
            || pairs.vocab_size() <= MOST_CHARACTERS;
        let totals = pairs.input_totals();
        let mut tokens = highest(
            (0..).zip(totals),
            if is_alphabet { MOST_CHARACTERS } else { MOST_OTHER_TOKENS },
        );
        if is_alphabet {
            tokens.sort_unstable();
        }
        let row = |&input: &u32| {
            let seen = pairs
                .targets_of(input as usize)
                .iter()
                .copied()
                .zip(pairs.counts()[pairs.row(input as usize)].iter().copied());
            let further =
                highest(seen.filter(|(target, _)| !tokens.contains(target)), MOST_FURTHER_TARGETS);
            [&[NORMALIZER], &*tokens, &further]
                .concat()
                .into_iter()
                .map(move |target| [input, target])
        };
        Self { cells: tokens.iter().flat_map(row).collect(), frames: Vec::new() }
    }

    pub fn frame(&self, step: u64, loss: f64, predictor: &Predictor) -> Frame {
        let value = |&[input, target]: &[u32; 2]| match target {
            NORMALIZER => predictor.unscaled_log_normalizer(input) as f32,
            _ => predictor.log_probability(input, target) as f32,
        };
        Frame { step, loss, values: self.cells.iter().map(value).collect() }
    }

    /// Watches `training` at its start and after each step, and takes a snapshot if one is due.
    pub fn observe(&mut self, training: &TrainingLoop<BuiltInModel>, setup: &Setup) -> Result<()> {
        let step = training.steps_taken();
        let pairs = setup.pairs(Split::Train);
        let is_small = pairs.distinct() + pairs.vocab_size() <= SMALL_MODEL;
        let is_early = step <= if is_small { EARLY_STEPS } else { EARLY_STEPS_OF_A_LARGE_MODEL };
        let was_evaluated = training.history().latest().step == step;
        // Each frame is at least an eighth further along than the one before.
        let is_spaced = self.frames.last().is_none_or(|latest| 8 * step >= 9 * latest.step);
        let is_due = (is_early || was_evaluated) && is_spaced || step == setup.config.train.steps;

        if is_due && let Some(predictor) = training.predictor()? {
            if self.cells.is_empty() {
                *self = Self::new(pairs, setup.tokenizer.vocabulary().kind);
            }
            self.record(step, training.next_batch_loss()?, predictor);
        }
        Ok(())
    }

    /// Keeps a frame. Above `MOST_FRAMES`, it drops the frame whose neighbours differ least, so
    /// that frames stay dense where the loss falls.
    fn record(&mut self, step: u64, loss: f64, predictor: &Predictor) {
        self.frames.push(self.frame(step, loss, predictor));
        if self.frames.len() > MOST_FRAMES {
            // Distance mixes loss and time: all the steps so far weigh as much as one nat.
            let distance = |[before, _, after]: &[Frame; 3]| {
                (before.loss - after.loss).abs() + (after.step - before.step) as f64 / step as f64
            };
            let nearest = (1..)
                .zip(self.frames.array_windows().map(distance))
                .min_by(|a, b| a.1.total_cmp(&b.1));
            self.frames.remove(nearest.map_or(1, |(index, _)| index));
        }
    }
}

/// The `most` tokens with the highest counts, highest first.
fn highest(counts: impl Iterator<Item = (u32, u64)>, most: usize) -> Vec<u32> {
    let mut heap = std::collections::BinaryHeap::new();
    for (token, count) in counts {
        if heap.len() < most || heap.peek() > Some(&(Reverse(count), token)) {
            heap.push((Reverse(count), token));
        }
        if heap.len() > most {
            heap.pop();
        }
    }
    heap.into_sorted_vec().into_iter().map(|(_, token)| token).collect()
}
