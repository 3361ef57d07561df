//! A chart of lines against the step, as SVG. No text of the user's goes in it.

use std::ops::Range;

use plotters::prelude::*;

use crate::error::{Error, Result};

const SIZE: (u32, u32) = (480, 340);
/// More would not show at this size.
const MOST_POINTS: usize = 1000;

/// Okabe and Ito's colours, which stay apart for colour-blind readers.
pub(super) const COLOURS: [RGBColor; 8] = [
    RGBColor(0, 114, 178),
    RGBColor(213, 94, 0),
    RGBColor(0, 158, 115),
    RGBColor(204, 121, 167),
    RGBColor(86, 180, 233),
    RGBColor(120, 120, 120),
    RGBColor(230, 159, 0),
    RGBColor(0, 0, 0),
];

pub(super) struct Line {
    /// Its name in the legend. Without names there is no legend.
    pub name: Option<String>,
    pub colour: RGBColor,
    pub is_dashed: bool,
    pub points: Vec<(f64, f64)>,
}

pub(super) struct Chart {
    pub unit: &'static str,
    pub range: Range<f64>,
    pub lines: Vec<Line>,
    /// Points to ring, with their names.
    pub marks: Vec<(Option<String>, (f64, f64))>,
}

impl Chart {
    pub fn to_svg(&self) -> Result<String> {
        self.draw().map_err(|reason| Error::Report(reason.into()))
    }

    fn draw(&self) -> Result<String, DrawingAreaErrorKind<std::io::Error>> {
        let mut svg = String::new();
        let area = SVGBackend::with_string(&mut svg, SIZE).into_drawing_area();
        area.fill(&WHITE)?;
        let points = self
            .lines
            .iter()
            .flat_map(|line| &line.points)
            .chain(self.marks.iter().map(|(_, point)| point));
        let last_step = points.map(|&(step, _)| step).fold(1.0, f64::max);
        let mut chart = ChartBuilder::on(&area)
            .margin(14)
            .x_label_area_size(38)
            .y_label_area_size(62)
            .build_cartesian_2d(0.0..last_step, self.range.clone())?;
        let font = ("sans-serif", 16);
        let whole_step =
            |step: &f64| if step.fract() == 0.0 { format!("{step}") } else { String::new() };
        let mut mesh = chart.configure_mesh();
        mesh.x_desc("step")
            .y_desc(self.unit)
            .label_style(font)
            .x_labels(6)
            .y_labels(7)
            .x_label_formatter(&whole_step);
        mesh.max_light_lines(0).bold_line_style(BLACK.mix(0.07)).draw()?;

        for Line { name, colour, is_dashed, points } in &self.lines {
            let thinned =
                points.iter().step_by(1 + points.len() / MOST_POINTS).chain(points.last());
            let (points, style) = (Vec::from_iter(thinned.copied()), colour.stroke_width(2));
            let segments =
                points.windows(2).filter_map(|ends| clipped(ends[0], ends[1], &self.range));
            let drawn = if *is_dashed {
                chart.draw_series(
                    segments.flat_map(|ends| DashedLineSeries::new(ends, 6, 4, style)),
                )?
            } else {
                chart.draw_series(segments.map(|ends| PathElement::new(ends, style)))?
            };
            if let Some(name) = name {
                drawn
                    .label(name)
                    .legend(move |(x, y)| PathElement::new([(x, y), (x + 18, y)], style));
            }
        }
        for (name, point) in self.marks.iter().filter(|(_, point)| self.range.contains(&point.1)) {
            let drawn = chart.draw_series([Circle::new(*point, 5, BLACK.stroke_width(2))])?;
            if let Some(name) = name {
                drawn
                    .label(name)
                    .legend(|(x, y)| Circle::new((x + 9, y), 5, BLACK.stroke_width(2)));
            }
        }

        if self.lines.iter().any(|line| line.name.is_some()) {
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
pub(super) fn span(losses: impl Iterator<Item = f64>) -> Range<f64> {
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
