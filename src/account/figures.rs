//! An evaluation in words: its loss beside the baselines, and all that qualifies it.

use serde::Serialize;

use crate::corpus::Split;
use crate::language_model::{Evaluation, LanguageModel};
use crate::setup::Setup;
use crate::support::display::{fixed, grouped, percent, perplexity};
use crate::tokenizer::Omission;
use crate::training_loop::Checkpoint;

/// Each baseline's name and what it is, in the order of [`baseline_losses`].
pub const BASELINES: [(&str, &str); 4] = [
    ("Kneser-Ney", "pair counts, smoothed the standard way"),
    ("add-one", "pair counts, with 1 added to each"),
    ("unigram", "token counts, with no context"),
    ("uniform", "each of the V tokens equally likely"),
];

/// Rows of text under titles. Each title starts with `<` or `>`, which aligns its column.
#[derive(Serialize)]
pub struct Table {
    pub titles: Vec<String>,
    pub rows: Vec<Vec<String>>,
}

impl Table {
    pub fn new(titles: &[&str], rows: impl IntoIterator<Item = Vec<String>>) -> Self {
        let titles = titles.iter().map(|&title| title.into()).collect();
        Self { titles, rows: rows.into_iter().collect() }
    }
}

pub fn baseline_losses(figures: &Evaluation) -> [f64; 4] {
    let baselines = figures.baselines;
    [baselines.kneser_ney, baselines.add_one, baselines.unigram, baselines.uniform]
}

/// The loss of `model`, which is from `checkpoint`, above those of the baselines.
pub fn losses(
    title: &str,
    model: &LanguageModel,
    checkpoint: Checkpoint,
    figures: &Evaluation,
) -> Table {
    let config = &model.setup().config;
    let step = grouped(figures.step);
    let name = match checkpoint {
        _ if !config.takes_steps() => "this model".into(),
        Checkpoint::Best if model.setup().has(Split::Validation) => format!("best, step {step}"),
        _ => format!("last, step {step}"),
    };
    let row = |name: &str, loss: f64, meaning: &str| {
        vec![name.to_owned(), fixed(loss), perplexity(loss), meaning.to_owned()]
    };
    let baselines = BASELINES.into_iter().zip(baseline_losses(figures));
    let baselines = baselines.map(|((name, meaning), loss)| row(name, loss, meaning));
    let rows = [row(&name, figures.loss, "")].into_iter().chain(baselines);
    Table::new(&[&format!("<{title}"), ">loss", ">perplexity", "<"], rows)
}

/// What qualifies the loss, as labels and their text. A share of zero is left out.
pub fn facts(figures: &Evaluation) -> Vec<(&'static str, String)> {
    let interval = figures.interval.map(|[low, high]| {
        format!(
            "loss {low:.4} to {high:.4}, perplexity {} to {}",
            perplexity(low),
            perplexity(high)
        )
    });
    let why_no_interval = match figures.omission {
        _ if figures.is_of_training_text => {
            "none: this is the training text, which flatters a model"
        }
        Some(Omission::NotCounted) => "none: its run has no groups of text",
        _ => "none: it takes a few KB of held-out text, in 8 documents or more",
    };
    let mut facts = vec![("95% interval", interval.unwrap_or(why_no_interval.into()))];
    facts.extend(against_kneser_ney(figures).map(|lead| ("against Kneser-Ney", lead)));

    let mut bits = fixed(figures.bits_per_byte);
    if let Some([low, high]) = figures.bits_per_byte_interval {
        bits += &format!(" ({low:.4} to {high:.4})");
    }
    bits += &match figures.omission {
        Some(omission @ Omission::NoText) => format!(": {omission}"),
        Some(omission) => format!(", not complete: {omission}"),
        None => ": the text's compressed size".into(),
    };
    facts.push(("bits per byte", bits));

    if figures.unknown_rate > 0.0 {
        facts.push(("unknown tokens", percent(figures.unknown_rate)));
    }
    if let Some(overlap) = figures.overlap.filter(|&overlap| overlap > 0.0) {
        let overlap = percent(overlap);
        facts.push(("overlap", format!("{overlap} of its long lines are also training text")));
    }
    facts
}

/// Whether the model beats Kneser-Ney, if an interval can tell.
pub fn against_kneser_ney(figures: &Evaluation) -> Option<String> {
    let [low, high] = figures.kneser_ney_interval?;
    let finding = match (high < 0.0, low > 0.0) {
        (true, _) => "better",
        (_, true) => "worse",
        _ => "no clear difference",
    };
    Some(format!("{finding} ({low:+.4} to {high:+.4} in loss)"))
}

/// What a loss and its perplexity mean.
pub fn meaning_of(loss: f64) -> String {
    format!(
        "The loss is the mean of -ln p of the right token, and perplexity is exp(loss). The model \
         is as unsure as a fair choice among {} tokens.",
        perplexity(loss)
    )
}

/// How the held-out `split` was chosen. It matters: text from all over a corpus is easier than text
/// from its end.
pub fn how_split(setup: &Setup, split: Split) -> String {
    let (method, meaning) = setup.split_method(split);
    format!("{method}: {meaning}")
}
