//! Settings: what the user wrote ([`Settings`]), and what it comes to with defaults ([`Config`]).

mod changes;
mod presets;
mod reader;
mod resolve;
mod settings;
mod tuned;

use std::path::PathBuf;

use serde::{Deserialize, Serialize, Serializer};

pub(crate) use changes::{Difference, names_corpus};
pub(crate) use presets::built_in_corpus;
pub use settings::Settings;
pub(crate) use settings::read_text;

/// Every setting, checked and with its default filled in. `docs/settings.md` explains each key.
#[derive(Clone, Debug, PartialEq, Serialize)]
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

/// Where the text is, how to read it and how to split it.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct DataConfig {
    /// Files or folders.
    pub files: Vec<PathBuf>,
    /// A ready-made validation split; with one, all of `files` is training text.
    pub validation_files: Vec<PathBuf>,
    /// A ready-made test split.
    pub test_files: Vec<PathBuf>,
    /// Whether a plain file is running text or a document a line.
    pub document: Document,
    /// The JSONL key or Parquet column that holds the text.
    pub field: String,
    /// The encoding of files that have no byte-order mark.
    #[serde(serialize_with = "encoding_name")]
    pub encoding: &'static encoding_rs::Encoding,
    /// Keep line ends and Unicode forms as they are.
    pub verbatim: bool,
    /// How text is dealt to the splits.
    pub split: SplitMethod,
    /// The validation split's share.
    pub validation: f64,
    /// The test split's share.
    pub test: f64,
}

/// How text becomes token IDs.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct TokenizerConfig {
    /// What a token is.
    pub kind: TokenizerKind,
    /// The most tokens of a `bpe` or `word` vocabulary, special ones included.
    pub vocab_size: Option<u64>,
    /// Words, and BPE merges, seen less often than this get no token.
    pub min_count: u64,
    /// For `pretrained`: the path of a tokenizer.json, or a Hugging Face Hub name.
    pub source: Option<String>,
}

/// The shape of the model.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct ModelConfig {
    /// A full table, or weights for the seen pairs alone.
    pub kind: ModelKind,
    /// The width of the sparse model's low-rank term; 0 leaves it out.
    pub rank: usize,
}

/// The gradient steps.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct TrainConfig {
    /// How many steps to take.
    pub steps: u64,
    /// The pairs behind each step.
    pub batch_size: BatchSize,
    /// Steps between evaluations.
    pub eval_every: u64,
    /// Stop after this many evaluations without a new best; 0 never stops.
    pub patience: u64,
    /// Seeds batches and starting factors. It has no effect on the splits.
    pub seed: u64,
    /// The update rule.
    pub optimizer: OptimizerKind,
    /// The rate at the start of the schedule.
    pub learning_rate: f64,
    /// The same, for the low-rank factors.
    pub factor_learning_rate: f64,
    /// How the rates fall.
    pub schedule: Schedule,
    /// The share of the steps taken at the full rate before it falls.
    pub hold: f64,
    /// The decay of the gradient's running mean: SGD's momentum, Adam's beta 1.
    pub momentum: f64,
    /// The decay of Adam's running mean of squared gradients.
    pub beta2: f64,
    /// The sparse model's penalties.
    #[serde(flatten)]
    pub penalties: Penalties,
    /// Where the tensors live.
    pub device: DeviceKind,
    /// On the CPU, use the tuned kernels and not ordinary candle operations.
    pub kernels: bool,
}

/// What the sparse model adds to its summed loss, to hold belief back for pairs that it never saw.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Penalties {
    /// Scales the count that each seen pair gives up.
    pub discount: f64,
    /// Times the sum of squared pair weights.
    pub pair_penalty: f64,
    /// Times the sum of squared biases.
    pub bias_penalty: f64,
    /// Times the sum of squared factors.
    pub factor_penalty: f64,
}

/// The pairs behind one step.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum BatchSize {
    /// The whole training split.
    Full,
    /// This many pairs, drawn with replacement.
    Pairs(u64),
}

/// Declares a setting that is one of a few lower-case words.
macro_rules! choice {
    ($(#[$doc:meta])* $name:ident { $($(#[$variant_doc:meta])* $variant:ident,)+ }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
        #[serde(rename_all = "lowercase")]
        pub enum $name { $($(#[$variant_doc])* $variant,)+ }

        impl std::fmt::Display for $name {
            fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
                self.serialize(formatter)
            }
        }
    };
}

choice! {
    /// What a document is, in a plain text file.
    Document {
        /// Nothing: the file is running text.
        File,
        /// Each line.
        Line,
    }
}

choice! {
    /// How text is dealt to the splits.
    SplitMethod {
        /// By position, in short shuffled rounds.
        Shuffled,
        /// Training first, then validation, then test.
        Contiguous,
        /// By a hash of each document, so that copies stay together.
        Grouped,
    }
}

choice! {
    /// What a token is.
    TokenizerKind {
        /// A Unicode character.
        Char,
        /// A byte of UTF-8.
        Byte,
        /// What stands between white space.
        Word,
        /// A byte-pair merge, learned from the training text.
        Bpe,
        /// Whatever an existing tokenizer.json says.
        Pretrained,
    }
}

choice! {
    /// Where the logit of token j after token i comes from.
    ModelKind {
        /// One weight for each of the V x V pairs.
        Table,
        /// A bias for each token and a weight for each seen pair.
        Sparse,
    }
}

choice! {
    /// The update rule.
    OptimizerKind {
        /// Kingma and Ba, 2015.
        Adam,
        /// Gradient descent with momentum.
        Sgd,
    }
}

choice! {
    /// How the learning rate falls towards the last step.
    Schedule {
        /// In a straight line, to zero.
        Linear,
        /// Along half a cosine, to zero.
        Cosine,
        /// It does not.
        Constant,
    }
}

choice! {
    /// Where the tensors live.
    DeviceKind {
        /// All cores.
        Cpu,
        /// The first NVIDIA GPU. Needs the cargo feature `cuda`.
        Cuda,
    }
}

impl Config {
    /// The text of a config file that gives these settings.
    pub fn to_toml(&self) -> String {
        toml::to_string(self)
            .expect("paths were UTF-8 and integers were TOML's when they were read")
    }
}

impl DataConfig {
    /// Whether the splits are files of their own, with nothing to deal.
    pub fn is_ready_made(&self) -> bool {
        !self.validation_files.is_empty()
    }

    /// `files`, `validation_files` and `test_files`.
    pub fn paths(&self) -> [&[PathBuf]; 3] {
        [&self.files, &self.validation_files, &self.test_files]
    }
}

impl Serialize for BatchSize {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match *self {
            Self::Full => serializer.serialize_str("full"),
            Self::Pairs(pairs) => serializer.serialize_u64(pairs),
        }
    }
}

fn encoding_name<S: Serializer>(
    encoding: &&'static encoding_rs::Encoding,
    to: S,
) -> Result<S::Ok, S::Error> {
    to.serialize_str(&encoding.name().to_lowercase())
}

impl std::fmt::Display for ModelConfig {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self.rank {
            0 => write!(formatter, "{}", self.kind),
            rank => write!(formatter, "{}, rank {rank}", self.kind),
        }
    }
}

#[cfg(test)]
mod tests;
