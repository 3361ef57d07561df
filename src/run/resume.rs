//! What a request to resume must agree with. The run's record is the truth.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use super::folder::{is_run, newest_run};
use super::saved::Run;
use super::sources::is_source;
use crate::config::values::{Values, in_words};
use crate::config::{STANDARD_INPUT, Settings, names_corpus};
use crate::corpus::{self, CorpusFile, Listener, Split};
use crate::error::{Error, Result};

/// The folder to resume. A run that stands in the place of the corpus is that folder, and is taken
/// out of `settings`.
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

/// Refuses any change but a higher `train.steps`, and gives the steps that are asked for.
pub(super) fn asked_steps(run: &Run, settings: &Settings, listener: Listener) -> Result<u64> {
    let own = run.config().values();
    let mut asked = asked_values(run, settings)?;
    let steps = asked
        .get("train.steps")
        .and_then(toml::Value::as_integer)
        .map_or(run.config().train.steps, |steps| steps as u64);
    if steps > run.config().train.steps {
        asked.remove("train.steps");
    }
    // The run has its own copy of the tokenizer, wherever the same name leads now.
    let is_own_tokenizer = |value: &toml::Value| {
        value
            .as_str()
            .zip(run.config().tokenizer.source.as_ref())
            .is_some_and(|(asked, own)| Path::new(asked).ends_with(own))
    };
    let is_changed = |(key, value): &(&String, &toml::Value)| {
        own.get(*key) != Some(value) && !names_corpus(key) && !is_own_tokenizer(value)
    };
    let change = |(key, value): (&String, _)| {
        format!("{key} was {} and is now {}", in_words(own.get(key)), in_words(Some(value)))
    };
    let changes = Vec::from_iter(asked.iter().filter(is_changed).map(change));
    if !changes.is_empty() {
        return Err(Error::Changed(format!(
            "cannot resume {}: {}. A run keeps its settings, but for a higher train.steps: change \
             them back, or start a new run",
            run.path().display(),
            changes.join("; ")
        )));
    }
    refuse_changed_corpus(run, settings, listener)?;
    Ok(steps)
}

/// What `settings` ask of `run`. A config's old line asks for nothing, because the run may have
/// overridden it. A line that has been deleted asks for the default.
fn asked_values(run: &Run, settings: &Settings) -> Result<Values> {
    let mut asked = settings.values();
    let Some(file) = &settings.file else { return Ok(asked) };
    let old_lines = &run.record.config_lines;
    let own = run.config().values();
    for (key, old_line) in old_lines {
        if settings.line_of(key).is_some() && file.written.get(key) == Some(old_line) {
            asked.remove(key);
        } else if !asked.contains_key(key) && own.get(key) == Some(old_line) {
            let mut defaults =
                settings.resolve_for(Some(run.dataset()[Split::Train].pairs.size()))?.values();
            asked.extend(defaults.remove_entry(key));
        }
    }
    Ok(asked)
}

/// Files are known by their bytes, so a corpus that has only moved is the same corpus.
fn refuse_changed_corpus(run: &Run, settings: &Settings, listener: Listener) -> Result<()> {
    let provenance = &run.setup().provenance;
    let recorded = || provenance.files.iter().flatten();
    let changed = |file: &Path, how: &str| {
        Error::Changed(format!(
            "cannot resume: {} {how}. Restore it, move the corpus away to go on with the run's stored \
             counts, or start a new run",
            file.display()
        ))
    };
    let left_out =
        HashSet::<_>::from_iter(provenance.left_out.iter().map(|path| Path::new(path).file_name()));
    let data = &settings.data;
    let asked = [
        ("data.files", &data.files),
        ("data.validation_files", &data.validation_files),
        ("data.test_files", &data.test_files),
    ];

    let mut found = HashSet::new();
    let mut is_whole = !run.config().data.files.is_empty();
    for (role, (key, paths)) in asked.into_iter().enumerate() {
        // Paths that were typed just now must be there. The run's own, and a config's, may be gone.
        let is_old_line = settings.line_of(key).is_some()
            && settings
                .file
                .as_ref()
                .is_some_and(|file| file.written.get(key) == run.record.config_lines.get(key));
        let own = run.config().data.paths()[role];
        let is_overridden = |paths: &[PathBuf]| {
            !paths.iter().map(|path| path.file_name()).eq(own.iter().map(|path| path.file_name()))
        };
        let paths = paths.as_deref().filter(|paths| !(is_old_line && is_overridden(paths)));
        let is_typed = paths.is_some() && !is_old_line;
        // A dataset's folder has files of every role.
        let candidates =
            if role == 0 { &provenance.files[..] } else { &provenance.files[role..=role] };
        let known =
            HashSet::<_>::from_iter(candidates.iter().flatten().map(|file| &file.fingerprint));
        for path in paths.unwrap_or(own) {
            let may_be_gone = !is_typed || own.contains(path) && path != STANDARD_INPUT;
            if !may_be_gone && is_source(path) {
                return Err(changed(path, "is a run's folder that this run was not made from"));
            }
            let files = if may_be_gone && (!corpus::exists(path) || is_source(path)) {
                Vec::new()
            } else {
                corpus::files_under(path)?
            };
            is_whole &= !files.is_empty();
            for file in
                files.iter().filter(|file| *file == path || !left_out.contains(&file.file_name()))
            {
                let fingerprint = corpus::fingerprint_at(file, listener)?;
                if !known.contains(&fingerprint) {
                    let was_there = recorded().any(|old| old.path == *file);
                    return Err(changed(
                        file,
                        if was_there {
                            "has changed since the run began"
                        } else {
                            "is not text that the run was trained on"
                        },
                    ));
                }
                found.insert(fingerprint);
            }
        }
    }
    let is_missing = |file: &&CorpusFile| {
        is_whole && !found.contains(&file.fingerprint) && !left_out.contains(&file.path.file_name())
    };
    recorded().find(is_missing).map_or(Ok(()), |file| {
        Err(changed(&file.path, "has changed, or is no longer in the corpus"))
    })
}
