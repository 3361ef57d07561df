//! A run's folder: all that it takes to evaluate, sample and resume, without the corpus.
//!
//! `docs/files.md` describes each file. `last.safetensors` is the one that commits a save: it holds
//! the best weights and the metrics too, so `best.safetensors` and `metrics.jsonl` can be written
//! after it, and written again from it.

mod checkpoint;
mod config_file;
mod container;
mod folder;
mod history;
mod record;

use std::path::{Path, PathBuf};

pub(crate) use checkpoint::State;
pub(crate) use container::write_header;
pub(crate) use folder::{Folder, newest_run};
pub use history::{History, Metrics};
use record::Record;

use crate::config::{Config, DataConfig, Settings};
use crate::corpus::{Corpus, CorpusFile, Listener, Split};
use crate::dataset::{self, CountedText, Dataset};
use crate::error::{Error, Result};
use crate::eval::Evaluation;
use crate::model::Predictor;
use crate::tokenizer::Tokenizer;
use crate::write;

/// The version of the run folder's format that this release writes.
pub const FORMAT: u64 = 1;

const CONFIG: &str = "config.toml";
const TOKENIZER: &str = "tokenizer.json";
const COUNTS: &str = "counts.safetensors";
const METRICS: &str = "metrics.jsonl";
const BEST: &str = "best.safetensors";
const LAST: &str = "last.safetensors";
const FILES: [&str; 6] = [LAST, BEST, METRICS, CONFIG, COUNTS, TOKENIZER];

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
        folder: &Folder,
        settings: &Settings,
        config: Config,
        corpus: &Corpus,
        tokenizer: Tokenizer,
        dataset: Dataset,
    ) -> Result<Self> {
        let (path, record) =
            (folder.path(), Record::new(settings, &config, corpus, &tokenizer, &dataset));
        write::replace(&path.join(TOKENIZER), |file| file.write_all(tokenizer.json().as_bytes()))?;
        record.write(&path.join(COUNTS), &dataset)?;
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

    /// How to read more text for this run: as its corpus was read, but for what `overrides` sets.
    pub fn reading_config(&self, overrides: &Settings) -> Result<DataConfig> {
        const KEYS: [&str; 4] = ["data.encoding", "data.field", "data.document", "data.verbatim"];
        let data = overrides
            .applied_to(&Settings::from(&self.config), &Settings::default())
            .resolve()?
            .data;
        match overrides.overridden_keys().find(|key| !KEYS.contains(key)) {
            Some(key) => Err(Error::Setting(format!(
                "{key} cannot be set for a trained run; these can: {}",
                KEYS.join(", ")
            ))),
            None => Ok(data),
        }
    }

    /// Scores one of its splits.
    pub fn evaluate(&self, checkpoint: Checkpoint, split: Split) -> Result<Evaluation> {
        let remedy = || {
            format!(
                "{} has no pairs in its {split} split: use --split validation",
                self.path.display()
            )
        };
        self.evaluate_counts(checkpoint, &self.dataset[split], remedy)
    }

    /// Scores all the text of `files`.
    pub fn evaluate_files(
        &self,
        checkpoint: Checkpoint,
        files: &[PathBuf],
        data: &DataConfig,
        listener: Listener,
    ) -> Result<Evaluation> {
        let mut corpus = Corpus::held_out(files, data, listener)?;
        corpus.limit_words(self.config.tokenizer.kind);
        let counted = dataset::count(&corpus, &self.tokenizer)?;
        if let skipped @ 1.. = corpus.skipped_records() {
            corpus.notify(&format!(
                "skipped {}",
                crate::display::counted(skipped, "null or empty record")
            ))?;
        }
        let names =
            || files.iter().map(|file| file.display().to_string()).collect::<Vec<_>>().join(", ");
        self.evaluate_counts(checkpoint, &counted[Split::Test], || {
            format!("{} has no pairs to score: it takes two tokens to make one", names())
        })
    }

    fn evaluate_counts(
        &self,
        checkpoint: Checkpoint,
        scored: &CountedText,
        if_empty: impl FnOnce() -> String,
    ) -> Result<Evaluation> {
        if scored.pairs.total() == 0 {
            return Err(Error::Refused(if_empty()));
        }
        let (step, predictor) = self.predictor(checkpoint)?;
        Ok(Evaluation::new(&predictor, step, scored, self.tokenizer.vocabulary()))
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
