//! One column of a Parquet file, a few rows at a time.

use std::fs::File;
use std::io::{self, Read};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;

use parquet::basic::LogicalType;
use parquet::column::reader::{ColumnReader, ColumnReaderImpl};
use parquet::data_type::DataType;
use parquet::errors::ParquetError;
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::schema::types::ColumnDescriptor;

use super::sink::choose_among;
use super::{Field, Sink};
use crate::corpus::bytes::unreadable;
use crate::error::{Error, Result};

/// Few, because each row may be a book.
const ROWS_AT_ONCE: usize = 64;

/// Reads the file at the sink's path, or else `stream`. `progress` takes the share that is done.
pub(super) fn read(
    stream: Option<impl Read>,
    progress: &dyn Fn(f64),
    sink: &mut Sink,
) -> Result<()> {
    let (path, name) = (sink.path, &sink.reader.data.field);
    let file = match stream {
        None => File::open(path).map_err(Error::io("read", path))?,
        // Parquet is read from its end, which a stream cannot do.
        Some(mut stream) => {
            let mut file = tempfile::tempfile().map_err(Error::io("unpack", path))?;
            io::copy(&mut stream, &mut file).map_err(|cause| unreadable(path, cause))?;
            file
        }
    };
    let reader = guarded(path, || SerializedFileReader::new(file))?;
    let metadata = reader.metadata().file_metadata();
    let (columns, all_rows) = (metadata.schema_descr().columns(), metadata.num_rows());
    let names = Vec::from_iter(columns.iter().map(|column| dotted_path(column)));
    let Some(index) = names.iter().position(|own| own == name) else {
        return Err(sink.error(format!("there is no column {name:?}: {}", choose_among(names))));
    };
    // The type that writers give to a column with nothing but nulls.
    if columns[index].logical_type_ref() == Some(&LogicalType::Unknown) {
        sink.notes.skipped_records += all_rows.max(0) as u64;
        return Ok(());
    }

    let mut wholes =
        guarded(path, || sink.reader.keeps_records.then(|| reader.get_row_iter(None)).transpose())?;
    let mut row = 0;
    let mut take = |field: Option<&Field>| {
        row += 1;
        let Some(field) = field else {
            return Err(
                sink.error(format!("row {row} is not UTF-8: set data.field to a column of text"))
            );
        };
        let whole = guarded(path, || {
            let whole = wholes.as_mut().and_then(Iterator::next).transpose()?;
            Ok(whole.map_or(String::new(), |whole| whole.to_json_value().to_string()))
        })?;
        sink.record(field, row, &whole)?;
        if row.is_multiple_of(ROWS_AT_ONCE as u64) {
            progress((row as f64 / all_rows as f64).min(1.0));
            (sink.pause)()?;
        }
        Ok(())
    };
    for group in 0..reader.num_row_groups() {
        let (column, is_list) = (&columns[index], columns[index].max_rep_level() > 0);
        match guarded(path, || reader.get_row_group(group)?.get_column_reader(index))? {
            ColumnReader::ByteArrayColumnReader(values) => {
                read_rows(values, column, path, &mut take, |field, text| {
                    field.push_text(text.as_utf8().ok()?.into());
                    Some(())
                })?
            }
            ColumnReader::Int32ColumnReader(values) if is_list => {
                read_rows(values, column, path, &mut take, push_id)?
            }
            ColumnReader::Int64ColumnReader(values) if is_list => {
                read_rows(values, column, path, &mut take, push_id)?
            }
            _ => {
                let problem = format!(
                    "the column {name:?} holds neither text nor lists of token IDs: set data.field to one that does"
                );
                return Err(Error::input(path, problem));
            }
        }
    }
    if i64::try_from(row) != Ok(all_rows) {
        return Err(broken(path, &format!("it has {row} of its {all_rows} rows")));
    }
    Ok(())
}

fn push_id(field: &mut Field, &id: &(impl Copy + Into<i64>)) -> Option<()> {
    field.ids.push(id.into());
    Some(())
}

/// Gives each row's field to `take`, or `None` if `push` fails on one of its values.
fn read_rows<T: DataType>(
    mut reader: ColumnReaderImpl<T>,
    column: &ColumnDescriptor,
    path: &Path,
    take: &mut dyn FnMut(Option<&Field>) -> Result<()>,
    push: impl for<'v> Fn(&mut Field<'v>, &'v T::T) -> Option<()>,
) -> Result<()> {
    loop {
        // Each value and each null has a slot. Its definition level says which it is, and a
        // repetition level of 0 starts a row. A column that needs no levels has none.
        let (mut definitions, mut repetitions, mut values) = (Vec::new(), Vec::new(), Vec::new());
        let (_, _, slots) = guarded(path, || {
            reader.read_records(
                ROWS_AT_ONCE,
                Some(&mut definitions),
                Some(&mut repetitions),
                &mut values,
            )
        })?;
        if slots == 0 {
            return Ok(());
        }
        let (mut values, mut field, mut is_sound) = (values.iter(), Field::default(), true);
        for slot in 0..slots {
            if definitions.get(slot).is_none_or(|&level| level == column.max_def_level()) {
                is_sound &= values.next().and_then(|value| push(&mut field, value)).is_some();
            }
            if repetitions.get(slot + 1).is_none_or(|&level| level == 0) {
                take(Some(&std::mem::take(&mut field)).filter(|_| is_sound))?;
            }
        }
    }
}

/// A column's path without the levels that only make a list: `messages.content`.
fn dotted_path(column: &ColumnDescriptor) -> String {
    let (mut parts, mut kept) = (column.path().parts().iter(), Vec::new());
    while let Some(part) = parts.next() {
        match part.as_str() {
            "list" | "bag" if column.max_rep_level() > 0 && !kept.is_empty() => _ = parts.next(),
            "array" if column.max_rep_level() > 0 && !kept.is_empty() => {}
            part => kept.push(part),
        }
    }
    kept.join(".")
}

/// The parquet crate meets some damage with a panic.
fn guarded<T>(path: &Path, read: impl FnOnce() -> Result<T, ParquetError>) -> Result<T> {
    match catch_unwind(AssertUnwindSafe(read)) {
        Ok(result) => result.map_err(|reason| broken(path, &reason.to_string())),
        Err(_) => Err(broken(path, "it cannot be decoded")),
    }
}

fn broken(path: &Path, reason: &str) -> Error {
    Error::input(
        path,
        format!("this Parquet file is cut off or damaged ({reason}): fetch or write it again"),
    )
}
