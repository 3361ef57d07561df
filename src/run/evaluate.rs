//! Scoring a run's checkpoint on one of its splits, or on other files.

use std::path::PathBuf;

use super::{Checkpoint, Run};
use crate::config::{DataConfig, Settings};
use crate::corpus::{Corpus, Listener, Split};
use crate::dataset::{self, CountedText};
use crate::display::{counted, listed};
use crate::error::{Error, Result};
use crate::eval::Evaluation;

impl Run {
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
        let dataset = dataset::count(&corpus, &self.tokenizer)?;
        if let skipped @ 1.. = corpus.skipped_records() {
            corpus.notify(&format!("skipped {}", counted(skipped, "null or empty record")))?;
        }
        self.evaluate_counts(checkpoint, &dataset[Split::Test], || {
            format!("{} has no pairs to score: it takes two tokens to make one", listed(files))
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
}
