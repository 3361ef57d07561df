//! The model of a run that only counts. It has no weights, and gives every token the same logit.

use std::sync::Arc;

use candle_core::{DType, Device, Result, Tensor};

use super::architecture::{Architecture, BuiltInModel};
use super::mixture::Mixture;
use super::module::ModuleModel;
use super::predictor::Predictor;
use super::rows::RowMap;
use super::weights::{BIAS, PAIR_WEIGHTS, Parameter, Tensors, Variables};
use crate::dataset::PairCounts;

pub(super) struct UniformArchitecture {
    pub pairs: Arc<PairCounts>,
}

impl Architecture for UniformArchitecture {
    fn parameters(&self) -> Vec<Parameter> {
        Vec::new()
    }

    fn model(&self, weights: &Variables) -> Box<BuiltInModel> {
        let vocab_size = self.pairs.vocab_size();
        let zeros = move |inputs: &Tensor| {
            Tensor::zeros((inputs.elem_count(), vocab_size), DType::F32, &Device::Cpu)
        };
        Box::new(ModuleModel::new(zeros, weights, false))
    }

    /// It freezes as a sparse model of zeros, whose softmax need not visit every target.
    fn freeze(&self, _: &Tensors) -> Result<Predictor> {
        let vocab_size = self.pairs.vocab_size();
        let bias = Tensor::zeros(vocab_size, DType::F32, &Device::Cpu)?;
        let rows = RowMap::single(vocab_size).into();
        let pair_weights = Tensor::zeros(self.pairs.distinct(), DType::F32, &Device::Cpu)?;
        let weights = Tensors::from([(BIAS.into(), bias), (PAIR_WEIGHTS.into(), pair_weights)]);
        Predictor::of_mixture(&self.pairs, &weights, Mixture::new(&rows, &weights)?)
    }
}
