//! A config file and overrides, read into [`Settings`]. Paths and Hub names are resolved here, once.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use toml::Value;
use toml::de::DeTable;

use super::presets::{BUILT_IN, PRESETS, built_in_corpus};
use super::{KEYS, Settings};
use crate::error::{Error, Result};

/// The name of standard input among files.
pub(crate) const STANDARD_INPUT: &str = "-";

const BACKSLASH_REMEDY: &str =
    "Between double quotes a backslash starts an escape, so put a Windows path in single quotes";

/// Values by dotted key, as files hold them.
pub(crate) type Values = BTreeMap<String, Value>;

/// How the settings were spelled. A resume looks here to tell an edited line from an old one.
#[derive(Clone, Debug, Default)]
pub(crate) struct Written {
    pub origin: Option<Origin>,
    pub lines: Values,
    pub overrides: Values,
}

/// Where a config came from.
#[derive(Clone, Debug)]
pub(crate) enum Origin {
    File(String),
    Preset(String),
}

/// Whether `key` lists corpus files.
pub(crate) fn names_corpus(key: &str) -> bool {
    ["data.files", "data.validation_files", "data.test_files"].contains(&key)
}

impl Settings {
    /// Reads the config at `path`, else the one under `configs/`, else the preset of that name.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let named = path.with_extension(path.extension().unwrap_or("toml".as_ref()));
        let places = [path.to_owned(), named.clone(), Path::new("configs").join(&named)];
        if let Some(found) = places.iter().find(|place| place.exists() && !place.is_dir()) {
            return Self::parse(&read_text(found)?, Origin::File(found.display().to_string()));
        }
        match PRESETS.iter().find(|(name, _)| named == Path::new(name).with_extension("toml")) {
            Some((name, text)) => Self::parse(text, Origin::Preset((*name).to_owned())),
            None => {
                let presets = PRESETS.map(|(name, _)| format!("{name}.toml")).join(", ");
                let problem = format!(
                    "there is no such config, here or under configs/. The built-in presets are \
                     {presets}"
                );
                Err(Error::input(path, problem))
            }
        }
    }

    pub(super) fn parse(text: &str, origin: Origin) -> Result<Self> {
        let (values, line_numbers) = parse_values(text, &origin)?;
        let mut settings = Self::default();
        settings.written.origin = Some(origin);
        for (key, value) in values.iter().filter(|(key, _)| !key.starts_with("tuned.")) {
            settings.read(key, value, Some(line_numbers.get(key).copied().unwrap_or(1)))?;
            settings.written.lines.insert(key.clone(), value.clone());
        }
        settings.adopt_saved(text, &values)?;
        Ok(settings)
    }

    /// Overrides one setting. `value` is TOML, and anything that is not TOML is a string.
    pub fn set(&mut self, key: &str, value: &str) -> Result<&mut Self> {
        self.set_value(key.trim(), value.trim().parse().unwrap_or_else(|_| Value::from(value)))
    }

    /// Overrides `data.files`.
    pub fn set_files(&mut self, files: &[impl AsRef<Path>]) -> Result<&mut Self> {
        let names = files.iter().map(|file| unicode(file.as_ref()));
        self.set_value("data.files", names.collect::<Result<Vec<_>>>()?.into())
    }

    fn set_value(&mut self, key: &str, value: Value) -> Result<&mut Self> {
        self.read(key, &value, None)?;
        self.written.overrides.insert(key.to_owned(), value);
        Ok(self)
    }

    /// Reads one value: from this line of the config, or else from an override.
    fn read(&mut self, key: &str, value: &Value, line: Option<usize>) -> Result<()> {
        let origin = self.written.origin.as_ref().filter(|_| line.is_some());
        let located = |value: &Value| match value.as_str() {
            Some(name) if !name.is_empty() => locate(name, origin).map(Value::from),
            _ => Ok(value.clone()),
        };
        let value = match (key, value) {
            (_, Value::Array(paths)) if names_corpus(key) => {
                Value::Array(paths.iter().map(located).collect::<Result<_>>()?)
            }
            (_, Value::String(_)) if names_corpus(key) => Value::Array(vec![located(value)?]),
            ("tokenizer.source", Value::String(name)) if is_tokenizer(&locate(name, origin)?) => {
                located(value)?
            }
            _ => value.clone(),
        };
        let outcome = self.assign(key, value).unwrap_or_else(|| {
            Err(format!("is not a setting. Did you mean {}?", nearest_key(key)))
        });
        self.as_read.insert(key.to_owned(), (line, self.value(key)));
        outcome.map_err(|problem| self.error(key, &problem))
    }

    /// The keys that have a value.
    pub(crate) fn keys(&self) -> impl Iterator<Item = &'static str> {
        KEYS.iter().copied().filter(|key| self.value(key).is_some())
    }

    /// Which config these settings came from, in words.
    pub fn origin(&self) -> Option<String> {
        self.written.origin.as_ref().map(Origin::to_string)
    }

    /// An error about `key`, with the line that set it.
    pub(super) fn error(&self, key: &str, problem: &str) -> Error {
        let line = self.as_read.get(key).and_then(|(line, _)| *line);
        let place = self.origin().zip(line).map(|(origin, line)| format!("{origin}, line {line}"));
        Error::Setting { key: key.to_owned(), problem: problem.to_owned(), place }
    }
}

impl Written {
    /// What to call a run: after its config, else after the first of its `files`.
    pub fn name(&self, files: &[PathBuf]) -> Option<String> {
        let name = match &self.origin {
            Some(Origin::Preset(name)) => name.as_ref(),
            Some(Origin::File(path)) => Path::new(path).file_stem()?,
            None if files.first()? == STANDARD_INPUT => "stdin".as_ref(),
            None => files.first()?.file_prefix().unwrap_or("run".as_ref()),
        };
        Some(name.to_string_lossy().into_owned())
    }
}

impl std::fmt::Display for Origin {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::File(path) => formatter.write_str(path),
            Self::Preset(name) => write!(formatter, "{name}.toml (built in)"),
        }
    }
}

/// A config's values by dotted key, and the line of each.
pub(super) fn parse_values(
    text: &str,
    origin: &Origin,
) -> Result<(Values, BTreeMap<String, usize>)> {
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    let line_at = |offset: usize| text.bytes().take(offset).filter(|&b| b == b'\n').count() + 1;
    let invalid = |error: toml::de::Error| {
        let line = line_at(error.span().map_or(0, |span| span.start));
        let quoted = text.lines().nth(line - 1).unwrap_or_default().trim();
        let mut problem = format!("line {line}: {} in: {quoted:.100}", error.message());
        if quoted.split('"').nth(1).is_some_and(|string| string.contains('\\')) {
            problem += &format!(". {BACKSLASH_REMEDY}");
        }
        Error::input(origin.to_string().as_ref(), problem)
    };
    let (mut values, mut lines) = (Values::new(), BTreeMap::new());
    for (section, entries) in DeTable::parse(&text).map_err(invalid)?.get_ref() {
        lines.insert(section.get_ref().to_string(), line_at(section.span().start));
        for (key, _) in entries.get_ref().as_table().into_iter().flatten() {
            let name = format!("{}.{}", section.get_ref(), key.get_ref());
            lines.insert(name, line_at(key.span().start));
        }
    }
    for (section, value) in text.parse::<toml::Table>().map_err(invalid)? {
        match value {
            Value::Table(entries) => values.extend(
                entries.into_iter().map(|(key, value)| (format!("{section}.{key}"), value)),
            ),
            stray => values.extend([(section, stray)]),
        }
    }
    Ok((values, lines))
}

/// Where a path leads: from the config that gives it, or else from the current folder.
fn locate(name: &str, origin: Option<&Origin>) -> Result<String> {
    let path = match origin {
        // As "C:\temp\new.txt" has, once TOML has read it.
        Some(origin) if name.contains(char::is_control) => {
            let problem = format!("the path {name:?} has a control character. {BACKSLASH_REMEDY}");
            return Err(Error::input(origin.to_string().as_ref(), problem));
        }
        _ if ["", STANDARD_INPUT].contains(&name) || built_in_corpus(name.as_ref()).is_some() => {
            return Ok(name.into());
        }
        Some(Origin::Preset(_)) if name.starts_with("../data/") => {
            return Ok(name.replace("../data/", BUILT_IN));
        }
        Some(Origin::File(config)) => Path::new(config).with_file_name("").join(name),
        _ => name.into(),
    };
    unicode(&std::path::absolute(&path).map_err(Error::io("find", &path))?)
}

/// Whether `path` means a tokenizer on this machine. Anything else is a name on the Hub.
fn is_tokenizer(path: &str) -> bool {
    let path = Path::new(path);
    path.is_file()
        || path.extension().is_some_and(|extension| extension == "json")
        || path.join("tokenizer.json").is_file()
}

fn unicode(path: &Path) -> Result<String> {
    let name = path.to_str().map(str::to_owned);
    name.ok_or_else(|| Error::input(path, "this path is not Unicode: rename it"))
}

fn nearest_key(unknown: &str) -> &'static str {
    // The right name under the wrong table is as likely a slip as a wrong letter.
    let last_part = |key: &str| key.rsplit('.').next().unwrap_or_default().to_owned();
    let likeness = |known: &str| {
        strsim::jaro_winkler(unknown, known)
            + 2.0 * strsim::jaro_winkler(&last_part(unknown), &last_part(known))
    };
    KEYS.iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b))).unwrap_or(&"")
}

/// The text of a config or a tokenizer.json: UTF-8, unless a byte-order mark says otherwise.
pub(crate) fn read_text(path: &Path) -> Result<String> {
    let bytes = std::fs::read(path).map_err(Error::io("read", path))?;
    match encoding_rs::UTF_8.decode(&bytes) {
        (text, _, false) => Ok(text.into_owned()),
        _ => Err(Error::input(path, "this file is not UTF-8 text: save it as UTF-8")),
    }
}
