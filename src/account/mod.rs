//! What there is to say of a run, or of a comparison of runs.
//!
//! The figures and the sentences are worked out here, once. The terminal, the JSON, the report and
//! Python only draw them, so they cannot disagree.
//!
//! | file | job |
//! | --- | --- |
//! | `of_run.rs` | the [`Account`] of one run |
//! | `verdict.rs`, `advice.rs` | judge its training, and choose the settings to try next |
//! | `figures.rs` | an evaluation in words, with all that qualifies it |
//! | `comparison.rs` | a ranking of runs in words |

pub(crate) mod advice;
pub(crate) mod comparison;
pub(crate) mod figures;
mod of_run;
mod verdict;

pub use of_run::Account;
pub use verdict::Verdict;
