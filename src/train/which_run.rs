//! Finds the run that a request to resume means, when it names no `out`.

use std::path::{Path, PathBuf};

use crate::config::Settings;
use crate::error::{Error, Result};
use crate::run::folder::{is_run, resumable_runs, runs_named};
use crate::run::{Record, Run};
use crate::support::display::from_here;

/// The folder to resume. That is the newest unfinished run that these very `settings` began, or
/// else the run that they name. If they name none, it is the newest unfinished run of all.
///
/// In `train --resume RUN` the folder arrives as `data.files`, so in that case the key is removed.
pub(super) fn chosen_run(settings: &mut Settings) -> Result<PathBuf> {
    let Some(name) = settings.run_name() else {
        let unfinished = resumable_runs().into_iter().find(|path| !has_ended(path));
        return unfinished.ok_or(Error::NothingToResume(None));
    };
    let given = given_run(settings);
    let namesakes = runs_named(&name);
    // The newest run is not passed over if it is damaged, or was killed too early to tell.
    let may_have_begun = |&path: &&PathBuf| match Record::peek_in(path) {
        Some(record) => record.was_begun_by(settings),
        None => given.is_none() && Some(path) == namesakes.first(),
    };
    let begun = Vec::from_iter(namesakes.iter().filter(may_have_begun));

    // A request with overrides is about the run that it began, even if that has finished.
    let has_overrides =
        settings.keys().any(|key| key.name != "data.files" && settings.line_of(key.name).is_none());
    let of_overrides = begun.first().copied().filter(|_| has_overrides);
    let usual = of_overrides.or(given.as_ref()).or(namesakes.first());
    let usual = usual.ok_or(Error::NothingToResume(Some(name)))?;

    let mut candidates = given.iter().filter(|_| !has_overrides).chain(begun);
    let has_choice = candidates.clone().any(|path| path != usual);
    let chosen =
        has_choice.then(|| candidates.find(|path| !has_ended(path))).flatten().unwrap_or(usual);
    if Some(chosen) == given.as_ref() {
        settings.data.files = None;
    }
    Ok(chosen.clone())
}

/// The one run that `settings` have as their files, if they do.
fn given_run(settings: &Settings) -> Option<PathBuf> {
    let [path] = settings.data.files.as_deref()? else { return None };
    (is_run(path) && settings.line_of("data.files").is_none()).then(|| from_here(path).into())
}

/// Whether a run has finished or diverged. One that cannot be opened is not known to have ended,
/// and resuming it then names the damage.
fn has_ended(path: &Path) -> bool {
    let ending = |run: Run| Ok(run.history()?.ending(&run.config().train));
    Run::has_diverged(path) || Run::open(path).and_then(ending).is_ok_and(|ending| ending.is_some())
}
