//! The values that a setting may have, in words and as a test.

use std::ops::{RangeBounds, RangeInclusive};
use std::path::PathBuf;

use serde::Serialize;
use serde::de::DeserializeOwned;
use toml::Value;

use crate::display::grouped;

pub(super) struct Rule<T> {
    /// Empty for a choice among words, which serde lists.
    expected: String,
    allows: Box<dyn Fn(&T) -> bool>,
}

impl<T: Serialize + DeserializeOwned> Rule<T> {
    /// The typed value, or what is wrong with `value`.
    pub fn read(&self, value: Value) -> Result<T, String> {
        if self.expected.is_empty() {
            let word = Value::from(value.as_str().unwrap_or_default());
            return word.try_into().map_err(|error: toml::de::Error| {
                let words = error.message().rsplit("expected ").next().unwrap_or_default();
                format!("must be {}, not {}", words.replace('`', "\""), spelled(&value))
            });
        }
        let typed = value.clone().try_into().map_err(|_| self.refusal(&value))?;
        self.check(&typed).map(|()| typed)
    }

    pub fn check(&self, typed: &T) -> Result<(), String> {
        match Value::try_from(typed) {
            Ok(_) if (self.allows)(typed) => Ok(()),
            Ok(value) => Err(self.refusal(&value)),
            Err(reason) => Err(format!("must be {}: {reason}", self.expected)),
        }
    }

    fn refusal(&self, value: &Value) -> String {
        format!("must be {}, not {}", self.expected, spelled(value))
    }
}

pub(super) fn rule<T>(expected: &str, allows: impl Fn(&T) -> bool + 'static) -> Rule<T> {
    Rule { expected: expected.to_owned(), allows: Box::new(allows) }
}

pub(super) fn choice<T>() -> Rule<T> {
    rule("", |_| true)
}

pub(super) fn flag() -> Rule<bool> {
    rule("true or false", |_| true)
}

pub(super) fn text() -> Rule<String> {
    rule("a string that is not empty", |text: &String| !text.is_empty())
}

pub(super) fn paths() -> Rule<Vec<PathBuf>> {
    rule("a path or a list of paths", |paths: &Vec<PathBuf>| !paths.contains(&PathBuf::new()))
}

pub(super) fn whole<T: Copy + TryInto<u64>>(range: RangeInclusive<u64>) -> Rule<T> {
    let expected = format!("a whole number from {} to {}", range.start(), grouped(*range.end()));
    rule(&expected, move |&whole: &T| whole.try_into().is_ok_and(|whole| range.contains(&whole)))
}

pub(super) fn number(expected: &str, range: impl RangeBounds<f64> + 'static) -> Rule<f64> {
    rule(expected, move |number| range.contains(number))
}

pub(super) fn below_one() -> Rule<f64> {
    number("a number, at least 0 and below 1", 0.0..1.0)
}

pub(super) fn rate() -> Rule<f64> {
    number("a number above 0", f64::MIN_POSITIVE..f64::INFINITY)
}

pub(super) fn penalty() -> Rule<f64> {
    number("a number from 0 to 1,000,000", 0.0..=1e6)
}

pub(super) fn spelled(value: &Value) -> String {
    // TOML would write 1e38 with all its digits.
    value.as_float().map_or_else(|| value.to_string(), |number| format!("{number:?}"))
}
