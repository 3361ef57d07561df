//! A few small pictures of the model as it learns, for the report to move through.

use std::cmp::Reverse;
use std::sync::Arc;

use crate::config::TokenizerKind;
use crate::dataset::PairCounts;
use crate::model::Predictor;

/// Enough for all the characters of most alphabets. Longer tokens are many more, and a map of them
/// is of less use.
const MOST_CHARACTERS: usize = 96;
const MOST_OTHER_TOKENS: usize = 40;
/// A row also keeps its commonest targets that are not among those tokens.
const MOST_FURTHER_TARGETS: usize = 10;
/// With the sizes above, the report stays under 2 MB.
const MOST_FRAMES: usize = 20;

/// As the target of a cell, this stands for ln of the row's normalizer.
pub(crate) const NORMALIZER: u32 = u32::MAX;

/// ln p of the same pairs at several steps.
#[derive(Clone, Default)]
pub(crate) struct Snapshots {
    /// Inputs and targets, row by row. A row starts with its [`NORMALIZER`], and then has each token that has a row.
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
    /// For the commonest tokens of the training `pairs`.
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

    /// Whether `step` is far enough from the latest frame to be worth one.
    pub fn has_room_at(&self, step: u64) -> bool {
        self.frames.last().is_none_or(|latest| 8 * (step - latest.step) >= latest.step)
    }

    /// Keeps a frame. Past the bound, the one goes whose neighbours are most alike, so that they stay
    /// dense where the loss falls.
    pub fn record(&mut self, step: u64, loss: f64, predictor: &Predictor) {
        self.frames.push(self.frame(step, loss, predictor));
        if self.frames.len() > MOST_FRAMES {
            // A whole run counts as much as a fall of one nat.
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
