//! What `bigram train` says at the end.

use crate::Split;
use crate::display::grouped;
use crate::run::Outcome;
use crate::train::Ending;
use crate::train::History;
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
            "Training loss ended {:.4} above the floor, {floor:.4}, which no bigram can beat.\n{}",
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

/// The validation loss against the step.
fn curve(history: &History) -> String {
    let points: Vec<_> = history
        .evaluations()
        .iter()
        .map(|metrics| (metrics.step as f32, metrics.validation_loss as f32))
        .collect();
    let low = history.best().validation_loss as f32;
    let high = points.iter().map(|&(_, loss)| loss).fold(low + 0.01, f32::max);
    let (line, (width, height), last_step) =
        (Shape::Lines(&points), CURVE_SIZE, history.latest().step);
    let mut chart = Chart::new_with_y_range(width, height, 0.0, last_step as f32, low, high);
    let chart = chart.lineplot(&line);
    chart.figures();
    let frame = chart.frame().replace('\u{2800}', " ");

    let mut lines = vec!["validation loss".to_owned()];
    for (row, dots) in frame.lines().enumerate() {
        let label = match row {
            0 => format!("{high:.2}"),
            _ if row + 1 == frame.lines().count() => format!("{low:.2}"),
            _ => String::new(),
        };
        lines.push(format!("{label:>7} │{}", dots.trim_end()));
    }
    let columns = width as usize / 2;
    lines.push(format!("{:>7} └{}", "", "─".repeat(columns + 1)));
    lines.push(format!("{:>9}0{:>columns$}", "", format!("step {}", grouped(last_step))));
    lines.join("\n")
}
