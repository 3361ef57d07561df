//! The default model, in ordinary candle operations.
//!
//! A token picks a class, the class picks the next token (Saul and Pereira, 1997), and `s` corrects
//! the pairs that training saw:
//!
//! ```text
//! logit(j | i) = b[j] + s[i, j] + ln sum over k of exp(e[i, k] + u[j, k])
//! e = E + x P,   u = U + x Q
//! ```
//!
//! x is the sum of the embeddings of a token's row: see [`RowMap`]. Without classes, e and u are one
//! zero. `mixture.rs` explains why the softmax need not visit V x V pairs.

use std::sync::Arc;

use candle_core::{DType, Result, Tensor};

use super::kernels::sparse::SparseKernel;
use super::loss::{Gradients, Model};
use super::mixture::{LOWEST_FACTOR, LOWEST_TOKEN, Mixture, WIDEST_PAIR_WEIGHT, WIDTH};
use super::predictor::Predictor;
use super::rows::RowMap;
use super::weights::*;
use crate::config::{Config, OptimizerKind};
use crate::dataset::{Batch, PairCounts};

/// Autograd keeps several temporaries of pairs x classes, so pairs come in tiles of this many.
pub(super) const TILE_PAIRS: usize = 1 << 18;

pub(super) struct SparseModel {
    pub config: Config,
    pub pairs: Arc<PairCounts>,
    pub rows: Arc<RowMap>,
    /// Made at the first step, because a model that is only frozen has no use for it.
    pub kernel: Option<SparseKernel>,
}

pub(super) fn bias_and_pair_weights(config: &Config, pairs: &PairCounts) -> [Parameter; 2] {
    let train = &config.train;
    let (bias_share, pair_share) = match train.optimizer {
        // The biases start near their goal, so they need only small steps.
        OptimizerKind::Newton => (0.1, 1.0),
        // Pair weights move slowly, so that the classes get to explain a pair first.
        _ if config.model.classes > 0 => (1.0, 0.4),
        _ => (1.0, 1.0),
    };
    let bias = Parameter::new(
        BIAS,
        &[pairs.vocab_size()],
        bias_share * train.learning_rate,
        train.bias_penalty,
    );
    let pair_weights = Parameter::new(
        PAIR_WEIGHTS,
        &[pairs.distinct()],
        pair_share * train.learning_rate,
        train.pair_penalty,
    );
    [
        bias,
        Parameter { discount: train.discount, smoothing: train.discount_smoothing, ..pair_weights },
    ]
}

impl Model for SparseModel {
    fn parameters(&self) -> Vec<Parameter> {
        let train = &self.config.train;
        let classes = self.config.model.classes;
        let mut parameters = bias_and_pair_weights(&self.config, &self.pairs).to_vec();
        if classes == 0 {
            return parameters;
        }
        // Weights that many tokens share move slowly, and are held tightly. These are shares of the
        // factors' rate, and multiples of their penalty.
        let (embedding_rate, projection_rate) = match train.optimizer {
            OptimizerKind::Newton => (0.08, 0.12),
            _ => (0.1, 0.075),
        };
        let embedding_penalty = 6.3;
        let projection_penalty = train.projection_penalty_scale;
        let factor =
            |name, shape: [usize; 2], standard_deviation, rate: f64, penalty: f64| Parameter {
                standard_deviation,
                ..Parameter::new(
                    name,
                    &shape,
                    rate * train.factor_learning_rate,
                    penalty * train.factor_penalty,
                )
            };
        // With x and U at zero the first loss is ln V, and the noise in E and Q lets the classes differ.
        parameters.extend([
            factor(INPUT_FACTORS, [self.rows.with_factors(), classes], 1.35, 1.0, 1.0),
            factor(TARGET_FACTORS, [self.rows.with_factors(), classes], 0.0, 1.0, 1.0),
            factor(
                EMBEDDINGS,
                [self.rows.embeddings(), WIDTH],
                0.0,
                embedding_rate,
                embedding_penalty,
            ),
            factor(INPUT_PROJECTION, [WIDTH, classes], 0.0, projection_rate, projection_penalty),
            factor(TARGET_PROJECTION, [WIDTH, classes], 0.2, projection_rate, projection_penalty),
        ]);
        parameters
    }

    fn gradients(&mut self, weights: &Variables, batch: &Arc<Batch>) -> Result<Gradients> {
        if !self.config.train.uses_kernels() {
            return self.plain_gradients(weights, batch);
        }
        let kernel = match &mut self.kernel {
            Some(kernel) => kernel,
            none => none.insert(SparseKernel::new(
                &self.pairs,
                &self.rows,
                self.rows.unseen_shares(&self.pairs, self.config.train.unseen_weight),
            )?),
        };
        let (loss, tensors) = kernel.gradients(&tensors(weights), batch)?;
        Ok(Gradients { loss, tensors })
    }

    fn freeze(&self, weights: &Tensors) -> Result<Predictor> {
        let mixture = Mixture::new(&self.rows, weights)?;
        Ok(Predictor::of_mixture(&self.pairs, to_vec(&weights[PAIR_WEIGHTS])?, mixture))
    }
}

impl SparseModel {
    /// The `[rows, classes]` factors: e or u, from their own part and their projection.
    fn factors(&self, weights: &Variables, own: &str, projection: &str) -> Result<Tensor> {
        let device = weights[BIAS].device();
        let Some(embeddings) = weights.get(EMBEDDINGS) else {
            return Tensor::zeros((1, 1), DType::F64, device);
        };
        let picks = Tensor::new(self.rows.embeddings_of.as_flattened(), device)?;
        let picked = embeddings.pad_with_zeros(0, 0, 1)?.index_select(&picks, 0)?;
        let x = picked.reshape((self.rows.len(), (), WIDTH))?.sum(1)?;
        let own = weights[own].pad_with_zeros(0, 0, self.rows.len() - self.rows.with_factors())?;
        (own + x.matmul(&weights[projection])?)?.to_dtype(DType::F64)
    }

    /// In f64, because taking the seen pairs out of a row's sum can cancel nearly all of it.
    fn plain_gradients(&self, weights: &Variables, batch: &Batch) -> Result<Gradients> {
        let device = weights[BIAS].device();
        let row_of = Tensor::new(&*self.rows.row_of, device)?;
        let (a, _) = exp_below_highest(
            &self.factors(weights, INPUT_FACTORS, INPUT_PROJECTION)?,
            LOWEST_FACTOR,
        )?;
        let (b, highest_u) = exp_below_highest(
            &self.factors(weights, TARGET_FACTORS, TARGET_PROJECTION)?,
            LOWEST_FACTOR,
        )?;
        let offsets = (weights[BIAS].to_dtype(DType::F64)?
            + highest_u.squeeze(1)?.index_select(&row_of, 0)?)?;
        let (token_weights, _) = exp_below_highest(&offsets, LOWEST_TOKEN)?;
        let row_masses = Tensor::zeros(self.rows.len(), DType::F64, device)?.index_add(
            &row_of,
            &token_weights,
            0,
        )?;
        let class_sums = b.broadcast_mul(&row_masses.unsqueeze(1)?)?.sum(0)?;
        let background_sums = a.broadcast_mul(&class_sums)?.sum(1)?.index_select(&row_of, 0)?;
        let unseen_shares = Tensor::new(
            self.rows.unseen_shares(&self.pairs, self.config.train.unseen_weight),
            device,
        )?
        .to_dtype(DType::F64)?;

        let mut gradients = Gradients::default();
        for inputs in self.pairs.row_ranges(0..self.pairs.vocab_size(), TILE_PAIRS) {
            let seen = self.pairs.rows(inputs.clone());
            if seen.is_empty() {
                continue;
            }
            let pair_inputs = Tensor::from_iter(self.pairs.inputs_in_rows(inputs.clone()), device)?;
            let targets = Tensor::new(&self.pairs.targets()[seen.clone()], device)?;
            let of_tokens = |factors: &Tensor, tokens: &Tensor| {
                factors.index_select(&row_of.index_select(tokens, 0)?, 0)
            };
            let products = (of_tokens(&a, &pair_inputs)? * of_tokens(&b, &targets)?)?.sum(1)?;
            let backgrounds = (products * token_weights.index_select(&targets, 0)?)?;
            let pair_weights =
                weights[PAIR_WEIGHTS].narrow(0, seen.start, seen.len())?.to_dtype(DType::F64)?;
            let exp_logits = (held(&pair_weights, -WIDEST_PAIR_WEIGHT, WIDEST_PAIR_WEIGHT)?
                .exp()?
                * &backgrounds)?;

            let normalizers =
                background_sums.index_add(&pair_inputs, &(&exp_logits - backgrounds)?, 0)?;
            let log_probabilities =
                (exp_logits / normalizers.index_select(&pair_inputs, 0)?)?.log()?;
            let shares = Tensor::new(&batch.shares[seen], device)?.to_dtype(DType::F64)?;
            let mut objective = (log_probabilities * shares)?.sum_all()?.neg()?;
            gradients.loss += objective.to_scalar::<f64>()?;
            if unseen_shares.elem_count() > 0 {
                let unseen = a.sum(1)?.broadcast_mul(&row_masses.get(self.rows.unseen_row())?)?;
                let log_probabilities = (unseen.index_select(&row_of, 0)? / normalizers)?.log()?;
                let terms =
                    (log_probabilities * &unseen_shares)?.narrow(0, inputs.start, inputs.len())?;
                objective = (objective - terms.sum_all()?)?;
            }
            gradients.backward(&objective, weights)?;
        }
        Ok(gradients)
    }
}

/// exp of each value less the highest along the last dimension, and those highest.
fn exp_below_highest(values: &Tensor, lowest: f32) -> Result<(Tensor, Tensor)> {
    let highest = values.max_keepdim(values.rank() - 1)?.detach();
    Ok((held(&values.broadcast_sub(&highest)?, lowest, 0.0)?.exp()?, highest))
}

/// `values` within bounds. The gradient passes as if there were none, so a weight can come back.
fn held(values: &Tensor, lowest: f32, highest: f32) -> Result<Tensor> {
    values + (values.clamp(lowest, highest)? - values)?.detach()
}
