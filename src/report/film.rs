//! A run's snapshots, as the numbers that `player.js` looks up.

use std::collections::BTreeMap;

use minijinja::{Value, context};
use serde_json::json;

use crate::config::TokenizerKind;
use crate::language_model::LanguageModel;
use crate::run::snapshots::{Frame, NORMALIZER, Snapshots};

/// Log-probabilities are stored as integers to save space, with one digit more than the page shows.
const PARTS_IN_A_NAT: f32 = 10_000.0;
const LONGEST_LABEL: usize = 40;

/// The data for `player.js`, as JSON that is safe inside a `<script>`, and a static heat map of
/// `model` for browsers without scripts.
pub(super) fn film(model: &LanguageModel, mut snapshots: Snapshots) -> (String, Value) {
    let pairs = model.predictor.training_pairs();
    let vocabulary = model.vocabulary();
    if snapshots.cells.is_empty() {
        snapshots = Snapshots::new(pairs, vocabulary.kind);
    }
    // Every run begins with equal logits, and the page's figures are those of the best checkpoint.
    let log_size = (vocabulary.size as f32).ln();
    let uniform = snapshots
        .cells
        .iter()
        .map(|&[_, target]| if target == NORMALIZER { log_size } else { -log_size });
    let mut frames = BTreeMap::from([(0, uniform.collect())]);
    let best = snapshots.frame(model.step(), 0.0, &model.predictor);
    frames.extend(
        snapshots
            .frames
            .iter()
            .chain([&best])
            .map(|Frame { step, values, .. }| (*step, values.clone())),
    );

    let label =
        |id: u32| String::from_iter(model.tokenizer().label(id).chars().take(LONGEST_LABEL));
    let rows = Vec::from_iter(snapshots.cells.chunk_by(|a, b| a[0] == b[0]));
    let row = |cells: &&[[u32; 2]]| {
        let input = cells[0][0];
        let targets = Vec::from_iter(cells[1..].iter().map(|&[_, target]| target));
        let counts = Vec::from_iter(targets.iter().map(|&target| pairs.count(input, target)));
        json!({ "id": input, "counts": counts, "targets": targets })
    };
    let ids = snapshots.cells.iter().map(|&[_, target]| target).filter(|&id| id != NORMALIZER);
    let ids = std::collections::BTreeSet::from_iter(ids);
    let characters = ids.iter().map(|&id| (model.tokenizer().token_string(id), id));
    let is_char = vocabulary.kind == TokenizerKind::Char;
    let in_parts = |values: &[f32]| {
        Vec::from_iter(values.iter().map(|value| (-value * PARTS_IN_A_NAT).round() as i32))
    };
    let data = json!({
        "vocabulary": vocabulary,
        "verbatim": model.setup().config.data.verbatim,
        "labels": BTreeMap::from_iter(ids.iter().map(|&id| (id, label(id)))),
        "characters": is_char.then(|| BTreeMap::from_iter(characters)),
        "rows": Vec::from_iter(rows.iter().map(row)),
        "bestStep": model.step(),
        "partsInANat": PARTS_IN_A_NAT,
        "steps": Vec::from_iter(frames.keys()),
        "frames": Vec::from_iter(frames.values().map(|values| in_parts(values))),
    });

    // Shade by the square root of the probability, so that small ones show too.
    let shade =
        |&[input, target]: &[u32; 2]| (model.predictor.log_probability(input, target) / 2.0).exp();
    let shades = |cells: &&[[u32; 2]]| Vec::from_iter(cells[1..=rows.len()].iter().map(shade));
    let heat_map = context! {
        is_whole => rows.len() == vocabulary.size,
        is_typable => is_char,
        labels => Vec::from_iter(rows.iter().map(|cells| label(cells[0][0]))),
        rows => Vec::from_iter(rows.iter().map(shades)),
    };
    (data.to_string().replace('<', "\\u003c"), heat_map)
}
