//! Checks, before a run resumes, that whatever is left of its corpus is the text that was counted.
//!
//! Files are compared by their fingerprints, so a corpus may move. It may also be gone, because the
//! run has its counts.

use std::collections::HashSet;
use std::fmt::Display;
use std::path::{Path, PathBuf};

use super::add_up::Addend;
use crate::config::{STANDARD_INPUT, Settings};
use crate::corpus::{self, CorpusFile, Listener, Source, Split};
use crate::error::{Error, Result};
use crate::run::Run;
use crate::run::folder::stands_for_run;
use crate::setup::Setup;

/// Refuses a file that has changed, is new or is missing. `asked` is the part of `settings` that is
/// new with this request.
pub(super) fn refuse_changed_corpus(
    run: &Run,
    settings: &Settings,
    asked: &Settings,
    listener: Listener,
) -> Result<()> {
    let provenance = &run.setup().provenance;
    let recorded = || provenance.files.iter().flatten();
    let left_out =
        HashSet::<_>::from_iter(provenance.left_out.iter().map(|path| Path::new(path).file_name()));
    let is_left_out = |path: &Path| left_out.contains(&path.file_name());

    let mut found = HashSet::new();
    // The files of the runs and models that it was made from are not among its own.
    let mut is_all_there = !run.config().data.files.is_empty() && !provenance.is_from_runs;
    for split in Split::ALL {
        // A dataset's folder is named in `data.files`, and has the files of every split.
        let expected = match split {
            Split::Train => fingerprints(recorded()),
            held_out => fingerprints(provenance.files[held_out as usize].iter()),
        };
        for (path, files) in files_to_check(run, settings, asked, split)? {
            is_all_there &= !files.is_empty();
            let was_read = |file: &Path| recorded().any(|old| old.path == file);
            let is_passed_over = |file: &Path| {
                file != path && is_left_out(file) || corpus::is_card(file, &path) && !was_read(file)
            };
            for file in files.iter().filter(|file| !is_passed_over(file)) {
                let fingerprint = corpus::fingerprint(CorpusFile::at(file)?, listener)?;
                if expected.contains(&fingerprint) {
                    found.insert(fingerprint);
                } else if was_read(file) {
                    return Err(refusal(file, "has changed since the run began"));
                } else {
                    return Err(refusal(file, "is not text that the run was trained on"));
                }
            }
        }
    }
    // Text that was in memory has a name in place of a path.
    let was_on_disk = |file: &&CorpusFile| file.path.is_absolute() || corpus::exists(&file.path);
    let is_missing =
        |file: &&CorpusFile| !found.contains(&file.fingerprint) && !is_left_out(&file.path);
    let missing = recorded().filter(was_on_disk).find(is_missing);
    match missing {
        Some(file) if is_all_there => {
            Err(refusal(&file.path, "has changed, or is no longer in the corpus"))
        }
        _ => Ok(()),
    }
}

/// Refuses any text or model that `source` holds in memory, and that the run did not count.
pub(super) fn refuse_changed_texts(run: &Run, source: &Source, listener: Listener) -> Result<()> {
    let refusal = |name: &dyn Display| {
        Err(Error::Changed(format!(
            "cannot resume: {name} is not what the run began with. Leave it out to go on with the \
             run's stored counts, or start a new run"
        )))
    };
    for (split, text) in source.texts_in_memory() {
        let expected = fingerprints(run.setup().provenance.files[split as usize].iter());
        if !expected.contains(&corpus::fingerprint(text.clone(), listener)?) {
            return refusal(&text.path.display());
        }
    }
    for addend in Addend::all_in(source) {
        if matches!(&addend, Addend::Model(_, setup) if !is_part_of(run, setup)) {
            return refusal(&addend.name());
        }
    }
    Ok(())
}

/// Whether `run` was made from runs, and has all the training text of `part`.
fn is_part_of(run: &Run, part: &Setup) -> bool {
    let own = fingerprints(run.setup().provenance.files[Split::Train as usize].iter());
    let of_part = fingerprints(part.provenance.files[Split::Train as usize].iter());
    run.setup().provenance.is_from_runs && of_part.is_subset(&own)
}

/// Each path where the files of `split` should be now, with the files that are there.
fn files_to_check(
    run: &Run,
    settings: &Settings,
    asked: &Settings,
    split: Split,
) -> Result<Vec<(PathBuf, Vec<PathBuf>)>> {
    let own_paths = run.config().data.paths()[split as usize];
    let asked_paths = asked.data.paths()[split as usize];
    // Follow the config's paths, because it may have moved together with its corpus. But if its
    // file names are not the run's, they were overridden when the run began, so ignore them.
    let config_paths = settings.data.paths()[split as usize].filter(|paths| {
        paths.iter().map(|path| path.file_name()).eq(own_paths.iter().map(|path| path.file_name()))
    });

    let files_at = |path: &PathBuf| {
        let is_new = asked_paths.is_some() && (!own_paths.contains(path) || path == STANDARD_INPUT);
        if is_new && stands_for_run(path) && !is_part_of(run, Run::open(path)?.setup()) {
            return Err(refusal(path, "is a run's folder that this run was not made from"));
        }
        // A newly given path must exist, and an old one may be gone. A run has no text.
        let is_readable = (is_new || corpus::exists(path)) && !stands_for_run(path);
        let files = if is_readable { corpus::files_under(path)? } else { Vec::new() };
        Ok((path.clone(), files))
    };
    asked_paths.or(config_paths).unwrap_or(own_paths).iter().map(files_at).collect()
}

fn fingerprints<'a>(files: impl Iterator<Item = &'a CorpusFile>) -> HashSet<&'a String> {
    files.map(|file| &file.fingerprint).collect()
}

fn refusal(file: &Path, problem: &str) -> Error {
    Error::Changed(format!(
        "cannot resume: {} {problem}. Restore it, move the corpus away to go on with the run's \
         stored counts, or start a new run",
        file.display()
    ))
}
