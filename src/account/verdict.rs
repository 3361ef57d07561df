//! Judges a finished run by its losses. A verdict states only what was checked here.

use serde::Serialize;

use crate::config::BatchSize;
use crate::dataset::baseline::Baselines;
use crate::support::display::grouped;
use crate::training_loop::{History, Metrics};

/// With fewer validation pairs, chance alone can open a gap of [`CLEARLY_BEHIND`].
pub(super) const FEWEST_PAIRS: u64 = 300;

/// A rise in loss that is more than noise: in nats, so 5% in perplexity. Losses wander by a tenth
/// of this as a sound run settles.
const CLEAR_RISE: f64 = 0.05;

/// A gap to Kneser-Ney that is more than noise: in nats, so 10% in perplexity. A sound model of a
/// tiny text can trail Kneser-Ney by less.
const CLEARLY_BEHIND: f64 = 0.1;

/// How training went. A run gets the first of these that fits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    /// Validation loss is near or below Kneser-Ney's, and ends near its best.
    Sound,
    /// Training loss rose above ln V, or clearly from one evaluation to a later one.
    Unstable,
    /// Validation loss turned up while training loss fell. Or the model trails Kneser-Ney on the
    /// validation text, and leads it on the training text.
    Overfitted,
    /// None of the others fits.
    Undertrained,
}

impl std::fmt::Display for Verdict {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.serialize(formatter)
    }
}

/// The verdict on `history`, and the figures behind it in a sentence.
///
/// `baselines` are those of the validation split. Kneser-Ney's loss on the training split is slow
/// to compute, so it is asked for only if the verdict depends on it.
pub(super) fn judge(
    history: &History,
    baselines: Baselines,
    batch_size: BatchSize,
    kneser_ney_in_training: impl FnOnce() -> f64,
) -> (Verdict, String) {
    let best = history.best();
    let last = history.latest();
    let kneser_ney = baselines.kneser_ney;
    let is_behind = best.validation_loss > kneser_ney + CLEARLY_BEHIND;
    let has_turned_up = last.validation_loss > best.validation_loss + CLEAR_RISE;
    let standing = format!(
        "The best validation loss, {:.4}, is {} Kneser-Ney's",
        best.validation_loss,
        gap(best.validation_loss, kneser_ney)
    );

    let instability = instability(history.evaluations(), baselines.uniform, batch_size);
    if !is_behind && !has_turned_up {
        let ending = gap(last.validation_loss, best.validation_loss);
        let mut reason = format!("{standing}, and the last is {ending} the best.");
        reason.extend(instability.map(|rise| format!(" On the way, training loss {rise}.")));
        return (Verdict::Sound, reason);
    }
    if let Some(rise) = instability {
        return (Verdict::Unstable, format!("Training loss {rise}."));
    }
    let turn = format!(
        "After step {}, validation loss rose from {:.4} to {:.4}",
        grouped(best.step),
        best.validation_loss,
        last.validation_loss
    );
    if has_turned_up && last.train_loss < best.train_loss {
        let fall = format!("fell from {:.4} to {:.4}", best.train_loss, last.train_loss);
        return (Verdict::Overfitted, format!("{turn}, while training loss {fall}."));
    }
    if !is_behind {
        return (Verdict::Undertrained, format!("{turn}, and training loss did not fall either."));
    }
    let in_training = kneser_ney_in_training();
    let lead = format!(
        "the last loss, {:.4}, is {} Kneser-Ney's.",
        last.train_loss,
        gap(last.train_loss, in_training)
    );
    if last.train_loss < in_training {
        (Verdict::Overfitted, format!("{standing}. But on the training text {lead}"))
    } else {
        (Verdict::Undertrained, format!("{standing}. On the training text too, {lead}"))
    }
}

/// Where the training loss went the wrong way, if it did by more than small batches explain.
fn instability(evaluations: &[Metrics], uniform: f64, batch_size: BatchSize) -> Option<String> {
    // A sampled gradient is off by about one over the root of the batch's size.
    let noise = match batch_size {
        BatchSize::Full => 0.0,
        BatchSize::Pairs(pairs) => 1.0 / (pairs as f64).sqrt(),
    };
    let rise = |&(from, to): &(Metrics, Metrics)| to.train_loss - from.train_loss;
    let from_lowest = evaluations.iter().scan(evaluations[0], |lowest, &metrics| {
        if metrics.train_loss < lowest.train_loss {
            *lowest = metrics;
        }
        Some((*lowest, metrics))
    });
    let steepest = from_lowest.max_by(|a, b| rise(a).total_cmp(&rise(b)))?;
    let highest = evaluations.iter().max_by(|a, b| a.train_loss.total_cmp(&b.train_loss))?;
    let at = |at: Metrics| format!("{:.4} at step {}", at.train_loss, grouped(at.step));

    // Step 0 can be a rounding error above ln V, so the margin is not zero.
    if highest.train_loss > uniform + CLEAR_RISE / 10.0 + noise {
        return Some(format!("rose to {}, above ln V = {uniform:.4}", at(*highest)));
    }
    (rise(&steepest) > CLEAR_RISE + noise)
        .then(|| format!("rose from {} to {}", at(steepest.0), at(steepest.1)))
}

/// How `loss` stands to `other`, such as "0.0019 above".
fn gap(loss: f64, other: f64) -> String {
    match format!("{:.4}", (loss - other).abs()) {
        size if size == "0.0000" => "level with".into(),
        size if loss > other => format!("{size} above"),
        size => format!("{size} below"),
    }
}
