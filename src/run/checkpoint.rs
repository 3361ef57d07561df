//! Saving and loading `last.safetensors`, and the two files that are copied out of it.

use std::collections::BTreeMap;

use candle_core::{DType, Device, Tensor};
use serde::{Deserialize, Serialize};

use super::container::{self, Contents};
use super::{BEST, Checkpoint, History, LAST, METRICS, Metrics, Run};
use crate::corpus::Split;
use crate::error::{Error, Result};
use crate::model::{self, Tensors};
use crate::optimizer::Optimizer;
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
        self.write_checkpoint(LAST, state.step, tensors)?;
        if !best_is_saved {
            self.save_best(&state.history, &state.best_weights)?;
        }
        self.save_metrics(&state.history)
    }

    pub(crate) fn save_best(&self, history: &History, weights: &Tensors) -> Result<()> {
        self.write_checkpoint(BEST, history.best().step, prefixed("", weights).collect())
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
        if !self
            .read_weights(Checkpoint::Best)
            .is_ok_and(|(step, _)| step == state.history.best().step)
        {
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
        // The first save may be under way, or have been killed, between its two checkpoints.
        if checkpoint == Checkpoint::Best
            && !self.path.join(BEST).exists()
            && let Ok(State { step: 0, weights, .. }) = self.read_state()
        {
            return Ok((0, weights));
        }
        let (step, mut contents) =
            self.read_checkpoint(if checkpoint == Checkpoint::Best { BEST } else { LAST })?;
        Ok((step, self.take_weights(&mut contents, "", <[usize]>::to_vec)?))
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
        rows[1..].iter().for_each(|row| _ = history.record(metrics(row)));

        let weights = self.take_weights(&mut contents, "", <[usize]>::to_vec)?;
        let optimizer = self.take_weights(&mut contents, OPTIMIZER_PREFIX, |shape| {
            Optimizer::state_shape(self.config.train.optimizer, shape)
        })?;
        let best_weights = if history.best().step == step {
            weights.clone()
        } else {
            self.take_weights(&mut contents, BEST_PREFIX, <[usize]>::to_vec)?
        };
        Ok(State { step, weights, optimizer, history, best_weights })
    }

    fn write_checkpoint(
        &self,
        file: &str,
        step: u64,
        tensors: BTreeMap<String, Tensor>,
    ) -> Result<()> {
        let tensors = tensors
            .into_iter()
            .map(|(name, tensor)| Ok((name, tensor.to_device(&Device::Cpu)?)))
            .collect::<Result<_>>()?;
        container::write(
            &self.path.join(file),
            &Header { file: file.to_owned(), run: self.record.identity.clone(), step },
            &tensors,
        )
    }

    fn read_checkpoint(&self, file: &str) -> Result<(u64, Contents)> {
        let path = self.path.join(file);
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

    /// One tensor for each of the model's, with the shape that `shape_for` gives for the model's.
    fn take_weights(
        &self,
        contents: &mut Contents,
        prefix: &str,
        shape_for: impl Fn(&[usize]) -> Vec<usize>,
    ) -> Result<Tensors> {
        let shapes =
            model::shapes(self.config.model, &self.dataset[Split::Train].pairs).into_iter();
        shapes
            .map(|(name, shape)| {
                Ok((
                    name,
                    contents.take(&format!("{prefix}{name}"), DType::F32, |found| {
                        found == shape_for(&shape)
                    })?,
                ))
            })
            .collect()
    }
}

fn prefixed(prefix: &str, tensors: &Tensors) -> impl Iterator<Item = (String, Tensor)> {
    tensors.iter().map(move |(name, tensor)| (format!("{prefix}{name}"), tensor.clone()))
}
