//! Every setting: its name, its type and the values that it may have.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::Serialize;
use toml::Value;

use super::rules::*;
use super::tables::tables;
use super::values::*;

const MOST_STEPS: u64 = 1_000_000_000_000;
const LARGEST_BATCH: u64 = 1_000_000_000;

tables! {
    /// The `[data]` table: where the text is, how to read it and how to split it.
    data: DataSettings => DataConfig {
        /// Files, folders, or `-` for standard input.
        files: Vec<PathBuf> = paths();
        /// A ready-made validation split; with one, all of `files` is training text.
        validation_files: Vec<PathBuf> = paths();
        /// A ready-made test split.
        test_files: Vec<PathBuf> = paths();
        /// What the files hold.
        format: Format = choice();
        /// Whether a plain file is running text or a document a line.
        document: Document = choice();
        /// The dotted path of the JSON field or the column that holds the text.
        field: String = text();
        /// The encoding of files that have no byte-order mark.
        encoding: Encoding = rule("a WHATWG label, such as \"utf-8\" or \"windows-1252\"", |_| true);
        /// Keep line ends and Unicode forms as they are.
        verbatim: bool = flag();
        /// How text is dealt to the splits.
        split: SplitMethod = choice();
        /// The validation split's share.
        validation: f64 = number("a share above 0 and below 1", 0.0..1.0);
        /// The test split's share.
        test: f64 = number("a share, at least 0 and below 1", 0.0..1.0);
        /// Seeds the shuffled and the grouped split.
        seed: u64 = whole(0..=i64::MAX as u64);
        /// Which release's rules read and split the corpus: 1 for those of bigram 0.1.
        rules: u64 = whole(1..=2);
    }

    /// The `[tokenizer]` table: how text becomes token IDs.
    tokenizer: TokenizerSettings => TokenizerConfig {
        /// What a token is.
        kind: TokenizerKind = choice();
        /// The most tokens of a `bpe` or `word` vocabulary, special ones included.
        vocab_size: u64 as Option<u64> = whole(3..=100_000_000);
        /// Words, and BPE merges, seen less often than this get no token.
        min_count: u64 = whole(1..=MOST_STEPS);
        /// For `pretrained`: the absolute path of a tokenizer.json, or a Hugging Face Hub name.
        source: String as Option<String> = text();
    }

    /// The `[model]` table: the shape of the model.
    model: ModelSettings => ModelConfig {
        /// A full table, or weights for the seen pairs alone.
        kind: ModelKind = choice();
        /// How many soft classes the sparse model has; 0 leaves them out.
        classes: usize = whole(0..=1024);
        /// The width of a low-rank term, in the classes' place; 0 leaves it out.
        rank: usize = whole(0..=1024);
    }

    /// The `[train]` table: the gradient steps.
    train: TrainSettings => TrainConfig {
        /// How many steps to take.
        steps: u64 = whole(1..=MOST_STEPS);
        /// The pairs behind each step.
        batch_size: BatchSize = rule(
            "\"full\" or a number of pairs from 1 to 1,000,000,000",
            |size| matches!(size, BatchSize::Full | BatchSize::Pairs(1..=LARGEST_BATCH)),
        );
        /// Steps between evaluations.
        eval_every: u64 = whole(1..=MOST_STEPS);
        /// Stop after this many evaluations without a new best; 0 never stops.
        patience: u64 = whole(0..=MOST_STEPS);
        /// Seeds batches and starting factors. It has no effect on the splits.
        seed: u64 = whole(0..=i64::MAX as u64);
        /// The update rule.
        optimizer: OptimizerKind = choice();
        /// The rate at the start of the schedule.
        learning_rate: f64 = rate();
        /// The same, for the factors.
        factor_learning_rate: f64 = rate();
        /// How the rates fall.
        schedule: Schedule = choice();
        /// The share of the steps taken at the full rate before it falls.
        hold: f64 = below_one();
        /// The decay of the gradient's running mean: SGD's momentum, Adam's beta 1.
        momentum: f64 = below_one();
        /// The decay of Adam's running mean of squared gradients.
        beta2: f64 = below_one();
        /// The count that a well-attested pair gives up.
        discount: f64 = penalty();
        /// Times the sum of squared pair weights.
        pair_penalty: f64 = penalty();
        /// Times the sum of squared biases.
        bias_penalty: f64 = penalty();
        /// Times the sum of squared factors.
        factor_penalty: f64 = penalty();
        /// Where the tensors live.
        device: DeviceKind = choice();
        /// On the CPU, use the tuned kernels and not ordinary candle operations.
        kernels: bool = flag();
    }
}

impl Config {
    /// The text of a config file that gives these settings.
    pub fn to_toml(&self) -> String {
        toml::to_string(self).expect("each value was checked as TOML")
    }
}

impl DataConfig {
    /// `files`, `validation_files` and `test_files`.
    pub(crate) fn paths(&self) -> [&[PathBuf]; 3] {
        [&self.files, &self.validation_files, &self.test_files]
    }

    /// Whether the splits are files of their own, with nothing to deal.
    pub(crate) fn is_ready_made(&self) -> bool {
        !self.validation_files.is_empty()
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
            (0, 0) => write!(formatter, "{}", self.kind),
            (classes, 0) => write!(formatter, "{}, {classes} classes", self.kind),
            (_, rank) => write!(formatter, "{}, rank {rank}", self.kind),
        }
    }
}
