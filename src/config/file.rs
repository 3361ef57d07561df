//! Finds a config file, and parses its TOML.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use toml::Value;
use toml::de::DeTable;

use super::presets::PRESETS;
use super::settings::Settings;
use crate::error::{Error, Result};

pub(super) const BACKSLASH_REMEDY: &str =
    "Between double quotes a backslash starts an escape, so put a Windows path in single quotes";

/// The lines of a config, by dotted key such as `train.steps`.
pub(crate) type Values = BTreeMap<String, Value>;

/// A config as it is written.
#[derive(Clone, Debug, Default)]
pub(crate) struct ConfigFile {
    /// The name of this config in messages.
    pub origin: String,
    /// The name that its runs get.
    pub name: String,
    /// The folder that its relative paths start from. A preset has none.
    pub folder: Option<PathBuf>,
    pub first_line: String,
    pub written: Values,
    /// The line number of each key that no override has replaced.
    pub lines: BTreeMap<String, usize>,
    /// The settings that `written` gave, before any override.
    pub as_read: Box<Settings>,
}

impl ConfigFile {
    /// The config at `path`, else the one under `configs/`, else the preset of that name.
    pub fn find(path: &Path) -> Result<Self> {
        let named = path.with_extension(path.extension().unwrap_or("toml".as_ref()));
        let places = [path, &named, &Path::new("configs").join(&named)];
        if let Some(found) = places.iter().find(|place| place.exists() && !place.is_dir()) {
            return Self::read(found);
        }
        let Some((name, text)) = PRESETS.iter().find(|(name, _)| named == Path::new(name)) else {
            let presets = PRESETS.map(|(name, _)| name).join(", ");
            let problem = format!(
                "there is no such config, here or under configs/. The built-in presets are \
                 {presets}"
            );
            return Err(Error::input(path, problem));
        };
        let preset = Self::parse(text, name.as_ref())?;
        Ok(Self { origin: format!("{name} (built in)"), folder: None, ..preset })
    }

    pub fn read(path: &Path) -> Result<Self> {
        Self::parse(&read_text(path)?, path)
    }

    pub fn parse(text: &str, path: &Path) -> Result<Self> {
        let text = text.replace("\r\n", "\n").replace('\r', "\n");
        let line_at = |offset: usize| text.bytes().take(offset).filter(|&b| b == b'\n').count() + 1;
        let invalid = |error: toml::de::Error| {
            let line = line_at(error.span().map_or(0, |span| span.start));
            let quoted = text.lines().nth(line - 1).unwrap_or_default().trim();
            let mut problem = format!("line {line}: {} in: {quoted:.100}", error.message());
            if quoted.split('"').nth(1).is_some_and(|string| string.contains('\\')) {
                problem += &format!(". {BACKSLASH_REMEDY}");
            }
            Error::input(path, problem)
        };
        let mut lines = BTreeMap::new();
        for (table, entries) in DeTable::parse(&text).map_err(invalid)?.get_ref() {
            lines.insert(table.to_string(), line_at(table.span().start));
            for (key, _) in entries.get_ref().as_table().into_iter().flatten() {
                lines.insert(format!("{table}.{key}"), line_at(key.span().start));
            }
        }
        let tables: toml::Table = text.parse().map_err(invalid)?;
        Ok(Self {
            origin: path.display().to_string(),
            name: path.file_stem().unwrap_or_default().display().to_string(),
            folder: Some(path.with_file_name("")),
            first_line: text.lines().next().unwrap_or_default().into(),
            written: flattened(tables),
            lines,
            as_read: Box::default(),
        })
    }
}

fn flattened(tables: toml::Table) -> Values {
    let mut values = Values::new();
    for (name, entry) in tables {
        match entry {
            Value::Table(table) => values
                .extend(table.into_iter().map(|(key, value)| (format!("{name}.{key}"), value))),
            stray => _ = values.insert(name, stray),
        }
    }
    values
}

/// A value, for a message.
pub(crate) fn in_words(value: Option<&Value>) -> String {
    match value {
        None => "unset".into(),
        // TOML would write 1e38 with all its digits.
        Some(Value::Float(number)) => format!("{number:?}"),
        Some(other) => other.to_string(),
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
