//! A model in formats that other programs read. Each export is checked first, then streamed.

mod arpa;
mod dense;

pub use arpa::Arpa;
pub use dense::Dense;
