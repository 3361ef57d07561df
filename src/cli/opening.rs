//! What `bigram train` says at the start: what is about to be trained, and on what.

use std::path::Path;

use console::style;

use super::terminal::shown;
use crate::config::TokenizerKind;
use crate::corpus::{CorpusFile, Provenance};
use crate::display::{counted, grouped, listed, printable, size};
use crate::train::Setup;
use crate::{Settings, Split, Trainer};

pub fn opening(settings: &Settings, trainer: &Trainer, folder: &Path, is_resumed: bool) -> String {
    let setup @ Setup { config, dataset, provenance, .. } = &**trainer.setup();
    let vocabulary = setup.tokenizer.vocabulary();
    let no_config = if is_resumed { "the run's own" } else { "none: the defaults" };
    let pairs =
        Split::ALL.map(|split| format!("{} {split}", grouped(dataset[split].pairs.total())));
    let method = match provenance.files.each_ref().map(Vec::is_empty) {
        [_, false, _] => "ready-made".to_owned(),
        [_, true, false] => format!("test ready-made, validation {}", config.data.split),
        [_, true, true] => config.data.split.to_string(),
    };
    let source =
        config.tokenizer.source.as_ref().filter(|_| vocabulary.kind == TokenizerKind::Pretrained);
    let tokenizer = source.map_or(vocabulary.kind.to_string(), |source| shown(source.as_ref()));
    let resumed =
        is_resumed.then(|| format!(", resumed at step {}", grouped(trainer.steps_taken())));

    let mut facts = vec![("config", printable(&settings.origin().unwrap_or(no_config.into())))];
    facts.extend(corpus(setup));
    facts.extend([
        ("pairs", format!("{} ({method})", pairs.join(", "))),
        ("tokenizer", format!("{tokenizer}, V = {}", grouped(vocabulary.size as u64))),
        (
            "model",
            format!("{}, {}", config.model, counted(trainer.weight_count() as u64, "weight")),
        ),
        ("run", shown(folder) + &resumed.unwrap_or_default()),
    ]);
    let line = |(name, fact)| format!("{} {fact}", style(format!("{name:<10}")).dim());
    let mut paragraphs = vec![
        Vec::from_iter(facts.into_iter().map(line)).join("\n"),
        format!("ln V = {:.4}: the loss of a model that knows nothing yet.", setup.uniform_loss()),
    ];
    if trainer.ending().is_none() {
        paragraphs
            .push(style("   step  train loss  validation loss  perplexity").bold().to_string());
    }
    paragraphs.join("\n\n")
}

/// Which files were read and how, and what was done to their text.
fn corpus(Setup { dataset, provenance, .. }: &Setup) -> Vec<(&'static str, String)> {
    let Provenance { files, left_out, skipped_records, replaced_surrogates, copies, .. } =
        provenance;
    let names = |files: &[CorpusFile]| listed(files.iter().map(|file| shown(&file.path)));
    let texts = || Split::ALL.into_iter().map(|split| &dataset[split].text);
    let kind = match texts().map(|text| text.documents).sum() {
        0 => "of running text".to_owned(),
        documents => format!("in {}", counted(documents, "document")),
    };
    let amount = format!("{} {kind}", size(texts().map(|text| text.bytes).sum()));
    let is_pooled = files[1..].iter().all(Vec::is_empty);
    let at_least = if provenance.has_uncounted_copies { "at least " } else { "" };
    let copied = counted(*copies, "repeated document");

    let facts = [
        (
            "corpus",
            true,
            if is_pooled { format!("{}: {amount}", names(&files[0])) } else { amount },
        ),
        ("train", !is_pooled, names(&files[0])),
        ("validation", !files[1].is_empty(), names(&files[1])),
        ("test", !files[2].is_empty(), names(&files[2])),
        (
            "left out",
            !left_out.is_empty(),
            listed(left_out.iter().map(|path| shown(path.as_ref()))),
        ),
        ("skipped", *skipped_records > 0, counted(*skipped_records, "null or empty record")),
        (
            "replaced",
            *replaced_surrogates > 0,
            counted(*replaced_surrogates, "lone surrogate") + " with U+FFFD",
        ),
        (
            "copies",
            *copies > 0,
            format!(
                "{at_least}{copied}, each in its original's split, and scored once if held out"
            ),
        ),
    ];
    facts
        .into_iter()
        .filter(|&(_, applies, _)| applies)
        .map(|(name, _, fact)| (name, fact))
        .collect()
}
