//! Turns a run of format 1, 2 or 3 into one of the current format. Other files look at a format
//! number only to refuse a newer one.
//!
//! Two old features survive a migration, because a run that is saved again or added to keeps them:
//! `model.rank`, whose model is in `model/rank.rs`, and `Omission::NotCounted`.

use std::path::Path;

use serde_json::json;

use super::saved::Run;
use super::snapshots::Snapshots;
use crate::config::{Config, OptimizerKind, Values};
use crate::corpus::{Provenance, Split};
use crate::dataset::Dataset;
use crate::error::Result;
use crate::model::RowMap;
use crate::model::weights::{BAND_BIASES, UNSEEN_INPUT_FACTORS, UNSEEN_TARGET_FACTORS};
use crate::support::container::Container;
use crate::support::display::checksum;
use crate::tokenizer::{Omission, Tokenizer};
use crate::training_loop::State;

/// Formats 1 and 2 kept the provenance and the settings in the header of `counts.safetensors`. This
/// moves them to the tensor `origins`, and gives the run its name.
pub(super) fn record(file: &mut Container) -> Result<()> {
    if file.format >= 3 {
        return Ok(());
    }
    let written = |part: &str| {
        serde_json::from_value::<Values>(file.body[part]["written"].clone())
            .map_err(|_| file.misfit("origins"))
    };
    let settings = todays_keys(written("resolved")?, file.format);
    let config_lines = todays_keys(written("settings")?, 2);
    let source = &file.body["settings"]["source"];
    let name = match source["File"].as_str().or(source["Preset"].as_str()) {
        Some(config) => Path::new(config).file_stem().map(|stem| stem.display().to_string()),
        None => Config::from_values(&with_recipe(settings.clone(), file.format))
            .and_then(|config| config.settings().run_name()),
    };
    let mut provenance = json!({
        "left_out": [],
        "replaced_surrogates": 0,
        "copies": 0,
        "has_uncounted_copies": false
    });
    for (key, value) in file.body.as_object().into_iter().flatten() {
        provenance[key] = value.clone();
    }
    let origins =
        json!({ "provenance": provenance, "config_lines": config_lines, "settings": settings });
    file.put("origins", &[], origins.to_string().into_bytes());
    file.body["name"] = name.into();
    Ok(())
}

/// Migrates the [`record`], and gives each split the tensors that it lacks.
pub(super) fn counts(file: &mut Container) -> Result<()> {
    record(file)?;
    for split in Split::ALL {
        let name = |part: &str| format!("{split}.{part}");
        if file.format == 1 {
            file.body["texts"][split as usize]["omission"] = json!(Omission::NotCounted);
            file.put::<i64>(&name("extras"), &[3], Vec::new());
            file.put::<f64>(&name("groups"), &[4], Vec::new());
            file.put::<u32>(&name("group_pairs"), &[3], Vec::new());
            file.put::<i64>(&name("group_extras"), &[3], Vec::new());
            file.put::<f64>(&name("group_shares"), &[], Vec::new());
        } else if file.format == 2 {
            // One share stood for all the groups.
            let groups = file.get::<f64>(&name("groups"), &[4])?.len() / 4;
            let shares = file.get::<f64>(&name("grouped_share"), &[])?.repeat(groups);
            file.put(&name("group_shares"), &[], shares);
        }
    }
    Ok(())
}

/// Works out what a `provenance` from before format 4 did not store, as far as it shows.
pub(super) fn provenance(mut provenance: Provenance, format: u64) -> Provenance {
    if format < 4 {
        provenance.is_from_runs = provenance.has_uncounted_copies;
        let of_no_bytes = checksum("");
        for file in provenance.files.iter_mut().flatten() {
            file.is_empty = file.fingerprint == of_no_bytes;
        }
    }
    provenance
}

/// Adds to a run's stored `settings` those that came with format 4, with the values that keep its
/// training as it was.
pub(super) fn with_recipe(mut settings: Values, format: u64) -> Values {
    if format < 4 {
        let is_newton = settings.get("train.optimizer") == Some(&"newton".into());
        for (key, with_newton, otherwise) in [
            ("train.discount_smoothing", 0.7, 1.0),
            ("train.projection_penalty_scale", 58.0, 34.0),
            ("train.unseen_weight", 1.4, 1.0),
        ] {
            settings.insert(key.into(), if is_newton { with_newton } else { otherwise }.into());
        }
        settings.insert("train.damping".into(), 1.0.into());
        settings.insert("train.eval_early".into(), 0.into());
        for key in ["train.unseen_learning_rate", "train.unseen_margin", "train.class_smoothing"] {
            settings.insert(key.into(), 0.0.into());
        }
    }
    settings
}

/// Gives a checkpoint from before format 4 the tensors of the unseen tokens, which were all zero.
/// Such a run has one band.
pub(super) fn checkpoint(file: &mut Container, config: &Config) {
    let classes = config.model.classes;
    if file.format >= 4 || classes == 0 {
        return;
    }
    let running_means = if config.train.optimizer == OptimizerKind::Sgd { 1 } else { 2 };
    for (name, size) in
        [(UNSEEN_INPUT_FACTORS, classes), (UNSEEN_TARGET_FACTORS, classes), (BAND_BIASES, 1)]
    {
        file.put(name, &[], vec![0_f32; size]);
        file.put(&format!("best.{name}"), &[], vec![0_f32; size]);
        file.put(&format!("optimizer.{name}"), &[size], vec![0_f32; running_means * size]);
    }
}

/// The row map of a run of format 1 or 2, which stored none. With classes, each token that training
/// saw had a row to itself.
pub(super) fn rows(
    file: &Container,
    config: &Config,
    dataset: &Dataset,
    tokenizer: &Tokenizer,
) -> Option<RowMap> {
    let pairs = &dataset[Split::Train].pairs;
    let vocab_size = pairs.vocab_size();
    (file.format < 3).then(|| match config.model.classes {
        0 => RowMap::single(vocab_size),
        _ => RowMap::new(pairs, &|id| tokenizer.token_string(id), vocab_size, vocab_size),
    })
}

/// The lines of a `config.toml` in the current format: without its tuned and its retired values.
pub(super) fn config_lines(mut lines: Values, format: u64) -> Values {
    if format >= 3 {
        return lines;
    }
    // Format 2 repeated each tuned value under `[tuned]`. Format 1 did not mark them, so all of its
    // values are kept.
    for (key, tuned) in lines.clone() {
        if let Some(setting) = key.strip_prefix("tuned.") {
            lines.retain(|own, value| *own != key && (own != setting || *value != tuned));
        }
    }
    let mut lines = todays_keys(lines, format);
    if format == 1 {
        lines.entry("data.format".into()).or_insert("auto".into());
    }
    if format == 1 && !lines.contains_key("model.rank") {
        lines.retain(|key, _| !key.starts_with("train.factor_"));
    }
    lines
}

fn todays_keys(mut values: Values, format: u64) -> Values {
    values.retain(|key, value| key != "data.rules" && (key != "model.rank" || *value != 0.into()));
    if format == 1 {
        values.insert("model.classes".into(), 0.into());
    }
    values
}

/// When a run of format 1 diverged, it saved a best checkpoint that its last had not reached. This
/// takes the steps between them again, and saves the result as the last checkpoint.
pub(crate) fn catch_up(
    run: &Run,
    state: State,
    snapshots: &mut Snapshots,
    best_step: Option<u64>,
) -> Result<State> {
    let Some(best_step) = best_step.filter(|&best_step| best_step > state.step) else {
        return Ok(state);
    };
    let mut training = run.setup().training_loop()?;
    training.restore(state)?;
    while training.steps_taken() < best_step {
        training.step()?;
        snapshots.observe(&training, run.setup())?;
    }
    let state = training.state()?;
    run.checkpoints().save(&state, snapshots, false)?;
    Ok(state)
}
