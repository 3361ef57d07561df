//! Several runs' validation curves on one page.

use std::f64::consts::LN_2;

use minijinja::context;
use minijinja::value::Serde;
use plotters::style::RGBColor;

use super::chart::{COLOURS, Chart, Line, span};
use super::render;
use crate::corpus::Split;
use crate::error::Result;
use crate::run::Run;
use crate::support::display::printable;
use crate::training::Checkpoint;

/// The page for `runs`. Its curves are in bits per byte, which every tokenizer shares.
pub fn overlay(runs: &[Run]) -> Result<String> {
    let (mut curves, mut marks, mut rows) = (Vec::new(), Vec::new(), Vec::new());
    for (run, colour) in runs.iter().zip(COLOURS.into_iter().cycle()) {
        let best = run.evaluate(Checkpoint::Best, Split::Validation)?;
        // Only the pairs' losses change in training, so each step's figure follows from the best's.
        let bits_per_nat =
            best.pairs as f64 / LN_2 / run.dataset()[Split::Validation].text.bytes as f64;
        let point = |step: u64, loss: f64| {
            (step as f64, best.bits_per_byte + (loss - best.loss) * bits_per_nat)
        };
        let history = run.history()?;
        let points = history
            .evaluations()
            .iter()
            .map(|metrics| point(metrics.step, metrics.validation_loss));
        curves.push((colour, Vec::from_iter(points)));
        marks.push((None, point(best.step, best.loss)));
        let RGBColor(red, green, blue) = colour;
        rows.push(context! {
            name => printable(&run.path().to_string_lossy()),
            colour => format!("rgb({red} {green} {blue})"),
            tokenizer => run.config().tokenizer.kind.to_string(),
            vocab_size => run.tokenizer().vocabulary().size,
            model => run.config().model.to_string(),
            omission => best.omission.map(|omission| omission.to_string()),
            best => Serde(&best),
        });
    }

    // From this quarter of each run on.
    let chart = |quarter: usize| {
        let shown = curves.iter().flat_map(|(_, points)| &points[points.len() * quarter / 4..]);
        let range = span(shown.chain(marks.iter().map(|(_, point)| point)).map(|point| point.1));
        let line = |(colour, points): &(_, Vec<_>)| Line {
            name: None,
            colour: *colour,
            is_dashed: false,
            points: points.clone(),
        };
        Chart {
            unit: "bits per byte",
            range,
            lines: curves.iter().map(line).collect(),
            marks: marks.clone(),
        }
        .to_svg()
    };
    let fingerprint = |run: &Run| run.dataset()[Split::Validation].text.fingerprint.clone();
    let share_text = runs.iter().all(|run| fingerprint(run) == fingerprint(&runs[0]));
    let page =
        context! { runs => rows, share_text, whole_curve => chart(0)?, close_up => chart(1)? };
    render(&format!("{} bigram runs", runs.len()), include_str!("overlay.html"), page)
}
