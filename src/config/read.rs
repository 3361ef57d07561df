//! A config's lines and overrides, merged into [`Settings`]. Paths are resolved here, once.

use std::path::Path;

use toml::Value;

use super::file::{BACKSLASH_REMEDY, ConfigFile};
use super::keys::{Settings, keys, range_of};
use super::presets::{BUILT_IN, built_in_corpus};
use super::values::{in_words, typed};
use crate::error::{Error, Result};

/// The name of standard input among files.
pub(crate) const STANDARD_INPUT: &str = "-";

/// Below this Jaro-Winkler similarity, a suggestion is more likely to mislead than to help.
const LEAST_LIKENESS: f64 = 0.85;

/// Whether `key` lists corpus files.
pub(crate) fn names_corpus(key: &str) -> bool {
    key.starts_with("data.") && key.ends_with("files")
}

impl Settings {
    pub(crate) fn from_file(file: ConfigFile) -> Result<Self> {
        let mut settings = Self { file: Some(file.clone()), ..Self::default() };
        for (key, value) in &file.written {
            settings.merge(key, located(key, value, Some(&file))?)?;
        }
        settings.file = Some(ConfigFile { located: settings.values(), ..file });
        Ok(settings)
    }

    /// Overrides one setting. `value` is TOML, and anything that is not TOML is a string.
    pub fn set(&mut self, key: &str, value: &str) -> Result<&mut Self> {
        self.set_value(key.trim(), value.trim().parse().unwrap_or_else(|_| value.into()))
    }

    /// Overrides `data.files`.
    pub fn set_files(&mut self, files: &[impl AsRef<Path>]) -> Result<&mut Self> {
        let names = files.iter().map(|file| unicode(file.as_ref()));
        self.set_value("data.files", Value::Array(names.collect::<Result<_>>()?))
    }

    fn set_value(&mut self, key: &str, value: Value) -> Result<&mut Self> {
        if let Some(file) = &mut self.file {
            file.lines.remove(key);
        }
        self.merge(key, located(key, &value, None)?)?;
        Ok(self)
    }

    fn merge(&mut self, key: &str, value: Value) -> Result<()> {
        if !keys().any(|known| known == key) {
            return Err(self.error(key, format!("is not a setting. {}", suggestion(key))));
        }
        let mut values = self.values();
        values.insert(key.into(), value);
        let merged = typed(&values).map_err(|error| {
            let serde_expects = error.message().rsplit("expected ").next().unwrap_or_default();
            let expected = match range_of(key) {
                Some((_, words)) => words,
                None if serde_expects.contains("boolean") => "true or false",
                None if names_corpus(key) => "a path or a list of paths",
                None => &serde_expects.replace('`', "\""),
            };
            self.error(key, format!("must be {expected}, not {}", in_words(values.get(key))))
        })?;
        *self = Self { file: self.file.take(), ..merged };
        Ok(())
    }

    /// Which config these settings came from, in words.
    pub fn origin(&self) -> Option<String> {
        Some(self.file.as_ref()?.origin.clone())
    }

    /// What to call a run: after its config, else after its first file.
    pub(crate) fn run_name(&self) -> Option<String> {
        if let Some(file) = &self.file {
            return Some(file.name.clone());
        }
        let first = self.data.files.as_ref()?.first()?;
        let name = if first == STANDARD_INPUT { "stdin".as_ref() } else { first.file_prefix()? };
        Some(name.display().to_string())
    }

    /// The config's line for `key`, unless something has replaced its value.
    pub(crate) fn line_of(&self, key: &str) -> Option<usize> {
        let file = self.file.as_ref()?;
        let is_replaced =
            file.located.get(key).is_some_and(|read| self.values().get(key) != Some(read));
        file.lines.get(key).copied().filter(|_| !is_replaced)
    }

    /// An error about `key`, with the line that set it.
    pub(super) fn error(&self, key: &str, problem: impl Into<String>) -> Error {
        let place = self.origin().zip(self.line_of(key));
        let place = place.map(|(origin, line)| format!("{origin}, line {line}"));
        Error::Setting { key: key.into(), problem: problem.into(), place }
    }
}

/// `value`, with any path in it made absolute: from the `file` that gives it, or else from here.
fn located(key: &str, value: &Value, file: Option<&ConfigFile>) -> Result<Value> {
    let locate =
        |value: &Value| value.as_str().map_or(Ok(value.clone()), |name| locate(name, file));
    Ok(match value {
        Value::Array(paths) if names_corpus(key) => {
            Value::Array(paths.iter().map(locate).collect::<Result<_>>()?)
        }
        Value::String(_) if names_corpus(key) => Value::Array(vec![locate(value)?]),
        _ if key == "tokenizer.source" && locate(value)?.as_str().is_some_and(is_tokenizer) => {
            locate(value)?
        }
        _ => value.clone(),
    })
}

fn locate(name: &str, file: Option<&ConfigFile>) -> Result<Value> {
    let path = match file {
        // As "C:\temp\new.txt" has, once TOML has read it.
        Some(file) if name.contains(char::is_control) => {
            let problem = format!("the path {name:?} has a control character. {BACKSLASH_REMEDY}");
            return Err(Error::input(file.origin.as_ref(), problem));
        }
        _ if ["", STANDARD_INPUT].contains(&name) || built_in_corpus(name.as_ref()).is_some() => {
            return Ok(name.into());
        }
        Some(ConfigFile { folder: Some(folder), .. }) => folder.join(name),
        Some(_preset) => return Ok(name.replace("../data/", BUILT_IN).into()),
        None => name.into(),
    };
    unicode(&std::path::absolute(&path).map_err(Error::io("find", &path))?)
}

/// Whether `path` means a tokenizer on this machine. Anything else is a name on the Hub.
fn is_tokenizer(path: &str) -> bool {
    path.ends_with(".json")
        || Path::new(path).is_file()
        || Path::new(path).join("tokenizer.json").is_file()
}

fn unicode(path: &Path) -> Result<Value> {
    let name = path.to_str().map(Value::from);
    name.ok_or_else(|| Error::input(path, "this path is not Unicode: rename it"))
}

/// What to write in place of the key `unknown`.
fn suggestion(unknown: &str) -> String {
    let (table, name) = unknown.rsplit_once('.').unwrap_or(("", unknown));
    // Names are compared without their tables: the wrong table is as likely as a wrong letter.
    let likeness = |known: &String| {
        let (own_table, own_name) = known.split_once('.').unwrap_or_default();
        strsim::jaro_winkler(name, own_name) + 0.01 * strsim::jaro_winkler(table, own_table)
    };
    let offered = || keys().filter(|key| key != "model.rank");
    let nearest = offered().max_by(|a, b| likeness(a).total_cmp(&likeness(b)));
    let in_table = Vec::from_iter(offered().filter(|key| key.starts_with(&format!("{table}."))));
    match nearest.filter(|key| likeness(key) > LEAST_LIKENESS) {
        Some(key) => format!("Did you mean {key}?"),
        None if in_table.is_empty() => "Its table is data, tokenizer, model or train".into(),
        None => format!("Remove it, or use one of {}", in_table.join(", ")),
    }
}
