//! Saving and loading `last.safetensors`, and the two files that are copied out of it.

use std::collections::BTreeMap;

use candle_core::{DType, Device, Tensor};
use serde::{Deserialize, Serialize};

use super::container::{self, Contents};
use super::{Checkpoint, History, Metrics, Run};
use crate::corpus::Split;
use crate::error::{Error, Result};
use crate::model::{self, Tensors};
use crate::optimizer::Optimizer;
use crate::run_files::{BEST, LAST, METRICS};
use crate::write;

const OPTIMIZER_PREFIX: &str = "optimizer.";
const BEST_PREFIX: &str = "best.";
const HISTORY: &str = "metrics";

/// All that training needs to go on exactly as if it had never stopped.
pub(crate) struct State {
    pub step: u64,
    pub weights: Tensors,
    pub optimizer: Tensors,
    pub history: History,
    pub best_weights: Tensors,
}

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
    pub(crate) fn save(&self, state: &State, best_is_saved: bool) -> Result<()> {
        let rows =
            state.history.evaluations().iter().flat_map(|metrics| {
                [metrics.step as f64, metrics.train_loss, metrics.validation_loss]
            });
        let history = Tensor::from_iter(rows, &Device::Cpu)?.reshape(((), 3))?;
        let mut tensors = BTreeMap::from([(HISTORY.to_owned(), history)]);
        tensors.extend(
            prefixed("", &state.weights).chain(prefixed(OPTIMIZER_PREFIX, &state.optimizer)),
        );
        if state.history.best().step != state.step {
            tensors.extend(prefixed(BEST_PREFIX, &state.best_weights));
        }
        self.write_checkpoint(LAST, state.step, &state.history, tensors)?;
        if !best_is_saved {
            self.save_best(&state.history, &state.best_weights)?;
        }
        self.save_metrics(&state.history)
    }

    pub(crate) fn save_best(&self, history: &History, weights: &Tensors) -> Result<()> {
        self.write_checkpoint(BEST, history.best().step, history, prefixed("", weights).collect())
    }

    pub(crate) fn save_metrics(&self, history: &History) -> Result<()> {
        write::replace(&self.path.join(METRICS), |file| {
            file.write_all(history.to_jsonl().as_bytes())
        })
    }

    /// Brings the copies into line with `state`, as after a kill in the middle of a save. Returns
    /// the names of those that it had to write again.
    pub(crate) fn restore_copies(&self, state: &State) -> Result<Vec<&'static str>> {
        let mut restored = Vec::new();
        if !self.read_weights_from(BEST).is_ok_and(|(step, _)| step == state.history.best().step) {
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

    pub(crate) fn read_state(&self) -> Result<State> {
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
        let optimizer = self.take_tensors(&mut contents, OPTIMIZER_PREFIX)?;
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
        let tensors = tensors
            .into_iter()
            .map(|(name, tensor)| Ok((name, tensor.to_device(&Device::Cpu)?)))
            .collect::<Result<_>>()?;
        container::write(
            &self.path.join(file),
            &Header {
                file: file.to_owned(),
                run: self.record.identity.clone(),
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
            (header, _) if header.run != self.record.identity => {
                Err(Error::damaged(&path, "belongs to another run than counts.safetensors does"))
            }
            (header, _) if header.file != file => {
                Err(Error::damaged(&path, format!("is a renamed {}", header.file)))
            }
            (header, contents) => Ok((header.step, contents)),
        }
    }

    /// One tensor for each of the model's, under its name with `prefix`.
    fn take_tensors(&self, contents: &mut Contents, prefix: &str) -> Result<Tensors> {
        let mut tensors = Tensors::new();
        for (name, mut shape) in model::shapes(self.config.model, &self.dataset[Split::Train].pairs)
        {
            if prefix == OPTIMIZER_PREFIX {
                shape = Optimizer::state_shape(self.config.train.optimizer, &shape);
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
