//! The settings to try after a run that is not sound.
//!
//! The defaults are the best settings that we know, so advice leads back to them. It undoes as few
//! of the user's choices as may be enough, and the next run's advice undoes more if it was not.

use super::verdict::Verdict;
use crate::config::{BatchSize, Config, Key, ModelKind, OptimizerKind, Stage, TrainConfig, Values};
use crate::corpus::Split;
use crate::setup::Setup;

/// SGD and sampled batches fit characters and bytes. With more tokens, most pairs are so rare that
/// no rate and no affordable number of steps is enough.
const MOST_TOKENS_FOR_ANY_OPTIMIZER: usize = 300;

/// With smaller batches, the rate that suits the optimizer can diverge.
const SMALLEST_BATCH: u64 = 256;

/// These say how a run is watched or where it runs, so advice leaves them alone.
const NEUTRAL: [&str; 5] =
    ["train.eval_every", "train.eval_early", "train.seed", "train.device", "train.kernels"];

/// The settings to add to those that a run was trained with.
pub(crate) struct Advice {
    pub settings: Values,
    /// What they amount to. It completes the sentence "Try ...".
    in_words: String,
}

impl Advice {
    /// A sentence that introduces the settings, and the settings as flags.
    pub fn as_flags(&self) -> (String, String) {
        let flag = |(key, value): (&String, &toml::Value)| {
            format!("--set {key}={}", value.as_str().map_or(value.to_string(), str::to_owned))
        };
        let flags = Vec::from_iter(self.settings.iter().map(flag));
        (format!("Try {}. Add this for a new run:", self.in_words), flags.join(" "))
    }
}

/// What to change. The first three undo more and more of the user's choices.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Remedy {
    Recipe,
    Optimizer,
    Model,
    KneserNey,
    /// Stop at this step, where the run was best.
    FewerSteps(u64),
}

impl Remedy {
    /// Whether the user's choice for `key` stays.
    fn keeps(self, key: &Key) -> bool {
        match key.name {
            _ if matches!(self, Self::FewerSteps(_)) => true,
            name if key.stage != Stage::Training || NEUTRAL.contains(&name) => true,
            "train.optimizer" | "train.batch_size" => self < Self::Optimizer,
            name => name.starts_with("model.") && self < Self::Model,
        }
    }
}

/// The smallest remedy for `verdict` that would change anything. `leading_step` is the run's best
/// step, if the model was ahead of Kneser-Ney there.
pub(crate) fn advise(verdict: Verdict, leading_step: Option<u64>, setup: &Setup) -> Option<Advice> {
    use Remedy::*;
    let Config { model, train, .. } = &setup.config;
    let is_sgd_or_sampled =
        train.optimizer == OptimizerKind::Sgd || train.batch_size != BatchSize::Full;
    let has_many_tokens = setup.tokenizer.vocabulary().size > MOST_TOKENS_FOR_ANY_OPTIMIZER;
    let mut remedies = match (verdict, leading_step) {
        (Verdict::Sound, _) => return None,
        (Verdict::Overfitted, Some(step)) if model.classes > 0 => vec![FewerSteps(step)],
        (Verdict::Overfitted, _) => vec![Model],
        _ if is_sgd_or_sampled && has_many_tokens => vec![Optimizer, Model],
        _ => vec![Recipe, Optimizer, Model],
    };
    if leading_step.is_none() {
        remedies.push(KneserNey);
    }
    remedies.into_iter().find_map(|remedy| {
        let settings = Some(changes(remedy, verdict, setup)).filter(|found| !found.is_empty())?;
        let in_words = match remedy {
            Remedy::Recipe => recipe_in_words(&settings, &setup.config.train),
            Remedy::Optimizer => "the default optimizer on full batches".into(),
            Remedy::Model => "the default model with its default settings".into(),
            Remedy::KneserNey => "Kneser-Ney itself, which needs no training".into(),
            Remedy::FewerSteps(_) => "fewer steps".into(),
        };
        Some(Advice { settings, in_words })
    })
}

fn recipe_in_words(changes: &Values, own: &TrainConfig) -> String {
    let phrase = |(key, value): (&String, &toml::Value)| match key.as_str() {
        "train.learning_rate" if value.as_float() < Some(own.learning_rate) => {
            Some("a lower learning rate")
        }
        "train.learning_rate" => Some("a higher learning rate"),
        "train.steps" => Some("more steps"),
        "train.batch_size" => Some("larger batches"),
        _ => None,
    };
    let mut phrases = Vec::from_iter(changes.iter().filter_map(phrase));
    if phrases.len() < changes.len() {
        phrases.push("the defaults of the settings below");
    }
    phrases.join(" and ")
}

/// The settings that `remedy` changes, with their new values.
fn changes(remedy: Remedy, verdict: Verdict, setup: &Setup) -> Values {
    let corpus = Some(setup.pairs(Split::Train).size());
    let own = &setup.config.train;
    let asked = setup.asked();
    let mut next = asked.only(|key| remedy.keeps(key));
    match remedy {
        Remedy::Recipe => {
            if let Some(BatchSize::Pairs(pairs)) = &mut next.train.batch_size {
                *pairs = SMALLEST_BATCH.max(*pairs);
            }
            // Half of the usual steps is seldom the trouble.
            let usual_steps = next.with_defaults(corpus).train.steps;
            next.train.steps = asked.train.steps.filter(|&steps| 2 * steps >= usual_steps);
            let usual_rate = next.with_defaults(corpus).train.learning_rate;
            if verdict == Verdict::Unstable && own.learning_rate < usual_rate {
                next.train.learning_rate = Some(own.learning_rate);
            }
        }
        Remedy::KneserNey => next.model.kind = Some(ModelKind::KneserNey),
        Remedy::FewerSteps(steps) => {
            next.train.steps = Some(steps.max(1));
            // A shorter run would otherwise get a higher rate.
            next.train.learning_rate = Some(own.learning_rate);
        }
        Remedy::Optimizer | Remedy::Model => {}
    }

    // A setting cannot be unset on a command line, so each one that was chosen gets its new value.
    let wanted = next.with_defaults(corpus);
    let wanted_settings = wanted.settings();
    let is_changed = |key: &Key| {
        let is_stated = key.is_set(&asked) || key.is_set(&next);
        is_stated && key.applies_to(&wanted) && key.differs(&wanted_settings, &asked)
    };
    let mut values = wanted.values();
    values.retain(|name, _| Key::named(name).is_some_and(is_changed));
    values
}
