//! Several runs' validation curves on one page.

use std::collections::HashMap;
use std::f64::consts::LN_2;

use minijinja::context;
use minijinja::value::Serde;

use super::chart::{self, COLOURS, Line};
use super::page::shown_split;
use super::templates::{HEAD, render};
use crate::account::comparison::Comparison;
use crate::corpus::Split;
use crate::error::Result;
use crate::run::Run;
use crate::run::compare::ranked;
use crate::support::display::printable;
use crate::training_loop::Metrics;

/// The page for `runs`. Its curves are in bits per byte, which compares across tokenizers, or in
/// nats if some run has no text.
pub fn overlay(runs: &[Run]) -> Result<String> {
    let split = shown_split(&Vec::from_iter(runs.iter().map(|run| &**run.setup())));
    let is_validated = split == Split::Validation;
    let loss_of = |at: &Metrics| if is_validated { at.validation_loss } else { at.train_loss };
    let text_of = |run: &Run| run.dataset()[split].text.clone();
    let has_bytes = runs.iter().all(|run| text_of(run).bytes > 0);
    let mut curves = HashMap::new();
    let entries = ranked(runs.iter().map(Ok), |run, model| {
        let best = model.evaluate(split)?;
        // Training changes only the loss on the pairs, so each step's bits per byte follows from
        // that of the best step.
        let bits_per_nat = best.pairs as f64 / LN_2 / text_of(run).bytes as f64;
        let point = |step: u64, loss: f64| {
            let bits_per_byte = best.bits_per_byte + (loss - best.loss) * bits_per_nat;
            (step as f64, if has_bytes { bits_per_byte } else { loss })
        };
        let mut points = Vec::from_iter(
            run.curve(model.history())?.iter().map(|metrics| point(metrics.step, loss_of(metrics))),
        );
        let ring = point(best.step, best.loss);
        points.resize(points.len().max(1), ring);
        curves.insert(run.path().display().to_string(), (points, ring));
        Ok(best)
    })?;

    let share_text =
        runs.iter().all(|run| run.dataset()[split].is_comparable(&runs[0].dataset()[split]));
    let text = (is_validated && share_text).then(|| Comparison::name_of(split, &entries));
    let mut lines = Vec::new();
    let mut legend = Vec::new();
    for ((number, entry), colour) in (1..).zip(&entries).zip(COLOURS.into_iter().cycle()) {
        let (points, ring) = curves[&entry.run].clone();
        let tag = format!("{number}");
        lines.push(Line { name: String::new(), tag, colour, points, best: Some(ring) });
        legend.push(context! { number, colour, name => printable(&entry.run) });
    }
    let unit = if has_bytes { "bits per byte" } else { "loss (nats)" };
    let page = context! {
        title => format!("{} bigram runs", runs.len()),
        unit, legend, is_validated, share_text,
        comparison => Serde(Comparison::new(&entries, text.as_deref())),
        whole => chart::whole(unit, &lines),
        close_up => chart::close_up(unit, &lines, None),
    };
    render(&[HEAD, include_str!("overlay.html")], page)
}
