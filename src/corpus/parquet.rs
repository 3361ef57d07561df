//! One text column of a Parquet file, a few rows at a time.

use std::fs::File;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;

use parquet::basic::LogicalType;
use parquet::column::reader::ColumnReader;
use parquet::errors::ParquetError;
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::schema::types::ColumnDescriptor;

use crate::error::{Error, Result};

/// Few, because each row may be a book.
const ROWS_AT_ONCE: usize = 64;

/// Passes each row's text, or `None` for a null, to `emit` with the row's number.
pub(super) fn read_column(
    file: File,
    path: &Path,
    field: &str,
    progress: &dyn Fn(u64) -> Result<()>,
    emit: &mut dyn FnMut(Option<&str>, u64) -> Result<()>,
) -> Result<()> {
    let not_text = || {
        Error::input(
            path,
            format!(
                "the column {field:?} is not one string a row: set data.field to a column of text"
            ),
        )
    };
    let file_bytes = file.metadata().map_err(Error::io("read", path))?.len();
    let reader = guarded(path, || SerializedFileReader::new(file))?;
    let metadata = reader.metadata().file_metadata();
    let columns = metadata.schema_descr().columns();
    let name_of = |column: &ColumnDescriptor| {
        if column.max_rep_level() > 0 {
            column.path().parts()[0].clone()
        } else {
            column.path().string()
        }
    };
    let names: Vec<_> = columns.iter().map(|column| name_of(column)).collect();
    let Some(index) = names.iter().position(|name| name == field) else {
        return Err(Error::input(
            path,
            format!("there is no column {field:?}: set data.field to one of {names:?}"),
        ));
    };
    if columns[index].max_rep_level() > 0 {
        return Err(not_text());
    }
    // The type that writers give to a column with nothing but nulls.
    if columns[index].logical_type_ref() == Some(&LogicalType::Unknown) {
        return (1..=metadata.num_rows().min(i64::from(u32::MAX)))
            .try_for_each(|row| emit(None, row as u64));
    }

    let mut row = 0;
    for group in 0..reader.num_row_groups() {
        let column = guarded(path, || reader.get_row_group(group)?.get_column_reader(index))?;
        let ColumnReader::ByteArrayColumnReader(mut column) = column else {
            return Err(not_text());
        };
        loop {
            let (mut levels, mut values) = (Vec::new(), Vec::new());
            let (rows, ..) = guarded(path, || {
                column.read_records(ROWS_AT_ONCE, Some(&mut levels), None, &mut values)
            })?;
            if rows == 0 {
                break;
            }
            // Nulls have a level and no value. A column that cannot be null has no levels.
            let mut values = values.iter();
            for at in 0..rows {
                row += 1;
                let is_null =
                    levels.get(at).is_some_and(|&level| level < columns[index].max_def_level());
                let value = if is_null { None } else { values.next() };
                let text = value.map(|value| str::from_utf8(value.data())).transpose();
                let Ok(text) = text else {
                    let problem =
                        format!("row {row} is not UTF-8: set data.field to a column of text");
                    return Err(Error::input(path, problem));
                };
                emit(text, row)?;
            }
            progress(
                (file_bytes as f64 * row as f64 / metadata.num_rows() as f64).min(file_bytes as f64)
                    as u64,
            )?;
        }
    }
    if i64::try_from(row) != Ok(metadata.num_rows()) {
        return Err(broken(path, &format!("it has {row} of its {} rows", metadata.num_rows())));
    }
    Ok(())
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
