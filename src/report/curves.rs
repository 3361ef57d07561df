//! One run's loss curves, beside its baselines.

use super::chart::{COLOURS, Chart, Line, span};
use crate::language_model::Evaluation;
use crate::training::Metrics;

const UNIT: &str = "loss (nats)";

pub(super) struct Curves<'a> {
    pub history: &'a [Metrics],
    /// Of the best checkpoint, on the validation split.
    pub best: &'a Evaluation,
    pub floor: f64,
}

impl Curves<'_> {
    /// Everything, from ln V down to the floor.
    pub fn whole(&self) -> Chart {
        let (lines, mark) = (self.lines(), self.mark());
        let range =
            span(lines.iter().flat_map(|line| &line.points).chain([&mark]).map(|point| point.1));
        Chart {
            unit: UNIT,
            range,
            lines,
            marks: vec![(Some(format!("best, step {}", self.best.step)), mark)],
        }
    }

    /// The end of the validation curve against Kneser-Ney, which the whole view cannot tell apart.
    pub fn close_up(&self) -> Chart {
        let late =
            self.history[self.history.len() / 4..].iter().map(|metrics| metrics.validation_loss);
        let range = span(late.chain([self.best.loss, self.best.baselines.kneser_ney]));
        let lines = self.lines().into_iter().skip(1).map(|line| Line { name: None, ..line });
        Chart { unit: UNIT, range, lines: lines.collect(), marks: vec![(None, self.mark())] }
    }

    fn mark(&self) -> (f64, f64) {
        (self.best.step as f64, self.best.loss)
    }

    /// The training curve comes first.
    fn lines(&self) -> Vec<Line> {
        let curve = |name: &str, loss: fn(&Metrics) -> f64, colour| Line {
            name: Some(name.to_owned()),
            colour,
            is_dashed: false,
            points: self
                .history
                .iter()
                .map(|metrics| (metrics.step as f64, loss(metrics)))
                .collect(),
        };
        let last_step =
            self.history.last().map_or(0, |last| last.step).max(self.best.step).max(1) as f64;
        let level = |name: &str, loss: f64, colour| Line {
            name: Some(format!("{name} {loss:.3}")),
            colour,
            is_dashed: true,
            points: vec![(0.0, loss), (last_step, loss)],
        };
        let ([blue, red, green, pink, sky, grey, ..], baselines) = (COLOURS, self.best.baselines);
        vec![
            curve("training", |metrics| metrics.train_loss, blue),
            curve("validation", |metrics| metrics.validation_loss, red),
            level("ln V", baselines.uniform, grey),
            level("unigram", baselines.unigram, pink),
            level("Kneser-Ney", baselines.kneser_ney, green),
            level("floor", self.floor, sky),
        ]
    }
}
