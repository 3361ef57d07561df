//! One field of a Parquet file, a few rows at a time.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;

use parquet::basic::{ConvertedType, LogicalType};
use parquet::errors::ParquetError;
use parquet::file::reader::{FileReader, Length, SerializedFileReader};
use parquet::record::{self, Row};
use parquet::schema::types::{ColumnDescriptor, Type};
use serde_json::Value;

use super::json;
use super::sink::{Field, MASK, Sink, choose_among, mask_beside};
use crate::corpus::bytes::Bytes;
use crate::error::{Error, Result};

/// Few, because each row may be a book.
const ROWS_AT_ONCE: usize = 64;

pub(super) fn read(bytes: &mut Bytes, sink: &mut Sink) -> Result<()> {
    let path = sink.path;
    let name = &sink.reader.data.field;
    // Parquet is read from its end, which a stream cannot do.
    let file = bytes.seekable(path)?;
    let file_bytes = file.len();
    let reader = guarded(path, || SerializedFileReader::new(file))?;
    let metadata = reader.metadata().file_metadata();
    let columns = metadata.schema_descr().columns();
    let Some(column) = columns.iter().find(|column| holds(column, name)) else {
        return Err(sink.error(format!(
            "there is no column {name:?}: {}",
            choose_among(columns.iter().map(|column| dotted_path(column)))
        )));
    };
    let all_rows = metadata.num_rows().max(0) as u64;
    // The type that writers give to a column with nothing but nulls.
    if column.logical_type_ref() == Some(&LogicalType::Unknown) {
        sink.mended.skipped_records += all_rows;
        return Ok(());
    }

    let mut fields = metadata.schema().get_fields().to_vec();
    let mask_name = mask_beside(name);
    let has_mask = columns.iter().any(|column| dotted_path(column) == mask_name);
    let json_columns = Vec::from_iter(columns.iter().filter(|column| is_json(column)));
    let reads_json = json_columns.iter().any(|json| holds(json, name) || holds(json, &mask_name));
    let json_paths = Vec::from_iter(json_columns.into_iter().map(|column| path_of(column)));
    fields.retain(|field| {
        sink.reader.keeps_records || [MASK, &column.path().parts()[0]].contains(&field.name())
    });
    let projection = Type::group_type_builder(metadata.schema().name()).with_fields(fields);
    let mut rows = guarded(path, || reader.get_row_iter(Some(projection.build()?)))?
        .with_batch_size(ROWS_AT_ONCE);
    for line in 1..=all_rows {
        let row = guarded(path, || {
            rows.next().unwrap_or(Err(ParquetError::EOF(format!("row {line} is missing"))))
        })?;
        sink.read_so_far.store((file_bytes as f64 * line as f64 / all_rows as f64) as u64, Relaxed);
        let mut whole = String::new();
        if reads_json || sink.reader.keeps_records {
            whole = as_json(&row, &json_paths).map_err(|reason| {
                sink.error(format!(
                    "row {line} has a value of the JSON type that is not JSON ({reason})"
                ))
            })?;
        }
        if reads_json {
            json::record(&whole, line, sink)?;
            continue;
        }
        let mut field = Field::default();
        if gather_in_row(&row, name, &mut field).is_none() {
            return Err(sink.error(format!(
                "row {line} of {name:?} holds neither text nor a list of token IDs: set data.field \
                 to a column that does"
            )));
        }
        if has_mask && !field.ids.is_empty() {
            let mut mask = Field::default();
            gather_in_row(&row, &mask_name, &mut mask);
            field.mask = Some(mask.ids);
        }
        sink.record(&field, line, || whole)?;
    }
    Ok(())
}

/// Adds what `path` leads to in `row` to `found`. Gives `None` if that is neither text nor IDs.
fn gather_in_row<'r>(row: &'r Row, path: &str, found: &mut Field<'r>) -> Option<()> {
    for (name, value) in row.get_column_iter() {
        // A name may have dots of its own.
        if let Some(rest) =
            path.strip_prefix(name).filter(|rest| rest.is_empty() || rest.starts_with('.'))
        {
            gather(value, rest.trim_start_matches('.'), false, found)?;
        }
    }
    Some(())
}

fn gather<'r>(
    value: &'r record::Field,
    path: &str,
    is_in_list: bool,
    found: &mut Field<'r>,
) -> Option<()> {
    use record::Field::*;
    match value {
        Null => {}
        Group(row) => gather_in_row(row, path, found)?,
        ListInternal(list) => {
            list.elements().iter().try_for_each(|element| gather(element, path, true, found))?
        }
        Str(text) => found.push_text(text.into()),
        Bytes(bytes) => found.push_text(bytes.as_utf8().ok()?.into()),
        Bool(flag) if is_in_list => found.ids.push(i64::from(*flag)),
        number => found.ids.push(number.to_json_value().as_i64().filter(|_| is_in_list)?),
    }
    Some(())
}

/// Whether the values of `column` are JSON, as fastparquet writes lists and objects.
fn is_json(column: &ColumnDescriptor) -> bool {
    column.converted_type() == ConvertedType::JSON
}

/// Whether `column` is the field `name`, or is JSON that may have that field within it.
fn holds(column: &ColumnDescriptor, name: &str) -> bool {
    let rest = name.strip_prefix(&dotted_path(column));
    rest.is_some_and(|rest| rest.is_empty() || is_json(column) && rest.starts_with('.'))
}

/// All of `row` as one JSON object, with the columns at `json_paths` parsed.
fn as_json(row: &Row, json_paths: &[Vec<&str>]) -> serde_json::Result<String> {
    let mut record = row.to_json_value();
    json_paths.iter().try_for_each(|path| parse_in_place(&mut record, path))?;
    Ok(record.to_string())
}

/// Replaces each string at `path` in `value` with the JSON that it spells.
fn parse_in_place(value: &mut Value, path: &[&str]) -> serde_json::Result<()> {
    match (&mut *value, path) {
        (Value::Array(values), _) => {
            values.iter_mut().try_for_each(|value| parse_in_place(value, path))?
        }
        (Value::Object(fields), [name, rest @ ..]) if fields.contains_key(*name) => {
            parse_in_place(&mut fields[*name], rest)?
        }
        (Value::String(text), []) => {
            *value = serde_json::from_str(text)
                .or_else(|_| serde_json::from_str(&json::mended(text).0))?
        }
        _ => {}
    }
    Ok(())
}

/// Such as `messages.content`.
fn dotted_path(column: &ColumnDescriptor) -> String {
    path_of(column).join(".")
}

/// A column's path without the levels that only make a list.
fn path_of(column: &ColumnDescriptor) -> Vec<&str> {
    let mut parts = column.path().parts().iter();
    let mut kept = Vec::new();
    while let Some(part) = parts.next() {
        let may_be_list = column.max_rep_level() > 0 && !kept.is_empty();
        match part.as_str() {
            "list" | "bag" if may_be_list => _ = parts.next(),
            "array" if may_be_list => {}
            part => kept.push(part),
        }
    }
    kept
}

/// Runs `read`, and turns a panic into an error: the parquet crate panics on some damaged files.
fn guarded<T>(path: &Path, read: impl FnOnce() -> Result<T, ParquetError>) -> Result<T> {
    let result = catch_unwind(AssertUnwindSafe(read))
        .unwrap_or_else(|_| Err(ParquetError::General("it cannot be decoded".into())));
    result.map_err(|reason| {
        let decrypt = "read it with its keys, and write it again without encryption";
        // Encrypted columns under a plain footer cannot be told from damaged ones.
        let problem = match reason.to_string().contains("encrypted footer") {
            true => format!("this Parquet file is encrypted: {decrypt}"),
            false => format!(
                "this Parquet file is cut off or damaged ({reason}): fetch or write it again. If \
                 its columns are encrypted, {decrypt}"
            ),
        };
        Error::input(path, problem)
    })
}
