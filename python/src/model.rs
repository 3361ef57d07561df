//! The library's `LanguageModel`. Each method's first argument is the package's `Reporter`.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::PathBuf;

use bigram::language_model::{Evaluation, Score};
use bigram::{Checkpoint, Error, LanguageModel, Result, Run, Sampling, Split};
use numpy::{IntoPyArray, PyArray1, PyReadonlyArray1};
use pyo3::exceptions::{PyMemoryError, PyValueError};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::pybacked::{PyBackedBytes, PyBackedStr};
use pyo3::types::PyDict;
use rayon::prelude::*;

use crate::errors::exception;
use crate::training::{Corpus, Overrides, settings};
use crate::watch::{Watch, own_pool, shared_pool, watched};

/// 4.3 GB of f32, as for a dense export.
const MOST_LOG_PROBS: usize = 1 << 30;
/// Each becomes two dictionaries, of about 700 bytes.
const MOST_LISTED_TOKENS: u64 = 2_000_000;
/// Figures that are worked out between two looks for Ctrl-C.
const AT_ONCE: usize = 1 << 22;
const TEXTS_AT_ONCE: usize = 4096;

type Array<'py, T> = Bound<'py, PyArray1<T>>;

#[pyclass(frozen, module = "bigram._native")]
pub struct Model(pub LanguageModel);

impl Model {
    fn reported(&self, evaluation: Evaluation, watch: &Watch) -> String {
        watch.warn(evaluation.warnings.clone());
        json(&evaluation)
    }
}

#[pymethods]
impl Model {
    /// From what `__getnewargs__` gave, for `pickle`.
    #[new]
    fn unpickle(py: Python, files: BTreeMap<String, PyBackedBytes>) -> PyResult<Self> {
        let pool = shared_pool(py)?;
        py.detach(|| {
            let folder = tempfile::tempdir()?;
            for (name, bytes) in files {
                std::fs::write(folder.path().join(name), bytes)?;
            }
            let open = || Run::open(folder.path())?.language_model(Checkpoint::Best);
            pool.install(open).map(Self).map_err(exception)
        })
    }

    /// A pickle holds the files of the folder that `save` writes.
    fn __getnewargs__(&self, py: Python) -> PyResult<(BTreeMap<OsString, Vec<u8>>,)> {
        py.detach(|| {
            let folder = tempfile::tempdir()?;
            self.0.save(folder.path()).map_err(exception)?;
            let mut files = BTreeMap::new();
            for entry in std::fs::read_dir(folder.path())? {
                let entry = entry?;
                files.insert(entry.file_name(), std::fs::read(entry.path())?);
            }
            Ok((files,))
        })
    }

    fn facts(&self) -> String {
        let config = &self.0.setup().config;
        json(&serde_json::json!({
            "vocabulary": self.0.vocabulary(),
            "history": self.0.history(),
            "step": self.0.step(),
            "settings": config,
            "model": config.model.to_string(),
        }))
    }

    /// Its run's account, and the verdict with its reason as a paragraph.
    fn account(&self, reporter: &Bound<PyAny>) -> PyResult<(String, String)> {
        let account = shared(reporter, |_| self.0.account())?;
        Ok((json(&account), format!("{}. {}", account.headline(), account.reason)))
    }

    fn __sizeof__(&self) -> usize {
        self.0.size_in_memory()
    }

    fn save(&self, reporter: &Bound<PyAny>, folder: PathBuf) -> PyResult<()> {
        shared(reporter, |_| self.0.save(folder))
    }

    /// The IDs of all `texts` end to end, and how many each has.
    fn encode<'py>(
        &self,
        reporter: &Bound<'py, PyAny>,
        texts: Vec<PyBackedStr>,
    ) -> PyResult<(Array<'py, i64>, Vec<usize>)> {
        let each: Vec<_> = shared(reporter, |watch| {
            in_batches(&texts, watch, |texts| {
                texts.par_iter().map(|text| self.0.encode(text)).collect()
            })
        })?;
        let ids = Vec::from_iter(each.iter().flatten().map(|&id| i64::from(id)));
        Ok((ids.into_pyarray(reporter.py()), each.iter().map(Vec::len).collect()))
    }

    fn inspect(&self, reporter: &Bound<PyAny>, text: &str, top: usize) -> PyResult<String> {
        shared(reporter, |_| Ok(json(&self.0.inspect(text, top)?)))
    }

    fn score_each<'py>(
        &self,
        reporter: &Bound<'py, PyAny>,
        texts: Vec<PyBackedStr>,
    ) -> PyResult<Vec<Option<Bound<'py, PyDict>>>> {
        let py = reporter.py();
        let scores = shared(reporter, |watch| {
            let scores = in_batches(&texts, watch, |texts| self.0.score_each(texts))?;
            let sum = |figure: fn(&Score) -> u64| scores.iter().flatten().map(figure).sum();
            watch.warn(
                self.0.unknown_warning(sum(|score| score.unknown), sum(|score| score.token_count)),
            );
            Ok(scores)
        })?;
        // Parsing these from JSON would take longer than scoring them.
        let to_dict = |score: Score| {
            let dict = PyDict::new(py);
            dict.set_item(intern!(py, "pairs"), score.pairs)?;
            dict.set_item(intern!(py, "loss"), score.loss)?;
            dict.set_item(intern!(py, "perplexity"), score.perplexity)?;
            dict.set_item(intern!(py, "log_probability"), score.log_probability)?;
            dict.set_item(intern!(py, "unknown"), score.unknown)?;
            dict.set_item(
                intern!(py, "bits_per_byte"),
                Some(score.bits_per_byte).filter(|bits| bits.is_finite()),
            )?;
            dict.set_item(intern!(py, "complete"), score.complete)?;
            Ok(dict)
        };
        scores.into_iter().map(|score| score.map(to_dict).transpose()).collect()
    }

    fn decode(&self, reporter: &Bound<PyAny>, ids: PyReadonlyArray1<u32>) -> PyResult<String> {
        let ids = ids.as_slice()?;
        shared(reporter, |_| self.0.tokenizer().decode(ids))
    }

    fn evaluate(&self, reporter: &Bound<PyAny>, split: &str) -> PyResult<String> {
        let split = named_split(split)?;
        shared(reporter, |watch| Ok(self.reported(self.0.evaluate(split)?, watch)))
    }

    fn evaluate_on(
        &self,
        reporter: &Bound<PyAny>,
        corpus: &Corpus,
        overrides: Overrides,
    ) -> PyResult<String> {
        watched(reporter, &own_pool()?, |watch| {
            let reading = settings(None, &overrides)?;
            Ok(self.reported(
                self.0.evaluate_on(corpus.0.clone(), &reading, &|news| watch.reading(news))?,
                watch,
            ))
        })
    }

    /// The text's figures, and if they are wanted its first token and the rest.
    fn score(
        &self,
        reporter: &Bound<PyAny>,
        text: &str,
        lists_tokens: bool,
    ) -> PyResult<(String, String, Vec<String>)> {
        shared(reporter, |watch| {
            let explanation = self.0.explain(text)?;
            watch.warn(
                self.0.unknown_warning(explanation.score.unknown, explanation.score.token_count),
            );
            let mut tokens = Vec::new();
            let pairs = if lists_tokens { explanation.score.pairs } else { 0 };
            if pairs > MOST_LISTED_TOKENS {
                return Err(Error::TooLarge(format!(
                    "{pairs} tokens are past the limit of {MOST_LISTED_TOKENS} in a list: pass \
                     tokens=False, or use token_log_probs"
                )));
            }
            for (done, token) in (0..pairs).zip(explanation.tokens()) {
                watch.progress("scoring", done, pairs)?;
                tokens.push(json(&token));
            }
            Ok((json(&explanation.score), json(&explanation.given()), tokens))
        })
    }

    fn sample(
        &self,
        reporter: &Bound<PyAny>,
        prompt: &str,
        sampling: (u64, f64, Option<usize>, f64, u64),
    ) -> PyResult<String> {
        let (tokens, temperature, top_k, top_p, seed) = sampling;
        shared(reporter, |watch| {
            let mut sampler =
                self.0.sampler(Sampling { tokens, temperature, top_k, top_p, seed })?;
            watch.warn(sampler.warning(prompt)?);
            let mut text = String::new();
            sampler.stream(prompt, 0, |piece| {
                text += piece;
                watch.progress("sampling", 0, 0)
            })?;
            Ok(text)
        })
    }

    /// The rows, end to end.
    fn log_probs<'py>(
        &self,
        reporter: &Bound<'py, PyAny>,
        ids: PyReadonlyArray1<u32>,
    ) -> PyResult<Array<'py, f32>> {
        let ids = ids.as_slice()?;
        let vocab_size = self.0.vocabulary().size;
        if ids.len() > MOST_LOG_PROBS / vocab_size {
            return Err(PyValueError::new_err(format!(
                "{} rows of V = {vocab_size} are past the limit of 4.3 GB: ask for {} at a time, \
                 or use token_log_probs",
                ids.len(),
                MOST_LOG_PROBS / vocab_size
            )));
        }
        // The reservation touches no page, and fails where the allocation below would abort.
        std::hint::black_box(&mut Vec::<f32>::new())
            .try_reserve_exact(ids.len() * vocab_size)
            .map_err(|cause| PyMemoryError::new_err(cause.to_string()))?;
        let mut rows = vec![0.0; ids.len() * vocab_size];
        shared(reporter, |watch| {
            let at_once = AT_ONCE.div_ceil(vocab_size);
            let batches = ids.chunks(at_once).zip(rows.chunks_mut(at_once * vocab_size));
            for (done, (some, rows)) in (0..).step_by(at_once).zip(batches) {
                watch.progress("rows", done, ids.len() as u64)?;
                some.par_iter().zip(rows.par_chunks_mut(vocab_size)).try_for_each(
                    |(&id, row)| {
                        let wide = self.0.log_probs(id)?;
                        row.iter_mut().zip(wide).for_each(|(narrow, wide)| *narrow = wide as f32);
                        Ok::<_, Error>(())
                    },
                )?;
            }
            Ok(())
        })?;
        Ok(rows.into_pyarray(reporter.py()))
    }

    fn token_log_probs<'py>(
        &self,
        reporter: &Bound<'py, PyAny>,
        ids: PyReadonlyArray1<u32>,
    ) -> PyResult<Array<'py, f64>> {
        let ids = ids.as_slice()?;
        let log_probs = shared(reporter, |watch| {
            let after = |start: usize| {
                watch.progress("scoring", start as u64, ids.len() as u64)?;
                self.0.token_log_probs(&ids[start..ids.len().min(start + AT_ONCE + 1)])
            };
            (AT_ONCE..ids.len()).step_by(AT_ONCE).try_fold(after(0)?, |mut all, start| {
                all.extend(after(start)?);
                Ok(all)
            })
        })?;
        Ok(log_probs.into_pyarray(reporter.py()))
    }

    fn counts<'py>(&self, py: Python<'py>, split: &str) -> PyResult<[Array<'py, i64>; 3]> {
        let pairs = self.0.setup().dataset[named_split(split)?].pairs.iter();
        let (inputs, targets, counts): (Vec<_>, Vec<_>, Vec<_>) = pairs
            .map(|(input, target, count)| (i64::from(input), i64::from(target), count as i64))
            .collect();
        Ok([inputs, targets, counts].map(|values| values.into_pyarray(py)))
    }

    fn loss_curve(&self, reporter: &Bound<PyAny>) -> PyResult<String> {
        shared(reporter, |_| bigram::report::loss_curve(&self.0, self.0.history()))
    }
}

/// The results of `work` on all `texts`, with a look for Ctrl-C now and then.
fn in_batches<T>(
    texts: &[PyBackedStr],
    watch: &Watch,
    work: impl Fn(&[PyBackedStr]) -> Result<Vec<T>>,
) -> Result<Vec<T>> {
    let mut results = Vec::with_capacity(texts.len());
    for batch in texts.chunks(TEXTS_AT_ONCE) {
        watch.progress("reading texts", results.len() as u64, texts.len() as u64)?;
        results.extend(work(batch)?);
    }
    Ok(results)
}

fn shared<T: Send>(
    reporter: &Bound<PyAny>,
    work: impl FnOnce(&Watch) -> Result<T> + Send,
) -> PyResult<T> {
    watched(reporter, shared_pool(reporter.py())?, work)
}

pub fn named_split(name: &str) -> PyResult<Split> {
    serde_json::from_value(name.into()).map_err(|_| {
        PyValueError::new_err(format!(
            "split is \"train\", \"validation\" or \"test\", not {name:?}"
        ))
    })
}

fn json(value: &impl serde::Serialize) -> String {
    serde_json::to_string(value).expect("numbers and text serialize")
}
