//! The table of settings. A row has all of one setting's facts:
//!
//! ```text
//! name: type = default, range, when it applies, its stage;
//! ```
//!
//! The default is a `{ value }`, or `tuned` if `tuned.rs` chooses it, or `unset` if the setting may
//! stay without a value. The [`Stage`] says whether a run that is built on another inherits it.

use std::path::PathBuf;

use super::choices::*;
use super::declare::*;
use super::effect::*;
use super::ranges::*;

declare_settings! {
    /// The `[data]` table: where the text is, how to read it and how to split it.
    data: DataSettings => DataConfig {
        /// Files, folders, or `-` for standard input.
        files: Vec<PathBuf> = { Vec::new() }, PATHS, ALWAYS, Listing;
        /// A ready-made validation split; with one, all of `files` is training text.
        validation_files: Vec<PathBuf> = { Vec::new() }, PATHS, ALWAYS, Listing;
        /// A ready-made test split.
        test_files: Vec<PathBuf> = { Vec::new() }, PATHS, ALWAYS, Listing;
        /// What the files hold.
        format: Format = { Format::Auto }, choice(), TO_ANY_FILE, Reading;
        /// Whether a plain file is continuous text, or has a document on each line.
        document: Document = { Document::File }, choice(), TO_PLAIN_TEXT, Reading;
        /// The dotted path of the JSON field or the column that holds the text.
        field: String = { "text".into() }, NAME, TO_RECORDS, Reading;
        /// The encoding of files that have no byte-order mark.
        encoding: Encoding = { Encoding::UTF_8 }, choice(), TO_ENCODED_TEXT, Reading;
        /// Keep line ends and Unicode forms as they are.
        verbatim: bool = { false }, FLAG, TO_TEXT, Reading;
        /// Whether a folder's files belong to the splits that they are named after.
        named_splits: bool = { true }, FLAG, TO_ANY_FILE, Splitting;
        /// How text is divided among the splits.
        split: SplitMethod = { SplitMethod::Shuffled }, choice(), TO_UNSPLIT_TEXT, Splitting;
        /// The validation split's share. With 0 there is none, and the last step is kept.
        validation: f64 = { 0.1 }, SHARE, TO_UNSPLIT_TEXT, Splitting;
        /// The test split's share.
        test: f64 = { 0.1 }, SHARE, TO_A_TEST_SHARE, Splitting;
        /// Seeds the shuffled and the grouped split.
        seed: u64 = { 0 }, WHOLE_NUMBER, TO_A_RANDOM_SPLIT, Splitting;
        /// The line that separates a plain file's documents; `""` is a blank line.
        separator: String = unset, ONE_LINE, TO_PLAIN_TEXT, Reading;
    }

    /// The `[tokenizer]` table: how text becomes token IDs.
    tokenizer: TokenizerSettings => TokenizerConfig {
        /// What a token is.
        kind: TokenizerKind = { TokenizerKind::Char }, choice(), ALWAYS, Tokenizing;
        /// Words, and BPE merges, seen less often than this get no token.
        min_count: u64 = { 2 }, POSITIVE_COUNT, TO_WORD_AND_BPE, Tokenizing;
        /// The most tokens of a `bpe` or `word` vocabulary, special ones included. For `ids`, V.
        vocab_size: u64 = unset, VOCAB_SIZE, TO_WORD_BPE_AND_IDS, Tokenizing;
        /// For `pretrained`: a Hugging Face Hub name, or the absolute path of a tokenizer.json or
        /// of a run.
        source: String = unset, NAME, TO_PRETRAINED, Tokenizing;
    }

    /// The `[model]` table: the shape of the model.
    model: ModelSettings => ModelConfig {
        /// A full table, weights for the seen pairs alone, or Kneser-Ney's estimate.
        kind: ModelKind = { ModelKind::Sparse }, choice(), ALWAYS, Training;
        /// How many soft classes the sparse model has; 0 leaves them out.
        classes: usize = tuned, CLASSES, TO_SPARSE, Training;
        /// The width of a low-rank term. It is retired, so only a stored run can have one.
        rank: usize = unset, RETIRED, TO_A_RANK, Training;
    }

    /// The `[train]` table: the gradient steps.
    train: TrainSettings => TrainConfig {
        /// How many steps to take.
        steps: u64 = tuned, COUNT, TO_STEPS, Training;
        /// How many pairs each step learns from.
        batch_size: BatchSize = { BatchSize::Full }, BATCH_SIZE, TO_STEPS, Training;
        /// Steps between evaluations.
        eval_every: u64 = tuned, POSITIVE_COUNT, TO_STEPS, Training;
        /// Steps 1, 2, 4, 8 and so on are evaluated too, up to this one.
        eval_early: u64 = tuned, WHOLE_NUMBER, TO_STEPS, Training;
        /// Stop after this many evaluations without a new best; 0 never stops.
        patience: u64 = { 0 }, WHOLE_NUMBER, TO_VALIDATED_STEPS, Training;
        /// Seeds the batches and the starting factors. It has no effect on the splits.
        seed: u64 = { 0 }, WHOLE_NUMBER, TO_RANDOM_TRAINING, Training;
        /// The update rule.
        optimizer: OptimizerKind = tuned, choice(), TO_STEPS, Training;
        /// The learning rate at the start of the schedule.
        learning_rate: f64 = tuned, RATE, TO_STEPS, Training;
        /// The learning rate of the factors.
        factor_learning_rate: f64 = tuned, RATE, TO_FACTORS, Training;
        /// The learning rate of the unseen tokens' factors and band biases; 0 leaves them zero.
        unseen_learning_rate: f64 = tuned, PENALTY, TO_CLASSES, Training;
        /// How the learning rates fall.
        schedule: Schedule = { Schedule::Linear }, choice(), TO_STEPS, Training;
        /// The share of the steps taken at the full rate before it falls.
        hold: f64 = tuned, SHARE, TO_A_FALLING_RATE, Training;
        /// The decay of the gradient's running mean: SGD's momentum, Adam's beta 1.
        momentum: f64 = tuned, SHARE, TO_STEPS, Training;
        /// The decay of Adam's running mean of squared gradients.
        beta2: f64 = tuned, SHARE, TO_ADAM, Training;
        /// How far Newton's step ignores that the pairs of one input compete; 1 ignores it wholly.
        damping: f64 = tuned, DAMPING, TO_NEWTON, Training;
        /// How much of its count a frequent pair gives up to unseen pairs.
        discount: f64 = tuned, PENALTY, TO_SPARSE, Training;
        /// The constant under the root of the discount's penalty, which rounds it off near zero.
        discount_smoothing: f64 = tuned, SMOOTHING, TO_SPARSE, Training;
        /// The L2 penalty on pair weights.
        pair_penalty: f64 = tuned, PENALTY, TO_STEPS, Training;
        /// The L2 penalty on biases.
        bias_penalty: f64 = tuned, PENALTY, TO_SPARSE, Training;
        /// The L2 penalty on factors.
        factor_penalty: f64 = tuned, PENALTY, TO_FACTORS, Training;
        /// The L2 penalty on the projections, as a multiple of `factor_penalty`.
        projection_penalty_scale: f64 = tuned, PENALTY, TO_CLASSES, Training;
        /// How many unseen targets to expect for each target that training saw only once.
        unseen_weight: f64 = tuned, PENALTY, TO_CLASSES, Training;
        /// The weight of all the other pairs with an unseen token that training expects.
        unseen_margin: f64 = tuned, PENALTY, TO_CLASSES, Training;
        /// For each distinct pair, a count that goes through all the classes equally.
        class_smoothing: f64 = tuned, PENALTY, TO_CLASSES, Training;
        /// Where a table trains. The other models always use the CPU.
        device: DeviceKind = { DeviceKind::Cpu }, choice(), TO_A_TABLE, Training;
        /// On the CPU, use the tuned kernels and not ordinary candle operations.
        kernels: bool = { true }, FLAG, TO_THE_CPU, Training;
    }
}

impl DataSettings {
    /// `files`, `validation_files` and `test_files`.
    pub(crate) fn paths(&self) -> [Option<&[PathBuf]>; 3] {
        [&self.files, &self.validation_files, &self.test_files].map(Option::as_deref)
    }
}

impl DataConfig {
    /// `files`, `validation_files` and `test_files`.
    pub(crate) fn paths(&self) -> [&[PathBuf]; 3] {
        [&self.files, &self.validation_files, &self.test_files]
    }
}

impl TrainConfig {
    /// Whether both splits are scored after `step` steps.
    pub(crate) fn evaluates(&self, step: u64) -> bool {
        step.is_multiple_of(self.eval_every) || step == self.steps || self.is_early(step)
    }

    /// Whether `step` is evaluated only to show the first fall of the loss.
    pub(crate) fn is_early(&self, step: u64) -> bool {
        step.is_power_of_two() && step <= self.eval_early && !step.is_multiple_of(self.eval_every)
    }

    pub(crate) fn uses_kernels(&self) -> bool {
        self.kernels && self.device == DeviceKind::Cpu
    }
}

impl ModelConfig {
    /// Whether its weights come from gradient steps, and not from a formula.
    pub(crate) fn is_learned(&self) -> bool {
        self.kind != ModelKind::KneserNey
    }

    pub(crate) fn has_factors(&self) -> bool {
        self.kind == ModelKind::Sparse && (self.classes > 0 || self.rank.is_some())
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
