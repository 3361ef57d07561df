//! The defaults that depend on the model and the corpus. They were chosen on validation text.

use super::choices::{BatchSize, ModelKind, OptimizerKind, TokenizerKind};
use super::keys::TrainSettings;
use super::settings::Settings;

/// With the pair penalty, a higher discount would take all the count of a pair that was seen once.
const HIGHEST_DISCOUNT: f64 = 0.87;

/// The sizes that decide the cost of a step, and the discount.
#[derive(Clone, Copy)]
pub(crate) struct CorpusSize {
    pub distinct_pairs: usize,
    pub inputs: usize,
    pub vocab_size: usize,
    pub pairs_seen_once: usize,
    pub pairs_seen_twice: usize,
}

/// How to take steps. A field without a comment is the `[train]` key of that name.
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
}

const NEWTON: Recipe = Recipe {
    steps: 30,
    most_further_steps: 100,
    steps_at_full_rate: 33.0,
    learning_rate: 0.8,
    factor_rate_share: 0.87,
    hold: 0.8,
    // A full batch has no noise to average away, so the running means can be short.
    momentum: 0.83,
    beta2: 0.63,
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
};

const ADAM_WITHOUT_CLASSES: Recipe =
    Recipe { learning_rate: 1.5, hold: 0.3, momentum: 0.7, beta2: 0.85, ..ADAM };

const TABLE: Recipe = Recipe { steps: 150, learning_rate: 0.3, ..ADAM_WITHOUT_CLASSES };

/// The defaults that suit the `asked` settings, which have their fixed defaults already.
pub(super) fn tuned_defaults(asked: &Settings, corpus: Option<CorpusSize>) -> Settings {
    let is_table = asked.model.kind == Some(ModelKind::Table);
    let is_counted = asked.model.kind == Some(ModelKind::KneserNey);
    let is_full_batch = asked.train.batch_size == Some(BatchSize::Full);
    let classes = asked.model.classes.unwrap_or(if is_table || is_counted { 0 } else { 32 });
    let suits_newton = is_full_batch && !is_table && classes > 0;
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
    let eval_every = steps.div_ceil(10).max(if is_large { 6 } else { 1 });
    // Most of the fall from ln V comes in the first few steps, before any other evaluation.
    let eval_early = match asked.train.eval_every {
        Some(_) => 0,
        None if is_large => 2,
        None => eval_every,
    };
    let factor_learning_rate = rounded(learning_rate * recipe.factor_rate_share);
    let train = TrainSettings {
        steps: Some(steps),
        eval_every: Some(eval_every),
        eval_early: Some(eval_early),
        optimizer: Some(optimizer),
        learning_rate: Some(learning_rate),
        factor_learning_rate: Some(factor_learning_rate),
        unseen_learning_rate: Some(factor_learning_rate / 2.0),
        hold: Some(recipe.hold),
        momentum: Some(recipe.momentum),
        beta2: Some(recipe.beta2),
        damping: Some(0.01),
        ..objective(is_table, classes, corpus)
    };
    let mut defaults = Settings { train, ..Settings::default() };
    defaults.model.classes = Some(classes);
    if asked.tokenizer.kind == Some(TokenizerKind::Bpe) {
        defaults.tokenizer.vocab_size = Some(4096);
    }
    defaults
}

/// The penalties and the pseudo-counts. They are the same for every optimizer.
fn objective(is_table: bool, classes: usize, corpus: Option<CorpusSize>) -> TrainSettings {
    let counted = corpus.map_or(HIGHEST_DISCOUNT, discount_from_counts);
    let (discount, discount_smoothing, pair_penalty, bias_penalty) = match classes {
        _ if is_table => (0.0, 1.0, 0.0, 0.0),
        0 => (0.5, 1.0, 0.035, 0.07),
        // The pair penalty takes from a pair's count too, so it shrinks with the discount.
        _ => (counted, 0.5, rounded(0.015 * counted), 0.13),
    };
    // The classes of a small corpus rule out the most on the least evidence.
    let for_few_pairs = corpus.map_or(0.0, |size| 200.0 / size.distinct_pairs as f64);
    let class_smoothing = (0.016 + for_few_pairs).min(0.05);
    TrainSettings {
        discount: Some(discount),
        discount_smoothing: Some(discount_smoothing),
        pair_penalty: Some(pair_penalty),
        bias_penalty: Some(bias_penalty),
        factor_penalty: Some(0.28),
        projection_penalty_scale: Some(58.0),
        unseen_weight: Some(1.0),
        unseen_margin: Some(0.5),
        class_smoothing: Some(rounded(class_smoothing)),
        ..TrainSettings::default()
    }
}

/// Ney's estimate, n1 / (n1 + 2 n2), which is low where few pairs are new. The penalty's gradient
/// only approaches the discount, so a tenth is added.
fn discount_from_counts(size: CorpusSize) -> f64 {
    let once = size.pairs_seen_once as f64;
    let twice = size.pairs_seen_twice as f64;
    let estimate = once / (once + 2.0 * twice).max(1.0);
    rounded(estimate + 0.1).min(HIGHEST_DISCOUNT)
}

/// How many steps take a few hundredths of a second.
fn affordable_steps(size: CorpusSize) -> u64 {
    // A token that training saw costs as much as 25 pairs, and any other token as much as one.
    let cost = size.distinct_pairs + 24 * size.inputs + size.vocab_size;
    (5_500_000 / cost.max(1)) as u64
}

/// Rounds to four significant digits, because people read these values.
fn rounded(value: f64) -> f64 {
    format!("{value:.3e}").parse().unwrap_or(value)
}
