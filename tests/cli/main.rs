//! The command, run as a user runs it. One binary, because each takes a while to link.

mod account;
mod adding;
mod corpora;
mod elsewhere;
mod faults;
mod figures;
mod fixtures;
mod hints;
mod hub;
mod input;
mod kneser_ney;
mod laws;
mod learning;
mod library;
mod no_validation;
mod own_model;
mod silence;
mod tools;
mod training;
mod verdicts;

use std::ffi::OsStr;
use std::fs;
use std::path::PathBuf;
use std::process::{Command, Output, Stdio};

use serde_json::Value;

const PROSE: &str = include_str!("../../data/prose.txt");
const PLACES: &str = include_str!("../../data/places.txt");

/// An empty folder to run commands in. A command line is split at spaces.
struct Sandbox(tempfile::TempDir);

impl Sandbox {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn write(&self, name: &str, content: impl AsRef<[u8]>) -> &Self {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
        self
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    fn program(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command
            .current_dir(self.0.path())
            .env_remove("CLICOLOR_FORCE")
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        command
    }

    fn command(&self, line: &str) -> Command {
        let mut command = self.program(env!("CARGO_BIN_EXE_bigram"));
        command.args(line.split_ascii_whitespace());
        command
    }

    #[track_caller]
    fn ok(&self, line: &str) -> String {
        succeeded(self.command(line).output().unwrap())
    }

    #[track_caller]
    fn json(&self, line: &str) -> Value {
        serde_json::from_str(&self.ok(&format!("{line} --json"))).unwrap()
    }

    #[track_caller]
    fn warnings(&self, line: &str) -> String {
        let output = self.command(line).output().unwrap();
        succeeded(output.clone());
        String::from_utf8(output.stderr).unwrap()
    }

    #[track_caller]
    fn refused(&self, line: &str, phrases: &[&str]) {
        refused(self.command(line).output().unwrap(), phrases);
    }

    /// The files that say how a run went.
    fn outcome(&self, run: &str) -> [Vec<u8>; 3] {
        ["metrics.jsonl", "best.safetensors", "last.safetensors"]
            .map(|file| fs::read(self.path(run).join(file)).unwrap())
    }

    fn metrics(&self, run: &str) -> Vec<Value> {
        json_lines(&self.read(&format!("{run}/metrics.jsonl")))
    }
}

#[track_caller]
fn succeeded(output: Output) -> String {
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

#[track_caller]
fn refused(output: Output, phrases: &[&str]) {
    let message = String::from_utf8_lossy(&output.stderr);
    assert!(
        matches!(output.status.code(), Some(1 | 2)) && !message.contains("panicked"),
        "{}: {message}",
        output.status
    );
    assert_has(&message, phrases);
}

#[track_caller]
fn assert_has(text: &str, phrases: &[&str]) {
    for phrase in phrases {
        assert!(text.contains(phrase), "{phrase:?} is not in: {text}");
    }
}

#[track_caller]
fn assert_near(value: &Value, expected: f64, tolerance: f64) {
    assert!(
        (number(value) - expected).abs() <= tolerance,
        "{value} is not within {tolerance} of {expected}"
    );
}

#[track_caller]
fn number(value: &Value) -> f64 {
    value.as_f64().unwrap()
}

fn json_lines(text: &str) -> Vec<Value> {
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn jsonl<'a>(texts: impl IntoIterator<Item = &'a str>) -> String {
    texts.into_iter().map(|text| format!("{}\n", serde_json::json!({ "text": text }))).collect()
}
