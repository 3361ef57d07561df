//! Wall time and peak memory of whole processes, and wall time of loops.

use std::ffi::OsStr;
use std::path::Path;
use std::process::Command;
use std::time::Instant;

use anyhow::{Result, ensure};
use bigram::dataset::Batches;
use bigram::model::{Model, starting_weights};
use bigram::{Run, Split};
use serde_json::Value;
use tempfile::TempDir;

pub const GPT2: [&str; 2] = ["tokenizer.kind=pretrained", "tokenizer.source=openai-community/gpt2"];

pub struct Process {
    pub seconds: f64,
    pub megabytes: f64,
    /// Its standard output, if that is JSON.
    pub json: Value,
    /// Where it ran.
    pub folder: TempDir,
}

impl Process {
    /// Runs a program `times` times, each in an empty folder, and keeps the run with the median time.
    pub fn median(
        times: usize,
        program: impl AsRef<OsStr>,
        arguments: &[impl AsRef<OsStr>],
    ) -> Result<Self> {
        let once = |_| {
            let folder = tempfile::tempdir()?;
            let mut command = Command::new("time");
            command
                .args(["-f", "%M", "-o", "kibibytes"])
                .arg(&program)
                .args(arguments)
                .current_dir(&folder);
            let began = Instant::now();
            let output = command.output()?;
            let seconds = began.elapsed().as_secs_f64();
            ensure!(
                output.status.success(),
                "{command:?} failed: {}",
                String::from_utf8_lossy(&output.stderr)
            );
            let kibibytes: f64 =
                std::fs::read_to_string(folder.path().join("kibibytes"))?.trim().parse()?;
            Ok(Self {
                seconds,
                megabytes: kibibytes * 1024e-6,
                json: serde_json::from_slice(&output.stdout).unwrap_or_default(),
                folder,
            })
        };
        let mut runs = (0..times).map(once).collect::<Result<Vec<_>>>()?;
        runs.sort_by(|a, b| a.seconds.total_cmp(&b.seconds));
        Ok(runs.swap_remove(times / 2))
    }

    /// `bigram train`. Each of `words` is a setting or, if it starts with a dash, a flag.
    pub fn train(times: usize, corpus: &Path, words: &[&str]) -> Result<Self> {
        let mut arguments =
            vec!["train".to_owned(), absolute(corpus)?, "--json".into(), "--out=run".into()];
        arguments.extend(words.iter().map(|&word| {
            if word.starts_with('-') { word.to_owned() } else { format!("--set={word}") }
        }));
        Self::median(times, env!("CARGO_BIN_EXE_bigram"), &arguments)
    }

    /// KenLM's trainer, from text to an ARPA file.
    pub fn lmplz(times: usize, lmplz: &Path, memory: &str, corpus: &Path) -> Result<Self> {
        Self::median(
            times,
            absolute(lmplz)?,
            &[
                "-o",
                "2",
                "-S",
                memory,
                "--skip_symbols",
                "--discount_fallback",
                "--text",
                &absolute(corpus)?,
                "--arpa",
                "model.arpa",
            ],
        )
    }

    pub fn run(&self) -> Result<Run> {
        Ok(Run::open(self.folder.path().join("run"))?)
    }

    pub fn number(&self, pointer: &str) -> f64 {
        self.json.pointer(pointer).and_then(Value::as_f64).unwrap_or(f64::NAN)
    }
}

impl std::fmt::Display for Process {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(formatter, "{:.3} s, {:.0} MB", self.seconds, self.megabytes)
    }
}

pub fn absolute(path: &Path) -> Result<String> {
    Ok(std::path::absolute(path)?.display().to_string())
}

/// The median time of `work`, which is given the number of its turn.
pub fn median_seconds(times: u64, mut work: impl FnMut(u64) -> Result<()>) -> Result<f64> {
    let timed = |turn| {
        let began = Instant::now();
        work(turn).map(|()| began.elapsed().as_secs_f64())
    };
    let mut seconds = (0..times).map(timed).collect::<Result<Vec<_>>>()?;
    seconds.sort_by(f64::total_cmp);
    Ok(seconds[seconds.len() / 2])
}

/// The median time of one whole step of `run`: drawing the batch, the gradients and the update.
pub fn step_seconds(run: &Run, steps: u64) -> Result<f64> {
    let (config, pairs) = (run.config(), &run.dataset()[Split::Train].pairs);
    let model = Model::new(&starting_weights(config.model, pairs, 0)?, &config.train)?;
    let mut optimizer = bigram::optimizer::Optimizer::new(&config.train, model.variables(), None)?;
    let batches = Batches::new(pairs, config.train.batch_size, 0);
    // As the training loop does, from one of rayon's threads.
    rayon::scope(|_| {
        median_seconds(steps, |step| {
            Ok(optimizer.step(
                step,
                model.variables(),
                &model.gradients(&batches.at(step))?.tensors,
            )?)
        })
    })
}
