//! The loss curves, drawn in braille characters.

use console::style;
use textplots::{Chart, Plot, Shape};

use crate::support::display::grouped;
use crate::train::{History, Metrics};

/// In braille dots, two to a column and four to a line.
const CURVE_SIZE: (u32, u32) = (100, 28);

/// Both losses against the step. Without colour, the training loss is the dotted one.
pub fn curve(history: &History) -> String {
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
