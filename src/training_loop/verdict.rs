//! Judges a finished run by its losses: sound, overfitted or undertrained.

use serde::Serialize;

use super::history::History;
use crate::dataset::baseline::Baselines;

/// A rise in validation loss that is more than noise: in nats, so 5% in perplexity. Losses wander
/// by a tenth of this as a sound run settles.
const CLEAR_RISE: f64 = 0.05;

/// A gap to Kneser-Ney that is more than noise: in nats, so 10% in perplexity. A sound model of a
/// tiny text can trail Kneser-Ney by less.
const CLEARLY_BEHIND: f64 = 0.1;

/// A run is judged by its validation loss, against its own best and against Kneser-Ney's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, thiserror::Error)]
#[serde(rename_all = "lowercase")]
#[allow(missing_docs, reason = "each has its sentence")]
pub enum Verdict {
    #[error(
        "Verdict: overfitted. The model fits its training text far better than text that it has \
         not seen.\nThe best checkpoint is kept. Try the sparse model with its own penalties, or \
         more text."
    )]
    Overfitted,
    #[error(
        "Verdict: undertrained. The model is still behind plain counting, even on its training \
         text.\nTry more train.steps, or a train.learning_rate nearer to the default."
    )]
    Undertrained,
    #[error(
        "Verdict: sound. Validation loss fell, stayed down, and is near or below that of counting."
    )]
    Sound,
}

impl Verdict {
    /// `baselines` are those of the validation split. A run without steps, or without that split,
    /// gets no verdict.
    pub fn of(history: &History, baselines: Baselines) -> Option<Self> {
        let best = history.best();
        let last = history.latest();
        if last.step == 0 || !last.is_validated() {
            return None;
        }
        let has_turned_up = last.validation_loss > best.validation_loss + CLEAR_RISE
            && last.train_loss < best.train_loss;
        let is_behind = best.validation_loss > baselines.kneser_ney + CLEARLY_BEHIND;
        // A model has memorized its training text if it beats the baseline there, but not on new
        // text.
        let has_memorized = last.train_loss < baselines.kneser_ney && best.step < last.step;
        Some(if has_turned_up || is_behind && has_memorized {
            Self::Overfitted
        } else if is_behind {
            Self::Undertrained
        } else {
            Self::Sound
        })
    }
}
