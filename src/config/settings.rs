//! What the user wrote: keys and values from a config file and from overrides, not yet checked.

use std::collections::BTreeMap;
use std::path::Path;

use serde::{Deserialize, Serialize};
use toml::Value;
use toml::de::DeTable;

use super::presets::PRESETS;
use crate::error::{Error, Result};

/// Settings as they were asked for. [`Settings::resolve`] checks them and adds the defaults.
///
/// ```
/// let mut settings = bigram::Settings::load("small.toml")?;
/// settings.set("train.steps", "50");
/// assert_eq!(settings.resolve()?.train.steps, 50);
/// # Ok::<(), bigram::Error>(())
/// ```
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Settings {
    pub(super) source: Option<Source>,
    /// The config file's values, by dotted key.
    pub(super) written: BTreeMap<String, Value>,
    /// Values that win over the file's. Their paths are relative to the current folder.
    pub(super) overrides: BTreeMap<String, Value>,
    #[serde(skip)]
    pub(super) lines: BTreeMap<String, usize>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) enum Source {
    File(String),
    Preset(String),
}

impl Settings {
    /// Reads the config at `path`, else the one under `configs/`, else the preset of that name.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let named = path.with_extension(path.extension().unwrap_or("toml".as_ref()));
        let places = [path.to_owned(), named.clone(), Path::new("configs").join(&named)];
        if let Some(found) = places.iter().find(|place| place.exists() && !place.is_dir()) {
            return Self::from_toml(&read_text(found)?, found);
        }
        match PRESETS.iter().find(|(name, _)| named == Path::new(name).with_extension("toml")) {
            Some((name, text)) => Self::parse(text, Source::Preset((*name).to_owned())),
            None => Err(Error::Setting(format!(
                "there is no config {}, here or under configs/, and the built-in presets are {}",
                path.display(),
                PRESETS.map(|(name, _)| format!("{name}.toml")).join(", ")
            ))),
        }
    }

    /// Parses a config as if it stood at `path`.
    pub(crate) fn from_toml(text: &str, path: &Path) -> Result<Self> {
        Self::parse(text, Source::File(path.to_string_lossy().into_owned()))
    }

    fn parse(text: &str, source: Source) -> Result<Self> {
        let text = text.replace("\r\n", "\n").replace('\r', "\n");
        let line_at = |offset: usize| text.bytes().take(offset).filter(|&b| b == b'\n').count() + 1;
        let invalid = |error: toml::de::Error| {
            let line = line_at(error.span().map_or(0, |span| span.start));
            let quoted = text.lines().nth(line - 1).unwrap_or_default().trim();
            Error::Setting(format!("{source}, line {line}: {} in: {quoted:.100}", error.message()))
        };
        let table: toml::Table = text.parse().map_err(invalid)?;
        let mut lines = BTreeMap::new();
        for (section, entries) in DeTable::parse(&text).map_err(invalid)?.get_ref() {
            lines.insert(section.get_ref().to_string(), line_at(section.span().start));
            for (key, _) in entries.get_ref().as_table().into_iter().flatten() {
                lines.insert(
                    format!("{}.{}", section.get_ref(), key.get_ref()),
                    line_at(key.span().start),
                );
            }
        }
        Ok(Self {
            source: Some(source),
            written: flatten(table),
            overrides: BTreeMap::new(),
            lines,
        })
    }

    /// Overrides one setting. `value` is TOML, and anything that is not TOML is a string.
    pub fn set(&mut self, key: &str, value: &str) -> &mut Self {
        let parsed = value.trim().parse().unwrap_or_else(|_| Value::from(value));
        self.overrides.insert(key.trim().to_owned(), parsed);
        self
    }

    /// Overrides `data.files`.
    pub fn set_files(&mut self, files: &[impl AsRef<Path>]) -> Result<&mut Self> {
        let names = files.iter().map(|file| {
            let name = file.as_ref().to_str();
            name.ok_or_else(|| {
                Error::input(file.as_ref(), "this name is not Unicode: rename the file")
            })
        });
        self.overrides.insert("data.files".to_owned(), names.collect::<Result<Vec<_>>>()?.into());
        Ok(self)
    }

    /// Which config these settings came from, in words.
    pub fn origin(&self) -> Option<String> {
        self.source.as_ref().map(Source::to_string)
    }

    /// What to call a run with these settings: after the config, else after the first corpus file.
    pub fn name(&self) -> Option<String> {
        let name = match &self.source {
            Some(Source::Preset(name)) => return Some(name.clone()),
            Some(Source::File(path)) => Path::new(path).file_stem()?.to_owned(),
            None => {
                let files = self.overrides.get("data.files")?;
                let first = std::path::absolute(files.get(0).unwrap_or(files).as_str()?).ok()?;
                first.file_prefix().unwrap_or("run".as_ref()).to_owned()
            }
        };
        Some(name.to_string_lossy().into_owned())
    }

    /// The config file's values, by dotted key.
    pub(crate) fn written(&self) -> &BTreeMap<String, Value> {
        &self.written
    }

    /// The keys that were overridden.
    pub(crate) fn overridden_keys(&self) -> impl Iterator<Item = &str> {
        self.overrides.keys().map(String::as_str)
    }

    /// An error about `key`, with the line that set it.
    pub(super) fn error(&self, key: &str, problem: &str) -> Error {
        match (&self.source, self.lines.get(key)) {
            (Some(source), Some(line)) if !self.overrides.contains_key(key) => {
                Error::Setting(format!("{source}, line {line}: {key} {problem}"))
            }
            _ => Error::Setting(format!("{key} {problem}")),
        }
    }
}

impl From<&super::Config> for Settings {
    fn from(config: &super::Config) -> Self {
        let table = config.to_toml().parse().expect("a config serializes to TOML");
        Self { written: flatten(table), ..Self::default() }
    }
}

impl std::fmt::Display for Source {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::File(path) => formatter.write_str(path),
            Self::Preset(name) => write!(formatter, "{name}.toml (built in)"),
        }
    }
}

/// The text of a config or a tokenizer.json: UTF-8, unless a byte-order mark says otherwise.
pub(crate) fn read_text(path: &Path) -> Result<String> {
    let bytes = std::fs::read(path).map_err(Error::io("read", path))?;
    match encoding_rs::UTF_8.decode(&bytes) {
        (text, _, false) => Ok(text.into_owned()),
        _ => Err(Error::input(path, "this file is not UTF-8 text: save it as UTF-8")),
    }
}

fn flatten(table: toml::Table) -> BTreeMap<String, Value> {
    let mut flat = BTreeMap::new();
    for (section, value) in table {
        match value {
            Value::Table(entries) => flat.extend(
                entries.into_iter().map(|(key, value)| (format!("{section}.{key}"), value)),
            ),
            stray => flat.extend([(section, stray)]),
        }
    }
    flat
}
