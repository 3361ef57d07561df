//! A run's folder: all that it takes to evaluate, sample and resume, without the corpus.
//!
//! `docs/files.md` describes each file. `last.safetensors` is the one that commits a save: it holds
//! the best weights and the metrics too, so `best.safetensors` and `metrics.jsonl` can be written
//! after it, and written again from it.

mod checkpoint;
mod config_file;
mod container;
mod counts;
mod folder;
mod packed;
mod record;
mod resume;
mod training;

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

pub(crate) use container::write_header;
use folder::Folder;
use record::Record;
pub use training::{Outcome, train, train_on};

use crate::config::{Config, Settings};
use crate::corpus::Split;
use crate::dataset::Dataset;
use crate::error::Result;
use crate::language_model::{Evaluation, LanguageModel, Sampler, Sampling};
use crate::model::Model;
use crate::run_files::{CONFIG, COUNTS, TOKENIZER};
use crate::tokenizer::Tokenizer;
use crate::train::{Checkpoint, History, Setup};
use crate::write;

/// A saved run: its settings, tokenizer and pair counts, and the way to its checkpoints.
pub struct Run {
    path: PathBuf,
    setup: Arc<Setup>,
    record: Record,
    model: OnceLock<Box<dyn Model>>,
}

impl Run {
    /// Opens and verifies the run in the folder `path`. It may still be training.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        folder::expect_run(path)?;
        let (record, dataset) = Record::read(&path.join(COUNTS))?;
        let config = config_file::read(&path.join(CONFIG), &record)?;
        let tokenizer = Arc::new(record.read_tokenizer(&path.join(TOKENIZER))?);
        let setup = Arc::new(Setup { config, tokenizer, dataset, provenance: record.provenance() });
        Ok(Self { path: path.to_owned(), setup, record, model: OnceLock::new() })
    }

    /// Writes the files of a new run, but for its checkpoints.
    fn create(folder: &mut Folder, settings: &Settings, setup: Setup) -> Result<Self> {
        folder.clear()?;
        let (path, record) = (folder.path(), Record::new(&settings.written, &setup));
        record.write(&path.join(COUNTS), &setup.dataset)?;
        let tokenizer = setup.tokenizer.json();
        write::replace(&path.join(TOKENIZER), |file| file.write_all(tokenizer.as_bytes()))?;
        config_file::write(&path.join(CONFIG), &setup.config, settings)?;
        Ok(Self { path: path.to_owned(), setup: Arc::new(setup), record, model: OnceLock::new() })
    }

    /// The model at `checkpoint`. Until the run has finished, its best is the better of the best
    /// that it has evaluated and its last.
    pub fn language_model(&self, checkpoint: Checkpoint) -> Result<LanguageModel> {
        let load = |checkpoint| {
            let (step, weights) = self.read_weights(checkpoint)?;
            LanguageModel::new(&self.setup, self.model(), step, weights)
        };
        let stored = load(checkpoint)?;
        if checkpoint == Checkpoint::Last || !self.is_between_evaluations() {
            return Ok(stored);
        }
        let last = load(Checkpoint::Last)?;
        Ok(if last.validation_loss() < stored.validation_loss() { last } else { stored })
    }

    fn model(&self) -> &dyn Model {
        // Made outside the cell: while it waits, rayon may run another caller on this thread.
        if self.model.get().is_none() {
            _ = self.model.set(self.setup.model());
        }
        &**self.model.wait()
    }

    /// Scores one of its splits.
    pub fn evaluate(&self, checkpoint: Checkpoint, split: Split) -> Result<Evaluation> {
        self.language_model(checkpoint)?.evaluate(split)
    }

    /// Every evaluation up to the last save.
    pub fn history(&self) -> Result<History> {
        Ok(self.read_state()?.history)
    }

    /// Its folder.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// What it is trained on, and how.
    pub fn setup(&self) -> &Arc<Setup> {
        &self.setup
    }

    /// Its settings.
    pub fn config(&self) -> &Config {
        &self.setup.config
    }

    /// Its settings, without the defaults that follow from other settings.
    pub(crate) fn chosen_settings(&self) -> Result<Settings> {
        Settings::load(self.path.join(CONFIG))
    }

    /// Its tokenizer.
    pub fn tokenizer(&self) -> &Tokenizer {
        &self.setup.tokenizer
    }

    /// Its splits' pair counts.
    pub fn dataset(&self) -> &Dataset {
        &self.setup.dataset
    }
}

impl Sampler {
    /// A sampler for one checkpoint of a saved run.
    pub fn new(run: &Run, checkpoint: Checkpoint, sampling: Sampling) -> Result<Self> {
        run.language_model(checkpoint)?.sampler(sampling)
    }
}

#[cfg(test)]
mod tests;
