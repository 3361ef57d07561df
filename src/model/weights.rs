//! A model's tensors: the name, shape, starting values, learning rate and penalty of each.

use std::collections::BTreeMap;

use candle_core::{DType, Device, Result, Tensor, Var, bail};
use candle_nn::VarMap;
use rand::Rng;
use rand_distr::StandardNormal;

use super::kernels::storage::values;
use crate::support::container::Container;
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
/// E and U, for all the tokens that training never saw.
pub const UNSEEN_INPUT_FACTORS: &str = "unseen_input_factors";
pub const UNSEEN_TARGET_FACTORS: &str = "unseen_output_factors";
/// For each band of IDs, what is added to the bias of its tokens that training never saw.
pub const BAND_BIASES: &str = "band_biases";

/// Weights, gradients or optimizer state, by name. The order is fixed, so files repeat exactly.
pub type Tensors = BTreeMap<String, Tensor>;

/// The trainable weights, by name.
pub type Variables = BTreeMap<String, Var>;

/// One tensor of a model.
///
/// Its penalty is `discount x sum(sqrt(w^2 + smoothing)) + squares x sum(w^2)`: a smoothed L1 term
/// and an L2 term. The penalty is added to the loss summed over all pairs, not to the mean, so it
/// matters less as a corpus grows. The L1 term's gradient levels off at `discount`: a frequent pair
/// gives up that much of its count, as under Kneser-Ney.
#[derive(Clone, Debug, Default)]
pub struct Parameter {
    pub name: String,
    pub shape: Vec<usize>,
    /// The standard deviation of the starting values, whose mean is zero.
    pub standard_deviation: f32,
    pub learning_rate: f64,
    pub squares: f64,
    pub discount: f64,
    pub smoothing: f64,
}

impl Parameter {
    /// A tensor that starts at zero and has only an L2 penalty, of strength `squares`.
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

/// Zeros, or seeded normal noise for each parameter that has a standard deviation.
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

/// Sets all `variables` to normal noise with this `standard_deviation`. The same `seed` gives the
/// same values.
///
/// candle's own generator cannot be seeded on a CPU, so without this no two runs start alike.
pub fn randomize(variables: &VarMap, standard_deviation: f32, seed: u64) -> crate::Result<()> {
    let variables = in_order(variables)?;
    let noisy = |plain| Parameter { standard_deviation, ..plain };
    let parameters = Vec::from_iter(parameters_of(&variables, 0.0, 0.0).into_iter().map(noisy));
    Ok(assign(&variables, &starting_weights(&parameters, seed)?)?)
}

/// The variables of a caller's model, sorted by name: a `VarMap`'s order changes from run to run.
pub fn in_order(variables: &VarMap) -> Result<Variables> {
    let variables =
        Variables::from_iter(variables.data().lock().expect("no holder panics").clone());
    if let Some((name, other)) = variables.iter().find(|(_, var)| var.dtype() != DType::F32) {
        bail!("variables must be F32, and {name:?} is {:?}", other.dtype())
    }
    if variables.is_empty() {
        bail!("there are no variables to train: build the model from this VarMap first")
    }
    Ok(variables)
}

/// Gives all `variables` the same `learning_rate` and the same L2 penalty, `squares`.
pub fn parameters_of(variables: &Variables, learning_rate: f64, squares: f64) -> Vec<Parameter> {
    variables
        .iter()
        .map(|(name, var)| Parameter::new(name, var.dims(), learning_rate, squares))
        .collect()
}

/// Copies `values`, from any device, into the `variables` of the same names.
pub fn assign(variables: &Variables, values: &Tensors) -> Result<()> {
    variables.iter().try_for_each(|(name, var)| var.set(&values[name].to_device(var.device())?))
}

/// Copies of `weights` on `device`, to train.
pub fn variables(weights: &Tensors, device: &Device) -> Result<Variables> {
    weights
        .iter()
        .map(|(name, tensor)| Ok((name.clone(), Var::from_tensor(&tensor.to_device(device)?)?)))
        .collect()
}

/// The tensors of `variables`. They share the variables' storage, so every update changes them.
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

/// Adds `tensors` to `file`, with `prefix` before each name.
pub fn put_tensors<'t>(file: &mut Container<'t>, prefix: &str, tensors: &'t Tensors) -> Result<()> {
    for (name, tensor) in tensors {
        let name = format!("{prefix}{name}");
        if tensor.device().is_cpu() {
            file.put_shaped(&name, tensor.dims(), values::<f32>(tensor)?);
        } else {
            file.put_shaped(&name, tensor.dims(), to_vec(tensor)?);
        }
    }
    Ok(())
}

/// The tensors that [`put_tensors`] added under these `names`.
pub fn get_tensors(file: &Container, prefix: &str, names: &[String]) -> crate::Result<Tensors> {
    names
        .iter()
        .map(|name| Ok((name.clone(), file.get_tensor(&format!("{prefix}{name}"))?)))
        .collect()
}
