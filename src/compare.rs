//! Ranks runs by bits per byte, the one figure that means the same under every tokenizer.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use serde::Serialize;

use crate::config::{ModelConfig, Settings, TokenizerKind};
use crate::corpus::Split;
use crate::display::counted;
use crate::error::{Error, Result};
use crate::language_model::Evaluation;
use crate::run::Run;
use crate::train::Checkpoint;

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
    /// Its bits per byte, less those of the first run.
    pub difference: f64,
    /// The 95% interval of that, from both runs' costs on the same groups of text.
    pub difference_interval: Option<[f64; 2]>,
    /// Its value of each setting in which the runs differ.
    pub settings: BTreeMap<&'static str, Option<toml::Value>>,
    /// The settings that were chosen for it, and are not defaults that follow from other settings.
    #[serde(skip)]
    pub(crate) chosen: Vec<&'static str>,
}

/// The runs at `paths`, best first. Those whose figure is not complete come after all the others.
pub fn compare(paths: &[PathBuf], split: Split) -> Result<Vec<Entry>> {
    let (mut entries, mut configs, mut shared_text) = (Vec::new(), Vec::new(), None);
    for path in paths {
        let run = Run::open(path)?;
        let evaluation = run.evaluate(Checkpoint::Best, split)?;
        let (text, config) = (&run.dataset()[split].text, run.config());
        let first = shared_text.get_or_insert_with(|| text.clone());
        if text.fingerprint.is_none() || text.fingerprint != first.fingerprint {
            return Err(Error::Incomparable(format!(
                "{} and {} do not hold out the same {split} text ({} and {}), so their losses \
                 cannot be compared: train them with the same [data] settings, or evaluate each \
                 on one file",
                paths[0].display(),
                path.display(),
                counted(first.bytes, "byte"),
                counted(text.bytes, "byte"),
            )));
        }
        let is_pretrained = config.tokenizer.kind == TokenizerKind::Pretrained;
        entries.push(Entry {
            run: path.display().to_string(),
            tokenizer: config.tokenizer.kind,
            tokenizer_source: config.tokenizer.source.clone().filter(|_| is_pretrained),
            vocab_size: run.tokenizer().vocabulary().size,
            model: config.model.clone(),
            evaluation,
            difference: 0.0,
            difference_interval: None,
            settings: BTreeMap::new(),
            chosen: run.chosen_settings()?.keys().collect(),
        });
        configs.push(config.clone());
    }

    let differing =
        BTreeSet::from_iter(configs.iter().flat_map(|config| config.differing_keys(&configs[0])));
    for (entry, settings) in entries.iter_mut().zip(configs.iter().map(Settings::from)) {
        entry.settings = differing.iter().map(|&key| (key, settings.value(key))).collect();
    }
    entries.sort_by(|Entry { evaluation: a, .. }, Entry { evaluation: b, .. }| {
        b.complete.cmp(&a.complete).then(a.bits_per_byte.total_cmp(&b.bits_per_byte))
    });
    let Some(best) = entries.first().map(|best| best.evaluation.clone()) else {
        return Ok(entries);
    };
    for Entry { evaluation, difference, difference_interval, .. } in &mut entries {
        *difference = evaluation.bits_per_byte - best.bits_per_byte;
        let interval = evaluation.bits_spread.minus(&best.bits_spread).interval(*difference);
        *difference_interval = interval.filter(|_| evaluation.complete == best.complete);
    }
    Ok(entries)
}
