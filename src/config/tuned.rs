//! The training defaults. They were chosen on validation text: see `docs/benchmarks.md`.

use super::{BatchSize, ModelConfig, ModelKind, OptimizerKind, TokenizerKind};

/// The settings whose defaults follow from other settings, or from the corpus.
pub(super) const TUNED_KEYS: [&str; 13] = [
    "tokenizer.vocab_size",
    "model.classes",
    "train.steps",
    "train.eval_every",
    "train.learning_rate",
    "train.factor_learning_rate",
    "train.hold",
    "train.momentum",
    "train.beta2",
    "train.discount",
    "train.pair_penalty",
    "train.bias_penalty",
    "train.factor_penalty",
];

/// What the cost of a step follows.
#[derive(Clone, Copy)]
pub(crate) struct CorpusSize {
    pub distinct_pairs: usize,
    pub inputs: usize,
    pub vocab_size: usize,
}

pub(super) struct Tuned {
    pub steps: u64,
    pub learning_rate: f64,
    /// The factors' rate, as a share of `learning_rate`. Slow factors overfit less.
    pub factor_rate_share: f64,
    pub hold: f64,
    pub momentum: f64,
    pub beta2: f64,
    pub discount: f64,
    pub pair_penalty: f64,
    pub bias_penalty: f64,
    pub factor_penalty: f64,
}

/// A full batch has no noise to average away, so Adam can have a high rate and a short memory.
const SPARSE: Tuned = Tuned {
    steps: 60,
    learning_rate: 1.5,
    factor_rate_share: 0.03125,
    hold: 0.3,
    momentum: 0.7,
    beta2: 0.85,
    discount: 0.5,
    pair_penalty: 0.035,
    bias_penalty: 0.07,
    factor_penalty: 0.0,
};

const TABLE: Tuned = Tuned {
    steps: 150,
    learning_rate: 0.3,
    discount: 0.0,
    pair_penalty: 0.0,
    bias_penalty: 0.0,
    ..SPARSE
};

/// The factors explain much of what pair weights would, so those are held tighter.
const LOW_RANK: Tuned = Tuned {
    steps: 50,
    momentum: 0.6,
    discount: 0.6,
    pair_penalty: 0.08,
    bias_penalty: 0.12,
    factor_penalty: 1.8,
    ..SPARSE
};

/// Letters leave factors little to overfit, so here they learn faster and for longer.
const LOW_RANK_LETTERS: Tuned = Tuned {
    steps: 400,
    learning_rate: 0.75,
    factor_rate_share: 0.125,
    momentum: 0.9,
    discount: 0.4,
    pair_penalty: 0.04,
    bias_penalty: 0.12,
    factor_penalty: 1.0,
    ..SPARSE
};

/// For a large corpus. A small one has more steps, at a lower rate.
const CLASSES: Tuned = Tuned {
    steps: 60,
    learning_rate: 1.0,
    factor_rate_share: 0.8,
    hold: 0.1,
    momentum: 0.75,
    beta2: 0.75,
    discount: 0.75,
    pair_penalty: 0.025,
    bias_penalty: 0.04,
    factor_penalty: 0.35,
};

impl Tuned {
    /// Where steps are cheap there are more of them, for about a tenth of a second. Past 100
    /// steps the rate is lowered in proportion, which keeps the loss from bouncing.
    fn for_classes(corpus: Option<CorpusSize>, asked_steps: Option<u64>) -> Self {
        // A token that training saw costs as much as 25 pairs, and any other as much as one.
        let cost = |size: CorpusSize| size.distinct_pairs + 24 * size.inputs + size.vocab_size;
        let extra = corpus.map_or(0, |size| 12_500_000 / cost(size).max(1));
        let steps = asked_steps.unwrap_or((CLASSES.steps + extra as u64).min(500));
        Self { steps, learning_rate: (100.0 / steps as f64).min(CLASSES.learning_rate), ..CLASSES }
    }

    pub fn new(
        tokens: TokenizerKind,
        model: &ModelConfig,
        optimizer: OptimizerKind,
        batch: BatchSize,
        corpus: Option<CorpusSize>,
        asked_steps: Option<u64>,
    ) -> Self {
        // Letters have huge counts, which take longer to fit closely, and few pairs, which makes
        // steps cheap.
        let are_letters = matches!(tokens, TokenizerKind::Char | TokenizerKind::Byte);
        let full_batch = match (model.kind, model.rank) {
            (ModelKind::Table, _) => TABLE,
            (ModelKind::Sparse, 0) if model.classes > 0 => Self::for_classes(corpus, asked_steps),
            (ModelKind::Sparse, 0) if are_letters => Self { steps: 200, ..SPARSE },
            (ModelKind::Sparse, 0) => SPARSE,
            (ModelKind::Sparse, _) if are_letters => LOW_RANK_LETTERS,
            (ModelKind::Sparse, _) => LOW_RANK,
        };
        let patient = Self {
            steps: 2000,
            factor_rate_share: 0.25,
            momentum: 0.9,
            beta2: 0.999,
            ..full_batch
        };
        match (optimizer, batch) {
            (OptimizerKind::Adam, BatchSize::Full) => full_batch,
            // A rare pair turns up once in many batches, so the running means must be long.
            (OptimizerKind::Adam, BatchSize::Pairs(_)) => Self { learning_rate: 0.1, ..patient },
            (OptimizerKind::Sgd, _) => Self { learning_rate: 4.0, ..patient },
        }
    }
}
