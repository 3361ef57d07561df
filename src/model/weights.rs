//! A model's tensors: their names, and for each its shape, its start, its rate and its penalty.

use std::collections::BTreeMap;

use candle_core::{Device, Result, Tensor, Var};
use rand::Rng;
use rand_distr::StandardNormal;

use crate::support::random::{Stream, generator};

/// W: a table's V x V logits.
pub const TABLE: &str = "table";
/// b, one for each token.
pub const BIAS: &str = "bias";
/// s, one for each distinct training pair.
pub const PAIR_WEIGHTS: &str = "pair_weights";
/// E: for each class, how much an input expects that class next.
pub const INPUT_FACTORS: &str = "input_factors";
/// U: for each class, how well a target fits that class.
pub const TARGET_FACTORS: &str = "output_factors";
/// The common tokens' own embeddings, and then those that tokens share by their spelling.
pub const EMBEDDINGS: &str = "embeddings";
/// P, which turns an embedding into input factors.
pub const INPUT_PROJECTION: &str = "input_projection";
/// Q, which turns an embedding into target factors.
pub const TARGET_PROJECTION: &str = "output_projection";

/// Weights, gradients or optimizer state, by name. The order is fixed, so files repeat exactly.
pub type Tensors = BTreeMap<String, Tensor>;

/// The trainable weights, by name.
pub type Variables = BTreeMap<String, Var>;

/// One tensor of a model.
///
/// Its penalty is `discount x sum(sqrt(w^2 + smoothing)) + squares x sum(w^2)`. That stands against
/// the loss summed over all pairs, so it fades as a corpus grows. The first term's gradient levels
/// off at `discount`: a well-attested pair gives up that much of its count, as under Kneser-Ney.
#[derive(Clone, Debug, Default)]
pub struct Parameter {
    pub name: String,
    pub shape: Vec<usize>,
    /// Of its starting values, whose mean is zero.
    pub standard_deviation: f32,
    pub learning_rate: f64,
    pub squares: f64,
    pub discount: f64,
    pub smoothing: f64,
}

impl Parameter {
    /// A tensor that starts at zero, with a penalty on its `squares` alone.
    pub fn new(name: &str, shape: &[usize], learning_rate: f64, squares: f64) -> Self {
        Self {
            name: name.into(),
            shape: shape.into(),
            learning_rate,
            squares,
            smoothing: 1.0,
            ..Self::default()
        }
    }

    /// How many weights it has.
    pub fn size(&self) -> usize {
        self.shape.iter().product()
    }
}

/// Weights that make a row's logits equal, so that the first loss is ln V.
pub fn starting_weights(parameters: &[Parameter], seed: u64) -> Result<Tensors> {
    let mut generator = generator(seed, Stream::Weights, 0);
    let start = |parameter: &Parameter| {
        let mut values = vec![0.0; parameter.size()];
        if parameter.standard_deviation > 0.0 {
            values.fill_with(|| {
                parameter.standard_deviation * generator.sample::<f32, _>(StandardNormal)
            });
        }
        Ok((parameter.name.clone(), Tensor::from_vec(values, &*parameter.shape, &Device::Cpu)?))
    };
    parameters.iter().map(start).collect()
}

/// Copies of `weights` on `device`, to train.
pub fn variables(weights: &Tensors, device: &Device) -> Result<Variables> {
    weights
        .iter()
        .map(|(name, tensor)| Ok((name.clone(), Var::from_tensor(&tensor.to_device(device)?)?)))
        .collect()
}

/// The tensors of `variables`. They share its storage, and so change with it.
pub fn tensors(variables: &Variables) -> Tensors {
    variables.iter().map(|(name, variable)| (name.clone(), variable.as_detached_tensor())).collect()
}

/// Copies that share no storage with `tensors`.
pub fn copied(tensors: &Tensors) -> Result<Tensors> {
    tensors.iter().map(|(name, tensor)| Ok((name.clone(), tensor.copy()?))).collect()
}

/// Whether both have the same names, with the same shapes.
pub fn have_same_shapes(tensors: &Tensors, others: &Tensors) -> bool {
    tensors.keys().eq(others.keys())
        && tensors.values().map(Tensor::shape).eq(others.values().map(Tensor::shape))
}

/// A tensor's values, from any device.
pub fn to_vec(tensor: &Tensor) -> Result<Vec<f32>> {
    tensor.flatten_all()?.to_vec1()
}
