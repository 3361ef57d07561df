//! Plumbing that several modules share, and that knows nothing of bigrams.

pub mod container;
pub mod count_map;
pub mod display;
pub mod parallel;
pub mod random;
pub mod run_files;
pub mod simd;
pub mod write;
