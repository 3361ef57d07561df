//! Wall time and peak memory of whole processes, and wall time of loops.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use bigram::train::Setup;
use bigram::{Run, Trainer};
use serde_json::Value;
use tempfile::TempDir;

pub const BIGRAM: &str = env!("CARGO_BIN_EXE_bigram");
pub const GPT2: [&str; 2] = ["tokenizer.kind=pretrained", "tokenizer.source=openai-community/gpt2"];

pub struct Process {
    pub seconds: f64,
    pub megabytes: f64,
    /// Its standard output, if that is JSON.
    pub json: Value,
    /// Where it ran.
    folder: Option<TempDir>,
}

impl Process {
    /// Runs a program in an empty folder.
    pub fn new(program: impl AsRef<OsStr>, arguments: &[impl AsRef<OsStr>]) -> Result<Self> {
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
        let json = serde_json::from_slice(&output.stdout).unwrap_or_default();
        Ok(Self { seconds, megabytes: kibibytes * 1024e-6, json, folder: Some(folder) })
    }

    /// Work in this process, of which only the time is known.
    pub fn timing(work: impl FnOnce() -> Result<()>) -> Result<Self> {
        let began = Instant::now();
        work()?;
        Ok(Self {
            seconds: began.elapsed().as_secs_f64(),
            megabytes: f64::NAN,
            json: Value::Null,
            folder: None,
        })
    }

    /// `bigram train`. Each of `words` is a setting or, if it starts with a dash, a flag.
    pub fn train(corpus: &Path, words: &[&str]) -> Result<Self> {
        let mut arguments =
            vec!["train".to_owned(), absolute(corpus)?, "--json".into(), "--out=run".into()];
        arguments.extend(words.iter().map(|&word| {
            if word.starts_with('-') { word.to_owned() } else { format!("--set={word}") }
        }));
        Self::new(BIGRAM, &arguments)
    }

    /// KenLM's trainer, from text to an ARPA file.
    pub fn lmplz(kenlm: &Path, memory: &str, corpus: &Path) -> Result<Self> {
        Self::new(
            absolute(&kenlm.join("lmplz"))?,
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

    pub fn folder(&self) -> Result<&Path> {
        Ok(self.folder.as_ref().context("no program ran")?.path())
    }

    pub fn run(&self) -> Result<Run> {
        Ok(Run::open(self.folder()?.join("run"))?)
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

/// Each contender's median run. They take turns, so that a slow minute on the machine slows them
/// all.
pub fn in_turns<const N: usize>(
    rounds: usize,
    contenders: [&dyn Fn() -> Result<Process>; N],
) -> Result<[Process; N]> {
    let mut runs = contenders.map(|_| Vec::new());
    for _ in 0..rounds {
        for (runs, contender) in runs.iter_mut().zip(contenders) {
            runs.push(contender()?);
        }
    }
    Ok(runs.map(|mut runs| {
        runs.sort_by(|a, b| a.seconds.total_cmp(&b.seconds));
        runs.swap_remove(rounds / 2)
    }))
}

pub fn absolute(path: &Path) -> Result<String> {
    Ok(std::path::absolute(path)?.display().to_string())
}

/// Writes the first of so many `parts` of `corpus` to a file in `folder`.
pub fn start_of(corpus: &Path, parts: usize, folder: &Path) -> Result<PathBuf> {
    let text = std::fs::read_to_string(corpus)?;
    let path = folder.join(format!("first-of-{parts}.txt"));
    std::fs::write(&path, &text[..text.floor_char_boundary(text.len() / parts)])?;
    Ok(path)
}

/// The median time of `work`, which is given the number of its turn.
pub fn median_seconds(times: u64, mut work: impl FnMut(u64) -> Result<()>) -> Result<f64> {
    let timed = |turn| Ok(Process::timing(|| work(turn))?.seconds);
    let mut seconds = (0..times).map(timed).collect::<Result<Vec<_>>>()?;
    seconds.sort_by(f64::total_cmp);
    Ok(seconds[seconds.len() / 2])
}

/// The median time of one whole step of `run`: drawing the batch, the gradients and the update.
pub fn step_seconds(run: &Run, steps: u64) -> Result<f64> {
    let mut setup = Setup::clone(run.setup());
    // No evaluation falls among the steps that are timed.
    setup.config.train.steps = steps + 1;
    setup.config.train.eval_every = steps + 1;
    let mut trainer = Trainer::start(setup.into())?;
    // As the command does, from one of rayon's threads.
    rayon::scope(|_| median_seconds(steps, |_| Ok(trainer.step().map(drop)?)))
}
