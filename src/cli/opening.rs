//! What `bigram train` says at the start: what is about to be trained, on what, and how.

use std::path::Path;

use console::style;

use super::terminal::shown;
use crate::config::{BatchSize, Config, OptimizerKind, Schedule, TokenizerKind};
use crate::support::display::{counted, grouped, in_quotes, listed, percent, printable, size};
use crate::train::Setup;
use crate::{Settings, Split, Trainer};

pub fn opening(settings: &Settings, trainer: &Trainer, folder: &Path, is_resumed: bool) -> String {
    let Setup { config, dataset, provenance, tokenizer, .. } = &**trainer.setup();
    let mut text = String::new();
    let mut add = |name: &str, fact: String| {
        text += &format!("{} {fact}\n", style(format!("{name:<10}")).dim())
    };
    add(
        "config",
        printable(
            &settings
                .origin()
                .unwrap_or(if is_resumed { "the run's own" } else { "none: the defaults" }.into()),
        ),
    );

    let texts = Split::ALL.map(|split| &dataset[split].text);
    let bytes = match tokenizer.vocabulary().kind {
        TokenizerKind::Ids => "token IDs".into(),
        _ => size(texts.iter().map(|text| text.bytes).sum()),
    };
    let amount = match texts.iter().map(|text| text.documents).sum() {
        0 if tokenizer.vocabulary().boundary.is_none() => format!("{bytes} of running text"),
        documents => format!("{bytes} in {}", counted(documents, "document")),
    };
    let names =
        provenance.files.each_ref().map(|files| listed(files.iter().map(|file| shown(&file.path))));
    let method = match names.each_ref().map(String::is_empty) {
        [_, false, _] => "ready-made".to_owned(),
        [_, true, false] => format!("test ready-made, validation {}", config.data.split),
        [_, true, true] => config.data.split.to_string(),
    };
    if names[1..].concat().is_empty() {
        add("corpus", format!("{}: {amount}", names[0]));
    } else {
        add("corpus", amount);
        Split::ALL
            .iter()
            .zip(names)
            .filter(|(_, names)| !names.is_empty())
            .for_each(|(split, names)| add(&split.to_string(), names));
    }
    if !provenance.opening.is_empty() {
        let texts = Vec::from_iter(provenance.opening.iter().map(|text| in_quotes(text)));
        add("begins", texts.join(" "));
    }
    if provenance.copies > 0 {
        let at_least = if provenance.has_uncounted_copies { "at least " } else { "" };
        add(
            "copies",
            format!("{at_least}{} left out", counted(provenance.copies, "repeated document")),
        );
    }

    let pairs =
        Split::ALL.map(|split| format!("{} {split}", grouped(dataset[split].pairs.total())));
    add("pairs", format!("{} ({method})", pairs.join(", ")));
    let kind = config
        .tokenizer
        .source
        .as_ref()
        .map_or(config.tokenizer.kind.to_string(), |source| shown(source.as_ref()));
    add("tokenizer", format!("{kind}, V = {}", grouped(tokenizer.vocabulary().size as u64)));
    if let Some(share) = provenance.unknown_in_new_text {
        add("new text", format!("{} of its tokens are unknown to that tokenizer", percent(share)));
    }
    if config.only_counts() {
        add("model", "none: this run only counts".into());
    } else {
        let weights = counted(trainer.weight_count() as u64, "weight");
        add("model", format!("{}, {weights}", config.model));
    }
    if config.train.steps > 0 {
        add("optimizer", optimizer(config));
    }
    let resumed =
        is_resumed.then(|| format!(", resumed at step {}", grouped(trainer.steps_taken())));
    add("run", shown(folder) + &resumed.unwrap_or_default());

    text += &format!(
        "\nln V = {:.4}: the loss of a model that knows nothing yet.",
        trainer.setup().uniform_loss()
    );
    if trainer.ending().is_none() {
        let is_validated = trainer.setup().has(Split::Validation);
        let of_validation = if is_validated { "  validation loss  perplexity" } else { "" };
        let of_batch = if config.train.batch_size == BatchSize::Full { "" } else { "  batch loss" };
        let titles = format!("   step{of_batch}  train loss{of_validation}");
        text += &format!("\n\n{}", style(titles).bold());
    }
    text
}

fn optimizer(Config { train, .. }: &Config) -> String {
    let rule = match train.optimizer {
        OptimizerKind::Newton => "Newton and Adam",
        OptimizerKind::Adam => "Adam",
        OptimizerKind::Sgd => "SGD",
    };
    let schedule = match train.schedule {
        Schedule::Constant => "constant".into(),
        falling => format!("{falling} decay after {:.0}%", 100.0 * train.hold),
    };
    let batch = match train.batch_size {
        BatchSize::Full => "the full batch".into(),
        BatchSize::Pairs(pairs) => counted(pairs, "pair"),
    };
    format!(
        "{rule}, rate {:?}, {schedule}; {} of {batch}",
        train.learning_rate,
        counted(train.steps, "step")
    )
}
