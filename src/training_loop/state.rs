//! Taking a loop's state out, and putting it back.

use super::evaluate::Memo;
use super::history::{Checkpoint, History};
use super::step::TrainingLoop;
use crate::error::{Error, Result};
use crate::model::Model;
use crate::model::weights::{self, Tensors, copied};

/// All that training needs to go on exactly as if it had never stopped.
pub struct State {
    pub(crate) step: u64,
    pub(crate) weights: Tensors,
    /// Empty before the first step, when it is all zeros.
    pub(crate) optimizer: Tensors,
    pub(crate) history: History,
    pub(crate) best_weights: Tensors,
}

impl<M: Model + ?Sized> TrainingLoop<M> {
    /// A copy of its state, which later steps leave alone.
    pub fn state(&self) -> Result<State> {
        let shared = self.shared_state();
        let weights = copied(&shared.weights)?;
        Ok(State { weights, optimizer: copied(&shared.optimizer)?, ..shared })
    }

    /// Its state, in tensors that the next step changes.
    pub(crate) fn shared_state(&self) -> State {
        let has_stepped = self.steps_taken > 0;
        State {
            step: self.steps_taken,
            weights: weights::tensors(&self.weights),
            optimizer: if has_stepped { self.optimizer.state().clone() } else { Tensors::new() },
            history: self.history.clone(),
            best_weights: self.best_weights.clone(),
        }
    }

    /// Goes on from the `state` of a loop that had the same model, pairs and optimizer.
    pub fn restore(&mut self, state: State) -> Result<()> {
        let present = weights::tensors(&self.weights);
        let fits_model = weights::have_same_shapes(&state.weights, &present);
        let fits_optimizer =
            state.step == 0 || weights::have_same_shapes(&state.optimizer, self.optimizer.state());
        if !fits_model || !fits_optimizer {
            let problem = "this state is of another model, corpus or optimizer";
            return Err(Error::Changed(problem.into()));
        }
        self.set_weights(&state.weights)?;
        self.optimizer.restore(&state.optimizer)?;
        self.steps_taken = state.step;
        self.history = state.history;
        self.best_weights = state.best_weights;
        Ok(())
    }

    fn set_weights(&mut self, values: &Tensors) -> Result<()> {
        self.memo = Memo::default();
        for (name, weight) in &self.weights {
            weight.set(&values[name].to_device(weight.device())?)?;
        }
        Ok(())
    }

    /// The step of `checkpoint`, and its weights, which later steps leave alone.
    pub(crate) fn checkpoint(&self, checkpoint: Checkpoint) -> Result<(u64, Tensors)> {
        let step = match checkpoint {
            Checkpoint::Best => self.best()?.step,
            Checkpoint::Last => self.steps_taken,
        };
        if step == self.history.best().step {
            return Ok((step, self.best_weights.clone()));
        }
        Ok((step, copied(&weights::tensors(&self.weights))?))
    }
}
