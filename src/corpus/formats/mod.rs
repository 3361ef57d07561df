//! One file to records or running text. Each format has a file here, and a line in `reader.rs`.

mod csv;
mod decode;
mod ids;
mod json;
mod json_field;
mod lines;
mod normalize;
mod options;
#[cfg(feature = "parquet")]
mod parquet;
mod reader;
mod sink;
mod text;

pub(crate) use normalize::normalized;
pub(crate) use options::Reader;

#[cfg(test)]
mod tests;
