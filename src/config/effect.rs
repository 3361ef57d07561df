//! When each setting applies, and what the user is told about one that has no effect.

use super::choices::Format::{Auto, Csv, Jsonl, Parquet, Text, Tsv};
use super::choices::TokenizerKind::{Bpe, Ids, Pretrained, Word};
use super::choices::*;
use super::{Config, DataConfig, Key, Settings, Stage};
use crate::error::{Result, Warning};

/// When a setting has an effect. The words complete the message "it is for ...", and the function
/// tests for that case.
#[derive(Clone, Copy)]
pub(super) enum Applies {
    /// It depends on the other settings.
    ToRuns(&'static str, fn(&Config) -> bool),
    /// It depends on the files that are read.
    ToFiles(&'static str, fn(&FileKinds, &DataConfig) -> bool),
}

use Applies::{ToFiles, ToRuns};

/// The facts about a corpus's files that decide which `[data]` settings apply.
#[derive(Default)]
pub(crate) struct FileKinds {
    /// The format of each file. Documents in memory have `Auto`.
    pub formats: Vec<Format>,
    /// Whether there is training text that has no ready-made validation split.
    pub has_unsplit_text: bool,
    pub has_training_files: bool,
    pub has_test_files: bool,
}

impl FileKinds {
    /// Whether the corpus is only saved runs, as far as the settings of `stage` are concerned.
    fn leave_nothing_for(&self, stage: Stage) -> bool {
        self.formats.is_empty() || stage == Stage::Splitting && !self.has_training_files
    }

    fn has_any(&self, formats: &[Format]) -> bool {
        self.formats.iter().any(|format| formats.contains(format))
    }
}

pub(super) const ALWAYS: Applies = ToRuns("every run", |_| true);

pub(super) const TO_ANY_FILE: Applies = ToFiles("any file", |_, _| true);

pub(super) const TO_PLAIN_TEXT: Applies = ToFiles("plain text", |files, _| files.has_any(&[Text]));

pub(super) const TO_RECORDS: Applies =
    ToFiles("JSON, CSV and Parquet", |files, _| files.has_any(&[Jsonl, Csv, Tsv, Parquet]));

pub(super) const TO_ENCODED_TEXT: Applies =
    ToFiles("plain text, JSON and CSV", |files, _| files.has_any(&[Text, Jsonl, Csv, Tsv]));

pub(super) const TO_TEXT: Applies =
    ToFiles("text", |files, _| files.has_any(&[Text, Jsonl, Csv, Tsv, Parquet, Auto]));

pub(super) const TO_UNSPLIT_TEXT: Applies =
    ToFiles("text whose splits are not ready-made", |files, _| files.has_unsplit_text);

/// `data.test = 0` is also accepted with ready-made splits that have no test files.
pub(super) const TO_A_TEST_SHARE: Applies =
    ToFiles("a test split that is taken from data.files", |files, data| {
        !files.has_test_files && (files.has_unsplit_text || data.test == 0.0)
    });

pub(super) const TO_A_RANDOM_SPLIT: Applies =
    ToFiles("splits that are neither ready-made nor contiguous", |files, data| {
        files.has_unsplit_text && data.split != SplitMethod::Contiguous
    });

pub(super) const TO_WORD_AND_BPE: Applies =
    ToRuns("the word and bpe tokenizers", |config| matches!(config.tokenizer.kind, Word | Bpe));

pub(super) const TO_WORD_BPE_AND_IDS: Applies =
    ToRuns("the word, bpe and ids tokenizers", |config| {
        matches!(config.tokenizer.kind, Word | Bpe | Ids)
    });

pub(super) const TO_PRETRAINED: Applies =
    ToRuns("a pretrained tokenizer", |config| config.tokenizer.kind == Pretrained);

pub(super) const TO_STEPS: Applies =
    ToRuns("a model that takes steps", |config| config.model.is_learned());

pub(super) const TO_VALIDATED_STEPS: Applies = ToRuns(
    "a model that takes steps, with a validation split",
    |Config { data, model, .. }| {
        model.is_learned() && (data.validation > 0.0 || !data.validation_files.is_empty())
    },
);

pub(super) const TO_SPARSE: Applies =
    ToRuns("the sparse model", |config| config.model.kind == ModelKind::Sparse);

/// The sparse model adds up its gradients with `index_add`, which candle runs serially on a GPU.
pub(super) const TO_A_TABLE: Applies =
    ToRuns("the table model", |config| config.model.kind == ModelKind::Table);

pub(super) const TO_CLASSES: Applies = ToRuns("a model with classes", |config| {
    config.model.kind == ModelKind::Sparse && config.model.classes > 0
});

pub(super) const TO_FACTORS: Applies =
    ToRuns("a model with classes", |config| config.model.has_factors());

pub(super) const TO_A_RANK: Applies =
    ToRuns("a stored run that has a rank", |config| config.model.rank > Some(0));

pub(super) const TO_RANDOM_TRAINING: Applies =
    ToRuns("sampled batches, and a model with classes", |config| {
        let is_sampled = config.model.is_learned() && config.train.batch_size != BatchSize::Full;
        is_sampled || config.model.has_factors()
    });

pub(super) const TO_ADAM: Applies = ToRuns("Adam", |config| {
    config.model.is_learned() && config.train.optimizer != OptimizerKind::Sgd
});

pub(super) const TO_NEWTON: Applies = ToRuns("Newton's method", |config| {
    config.model.is_learned() && config.train.optimizer == OptimizerKind::Newton
});

pub(super) const TO_A_FALLING_RATE: Applies = ToRuns("a schedule that falls", |config| {
    config.model.is_learned() && config.train.schedule != Schedule::Constant
});

pub(super) const TO_THE_CPU: Applies = ToRuns("training on the CPU", |config| {
    let is_on_gpu = config.model.kind == ModelKind::Table && config.train.device != DeviceKind::Cpu;
    config.model.is_learned() && !is_on_gpu
});

impl Key {
    /// Whether this setting can have an effect under `config`, given the right files.
    pub(crate) fn applies_to(&self, config: &Config) -> bool {
        match self.applies {
            ToRuns(_, applies) => applies(config),
            ToFiles(..) => true,
        }
    }
}

impl Settings {
    /// Gives a warning for each of these settings that has no effect under `config`.
    ///
    /// A setting that applies to none of the `files` is an error instead: those files are probably
    /// not being read as the user believes.
    pub(crate) fn check_effect(&self, config: &Config, files: &FileKinds) -> Result<Vec<Warning>> {
        let in_use = config.settings();
        let mut warnings = Vec::new();
        for key in self.keys() {
            let reason = match key.applies {
                ToRuns(purpose, applies) if !applies(config) && key.differs(self, &in_use) => {
                    purpose
                }
                ToFiles(..) if files.leave_nothing_for(key.stage) => {
                    "new text, and a run keeps its splits"
                }
                ToFiles(purpose, applies)
                    if !applies(files, &config.data) && self.asks_for(key) =>
                {
                    let mut problem =
                        format!("applies to no file: it is for {purpose}. Leave it unset");
                    if key.stage == Stage::Reading {
                        problem += ", or say what the files are with data.format";
                    }
                    return Err(self.error(key.name, problem));
                }
                _ => continue,
            };
            warnings.push(Warning::NoEffect { key: key.name.into(), reason });
        }
        Ok(warnings)
    }

    /// Whether `key`, which is set, says something about the files. A default value does not, but
    /// whoever names a field expects records.
    fn asks_for(&self, key: &Key) -> bool {
        let is_named_field = key.name == "data.field" && !self.lists_every_reading_key();
        is_named_field || key.differs(self, &Self::fixed_defaults())
    }

    /// Whether they spell out how to read files, defaults and all, as a run's config does.
    pub(crate) fn lists_every_reading_key(&self) -> bool {
        let defaults = Self::fixed_defaults();
        defaults.keys().filter(|key| key.stage == Stage::Reading).all(|key| key.is_set(self))
    }
}
