//! `bigram train`: turns the loop's events into lines and a bar.

use std::path::Path;
use std::sync::OnceLock;
use std::sync::atomic::Ordering;

use crate::display::{counted, grouped, printable, size};
use crate::train::Metrics;
use crate::train::{Ending, Event, Options, Setup};
use crate::{Error, Settings, Split, Trainer};
use console::style;

use super::arguments::{Train, overridden};
use super::progress::Progress;
use super::signals::Signals;
use super::summary;
use super::terminal::{
    perplexity, print, print_aside, print_error, print_json, print_warning, shown,
};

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

/// What is about to be trained, and on what.
fn opening(settings: &Settings, trainer: &Trainer, folder: &Path, is_resumed: bool) -> String {
    let setup @ Setup { config, dataset, .. } = &**trainer.setup();
    let (vocabulary, resumed_at) =
        (setup.tokenizer.vocabulary(), is_resumed.then_some(trainer.steps_taken()));
    let no_config = if resumed_at.is_some() { "the run's own" } else { "none: the defaults" };
    let pairs =
        Split::ALL.map(|split| format!("{} {split}", grouped(dataset[split].pairs.total())));
    let method = if !config.data.is_ready_made() {
        config.data.split.to_string()
    } else {
        "ready-made".to_owned()
    };
    let source = config
        .tokenizer
        .source
        .as_ref()
        .filter(|_| vocabulary.kind == crate::config::TokenizerKind::Pretrained);
    let resumed =
        resumed_at.map_or(String::new(), |step| format!(", resumed at step {}", grouped(step)));
    let facts = [
        ("config", printable(&settings.origin().unwrap_or(no_config.into()))),
        ("corpus", corpus(setup)),
        ("pairs", format!("{} ({method})", pairs.join(", "))),
        (
            "tokenizer",
            format!(
                "{}, V = {}",
                source.map_or(vocabulary.kind.to_string(), |source| shown(source.as_ref())),
                grouped(vocabulary.size as u64)
            ),
        ),
        (
            "model",
            format!("{}, {}", config.model, counted(trainer.weight_count() as u64, "weight")),
        ),
        ("run", shown(folder) + &resumed),
    ];
    let mut lines = facts
        .map(|(name, fact)| format!("{} {fact}", style(format!("{name:<10}")).dim()))
        .join("\n");
    lines += &format!(
        "\n\nln V = {:.4}: the loss of a model that knows nothing yet.",
        setup.uniform_loss()
    );
    if trainer.ending().is_none() {
        lines += &format!(
            "\n\n{}",
            style(format!(
                "{:>7}  {:>10}  {:>15}  {:>10}",
                "step", "train loss", "validation loss", "perplexity"
            ))
            .bold()
        );
    }
    lines
}

fn corpus(setup: &Setup) -> String {
    const NAMED: usize = 3;
    let files: Vec<_> = setup.provenance.files.iter().flatten().collect();
    let mut names =
        files.iter().take(NAMED).map(|file| shown(&file.path)).collect::<Vec<_>>().join(", ");
    if files.len() > NAMED {
        names = format!("{} ({names}, ...)", counted(files.len() as u64, "file"));
    }
    let texts = || setup.dataset.0.iter().map(|split| &split.text);
    let kind = match texts().map(|text| text.documents).sum() {
        0 => "of running text".to_owned(),
        documents => format!("in {}", counted(documents, "document")),
    };
    let skipped = match setup.provenance.skipped_records {
        0 => String::new(),
        skipped => format!("; skipped {}", counted(skipped, "null or empty record")),
    };
    let copies = match (setup.provenance.copies, setup.provenance.all_copies_counted) {
        (0, _) => String::new(),
        (copies, are_all) => format!(
            "; {}{} a copy of an earlier one, kept in its split and scored once if held out",
            if are_all { "" } else { "at least " },
            if copies == 1 { "1 is".into() } else { format!("{} copies, each", grouped(copies)) },
        ),
    };
    format!("{names}: {} {kind}{skipped}{copies}", size(texts().map(|text| text.bytes).sum()))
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
