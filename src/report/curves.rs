//! The loss curves, as SVG. No text of the user's goes in them.

use std::ops::Range;

use plotters::prelude::*;

use crate::baseline::Baselines;
use crate::train::{History, Metrics};

const SIZE: (u32, u32) = (480, 340);
const MOST_POINTS: usize = 1000;

// Okabe and Ito's colours, which stay apart for colour-blind readers.
const TRAINING: RGBColor = RGBColor(0, 114, 178);
const VALIDATION: RGBColor = RGBColor(213, 94, 0);
const UNIFORM: RGBColor = RGBColor(120, 120, 120);
const UNIGRAM: RGBColor = RGBColor(204, 121, 167);
const KNESER_NEY: RGBColor = RGBColor(0, 158, 115);
const FLOOR: RGBColor = RGBColor(86, 180, 233);

type Drawn = Result<String, DrawingAreaErrorKind<std::io::Error>>;

pub(super) struct Curves<'a> {
    pub history: &'a History,
    /// The best checkpoint's step and validation loss.
    pub best: (u64, f64),
    pub baselines: Baselines,
    pub floor: f64,
}

impl Curves<'_> {
    /// Everything, from ln V down to the floor.
    pub fn whole(&self) -> Drawn {
        let losses = self
            .history
            .evaluations()
            .iter()
            .flat_map(|metrics| [metrics.train_loss, metrics.validation_loss]);
        self.draw(
            span(losses.chain([self.best.1]).chain(self.levels().map(|(_, loss, _)| loss))),
            true,
        )
    }

    /// The end of the validation curve against Kneser-Ney, which the whole view cannot tell apart.
    pub fn close_up(&self) -> Drawn {
        let evaluations = self.history.evaluations();
        let late =
            evaluations[evaluations.len() / 4..].iter().map(|metrics| metrics.validation_loss);
        self.draw(span(late.chain([self.best.1, self.baselines.kneser_ney])), false)
    }

    fn levels(&self) -> [(&'static str, f64, RGBColor); 4] {
        let Baselines { uniform, unigram, kneser_ney } = self.baselines;
        [
            ("ln V", uniform, UNIFORM),
            ("unigram", unigram, UNIGRAM),
            ("Kneser-Ney", kneser_ney, KNESER_NEY),
            ("floor", self.floor, FLOOR),
        ]
    }

    /// Only the whole view has the training curve and the legend.
    fn draw(&self, losses: Range<f64>, is_whole: bool) -> Drawn {
        let mut svg = String::new();
        let area = SVGBackend::with_string(&mut svg, SIZE).into_drawing_area();
        area.fill(&WHITE)?;
        let (best_step, best_loss) = self.best;
        let last_step = self.history.latest().step.max(best_step).max(1) as f64;
        let mut chart = ChartBuilder::on(&area)
            .margin(14)
            .x_label_area_size(38)
            .y_label_area_size(62)
            .build_cartesian_2d(0.0..last_step, losses.clone())?;
        let font = ("sans-serif", 16);
        let whole_step =
            |step: &f64| if step.fract() == 0.0 { format!("{step}") } else { String::new() };
        let mut mesh = chart.configure_mesh();
        mesh.x_desc("step")
            .y_desc("loss (nats)")
            .label_style(font)
            .x_labels(6)
            .y_labels(7)
            .x_label_formatter(&whole_step);
        mesh.max_light_lines(0).bold_line_style(BLACK.mix(0.07)).draw()?;

        let key = |colour: RGBColor| {
            move |(x, y)| PathElement::new([(x, y), (x + 18, y)], colour.stroke_width(2))
        };
        let training: fn(&Metrics) -> f64 = |metrics| metrics.train_loss;
        let curves = [
            ("training", training, TRAINING),
            ("validation", |metrics| metrics.validation_loss, VALIDATION),
        ];
        for (name, loss, colour) in curves.into_iter().skip(usize::from(!is_whole)) {
            let evaluations = self.history.evaluations();
            let thinned = evaluations
                .iter()
                .step_by(evaluations.len().div_ceil(MOST_POINTS))
                .chain(evaluations.last());
            let points: Vec<_> =
                thinned.map(|metrics| (metrics.step as f64, loss(metrics))).collect();
            let segments = points.windows(2).filter_map(|ends| clipped(ends[0], ends[1], &losses));
            chart
                .draw_series(segments.map(|ends| PathElement::new(ends, colour.stroke_width(2))))?
                .label(name)
                .legend(key(colour));
        }
        for (name, loss, colour) in
            self.levels().into_iter().filter(|(_, loss, _)| losses.contains(loss))
        {
            let line = DashedLineSeries::new(
                [(0.0, loss), (last_step, loss)],
                6,
                4,
                colour.stroke_width(2),
            );
            chart.draw_series(line)?.label(format!("{name} {loss:.3}")).legend(key(colour));
        }
        let mark = Circle::new((best_step as f64, best_loss), 5, BLACK.stroke_width(2));
        chart
            .draw_series([mark])?
            .label(format!("best, step {best_step}"))
            .legend(|(x, y)| Circle::new((x + 9, y), 5, BLACK.stroke_width(2)));

        if is_whole {
            let mut legend = chart.configure_series_labels();
            legend
                .position(SeriesLabelPosition::Coordinate(220, 22))
                .label_font(font)
                .margin(6)
                .background_style(WHITE.mix(0.8))
                .draw()?;
        }
        area.present()?;
        drop((chart, area));
        Ok(svg)
    }
}

/// A range that holds all of `losses`, with a margin.
fn span(losses: impl Iterator<Item = f64>) -> Range<f64> {
    let (low, high) = losses.fold((f64::INFINITY, f64::NEG_INFINITY), |(low, high), loss| {
        (low.min(loss), high.max(loss))
    });
    let margin = ((high - low) * 0.06).max(0.001);
    low - margin..high + margin
}

/// The part of a segment that lies within `losses`. plotters would pin the rest to the frame.
fn clipped(from: (f64, f64), to: (f64, f64), losses: &Range<f64>) -> Option<[(f64, f64); 2]> {
    let inside = |(step, loss): (f64, f64)| match loss.clamp(losses.start, losses.end) {
        edge if edge == loss => (step, loss),
        edge => (from.0 + (edge - from.1) / (to.1 - from.1) * (to.0 - from.0), edge),
    };
    (from.1.min(to.1) < losses.end && from.1.max(to.1) > losses.start)
        .then(|| [inside(from), inside(to)])
}
