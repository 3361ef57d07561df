//! `bigram inspect`.

use super::arguments::InspectArguments;
use super::score::label;
use super::terminal::{print, print_json, table};
use crate::language_model::{Candidate, Token};
use crate::support::display::{grouped, percent};

/// The length of the bar for a probability of 1.
const BAR: f64 = 24.0;

pub fn inspect(arguments: InspectArguments) -> anyhow::Result<()> {
    let model = arguments.weights.open()?;
    let shown = model.inspect(&arguments.text, arguments.top as usize)?;
    if arguments.json {
        return print_json(&shown);
    }
    let label_of = |(&id, stands_for): (_, &Option<_>)| {
        label(&model, &Token { id, token: String::new(), stands_for: stands_for.clone() })
    };
    let labels = Vec::from_iter(shown.ids.iter().zip(&shown.stands_for).map(label_of));
    let pair = |place: usize| {
        let target_id = shown.targets.get(place).map_or(String::new(), u32::to_string);
        vec![
            labels[place].clone(),
            shown.ids[place].to_string(),
            "→".into(),
            labels.get(place + 1).map_or("?".into(), String::clone),
            target_id,
        ]
    };
    let candidate = |next: &Candidate| {
        vec![
            label(&model, &next.token),
            next.token.id.to_string(),
            format!("{:.3}", next.logit),
            percent(next.probability),
            format!("{:.3}", next.loss),
            grouped(next.count),
            format!("{:.1}", next.expected_count),
            "█".repeat((next.probability * BAR).round() as usize),
        ]
    };
    let paragraphs = [
        "Each token is an input, and the one after it is its target: the text, shifted by one."
            .into(),
        table(&["<input", ">ID", "<", "<target", ">ID"], (0..labels.len()).map(pair)),
        format!(
            "The likeliest targets after {}, among V = {}:",
            labels[labels.len() - 1],
            grouped(model.vocabulary().size as u64)
        ),
        table(
            &["<target", ">ID", ">logit", ">p", ">-ln p", ">count", ">expected", "<"],
            shown.next.iter().map(candidate),
        ),
        format!(
            "Softmax: p = exp(logit - {0:.3}), where {0:.3} is ln of the row's sum of exp(logit).\n\
             Training saw each pair \"count\" times, and the model \"expected\" it so often.\n\
             Expected less count is the logit's gradient, which a step moves against.",
            shown.log_normalizer
        ),
    ];
    Ok(print(&paragraphs.join("\n\n"))?)
}
