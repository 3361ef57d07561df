//! Tells from the names in a folder which files are cards, and which split each other file is for.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use super::bytes::extensions;
use super::split::Split;
use crate::error::{Error, Result};
use crate::support::display::listed;

/// A file with one of these names is a card if its extension is .md, .txt, .rst or absent.
const CARDS: [&str; 6] =
    ["readme", "license", "licence", "license-mit", "license-apache", "copying"];
/// What Hugging Face's `datasets`, Spark, Python and macOS leave beside data, as files or folders.
const METADATA: [&str; 11] = [
    "dataset_info.json",
    "dataset_infos.json",
    "dataset_dict.json",
    "state.json",
    "_success",
    "_metadata",
    "_common_metadata",
    "_delta_log",
    "_temporary",
    "__pycache__",
    "__macosx",
];
/// `train.py` is a script, and `train.idx` an index: neither is a split.
const NO_DATA: [&str; 14] =
    ["py", "ipynb", "sh", "c", "h", "cpp", "rs", "js", "yaml", "yml", "toml", "log", "pkl", "idx"];

/// Whether Windows left the file at `path`. A shell's `*` names such files too.
fn is_from_windows(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    // WSL may write the colon as U+F03A.
    let streams = [":zone.identifier", "\u{F03A}zone.identifier"];
    ["desktop.ini", "thumbs.db"].contains(&&*name) || streams.iter().any(|end| name.ends_with(end))
}

/// Whether `file`, which is at the path `named` or under it, is not part of the corpus.
pub(crate) fn is_card(file: &Path, named: &Path) -> bool {
    is_from_windows(file) || file.strip_prefix(named).is_ok_and(describes_dataset)
}

/// Whether `path`, which is relative to the corpus's folder, is a README, a licence or metadata.
fn describes_dataset(path: &Path) -> bool {
    let path = PathBuf::from(path.to_string_lossy().to_lowercase());
    let is_metadata = |name: &str| {
        METADATA.contains(&name) || name.starts_with("_committed_") || name.starts_with("_started_")
    };
    let is_document = path
        .extension()
        .is_none_or(|extension| ["md", "txt", "rst"].iter().any(|known| extension == *known));
    is_document && path.file_prefix().is_some_and(|name| CARDS.iter().any(|card| name == *card))
        || path.iter().any(|name| name.to_str().is_some_and(is_metadata))
}

/// The split that a word in a file's or a folder's name stands for.
#[derive(Clone, Copy, PartialEq)]
enum Role {
    Of(Split),
    /// The test split or, if that is taken, the validation split.
    Evaluation,
}

/// Each file's split according to its name, with `None` for a file to leave out. Returns `Ok(None)`
/// unless `folder` has both files named for training and files named for held-out text.
pub(super) fn named_splits(folder: &Path, files: &[PathBuf]) -> Result<Option<Vec<Option<Split>>>> {
    let names = Vec::from_iter(files.iter().map(|file| role_of(file.strip_prefix(folder).ok()?)));
    let homes_of = |is_training: bool| {
        BTreeSet::from_iter(
            names
                .iter()
                .flatten()
                .filter(|(role, _)| (*role == Role::Of(Split::Train)) == is_training)
                .map(|&(_, home)| home),
        )
    };
    let [training_homes, held_out_homes] = [true, false].map(homes_of);
    if training_homes.is_empty() || held_out_homes.is_empty() {
        return Ok(None);
    }
    let unclear = |problem: String| {
        Error::input(
            folder,
            format!("{problem}, or set data.named_splits = false to ignore the files' names"),
        )
    };
    let datasets = &training_homes & &held_out_homes;
    if datasets.len() > 1 {
        return Err(unclear(format!(
            "several of its folders hold splits ({}): give one of them",
            listed(datasets.iter().map(|home| folder.join(home)))
        )));
    }

    let has = |split| names.iter().flatten().any(|(role, _)| *role == Role::Of(split));
    let free_split = [Split::Test, Split::Validation].into_iter().find(|&split| !has(split));
    let types = HashSet::<_>::from_iter(
        files.iter().zip(&names).filter(|(_, name)| name.is_some()).map(|(file, _)| type_of(file)),
    );
    let split_of = |(file, name): (&PathBuf, &Option<(Role, _)>)| match (name, free_split) {
        (Some((Role::Of(split), _)), _) => Ok(Some(*split)),
        (Some((Role::Evaluation, _)), Some(split)) => Ok(Some(split)),
        (None, _) if !types.contains(&type_of(file)) => Ok(None),
        _ => Err(unclear(format!(
            "its files are named for splits, but it is not clear which split {} is for: move or \
             rename that file, name each split's files in data.files, data.validation_files and \
             data.test_files",
            file.strip_prefix(folder).unwrap_or(file).display()
        ))),
    };
    files.iter().zip(&names).map(split_of).collect::<Result<_>>().map(Some)
}

/// The role of the file at `path`, and its home: the folder that holds the file or subfolder whose
/// name gives the role. A subfolder's name wins over the file's.
fn role_of(path: &Path) -> Option<(Role, &Path)> {
    let in_name = |part: &Path| role_named_in(&part.file_name()?.to_string_lossy());
    let part = path.ancestors().skip(1).chain([path]).find(|part| in_name(part).is_some())?;
    in_name(part).zip(part.parent()).filter(|_| !NO_DATA.contains(&&*type_of(path)))
}

/// The role that a whole word of `name` stands for, or `None` if its words name none or several.
fn role_named_in(name: &str) -> Option<Role> {
    let name = name.to_lowercase();
    let mut roles = name.split(|c: char| !c.is_alphabetic()).filter_map(|word| match word {
        "train" | "training" => Some(Role::Of(Split::Train)),
        "validation" | "valid" | "val" | "dev" => Some(Role::Of(Split::Validation)),
        "test" | "testing" => Some(Role::Of(Split::Test)),
        "eval" | "evaluation" => Some(Role::Evaluation),
        _ => None,
    });
    roles.next().filter(|&first| roles.all(|other| other == first))
}

/// A file's extension, unless that is only its split, as in `news.train`.
fn type_of(path: &Path) -> String {
    Some(extensions(path).0)
        .filter(|extension| role_named_in(extension).is_none())
        .unwrap_or_default()
}
