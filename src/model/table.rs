//! The textbook bigram model: a V x V table, whose row i holds the logits of the token after i.

use std::sync::Arc;

use candle_core::{Module, Result, Tensor};

use super::architecture::{Architecture, BuiltInModel};
use super::module::ModuleModel;
use super::predictor::Predictor;
use super::weights::{Parameter, TABLE, Tensors, Variables, to_vec};
use crate::config::Config;
use crate::dataset::PairCounts;

pub(super) struct Table {
    pub logits: Tensor,
}

impl Module for Table {
    /// From `[inputs]` token IDs to `[inputs, V]` logits: each input looks up its row.
    fn forward(&self, inputs: &Tensor) -> Result<Tensor> {
        // Looking up every token in order would only copy the table, and later its gradient.
        let every_token = 0..self.logits.dim(0)? as u32;
        if every_token.eq(inputs.to_vec1::<u32>()?) {
            return Ok(self.logits.clone());
        }
        self.logits.index_select(inputs, 0)
    }
}

pub(super) struct TableArchitecture {
    pub config: Config,
    pub pairs: Arc<PairCounts>,
}

impl Architecture for TableArchitecture {
    fn parameters(&self) -> Vec<Parameter> {
        let train = &self.config.train;
        let shape = [self.pairs.vocab_size(); 2];
        vec![Parameter::new(TABLE, &shape, train.learning_rate, train.pair_penalty)]
    }

    fn model(&self, weights: &Variables) -> Box<BuiltInModel> {
        let table = Table { logits: weights[TABLE].as_tensor().clone() };
        Box::new(ModuleModel::new(table, weights, self.config.train.uses_kernels()))
    }

    fn freeze(&self, weights: &Tensors) -> Result<Predictor> {
        let logits = to_vec(&weights[TABLE])?;
        let width = self.pairs.vocab_size();
        let logit = move |input: usize, target: usize| f64::from(logits[input * width + target]);
        Predictor::dense(&self.pairs, weights, logit)
    }
}
