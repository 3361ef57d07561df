//! Finds the setting that a wrong name probably means.

use super::keys::KEYS;
use super::ranges::RETIRED;

/// Below this Jaro-Winkler similarity, a suggestion is more likely to mislead than to help.
const LEAST_LIKENESS: f64 = 0.85;

/// What settings are called in PyTorch, nanoGPT and other trainers.
const OTHER_NAMES: [(&str, &[&str]); 8] = [
    ("train.learning_rate", &["lr", "rate", "eta", "step_size"]),
    ("train.steps", &["epochs", "num_epochs", "iters", "iterations", "max_iters", "max_steps"]),
    ("train.batch_size", &["bs", "batch"]),
    ("train.eval_every", &["eval_interval", "eval_steps"]),
    ("train.pair_penalty", &["weight_decay", "wd", "l2"]),
    ("train.seed", &["seed"]),
    ("tokenizer.kind", &["tokenizer"]),
    ("model.kind", &["model"]),
];

fn offered() -> impl Iterator<Item = &'static str> {
    KEYS.iter().filter(|key| key.expected != RETIRED.words()).map(|key| key.name)
}

/// The setting that `unknown` is another name for, or a misspelling of.
pub(crate) fn likeliest_key(unknown: &str) -> Option<&'static str> {
    let unknown = unknown.to_lowercase().replace('-', "_");
    let (table, name) = unknown.rsplit_once('.').unwrap_or(("", &unknown));
    let by_other_name = OTHER_NAMES.iter().find(|(_, names)| names.contains(&name));
    // The table only breaks ties, because a wrong table is as likely as a wrong letter.
    let likeness = |known: &str| {
        let (own_table, own_name) = known.split_once('.').unwrap_or_default();
        strsim::jaro_winkler(name, own_name) + 0.01 * strsim::jaro_winkler(table, own_table)
    };
    let nearest = offered().max_by(|a, b| likeness(a).total_cmp(&likeness(b)));
    let by_spelling = nearest.filter(|key| likeness(key) > LEAST_LIKENESS);
    offered().find(|&key| key == unknown).or(by_other_name.map(|&(key, _)| key)).or(by_spelling)
}

/// What to write in place of the key `unknown`.
pub(super) fn suggestion(unknown: &str) -> String {
    if let Some(key) = likeliest_key(unknown) {
        return format!("Did you mean {key}?");
    }
    let table = unknown.rsplit_once('.').map_or("", |(table, _)| table);
    let in_table = Vec::from_iter(offered().filter(|key| key.starts_with(&format!("{table}."))));
    if in_table.is_empty() {
        return "A setting's name starts with data., tokenizer., model. or train.".into();
    }
    format!("Remove it, or use one of {}", in_table.join(", "))
}
