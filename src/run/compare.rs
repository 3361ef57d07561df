//! Ranks runs by bits per byte, the one figure that means the same under every tokenizer.

use std::borrow::Borrow;
use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use serde::Serialize;

use super::saved::Run;
use crate::config::{KEYS, ModelConfig, STANDARD_INPUT, Settings, TokenizerKind};
use crate::corpus::{Listener, Source, Split};
use crate::error::{Error, Result};
use crate::language_model::{Evaluation, LanguageModel};
use crate::support::display::counted;
use crate::training_loop::Checkpoint;

/// One run's best checkpoint, on the shared text.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Entry {
    /// The run's folder.
    pub run: String,
    /// What its tokens are.
    pub tokenizer: TokenizerKind,
    /// Which tokenizer it is, if it is pretrained.
    pub tokenizer_source: Option<String>,
    /// V.
    pub vocab_size: usize,
    /// The shape of its model.
    pub model: ModelConfig,
    /// Its figures.
    #[serde(flatten)]
    pub evaluation: Evaluation,
    /// Its bits per byte minus those of the best run.
    pub difference: f64,
    /// The 95% interval of `difference`, from both runs' losses on the same groups of text.
    /// It is `None` if the two cut the text into different groups.
    pub difference_interval: Option<[f64; 2]>,
    /// Its value of each setting in which the runs differ.
    pub settings: BTreeMap<String, Option<toml::Value>>,
    /// The keys that were chosen for it, and not left to a tuned default.
    #[serde(skip)]
    pub(crate) chosen: BTreeSet<&'static str>,
    /// The keys that have an effect on it.
    #[serde(skip)]
    pub(crate) applying: BTreeSet<&'static str>,
    /// As `tokenizer`, but a tokenizer that came from another run has that run's kind.
    #[serde(skip)]
    pub(crate) token_kind: TokenizerKind,
    #[serde(skip)]
    pub(crate) model_name: String,
}

/// Ranks the runs at `paths`, best first, on their `split`, which must be the same text. Runs whose
/// bits per byte are not [complete](Evaluation::complete) come last.
pub fn compare(paths: &[PathBuf], split: Split) -> Result<Vec<Entry>> {
    let mut shared_text = None;
    ranked(paths.iter().map(Run::open), |run, model| {
        if !model.setup().has(split) {
            return Err(Error::Incomparable(format!(
                "{} has no {split} split: compare the runs on a split that they all have, or on \
                 other files",
                run.path().display()
            )));
        }
        let evaluation = model.evaluate(split)?;
        let own = &model.setup().dataset[split];
        let first = shared_text.get_or_insert_with(|| own.clone());
        if own.is_comparable(first) {
            return Ok(evaluation);
        }
        Err(Error::Incomparable(format!(
            "{} and {} do not hold out the same {split} text ({} and {}), so their losses cannot \
             be compared: train them with the same [data] settings, or compare them on other files",
            paths[0].display(),
            run.path().display(),
            counted(first.text.bytes, "byte"),
            counted(own.text.bytes, "byte"),
        )))
    })
}

/// Like [`compare`], on the text of `source`. Each run reads that text as it read its own corpus,
/// except for the keys that `reading` sets.
pub fn compare_on(
    paths: &[PathBuf],
    source: &Source,
    reading: &Settings,
    listener: Listener,
) -> Result<Vec<Entry>> {
    if source.paths().iter().any(|path| path == STANDARD_INPUT) {
        return Err(Error::input(
            "standard input".as_ref(),
            "each run must read the text anew, so save it to a file",
        ));
    }
    ranked(paths.iter().map(Run::open), |_, model| {
        model.evaluate_on(source.clone(), reading, listener)
    })
}

pub(crate) fn ranked(
    runs: impl Iterator<Item = Result<impl Borrow<Run>>>,
    mut evaluate: impl FnMut(&Run, &LanguageModel) -> Result<Evaluation>,
) -> Result<Vec<Entry>> {
    let mut entries = Vec::new();
    for run in runs {
        let run = run?;
        let run = run.borrow();
        let model = run.language_model(Checkpoint::Best)?;
        let evaluation = evaluate(run, &model)?;
        let config = run.config();
        entries.push(Entry {
            run: run.path().display().to_string(),
            tokenizer: config.tokenizer.kind,
            tokenizer_source: config.tokenizer.source.clone(),
            vocab_size: model.vocabulary().size,
            model: config.model.clone(),
            evaluation,
            difference: 0.0,
            difference_interval: None,
            settings: config.values().into_iter().map(|(key, value)| (key, Some(value))).collect(),
            chosen: run.setup().asked().keys().map(|key| key.name).collect(),
            applying: KEYS
                .iter()
                .filter(|key| key.applies_to(config))
                .map(|key| key.name)
                .collect(),
            token_kind: model.vocabulary().kind,
            model_name: config.model_name(),
        });
    }

    entries.sort_by(|Entry { evaluation: a, .. }, Entry { evaluation: b, .. }| {
        b.complete
            .cmp(&a.complete)
            .then(a.bits_per_byte.total_cmp(&b.bits_per_byte))
            .then(a.loss.total_cmp(&b.loss))
    });
    let Some(best) = entries.first().cloned() else { return Ok(entries) };
    let differs = |key: &String| {
        entries.iter().any(|entry| entry.settings.get(key) != best.settings.get(key))
    };
    let differing = BTreeSet::from_iter(KEYS.iter().map(|key| key.name.to_owned()).filter(differs));
    for entry in &mut entries {
        entry.settings = differing
            .iter()
            .map(|key| (key.clone(), entry.settings.remove(key).flatten()))
            .collect();
        entry.difference = entry.evaluation.bits_per_byte - best.evaluation.bits_per_byte;
        let residuals = entry.evaluation.bits_residuals.minus(&best.evaluation.bits_residuals);
        entry.difference_interval = residuals
            .and_then(|residuals| residuals.interval(entry.difference))
            .filter(|_| entry.evaluation.complete == best.evaluation.complete);
    }
    Ok(entries)
}
