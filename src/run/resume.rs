//! Picks a run up where it stopped, once it is sure that nothing has changed under it.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;

use super::folder::{is_run, newest_run};
use super::training::Training;
use super::{Folder, Run, config_file};
use crate::config::{Config, DataConfig, Settings, names_corpus};
use crate::corpus::{self, CorpusFile, Listener, Listing, Reading, Split};
use crate::error::{Error, Result};
use crate::run_files::CONFIG;
use crate::train::{Options, Trainer};

pub(super) fn resume(
    settings: &Settings,
    options: &Options,
    listener: Listener,
) -> Result<Training> {
    let mut settings = settings.clone();
    let path = chosen_run(&mut settings, options)?;
    let (folder, run) = (Folder::for_resuming(&path)?, Run::open(&path)?);
    let asked = settings
        .applied_to(run.config(), &run.record.written())
        .resolve_for(Some(run.dataset()[Split::Train].pairs.size()))?;
    refuse_changed_settings(&run, &asked)?;
    // A config's paths may have moved with it. Paths that were typed just now have not.
    let may_have_moved =
        settings.keys().all(|key| !names_corpus(key) || settings.is_from_config(key));
    refuse_changed_corpus(&run, &asked.data, may_have_moved, listener)?;

    let (state, best_step) = (run.read_state()?, run.saved_best_step());
    // When a run of format 1 diverged, it saved a best checkpoint that its last had not reached.
    let best_ahead = best_step.filter(|&best| best > state.step);
    if best_ahead.is_none() {
        for file in run.restore_copies(&state, best_step)? {
            listener(Reading::Notice(&format!(
                "{} was missing, damaged or behind, and is restored from last.safetensors",
                path.join(file).display()
            )))?;
        }
    }
    let trainer = Trainer::resume(run.setup.clone(), state)?;
    let mut training = Training::resumed(folder, run, trainer);
    training.replay_to(best_ahead.unwrap_or(0))?;

    let is_out_of_patience = training.trainer.history().is_out_of_patience(asked.train.patience);
    if asked.train.steps > training.run.config().train.steps && !is_out_of_patience {
        raise_steps(&mut training.run, asked.train.steps)?;
        training.trainer =
            Trainer::resume(training.run.setup.clone(), training.trainer.shared_state())?;
    }
    Ok(training)
}

/// The folder to resume. A run that stands in the place of the corpus is that folder, and is taken
/// out of `settings`.
fn chosen_run(settings: &mut Settings, options: &Options) -> Result<PathBuf> {
    let files = settings.data.files.clone().unwrap_or_default();
    match (&options.out, files.as_slice()) {
        (Some(path), _) => Ok(path.clone()),
        (None, [path]) if is_run(path) && !settings.is_from_config("data.files") => {
            settings.data.files = None;
            let here = std::env::current_dir().unwrap_or_default();
            let is_within = path.starts_with(&here) && *path != here;
            Ok(path.strip_prefix(here).ok().filter(|_| is_within).unwrap_or(path).to_owned())
        }
        (None, _) => {
            newest_run(&settings.written.name(&files).ok_or(Error::NothingToResume(None))?)
        }
    }
}

fn raise_steps(run: &mut Run, steps: u64) -> Result<()> {
    let (path, mut asked) = (run.path.join(CONFIG), run.chosen_settings()?);
    let config = &mut Arc::make_mut(&mut run.setup).config;
    config.train.steps = steps;
    // Neither is a default any longer.
    (asked.train.steps, asked.train.eval_every) = (Some(steps), Some(config.train.eval_every));
    config_file::write(&path, config, &asked)
}

fn refuse_changed_settings(run: &Run, asked: &Config) -> Result<()> {
    let (own, is_raised) = (run.config(), asked.train.steps > run.config().train.steps);
    let changes: Vec<_> = (own.differing_keys(asked).into_iter())
        .filter(|&key| !(names_corpus(key) || is_raised && key == "train.steps"))
        .map(|key| format!("{key} was {} and is now {}", own.spelled(key), asked.spelled(key)))
        .collect();
    if changes.is_empty() {
        return Ok(());
    }
    Err(Error::Changed(format!(
        "cannot resume {}: {}. A run keeps its settings, but for a higher train.steps: change \
         them back, or start a new run",
        run.path().display(),
        changes.join("; ")
    )))
}

/// Files are known by their bytes, so a corpus that has only moved is the same corpus.
fn refuse_changed_corpus(
    run: &Run,
    asked: &DataConfig,
    may_have_moved: bool,
    listener: Listener,
) -> Result<()> {
    // The run's own files may be gone. Any other that is named must be there, to be compared.
    let is_gone = |path: &PathBuf| {
        let is_own =
            |own: &PathBuf| own == path || may_have_moved && own.file_name() == path.file_name();
        let is_empty_folder = || {
            path.is_dir() && Listing::default().files_at(std::slice::from_ref(path), asked).is_err()
        };
        (!corpus::exists(path) || is_empty_folder())
            && run.config().data.paths().into_iter().flatten().any(is_own)
    };
    let mut present = asked.clone();
    for paths in [&mut present.files, &mut present.validation_files, &mut present.test_files] {
        paths.retain(|path| !is_gone(path));
    }
    let listing = Listing::for_training(&present.files, &present, listener)?;
    for (split, recorded) in run.setup.provenance.files.iter().enumerate() {
        let is_whole = present.paths()[split] == asked.paths()[split]
            && (split == 0 || present.files == asked.files);
        let found = corpus::fingerprinted(&listing.by_split[split], listener)?;
        refuse_changed_files(&found, recorded, is_whole && !present.files.is_empty())?;
    }
    Ok(())
}

/// `found` must be among `recorded`, and all of it if `is_whole`.
fn refuse_changed_files(
    found: &[CorpusFile],
    recorded: &[CorpusFile],
    is_whole: bool,
) -> Result<()> {
    let remedy = "Restore it, move the corpus away to go on with the run's stored counts, or \
                  start a new run";
    let changed = |file: &CorpusFile, how: &str| {
        Err(Error::Changed(format!("cannot resume: {} {how}. {remedy}", file.path.display())))
    };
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
    match recorded.iter().find(|file| is_whole && !still_there.contains(&file.fingerprint)) {
        Some(file) => changed(file, "has changed, or is no longer in the corpus"),
        None => Ok(()),
    }
}
