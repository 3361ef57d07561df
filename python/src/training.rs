//! Where a model comes from: a corpus, or a run's folder.

use std::ops::ControlFlow;
use std::path::PathBuf;

use bigram::train::{Event, Options, train_on};
use bigram::{Checkpoint, Result, Run, Settings, Source, Split, Trainer};
use numpy::PyReadonlyArray1;
use pyo3::prelude::*;

use crate::model::{Model, named_split};
use crate::watch::{Watch, own_pool, shared_pool, watched};

/// The library's `Source`.
#[pyclass(frozen, module = "bigram._native")]
pub struct Corpus(pub Source);

#[pymethods]
impl Corpus {
    #[staticmethod]
    fn files(paths: Vec<PathBuf>) -> Self {
        Self(Source::files(paths))
    }

    #[staticmethod]
    fn model(model: &Model) -> Self {
        Self(Source::model(&model.0))
    }

    #[staticmethod]
    fn text(text: &str) -> Self {
        Self(Source::text(text))
    }

    #[staticmethod]
    fn documents(texts: Vec<String>) -> Self {
        Self(Source::documents(texts))
    }

    #[staticmethod]
    fn ids(ids: PyReadonlyArray1<u32>) -> PyResult<Self> {
        Ok(Self(Source::ids(ids.as_slice()?)))
    }

    /// Documents of these `lengths`, whose `ids` lie end to end.
    #[staticmethod]
    fn documents_of_ids(ids: PyReadonlyArray1<u32>, lengths: Vec<usize>) -> PyResult<Self> {
        let mut rest = ids.as_slice()?;
        let rows = lengths.into_iter().map_while(|length| rest.split_off(..length));
        Ok(Self(Source::documents_of_ids(rows)))
    }

    /// All the `parts`, in order.
    #[staticmethod]
    fn joined(parts: Vec<PyRef<Self>>) -> Self {
        let with_part =
            |source: Source, part: &PyRef<Self>| source.with(Split::Train, part.0.clone());
        Self(parts.iter().fold(Source::default(), with_part))
    }

    /// This corpus with more `text` for `split`.
    fn with_text(&self, split: &str, text: &Self) -> PyResult<Self> {
        Ok(Self(self.0.clone().with(named_split(split)?, text.0.clone())))
    }
}

/// Keys and values, as `--set` takes them.
pub type Overrides = Vec<(String, String)>;

pub fn settings(config: Option<PathBuf>, overrides: &Overrides) -> Result<Settings> {
    let mut settings = config.map(Settings::load).transpose()?.unwrap_or_default();
    overrides.iter().try_for_each(|(key, value)| settings.set(key, value).map(drop))?;
    Ok(settings)
}

#[pyfunction]
pub fn train(
    reporter: &Bound<PyAny>,
    corpus: Option<&Corpus>,
    held_out: &Corpus,
    config: Option<PathBuf>,
    overrides: Overrides,
    out: Option<PathBuf>,
    resume: bool,
) -> PyResult<Model> {
    watched(reporter, &own_pool()?, |watch| {
        let mut settings = settings(config, &overrides)?;
        let source = match corpus {
            Some(Corpus(source)) => source.clone(),
            None => Source::files(settings.data.files.iter().flatten()),
        };
        if corpus.is_some() {
            settings.set_files(source.paths())?;
        }
        let source = source.with(Split::Train, held_out.0.clone());
        let Some(out) = out else { return in_memory(source, &settings, watch) };

        let options = Options {
            out: Some(out),
            resume,
            interrupt: watch.interrupt.clone(),
            stop_after: None,
        };
        let steps = std::sync::OnceLock::new();
        let outcome = train_on(source, &settings, &options, &|event| match event {
            Event::Reading(reading) => _ = watch.reading(reading),
            Event::Started { trainer, .. } => _ = steps.set(trainer.setup().config.train.steps),
            Event::Stepped(step) => _ = watch.progress("training", step, *steps.wait()),
            _ => {}
        })?;
        Ok(Model(outcome.model))
    })
}

fn in_memory(source: Source, settings: &Settings, watch: &Watch) -> Result<Model> {
    let setup = bigram::prepare(settings, source, &|reading| watch.reading(reading))?;
    let steps = setup.config.train.steps;
    let mut trainer = Trainer::start(setup.into())?;
    trainer.run(|step| match watch.progress("training", step.number, steps) {
        Ok(()) => ControlFlow::Continue(()),
        Err(_) => ControlFlow::Break(()),
    })?;
    watch.warn(trainer.warning());
    trainer.language_model(Checkpoint::Best).map(Model)
}

#[pyfunction]
pub fn load(reporter: &Bound<PyAny>, path: PathBuf, is_last: bool) -> PyResult<Model> {
    watched(reporter, shared_pool(reporter.py())?, |watch| {
        let model = Run::open(path)?.language_model(if is_last {
            Checkpoint::Last
        } else {
            Checkpoint::Best
        })?;
        watch.warn(model.warning());
        Ok(Model(model))
    })
}
