//! The textbook bigram model: a V x V table, whose row i holds the logits of the token after i.

use std::ops::Range;
use std::sync::Arc;

use candle_core::{Context, Tensor, Var};
use rayon::prelude::*;

use super::kernels::log_sum_exp;
use super::loss::{cross_entropy, tiles};
use super::parameter::Penalty;
use super::predictor::Logits;
use super::{Gradients, Model, Parameter, Predictor, Tensors, Variables, to_vec};
use crate::config::Config;
use crate::dataset::{Batch, PairCounts};
use crate::error::Result;

pub(super) const TABLE: &str = "table";

pub(super) struct Table {
    parameter: Parameter,
    pairs: Arc<PairCounts>,
}

impl Table {
    pub fn new(config: &Config, pairs: &Arc<PairCounts>) -> Self {
        let parameter = Parameter {
            name: TABLE,
            shape: vec![pairs.vocab_size(); 2],
            spread: 0.0,
            learning_rate: config.train.learning_rate,
            penalty: Penalty::new(0.0, config.train.pair_penalty, pairs.total()),
        };
        Self { parameter, pairs: pairs.clone() }
    }
}

/// The `[inputs, V]` logits: each input looks up its row, once however often it occurs.
fn forward(table: &Tensor, inputs: Range<usize>) -> candle_core::Result<Tensor> {
    table.narrow(0, inputs.start, inputs.len())
}

impl Model for Table {
    fn parameters(&self) -> &[Parameter] {
        std::slice::from_ref(&self.parameter)
    }

    fn gradients(&mut self, weights: &Variables, batch: &Batch) -> Result<Gradients> {
        let table = &weights[TABLE];
        let (mut total_loss, mut gradient) = (0.0, table.zeros_like()?);
        // Rows do not affect each other, so a large table is taken a tile of rows at a time.
        for inputs in tiles(batch) {
            let logits = Var::from_tensor(&forward(table, inputs.clone())?)?;
            let loss = cross_entropy(&logits, &batch.dense_rows(inputs.clone(), table.device())?)?;
            let gradients = loss.backward()?;

            // A logit's gradient is the share of the batch that the model expects of its pair, less
            // the share that the pair has.
            let rows = gradients.get(&logits).context("the loss depends on the logits")?;
            gradient.slice_set(rows, 0, inputs.start)?;
            total_loss += f64::from(loss.to_scalar::<f32>()?);
        }
        // The gradient of `squares x sum(W^2)`, which pulls each row towards 1 / V.
        if self.parameter.penalty.squares > 0.0 {
            gradient = (gradient + (table.detach() * (2.0 * self.parameter.penalty.squares))?)?;
        }
        Ok(Gradients { loss: total_loss, tensors: Tensors::from([(TABLE, gradient)]) })
    }

    fn freeze(&self, weights: &Tensors) -> Result<Predictor> {
        let table =
            FrozenTable { logits: to_vec(&weights[TABLE])?, width: self.pairs.vocab_size() };
        Ok(Predictor::new(table, &self.pairs))
    }
}

struct FrozenTable {
    logits: Vec<f32>,
    width: usize,
}

impl Logits for FrozenTable {
    fn logit(&self, input: usize, target: usize, _: Option<usize>) -> f64 {
        self.logits[input * self.width + target].into()
    }

    fn row(&self, input: usize) -> Vec<f64> {
        self.logits[input * self.width..][..self.width].iter().copied().map(f64::from).collect()
    }

    fn log_normalizers(&self, inputs: &[u32]) -> Vec<f64> {
        inputs.par_iter().map(|&input| log_sum_exp(&self.row(input as usize))).collect()
    }
}
