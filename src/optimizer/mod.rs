//! Gradients to steps: SGD, Adam and Newton's method, with state that can be saved.
//!
//! `candle_nn::AdamW` hides its running means, so a run that used it could not resume exactly.

mod kernels;
mod rules;
mod stepper;

pub use stepper::Optimizer;

#[cfg(test)]
mod tests;
