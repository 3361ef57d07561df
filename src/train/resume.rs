//! Checks, before a run resumes, that its settings have not changed.

use std::path::Path;

use super::prepare::load_pretrained;
use super::same_corpus::{refuse_changed_corpus, refuse_changed_texts};
use crate::config::{Config, FileKinds, KEYS, Key, Settings, Stage};
use crate::corpus::{Listener, Reading, Source, Split};
use crate::error::{Error, Result};
use crate::run::Run;

/// The config that is asked for. Refuses any change to `run` but a higher `train.steps` or another
/// `train.device`.
pub(super) fn asked_config(
    run: &Run,
    settings: &Settings,
    source: &Source,
    listener: Listener,
) -> Result<Config> {
    // Ignore config lines that are unchanged since the run began: `--set` may have overridden them.
    let asked = settings.with_implied().only(|key| !is_unchanged_line(run, settings, key));
    // A line that was deleted asks for its default. Any other key keeps the run's value.
    let own = run.config().settings();
    let kept = own.only(|key| !is_deleted_line(run, settings, key));
    let corpus_size = run.setup().pairs(Split::Train).size();
    let merged = asked.or(&kept);
    let requested = merged.with_defaults(Some(corpus_size));

    let changes = asked.only(|key| key.differs(&asked, &own));
    changes.check_ranges()?;
    if !run.record.was_begun_by(settings) {
        refuse_changed_config(run, &requested, listener)?;
    }
    refuse_changed_corpus(run, settings, &asked, listener)?;
    refuse_changed_texts(run, source, listener)?;
    for warning in changes.check_effect(run.config(), &FileKinds::default())? {
        listener(Reading::Notice(&warning))?;
    }
    Ok(merged.in_effect(&requested, Some(corpus_size)))
}

/// Whether `key` is set by a config line that is as it was when the run began.
fn is_unchanged_line(run: &Run, settings: &Settings, key: &Key) -> bool {
    let line = settings.file.as_ref().and_then(|file| file.written.get(key.name));
    settings.line_of(key.name).is_some() && line == run.record.config_lines.get(key.name)
}

/// Whether the run got `key` from a line that its config no longer has.
fn is_deleted_line(run: &Run, settings: &Settings, key: &Key) -> bool {
    let Some(old_line) = run.record.config_lines.get(key.name) else { return false };
    let mut old = Settings::default();
    let is_readable = old.assign(key.name, old_line.clone()).is_ok();
    let was_used = is_readable && !key.differs(&old, &run.config().settings());
    was_used && settings.file.is_some() && !key.is_set(settings)
}

fn refuse_changed_config(run: &Run, requested: &Config, listener: Listener) -> Result<()> {
    let own = run.config();
    let was = own.settings();
    let mut now = requested.settings();
    if requested.train.steps > own.train.steps {
        now.train.steps = was.train.steps;
    }
    now.train.device = was.train.device;
    if has_same_tokenizer(run, requested, listener) {
        now.tokenizer.source.clone_from(&was.tokenizer.source);
    }

    // Files are compared by their contents, and not by their paths.
    let matters = |key: &&Key| {
        key.stage != Stage::Listing && (key.applies_to(own) || key.applies_to(requested))
    };
    let describe = |key: &Key| {
        format!("{} was {} and is now {}", key.name, key.in_words(&was), key.in_words(&now))
    };
    let changed = KEYS.iter().filter(matters).filter(|key| key.differs(&was, &now));
    let changes = Vec::from_iter(changed.map(describe));
    if changes.is_empty() {
        return Ok(());
    }
    Err(Error::Changed(format!(
        "cannot resume {}: {}. A run keeps its settings, but for train.device and a higher \
         train.steps: change them back, or start a new run",
        run.path().display(),
        changes.join("; ")
    )))
}

/// Whether the `requested` `tokenizer.source` is the run's, though it may have moved.
fn has_same_tokenizer(run: &Run, requested: &Config, listener: Listener) -> bool {
    let sources = run.config().tokenizer.source.as_ref().zip(requested.tokenizer.source.as_ref());
    let Some((own, asked)) = sources else { return false };
    // A name is a path only while there is such a file, so it can turn from one into the other.
    let is_same_name = Path::new(asked).ends_with(own) || Path::new(own).ends_with(asked);
    let has_documents = run.tokenizer().vocabulary().boundary.is_some();
    let loaded = || load_pretrained(requested, has_documents, listener).ok().flatten();
    is_same_name
        || Path::new(asked).is_absolute()
            && loaded().is_some_and(|loaded| loaded.is_same(run.tokenizer()))
}
