//! A run's format version, and the names of its files. `run` writes them, and
//! `corpus` must not take them for text.

use std::path::Path;

/// The version of the run folder's format that this release writes.
pub const FORMAT: u64 = 4;

pub const MARKER: &str = ".bigram-lock";
pub const CONFIG: &str = "config.toml";
pub const TOKENIZER: &str = "tokenizer.json";
pub const COUNTS: &str = "counts.safetensors";
pub const METRICS: &str = "metrics.jsonl";
pub const BEST: &str = "best.safetensors";
pub const LAST: &str = "last.safetensors";
pub const REPORT: &str = "report.html";

/// A run's files, in the order of removal. The counts are written first and removed last, because
/// they show that the files beside them are a run's and not the user's.
pub const FILES: [&str; 6] = [LAST, BEST, METRICS, CONFIG, TOKENIZER, COUNTS];

/// Whether the folder at `path` has a run that has been saved.
pub fn holds_run(path: &Path) -> bool {
    path.join(LAST).exists() || path.join(BEST).exists()
}

/// Whether a run wrote the file at `path`.
pub fn is_run_file(path: &Path) -> bool {
    FILES.iter().chain([&REPORT]).any(|name| path.ends_with(name))
        && path.with_file_name(MARKER).exists()
}
