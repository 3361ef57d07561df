//! A run's folder: all that it takes to evaluate, sample and resume, without the corpus.
//!
//! `docs/files.md` describes each file. `last.safetensors` is the one that commits a save: it holds
//! the best weights and the metrics too, so `best.safetensors` and `metrics.jsonl` can be written
//! after it, and written again from it.

mod checkpoint;
mod config_file;
mod container;
mod evaluate;
mod folder;
mod history;
mod record;

use std::path::{Path, PathBuf};

pub(crate) use checkpoint::State;
pub(crate) use container::write_header;
pub(crate) use folder::{Folder, newest_run};
pub use history::{History, Metrics};
use record::Record;

use crate::config::{Config, Settings};
use crate::corpus::{Corpus, CorpusFile, Split};
use crate::dataset::Dataset;
use crate::error::Result;
use crate::model::Predictor;
use crate::run_files::{CONFIG, COUNTS, FILES, REPORT, TOKENIZER};
use crate::tokenizer::Tokenizer;
use crate::write;

/// The version of the run folder's format that this release writes.
pub const FORMAT: u64 = 1;

/// Which of a run's two sets of weights.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Checkpoint {
    /// Those with the lowest validation loss.
    Best,
    /// The latest.
    Last,
}

/// A run: its settings, tokenizer and pair counts, and the way to its checkpoints.
pub struct Run {
    path: PathBuf,
    config: Config,
    tokenizer: Tokenizer,
    dataset: Dataset,
    record: Record,
}

impl Run {
    /// Opens and verifies the run in the folder `path`. It may still be training.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        folder::expect_run(path)?;
        let (record, dataset) = Record::read(&path.join(COUNTS))?;
        let config = config_file::read(&path.join(CONFIG), &record)?;
        let tokenizer = record.read_tokenizer(&path.join(TOKENIZER))?;
        Ok(Self { path: path.to_owned(), config, tokenizer, dataset, record })
    }

    /// Writes the files of a new run, but for its checkpoints.
    pub(crate) fn create(
        folder: &mut Folder,
        settings: &Settings,
        config: Config,
        corpus: &Corpus,
        tokenizer: Tokenizer,
        dataset: Dataset,
    ) -> Result<Self> {
        folder.clear()?;
        let (path, record) =
            (folder.path(), Record::new(settings, &config, corpus, &tokenizer, &dataset));
        record.write(&path.join(COUNTS), &dataset)?;
        write::replace(&path.join(TOKENIZER), |file| file.write_all(tokenizer.json().as_bytes()))?;
        config_file::write(&path.join(CONFIG), &config)?;
        Ok(Self { path: path.to_owned(), config, tokenizer, dataset, record })
    }

    /// Makes the run longer.
    pub(crate) fn raise_steps(&mut self, steps: u64) -> Result<()> {
        self.config.train.steps = steps;
        config_file::write(&self.path.join(CONFIG), &self.config)
    }

    /// Its folder.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Whether `path` is one of the files that make up the run.
    pub fn owns(&self, path: &Path) -> bool {
        path.canonicalize().is_ok_and(|path| {
            FILES
                .iter()
                .any(|file| self.path.join(file).canonicalize().is_ok_and(|own| own == path))
        })
    }

    /// Where its report goes by default.
    pub fn report_path(&self) -> PathBuf {
        self.path.join(REPORT)
    }

    /// Its settings.
    pub fn config(&self) -> &Config {
        &self.config
    }

    /// Its tokenizer.
    pub fn tokenizer(&self) -> &Tokenizer {
        &self.tokenizer
    }

    /// Its splits' pair counts.
    pub fn dataset(&self) -> &Dataset {
        &self.dataset
    }

    /// The files that `data.files`, `data.validation_files` and `data.test_files` came to.
    pub fn corpus_files(&self) -> &[Vec<CorpusFile>; 3] {
        &self.record.files
    }

    /// How many null or empty records the corpus had.
    pub fn skipped_records(&self) -> u64 {
        self.record.skipped_records
    }

    /// The settings that it was started with, as they were asked for.
    pub(crate) fn original_settings(&self) -> &Settings {
        &self.record.settings
    }

    /// A checkpoint's step, and its model.
    pub fn predictor(&self, checkpoint: Checkpoint) -> Result<(u64, Predictor)> {
        let (step, weights) = self.read_weights(checkpoint)?;
        Ok((step, Predictor::new(&weights, &self.dataset[Split::Train].pairs)?))
    }

    /// Every evaluation up to the last save.
    pub fn history(&self) -> Result<History> {
        Ok(self.read_state()?.history)
    }
}
