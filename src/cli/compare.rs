//! `bigram compare`.

use std::path::Path;

use super::arguments::CompareArguments;
use super::progress::Progress;
use super::terminal::{print, print_json, print_warning, shown, table};
use crate::compare::{self, Entry};
use crate::config::in_words;
use crate::support::display::{fixed, grouped, listed, perplexity, printable};
use crate::{Settings, Source};

/// The settings that have a column of their own.
const IN_COLUMNS: [&str; 3] = ["tokenizer.kind", "tokenizer.source", "model."];

pub fn compare(
    CompareArguments { runs, split, on, reading, json }: CompareArguments,
) -> anyhow::Result<()> {
    let reading = reading.applied_to(Settings::default())?;
    let (entries, text) = if on.is_empty() {
        anyhow::ensure!(
            reading.keys().next().is_none(),
            "--set says how to read the files of --on, and none are given"
        );
        (compare::compare(&runs, split)?, format!("the {split} split"))
    } else {
        (
            compare::compare_on(&runs, &Source::files(&on), &reading, &Progress::new().listener())?,
            printable(&listed(&on)),
        )
    };
    for entry in &entries {
        entry
            .evaluation
            .warnings
            .iter()
            .for_each(|warning| print_warning(&format!("{}: ", entry.run), warning));
    }
    if json {
        return print_json(&entries);
    }
    let mut paragraphs = vec![format!(
        "Ranked by bits per byte on {text}; lower is better. A difference has its 95% \
         interval.\nPerplexities compare only between runs with the same tokenizer."
    )];
    for group in entries.chunk_by(|a, b| a.evaluation.complete == b.evaluation.complete) {
        let reason = |entry: &Entry| {
            Some(format!("\n  {}: {}", printable(&entry.run), entry.evaluation.omission?))
        };
        if !group[0].evaluation.complete {
            let reasons = String::from_iter(group.iter().filter_map(reason));
            paragraphs.push(format!(
                "Ranked apart: these do not pay for the whole text, so their figures \
                 flatter.{reasons}"
            ));
        }
        let rows = (1..).zip(group).map(|(place, entry)| {
            vec![
                place.to_string(),
                printable(&entry.run),
                fixed(entry.evaluation.bits_per_byte),
                difference(entry, &entries[0]),
                perplexity(entry.evaluation.loss),
                entry
                    .tokenizer_source
                    .as_ref()
                    .map_or(entry.tokenizer.to_string(), |source| shown(Path::new(source))),
                grouped(entry.vocab_size as u64),
                entry.model.to_string(),
            ]
        });
        paragraphs.push(table(
            &[
                ">#",
                "<run",
                ">bits/byte",
                "<behind the best",
                ">perplexity",
                "<tokenizer",
                ">V",
                "<model",
            ],
            rows,
        ));
    }
    paragraphs.extend(other_settings(&entries));
    Ok(print(&paragraphs.join("\n\n"))?)
}

fn difference(entry: &Entry, best: &Entry) -> String {
    let difference = entry.difference;
    match entry.difference_interval {
        _ if std::ptr::eq(entry, best)
            || entry.evaluation.complete != best.evaluation.complete
            || difference.is_nan() =>
        {
            String::new()
        }
        Some([low, high]) => format!(
            "{difference:+.4} ± {:.4}{}",
            high - difference,
            if low <= 0.0 { ", within noise" } else { "" }
        ),
        None => format!("{difference:+.4}, with no interval"),
    }
}

fn other_settings(entries: &[Entry]) -> Option<String> {
    let keys = Vec::from_iter(
        entries
            .first()?
            .chosen
            .iter()
            .filter(|key| !IN_COLUMNS.iter().any(|shown| key.starts_with(shown))),
    );
    let row = |entry: &Entry| {
        let values = keys.iter().map(|&key| in_words(entry.settings[key].as_ref()));
        [entry.run.clone()].into_iter().chain(values).map(|cell| printable(&cell)).collect()
    };
    let titles = Vec::from_iter(
        ["<other settings".into()].into_iter().chain(keys.iter().map(|key| format!("<{key}"))),
    );
    (!keys.is_empty()).then(|| table(&titles, entries.iter().map(row)))
}
