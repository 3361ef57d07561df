//! From what is asked for to a [`Config`]: checks each setting, and fills in the defaults.

use serde::{Deserialize, Serialize};

use super::choices::*;
use super::file::Values;
use super::keys::*;
use super::settings::Settings;
use super::tuned::{CorpusSize, tuned_defaults};
use crate::error::Result;

/// A token for each byte, and the boundary.
const SMALLEST_BPE: u64 = 257;
/// One word, `<unk>` and the boundary.
const SMALLEST_WORDS: u64 = 3;
/// Each ID below the highest costs memory, so IDs that come without a tokenizer stay below this.
pub(crate) const MOST_IDS: u64 = 10_000_000;

/// Every setting, checked and with its default. `docs/settings.md` explains each key.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Config {
    /// The `[data]` table.
    pub data: DataConfig,
    /// The `[tokenizer]` table.
    pub tokenizer: TokenizerConfig,
    /// The `[model]` table.
    pub model: ModelConfig,
    /// The `[train]` table.
    pub train: TrainConfig,
}

impl Config {
    /// The text of a config file that gives these settings.
    pub fn to_toml(&self) -> String {
        toml::to_string(self).expect("TOML can hold values that are in their ranges")
    }

    /// Whether a run only counts its corpus, and leaves its model untrained.
    pub(crate) fn only_counts(&self) -> bool {
        self.train.steps == 0 && self.model.is_learned()
    }

    /// Whether a run learns its weights by gradient descent.
    pub(crate) fn takes_steps(&self) -> bool {
        self.train.steps > 0 && self.model.is_learned()
    }

    /// What people are told that a run's model is.
    pub(crate) fn model_name(&self) -> String {
        if self.only_counts() { "none".into() } else { self.model.to_string() }
    }

    /// Its values by dotted name, as a run stores them.
    pub(crate) fn values(&self) -> Values {
        let settings = self.settings();
        let entry = |key: &super::Key| Some((key.name.into(), (key.get)(&settings).to_toml()?));
        KEYS.iter().filter_map(entry).collect()
    }

    /// The reverse of [`Self::values`]. A setting that `stored` lacks gets its fixed default.
    pub(crate) fn from_values(stored: &Values) -> Option<Self> {
        let mut settings = Settings::fixed_defaults();
        for (name, value) in stored {
            settings.assign(name, value.clone()).ok()?;
        }
        settings.into_config()
    }
}

impl Settings {
    /// Checks every setting and fills in the defaults. Those that depend on the corpus's size, such
    /// as the steps of the sparse model, are given for a large corpus.
    pub fn resolve(&self) -> Result<Config> {
        self.resolve_for(None)
    }

    pub(crate) fn resolve_for(&self, corpus: Option<CorpusSize>) -> Result<Config> {
        self.check_ranges()?;
        let config = self.with_defaults(corpus);
        self.check_contradictions(&config)?;
        Ok(self.in_effect(&config, corpus))
    }

    /// Like [`Self::with_defaults`], which gave `config`. But a setting that does not apply gets
    /// its default, so that it changes nothing, not even another default.
    pub(crate) fn in_effect(&self, config: &Config, corpus: Option<CorpusSize>) -> Config {
        self.only(|key| key.applies_to(config)).with_defaults(corpus)
    }

    /// Fills in the defaults, and checks nothing.
    pub(crate) fn with_defaults(&self, corpus: Option<CorpusSize>) -> Config {
        let settings = self.with_implied().or(&Self::fixed_defaults());
        let tuned = tuned_defaults(&settings, corpus);
        settings.or(&tuned).into_config().expect("every setting has a default")
    }

    /// Adds what these settings imply: `tokenizer.source` alone means a pretrained tokenizer.
    pub(crate) fn with_implied(&self) -> Self {
        let mut settings = self.clone();
        if settings.tokenizer.source.is_some() {
            settings.tokenizer.kind.get_or_insert(TokenizerKind::Pretrained);
        }
        settings
    }

    pub(crate) fn check_ranges(&self) -> Result<()> {
        let Some(key) = KEYS.iter().find(|key| !(key.is_in_range)(self)) else { return Ok(()) };
        let expected = key.expected.unwrap_or_default();
        Err(self.error(key.name, format!("must be {expected}, not {}", key.in_words(self))))
    }

    /// Refuses settings that cannot hold together.
    fn check_contradictions(&self, config: &Config) -> Result<()> {
        let Config { data, tokenizer, model, train } = config;
        let refuse = |key, problem| Err(self.error(key, problem));

        if data.separator.is_some() && data.document == Document::Line {
            let problem =
                "and data.document = \"line\" are two ways to part documents: set only one";
            return refuse("data.separator", problem);
        }
        if data.validation_files.is_empty() {
            let test_share = if data.test_files.is_empty() { data.test } else { 0.0 };
            if data.validation + test_share >= 1.0 {
                return refuse("data.validation", "and data.test leave no text for training");
            }
        }
        let size_problem = match (tokenizer.kind, tokenizer.vocab_size) {
            (TokenizerKind::Bpe, Some(..SMALLEST_BPE)) => {
                Some("must be 257 or more for bpe: a token for each byte, and the boundary")
            }
            (TokenizerKind::Word, Some(..SMALLEST_WORDS)) => {
                Some("must be 3 or more for word: a word, <unk> and the boundary")
            }
            (TokenizerKind::Ids, Some(size)) if size > MOST_IDS => {
                Some("is past the limit of 10,000,000 for ids: leave it unset, or renumber the IDs")
            }
            _ => None,
        };
        if let Some(problem) = size_problem {
            return refuse("tokenizer.vocab_size", problem);
        }
        if tokenizer.kind == TokenizerKind::Pretrained && tokenizer.source.is_none() {
            let problem =
                "is needed for a pretrained tokenizer: give a tokenizer.json or a Hub name";
            return refuse("tokenizer.source", problem);
        }
        let suits_newton = model.kind == ModelKind::Sparse && train.batch_size == BatchSize::Full;
        if train.optimizer == OptimizerKind::Newton && model.is_learned() && !suits_newton {
            let problem =
                "can be \"newton\" only for the sparse model on full batches: leave it unset";
            return refuse("train.optimizer", problem);
        }
        Ok(())
    }
}

impl TrainSettings {
    /// Checks these settings, and fills in the defaults for a caller's own model. Those are the
    /// table model's defaults, but with a tenth of its learning rate, because each weight of a
    /// network moves many logits.
    pub(crate) fn resolve_for_module(&self) -> Result<TrainConfig> {
        let mut settings = Settings { train: self.clone(), ..Settings::default() };
        settings.model.kind = Some(ModelKind::Table);
        let mut config = settings.resolve()?.train;
        config.learning_rate = self.learning_rate.unwrap_or(config.learning_rate / 10.0);
        Ok(config)
    }
}

impl Default for DataConfig {
    fn default() -> Self {
        Settings::default().with_defaults(None).data
    }
}
