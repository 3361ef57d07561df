//! The values that a setting may have.

use std::path::PathBuf;

use super::choices::BatchSize;

/// A range, in words for an error message and as a test.
pub(super) struct Allowed<T> {
    words: Option<&'static str>,
    pub test: fn(&T) -> bool,
}

impl<T> Allowed<T> {
    const fn new(words: &'static str, test: fn(&T) -> bool) -> Self {
        Self { words: Some(words), test }
    }

    pub const fn words(self) -> Option<&'static str> {
        self.words
    }
}

/// Any value of an enum.
pub(super) const fn choice<T>() -> Allowed<T> {
    Allowed { words: None, test: |_| true }
}

pub(super) const FLAG: Allowed<bool> = Allowed::new("true or false", |_| true);

pub(super) const NAME: Allowed<String> =
    Allowed::new("a string that is not empty", |name| !name.is_empty());

pub(super) const ONE_LINE: Allowed<String> =
    Allowed::new("one line", |line| !line.contains(['\n', '\r']));

/// A path must be Unicode, because a run saves it in TOML.
pub(super) const PATHS: Allowed<Vec<PathBuf>> =
    Allowed::new("a path or a list of paths", |paths| {
        paths.iter().all(|path| path.to_str().is_some_and(|name| !name.is_empty()))
    });

/// TOML's integers are signed 64-bit numbers, so a run could not save a higher one.
pub(super) const WHOLE_NUMBER: Allowed<u64> =
    Allowed::new("a whole number from 0 to 2^63 - 1", |&number| number < 1 << 63);

pub(super) const COUNT: Allowed<u64> =
    Allowed::new("a whole number from 0 to 1,000,000,000,000", |&count| count <= 1_000_000_000_000);

pub(super) const POSITIVE_COUNT: Allowed<u64> =
    Allowed::new("a whole number from 1 to 1,000,000,000,000", |count| {
        (1..=1_000_000_000_000).contains(count)
    });

pub(super) const VOCAB_SIZE: Allowed<u64> =
    Allowed::new("a whole number from 2 to 100,000,000", |size| (2..=100_000_000).contains(size));

pub(super) const CLASSES: Allowed<usize> =
    Allowed::new("a whole number from 0 to 1,024", |&classes| classes <= 1024);

pub(super) const RETIRED: Allowed<usize> =
    Allowed::new("unset (it is retired, because model.classes is better and faster)", |&value| {
        value == 0
    });

pub(super) const BATCH_SIZE: Allowed<BatchSize> =
    Allowed::new("\"full\" or a number of pairs from 1 to 1,000,000,000", |size| {
        matches!(size, BatchSize::Full | BatchSize::Pairs(1..=1_000_000_000))
    });

pub(super) const SHARE: Allowed<f64> =
    Allowed::new("a number, at least 0 and below 1", |share| (0.0..1.0).contains(share));

pub(super) const RATE: Allowed<f64> =
    Allowed::new("a number above 0", |&rate| rate.is_normal() && rate > 0.0);

pub(super) const PENALTY: Allowed<f64> =
    Allowed::new("a number from 0 to 1,000,000", |penalty| (0.0..=1e6).contains(penalty));

pub(super) const SMOOTHING: Allowed<f64> =
    Allowed::new("a number from 0.001 to 1,000", |value| (1e-3..=1e3).contains(value));

/// Without damping, f32's rounding would decide the step of a row that one target dominates.
pub(super) const DAMPING: Allowed<f64> =
    Allowed::new("a number from 0.001 to 1", |value| (1e-3..=1.0).contains(value));
