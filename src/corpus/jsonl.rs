//! One field of each record of a JSONL file.

use std::io::Read;
use std::path::Path;

use serde::Deserializer;
use serde::de::{IgnoredAny, MapAccess, Visitor};
use serde_json::Value;

use super::decode::decode;
use super::lines::Lines;
use super::normalize::with_line_feeds;
use crate::config::DataConfig;
use crate::error::{Error, Result};

/// Passes each record's text, or `None` for a null, to `emit` with the number of its line.
pub(super) fn read_field(
    source: impl Read,
    path: &Path,
    data: &DataConfig,
    report: &dyn Fn() -> Result<()>,
    emit: &mut dyn FnMut(Option<&str>, u64) -> Result<()>,
) -> Result<()> {
    let mut emit_line = |line: &str, number| {
        let text = text_of(line, &data.field)
            .map_err(|problem| Error::input(path, format!("line {number} {problem}")))?;
        emit(text.as_deref(), number)
    };
    // Only the line ends are normalized here: NFC could fuse an accent with the n of an escaped \n.
    let (mut lines, mut after_return) = (Lines::default(), false);
    decode(source, path, data, &mut |text| {
        report()?;
        let fresh = text.strip_prefix('\n').filter(|_| after_return).unwrap_or(text);
        after_return = text.ends_with('\r');
        lines.push(&with_line_feeds(fresh), path, &mut emit_line)
    })?;
    lines.push("\n", path, &mut emit_line)
}

fn text_of(line: &str, field: &str) -> Result<Option<String>, String> {
    let mut parser = serde_json::Deserializer::from_str(line);
    match parser.deserialize_any(Field(field)).and_then(|found| parser.end().map(|()| found)) {
        Ok(Ok(Value::String(text))) => Ok(Some(text)),
        Ok(Ok(Value::Null)) => Ok(None),
        Ok(Ok(other)) => Err(format!(
            "has {:.40} as its {field:?}: set data.field to a field that holds text",
            other.to_string()
        )),
        Ok(Err(fields)) if fields.is_empty() => Ok(None),
        Ok(Err(fields)) => {
            Err(format!("has no field {field:?}: set data.field to one of {fields:?}"))
        }
        Err(error) => {
            let rest = line.get(error.column().saturating_sub(1)..).unwrap_or_default();
            let remedy = if rest.starts_with("NaN") || rest.starts_with("Infinity") {
                "JSON has no NaN or Infinity, so write null in their place"
            } else {
                "mend or remove it. JSONL has one whole object on each line"
            };
            Err(format!(
                "is not a JSON object ({:.200}): {remedy}",
                error.to_string().replace(" line 1", "")
            ))
        }
    }
}

/// Gives one field's value, or else the names of the fields that there are. It parses no other
/// value.
struct Field<'a>(&'a str);

impl<'de> Visitor<'de> for Field<'_> {
    type Value = Result<Value, Vec<String>>;

    fn expecting(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str("an object")
    }

    fn visit_unit<E>(self) -> Result<Self::Value, E> {
        Ok(Ok(Value::Null))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut record: A) -> Result<Self::Value, A::Error> {
        let (mut found, mut others) = (None, Vec::new());
        while let Some(name) = record.next_key::<String>()? {
            if name == self.0 {
                found = Some(record.next_value()?);
            } else {
                record.next_value::<IgnoredAny>()?;
                others.push(name);
            }
        }
        Ok(found.ok_or(others))
    }
}
