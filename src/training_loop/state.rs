//! Saving the state of a training loop, and resuming from it.

use std::path::Path;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::Xxh3;

use super::evaluate::Memo;
use super::history::{Checkpoint, History, Metrics};
use super::step::TrainingLoop;
use crate::error::{Error, Result};
use crate::model::Model;
use crate::model::weights::{self, Tensors, copied, get_tensors, put_tensors};
use crate::support::container::Container;
use crate::support::display::hex;

/// The prefixes of the tensors' names in a saved state.
const WEIGHTS: &str = "weights.";
const OPTIMIZER: &str = "optimizer.";
const BEST: &str = "best.";
pub(crate) const HISTORY: &str = "metrics";

/// All that training needs to resume exactly as if it had never stopped.
pub struct State {
    pub(crate) step: u64,
    pub(crate) weights: Tensors,
    /// The optimizer's running means. Empty before the first step, when they are all zero.
    pub(crate) optimizer: Tensors,
    pub(crate) history: History,
    pub(crate) best_weights: Tensors,
    /// A hash of the training and validation pairs. `None` in a run's folder, which checks its
    /// corpus separately.
    pairs_hash: Option<String>,
}

#[derive(Serialize, Deserialize)]
struct StateHeader {
    step: u64,
    weights: Vec<String>,
    pairs_hash: Option<String>,
}

impl State {
    /// Writes the state as one safetensors file. An existing file at `path` is replaced only once
    /// the new one is complete.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let weights = self.weights.keys().cloned().collect();
        let header = StateHeader { step: self.step, weights, pairs_hash: self.pairs_hash.clone() };
        let mut file = Container::new(path.as_ref(), header);
        self.put(&mut file, WEIGHTS)?;
        file.save()
    }

    /// Reads and verifies a file that [`Self::save`] wrote.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let file = Container::read(path.as_ref(), |_| true)?;
        let StateHeader { step, weights, pairs_hash } = file.body()?;
        Ok(Self { pairs_hash, ..Self::get(&file, WEIGHTS, step, &weights)? })
    }

    /// Adds its tensors to `file`, with `prefix` before the names of the present weights.
    pub(crate) fn put<'t>(&'t self, file: &mut Container<'t>, prefix: &str) -> Result<()> {
        put_tensors(file, prefix, &self.weights)?;
        put_tensors(file, OPTIMIZER, &self.optimizer)?;
        if self.history.best().step != self.step {
            put_tensors(file, BEST, &self.best_weights)?;
        }
        let row = |at: &Metrics| [at.step as f64, at.train_loss, at.validation_loss];
        file.put(HISTORY, &[3], Vec::from_iter(self.history.evaluations().iter().flat_map(row)));
        Ok(())
    }

    /// Reads what [`Self::put`] wrote. `step` and the weights' `names` come from the file's header.
    pub(crate) fn get(file: &Container, prefix: &str, step: u64, names: &[String]) -> Result<Self> {
        let history = Self::get_history(file)?;
        let weights = get_tensors(file, prefix, names)?;
        let optimizer =
            if step > 0 { get_tensors(file, OPTIMIZER, names)? } else { Tensors::new() };
        let is_best = history.best().step == step;
        let best_weights = if is_best { weights.clone() } else { get_tensors(file, BEST, names)? };
        Ok(Self { step, weights, optimizer, history, best_weights, pairs_hash: None })
    }

    /// Reads the tensor [`HISTORY`] alone.
    pub(crate) fn get_history(file: &Container) -> Result<History> {
        let metrics = |&[step, train_loss, validation_loss]: &[f64; 3]| Metrics {
            step: step as u64,
            train_loss,
            validation_loss,
        };
        let history = History::new(file.get(HISTORY, &[3])?.as_chunks().0.iter().map(metrics));
        history.ok_or_else(|| file.misfit(HISTORY))
    }
}

impl<M: Model + ?Sized> TrainingLoop<M> {
    /// A copy of the loop's state, which later steps do not change. It fails if training has
    /// diverged, so that ruined weights never replace a saved state.
    pub fn state(&self) -> Result<State> {
        let mut state = self.shared_state()?;
        state.weights = self.copy_of_weights()?;
        state.optimizer = copied(&state.optimizer)?;
        state.pairs_hash = Some(self.pairs_hash());
        Ok(state)
    }

    /// The loop's state without a copy. It shares the loop's tensors, so the next step changes it.
    pub(crate) fn shared_state(&self) -> Result<State> {
        if self.history.latest().step != self.steps_taken {
            self.evaluate()?;
        }
        let has_stepped = self.steps_taken > 0;
        Ok(State {
            step: self.steps_taken,
            weights: weights::tensors(&self.weights),
            optimizer: if has_stepped { self.optimizer.state().clone() } else { Tensors::new() },
            history: self.history.clone(),
            best_weights: self.best_weights.clone(),
            pairs_hash: None,
        })
    }

    /// Resumes from the `state` of a loop that had the same model, pairs and optimizer. It
    /// goes on with this loop's other settings, so it is exact if those are the same too.
    pub fn restore(&mut self, state: State) -> Result<()> {
        let refusal = |other| Err(Error::Changed(format!("this state is of {other}")));
        if state.pairs_hash.is_some_and(|hash| hash != self.pairs_hash()) {
            return refusal("other training or validation pairs");
        }
        if !weights::have_same_shapes(&state.weights, &weights::tensors(&self.weights)) {
            return refusal("a model whose weights have other names or shapes");
        }
        if state.step > 0 && !weights::have_same_shapes(&state.optimizer, self.optimizer.state()) {
            return refusal("another train.optimizer");
        }
        self.set_weights(&state.weights)?;
        self.optimizer.restore(&state.optimizer)?;
        self.steps_taken = state.step;
        self.history = state.history;
        self.best_weights = state.best_weights;
        Ok(())
    }

    fn pairs_hash(&self) -> String {
        let mut hasher = Xxh3::new();
        self.training_pairs.hash_into(&mut hasher);
        self.validation_pairs.hash_into(&mut hasher);
        hex(hasher.digest128())
    }

    pub(super) fn set_weights(&mut self, values: &Tensors) -> Result<()> {
        self.memo = Memo::default();
        Ok(weights::assign(&self.weights, values)?)
    }

    /// The step of `checkpoint`, and its weights, which later steps do not change.
    pub(crate) fn checkpoint(&self, checkpoint: Checkpoint) -> Result<(u64, Tensors)> {
        let best_step = self.history.best().step;
        if checkpoint == Checkpoint::Best && self.best()?.step == best_step {
            return Ok((best_step, self.best_weights.clone()));
        }
        Ok((self.steps_taken, self.copy_of_weights()?))
    }

    pub(super) fn copy_of_weights(&self) -> Result<Tensors> {
        Ok(copied(&weights::tensors(&self.weights))?)
    }
}
