//! [`Settings`], from a config file and from overrides. Paths are made absolute here, once.

use std::path::Path;

use serde::{Deserialize, Serialize};
use toml::Value;

use super::declare::{Key, Stage};
use super::file::{BACKSLASH_REMEDY, ConfigFile, in_words};
use super::keys::*;
use super::presets::{BUILT_IN, built_in_corpus};
use super::suggest::suggestion;
use crate::error::{Error, Result};

/// The name of standard input among files.
pub(crate) const STANDARD_INPUT: &str = "-";

/// Settings as they are asked for: `None` leaves a key to its default.
/// [`Settings::resolve`] checks them and adds the defaults.
///
/// ```
/// let mut settings = bigram::Settings::load("small.toml")?;
/// settings.train.learning_rate = Some(0.2);
/// settings.set("train.steps", "50")?;
/// assert_eq!(settings.resolve()?.train.steps, 50);
/// # Ok::<(), bigram::Error>(())
/// ```
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// The `[data]` table.
    pub data: DataSettings,
    /// The `[tokenizer]` table.
    pub tokenizer: TokenizerSettings,
    /// The `[model]` table.
    pub model: ModelSettings,
    /// The `[train]` table.
    pub train: TrainSettings,
    /// The config that they were read from.
    #[serde(skip)]
    pub(crate) file: Option<ConfigFile>,
}

impl Settings {
    /// Reads the config at `path`, else the one under `configs/`, else the preset of that name.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        Self::from_file(crate::run::config_file::for_new_run(ConfigFile::find(path.as_ref())?)?)
    }

    pub(super) fn from_file(mut file: ConfigFile) -> Result<Self> {
        let mut settings = Self { file: Some(file.clone()), ..Self::default() };
        for (key, value) in &file.written {
            settings.assign(key, located(key, value, Some(&file))?)?;
        }
        *file.as_read = Self { file: None, ..settings.clone() };
        Ok(Self { file: Some(file), ..settings })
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
        self.assign(key, located(key, &value, None)?)?;
        Ok(self)
    }

    /// Sets the key called `name`, if there is one and `value` has its type.
    pub(crate) fn assign(&mut self, name: &str, value: Value) -> Result<()> {
        let Some(key) = Key::named(name) else {
            return Err(self.error(name, format!("is not a setting. {}", suggestion(name))));
        };
        let given = in_words(Some(&value));
        (key.get_mut)(self).read(value).map_err(|error| {
            let choices = error.message().rsplit("expected ").next().unwrap_or_default();
            let expected = key.expected.unwrap_or(choices).replace('`', "\"");
            self.error(name, format!("must be {expected}, not {given}"))
        })
    }

    /// The keys that are set.
    pub(crate) fn keys(&self) -> impl Iterator<Item = &'static Key> {
        KEYS.iter().filter(|key| key.is_set(self))
    }

    /// A copy in which the keys that are not `wanted` are unset.
    pub(crate) fn only(&self, wanted: impl Fn(&Key) -> bool) -> Self {
        let mut kept = Self { file: self.file.clone(), ..Self::default() };
        KEYS.iter().filter(|key| wanted(key)).for_each(|key| (key.copy)(self, &mut kept));
        kept
    }

    /// A copy in which each unset key has its value from `fallback`.
    pub(crate) fn or(&self, fallback: &Self) -> Self {
        let mut merged = Self { file: self.file.clone(), ..fallback.clone() };
        self.keys().for_each(|key| (key.copy)(self, &mut merged));
        merged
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

    /// The number of the config line that sets `key`, unless its value has been overridden.
    pub(crate) fn line_of(&self, key: &str) -> Option<usize> {
        let file = self.file.as_ref()?;
        // Code can assign to a field without a call to `set`.
        let is_replaced = Key::named(key)
            .is_some_and(|key| key.is_set(&file.as_read) && key.differs(self, &file.as_read));
        file.lines.get(key).copied().filter(|_| !is_replaced)
    }

    /// An error about `key`, with the line that set it.
    pub(super) fn error(&self, key: &str, problem: impl Into<String>) -> Error {
        let place = self.origin().zip(self.line_of(key));
        let place = place.map(|(origin, line)| format!("{origin}, line {line}"));
        Error::Setting { key: key.into(), problem: problem.into(), place }
    }
}

/// `value`, with any path in it made absolute. A path starts from the folder of the config `file`,
/// or without one from the current folder.
fn located(key: &str, value: &Value, file: Option<&ConfigFile>) -> Result<Value> {
    let locate =
        |value: &Value| value.as_str().map_or(Ok(value.clone()), |name| locate(name, file));
    let lists_files = Key::named(key).is_some_and(|key| key.stage == Stage::Listing);
    Ok(match value {
        Value::Array(paths) if lists_files => {
            Value::Array(paths.iter().map(locate).collect::<Result<_>>()?)
        }
        Value::String(_) if lists_files => Value::Array(vec![locate(value)?]),
        _ if key == "tokenizer.source" && locate(value)?.as_str().is_some_and(is_tokenizer) => {
            locate(value)?
        }
        _ => value.clone(),
    })
}

fn locate(name: &str, file: Option<&ConfigFile>) -> Result<Value> {
    let path = match file {
        // TOML reads the \t and the \n of "C:\temp\new.txt" as control characters.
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
