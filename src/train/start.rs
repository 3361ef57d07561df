//! A new run: from files to pair counts, and weights at ln V.

use super::{Options, Trainer};
use crate::config::{Config, Settings};
use crate::corpus::{Corpus, Listener, Split};
use crate::dataset::{self, Dataset};
use crate::display::{counted, listed};
use crate::error::{Error, Result};
use crate::eval::unknown_warning;
use crate::model;
use crate::run::{Folder, Run};
use crate::tokenizer::Tokenizer;

pub(super) fn start(settings: &Settings, options: &Options, listener: Listener) -> Result<Trainer> {
    // What can be refused quickly comes before the corpus, which may take minutes.
    let config = settings.resolve()?;
    model::device(config.train.device)?;
    let mut folder = match &options.out {
        Some(path) => Folder::for_new_run(path)?,
        None => Folder::next_named(&settings.name().unwrap_or("run".into()))?,
    };

    let mut corpus = Corpus::open(&config.data, listener)?;
    corpus.limit_words(config.tokenizer.kind);
    let tokenizer = Tokenizer::fit(&config.tokenizer, &corpus)?;
    model::check_size(config.model, tokenizer.vocabulary().size)?;
    let dataset = dataset::count(&corpus, &tokenizer)?;
    expect_pairs(&dataset, &config)?;

    let unknown_rate =
        dataset[Split::Validation].pairs.target_share(tokenizer.vocabulary().unknown);
    unknown_warning(unknown_rate, "validation")
        .map_or(Ok(()), |warning| corpus.notify(&warning))?;
    let run = Run::create(&mut folder, settings, config, &corpus, tokenizer, dataset)?;
    Trainer::from_start(folder, run)
}

fn expect_pairs(dataset: &Dataset, config: &Config) -> Result<()> {
    let Some(split) = [Split::Train, Split::Validation]
        .into_iter()
        .find(|&split| dataset[split].pairs.total() == 0)
    else {
        return Ok(());
    };
    let data = &config.data;
    let is_ready_made = data.is_ready_made();
    let files = if is_ready_made && split == Split::Validation {
        &data.validation_files
    } else {
        &data.files
    };
    let files = listed(files);
    let bytes = if is_ready_made {
        dataset[split].text.bytes
    } else {
        dataset.0.iter().map(|split| split.text.bytes).sum()
    };
    let documents: u64 = dataset.0.iter().map(|split| split.text.documents).sum();
    let name = if split == Split::Train { "training" } else { "validation" };
    let amount = if documents > 0 && !is_ready_made {
        counted(documents, "document")
    } else {
        counted(bytes, "byte")
    };
    Err(Error::Refused(match bytes {
        0 => format!("the {name} split is empty: there is no text in {files}"),
        _ => format!(
            "the {name} split has no pairs of tokens: {files} has only {amount} of text. Use \
             more text, smaller tokens, other shares, or a separate file in data.validation_files"
        ),
    }))
}
