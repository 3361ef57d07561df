//! The losses of the present weights, and whether they show that training has diverged.

use std::sync::{Arc, Mutex, OnceLock};

use super::history::{Checkpoint, Metrics, is_better};
use super::step::TrainingLoop;
use crate::config::BatchSize;
use crate::dataset::baseline::Baselines;
use crate::dataset::{Batch, PairCounts};
use crate::error::{Error, Result};
use crate::model::weights::{self, INPUT_FACTORS};
use crate::model::{Loss, Model, Predictor};

/// One checkpoint's loss on one split, beside the losses of the models that only count.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct SplitLoss {
    /// The step that the weights are from.
    pub step: u64,
    /// The mean of -ln p(target), in nats.
    pub loss: f64,
    /// exp(loss).
    pub perplexity: f64,
    /// The counted models' losses on the same pairs.
    pub baselines: Baselines,
}

/// Cached results for a built-in model's weights. Whatever changes the weights must reset this.
#[derive(Default)]
pub(super) struct Memo {
    predictor: OnceLock<Predictor>,
    next_batch_loss: OnceLock<f64>,
    /// The next batch's loss, ready for its backward pass, if that batch is one micro-batch.
    reusable_loss: Mutex<Option<Loss>>,
}

impl<M: Model + ?Sized> TrainingLoop<M> {
    /// The training and validation losses of the present weights. This records nothing in the
    /// history, and fails if training has diverged.
    pub fn evaluate(&self) -> Result<Metrics> {
        let has_validation = self.validation_pairs.total() > 0;
        let validation_loss =
            if has_validation { self.loss_on(&self.validation_pairs)? } else { f64::NAN };
        let train_loss = match self.config.batch_size {
            BatchSize::Full if self.config.steps > 0 && self.training_pairs.total() > 0 => {
                self.next_batch_loss()?
            }
            _ => self.loss_on(&self.training_pairs)?,
        };
        if self.has_blown_up(train_loss) || has_validation && !validation_loss.is_finite() {
            return Err(self.divergence(train_loss));
        }
        Ok(Metrics { step: self.steps_taken, train_loss, validation_loss })
    }

    /// The losses of the best checkpoint. Between evaluations, the present weights compete too.
    pub fn best(&self) -> Result<Metrics> {
        let best = self.history.best();
        if self.history.latest().step == self.steps_taken {
            return Ok(best);
        }
        match self.evaluate() {
            Ok(now) if is_better(now.validation_loss, best.validation_loss) => Ok(now),
            Ok(_) | Err(Error::Diverged { .. }) => Ok(best),
            Err(error) => Err(error),
        }
    }

    /// Scores `checkpoint` on `pairs`, such as a test split's. Training can go on afterwards.
    pub fn evaluate_on(
        &mut self,
        checkpoint: Checkpoint,
        pairs: &Arc<PairCounts>,
    ) -> Result<SplitLoss> {
        let (step, chosen) = self.checkpoint(checkpoint)?;
        let present = self.copy_of_weights()?;
        self.set_weights(&chosen)?;
        let loss = self.loss_on(pairs);
        self.set_weights(&present)?;
        let loss = loss?;
        let baselines = Baselines::new(&self.training_pairs, pairs);
        Ok(SplitLoss { step, loss, perplexity: loss.exp(), baselines })
    }

    /// The mean cross-entropy of `pairs`.
    fn loss_on(&self, pairs: &Arc<PairCounts>) -> Result<f64> {
        if pairs.total() == 0 || self.training_pairs.total() == 0 {
            return Err(Error::TooShort("a split has no pairs, and so no loss".into()));
        }
        let [scored, trained] = [pairs, &self.training_pairs].map(|pairs| pairs.vocab_size());
        if scored != trained {
            return Err(Error::Incomparable(format!(
                "these pairs have V = {scored}, and the training pairs have V = {trained}: count \
                 both with one tokenizer"
            )));
        }
        match self.predictor()? {
            Some(predictor) => Ok(predictor.loss(pairs)),
            None => Ok(self.forward_only(&Batch::new(pairs, pairs.counts()).into())?.0),
        }
    }

    /// The present weights, frozen. `None` for a caller's own model.
    pub(crate) fn predictor(&self) -> Result<Option<&Predictor>> {
        if let (Some(architecture), None) = (&self.architecture, self.memo.predictor.get()) {
            _ = self.memo.predictor.set(architecture.freeze(&weights::tensors(&self.weights))?);
        }
        Ok(self.memo.predictor.get())
    }

    /// The loss on the next step's batch. For a full batch, that is the training loss.
    pub(crate) fn next_batch_loss(&self) -> Result<f64> {
        if let Some(&value) = self.memo.next_batch_loss.get() {
            return Ok(value);
        }
        let (value, loss) = self.forward_only(&self.batches.at(self.steps_taken))?;
        // A caller holds the variables of their own model, and may change them between steps.
        if self.architecture.is_none() {
            return Ok(value);
        }
        *self.memo.reusable_loss.lock().expect("no holder panics") = loss;
        Ok(*self.memo.next_batch_loss.get_or_init(|| value))
    }

    /// Evaluating a full batch runs the same forward pass that the next step begins with. This
    /// hands the evaluation's loss to that step, which can then skip the pass.
    pub(super) fn reuse_evaluated_loss(&mut self) -> Option<Loss> {
        std::mem::take(&mut self.memo).reusable_loss.into_inner().expect("no holder panics")
    }

    /// The loss on `batch`. If the batch is one micro-batch, also the [`Loss`] for a backward pass.
    fn forward_only(&self, batch: &Arc<Batch>) -> Result<(f64, Option<Loss>)> {
        let micro_batches = self.model.micro_batches(batch);
        let is_whole = micro_batches.len() == 1;
        let mut value = 0.0;
        let mut whole = None;
        for inputs in micro_batches {
            let loss = self.model.forward(batch, inputs)?.cross_entropy(batch)?;
            value += loss.value;
            whole = is_whole.then_some(loss);
        }
        Ok((value, whole))
    }

    pub(super) fn fail_if_diverged(&self, batch_loss: f64) -> Result<()> {
        // A small batch can be unlucky, so the whole training split decides.
        if self.has_blown_up(batch_loss) { self.evaluate().map(drop) } else { Ok(()) }
    }

    /// Whether `loss` shows divergence. A healthy run can overshoot its first loss or ln V, but not
    /// threefold. The 3 nats on top leave room where V is tiny, and ln V near zero.
    fn has_blown_up(&self, loss: f64) -> bool {
        let uniform = (self.training_pairs.vocab_size() as f64).ln();
        let limit = 3.0 * uniform.max(self.first_loss()) + 3.0;
        !loss.is_finite() || self.steps_taken > 0 && loss.abs() > limit
    }

    fn first_loss(&self) -> f64 {
        self.history.evaluations()[0].train_loss
    }

    fn divergence(&self, loss: f64) -> Error {
        let config = &self.config;
        let mut rates = format!("train.learning_rate well below {:?}", config.learning_rate);
        if self.architecture.is_some() && self.weights.contains_key(INPUT_FACTORS) {
            let rate = config.factor_learning_rate;
            rates += &format!(", or train.factor_learning_rate well below {rate:?}");
        }
        Error::Diverged { step: self.steps_taken, loss, start: self.first_loss(), rates }
    }
}
