//! The textbook bigram model: a V x V table, whose row i holds the logits of the token after i.

use std::sync::Arc;

use candle_core::{Module, Result, Tensor};

use super::kernels::FusedCrossEntropy;
use super::loss::{Gradients, Model, gradients_by_tile};
use super::predictor::Predictor;
use super::weights::{Parameter, TABLE, Tensors, Variables, to_vec};
use crate::config::Config;
use crate::dataset::{Batch, PairCounts};

struct Table<'a> {
    logits: &'a Tensor,
}

impl Module for Table<'_> {
    /// From `[inputs]` token IDs to `[inputs, V]` logits: each input looks up its row.
    fn forward(&self, inputs: &Tensor) -> Result<Tensor> {
        self.logits.index_select(inputs, 0)
    }
}

pub(super) struct TableModel {
    pub config: Config,
    pub pairs: Arc<PairCounts>,
}

impl Model for TableModel {
    fn parameters(&self) -> Vec<Parameter> {
        let train = &self.config.train;
        vec![Parameter::new(
            TABLE,
            &[self.pairs.vocab_size(); 2],
            train.learning_rate,
            train.pair_penalty,
        )]
    }

    fn gradients(&mut self, weights: &Variables, batch: &Arc<Batch>) -> Result<Gradients> {
        let table = Table { logits: &weights[TABLE] };
        if !self.config.train.uses_kernels() {
            return gradients_by_tile(weights, batch, |inputs| {
                table.forward(&Tensor::arange(
                    inputs.start as u32,
                    inputs.end as u32,
                    table.logits.device(),
                )?)
            });
        }
        // `forward` on each token once gives the table back, so the fused loss reads it in place.
        let loss = table.logits.apply_op1(FusedCrossEntropy::new(batch))?;
        let mut gradients = Gradients { loss: loss.to_scalar()?, tensors: Tensors::new() };
        gradients.backward(&loss, weights)?;
        Ok(gradients)
    }

    fn freeze(&self, weights: &Tensors) -> Result<Predictor> {
        let logits = to_vec(&weights[TABLE])?;
        let width = self.pairs.vocab_size();
        Ok(Predictor::dense(&self.pairs, Vec::new(), move |input, target| {
            logits[input * width + target].into()
        }))
    }
}
