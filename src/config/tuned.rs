//! The defaults that depend on the model and the corpus. They were chosen on validation text.

use super::choices::{BatchSize, ModelKind, OptimizerKind, TokenizerKind};
use super::keys::TrainSettings;
use super::settings::Settings;

/// A vocabulary up to this size counts as an alphabet: the 256 bytes, with some room to spare.
const LARGEST_ALPHABET: usize = 300;

/// The sizes that decide the cost of a step.
#[derive(Clone, Copy)]
pub(crate) struct CorpusSize {
    pub distinct_pairs: usize,
    pub inputs: usize,
    pub vocab_size: usize,
}

/// Values that were tuned together. A field without a comment is the `[train]` key of that name.
#[derive(Clone, Copy)]
struct Recipe {
    /// For a large corpus.
    steps: u64,
    /// A small corpus gets up to this many more steps, because its steps are cheap.
    most_further_steps: u64,
    /// A longer run than this gets a lower rate, which keeps the loss from bouncing.
    steps_at_full_rate: f64,
    learning_rate: f64,
    /// The factors' rate, as a share of `learning_rate`.
    factor_rate_share: f64,
    hold: f64,
    momentum: f64,
    beta2: f64,
    discount: f64,
    discount_smoothing: f64,
    pair_penalty: f64,
    bias_penalty: f64,
    factor_penalty: f64,
    projection_penalty_scale: f64,
    unseen_weight: f64,
}

const NEWTON: Recipe = Recipe {
    steps: 30,
    most_further_steps: 100,
    steps_at_full_rate: 38.0,
    learning_rate: 0.8,
    factor_rate_share: 0.87,
    hold: 0.76,
    // A full batch has no noise to average away, so the running means can be short.
    momentum: 0.81,
    beta2: 0.66,
    discount: 0.86,
    discount_smoothing: 0.7,
    pair_penalty: 0.012,
    bias_penalty: 0.13,
    factor_penalty: 0.27,
    projection_penalty_scale: 58.0,
    // Text from another source has far more unseen tokens, and a margin for them costs almost
    // nothing on text like the corpus.
    unseen_weight: 1.4,
};

const ADAM: Recipe = Recipe {
    steps: 60,
    most_further_steps: 300,
    steps_at_full_rate: 100.0,
    learning_rate: 1.0,
    factor_rate_share: 0.8,
    hold: 0.1,
    momentum: 0.75,
    beta2: 0.75,
    discount: 0.75,
    discount_smoothing: 1.0,
    pair_penalty: 0.025,
    bias_penalty: 0.04,
    factor_penalty: 0.35,
    projection_penalty_scale: 34.0,
    unseen_weight: 1.0,
};

const ADAM_WITHOUT_CLASSES: Recipe = Recipe {
    learning_rate: 1.5,
    hold: 0.3,
    momentum: 0.7,
    beta2: 0.85,
    discount: 0.5,
    pair_penalty: 0.035,
    bias_penalty: 0.07,
    factor_penalty: 0.0,
    ..ADAM
};

const TABLE: Recipe = Recipe {
    steps: 150,
    learning_rate: 0.3,
    discount: 0.0,
    pair_penalty: 0.0,
    bias_penalty: 0.0,
    ..ADAM_WITHOUT_CLASSES
};

/// The defaults that suit the `asked` settings, which have their fixed defaults already.
pub(super) fn tuned_defaults(asked: &Settings, corpus: Option<CorpusSize>) -> Settings {
    let is_table = asked.model.kind == Some(ModelKind::Table);
    let is_counted = asked.model.kind == Some(ModelKind::KneserNey);
    let is_full_batch = asked.train.batch_size == Some(BatchSize::Full);
    let classes = asked.model.classes.unwrap_or(if is_table || is_counted { 0 } else { 32 });
    // With a small alphabet nearly every useful pair has been seen, so the pair weights are most of
    // the model. Adam fits those better than Newton's method, and its extra steps are cheap there.
    let has_tail = classes > 0 && corpus.is_none_or(|size| size.vocab_size > LARGEST_ALPHABET);
    let suits_newton = is_full_batch && !is_table && has_tail;
    let best_optimizer = if suits_newton { OptimizerKind::Newton } else { OptimizerKind::Adam };
    let optimizer = asked.train.optimizer.unwrap_or(best_optimizer);

    let mut recipe = match (optimizer, classes) {
        _ if is_table => TABLE,
        (OptimizerKind::Newton, _) => NEWTON,
        (_, 0) => ADAM_WITHOUT_CLASSES,
        _ => ADAM,
    };
    if optimizer == OptimizerKind::Sgd || !is_full_batch {
        // A rare pair's gradient is tiny or seldom sampled, so the running means must be long.
        recipe = Recipe {
            steps: 2000,
            learning_rate: if optimizer == OptimizerKind::Sgd { 4.0 } else { 0.1 },
            factor_rate_share: 0.25,
            momentum: 0.9,
            beta2: 0.999,
            ..recipe
        };
    } else if !is_table {
        recipe.steps += corpus.map_or(0, affordable_steps).min(recipe.most_further_steps);
        let steps = asked.train.steps.unwrap_or(recipe.steps);
        let share = (recipe.steps_at_full_rate / steps as f64).min(1.0);
        recipe.learning_rate *=
            if optimizer == OptimizerKind::Newton { share.sqrt() } else { share };
    }

    let steps = asked.train.steps.unwrap_or(if is_counted { 0 } else { recipe.steps });
    let learning_rate = asked.train.learning_rate.unwrap_or(rounded(recipe.learning_rate));
    // On a large corpus evaluations are slow too, so they are at least 6 steps apart.
    let is_large = corpus.is_some_and(|size| affordable_steps(size) < 30);
    let train = TrainSettings {
        steps: Some(steps),
        eval_every: Some(steps.div_ceil(10).max(if is_large { 6 } else { 1 })),
        optimizer: Some(optimizer),
        learning_rate: Some(learning_rate),
        factor_learning_rate: Some(rounded(learning_rate * recipe.factor_rate_share)),
        unseen_learning_rate: Some(rounded(learning_rate * recipe.factor_rate_share * 0.5)),
        hold: Some(recipe.hold),
        momentum: Some(recipe.momentum),
        beta2: Some(recipe.beta2),
        damping: Some(0.02),
        discount: Some(recipe.discount),
        discount_smoothing: Some(recipe.discount_smoothing),
        pair_penalty: Some(recipe.pair_penalty),
        bias_penalty: Some(recipe.bias_penalty),
        factor_penalty: Some(recipe.factor_penalty),
        projection_penalty_scale: Some(recipe.projection_penalty_scale),
        unseen_weight: Some(recipe.unseen_weight),
        unseen_margin: Some(0.45),
        class_smoothing: Some(0.018),
        ..TrainSettings::default()
    };
    let mut defaults = Settings { train, ..Settings::default() };
    defaults.model.classes = Some(classes);
    if asked.tokenizer.kind == Some(TokenizerKind::Bpe) {
        defaults.tokenizer.vocab_size = Some(4096);
    }
    defaults
}

/// How many steps take a few hundredths of a second.
fn affordable_steps(size: CorpusSize) -> u64 {
    // A token that training saw costs as much as 25 pairs, and any other token as much as one.
    let cost = size.distinct_pairs + 24 * size.inputs + size.vocab_size;
    (7_500_000 / cost.max(1)) as u64
}

/// Rounds to four significant digits, because people read these rates.
fn rounded(rate: f64) -> f64 {
    format!("{rate:.3e}").parse().unwrap_or(rate)
}
