//! A run's `config.toml`: an ordinary config, under a comment with a format version and a checksum.

use std::path::Path;

use super::FORMAT;
use super::record::{Record, checksum};
use crate::config::{Config, Difference, Settings};
use crate::error::{Error, Result};
use crate::write;

/// The checksum is of the values, so an editor that changes line ends or spacing does no harm.
fn heading(settings: &Settings) -> String {
    let values = serde_json::to_vec(settings.written()).expect("a config's values are JSON too");
    format!("# bigram run format {FORMAT}, checksum {}", checksum(&values))
}

pub(super) fn write(path: &Path, config: &Config) -> Result<()> {
    let heading = heading(&config.into());
    let advice = "# To train a run like this one, pass this file to --config. Edit a copy, not \
                  the original.";
    write::replace(path, |file| write!(file, "{heading}\n{advice}\n\n{}", config.to_toml()))
}

pub(super) fn read(path: &Path, record: &Record) -> Result<Config> {
    let text = crate::config::read_text(path)?;
    let settings = Settings::from_toml(&text, path)?;
    let differences = record.resolved.differences(&settings);
    if let Some(Difference { key, was, is }) =
        differences.into_iter().find(|difference| difference.key != "train.steps")
    {
        let problem = format!(
            "{key} is {is} here, but counts.safetensors says that the run has {was}: restore \
             this file"
        );
        return Err(Error::input(path, problem));
    }
    if !text.starts_with(&heading(&settings)) {
        let problem = "its format version or checksum does not match, so it was edited or \
                       damaged: restore this file. \
                       To make a run longer, pass --resume --set train.steps=N";
        return Err(Error::input(path, problem));
    }
    settings.resolve()
}
