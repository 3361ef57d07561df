//! The defaults that follow the model and the corpus. They were chosen on validation text.

use super::choices::{BatchSize, ModelKind, OptimizerKind, TokenizerKind};
use super::settings::Settings;

/// A little more than the bytes.
const LARGEST_ALPHABET: usize = 300;

/// What the cost of a step follows.
#[derive(Clone, Copy)]
pub(crate) struct CorpusSize {
    pub distinct_pairs: usize,
    pub inputs: usize,
    pub vocab_size: usize,
}

#[derive(Clone, Copy)]
struct Tuned {
    /// For a large corpus. Where steps are cheap, there are more.
    steps: u64,
    most_further_steps: u64,
    /// More steps have a lower rate, which keeps the loss from bouncing.
    steps_at_full_rate: f64,

    learning_rate: f64,
    /// The factors' rate, as a share of `learning_rate`.
    factor_rate_share: f64,
    hold: f64,
    /// Adam's two. A full batch has no noise to average away, so its memory can be short.
    betas: [f64; 2],
    discount: f64,
    /// On the pair weights, the biases and the factors.
    penalties: [f64; 3],
}

const NEWTON: Tuned = Tuned {
    steps: 30,
    most_further_steps: 100,
    steps_at_full_rate: 38.0,
    learning_rate: 0.8,
    factor_rate_share: 0.87,
    hold: 0.76,
    betas: [0.81, 0.66],
    discount: 0.86,
    penalties: [0.012, 0.13, 0.27],
};

const ADAM: Tuned = Tuned {
    steps: 60,
    most_further_steps: 300,
    steps_at_full_rate: 100.0,
    learning_rate: 1.0,
    factor_rate_share: 0.8,
    hold: 0.1,
    betas: [0.75, 0.75],
    discount: 0.75,
    penalties: [0.025, 0.04, 0.35],
};

const ADAM_WITHOUT_CLASSES: Tuned = Tuned {
    learning_rate: 1.5,
    hold: 0.3,
    betas: [0.7, 0.85],
    discount: 0.5,
    penalties: [0.035, 0.07, 0.0],
    ..ADAM
};

const TABLE: Tuned = Tuned {
    steps: 150,
    learning_rate: 0.3,
    discount: 0.0,
    penalties: [0.0; 3],
    ..ADAM_WITHOUT_CLASSES
};

/// The defaults that suit what is `asked` for, which has its fixed defaults already.
pub(super) fn tuned_defaults(asked: &Settings, corpus: Option<CorpusSize>) -> Settings {
    let is_table = asked.model.kind == Some(ModelKind::Table);
    let is_full_batch = asked.train.batch_size == Some(BatchSize::Full);
    let classes = asked.model.classes.unwrap_or(if is_table { 0 } else { 32 });
    // Where nearly every useful pair has been seen, the pair weights are most of the model, and
    // Adam's momentum takes them further. Steps are cheap there.
    let has_tail = classes > 0 && corpus.is_none_or(|size| size.vocab_size > LARGEST_ALPHABET);
    let best_optimizer = if is_full_batch && !is_table && has_tail {
        OptimizerKind::Newton
    } else {
        OptimizerKind::Adam
    };
    let optimizer = asked.train.optimizer.unwrap_or(best_optimizer);

    let mut tuned = match (optimizer, classes) {
        _ if is_table => TABLE,

        (OptimizerKind::Newton, _) => NEWTON,
        (_, 0) => ADAM_WITHOUT_CLASSES,
        _ => ADAM,
    };
    if optimizer == OptimizerKind::Sgd || !is_full_batch {
        // A rare pair's gradient is tiny or seldom sampled, so the running means must be long.
        let learning_rate = if optimizer == OptimizerKind::Sgd { 4.0 } else { 0.1 };
        tuned = Tuned {
            steps: 2000,
            learning_rate,
            factor_rate_share: 0.25,
            betas: [0.9, 0.999],
            ..tuned
        };
    } else if !is_table {
        tuned.steps += corpus.map_or(0, affordable_steps).min(tuned.most_further_steps);
        let steps = asked.train.steps.unwrap_or(tuned.steps);
        let share = (tuned.steps_at_full_rate / steps as f64).min(1.0);
        tuned.learning_rate *=
            if optimizer == OptimizerKind::Newton { share.sqrt() } else { share };
    }

    let mut defaults = Settings::default();
    defaults.tokenizer.vocab_size =
        (asked.tokenizer.kind == Some(TokenizerKind::Bpe)).then_some(4096);
    defaults.model.classes = Some(classes);
    let train = &mut defaults.train;
    let learning_rate = asked.train.learning_rate.unwrap_or(rounded(tuned.learning_rate));
    train.steps = Some(tuned.steps);
    // Where steps are dear, so are evaluations.
    train.eval_every = Some(
        asked
            .train
            .steps
            .unwrap_or(tuned.steps)
            .div_ceil(10)
            .max(if corpus.is_some_and(|size| affordable_steps(size) < 30) { 6 } else { 1 }),
    );
    train.optimizer = Some(optimizer);
    train.learning_rate = Some(learning_rate);
    train.factor_learning_rate = Some(rounded(learning_rate * tuned.factor_rate_share));
    train.hold = Some(tuned.hold);
    [train.momentum, train.beta2] = tuned.betas.map(Some);
    train.discount = Some(tuned.discount);
    [train.pair_penalty, train.bias_penalty, train.factor_penalty] = tuned.penalties.map(Some);
    defaults
}

/// How many further steps take a few hundredths of a second.
fn affordable_steps(size: CorpusSize) -> u64 {
    // A token that training saw costs as much as 25 pairs, and any other as much as one.
    let cost = size.distinct_pairs + 24 * size.inputs + size.vocab_size;
    (7_500_000 / cost.max(1)) as u64
}

/// To four digits, because people read these.
fn rounded(rate: f64) -> f64 {
    format!("{rate:.3e}").parse().unwrap_or(rate)
}
