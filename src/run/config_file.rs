//! A run's `config.toml`. It repeats the settings in the run's record, except that a resume may
//! have raised `train.steps`.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::path::Path;

use super::migrate;
use crate::config::{Config, ConfigFile, KEYS, Settings, Values, in_words};
use crate::error::{Error, Result};
use crate::support::display::checksum;
use crate::support::run_files::{CONFIG, FORMAT};
use crate::support::write;

const HEADING: &str = "# bigram run format ";

/// Prepares `file` for a new run. If a run wrote it, its keys are migrated to the current format,
/// and it is named after that run's folder.
pub(crate) fn for_new_run(mut file: ConfigFile) -> Result<ConfigFile> {
    let Some(format) = format_of(&file)? else { return Ok(file) };
    file.written = migrate::config_lines(file.written, format);
    // Every run's config has the same name, so it is the folder that tells them apart.
    let folder = file.folder.as_ref().and_then(|folder| folder.join(".").canonicalize().ok());
    if let Some(name) = folder.as_ref().and_then(|folder| folder.file_name())
        && Path::new(&file.origin).ends_with(CONFIG)
    {
        file.name = name.display().to_string();
    }
    Ok(file)
}

/// Writes the settings that apply to the run. A tuned value that was not `chosen` becomes a
/// comment, so that a variant of the run gets the value that suits the variant.
pub(super) fn write(path: &Path, config: &Config, chosen: &BTreeSet<String>) -> Result<()> {
    let values = config.values();
    let fixed_defaults = Settings::fixed_defaults();
    let mut lines = Values::new();
    let mut text = String::new();
    for key in KEYS.iter().filter(|key| key.applies_to(config)) {
        let Some(value) = values.get(key.name) else { continue };
        let (table, name) = key.name.split_once('.').unwrap_or_default();
        if !text.contains(&format!("\n[{table}]\n")) {
            _ = write!(text, "\n[{table}]\n");
        }
        if key.is_set(&fixed_defaults) || chosen.contains(key.name) {
            lines.insert(key.name.into(), value.clone());
        } else {
            text += "# tuned: ";
        }
        _ = writeln!(text, "{name} = {value}");
    }
    let advice = "# To train a run like this one, pass this file to --config. Edit a copy, not \
                  the original.";
    write::replace(path, |file| write!(file, "{}\n{advice}\n{text}", heading(FORMAT, &lines)))
}

/// The lines of the config at `path`. Fails if they were edited, or differ from `recorded`.
pub(super) fn read(path: &Path, recorded: Option<&Config>) -> Result<Values> {
    let file = ConfigFile::read(path)?;
    let format = format_of(&file)?.ok_or_else(|| Error::damaged(path, "has no heading"))?;
    let is_intact = file.first_line.starts_with(&heading(format, &file.written));
    let lines = migrate::config_lines(file.written, format);
    for (key, own) in recorded.map(Config::values).unwrap_or_default() {
        if let Some(line) = lines.get(&key).filter(|&line| *line != own && key != "train.steps") {
            let was = in_words(Some(&own));
            return Err(Error::damaged(
                path,
                format!("has {key} = {line}, but counts.safetensors says that the run has {was}"),
            ));
        }
    }
    let problem = "does not match its checksum, so it was edited or damaged (to make a run \
                   longer, resume it with a higher train.steps)";
    is_intact.then_some(lines).ok_or_else(|| Error::damaged(path, problem))
}

/// The checksum is of the values, so an editor that changes line ends or spacing does no harm.
fn heading(format: u64, values: &Values) -> String {
    let checksum = checksum(serde_json::json!(values).to_string());
    format!("{HEADING}{format}, checksum {checksum}")
}

/// The format version in the heading of `file`, if a run wrote it.
fn format_of(file: &ConfigFile) -> Result<Option<u64>> {
    match file
        .first_line
        .strip_prefix(HEADING)
        .and_then(|rest| rest.split_once(',')?.0.parse().ok())
    {
        Some(format) if format > FORMAT => {
            Err(Error::NewerFormat { path: file.origin.clone().into(), format })
        }
        format => Ok(format),
    }
}
