//! What `bigram train` says at the end.

use console::style;
use serde::Serialize;

use super::curve::curve;
use super::terminal::{command, drawn, labelled, wrapped};
use crate::Split;
use crate::account::{Account, Verdict, figures};
use crate::run::{Outcome, Run};
use crate::support::display::{grouped, shown};
use crate::train::{Checkpoint, Ending};

/// What `--json` prints.
#[derive(Serialize)]
pub struct Summary<'a> {
    pub run: String,
    pub step: u64,
    #[serde(flatten)]
    pub account: &'a Account,
}

/// How to go on, if training stopped before its end or only counted.
pub fn way_forward(outcome: &Outcome) -> Option<String> {
    let Outcome { run, step, ending, .. } = outcome;
    match ending {
        Ending::Paused | Ending::Interrupted => Some(format!(
            "\nStopped at step {} of {}, and saved. To go on:\n  {}",
            grouped(*step),
            grouped(run.config().train.steps),
            command("train --resume", run.path())
        )),
        _ if run.config().only_counts() => Some(format!(
            "\nCounted, and not trained. To train on these counts:\n  {}",
            command("train", run.path())
        )),
        _ => None,
    }
}

/// The account of a run that has finished.
pub fn in_words(outcome: &Outcome, account: &Account) -> String {
    let mut paragraphs = vec![format!("\n{}", how_it_ended(outcome))];
    paragraphs.push(wrapped(&format!(
        "Training loss ended {:.4} above the floor, {:.4}, which no bigram can beat on the \
         training text.",
        (outcome.history.latest().train_loss - account.floor).max(0.0),
        account.floor
    )));
    if let Some(validation) = &account.validation {
        let losses = figures::losses("validation", &outcome.model, Checkpoint::Best, validation);
        paragraphs.extend([drawn(losses), labelled(&figures::facts(validation))]);
    }

    let headline = style(account.headline()).bold();
    let headline = match account.verdict {
        Some(Verdict::Sound) => headline.green(),
        Some(_) => headline.yellow(),
        None => headline,
    };
    paragraphs.push(format!("{headline}\n{}", wrapped(&account.reason)));
    paragraphs.extend(account.advice_as_flags.as_ref().map(advice_in_words));
    paragraphs.push(next_commands(&outcome.run));
    paragraphs.join("\n\n")
}

pub fn advice_in_words((sentence, flags): &(String, String)) -> String {
    format!("{}\n  {flags}", wrapped(sentence))
}

fn how_it_ended(outcome: &Outcome) -> String {
    let config = &outcome.run.config().train;
    let path = outcome.run.path();
    let step = grouped(outcome.step);
    let has_stepped = outcome.step > outcome.first_step;
    if config.steps == 0 {
        return "Kneser-Ney's weights follow from the counts, so it takes no steps.".into();
    }
    let mut text = match has_stepped {
        true => curve(&outcome.history),
        false => format!("{} is already finished, at step {step}.", shown(path)),
    };
    if outcome.ending == Ending::OutOfPatience {
        text += &format!(
            "\n\nFinished early at step {step}, with no new best for train.patience = {} \
             evaluations.",
            config.patience
        );
    } else if !has_stepped {
        let resume = command("train --resume", path);
        text += &format!(" To make it longer:\n  {resume} --set train.steps={}", 2 * outcome.step);
    }
    text
}

fn next_commands(run: &Run) -> String {
    let eval = command("eval", run.path());
    let first = match [Split::Test, Split::Validation].map(|split| run.setup().has(split)) {
        [true, _] => eval,
        [false, true] => eval + " --split validation",
        [false, false] => command("export", run.path()) + " --format arpa --out model.arpa",
    };
    let [sample, report] = ["sample", "report"].map(|words| command(words, run.path()));
    format!("Next:\n  {first}\n  {sample}\n  {report}")
}
