//! One HTML page about a run, with nothing to fetch. Like training, it leaves the test split alone.

mod chart;
mod film;
mod overlay;
mod page;
mod tables;
mod templates;

pub use overlay::overlay;
pub use page::{loss_curve, report};
#[cfg(feature = "cli")]
pub(crate) use templates::SIGNATURE;
