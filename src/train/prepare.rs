//! From text to pair counts: all that happens before the first step.

use std::path::Path;
use std::sync::Arc;

use super::add_up::{Addend, add_up};
use crate::config::{Config, Settings};
use crate::corpus::{Corpus, Listener, Listing, Reading, Source, stoppable};
use crate::error::{Error, Result, Warning};
use crate::run::{Run, folder};
use crate::setup::{Counts, Setup};
use crate::support::run_files::holds_run;
use crate::tokenizer::{self, Tokenizer};

/// Splits `source`, fits a tokenizer and counts the pairs. `source` takes the place of
/// `data.files`, and any saved runs in it are added up. An error from `listener` stops the work.
pub fn prepare(settings: &Settings, source: Source, listener: Listener) -> Result<Setup> {
    // Check the settings first, because reading may take minutes.
    let mut settings = settings.clone();
    let config = settings.set_files(source.paths())?.resolve()?;
    crate::model::device(config.train.device)?;
    if source.is_empty() {
        return Err(Error::NoCorpus);
    }
    if !Addend::all_in(&source).is_empty() {
        return add_up(&settings, source, listener);
    }

    // List the files.
    let files = Listing::for_training(&source, &config.data)?;
    check_effect(&settings, &config, &files, listener)?;
    let has_documents = files.has_documents(&config.data);

    // Split them into training, validation and test text. Each pass streams it from the disk.
    let pretrained = load_pretrained(&config, has_documents, listener)?;
    let reader = tokenizer::reader(&config, pretrained.as_deref(), has_documents);
    let corpus = Corpus::new(files, reader, listener)?;

    // Fit the tokenizer, on the training split alone.
    let tokenizer = match pretrained {
        Some(tokenizer) => tokenizer,
        None => Arc::new(Tokenizer::fit(&config.tokenizer, &corpus)?),
    };

    // Count the pairs of each split. Nothing after this needs the text.
    let counts = Counts::new(&config, &corpus, tokenizer)?;
    let is_unstated = settings.data.document.is_none() && !has_documents;
    if counts.provenance.begins_as_list && is_unstated {
        corpus.warn(Warning::ListAsText)?;
    }
    Setup::new(&settings, counts, listener)
}

/// Reports the `asked` settings that have no effect on these `files`.
pub(super) fn check_effect(
    asked: &Settings,
    config: &Config,
    files: &Listing,
    listener: Listener,
) -> Result<()> {
    let warnings = asked.check_effect(config, &files.kinds(&config.data))?;
    warnings.iter().try_for_each(|warning| listener(Reading::Notice(warning)))
}

/// The tokenizer that `tokenizer.source` names, if it is set.
pub(super) fn load_pretrained(
    config: &Config,
    has_documents: bool,
    listener: Listener,
) -> Result<Option<Arc<Tokenizer>>> {
    let Some(source) = config.tokenizer.source.clone() else { return Ok(None) };
    let load = move || {
        // A folder that is locked and unsaved may be this very run's, named after its tokenizer.
        let path = Path::new(&source);
        if holds_run(path) || folder::is_run(path) && folder::expect_unlocked(path).is_ok() {
            // With a run's very own tokenizer, the counts can later be added to that run's.
            let of_run = Run::open(&source)?.setup().tokenizer.clone();
            if of_run.vocabulary().boundary.is_some() == has_documents {
                return Ok(of_run);
            }
        }
        Tokenizer::pretrained(&source, has_documents).map(Arc::new)
    };
    stoppable(listener, "loading the tokenizer", load).map(Some)
}
