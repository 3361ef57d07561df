//! A chart of lines against the step, laid out for `chart.svg`. No text of the user's goes in it.

use minijinja::{Value, context};

/// A longer curve is thinned, because more points would not show at the chart's size.
const MOST_POINTS: usize = 500;

/// Okabe and Ito's colours, which stay apart for colour-blind readers, on white and on black.
pub(super) const COLOURS: [&str; 8] =
    ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#56b4e9", "#888888", "#e69f00", "#8e6bd1"];

/// A step and a loss.
pub(super) type Point = (f64, f64);

pub(super) struct Line {
    /// What the chart's legend calls it, if anything.
    pub name: String,
    /// What stands beside its ring, if anything.
    pub tag: String,
    pub colour: &'static str,
    /// A single point is a level, drawn as a dashed horizontal line.
    pub points: Vec<Point>,
    /// The best checkpoint's point, which is circled.
    pub best: Option<Point>,
}

/// The chart of all of `lines`.
pub(super) fn whole(unit: &str, lines: &[Line]) -> Value {
    let points = lines.iter().flat_map(|line| line.points.iter().chain(&line.best));
    laid_out(unit, lines, points.copied().collect())
}

/// A close-up of where the curves with a best point flatten out, unless too few points are there.
pub(super) fn close_up(unit: &str, lines: &[Line], level: Option<f64>) -> Option<Value> {
    let mut shown = Vec::new();
    let curves = lines.iter().filter(|line| line.points.len() > 2);
    for (line, best) in curves.filter_map(|line| Some((line, line.best?))) {
        // Start where a twentieth of the fall in loss remains, but keep at least the last three
        // points. The very first point is always left out.
        let fall = line.points[0].1 - best.1;
        let settled =
            line.points.iter().position(|point| point.1 <= best.1 + fall / 20.0).unwrap_or(0);
        let start = settled.min(line.points.len().saturating_sub(3)).max(1);
        shown.extend(line.points.iter().skip(start).chain([&best]));
    }
    let &(step, _) = shown.first().filter(|_| shown.len() > 2)?;
    shown.extend(level.map(|level| (step, level)));
    Some(laid_out(unit, lines, shown))
}

/// Lays out `lines` on axes that just hold the `shown` points. Coordinates are fractions of the
/// plot's width and height.
fn laid_out(unit: &str, lines: &[Line], shown: Vec<Point>) -> Value {
    let bounds = |of: fn(&Point) -> f64| {
        shown
            .iter()
            .map(of)
            .fold((f64::MAX, f64::MIN), |(low, high), value| (low.min(value), high.max(value)))
    };
    let (first, last) = bounds(|point| point.0);
    let last = last.max(first + 1.0);
    let (low, high) = bounds(|point| point.1);
    let margin = ((high - low) * 0.06).max(0.001);
    let across = |step: f64| (step - first) / (last - first);
    let down = |loss: f64| (high + margin - loss) / (high - low + 2.0 * margin);
    let placed = |&(step, loss): &Point| vec![across(step), down(loss)];
    let line = |Line { name, tag, colour, points, best }: &Line| {
        let thinned = points.iter().step_by(1 + points.len() / MOST_POINTS).chain(points.last());
        let is_level = points.len() == 1;
        let points = if is_level {
            vec![placed(&(first, points[0].1)), placed(&(last, points[0].1))]
        } else {
            thinned.map(placed).collect()
        };
        let is_in_plot = |place: &Vec<f64>| place.iter().all(|share| (0.0..=1.0).contains(share));
        let best = best.as_ref().map(placed).filter(is_in_plot);
        let (name, tag) = (name.clone(), tag.clone());
        context! { name, tag, colour => *colour, is_level, points, best }
    };
    let labelled = |ticks: Vec<(f64, String)>, place: &dyn Fn(f64) -> f64| {
        Vec::from_iter(
            ticks.into_iter().map(|(value, label)| context! { label, place => place(value) }),
        )
    };
    context! {
        unit, first, last,
        steps => labelled(ticks(first, last, 1.0), &across),
        losses => labelled(ticks(low - margin, high + margin, 0.0), &down),
        lines => Vec::from_iter(lines.iter().map(line)),
    }
}

/// At most six round numbers from `low` to `high`, at least `least_gap` apart, each with its label.
fn ticks(low: f64, high: f64, least_gap: f64) -> Vec<(f64, String)> {
    let wanted = ((high - low) / 5.0).max(least_gap);
    let power = 10_f64.powf(wanted.log10().floor());
    let gap = [1.0, 2.0, 5.0]
        .into_iter()
        .map(|factor| factor * power)
        .find(|&gap| gap >= wanted)
        .unwrap_or(10.0 * power);
    let digits = (-gap.log10().floor()).max(0.0) as usize;
    ((low / gap).ceil() as i64..=(high / gap).floor() as i64)
        .map(|count| count as f64 * gap)
        .map(|value| (value, format!("{value:.digits$}")))
        .collect()
}
