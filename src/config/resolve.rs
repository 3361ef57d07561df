//! The one validation: each setting's range, the rules between settings, and those with no effect.

use toml::Value;

use super::choices::*;
use super::keys::{Config, DataConfig, Settings, range_of};
use super::tuned::{CorpusSize, tuned_defaults};
use super::values::{Values, flattened, in_words, typed};
use crate::error::{Error, Result, Warning};

/// Every byte, and the boundary.
const SMALLEST_BPE: u64 = 257;

impl Settings {
    /// Checks every setting and fills in the defaults. Those that follow the corpus's size, such as
    /// the steps of the sparse model, are given for a large corpus.
    pub fn resolve(&self) -> Result<Config> {
        self.resolve_for(None)
    }

    pub(crate) fn resolve_for(&self, corpus: Option<CorpusSize>) -> Result<Config> {
        let mut asked =
            flattened(self).map_err(|reason| Error::setting("a setting", reason.to_string()))?;
        for (key, value) in &asked {
            if let Some(expected) = unmet_expectation(key, value) {
                return Err(
                    self.error(key, format!("must be {expected}, not {}", in_words(Some(value))))
                );
            }
        }
        let config = with_defaults(&asked, corpus);
        if let Some((key, problem)) = self.contradiction(&config) {
            return Err(self.error(key, problem));
        }
        asked.retain(|key, _| config.why_unused(key).is_none());
        Ok(with_defaults(&asked, corpus))
    }

    /// A warning for each setting that was changed, and that can have no effect under `config`.
    pub(crate) fn without_effect(&self, config: &Config) -> Vec<Warning> {
        let in_use = config.values();
        let changed =
            self.values().into_iter().filter(|(key, value)| in_use.get(key) != Some(value));
        changed
            .filter_map(|(key, _)| {
                Some(Warning::NoEffect { reason: config.why_unused(&key)?, key })
            })
            .collect()
    }

    /// A key that cannot be reconciled with the others, and why.
    fn contradiction(&self, config: &Config) -> Option<(&'static str, &'static str)> {
        let Config { data, tokenizer, model, train } = config;
        let is_dealt = data.validation_files.is_empty();
        let dealt_to_test = if data.test_files.is_empty() { data.test } else { 0.0 };
        let can_take_newton_steps =
            model.kind == ModelKind::Sparse && train.batch_size == BatchSize::Full;
        Some(if model.rank > Some(0) {
            (
                "model.rank",
                "is retired, because classes are better and faster: remove it, or set model.classes",
            )
        } else if data.separator.is_some() && data.document == Document::Line {
            (
                "data.separator",
                "and data.document = \"line\" are two ways to part documents: set only one",
            )
        } else if is_dealt && data.validation == 0.0 {
            ("data.validation", "must be above 0: validation selects the checkpoint")
        } else if is_dealt && data.validation + dealt_to_test >= 1.0 {
            ("data.validation", "and data.test leave no text for training")
        } else if tokenizer.kind == TokenizerKind::Bpe && tokenizer.vocab_size < Some(SMALLEST_BPE)
        {
            (
                "tokenizer.vocab_size",
                "must be 257 or more for bpe: a token for each byte, and the boundary",
            )
        } else if tokenizer.kind == TokenizerKind::Pretrained && tokenizer.source.is_none() {
            (
                "tokenizer.source",
                "is needed for a pretrained tokenizer: give a tokenizer.json or a Hub name",
            )
        } else if tokenizer.source.is_some() && self.tokenizer.kind.is_none() {
            ("tokenizer.source", "needs tokenizer.kind = \"pretrained\"")
        } else if train.optimizer == OptimizerKind::Newton && !can_take_newton_steps {
            (
                "train.optimizer",
                "can be \"newton\" only for the sparse model on full batches: leave it unset",
            )
        } else {
            return None;
        })
    }
}

impl Config {
    /// What a run stored. A setting that came after it has its default.
    pub(crate) fn from_values(stored: Values) -> Option<Self> {
        let mut values = Settings::defaults().values();
        values.extend(stored);
        typed(&values).ok()
    }

    /// The run to which `key` would apply, if it does not apply to this one.
    pub(crate) fn why_unused(&self, key: &str) -> Option<&'static str> {
        let is_fitted = matches!(self.tokenizer.kind, TokenizerKind::Word | TokenizerKind::Bpe);
        let has_factors = self.model.classes > 0 || self.model.rank.is_some();
        let is_table = self.model.kind == ModelKind::Table;
        let is_full_batch = self.train.batch_size == BatchSize::Full;
        Some(match key {
            "tokenizer.vocab_size" if self.tokenizer.kind == TokenizerKind::Ids => return None,
            "tokenizer.min_count" | "tokenizer.vocab_size" if !is_fitted => {
                "the word and bpe tokenizers"
            }
            "tokenizer.source" if self.tokenizer.kind != TokenizerKind::Pretrained => {
                "a pretrained tokenizer"
            }
            "model.classes" | "train.discount" | "train.bias_penalty" if is_table => {
                "the sparse model"
            }
            "train.factor_learning_rate" | "train.factor_penalty" if is_table || !has_factors => {
                "a model with classes"
            }
            "train.seed" if is_full_batch && (is_table || !has_factors) => {
                "sampled batches, and a model with classes"
            }
            "model.rank" if self.model.rank <= Some(0) => "a stored run that has a rank",
            "train.beta2" if self.train.optimizer == OptimizerKind::Sgd => "Adam",
            "train.hold" if self.train.schedule == Schedule::Constant => "a schedule that falls",
            "train.kernels" if self.train.device != DeviceKind::Cpu => "the CPU",
            _ => return None,
        })
    }
}

/// What `value` should have been, if it is not that.
fn unmet_expectation(key: &str, value: &Value) -> Option<&'static str> {
    let number = match value {
        Value::Integer(whole) => *whole as f64,
        Value::Float(number) => *number,
        Value::Array(paths) => return paths.contains(&"".into()).then_some("a list of paths"),
        _ if key == "data.separator" => {
            return value.as_str()?.contains(['\n', '\r']).then_some("one line");
        }
        other => return (other.as_str() == Some("")).then_some("a string that is not empty"),
    };
    let (range, words) = range_of(key)?;
    (!range.contains(&number)).then_some(words)
}

fn with_defaults(asked: &Values, corpus: Option<CorpusSize>) -> Config {
    let mut values = Settings::defaults().values();
    values.extend(asked.clone());
    let tuned = tuned_defaults(&typed(&values).expect("they were settings"), corpus);
    for (key, value) in tuned.values() {
        values.entry(key).or_insert(value);
    }
    typed(&values).expect("every setting has a default")
}

impl Default for DataConfig {
    fn default() -> Self {
        toml::Table::try_from(Settings::defaults().data)
            .ok()
            .and_then(|table| table.try_into().ok())
            .expect("each has a fixed default")
    }
}
