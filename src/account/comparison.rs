//! A ranking of runs, in words.

use std::path::Path;

use serde::Serialize;

use super::figures::Table;
use crate::config::{KEYS, Key, TokenizerKind, in_words};
use crate::corpus::Split;
use crate::error::Warning;
use crate::run::compare::Entry;
use crate::support::display::{fixed, grouped, perplexity, printable, shown};

/// The settings that the table of runs shows already.
const IN_COLUMNS: [&str; 3] = ["tokenizer.kind", "tokenizer.source", "model."];

/// All that is said of some runs on one text. The runs are numbered from 1, in their order.
#[derive(Serialize)]
pub(crate) struct Comparison {
    /// How to read the ranking.
    pub heading: String,
    /// Each run's name, its bits per byte and its distance from the best.
    pub ranking: Table,
    /// Which bits per byte do not compare with the rest, and why.
    pub notes: Vec<String>,
    /// How to read the losses.
    pub about_losses: &'static str,
    /// Each run's loss, tokenizer and model.
    pub losses: Table,
    /// Each setting that differs, with every run's value.
    pub settings: Vec<(String, String)>,
    /// Why a run's figures may mislead, each with that run's name.
    pub warnings: Vec<(String, Warning)>,
}

impl Comparison {
    /// What to call `split`, on which `entries` were scored, with how it was chosen.
    pub fn name_of(split: Split, entries: &[Entry]) -> String {
        let method = entries.first().and_then(|best| best.evaluation.split_method.as_ref());
        let method = method.map_or(String::new(), |method| format!(" ({method})"));
        format!("the {split} split{method}")
    }

    /// `entries` come best first. They were all scored on `text`, or on different texts if that is
    /// `None`.
    pub fn new(entries: &[Entry], text: Option<&str>) -> Self {
        let has_bytes = entries.iter().any(|entry| entry.evaluation.bits_per_byte.is_finite());
        let heading = match text {
            Some(text) if has_bytes => format!(
                "Ranked by bits per byte on {text}. That is the size to which a model could \
                 compress the text, so lower is better. ± gives the 95% interval."
            ),
            Some(text) => format!("Ranked by loss on {text}. Token IDs have no bits per byte."),
            None => "Not ranked: these figures are not of one held-out text, so they do not say \
                     which model is better."
                .into(),
        };
        let numbered = || (1..).zip(entries);
        let ranking = numbered().map(|(number, entry): (usize, _)| {
            let is_behind = text.is_some() && number > 1;
            let behind = if is_behind { difference(entry, &entries[0]) } else { String::new() };
            let bits = fixed(entry.evaluation.bits_per_byte);
            vec![number.to_string(), printable(&entry.run), bits, behind]
        });
        let behind = if text.is_some() { "<behind the best" } else { "<" };
        let note = |(number, entry): (usize, &Entry)| {
            let has_figure = entry.evaluation.bits_per_byte.is_finite();
            let omission = entry.evaluation.omission.filter(|_| has_figure)?;
            Some(format!(
                "Run {number} does not pay for the whole text, so its bits per byte flatters it: \
                 {omission}."
            ))
        };
        let warnings_of = |entry: &Entry| {
            let name = printable(&entry.run);
            entry.evaluation.warnings.clone().into_iter().map(move |own| (name.clone(), own))
        };
        // The settings that someone chose come before those that only follow from them.
        let is_tuned = |key: &&Key| !entries.iter().any(|entry| entry.chosen.contains(key.name));
        let mut keys = Vec::from_iter(KEYS);
        keys.sort_by_key(is_tuned);
        let setting = |key| differing_setting(key, !is_tuned(&key), entries);
        Self {
            heading,
            ranking: Table::new(&[">#", "<run", ">bits/byte", behind], ranking),
            notes: numbered().filter_map(note).collect(),
            about_losses: "Loss and perplexity are per token, so they compare only between runs \
                           with the same tokenizer. Kneser-Ney is the loss of that baseline.",
            losses: Table::new(
                &[">#", ">loss", ">Kneser-Ney", ">perplexity", "<tokenizer", ">V", "<model"],
                numbered().map(losses),
            ),
            settings: keys.into_iter().filter_map(setting).collect(),
            warnings: entries.iter().flat_map(warnings_of).collect(),
        }
    }
}

fn difference(entry: &Entry, best: &Entry) -> String {
    let difference = entry.difference;
    match entry.difference_interval {
        _ if difference.is_nan() => String::new(),
        _ if entry.evaluation.complete != best.evaluation.complete => "ranked apart".into(),
        Some([low, high]) => {
            let doubt = if low <= 0.0 { ", not clear" } else { "" };
            format!("{difference:+.4} ± {:.4}{doubt}", high - difference)
        }
        None => format!("{difference:+.4}, with no interval"),
    }
}

fn losses((number, entry): (usize, &Entry)) -> Vec<String> {
    // The settings have a pretrained tokenizer's whole name or path, if that differs.
    let source = entry.tokenizer_source.as_ref().and_then(|source| Path::new(source).file_name());
    let source = source.filter(|_| entry.token_kind == TokenizerKind::Pretrained);
    vec![
        number.to_string(),
        fixed(entry.evaluation.loss),
        fixed(entry.evaluation.baselines.kneser_ney),
        perplexity(entry.evaluation.loss),
        source.map_or(entry.token_kind.to_string(), |name| shown(name.as_ref())),
        grouped(entry.vocab_size as u64),
        entry.model_name.clone(),
    ]
}

/// The name of `key` and who has which value, unless the runs that it applies to agree. A value
/// that was chosen is shown even if it applies to one run alone.
fn differing_setting(key: &Key, is_chosen: bool, entries: &[Entry]) -> Option<(String, String)> {
    let mut runs_by_value = Vec::<(String, Vec<String>)>::new();
    for (number, entry) in (1..).zip(entries).filter(|(_, entry)| entry.applying.contains(key.name))
    {
        let value = printable(&in_words(entry.settings.get(key.name)?.as_ref()));
        match runs_by_value.iter_mut().find(|(known, _)| *known == value) {
            Some((_, runs)) => runs.push(format!("#{number}")),
            None => runs_by_value.push((value, vec![format!("#{number}")])),
        }
    }
    let is_in_column = IN_COLUMNS.iter().any(|column| key.name.starts_with(column));
    let is_shown = match runs_by_value.as_slice() {
        [] => false,
        [(_, runs)] => runs.len() == 1 && is_chosen && !is_in_column,
        _ => !is_in_column || key.name == "tokenizer.source",
    };
    let values = runs_by_value.iter().map(|(value, runs)| format!("{value} ({})", runs.join(", ")));
    let name = format!("{}{}", key.name, if is_chosen { "" } else { " (tuned)" });
    is_shown.then(|| (name, Vec::from_iter(values).join("; ")))
}
