//! Every setting: its name, its type, its default and its range.

use std::ops::RangeInclusive;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::choices::*;
use super::file::ConfigFile;
use super::values::{Values, flattened};

/// Declares a table twice: as it is asked for, where any key may be unset, and with its defaults.
/// A key that has no default here gets one in `tuned.rs`, unless it is `optional`.
macro_rules! table {
    (
        #[$doc:meta]
        $Asked:ident => $Resolved:ident { $(#[$key_doc:meta] $key:ident: $type:ty $(= $default:expr)?,)+ }
        $(optional { $(#[$optional_doc:meta] $optional:ident: $optional_type:ty,)+ })?
    ) => {
        #[$doc]
        #[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
        #[serde(deny_unknown_fields)]
        #[non_exhaustive]
        pub struct $Asked {
            $(#[$key_doc] pub $key: Option<$type>,)+
            $($(#[$optional_doc] pub $optional: Option<$optional_type>,)+)?
        }

        #[$doc]
        #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
        #[non_exhaustive]
        pub struct $Resolved {
            $(#[$key_doc] pub $key: $type,)+
            $($(#[$optional_doc] pub $optional: Option<$optional_type>,)+)?
        }

        impl $Asked {
            const KEYS: &[&str] = &[$(stringify!($key),)+ $($(stringify!($optional),)+)?];

            fn defaults() -> Self {
                let mut table = Self::default();
                $($(table.$key = Some($default);)?)+
                table
            }
        }
    };
}

table! {
    /// The `[data]` table: where the text is, how to read it and how to split it.
    DataSettings => DataConfig {
        /// Files, folders, or `-` for standard input.
        files: Vec<PathBuf> = Vec::new(),
        /// A ready-made validation split; with one, all of `files` is training text.
        validation_files: Vec<PathBuf> = Vec::new(),
        /// A ready-made test split.
        test_files: Vec<PathBuf> = Vec::new(),
        /// What the files hold.
        format: Format = Format::Auto,
        /// Whether a plain file is running text or a document a line.
        document: Document = Document::File,
        /// The dotted path of the JSON field or the column that holds the text.
        field: String = "text".into(),
        /// The encoding of files that have no byte-order mark.
        encoding: Encoding = Encoding::UTF_8,
        /// Keep line ends and Unicode forms as they are.
        verbatim: bool = false,
                /// Whether a folder's files are for the splits that their names say.
        named_splits: bool = true,
        /// How text is dealt to the splits.

        split: SplitMethod = SplitMethod::Shuffled,
        /// The validation split's share.
        validation: f64 = 0.1,
        /// The test split's share.
        test: f64 = 0.1,
        /// Seeds the shuffled and the grouped split.
        seed: u64 = 0,
    } optional {
        /// The line that parts a plain file's documents; `""` is a blank line.
        separator: String,
    }
}

table! {
    /// The `[tokenizer]` table: how text becomes token IDs.
    TokenizerSettings => TokenizerConfig {
        /// What a token is.
        kind: TokenizerKind = TokenizerKind::Char,
        /// Words, and BPE merges, seen less often than this get no token.
        min_count: u64 = 2,
    } optional {
        /// The most tokens of a `bpe` or `word` vocabulary, special ones included. For `ids`, V.
        vocab_size: u64,
        /// For `pretrained`: the absolute path of a tokenizer.json or of a run, or a Hugging Face Hub name.
        source: String,
    }
}

table! {
    /// The `[model]` table: the shape of the model.
    ModelSettings => ModelConfig {
        /// A full table, or weights for the seen pairs alone.
        kind: ModelKind = ModelKind::Sparse,
        /// How many soft classes the sparse model has; 0 leaves them out.
        classes: usize,
    } optional {
        /// The width of a low-rank term. Only a stored run can have one.
        rank: usize,
    }
}

table! {
    /// The `[train]` table: the gradient steps.
    TrainSettings => TrainConfig {
        /// How many steps to take.
        steps: u64,
        /// The pairs behind each step.
        batch_size: BatchSize = BatchSize::Full,
        /// Steps between evaluations.
        eval_every: u64,
        /// Stop after this many evaluations without a new best; 0 never stops.
        patience: u64 = 0,
        /// Seeds batches and starting factors. It has no effect on the splits.
        seed: u64 = 0,
        /// The update rule.
        optimizer: OptimizerKind,
        /// The rate at the start of the schedule.
        learning_rate: f64,
        /// The same, for the factors.
        factor_learning_rate: f64,
        /// How the rates fall.
        schedule: Schedule = Schedule::Linear,
        /// The share of the steps taken at the full rate before it falls.
        hold: f64,
        /// The decay of the gradient's running mean: SGD's momentum, Adam's beta 1.
        momentum: f64,
        /// The decay of Adam's running mean of squared gradients.
        beta2: f64,
        /// The count that a well-attested pair gives up.
        discount: f64,
        /// Times the sum of squared pair weights.
        pair_penalty: f64,
        /// Times the sum of squared biases.
        bias_penalty: f64,
        /// Times the sum of squared factors.
        factor_penalty: f64,
        /// Where the tensors live.
        device: DeviceKind = DeviceKind::Cpu,
        /// On the CPU, use the tuned kernels and not ordinary candle operations.
        kernels: bool = true,
    }
}

/// The values that a number may have, as a range and in words.
pub(super) fn range_of(key: &str) -> Option<(RangeInclusive<f64>, &'static str)> {
    Some(match key {
        "data.validation" | "data.test" | "train.hold" | "train.momentum" | "train.beta2" => {
            (0.0..=1_f64.next_down(), "a number, at least 0 and below 1")
        }
        "data.seed" | "train.seed" | "train.patience" => {
            (0.0..=f64::MAX, "a whole number, 0 or more")
        }
        "train.steps" => (0.0..=1e12, "a whole number from 0 to 1,000,000,000,000"),
        "train.eval_every" | "tokenizer.min_count" => {
            (1.0..=1e12, "a whole number from 1 to 1,000,000,000,000")
        }
        "tokenizer.vocab_size" => (3.0..=1e8, "a whole number from 3 to 100,000,000"),
        "model.classes" => (0.0..=1024.0, "a whole number from 0 to 1,024"),
        "train.batch_size" => (1.0..=1e9, "\"full\" or a number of pairs from 1 to 1,000,000,000"),
        "train.learning_rate" | "train.factor_learning_rate" => {
            (f64::MIN_POSITIVE..=f64::MAX, "a number above 0")
        }
        "train.discount" | "train.pair_penalty" | "train.bias_penalty" | "train.factor_penalty" => {
            (0.0..=1e6, "a number from 0 to 1,000,000")
        }
        _ => return None,
    })
}

/// Settings as they are asked for: `None` leaves a key to its default.
/// [`Settings::resolve`] checks them and adds the defaults.
///
/// ```
/// let mut settings = bigram::Settings::load("small.toml")?;
/// settings.train.learning_rate = Some(0.2);
/// settings.set("train.steps", "50")?;
/// assert_eq!(settings.resolve()?.train.steps, 50);
/// # Ok::<(), bigram::Error>(())
/// ```
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// The `[data]` table.
    pub data: DataSettings,
    /// The `[tokenizer]` table.
    pub tokenizer: TokenizerSettings,
    /// The `[model]` table.
    pub model: ModelSettings,
    /// The `[train]` table.
    pub train: TrainSettings,
    /// The config that they were read from.
    #[serde(skip)]
    pub(crate) file: Option<ConfigFile>,
}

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

/// Every setting's dotted name, in the order of the tables above.
pub(crate) fn keys() -> impl Iterator<Item = String> {
    let tables = [
        ("data", DataSettings::KEYS),
        ("tokenizer", TokenizerSettings::KEYS),
        ("model", ModelSettings::KEYS),
        ("train", TrainSettings::KEYS),
    ];
    tables
        .into_iter()
        .flat_map(|(table, keys)| keys.iter().map(move |key| format!("{table}.{key}")))
}

impl Settings {
    /// The defaults that are the same for every run.
    pub(super) fn defaults() -> Self {
        Self {
            data: DataSettings::defaults(),
            tokenizer: TokenizerSettings::defaults(),
            model: ModelSettings::defaults(),
            train: TrainSettings::defaults(),
            file: None,
        }
    }

    /// The keys that are set. It is [`Self::resolve`] that refuses what TOML cannot hold.
    pub(crate) fn values(&self) -> Values {
        flattened(self).unwrap_or_default()
    }
}

impl Config {
    /// The text of a config file that gives these settings.
    pub fn to_toml(&self) -> String {
        toml::to_string(self).expect("it was made from TOML")
    }

    pub(crate) fn values(&self) -> Values {
        flattened(self).expect("it was made from TOML")
    }
}

impl DataConfig {
    /// `files`, `validation_files` and `test_files`.
    pub(crate) fn paths(&self) -> [&[PathBuf]; 3] {
        [&self.files, &self.validation_files, &self.test_files]
    }
}

impl TrainConfig {
    pub(crate) fn uses_kernels(&self) -> bool {
        self.kernels && self.device == DeviceKind::Cpu
    }
}

impl std::fmt::Display for ModelConfig {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        match (self.classes, self.rank) {
            (_, Some(rank)) => write!(formatter, "{}, rank {rank}", self.kind),
            (0, None) => write!(formatter, "{}", self.kind),
            (classes, None) => write!(formatter, "{}, {classes} classes", self.kind),
        }
    }
}
