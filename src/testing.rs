//! Helpers for this crate's unit tests.

use std::path::Path;

use proptest::prelude::*;
use proptest::test_runner::{Config as ProptestConfig, RngSeed};

use crate::config::{Config, Settings};
use crate::corpus::{Corpus, Listing, Reader, Source};
use crate::error::Result;

#[track_caller]
pub fn assert_near(value: f64, expected: f64, tolerance: f64) {
    assert!(
        (value - expected).abs() <= tolerance,
        "{value} is not within {tolerance} of {expected}"
    );
}

/// A proptest configuration that generates the same cases on every run.
pub fn seeded(cases: u32) -> ProptestConfig {
    ProptestConfig {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}

/// Settings for `file`, with overrides written as `key=value`.
pub fn settings(file: impl AsRef<Path>, overrides: &[&str]) -> Settings {
    let mut settings = Settings::default();
    settings.set_files(&[file]).unwrap();
    for (key, value) in overrides.iter().map(|pair| pair.split_once('=').unwrap()) {
        settings.set(key, value).unwrap();
    }
    settings
}

/// Resolved settings for the built-in prose, with overrides written as `key=value`.
pub fn config(overrides: &[&str]) -> Config {
    settings("preset:prose.txt", overrides).resolve().unwrap()
}

/// The corpus that `config` names.
pub fn corpus(config: &Config) -> Result<Corpus<'static>> {
    let listing = Listing::for_training(&Source::files(&config.data.files), &config.data)?;
    let reader = crate::tokenizer::reader(config, None, listing.has_documents(&config.data));
    Corpus::new(listing, reader, &|_| Ok(()))
}

/// The files at `path`, all as test text, for a run with or without a boundary token.
pub fn held_out(path: &Path, has_boundary: bool) -> Corpus<'static> {
    let config = config(&["data.verbatim=true"]);
    let reader = Reader { has_boundary, ..Reader::new(&config.data) };
    Corpus::new(Listing::held_out(&Source::files([path])).unwrap(), reader, &|_| Ok(())).unwrap()
}

/// One small corruption of a file, at an offset that is taken modulo its length.
#[derive(Clone, Debug)]
pub enum Damage {
    Flip(usize, u8),
    CutOff(usize),
    Insert(usize, u8),
}

pub fn damage() -> impl Strategy<Value = Damage> {
    // Half of the damage falls early, in the headers.
    let place = || prop_oneof![0..700_usize, any::<usize>()];
    prop_oneof![
        3 => (place(), 0..8_u8).prop_map(|(at, bit)| Damage::Flip(at, bit)),
        1 => place().prop_map(Damage::CutOff),
        1 => (place(), any::<u8>()).prop_map(|(at, byte)| Damage::Insert(at, byte)),
    ]
}

pub fn damaged(bytes: &[u8], damage: &Damage) -> Vec<u8> {
    let length = bytes.len();
    let mut bytes = bytes.to_vec();
    match *damage {
        Damage::Flip(at, bit) => bytes[at % length] ^= 1 << bit,
        Damage::CutOff(at) => bytes.truncate(at % length),
        Damage::Insert(at, byte) => bytes.insert(at % length, byte),
    }
    bytes
}

/// Lets a test fail the nth write to a folder.
pub mod faults {
    use std::collections::BTreeMap;
    use std::io;
    use std::path::{Path, PathBuf};
    use std::sync::Mutex;

    static WRITES_LEFT: Mutex<BTreeMap<PathBuf, usize>> = Mutex::new(BTreeMap::new());

    pub fn fail_after(folder: &Path, writes: usize) {
        WRITES_LEFT.lock().unwrap().insert(folder.to_owned(), writes);
    }

    pub fn strike(folder: &Path) -> io::Result<()> {
        let mut plans = WRITES_LEFT.lock().unwrap();
        match plans.remove(folder) {
            Some(0) => return Err(io::ErrorKind::StorageFull.into()),
            Some(left) => plans.insert(folder.to_owned(), left - 1),
            None => None,
        };
        Ok(())
    }
}
