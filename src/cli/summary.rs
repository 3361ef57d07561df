//! What `bigram train` says at the end.

use console::style;
use serde_json::{Value, json};
use textplots::{Chart, Plot, Shape};

use super::evaluate::{baseline_table, model_name, reading_of};
use super::terminal::{command, shown};
use crate::Split;
use crate::baseline::Baselines;
use crate::run::{Outcome, Run};
use crate::support::display::grouped;
use crate::train::{Checkpoint, Ending, History, Metrics, Verdict};

/// In braille dots, two to a column and four to a line.
const CURVE_SIZE: (u32, u32) = (100, 28);

pub fn in_words(outcome: &Outcome, baselines: Option<Baselines>) -> String {
    let Outcome { run, history, best, .. } = outcome;
    let path = run.path();
    let config = &run.config().train;
    let step = grouped(outcome.step);
    let resume = command("train --resume", path);
    let is_out_of_patience = outcome.ending == Ending::OutOfPatience;
    let mut ending = match outcome.ending {
        Ending::Paused | Ending::Interrupted => {
            return format!(
                "\nStopped at step {step} of {}, and saved. To go on:\n  {resume}",
                grouped(config.steps)
            );
        }
        _ if run.config().only_counts() => {
            return format!(
                "\nCounted, and not trained. To train on these counts:\n  {}",
                command("train", path)
            );
        }
        _ if config.steps == 0 => {
            "Kneser-Ney's weights follow from the counts, so it takes no steps.".into()
        }
        _ if outcome.step > outcome.first_step => curve(history),
        _ => format!("{} is already finished, at step {step}.", shown(path)),
    };
    if is_out_of_patience {
        ending += &format!(
            "\n\nFinished early at step {step}, with no new best for train.patience = {} \
             evaluations.",
            config.patience
        );
    } else if outcome.step == outcome.first_step && config.steps > 0 {
        ending +=
            &format!(" To make it longer:\n  {resume} --set train.steps={}", 2 * outcome.step);
    }

    let floor = run.setup().pairs(Split::Train).floor();
    let above_floor = format!(
        "Training loss ended {:.4} above the floor, {floor:.4}, which no bigram can beat on the \
         training text.",
        (history.latest().train_loss - floor).max(0.0)
    );
    let mut paragraphs = vec![format!("\n{ending}")];
    if let Some(baselines) = baselines {
        let name = model_name(run.config(), Checkpoint::Best, best.step);
        paragraphs.push(baseline_table("validation", &name, best.validation_loss, baselines));
        paragraphs.push(format!("{above_floor}\n{}", reading_of(best.validation_loss)));
        paragraphs.extend(Verdict::of(history, baselines).map(|verdict| verdict.to_string()));
    } else {
        let kept = if config.steps > 0 { "the last step is kept, and " } else { "" };
        paragraphs.push(format!(
            "{above_floor}\nThere is no validation split, so {kept}nothing here measures new text."
        ));
    }
    paragraphs.push(next_commands(run));
    paragraphs.join("\n\n")
}

fn next_commands(run: &Run) -> String {
    let eval = command("eval", run.path());
    let first = match [Split::Test, Split::Validation].map(|split| run.setup().has(split)) {
        [true, _] => eval,
        [false, true] => eval + " --split validation",
        [false, false] => command("export", run.path()) + " --format arpa --out model.arpa",
    };
    format!("Next:\n  {first}\n  {}", command("sample", run.path()))
}

pub fn as_json(outcome: &Outcome, baselines: Option<Baselines>) -> Value {
    let setup = outcome.run.setup();
    let pairs = |split| setup.pairs(split).total();
    let is_finished = matches!(outcome.ending, Ending::Finished | Ending::OutOfPatience);
    let verdict = baselines
        .filter(|_| is_finished)
        .and_then(|baselines| Verdict::of(&outcome.history, baselines));
    json!({
        "run": outcome.run.path().to_string_lossy(),
        "vocab_size": setup.tokenizer.vocabulary().size,
        "step": outcome.step,
        "finished": is_finished,
        "verdict": verdict,
        "best_step": outcome.best.step,
        "best_validation_loss": outcome.best.validation_loss,
        "floor": setup.pairs(Split::Train).floor(),
        "pairs": {
            "train": pairs(Split::Train),
            "validation": pairs(Split::Validation),
            "test": pairs(Split::Test),
        },
        "baselines": baselines,
        "overlap": setup.dataset.overlap(&setup.dataset[Split::Validation]),
        "unknown_in_new_text": setup.provenance.unknown_in_new_text,
        "files": setup.provenance.files.iter().map(Vec::len).sum::<usize>(),
        "copies": setup.provenance.copies,
        "copies_is_lower_bound": setup.provenance.has_uncounted_copies,
        "skipped_records": setup.provenance.skipped_records,
    })
}

/// Both losses against the step. Without colour, the training loss is the dotted one.
fn curve(history: &History) -> String {
    let (width, height) = CURVE_SIZE;
    let last_step = history.latest().step;
    let losses = || {
        history
            .evaluations()
            .iter()
            .flat_map(|metrics| [metrics.train_loss as f32, metrics.validation_loss as f32])
    };
    let low = losses().fold(f32::INFINITY, f32::min);
    let high = losses().fold(low + 0.01, f32::max);
    let frame = |loss: fn(&Metrics) -> f64| {
        let points = Vec::from_iter(
            history.evaluations().iter().map(|metrics| (metrics.step as f32, loss(metrics) as f32)),
        );
        let line = Shape::Lines(&points);
        let mut chart = Chart::new_with_y_range(width, height, 0.0, last_step as f32, low, high);
        let chart = chart.lineplot(&line);
        chart.figures();
        chart.frame()
    };
    let training = frame(|metrics| metrics.train_loss);
    let is_validated = history.latest().is_validated();
    let validation = if is_validated {
        frame(|metrics| metrics.validation_loss)
    } else {
        training.replace(|cell| cell != '\n', " ")
    };

    let of_validation = is_validated.then(|| format!("{} validation, ", style("⠒⠒⠒").yellow()));
    let legend =
        format!("loss: {}{} training", of_validation.unwrap_or_default(), style("⠂⠂⠂").cyan());
    let mut lines = vec![legend];
    for (row, (training, validation)) in training.lines().zip(validation.lines()).enumerate() {
        let label = match row as u32 {
            0 => format!("{high:.2}"),
            row if row == height / 4 => format!("{low:.2}"),
            _ => String::new(),
        };
        let cells = String::from_iter(training.chars().zip(validation.chars()).map(overlaid));
        lines.push(format!("{label:>7} │{}", cells.trim_end()));
    }
    let columns = width as usize / 2;
    lines.push(format!("{:>7} └{}", "", "─".repeat(columns + 1)));
    lines.push(format!("{:>9}0{:>columns$}", "", format!("step {}", grouped(last_step))));
    lines.join("\n")
}

/// Merges a braille cell of each curve into one. The training curve keeps only its left dots.
fn overlaid((training, validation): (char, char)) -> String {
    const BLANK: u32 = 0x2800;
    const LEFT_COLUMN: u32 = 0b0100_0111;
    let dots = |cell: char| u32::from(cell).saturating_sub(BLANK);
    let training = dots(training) & LEFT_COLUMN;
    let validation = dots(validation);
    let cell = style(char::from_u32(BLANK | training | validation).unwrap_or(' '));
    match (training, validation) {
        (0, 0) => " ".to_owned(),
        (_, 0) => cell.cyan().to_string(),
        _ => cell.yellow().to_string(),
    }
}
