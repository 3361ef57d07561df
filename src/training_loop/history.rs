//! The evaluations so far, and what follows from them: the best step, and when to stop early.

use serde::{Deserialize, Deserializer, Serialize};

use crate::config::TrainConfig;

/// One evaluation: a line of `metrics.jsonl`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Metrics {
    /// Steps taken.
    pub step: u64,
    /// The loss on the whole training split, without penalties.
    pub train_loss: f64,
    /// The loss on the whole validation split. Without one it is NaN, which JSON has as null.
    #[serde(deserialize_with = "null_as_nan")]
    pub validation_loss: f64,
}

impl Metrics {
    /// Whether there was a validation split to score.
    pub fn is_validated(&self) -> bool {
        !self.validation_loss.is_nan()
    }
}

fn null_as_nan<'de, D: Deserializer<'de>>(deserializer: D) -> Result<f64, D::Error> {
    Ok(Option::deserialize(deserializer)?.unwrap_or(f64::NAN))
}

/// Whether later weights replace the best checkpoint, given both validation losses. A tie keeps the
/// earlier weights. Without a validation split, the later ones always win.
pub(crate) fn is_better(later_loss: f64, best_loss: f64) -> bool {
    later_loss < best_loss || best_loss.is_nan()
}

/// Which of a run's two sets of weights.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
pub enum Checkpoint {
    /// The weights with the lowest validation loss or, without a validation split, the latest.
    Best,
    /// The latest weights.
    Last,
}

/// Why the loop ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Ending {
    /// It took `train.steps` steps.
    Finished,
    /// `train.patience` evaluations passed without a new best.
    OutOfPatience,
    /// It reached `stop_after`, and can be resumed.
    Paused,
    /// It was told to stop, and can be resumed.
    Interrupted,
}

/// Every evaluation of a run, from step 0 on.
#[derive(Clone, Debug, PartialEq)]
pub struct History {
    evaluations: Vec<Metrics>,
    best: usize,
}

impl History {
    pub(super) fn starting_with(first: Metrics) -> Self {
        Self { evaluations: vec![first], best: 0 }
    }

    /// The history of these `evaluations`, if there are any.
    pub(crate) fn new(evaluations: impl IntoIterator<Item = Metrics>) -> Option<Self> {
        let mut evaluations = evaluations.into_iter();
        let mut history = Self::starting_with(evaluations.next()?);
        evaluations.for_each(|metrics| _ = history.record(metrics));
        Some(history)
    }

    /// Adds an evaluation, and says whether it is the new best.
    pub(crate) fn record(&mut self, metrics: Metrics) -> bool {
        let is_best = is_better(metrics.validation_loss, self.best().validation_loss);
        if is_best {
            self.best = self.evaluations.len();
        }
        self.evaluations.push(metrics);
        is_best
    }

    /// Every evaluation, in order.
    pub fn evaluations(&self) -> &[Metrics] {
        &self.evaluations
    }

    /// The evaluation with the lowest validation loss.
    pub fn best(&self) -> Metrics {
        self.evaluations[self.best]
    }

    /// The most recent evaluation.
    pub fn latest(&self) -> Metrics {
        self.evaluations[self.evaluations.len() - 1]
    }

    /// Why training is over, if it is. The history can tell, because the last step is always
    /// evaluated.
    pub(crate) fn ending(&self, config: &TrainConfig) -> Option<Ending> {
        if self.latest().step >= config.steps {
            return Some(Ending::Finished);
        }
        self.is_out_of_patience(config).then_some(Ending::OutOfPatience)
    }

    /// Whether `train.patience` evaluations have passed without a new best. A patience of 0 never
    /// runs out. Early evaluations do not count, because they are only a few steps apart.
    pub(crate) fn is_out_of_patience(&self, config: &TrainConfig) -> bool {
        let since_best = &self.evaluations[self.best + 1..];
        let waited = since_best.iter().filter(|metrics| !config.is_early(metrics.step));
        config.patience > 0 && waited.count() as u64 >= config.patience
    }

    pub(crate) fn to_jsonl(&self) -> String {
        self.evaluations
            .iter()
            .map(|metrics| serde_json::to_string(metrics).expect("numbers serialize") + "\n")
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::config;

    #[test]
    fn the_lowest_validation_loss_wins_and_patience_counts_from_it() {
        let at = |step, validation_loss| Metrics {
            step,
            train_loss: 1.0 / (step + 1) as f64,
            validation_loss,
        };
        let mut history = History::new([at(0, 4.0)]).unwrap();
        let marks =
            [at(1, 4.5), at(2, 3.0), at(3, 3.0), at(4, 3.5)].map(|metrics| history.record(metrics));
        assert_eq!(marks, [false, true, false, false]);
        assert_eq!((history.best().step, history.latest().step), (2, 4));
        let has_run_out = |overrides: &[&str]| history.is_out_of_patience(&config(overrides).train);
        assert!(!has_run_out(&["train.eval_every=1"]));
        assert!(has_run_out(&["train.eval_every=1", "train.patience=2"]));
        assert!(!has_run_out(&["train.eval_every=1", "train.patience=3"]));
        assert!(!has_run_out(&["train.eval_every=3", "train.eval_early=4", "train.patience=2"]));
    }
}
