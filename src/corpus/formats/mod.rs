//! Parses one file into records or continuous text. `reader.rs` chooses the format's module.

mod csv;
mod decode;
mod id_checks;
mod ids;
mod json;
mod json_field;
mod markers;
mod normalize;
#[cfg(feature = "parquet")]
mod parquet;
mod reader;
mod signatures;
mod sink;
mod text;
mod text_reader;

pub(crate) use id_checks::{IdRules, Padding};
#[cfg(feature = "report")]
pub(crate) use markers::MARKERS;
pub(crate) use markers::{is_marker, without_opening_markers};
pub(crate) use normalize::normalized;
pub(crate) use reader::Reader;
pub(super) use signatures::LFS_POINTER;

#[cfg(test)]
mod tests;
