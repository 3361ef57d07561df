//! `bigram train`: turns the loop's events into lines and a bar.

use std::sync::{Mutex, OnceLock};

use console::style;

use super::arguments::TrainArguments;
use super::opening::opening;
use super::progress::Progress;
use super::signals::Signals;
use super::summary::{self, Summary};
use super::terminal::{
    is_closed_pipe, print, print_aside, print_error, print_json, print_warnings,
};
use crate::account::Verdict;
use crate::account::advice::advise;
use crate::corpus::Reading;
use crate::support::display::{grouped, perplexity};
use crate::train::{Event, Metrics, Options};
use crate::{Error, Settings, Warning};

pub fn train(arguments: TrainArguments) -> anyhow::Result<u8> {
    let mut settings = arguments
        .overrides
        .applied_to(arguments.config.map(Settings::load).transpose()?.unwrap_or_default())?;
    if !arguments.files.is_empty() {
        settings.set_files(&arguments.files)?;
    }
    let options = Options {
        out: arguments.out,
        resume: arguments.resume,
        stop_after: arguments.stop_after,
        ..Options::default()
    };
    let signals = Signals::catch(&options.interrupt)?;
    if arguments.json {
        // The lines for people go to standard error, so that is what decides their colour.
        console::set_colors_enabled(console::colors_enabled_stderr());
    }
    // A failure to print does not stop training. It is reported at the end.
    let progress = Progress::new();
    let output_failure = OnceLock::new();
    let say = |text: String| {
        if arguments.json {
            progress.aside(|| print_aside(&text));
        } else if let Err(failure) = progress.aside(|| print(&text)) {
            output_failure.get_or_init(|| anyhow::Error::from(failure));
        }
    };
    let batch_loss = Mutex::new(None);
    let batch_loss = || batch_loss.lock().expect("no holder panics");
    let warned = Mutex::new(Vec::new());
    let warned = || warned.lock().expect("no holder panics");
    let setup = OnceLock::new();
    let trained = crate::train(&settings, &options, &|event| match event {
        Event::Reading(reading) => {
            if let Reading::Notice(warning) = reading {
                warned().push(warning.clone());
            }
            progress.reading(reading);
        }
        Event::Started { trainer, folder } => {
            setup.get_or_init(|| trainer.setup().clone());
            say(opening(&settings, trainer, folder, options.resume));
            progress.begin_steps(trainer.steps_taken(), trainer.setup().config.train.steps);
        }
        Event::Stepped(step) => progress.set_step(step),
        Event::BatchLoss(loss) => *batch_loss() = Some(loss),
        Event::Evaluated { metrics, is_best } => {
            say(evaluation_line(metrics, *batch_loss(), is_best))
        }
    });
    progress.finish();

    match trained {
        Err(error @ Error::Interrupted) => print_error(&error.into()),
        Err(error @ Error::Diverged { .. }) => {
            print_error(&error.into());
            if let Some(advice) =
                setup.get().and_then(|setup| advise(Verdict::Unstable, None, setup))
            {
                print_aside(&summary::advice_in_words(&advice.as_flags()));
            }
            return Ok(1);
        }
        Err(error) => return Err(error.into()),
        Ok(outcome) => {
            let mut account = None;
            if let Some(way_forward) = summary::way_forward(&outcome) {
                say(way_forward);
            } else {
                let account = account.insert(outcome.model.account()?);
                let is_new = |warning: &&Warning| !warned().contains(warning);
                print_warnings(account.warnings.iter().filter(is_new).cloned());
                say(summary::in_words(&outcome, account));
            }
            if arguments.json {
                let account = &account.map_or_else(|| outcome.model.account(), Ok)?;
                let run = outcome.run.path().to_string_lossy().into_owned();
                print_json(&Summary { run, step: outcome.step, account })?;
            }
        }
    }
    output_failure
        .into_inner()
        .filter(|failure| !is_closed_pipe(failure))
        .map_or(Ok(signals.exit_code()), Err)
}

fn evaluation_line(metrics: Metrics, batch_loss: Option<f64>, is_best: bool) -> String {
    let Metrics { step, train_loss, validation_loss } = metrics;
    let of_batch = batch_loss.map_or(String::new(), |loss| format!("  {loss:>10.4}"));
    let of_training = format!("{:>7}{of_batch}  {train_loss:>10.4}", grouped(step));
    if !metrics.is_validated() {
        return of_training;
    }
    let mark = if is_best { style("  * best").green().to_string() } else { String::new() };
    format!("{of_training}  {validation_loss:>15.4}  {:>10}{mark}", perplexity(validation_loss))
}
