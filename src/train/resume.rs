//! Finds the run to resume, and checks that its settings have not changed.

use std::path::{Path, PathBuf};

use super::same_corpus::refuse_changed_corpus;
use crate::config::{Config, FileKinds, KEYS, Key, Settings, Stage};
use crate::corpus::{Listener, Reading, Split};
use crate::error::{Error, Result};
use crate::run::Run;
use crate::run::folder::{is_run, newest_run};

/// The folder to resume. In `train --resume RUN` the folder arrives as `data.files`, so in that
/// case the key is removed from `settings`.
pub(super) fn chosen_run(settings: &mut Settings, out: Option<&Path>) -> Result<PathBuf> {
    match (out, settings.data.files.clone().as_deref()) {
        (Some(path), _) => Ok(path.into()),
        (None, Some([path])) if is_run(path) && settings.line_of("data.files").is_none() => {
            settings.data.files = None;
            let here = std::env::current_dir().unwrap_or_default();
            Ok(path.strip_prefix(&here).ok().filter(|_| *path != here).unwrap_or(path).into())
        }
        (None, _) => newest_run(&settings.run_name().ok_or(Error::NothingToResume(None))?),
    }
}

/// The config that is asked for. Refuses any change to `run` but a higher `train.steps` or another
/// `train.device`.
pub(super) fn asked_config(run: &Run, settings: &Settings, listener: Listener) -> Result<Config> {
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
    refuse_changed_config(run, &requested)?;
    refuse_changed_corpus(run, settings, &asked, listener)?;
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

fn refuse_changed_config(run: &Run, requested: &Config) -> Result<()> {
    let own = run.config();
    let mut was = own.settings();
    let mut now = requested.settings();
    if requested.train.steps > own.train.steps {
        now.train.steps = was.train.steps;
    }
    now.train.device = was.train.device;
    // A Hub name becomes a path if a folder of that name appears, such as the run's own.
    if let (Some(asked), Some(name)) = (&now.tokenizer.source, &mut was.tokenizer.source)
        && Path::new(asked).ends_with(&name)
    {
        name.clone_from(asked);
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
