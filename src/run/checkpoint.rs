//! Saving and loading `last.safetensors`, and the two files that are copied out of it.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::migrate;
use crate::error::{Error, Result};
use crate::model::weights::{Tensors, get_tensors, put_tensors};
use crate::run::snapshots::{Frame, Snapshots};
use crate::setup::Setup;
use crate::support::container::Container;
use crate::support::parallel;
use crate::support::run_files::{BEST, LAST, METRICS};
use crate::support::write::{self, Staged};
use crate::training_loop::{HISTORY, History, State};

#[derive(Serialize, Deserialize)]
pub(crate) struct CheckpointHeader {
    /// The name that the file was written under.
    file: String,
    /// The identity of the run that wrote it.
    run: String,
    pub step: u64,
    /// The best step when it was written.
    best_step: u64,
    /// In `last.safetensors`, the later step at which training diverged, if it did.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub diverged_at: Option<u64>,
}

impl CheckpointHeader {
    /// The header of `last.safetensors` in `folder`, unchecked.
    pub fn peek_last(folder: &Path) -> Option<Self> {
        Container::peek(&folder.join(LAST))?.body().ok()
    }
}

/// The checkpoints of one run.
pub(crate) struct Checkpoints<'a> {
    pub folder: &'a Path,
    pub identity: &'a str,
    pub setup: &'a Setup,
}

impl Checkpoints<'_> {
    /// Saves `state`. With `best_is_saved`, `best.safetensors` is up to date and is skipped.
    pub fn save(&self, state: &State, snapshots: &Snapshots, best_is_saved: bool) -> Result<()> {
        let best_step = state.history.best().step;
        // The two files reach the disk together, and then get their names in order.
        let (last, best) = parallel::join(
            || self.stage_last(state, snapshots, None),
            || (!best_is_saved).then(|| self.stage_best(best_step, &state.best_weights)),
        );
        last?.commit()?;
        best.map_or(Ok(()), |best| best?.commit())?;
        self.save_metrics(&state.history)
    }

    /// Writes `state`, to be `last.safetensors`.
    pub fn stage_last(
        &self,
        state: &State,
        snapshots: &Snapshots,
        diverged_at: Option<u64>,
    ) -> Result<Staged> {
        let header = self.header(LAST, state.step, state.history.best().step);
        let header = CheckpointHeader { diverged_at, ..header };
        let mut last = Container::new(&self.folder.join(LAST), header);
        state.put(&mut last, "")?;
        let Snapshots { cells, frames } = snapshots;
        if !frames.is_empty() {
            let steps = frames.iter().flat_map(|frame| [frame.step as f64, frame.loss]);
            let values = frames.iter().flat_map(|frame| frame.values.iter().copied());
            last.put("snapshots.cells", &[2], cells.as_flattened());
            last.put("snapshots.steps", &[2], Vec::from_iter(steps));
            last.put("snapshots.values", &[cells.len()], Vec::from_iter(values));
        }
        last.stage()
    }

    /// Writes `weights`, which are those of `best_step`, to be `best.safetensors`.
    pub fn stage_best(&self, best_step: u64, weights: &Tensors) -> Result<Staged> {
        let header = self.header(BEST, best_step, best_step);
        let mut best = Container::new(&self.folder.join(BEST), header);
        put_tensors(&mut best, "", weights)?;
        best.stage()
    }

    pub fn save_metrics(&self, history: &History) -> Result<()> {
        write::replace(&self.folder.join(METRICS), |file| {
            file.write_all(history.to_jsonl().as_bytes())
        })
    }

    fn header(&self, file: &str, step: u64, best_step: u64) -> CheckpointHeader {
        let run = self.identity.into();
        CheckpointHeader { file: file.into(), run, step, best_step, diverged_at: None }
    }

    /// Rewrites `best.safetensors` and `metrics.jsonl` if they disagree with `state`, as they can
    /// after a kill in the middle of a save. Returns the files that it rewrote.
    pub fn restore_copies(
        &self,
        state: &State,
        saved_best_step: Option<u64>,
    ) -> Result<Vec<PathBuf>> {
        let mut restored = Vec::new();
        if saved_best_step != Some(state.history.best().step) {
            self.stage_best(state.history.best().step, &state.best_weights)?.commit()?;
            restored.push(self.folder.join(BEST));
        }
        // Compared as text, because a validation loss of NaN is not equal to itself.
        let is_current = |saved: History| saved.to_jsonl() == state.history.to_jsonl();
        if !self.read_metrics().is_ok_and(|saved| saved.is_some_and(is_current)) {
            self.save_metrics(&state.history)?;
            restored.push(self.folder.join(METRICS));
        }
        Ok(restored)
    }

    /// The step of `best.safetensors`, if that file is sound.
    pub fn saved_best_step(&self) -> Option<u64> {
        self.read(BEST, |_| false).ok().map(|(step, _)| step)
    }

    /// Fails if a checkpoint or `metrics.jsonl` is damaged. Any of them may be missing, or behind
    /// the others, because a run may be shipped in part or killed in the middle of a save.
    pub fn verify(&self) -> Result<()> {
        let has_best = self.folder.join(BEST).exists();
        let (best, history) = parallel::join(
            || has_best.then(|| self.read(BEST, |_| false).map(drop)).transpose(),
            || self.read_history(),
        );
        let history = history?;
        best?;
        // `metrics.jsonl` has no checksum, so it is checked against its original.
        let Some((copy, original)) = self.read_metrics()?.zip(history) else { return Ok(()) };
        let [copy, original] = [copy, original].map(|history| history.to_jsonl());
        if copy.starts_with(&original) || original.starts_with(&copy) {
            return Ok(());
        }
        Err(Error::damaged(&self.folder.join(METRICS), format!("disagrees with {LAST}")))
    }

    /// The history in `last.safetensors`, if there is such a file.
    pub fn read_history(&self) -> Result<Option<History>> {
        let read = || State::get_history(&self.read(LAST, |name| name == HISTORY)?.1);
        self.has_last().then(read).transpose()
    }

    /// The history in `metrics.jsonl`, if there is such a file.
    pub fn read_metrics(&self) -> Result<Option<History>> {
        let path = self.folder.join(METRICS);
        let bytes = match std::fs::read(&path) {
            Err(cause) if cause.kind() == ErrorKind::NotFound => return Ok(None),
            read => read.map_err(Error::io("read", &path))?,
        };
        let lines = serde_json::Deserializer::from_slice(&bytes).into_iter();
        let history = lines.collect::<Result<Vec<_>, _>>().ok().and_then(History::new);
        history.map(Some).ok_or_else(|| Error::damaged(&path, "is cut off or damaged"))
    }

    /// A model may be shipped without `last.safetensors`.
    pub fn has_last(&self) -> bool {
        self.folder.join(LAST).exists()
    }

    /// The step and the weights of the best evaluation.
    pub fn read_best(&self) -> Result<(u64, Tensors)> {
        // `best.safetensors` is written second, so it is out of date while a save is under way, or
        // if a save was killed. Then the best weights come from `last.safetensors`.
        let saved = self.read_weights(BEST);
        let is_behind = CheckpointHeader::peek_last(self.folder).is_some_and(|last| match &saved {
            Ok((step, _)) => *step < last.best_step,
            Err(_) => last.step == 0 && !self.folder.join(BEST).exists(),
        });
        if !is_behind {
            return saved;
        }
        let (state, _) = self.read_last()?;
        Ok((state.history.best().step, state.best_weights))
    }

    pub fn read_weights(&self, file: &str) -> Result<(u64, Tensors)> {
        let names = self.weight_names();
        let (step, container) = self.read(file, |name| names.iter().any(|own| own == name))?;
        let weights = get_tensors(&container, "", &names)?;
        self.check_shapes(&container, &weights)?;
        Ok((step, weights))
    }

    pub fn read_last(&self) -> Result<(State, Snapshots)> {
        let (step, last) = self.read(LAST, |_| true)?;
        let state = State::get(&last, "", step, &self.weight_names())?;
        self.check_shapes(&last, &state.best_weights)?;
        Ok((state, get_snapshots(&last)?))
    }

    /// The snapshots in `last.safetensors`. A run without that file has none.
    pub fn read_snapshots(&self) -> Result<Snapshots> {
        if !self.has_last() {
            return Ok(Snapshots::default());
        }
        get_snapshots(&self.read(LAST, |name| name.starts_with("snapshots."))?.1)
    }

    fn weight_names(&self) -> Vec<String> {
        self.setup.architecture().parameters().into_iter().map(|parameter| parameter.name).collect()
    }

    fn check_shapes(&self, file: &Container, weights: &Tensors) -> Result<()> {
        let parameters = self.setup.architecture().parameters();
        let misfit = parameters.iter().find(|wanted| weights[&wanted.name].dims() != wanted.shape);
        misfit.map_or(Ok(()), |parameter| Err(file.misfit(&parameter.name)))
    }

    /// Verifies `file`, and checks that it is this run's. Gives its step and its `wanted` tensors.
    fn read(&self, file: &str, wanted: impl Fn(&str) -> bool) -> Result<(u64, Container<'static>)> {
        let path = self.folder.join(file);
        if !path.exists() {
            let effect = if file == LAST {
                ", and only the best checkpoint can be used without it"
            } else {
                ""
            };
            return Err(Error::damaged(&path, format!("is missing{effect}")));
        }
        let mut container = Container::read(&path, wanted)?;
        migrate::checkpoint(&mut container, &self.setup.config);
        match container.body()? {
            CheckpointHeader { run, .. } if run != self.identity => {
                Err(Error::damaged(&path, "belongs to another run than counts.safetensors does"))
            }
            CheckpointHeader { file: own, .. } if own != file => {
                Err(Error::damaged(&path, format!("is a renamed {own}")))
            }
            CheckpointHeader { step, .. } => Ok((step, container)),
        }
    }
}

fn get_snapshots(last: &Container) -> Result<Snapshots> {
    // An older format has none, nor has a run of 0 steps.
    if !last.has("snapshots.cells") {
        return Ok(Snapshots::default());
    }
    let cells: Arc<[_]> = last.get("snapshots.cells", &[2])?.as_chunks().0.into();
    let steps = last.get::<f64>("snapshots.steps", &[2])?;
    let values = last.get("snapshots.values", &[cells.len()])?;
    let frame = |(&[step, loss], values): (&[f64; 2], &[f32])| Frame {
        step: step as u64,
        loss,
        values: values.into(),
    };
    Ok(Snapshots {
        frames: steps.as_chunks().0.iter().zip(values.chunks(cells.len())).map(frame).collect(),
        cells,
    })
}
