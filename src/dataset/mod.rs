//! Token IDs to pair counts.
//!
//! The target of each token is the next one, so IDs `[4, 8, 9]` give inputs `[4, 8]` and targets
//! `[8, 9]`. A bigram's loss depends only on how often each such pair occurs, so the pairs are
//! counted once, and everything after this module works on the counts.

pub mod baseline;
mod batch;
mod count;
mod counted;
mod fingerprint;
mod groups;
mod opening;
mod overlap;
mod pair_search;
mod pair_sums;
mod pairs;
mod regroup;
mod sum;
mod tally;
mod worker;

pub(crate) use batch::{Batch, Batches};
pub(crate) use count::count;
pub use counted::{CountedText, Dataset, TextSummary};
pub(crate) use counted::{Extras, FIRST_TOKEN, Group};
pub(crate) use fingerprint::Fingerprint;
pub(crate) use overlap::LineSample;
pub(crate) use pair_sums::by_falling_total;
pub use pairs::{PairCounts, shift};
pub(crate) use sum::TextSum;

#[cfg(test)]
mod tests;
