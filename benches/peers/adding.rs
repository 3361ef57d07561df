//! What it costs to add up the runs of many shards.

use std::fs;
use std::path::Path;

use anyhow::Result;
use bigram::{Run, Split};

use crate::measure::{BIGRAM, GPT2, Process, absolute, in_turns};

const SHARDS: usize = 64;

pub fn run(corpus: &Path) -> Result<()> {
    let folder = tempfile::tempdir()?;
    let text = fs::read_to_string(corpus)?;
    let lines = Vec::from_iter(text.lines());
    let settings = [GPT2[0], GPT2[1], "data.document=line", "data.split=grouped", "train.steps=0"];
    let mut shards = Vec::new();
    for (index, lines) in lines.chunks(lines.len().div_ceil(SHARDS)).enumerate() {
        let shard = folder.path().join(format!("{index}.txt"));
        fs::write(&shard, lines.join("\n"))?;
        shards.push(Process::train(&shard, &settings)?);
    }
    let runs = shards
        .iter()
        .map(|shard| absolute(&shard.folder()?.join("run")))
        .collect::<Result<Vec<_>>>()?;
    let add = |runs: &[String]| {
        Process::new(BIGRAM, &[&["train", "--set=train.steps=0"].map(String::from), runs].concat())
    };
    let pairs = |runs: &[String]| {
        runs.iter()
            .map(|run| Ok(Run::open(run)?.dataset()[Split::Train].pairs.distinct() as f64))
            .sum::<Result<f64>>()
    };
    let few = &runs[..SHARDS / 8];
    let [small, large] = in_turns(3, [&|| add(few), &|| add(&runs)])?;
    println!("{} shards: {small}; {} shards: {large}", few.len(), runs.len());
    println!(
        "  {:.1} times the pairs, {:.1} times the time, {:.1} times the memory",
        pairs(&runs)? / pairs(few)?,
        large.seconds / small.seconds,
        large.megabytes / small.megabytes
    );
    Ok(())
}
