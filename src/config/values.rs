//! Settings as a flat map from dotted keys to TOML values, in which they are merged and compared.

use std::collections::BTreeMap;

use serde::Serialize;
use serde::de::DeserializeOwned;
use toml::{Table, Value};

/// Values by dotted key, such as `train.steps`.
pub type Values = BTreeMap<String, Value>;

/// The values of `settings` that are set. TOML cannot hold a path that is not Unicode, or a whole
/// number past 2^63.
pub fn flattened(settings: &impl Serialize) -> Result<Values, toml::ser::Error> {
    let mut values = Values::new();
    for (name, entry) in Table::try_from(settings)? {
        match entry {
            Value::Table(table) => values
                .extend(table.into_iter().map(|(key, value)| (format!("{name}.{key}"), value))),
            stray => values.extend([(name, stray)]),
        }
    }
    Ok(values)
}

/// The struct that has these `values`.
pub fn typed<T: DeserializeOwned>(values: &Values) -> Result<T, toml::de::Error> {
    let mut tables = BTreeMap::<&str, Table>::new();
    for (key, value) in values {
        let (table, name) = key.split_once('.').unwrap_or((key, ""));
        tables.entry(table).or_default().insert(name.into(), value.clone());
    }
    Value::from(tables).try_into()
}

/// A value, for a message.
pub fn in_words(value: Option<&Value>) -> String {
    match value {
        None => "unset".into(),
        // TOML would write 1e38 with all its digits.
        Some(Value::Float(number)) => format!("{number:?}"),
        Some(other) => other.to_string(),
    }
}
