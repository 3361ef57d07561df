//! `bigram compare`.

use super::arguments::CompareArguments;
use super::progress::Progress;
use super::terminal::{drawn, labelled, print, print_json, print_warning, with_names, wrapped};
use crate::account::comparison::Comparison;
use crate::support::display::{listed, printable};
use crate::{Settings, Source, compare};

pub fn compare(
    CompareArguments { runs, split, on, reading, json }: CompareArguments,
) -> anyhow::Result<()> {
    let reading = reading.applied_to(Settings::default())?;
    let (entries, text) = if on.is_empty() {
        anyhow::ensure!(
            reading.keys().next().is_none(),
            "--set says how to read the files of --on, and none are given"
        );
        let entries = compare::compare(&runs, split)?;
        let text = Comparison::name_of(split, &entries);
        (entries, text)
    } else {
        (
            compare::compare_on(&runs, &Source::files(&on), &reading, &Progress::new().listener())?,
            printable(&listed(&on)),
        )
    };
    let comparison = Comparison::new(&entries, Some(&text));
    for (run, warning) in &comparison.warnings {
        print_warning(&format!("{run}: "), warning);
    }
    if json {
        return print_json(&entries);
    }
    let mut paragraphs = vec![wrapped(&comparison.heading), with_names(comparison.ranking)];
    paragraphs.extend(comparison.notes.iter().map(|note| wrapped(note)));
    paragraphs.extend([wrapped(comparison.about_losses), drawn(comparison.losses)]);
    if !comparison.settings.is_empty() {
        paragraphs.push(format!("Other settings that differ:\n{}", labelled(&comparison.settings)));
    }
    Ok(print(&paragraphs.join("\n\n"))?)
}
