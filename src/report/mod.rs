//! One HTML page about a run, with nothing to fetch. Like training, it leaves the test split alone.
//!
//! | file | job |
//! | --- | --- |
//! | `page.rs`, `overlay.rs` | the page for one run, and for several |
//! | `chart.rs`, `tables.rs` | their curves and their tables |
//! | `film.rs`, `lookup.rs` | the numbers for the scripts: at several steps, and at the best step |
//! | `scripts/` | look those numbers up, and compute no model of their own |

mod chart;
mod film;
mod lookup;
mod overlay;
mod page;
mod tables;
mod templates;
mod tokens;

pub use overlay::overlay;
pub use page::{loss_curve, report};
#[cfg(feature = "cli")]
pub(crate) use templates::SIGNATURE;
