//! Soft classes, the default model, in ordinary candle operations.
//!
//! A token picks a class, the class picks the next token (Saul and Pereira, 1997), and `s` corrects
//! the pairs that training saw:
//!
//! ```text
//! logit(j | i) = b[j] + s[i, j] + ln sum over k of exp(e[i, k] + u[j, k])
//! e = E + x P,   u = U + x Q
//! ```
//!
//! x is the sum of a token's embeddings: its own, and four for its spelling. [`Roster`] says which
//! tokens have their own embedding, and their own E and U. With A = exp(e) and B = exp(u + b), a
//! row's sum over all targets is `A[i] . (sum over j of B[j])`, so no step visits V x V pairs.

mod roster;

use std::sync::Arc;

use candle_core::{DType, Tensor};

pub(super) use roster::{FEATURES, Roster};

use super::kernels::{ClassKernel, FrozenClasses};
use super::loss::{backward, backward_penalties};
use super::parameter::*;
use super::sparse::sparse_cross_entropy;
use super::{Gradients, Model, Predictor, Spelling, Tensors, Variables};
use crate::config::Config;
use crate::dataset::{Batch, PairCounts};
use crate::error::Result;

/// The tokens' own embeddings, and then those of the spelling features.
pub(super) const EMBEDDINGS: &str = "embeddings";
/// P and Q.
pub(super) const PROJECTIONS: [&str; 2] = ["input_projection", "output_projection"];
/// E and U.
pub(super) const OWN_FACTORS: [&str; 2] = [INPUT_FACTORS, OUTPUT_FACTORS];
/// The length of an embedding: one vector of AVX-512.
pub(super) const WIDTH: usize = 16;

/// Autograd keeps several temporaries of pairs x classes, so pairs come in tiles of this many.
const TILE_PAIRS: usize = 1 << 18;

pub(super) struct Classes {
    parameters: Vec<Parameter>,
    roster: Arc<Roster>,
    classes: usize,
    uses_kernels: bool,
    /// Made at the first step, because a model that is only frozen has no use for it.
    kernel: Option<ClassKernel>,
}

impl Classes {
    pub fn new(config: &Config, pairs: &Arc<PairCounts>, spelling: Spelling) -> Self {
        let (train, classes, roster) =
            (&config.train, config.model.classes, Roster::new(pairs, spelling));
        let mut parameters = Parameter::bias_and_pair_weights(train, pairs);
        // Slower than the biases, so that the classes get to explain a pair first.
        parameters[1].learning_rate *= 0.4;
        // Weights that many tokens share move slowly, and are held tightly. With x and U at zero the
        // first loss is ln V, and the noise in E and Q lets the classes differ.
        let factors = [
            // name, shape, spread, share of the factors' rate, multiple of their penalty
            (INPUT_FACTORS, [roster.with_factors, classes], 1.5, 1.0, 1.0),
            (OUTPUT_FACTORS, [roster.with_factors, classes], 0.0, 1.0, 1.0),
            (EMBEDDINGS, [roster.embeddings(), WIDTH], 0.0, 0.1, 6.3),
            (PROJECTIONS[0], [WIDTH, classes], 0.0, 0.075, 34.0),
            (PROJECTIONS[1], [WIDTH, classes], 0.2, 0.075, 34.0),
        ];
        parameters.extend(factors.map(|(name, shape, spread, rate, penalty)| Parameter {
            name,
            shape: shape.to_vec(),
            spread,
            learning_rate: rate * train.factor_learning_rate,
            penalty: Penalty::new(0.0, penalty * train.factor_penalty, pairs.total()),
        }));
        Self {
            parameters,
            roster: roster.into(),
            classes,
            uses_kernels: train.uses_kernels(),
            kernel: None,
        }
    }

    /// The kernel's result, unless the weights are past its range.
    pub fn kernel_gradients(
        &mut self,
        weights: &Variables,
        batch: &Batch,
    ) -> Result<Option<Gradients>> {
        let kernel = match &mut self.kernel {
            Some(kernel) => kernel,
            none => none.insert(ClassKernel::new(&self.roster, self.classes)?),
        };
        Ok(kernel.gradients(&self.parameters, weights, batch)?)
    }

    /// The `[V, classes]` factors e and u, in f64. Those of tokens that training never saw are zero.
    fn factors(&self, weights: &Variables) -> candle_core::Result<[Tensor; 2]> {
        let (roster, embeddings) = (&self.roster, &weights[EMBEDDINGS]);
        let (seen, device) = (roster.tokens.len(), embeddings.device());
        let by_rank = roster.by_rank.iter().flat_map(|&place| roster.features[place as usize]);
        let spelled = embeddings.index_select(&Tensor::from_iter(by_rank, device)?, 0)?;
        let own = embeddings.narrow(0, 0, roster.with_embedding)?;
        let x = (spelled.reshape((seen, FEATURES, WIDTH))?.sum(1)? + padded(&own, seen)?)?;

        let rank = |token| roster.place(token).map_or(seen as u32, |place| roster.ranks[place]);
        let ranks = Tensor::from_iter((0..roster.pairs.vocab_size()).map(rank), device)?;
        let factors = |role: usize| {
            let by_rank = (x.matmul(&weights[PROJECTIONS[role]])?
                + padded(&weights[OWN_FACTORS[role]], seen)?)?;
            padded(&by_rank, seen + 1)?.index_select(&ranks, 0)?.to_dtype(DType::F64)
        };
        Ok([factors(0)?, factors(1)?])
    }

    fn plain_gradients(
        &self,
        weights: &Variables,
        batch: &Batch,
    ) -> candle_core::Result<Gradients> {
        let (roster, pairs, device) = (&self.roster, &*batch.pairs, weights[BIAS].device());
        let bias = weights[BIAS].to_dtype(DType::F64)?;
        let bias = bias.broadcast_sub(&bias.max_all()?.detach())?;
        let [e, u] = self.factors(weights)?;
        let (a, b) = (e.exp()?, u.broadcast_add(&bias.unsqueeze(1)?)?.exp()?);
        let sums = a.broadcast_mul(&b.sum(0)?)?.sum(1)?;
        let is_unseen =
            (0..pairs.vocab_size()).map(|token| f64::from(roster.place(token).is_none()));
        let unseen_sums = a
            .sum(1)?
            .broadcast_mul(&(bias.exp()? * Tensor::from_iter(is_unseen, device)?)?.sum_all()?)?;

        let (mut loss, mut tensors) = (0.0, Tensors::new());
        let tiles = pairs.row_ranges(0..pairs.vocab_size(), TILE_PAIRS);
        for inputs in tiles.filter(|inputs| !pairs.rows(inputs.clone()).is_empty()) {
            let of_each_pair =
                inputs.clone().flat_map(|input| pairs.row(input).map(move |_| input as u32));
            let targets = Tensor::new(&pairs.targets()[pairs.rows(inputs.clone())], device)?;
            let products = (a.index_select(&Tensor::from_iter(of_each_pair, device)?, 0)?
                * b.index_select(&targets, 0)?)?;
            let in_tile = |all: &Tensor| all.narrow(0, inputs.start, inputs.len());
            let (mut objective, log_normalizers) = sparse_cross_entropy(
                &products.sum(1)?,
                &in_tile(&sums)?,
                weights,
                batch,
                inputs.clone(),
            )?;
            loss += objective.to_scalar::<f64>()?;
            if roster.novel_share > 0.0 {
                let shares = Tensor::new(&roster.novel_shares[inputs.clone()], device)?
                    .to_dtype(DType::F64)?;
                let log_probabilities = (in_tile(&unseen_sums)?.log()? - log_normalizers)?;
                objective = (objective - (log_probabilities * shares)?.sum_all()?)?;
            }
            backward(&objective, weights, &mut tensors)?;
        }
        backward_penalties(&self.parameters, weights, &mut tensors)?;
        Ok(Gradients { loss, tensors })
    }
}

impl Model for Classes {
    fn parameters(&self) -> &[Parameter] {
        &self.parameters
    }

    fn gradients(&mut self, weights: &Variables, batch: &Batch) -> Result<Gradients> {
        let fast = if self.uses_kernels { self.kernel_gradients(weights, batch)? } else { None };
        Ok(fast.map_or_else(|| self.plain_gradients(weights, batch), Ok)?)
    }

    fn freeze(&self, weights: &Tensors) -> Result<Predictor> {
        Ok(Predictor::new(FrozenClasses::new(&self.roster, weights)?, &self.roster.pairs))
    }
}

/// `matrix`, with rows of zeros after it up to `rows` in all.
fn padded(matrix: &Tensor, rows: usize) -> candle_core::Result<Tensor> {
    matrix.pad_with_zeros(0, 0, rows - matrix.dim(0)?)
}
