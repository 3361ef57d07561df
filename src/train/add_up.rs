//! Saved runs as a corpus: a run's folder stands for its tokenizer and its counts.

use std::path::Path;
use std::sync::Arc;

use super::prepare::check_effect;
use super::seen::counted_twice;
use super::sum::CountsSum;
use crate::config::{Settings, Stage};
use crate::corpus::{Corpus, Listener, Listing, Reading, Source, Split, files_under};
use crate::error::{Error, Result, Warning};
use crate::run::{Run, folder};
use crate::setup::{Counts, Setup};
use crate::support::display::listed;
use crate::support::run_files::FILES;
use crate::tokenizer::{self, Tokenizer};

/// Adds up the counts of the runs in `source`, which has at least one. Any text in it is read,
/// split and tokenized as the first run's was, and added too. Held-out files that are named replace
/// the runs' own.
pub(super) fn add_up(asked: &Settings, source: Source, listener: Listener) -> Result<Setup> {
    let (runs, text) = source.without(folder::stands_for_run);
    let first = open(&runs[0], None, listener)?;
    let mut changes = changes_to(&first, asked)?;
    let settings = first.settings_for(&text, asked);
    let config = settings.resolve()?;
    let mut files = Listing::for_training(&text, &config.data)?;

    let counts_of = |mut run: Setup| {
        run.provenance.has_mixed_splits |= run.config.data.split != config.data.split;
        run.into_counts(&files.named)
    };
    let mut sum = CountsSum::new(&runs[0].display().to_string(), counts_of(first));
    for path in &runs[1..] {
        let run = open(path, Some(&sum.tokenizer), listener)?;
        sum.add(&path.display().to_string(), counts_of(run), listener)?;
    }
    let is_ready_made = |&split: &Split| sum.provenance.is_ready_made(split);
    files.ready_made_in_runs = Split::HELD_OUT.into_iter().filter(is_ready_made).collect();
    // A field that is given must apply to the new files, even if it is the run's own.
    if !files.is_empty() && !asked.lists_every_reading_key() {
        changes.data.field.clone_from(&asked.data.field);
    }
    // Runs that held out no validation text can train only with `data.validation = 0`.
    changes.data.validation.take_if(|share| *share == 0.0 && !sum.has(Split::Validation));
    check_effect(&changes, &config, &files, listener)?;
    if files.is_empty() {
        return Setup::new(&settings, sum.finish(), listener);
    }

    let name = listed(files.files.iter().flatten().map(|file| &file.path));
    let has_documents = files.has_documents(&config.data);
    // If the only new files are held-out ones, they may be documents or continuous text.
    if !text.is_empty() {
        sum.check_documents(&name, has_documents)?;
    }
    let reader = tokenizer::reader(&config, Some(&sum.tokenizer), has_documents);
    let corpus = Corpus::new(files, reader, listener)?;
    if let Some(grown) = corpus.grown_since(&sum.provenance)? {
        let problem = format!("{} has grown since it was counted", grown.display());
        return Err(counted_twice(&name, &problem));
    }
    let new = Counts::new(&config, &corpus, sum.tokenizer.clone())?;
    let unknown = sum.tokenizer.vocabulary().unknown;
    let unknown_share = new.dataset[Split::Train].pairs.target_share(unknown);
    sum.add(&name, new, listener)?;

    let mut counts = sum.finish();
    counts.provenance.unknown_in_new_text = unknown_share.is_finite().then_some(unknown_share);
    Setup::new(&settings, counts, listener)
}

/// Opens the run at `path`. If it has the same tokenizer as `tokenizer`, the two are shared.
fn open(path: &Path, tokenizer: Option<&Arc<Tokenizer>>, listener: Listener) -> Result<Setup> {
    listener(Reading::Working("adding runs"))?;
    folder::expect_unlocked(path)?;
    let mut others = files_under(path)?;
    others.retain(|file| !FILES.iter().any(|name| file.ends_with(name)));
    if !others.is_empty() {
        listener(Reading::Notice(&Warning::LeftOut(others)))?;
    }
    let setup = Run::open_sharing(path, tokenizer)?.setup().clone();
    Ok(Arc::unwrap_or_clone(setup))
}

/// The `asked` settings, without those that repeat a value inherited from `run`. Refuses any change
/// to the tokenizer.
fn changes_to(run: &Setup, asked: &Settings) -> Result<Settings> {
    let own = run.config.settings();
    let changes = asked.only(|key| !key.stage.is_inherited() || key.differs(asked, &own));
    if let Some(key) = changes.keys().find(|key| key.stage == Stage::Tokenizing) {
        let problem = format!(
            "is {} in the run whose counts are used, and cannot change without its text: leave it \
             unset",
            key.in_words(&own)
        );
        return Err(Error::setting(key.name, problem));
    }
    Ok(changes)
}
