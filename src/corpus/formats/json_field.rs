//! One field of a JSON record, by its dotted path. No other value is parsed.

use std::borrow::Cow;

use serde::Deserialize;
use serde::de::{DeserializeSeed, Deserializer, Error, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::Value;

use super::sink::Field;

/// A chat message's content is a string, or a list of parts that keep their strings under this key.
/// One record often has both forms, so `content` and `content.text` each read both.
const PART_TEXT: &str = "text";

pub(super) enum Flaw {
    Syntax(serde_json::Error),
    /// The field is missing. These are the paths that the record does have.
    Missing(Vec<String>),
    NotText(&'static str),
}

/// The field at `path` in `json`. It is empty if the field is null, or the record is null or empty.
pub(super) fn field_of<'a>(json: &'a str, path: &str) -> Result<Field<'a>, Flaw> {
    let mut parser = serde_json::Deserializer::from_str(json);
    let mut found = Found::default();
    if !json.trim_start().starts_with(['{', 'n']) {
        return Err(Flaw::Syntax(serde_json::Error::custom("it does not start with {")));
    }
    let search = Search { path: Some(path), is_in_list: false, found: &mut found };
    search.deserialize(&mut parser).and_then(|()| parser.end()).map_err(Flaw::Syntax)?;
    if !found.has_arrived {
        let mut paths = Vec::new();
        list_paths(&serde_json::from_str(json).map_err(Flaw::Syntax)?, "", &mut paths);
        paths.sort();
        paths.dedup();
        if !paths.is_empty() {
            return Err(Flaw::Missing(paths));
        }
    }
    found.other_kind.map_or(Ok(found.field), |kind| Err(Flaw::NotText(kind)))
}

fn list_paths(value: &Value, path: &str, paths: &mut Vec<String>) {
    match value {
        Value::Object(fields) => {
            let dot = if path.is_empty() { "" } else { "." };
            fields.iter().for_each(|(key, value)| {
                list_paths(value, &format!("{path:.200}{dot}{key}"), paths)
            });
        }
        Value::Array(values) if !values.is_empty() => {
            values.iter().take(10).for_each(|value| list_paths(value, path, paths))
        }
        _ => paths.extend((!path.is_empty()).then(|| path.to_owned())),
    }
}

#[derive(Default)]
struct Found<'a> {
    field: Field<'a>,
    /// Whether the path led to a value, even a null or an empty list.
    has_arrived: bool,
    /// The kind of value found there, if that is neither text nor a token ID.
    other_kind: Option<&'static str>,
}

struct Search<'s, 'a> {
    /// What is left of the path, or `None` at its end.
    path: Option<&'s str>,
    is_in_list: bool,
    found: &'s mut Found<'a>,
}

impl<'a> Search<'_, 'a> {
    /// At the end of the path, hands the field to `take`.
    fn arrive<E>(self, take: impl FnOnce(&mut Found<'a>)) -> Result<(), E> {
        if self.path.is_none() {
            self.found.has_arrived = true;
            take(self.found);
        }
        Ok(())
    }

    fn take_text<E>(self, text: Cow<'a, str>) -> Result<(), E> {
        let path = self.path.filter(|&path| path != PART_TEXT);
        Self { path, ..self }.arrive(|found| found.field.push_text(text))
    }
}

impl<'a> DeserializeSeed<'a> for Search<'_, 'a> {
    type Value = ();

    fn deserialize<D: Deserializer<'a>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'a> Visitor<'a> for Search<'_, 'a> {
    type Value = ();

    fn expecting(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str("JSON")
    }

    fn visit_map<A: MapAccess<'a>>(self, mut fields: A) -> Result<(), A::Error> {
        #[derive(Deserialize)]
        struct FieldName<'a>(#[serde(borrow)] Cow<'a, str>);

        if self.path.is_none() && !self.is_in_list {
            self.found.other_kind = Some("an object");
        }
        let wanted = self.path.or(self.is_in_list.then_some(PART_TEXT));
        while let Some(FieldName(key)) = fields.next_key()? {
            // A key may have dots of its own.
            let path = match wanted.and_then(|path| path.strip_prefix(&*key)) {
                Some("") => None,
                Some(rest) if rest.starts_with('.') => Some(&rest[1..]),
                _ => {
                    fields.next_value::<IgnoredAny>()?;
                    continue;
                }
            };
            fields.next_value_seed(Search { path, is_in_list: false, found: self.found })?;
        }
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'a>>(self, mut values: A) -> Result<(), A::Error> {
        let mut is_empty = true;
        while values
            .next_element_seed(Search { path: self.path, is_in_list: true, found: self.found })?
            .is_some()
        {
            is_empty = false;
        }
        self.found.has_arrived |= is_empty;
        Ok(())
    }

    fn visit_unit<E>(self) -> Result<(), E> {
        self.found.has_arrived = true;
        Ok(())
    }

    fn visit_borrowed_str<E>(self, text: &'a str) -> Result<(), E> {
        self.take_text(text.into())
    }

    fn visit_str<E>(self, text: &str) -> Result<(), E> {
        self.take_text(text.to_owned().into())
    }

    fn visit_i64<E>(self, id: i64) -> Result<(), E> {
        match self.is_in_list {
            true => self.arrive(|found| found.field.ids.push(id)),
            false => self.arrive(|found| found.other_kind = Some("a number")),
        }
    }

    fn visit_u64<E: Error>(self, id: u64) -> Result<(), E> {
        self.visit_i64(id.try_into().unwrap_or(i64::MAX))
    }

    fn visit_f64<E>(self, _: f64) -> Result<(), E> {
        self.arrive(|found| found.other_kind = Some("a number"))
    }

    fn visit_bool<E>(self, _: bool) -> Result<(), E> {
        self.arrive(|found| found.other_kind = Some("true or false"))
    }
}
