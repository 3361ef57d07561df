//! A run's snapshots, as the frames that the page plays through, and its heat map.

use std::collections::BTreeMap;

use minijinja::{Value, context};
use serde::Serialize;

use super::tokens::Mentions;
use crate::config::BatchSize;
use crate::language_model::LanguageModel;
use crate::run::snapshots::{NORMALIZER, Snapshots};
use crate::support::display::{fixed, grouped};
use crate::training_loop::Metrics;

/// Log-probabilities are stored as integers to save space, with one digit more than the page shows.
const PARTS_IN_A_NAT: f32 = 10_000.0;
/// These take about 750 KB. A film with more keeps fewer frames.
const MOST_VALUES: usize = 110_000;

/// The type `Film` of `scripts/numbers.js`.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Film {
    /// The inputs that have a row. They are the first targets of each row too.
    tokens: Vec<u32>,
    /// Each row's targets after those.
    further_targets: Vec<Vec<u32>>,
    parts_in_a_nat: f32,
    frames: Vec<FilmFrame>,
    best_frame: usize,
}

#[derive(Serialize)]
struct FilmFrame {
    step: u64,
    /// The step and its losses, in words.
    caption: String,
    /// Row after row: -ln of its normalizer, then each target's -ln p.
    values: Vec<i32>,
}

impl Film {
    /// `model` is the best checkpoint, and `curve` has the run's evaluations.
    pub fn new(model: &LanguageModel, mut snapshots: Snapshots, curve: &[Metrics]) -> Self {
        if snapshots.cells.is_empty() {
            snapshots = Snapshots::new(model.predictor.training_pairs(), model.vocabulary().kind);
        }
        let best = snapshots.frame(model.step(), f64::NAN, &model.predictor);
        let room = MOST_VALUES / snapshots.cells.len();
        let stride = snapshots.frames.len().div_ceil(room.saturating_sub(2).max(1)).max(1);
        let kept = snapshots.frames.iter().step_by(stride).chain(snapshots.frames.last());
        let mut by_step = BTreeMap::from_iter(kept.map(|frame| (frame.step, frame)));
        by_step.entry(best.step).or_insert(&best);

        let in_parts = |value: &f32| (-value * PARTS_IN_A_NAT).round() as i32;
        let frames = Vec::from_iter(by_step.values().map(|frame| FilmFrame {
            step: frame.step,
            caption: caption(model, frame.step, frame.loss, curve),
            values: frame.values.iter().map(in_parts).collect(),
        }));
        let rows =
            Vec::from_iter(snapshots.cells.split(|&[_, target]| target == NORMALIZER).skip(1));
        let further = |row: &&[[u32; 2]]| row[rows.len()..].iter().map(|cell| cell[1]).collect();
        Self {
            tokens: rows.iter().map(|row| row[0][0]).collect(),
            further_targets: rows.iter().map(further).collect(),
            parts_in_a_nat: PARTS_IN_A_NAT,
            best_frame: frames.iter().position(|frame| frame.step == best.step).unwrap_or(0),
            frames,
        }
    }

    /// The heat map of the best checkpoint, which the page shows without scripts too.
    pub fn heat_map(&self, mentions: &Mentions) -> Value {
        let model = mentions.model;
        // Shade by the square root of the probability, so that small ones show too.
        let shade = |input, target| (model.predictor.log_probability(input, target) / 2.0).exp();
        let row = |&input: &u32| Vec::from_iter(self.tokens.iter().map(|&to| shade(input, to)));
        context! {
            is_whole => self.tokens.len() == model.vocabulary().size,
            tokens => Vec::from_iter(self.tokens.iter().map(|&id| mentions.token(id))),
            rows => Vec::from_iter(self.tokens.iter().map(row)),
        }
    }
}

/// The losses of `step`. If it was not evaluated, only the loss on its batch is known.
fn caption(model: &LanguageModel, step: u64, batch_loss: f64, curve: &[Metrics]) -> String {
    let is_full_batch = model.setup().config.train.batch_size == BatchSize::Full;
    let losses = match curve.iter().find(|metrics| metrics.step == step) {
        Some(metrics) => {
            vec![("training", metrics.train_loss), ("validation", metrics.validation_loss)]
        }
        None if is_full_batch => vec![("training", batch_loss)],
        None => vec![("batch", batch_loss)],
    };
    let mut caption = format!("step {}", grouped(step));
    if step == model.step() {
        caption += " (best)";
    }
    for (name, loss) in losses.into_iter().filter(|(_, loss)| !loss.is_nan()) {
        caption += &format!(", {name} loss {}", fixed(loss));
    }
    caption
}
