//! `bigram inspect`.

use super::arguments::InspectArguments;
use super::score::label;
use super::terminal::{ask_for_text, print, print_json, table};
use crate::config::{Document, Format, ModelKind, STANDARD_INPUT};
use crate::language_model::{Candidate, Token};
use crate::support::display::{grouped, percent};
use crate::{LanguageModel, Settings, Source};

/// The length of the bar for a probability of 1.
const BAR: f64 = 24.0;

pub fn inspect(arguments: InspectArguments) -> anyhow::Result<()> {
    let model = arguments.weights.open()?;
    let text = if arguments.text == STANDARD_INPUT { piped_text(&model)? } else { arguments.text };
    let shown = model.inspect(&text, arguments.top as usize)?;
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
    let config = &model.setup().config;
    let gradient = match config.model.kind {
        ModelKind::KneserNey => "",
        ModelKind::Table if config.train.pair_penalty == 0.0 => {
            "\nA logit's gradient is its expected count minus its actual count."
        }
        _ => {
            "\nA logit's gradient is its expected count minus its actual count, plus that of\n\
             the penalties. So the two counts stay apart, even when training has settled."
        }
    };
    let paragraphs = [
        "Each token is an input, and its target is the token after it.".into(),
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
            "Softmax: p = exp(logit - {0:.3}), where {0:.3} is ln of the sum of exp(logit).\n\
             \"count\" is how often training saw a pair; \"expected\" is the model's \
             estimate.{gradient}",
            shown.log_normalizer
        ),
    ];
    Ok(print(&paragraphs.join("\n\n"))?)
}

/// All of standard input, without the last line end, which `echo` adds.
fn piped_text(model: &LanguageModel) -> crate::Result<String> {
    ask_for_text();
    let mut reading = Settings::default();
    reading.data.format = Some(Format::Text);
    let (listing, mut reader) = model.open(&Source::files([STANDARD_INPUT]), &reading)?;
    // As one verbatim text, it is what an argument would be.
    reader.data.document = Document::File;
    reader.data.separator = None;
    reader.data.verbatim = true;
    reader.has_boundary = false;
    let whole = reader.read_whole(&listing.files.concat()[0])?;
    let text = String::from_iter(whole.spans().map(|(_, content)| content.text()));
    let line = text.strip_suffix("\r\n").or(text.strip_suffix('\n'));
    Ok(line.unwrap_or(&text).to_owned())
}
