//! What `bigram train` says at the end.

use crate::Split;
use crate::display::grouped;
use crate::run::Outcome;
use crate::train::Ending;
use crate::train::{History, Metrics};
use console::style;
use serde_json::{Value, json};
use textplots::{Chart, Plot, Shape};

use super::evaluate::{baseline_table, reading_of};
use super::terminal::{command, shown};

/// In braille dots, two to a column and four to a line.
const CURVE_SIZE: (u32, u32) = (100, 28);

pub fn in_words(outcome: &Outcome) -> String {
    let (path, step, config) =
        (outcome.run.path(), grouped(outcome.step), &outcome.run.config().train);
    let resume = command("train --resume", path);
    let has_trained = outcome.step > outcome.first_step;
    let ending = match outcome.ending {
        Ending::Paused | Ending::Interrupted => {
            return format!(
                "\nStopped at step {step} of {}, and saved. To go on:\n  {resume}",
                grouped(config.steps)
            );
        }
        Ending::Finished if has_trained => curve(&outcome.history),
        Ending::Finished => format!(
            "{} is already finished, at step {step}. To make it longer:\n  {resume} --set \
             train.steps={}",
            shown(path),
            2 * outcome.step
        ),
        Ending::OutOfPatience => {
            let tense = if has_trained {
                curve(&outcome.history) + "\n\nFinished"
            } else {
                format!("{} is already finished,", shown(path))
            };
            format!(
                "{tense} early at step {step}, with no new best for train.patience = {} \
                 evaluations.",
                config.patience
            )
        }
    };

    let (best, latest) = (outcome.best, outcome.history.latest());
    let dataset = outcome.run.dataset();
    let floor = dataset[Split::Train].pairs.floor();
    let no_test_split =
        if dataset[Split::Test].pairs.total() == 0 { " --split validation" } else { "" };
    [
        format!("\n{ending}"),
        baseline_table(
            "validation",
            &format!("best, step {}", grouped(best.step)),
            best.validation_loss,
            outcome.baselines(),
        ),
        format!(
            "Training loss ended {:.4} above the floor, {floor:.4}, which no bigram can beat on the \
             training text.\n{}",
            (latest.train_loss - floor).max(0.0),
            reading_of(best.validation_loss)
        ),
        format!("Next:\n  {}{no_test_split}\n  {}", command("eval", path), command("sample", path)),
    ]
    .join("\n\n")
}

pub fn as_json(outcome: &Outcome) -> Value {
    let (run, best) = (&outcome.run, outcome.best);
    let pairs = |split: Split| run.dataset()[split].pairs.total();
    json!({
        "run": run.path().to_string_lossy(),
        "vocab_size": run.tokenizer().vocabulary().size,
        "step": outcome.step,
        "finished": matches!(outcome.ending, Ending::Finished | Ending::OutOfPatience),
        "best_step": best.step,
        "best_validation_loss": best.validation_loss,
        "floor": run.dataset()[Split::Train].pairs.floor(),
        "pairs": {
            "train": pairs(Split::Train),
            "validation": pairs(Split::Validation),
            "test": pairs(Split::Test),
        },
        "baselines": outcome.baselines(),
        "files": run.setup().provenance.files.iter().map(Vec::len).sum::<usize>(),
        "copies": run.setup().provenance.copies,
        "skipped_records": run.setup().provenance.skipped_records,
    })
}

/// Both losses against the step. Without colour, the training loss is the dotted one.
fn curve(history: &History) -> String {
    let points = |loss: fn(&Metrics) -> f64| {
        Vec::from_iter(
            history.evaluations().iter().map(|metrics| (metrics.step as f32, loss(metrics) as f32)),
        )
    };
    let (training, validation) =
        (points(|metrics| metrics.train_loss), points(|metrics| metrics.validation_loss));
    let losses = || training.iter().chain(&validation).map(|&(_, loss)| loss);
    let low = losses().fold(f32::INFINITY, f32::min);
    let (high, (width, height), last_step) =
        (losses().fold(low + 0.01, f32::max), CURVE_SIZE, history.latest().step);
    let frame = |points: &[(f32, f32)]| {
        let (line, mut chart) = (
            Shape::Lines(points),
            Chart::new_with_y_range(width, height, 0.0, last_step as f32, low, high),
        );
        let chart = chart.lineplot(&line);
        chart.figures();
        chart.frame()
    };
    let (training, validation) = (frame(&training), frame(&validation));

    let legend =
        format!("loss: {} validation, {} training", style("⠒⠒⠒").yellow(), style("⠂⠂⠂").cyan());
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

/// One braille cell of each curve, as one.
fn overlaid((training, validation): (char, char)) -> String {
    const BLANK: u32 = 0x2800;
    const LEFT_COLUMN: u32 = 0b0100_0111;
    let dots = |cell: char| u32::from(cell).saturating_sub(BLANK);
    let (training, validation) = (dots(training) & LEFT_COLUMN, dots(validation));
    let cell = style(char::from_u32(BLANK | training | validation).unwrap_or(' '));
    match (training, validation) {
        (0, 0) => " ".to_owned(),
        (_, 0) => cell.cyan().to_string(),
        _ => cell.yellow().to_string(),
    }
}
