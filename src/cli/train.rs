//! `bigram train`: turns the loop's events into lines and a bar.

use std::sync::OnceLock;
use std::sync::atomic::Ordering;

use crate::display::grouped;
use crate::train::Metrics;
use crate::train::{Ending, Event, Options};
use crate::{Error, Settings};
use console::style;

use super::arguments::{Train, overridden};
use super::opening::opening;
use super::progress::Progress;
use super::signals::Signals;
use super::summary;
use super::terminal::{perplexity, print, print_aside, print_error, print_json, print_warning};

pub fn train(arguments: Train) -> anyhow::Result<u8> {
    let mut settings = overridden(
        arguments.config.map(Settings::load).transpose()?.unwrap_or_default(),
        &arguments.set,
    )?;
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
    let say = |text: &str| {
        if arguments.json {
            print_aside(text);
            return Ok(());
        }
        print(text)
    };

    let (progress, output_failure) = (Progress::new(), OnceLock::new());
    let say_or_stop = |text: String| {
        if let Err(failure) = progress.aside(|| say(&text)) {
            output_failure.get_or_init(|| failure);
            options.interrupt.store(true, Ordering::Relaxed);
        }
    };
    let trained = crate::train(&settings, &options, &|event| match event {
        Event::Reading(reading) => progress.reading(reading),
        Event::Started { trainer, folder } => {
            say_or_stop(opening(&settings, trainer, folder, options.resume));
            progress.begin_steps(trainer.steps_taken(), trainer.setup().config.train.steps);
        }
        Event::Stepped(step) => progress.set_step(step),
        Event::Evaluated { metrics, is_best } => say_or_stop(evaluation_line(metrics, is_best)),
    });
    drop(progress);

    match (trained, output_failure.into_inner()) {
        (Err(error @ Error::Interrupted), _) => print_error(&error.into()),
        (Err(error), _) => return Err(error.into()),
        (Ok(_), Some(failure)) => return Err(failure.into()),
        (Ok(outcome), None) => {
            say(&summary::in_words(&outcome))?;
            if outcome.ending == Ending::Finished && outcome.history.best().step == 0 {
                print_warning(
                    "no step beat the untrained model on the validation split: try a lower \
                     train.learning_rate, or more text",
                );
            }
            if arguments.json {
                print_json(&summary::as_json(&outcome))?;
            }
        }
    }
    Ok(signals.exit_code())
}

fn evaluation_line(
    Metrics { step, train_loss, validation_loss }: Metrics,
    is_best: bool,
) -> String {
    let mark = if is_best { style("  * best").green().to_string() } else { String::new() };
    format!(
        "{:>7}  {train_loss:>10.4}  {validation_loss:>15.4}  {:>10}{mark}",
        grouped(step),
        perplexity(validation_loss)
    )
}
