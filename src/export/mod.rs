//! A model and its splits, in formats that other programs read. Each export is checked first, then
//! streamed.

mod arpa;
mod dense;
mod in_parts;
mod splits;

pub use arpa::Arpa;
pub use dense::Dense;
pub use splits::write_splits;
