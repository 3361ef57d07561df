//! Finds the gaps in a set of shards with names such as `train-00002-of-00004.parquet`.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use crate::error::Warning;

/// A warning for each set among `files` that lacks a shard. One shard that was named on its own, as
/// for counting, is no set: `is_named` tells.
pub(super) fn gaps<'a>(
    files: impl Iterator<Item = &'a Path>,
    is_named: impl Fn(&Path) -> bool,
) -> Vec<Warning> {
    let mut sets = BTreeMap::<_, (BTreeSet<u64>, &Path)>::new();
    for file in files {
        if let Some((set, index)) = ShardSet::of(file) {
            sets.entry(set).or_insert((BTreeSet::new(), file)).0.insert(index);
        }
    }
    sets.retain(|_, (indexes, first)| indexes.len() > 1 || !is_named(first));
    sets.into_iter().filter_map(|(set, (indexes, _))| set.gap(&indexes)).collect()
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct ShardSet {
    /// The path up to a shard's index.
    prefix: PathBuf,
    digits: usize,
    count: u64,
}

impl ShardSet {
    /// The set that `file` belongs to, and its index there.
    fn of(file: &Path) -> Option<(Self, u64)> {
        let (before, after) = file.file_name()?.to_str()?.rsplit_once("-of-")?;
        let prefix = before.trim_end_matches(|c: char| c.is_ascii_digit());
        let index = &before[prefix.len()..];
        let count = after.split(|c: char| !c.is_ascii_digit()).next()?;
        let prefix = file.with_file_name("").join(prefix);
        Some((
            Self { prefix, digits: index.len(), count: count.parse().ok()? },
            index.parse().ok()?,
        ))
    }

    fn gap(&self, present: &BTreeSet<u64>) -> Option<Warning> {
        let Self { prefix, digits, count } = self;
        let missing = count.checked_sub(present.len() as u64).filter(|&missing| missing > 0)?;
        // Shards are numbered from 0 or from 1, so the indexes between those ends come first.
        let name = |index| format!("{}{index:0digits$}-of-{count:0digits$}", prefix.display());
        let example = match (1..*count).find(|index| !present.contains(index)) {
            Some(index) => name(index),
            None => format!("{} or {}", name(0), name(*count)),
        };
        Some(Warning::MissingShards { missing, count: *count, example })
    }
}
