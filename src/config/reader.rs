//! Typed access to [`Settings`], with errors that name the key and its line.

use std::ops::{RangeBounds, RangeInclusive};
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use toml::Value;

use super::presets::{BUILT_IN, built_in_corpus};
use super::settings::{Settings, Source};
use crate::display::grouped;
use crate::error::{Error, Result};

/// Remembers the keys that it was asked for, so that there is no second list of them to keep.
pub(super) struct Reader<'a> {
    settings: &'a Settings,
    known: Vec<&'static str>,
}

impl<'a> Reader<'a> {
    pub fn new(settings: &'a Settings) -> Self {
        Self { settings, known: Vec::new() }
    }

    pub fn value(&mut self, key: &'static str) -> Option<&'a Value> {
        self.known.push(key);
        self.settings.overrides.get(key).or(self.settings.written.get(key))
    }

    /// The value of `key`, if it is set. `convert` gives `None` for anything but what is
    /// `expected`.
    pub fn get<T>(
        &mut self,
        key: &'static str,
        expected: &str,
        convert: impl FnOnce(&'a Value) -> Option<T>,
    ) -> Result<Option<T>> {
        let Some(value) = self.value(key) else { return Ok(None) };
        let wrong =
            || self.settings.error(key, &format!("must be {expected}, not {}", spelled(value)));
        convert(value).map(Some).ok_or_else(wrong)
    }

    pub fn flag(&mut self, key: &'static str) -> Result<Option<bool>> {
        self.get(key, "true or false", Value::as_bool)
    }

    pub fn text(&mut self, key: &'static str) -> Result<Option<&'a str>> {
        self.get(key, "a string that is not empty", |value| {
            value.as_str().filter(|text| !text.is_empty())
        })
    }

    pub fn integer(
        &mut self,
        key: &'static str,
        range: RangeInclusive<u64>,
    ) -> Result<Option<u64>> {
        let expected =
            format!("a whole number from {} to {}", range.start(), grouped(*range.end()));
        self.get(key, &expected, |value| integer_in(value, range))
    }

    pub fn number(
        &mut self,
        key: &'static str,
        range: impl RangeBounds<f64>,
        expected: &str,
    ) -> Result<Option<f64>> {
        self.get(key, expected, |value| {
            let number = value.as_float().or(value.as_integer().map(|integer| integer as f64))?;
            (number.is_finite() && range.contains(&number)).then_some(number)
        })
    }

    pub fn choice<T: DeserializeOwned>(&mut self, key: &'static str) -> Result<Option<T>> {
        let Some(word) = self.text(key)? else { return Ok(None) };
        Value::from(word).try_into().map(Some).map_err(|error: toml::de::Error| {
            let options =
                error.message().rsplit("expected ").next().unwrap_or_default().replace('`', "\"");
            self.settings.error(key, &format!("must be {options}, not {word:?}"))
        })
    }

    /// A path or a list of paths, made absolute.
    pub fn paths(&mut self, key: &'static str) -> Result<Vec<PathBuf>> {
        let names = self.get(key, "a path or a list of paths", |value| {
            let values = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
            values
                .iter()
                .map(|value| value.as_str().filter(|name| !name.is_empty()))
                .collect::<Option<Vec<_>>>()
        })?;
        names.into_iter().flatten().map(|name| self.locate(key, name)).collect()
    }

    /// Where a path that `key` gives leads: from the config file, or from the current folder.
    pub fn locate(&self, key: &str, name: &str) -> Result<PathBuf> {
        let path = match &self.settings.source {
            _ if built_in_corpus(name.as_ref()).is_some() => return Ok(name.into()),
            _ if self.settings.overrides.contains_key(key) => name.into(),
            Some(Source::Preset(_)) if name.starts_with("../data/") => {
                return Ok(name.replace("../data/", BUILT_IN).into());
            }
            Some(Source::File(config)) => {
                Path::new(config).parent().unwrap_or(Path::new("")).join(name)
            }
            _ => name.into(),
        };
        let absolute = std::path::absolute(&path).map_err(Error::io("find", &path))?;
        match absolute.to_str() {
            Some(_) => Ok(absolute),
            None => Err(Error::input(&absolute, "this path is not Unicode: rename its folder")),
        }
    }

    /// Fails on the first key that nobody asked for, and offers the nearest real one.
    pub fn refuse_unknown_keys(&self) -> Result<()> {
        let mut given = self.settings.written.keys().chain(self.settings.overrides.keys());
        let Some(unknown) = given.find(|key| !self.known.contains(&key.as_str())) else {
            return Ok(());
        };
        // The right name under the wrong table is as likely a slip as a wrong letter.
        let last_part = |key: &str| key.rsplit('.').next().unwrap_or_default().to_owned();
        let likeness = |known: &str| {
            strsim::jaro_winkler(unknown, known)
                + 2.0 * strsim::jaro_winkler(&last_part(unknown), &last_part(known))
        };
        let nearest =
            self.known.iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b))).unwrap_or(&"");
        Err(self.settings.error(unknown, &format!("is not a setting. Did you mean {nearest}?")))
    }
}

pub(super) fn integer_in(value: &Value, range: RangeInclusive<u64>) -> Option<u64> {
    u64::try_from(value.as_integer()?).ok().filter(|integer| range.contains(integer))
}

fn spelled(value: &Value) -> String {
    // TOML would write 1e38 with all its digits.
    value.as_float().map_or_else(|| value.to_string(), |number| format!("{number:?}"))
}
