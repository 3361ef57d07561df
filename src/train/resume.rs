//! Picks a run up where it stopped, once it is sure that nothing has changed under it.

use std::collections::HashSet;
use std::path::PathBuf;

use super::{Options, Trainer};
use crate::config::{Config, Difference, Settings, names_corpus};
use crate::corpus::{self, CorpusFile, Listener, Reading};
use crate::error::{Error, Result};
use crate::run::{Folder, Run, newest_run};

pub(super) fn resume(
    settings: &Settings,
    options: &Options,
    listener: Listener,
) -> Result<Trainer> {
    let path = match (&options.out, settings.name()) {
        (Some(path), _) => path.clone(),
        (None, Some(name)) => newest_run(&name)?,
        (None, None) => {
            return Err(Error::Refused(
                "--resume needs to know which run: add --out RUN, or its --config".into(),
            ));
        }
    };
    let folder = Folder::for_resuming(&path)?;
    let mut run = Run::open(&path)?;
    let asked = settings.applied_to(&run.config().into(), run.original_settings()).resolve()?;
    refuse_changed_settings(&run, &asked)?;
    // A config's paths may have moved with it. Paths that were typed just now have not.
    let may_have_moved = !settings.overridden_keys().any(names_corpus);
    let lists = asked.data.paths().into_iter().zip(run.config().data.paths());
    for ((paths, own_paths), recorded) in lists.zip(run.corpus_files()) {
        let is_own = |path: &PathBuf| {
            own_paths
                .iter()
                .any(|own| own == path || may_have_moved && own.file_name() == path.file_name())
        };
        refuse_changed_corpus(paths, is_own, recorded, listener)?;
    }

    let state = run.read_state()?;
    for file in run.restore_copies(&state)? {
        let notice = format!(
            "{} was missing, damaged or behind, and is restored from last.safetensors",
            path.join(file).display()
        );
        listener(Reading::Notice(&notice))?;
    }
    if asked.train.steps > run.config().train.steps
        && !state.history.is_out_of_patience(asked.train.patience)
    {
        run.raise_steps(asked.train.steps)?;
    }
    Trainer::from_state(folder, run, state)
}

fn refuse_changed_settings(run: &Run, asked: &Config) -> Result<()> {
    let is_raised = asked.train.steps > run.config().train.steps;
    let differences = Settings::from(run.config()).differences(&asked.into()).into_iter();
    let changes: Vec<_> = differences
        .filter(|Difference { key, .. }| !(names_corpus(key) || is_raised && key == "train.steps"))
        .map(|Difference { key, was, is }| format!("{key} was {was} and is now {is}"))
        .collect();
    if changes.is_empty() {
        return Ok(());
    }
    Err(Error::Refused(format!(
        "cannot resume {}: {}. A run keeps its settings, but for a higher train.steps: change \
         them back, or start a new run",
        run.path().display(),
        changes.join("; ")
    )))
}

/// Files are known by their bytes, so a corpus that has only moved is the same corpus.
fn refuse_changed_corpus(
    paths: &[PathBuf],
    is_own: impl Fn(&PathBuf) -> bool,
    recorded: &[CorpusFile],
    listener: Listener,
) -> Result<()> {
    let remedy = "Restore it, move the corpus away to go on with the run's stored counts, or \
                  start a new run";
    let changed = |file: &CorpusFile, how: &str| {
        Err(Error::Refused(format!("cannot resume: {} {how}. {remedy}", file.path.display())))
    };
    // The run's own files may be gone. Any other that is named must be there, to be compared.
    let present: Vec<PathBuf> =
        paths.iter().filter(|path| corpus::exists(path) || !is_own(path)).cloned().collect();
    let found = corpus::list(&present, listener)?;

    let known: HashSet<_> = recorded.iter().map(|file| &file.fingerprint).collect();
    if let Some(file) = found.iter().find(|file| !known.contains(&file.fingerprint)) {
        let was_there = recorded.iter().any(|old| old.path == file.path);
        return changed(
            file,
            if was_there {
                "has changed since the run began"
            } else {
                "is not a file that the run was trained on"
            },
        );
    }
    let still_there: HashSet<_> = found.iter().map(|file| &file.fingerprint).collect();
    let is_whole = present.len() == paths.len() && (paths.is_empty() || !found.is_empty());
    match recorded.iter().find(|file| is_whole && !still_there.contains(&file.fingerprint)) {
        Some(file) => changed(file, "has changed, or is no longer in the corpus"),
        None => Ok(()),
    }
}
