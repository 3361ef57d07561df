//! `bigram compare`.

use std::path::Path;

use super::arguments::Compare;
use super::terminal::{perplexity, print, print_json, shown, table, titles};
use crate::compare::Entry;
use crate::display::{grouped, printable};

/// The settings that have a column of their own.
const IN_COLUMNS: [&str; 3] = ["tokenizer.kind", "tokenizer.source", "model."];

pub fn compare(arguments: Compare) -> anyhow::Result<()> {
    let entries = crate::compare::compare(&arguments.runs, arguments.split)?;
    if arguments.json {
        return print_json(&entries);
    }
    let mut paragraphs = vec![format!(
        "Ranked by bits per byte on the {} split; lower is better. A difference has its 95% \
         interval.\nPerplexities compare only between runs with the same tokenizer.",
        arguments.split
    )];
    for group in entries.chunk_by(|a, b| a.evaluation.complete == b.evaluation.complete) {
        let columns =
            ["#", "run", "bits/byte", "behind the best", "perplexity", "tokenizer", "V", "model"];
        let rows = (1..).zip(group).map(|(place, entry)| {
            let source = entry.tokenizer_source.as_ref().map(|source| shown(Path::new(source)));
            vec![
                place.to_string(),
                printable(&entry.run),
                format!("{:.4}", entry.evaluation.bits_per_byte),
                difference(entry, &entries[0]),
                perplexity(entry.evaluation.loss),
                source.unwrap_or(entry.tokenizer.to_string()),
                grouped(entry.vocab_size as u64),
                entry.model.to_string(),
            ]
        });
        let reason = |entry: &Entry| {
            Some(format!("  {}: {}", printable(&entry.run), entry.evaluation.omission?))
        };
        let reasons = Vec::from_iter(group.iter().filter_map(reason));
        if !reasons.is_empty() {
            let heading =
                "Ranked apart: these do not pay for the whole text, so their figures flatter.";
            paragraphs.push(format!("{heading}\n{}", reasons.join("\n")));
        }
        paragraphs
            .push(table("><><><><", &Vec::from_iter([titles(&columns)].into_iter().chain(rows))));
    }
    paragraphs.extend(other_settings(&entries));
    Ok(print(&paragraphs.join("\n\n"))?)
}

fn difference(entry: &Entry, best: &Entry) -> String {
    let difference = entry.difference;
    match entry.difference_interval {
        _ if std::ptr::eq(entry, best) || entry.evaluation.complete != best.evaluation.complete => {
            String::new()
        }
        Some([low, high]) if low <= 0.0 => {
            format!("{difference:+.4} ± {:.4}, within noise", high - difference)
        }
        Some([_, high]) => format!("{difference:+.4} ± {:.4}", high - difference),
        None => format!("{difference:+.4}, with no interval"),
    }
}

/// A table of the settings that differ, but for defaults that only follow from the others.
fn other_settings(entries: &[Entry]) -> Option<String> {
    let keys = entries.first()?.settings.keys().copied().filter(|key| {
        entries.iter().any(|entry| entry.chosen.contains(key))
            && !IN_COLUMNS.iter().any(|shown| key.starts_with(shown))
    });
    let keys = Vec::from_iter(keys);
    let row = |entry: &Entry| {
        let value = |key| {
            entry.settings[key]
                .as_ref()
                .map_or("unset".into(), |value| printable(&value.to_string()))
        };
        [printable(&entry.run)].into_iter().chain(keys.iter().map(value)).collect()
    };
    let heading = titles(&[&["other settings"], keys.as_slice()].concat());
    let rows = Vec::from_iter([heading].into_iter().chain(entries.iter().map(row)));
    (!keys.is_empty()).then(|| table(&"<".repeat(keys.len() + 1), &rows))
}
