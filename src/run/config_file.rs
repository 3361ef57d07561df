//! A run's `config.toml`, which must agree with its record but for a higher `train.steps`.

use std::path::Path;

use super::record::Record;
use crate::config::{Config, Settings, read_text};
use crate::error::{Error, Result};
use crate::write;

pub(super) fn write(path: &Path, config: &Config, asked: &Settings) -> Result<()> {
    write::replace(path, |file| file.write_all(config.to_saved(asked).as_bytes()))
}

pub(super) fn read(path: &Path, record: &Record) -> Result<Config> {
    let ((config, is_intact), original) =
        (Config::from_saved(&read_text(path)?, path)?, record.config()?);
    if let Some(key) =
        original.differing_keys(&config).into_iter().find(|&key| key != "train.steps")
    {
        let (is, was) = (config.spelled(key), original.spelled(key));
        let problem =
            format!("has {key} = {is}, but counts.safetensors says that the run has {was}");
        return Err(Error::damaged(path, problem));
    }
    if !is_intact {
        let problem = "does not match its checksum, so it was edited or damaged (to make a run \
                       longer, resume it with a higher train.steps)";
        return Err(Error::damaged(path, problem));
    }
    Ok(config)
}
