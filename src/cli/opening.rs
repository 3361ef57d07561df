//! What `bigram train` says at the start: what is about to be trained, on what, and how.

use std::path::Path;

use console::style;

use crate::config::{BatchSize, Config, OptimizerKind, Schedule, TokenizerKind};
use crate::support::display::{
    counted, grouped, in_quotes, listed, percent, printable, shown, size,
};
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
        0 if tokenizer.vocabulary().boundary.is_none() => format!("{bytes} of continuous text"),
        documents => format!("{bytes} in {}", counted(documents, "document")),
    };
    let names =
        provenance.files.each_ref().map(|files| listed(files.iter().map(|file| shown(&file.path))));
    let of_validation = trainer.setup().split_method(Split::Validation).0;
    let method = match names.each_ref().map(String::is_empty) {
        [_, true, false] => format!("test ready-made, validation {of_validation}"),
        _ => of_validation.to_owned(),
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
    let vocab_size = counted(tokenizer.vocabulary().size as u64, "token");
    add("tokenizer", format!("{kind}, with a vocabulary of V = {vocab_size}"));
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
        add("steps", steps(config));
    }
    let resumed =
        is_resumed.then(|| format!(", resumed at step {}", grouped(trainer.steps_taken())));
    add("run", shown(folder) + &resumed.unwrap_or_default());

    let is_validated = trainer.setup().has(Split::Validation);
    if !config.only_counts() {
        let uniform = trainer.setup().uniform_loss();
        text += "\nThe loss is the mean of -ln p, where p is the probability of the right token.";
        text += &format!("\nln V = {uniform:.4}: the loss of a model that knows nothing yet.");
    }
    if !config.only_counts() && is_validated {
        text += "\nPerplexity is exp(loss): as unsure as a fair choice among that many tokens.";
    }
    if trainer.ending().is_none() {
        let of_batch = if config.train.batch_size == BatchSize::Full { "" } else { "  batch loss" };
        let of_validation = if is_validated { "  validation loss  perplexity" } else { "" };
        let titles = format!("   step{of_batch}  train loss{of_validation}");
        text += &format!("\n\n{}", style(titles).bold());
    }
    text.trim_end().into()
}

fn optimizer(Config { train, .. }: &Config) -> String {
    let rule = match train.optimizer {
        OptimizerKind::Newton => "Newton and Adam",
        OptimizerKind::Adam => "Adam",
        OptimizerKind::Sgd => "SGD",
    };
    format!("{rule}, learning rate {:?}, momentum {:?}", train.learning_rate, train.momentum)
}

fn steps(Config { train, .. }: &Config) -> String {
    let batch = match train.batch_size {
        BatchSize::Full => "on the full batch".into(),
        BatchSize::Pairs(pairs) => format!("on batches of {}", counted(pairs, "pair")),
    };
    let schedule = match train.schedule {
        Schedule::Constant => "at a constant rate".into(),
        falling => format!("with {falling} decay after {:.0}% of them", 100.0 * train.hold),
    };
    format!("{} {batch}, {schedule}", grouped(train.steps))
}
