//! Saving and loading `last.safetensors`, and the two files that are copied out of it.

use std::collections::BTreeMap;

use candle_core::{DType, Device, Tensor};
use serde::{Deserialize, Serialize};

use super::Run;
use super::container::{self, Contents};
use crate::error::{Error, Result};
use crate::model::{Parameter, Tensors};
use crate::optimizer::Optimizer;
use crate::run_files::{BEST, LAST, METRICS};
use crate::train::{Checkpoint, History, Metrics, State};
use crate::write;

const OPTIMIZER_PREFIX: &str = "optimizer.";
const BEST_PREFIX: &str = "best.";
const HISTORY: &str = "metrics";

#[derive(Serialize, Deserialize)]
struct Header {
    /// The name that the file was written under.
    file: String,
    /// The identity of the run that wrote it.
    run: String,
    step: u64,
    /// The best step when it was written.
    best_step: u64,
}

impl Run {
    /// Saves `state`. `best_is_saved` skips `best.safetensors`, which has not changed.
    pub(super) fn save(&self, state: &State, best_is_saved: bool) -> Result<()> {
        let rows =
            state.history.evaluations().iter().flat_map(|metrics| {
                [metrics.step as f64, metrics.train_loss, metrics.validation_loss]
            });
        let history = Tensor::from_iter(rows, &Device::Cpu)?.reshape(((), 3))?;
        let mut tensors = BTreeMap::from([(HISTORY.to_owned(), history)]);
        tensors.extend(prefixed("", &state.weights));
        // Before the first step, the optimizer's state is all zeros.
        tensors.extend(prefixed(OPTIMIZER_PREFIX, &state.optimizer).filter(|_| state.step > 0));
        if state.history.best().step != state.step {
            tensors.extend(prefixed(BEST_PREFIX, &state.best_weights));
        }
        self.write_checkpoint(LAST, state.step, &state.history, tensors)?;
        if !best_is_saved {
            self.save_best(&state.history, &state.best_weights)?;
        }
        self.save_metrics(&state.history)
    }

    fn save_best(&self, history: &History, weights: &Tensors) -> Result<()> {
        self.write_checkpoint(BEST, history.best().step, history, prefixed("", weights).collect())
    }

    fn save_metrics(&self, history: &History) -> Result<()> {
        write::replace(&self.path.join(METRICS), |file| {
            file.write_all(history.to_jsonl().as_bytes())
        })
    }

    /// Brings the copies into line with `state`, as after a kill in the middle of a save. Returns
    /// the names of those that it had to write again.
    pub(super) fn restore_copies(
        &self,
        state: &State,
        saved_best_step: Option<u64>,
    ) -> Result<Vec<&'static str>> {
        let mut restored = Vec::new();
        if saved_best_step != Some(state.history.best().step) {
            self.save_best(&state.history, &state.best_weights)?;
            restored.push(BEST);
        }
        if !std::fs::read(self.path.join(METRICS))
            .is_ok_and(|saved| saved == state.history.to_jsonl().as_bytes())
        {
            self.save_metrics(&state.history)?;
            restored.push(METRICS);
        }
        Ok(restored)
    }

    /// The step of `best.safetensors`, if that file is sound.
    pub(super) fn saved_best_step(&self) -> Option<u64> {
        Some(self.read_checkpoint(BEST).ok()?.0)
    }

    /// Whether the last checkpoint is at a step that training does not evaluate.
    pub(super) fn is_between_evaluations(&self) -> bool {
        let config = &self.config().train;
        container::peek::<Header>(&self.path.join(LAST)).is_some_and(|last| {
            last.step < config.steps && !last.step.is_multiple_of(config.eval_every)
        })
    }

    pub(super) fn read_weights(&self, checkpoint: Checkpoint) -> Result<(u64, Tensors)> {
        if checkpoint == Checkpoint::Last {
            return self.read_weights_from(LAST);
        }
        // A save may be under way, or have been killed, between its two checkpoints.
        let saved = self.read_weights_from(BEST);
        let is_behind =
            container::peek::<Header>(&self.path.join(LAST)).is_some_and(|last| match &saved {
                Ok((step, _)) => *step < last.best_step,
                Err(_) => last.step == 0 && !self.path.join(BEST).exists(),
            });
        if !is_behind {
            return saved;
        }
        let state = self.read_state()?;
        Ok((state.history.best().step, state.best_weights))
    }

    fn read_weights_from(&self, file: &str) -> Result<(u64, Tensors)> {
        let (step, mut contents) = self.read_checkpoint(file)?;
        Ok((step, self.take_tensors(&mut contents, "")?))
    }

    pub(super) fn read_state(&self) -> Result<State> {
        let (step, mut contents) = self.read_checkpoint(LAST)?;
        let rows = contents
            .take(HISTORY, DType::F64, |shape| matches!(shape, [(1..), 3]))?
            .to_vec2::<f64>()?;
        let metrics = |row: &Vec<f64>| Metrics {
            step: row[0] as u64,
            train_loss: row[1],
            validation_loss: row[2],
        };
        let mut history = History::new(metrics(&rows[0]));
        for row in &rows[1..] {
            history.record(metrics(row));
        }

        let weights = self.take_tensors(&mut contents, "")?;
        let optimizer = match step {
            0 => Tensors::new(),
            _ => self.take_tensors(&mut contents, OPTIMIZER_PREFIX)?,
        };
        let best_weights = if history.best().step == step {
            weights.clone()
        } else {
            self.take_tensors(&mut contents, BEST_PREFIX)?
        };
        Ok(State { step, weights, optimizer, history, best_weights })
    }

    fn write_checkpoint(
        &self,
        file: &str,
        step: u64,
        history: &History,
        tensors: BTreeMap<String, Tensor>,
    ) -> Result<()> {
        container::write(
            &self.path.join(file),
            &Header {
                file: file.to_owned(),
                run: self.record.identity().to_owned(),
                step,
                best_step: history.best().step,
            },
            &tensors,
        )
    }

    fn read_checkpoint(&self, file: &str) -> Result<(u64, Contents)> {
        let path = self.path.join(file);
        if !path.exists() {
            return Err(Error::damaged(&path, "is missing"));
        }
        match container::read::<Header>(&path)? {
            (header, ..) if header.run != self.record.identity() => {
                Err(Error::damaged(&path, "belongs to another run than counts.safetensors does"))
            }
            (header, ..) if header.file != file => {
                Err(Error::damaged(&path, format!("is a renamed {}", header.file)))
            }
            (header, _, contents) => Ok((header.step, contents)),
        }
    }

    /// One tensor for each of the model's, under its name with `prefix`.
    fn take_tensors(&self, contents: &mut Contents, prefix: &str) -> Result<Tensors> {
        let mut tensors = Tensors::new();
        for Parameter { name, mut shape, .. } in self.model().parameters().iter().cloned() {
            if prefix == OPTIMIZER_PREFIX {
                shape = Optimizer::state_shape(self.config().train.optimizer, &shape);
            }
            tensors.insert(
                name,
                contents.take(&format!("{prefix}{name}"), DType::F32, |found| found == shape)?,
            );
        }
        Ok(tensors)
    }
}

fn prefixed(prefix: &str, tensors: &Tensors) -> impl Iterator<Item = (String, Tensor)> {
    tensors.iter().map(move |(name, tensor)| (format!("{prefix}{name}"), tensor.clone()))
}
