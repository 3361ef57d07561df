//! A saved run: opening it, creating it, and loading its models.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use xxhash_rust::xxh3::Xxh3;

use super::checkpoint::{CheckpointHeader, Checkpoints};
use super::folder::Folder;
use super::record::Record;
use super::{config_file, folder};
use crate::config::{Config, Settings};
use crate::corpus::Split;
use crate::dataset::Dataset;
use crate::error::{Error, Result};
use crate::language_model::{Evaluation, LanguageModel};
use crate::run::snapshots::Snapshots;
use crate::setup::Setup;
use crate::support::display::hex;
use crate::support::run_files::{CONFIG, LAST, METRICS, TOKENIZER};
use crate::support::write;
use crate::tokenizer::Tokenizer;
use crate::training_loop::{Checkpoint, History, Metrics, is_better};

/// A saved run: its settings, tokenizer and pair counts. Checkpoints are read on demand.
pub struct Run {
    path: PathBuf,
    setup: Arc<Setup>,
    pub(crate) record: Record,
}

impl Run {
    /// Opens and verifies the run in the folder `path`. It may still be training.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Self::open_sharing(path.as_ref(), None)
    }

    /// Like [`Self::open`], but shares `tokenizer` if the run has the same one.
    pub(crate) fn open_sharing(path: &Path, tokenizer: Option<&Arc<Tokenizer>>) -> Result<Self> {
        let run = Self::open_unverified(path, tokenizer)?;
        run.checkpoints().verify()?;
        Ok(run)
    }

    /// Opens a run without a look at its checkpoints and metrics, for a resume that restores them.
    pub(crate) fn open_unverified(path: &Path, tokenizer: Option<&Arc<Tokenizer>>) -> Result<Self> {
        folder::expect_run(path)?;
        let (record, mut setup) = Record::load(path, tokenizer)?;
        let lines = config_file::read(&path.join(CONFIG), Some(&setup.config))?;
        if let Some(steps) = lines.get("train.steps").and_then(toml::Value::as_integer) {
            setup.config.train.steps = steps as u64;
        }
        setup.chosen = lines.into_keys().collect();
        Ok(Self { path: path.into(), setup: setup.into(), record })
    }

    /// Writes the files of a new run, except its checkpoints.
    pub(crate) fn create(path: &Path, settings: &Settings, setup: &Arc<Setup>) -> Result<Self> {
        // A large vocabulary's file is hashed as it is written, and is never whole in memory.
        let mut hasher = Xxh3::new();
        let tokenizer = write::stage(&path.join(TOKENIZER), |file| {
            setup.tokenizer.write_json(&mut Hashing { file, hasher: &mut hasher })
        })?;
        let record = Record::new(settings, setup, hex(hasher.digest128()));
        record.save(path, setup)?;
        tokenizer.commit()?;
        config_file::write(&path.join(CONFIG), &setup.config, &setup.chosen)?;
        Ok(Self { path: path.into(), setup: setup.clone(), record })
    }

    pub(crate) fn raise_steps(&mut self, steps: u64) -> Result<()> {
        let had_no_weights = self.config().only_counts();
        Arc::make_mut(&mut self.setup).config.train.steps = steps;
        // The weights are saved before the config that needs them.
        if had_no_weights {
            self.setup.check_trainable()?;
            let start = self.setup.training_loop()?.shared_state()?;
            self.checkpoints().save(&start, &Snapshots::default(), false)?;
        }
        // By default the evaluations depend on the steps, so the config must state them too.
        let stated = ["train.steps", "train.eval_every", "train.eval_early"];
        Arc::make_mut(&mut self.setup).chosen.extend(stated.map(String::from));
        config_file::write(&self.path.join(CONFIG), self.config(), &self.setup.chosen)
    }

    pub(crate) fn checkpoints(&self) -> Checkpoints<'_> {
        Checkpoints { folder: &self.path, identity: &self.record.identity, setup: &self.setup }
    }

    /// The model at `checkpoint`. If the run was saved between two evaluations, its last weights
    /// also compete to be the best.
    pub fn language_model(&self, checkpoint: Checkpoint) -> Result<LanguageModel> {
        let checkpoints = self.checkpoints();
        let history = self.saved_history()?;
        let last_header = CheckpointHeader::peek_last(&self.path);
        let evaluations = history.as_ref().map_or(&[][..], History::evaluations);
        let model_of = |weights| {
            let mut model = LanguageModel::new(&self.setup, weights, evaluations)?;
            model.is_resumable = last_header.is_some();
            model.diverged_at = last_header.as_ref().and_then(|last| last.diverged_at);
            Ok::<_, Error>(model)
        };
        let last = || model_of(checkpoints.read_weights(LAST)?);
        if checkpoint == Checkpoint::Last {
            return last();
        }
        let best = model_of(checkpoints.read_best()?)?;
        let config = &self.config().train;
        if last_header.as_ref().is_none_or(|last| config.evaluates(last.step)) {
            return Ok(best);
        }
        let last = last()?;
        Ok(if is_better(last.validation_loss(), best.validation_loss()) { last } else { best })
    }

    /// Whether the run in the folder `path` ended because training diverged. Resuming it would
    /// take the same steps again.
    pub(crate) fn has_diverged(path: &Path) -> bool {
        CheckpointHeader::peek_last(path).is_some_and(|last| last.diverged_at.is_some())
    }

    /// Scores one of its splits.
    pub fn evaluate(&self, checkpoint: Checkpoint, split: Split) -> Result<Evaluation> {
        self.language_model(checkpoint)?.evaluate(split)
    }

    /// Every evaluation up to the last save.
    pub fn history(&self) -> Result<History> {
        self.saved_history()?.ok_or_else(|| Error::damaged(&self.path.join(METRICS), "is missing"))
    }

    /// The points of its loss curves: its `evaluations`, and the last step if that had none.
    pub(crate) fn curve(&self, evaluations: &[Metrics]) -> Result<Vec<Metrics>> {
        let mut points = evaluations.to_vec();
        let last_step = CheckpointHeader::peek_last(&self.path).map(|last| last.step);
        if last_step > points.last().map(|latest| latest.step) {
            let last = self.language_model(Checkpoint::Last)?;
            points.push(Metrics {
                step: last.step(),
                train_loss: last.predictor.loss(self.setup.pairs(Split::Train)),
                validation_loss: last.validation_loss(),
            });
        }
        Ok(points)
    }

    /// A model may be shipped with neither of the two files that hold its history.
    fn saved_history(&self) -> Result<Option<History>> {
        // `metrics.jsonl` is faster to read, but it can be out of date until the run has ended.
        match self.checkpoints().read_metrics()? {
            Some(history) if history.ending(&self.config().train).is_some() => Ok(Some(history)),
            unfinished => Ok(self.checkpoints().read_history()?.or(unfinished)),
        }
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

    /// Its tokenizer.
    pub fn tokenizer(&self) -> &Tokenizer {
        &self.setup.tokenizer
    }

    /// Its splits' pair counts.
    pub fn dataset(&self) -> &Dataset {
        &self.setup.dataset
    }
}

impl LanguageModel {
    /// Saves the model in a new `folder`, as a run without a last checkpoint. Such a run can do
    /// everything but resume.
    pub fn save(&self, folder: impl AsRef<Path>) -> Result<()> {
        let mut folder = Folder::for_new_run(folder.as_ref())?;
        folder.clear()?;
        let run = Run::create(folder.path(), &self.setup.config.settings(), &self.setup)?;
        if let Some(history) = History::new(self.history().iter().copied()) {
            run.checkpoints().save_metrics(&history)?;
        }
        run.checkpoints().stage_best(self.step(), &self.weights)?.commit()
    }
}

/// Hashes what is written to `file`.
struct Hashing<'a> {
    file: &'a mut dyn Write,
    hasher: &'a mut Xxh3,
}

impl Write for Hashing<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file.write(bytes).inspect(|&length| self.hasher.update(&bytes[..length]))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}
