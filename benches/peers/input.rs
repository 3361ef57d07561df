//! The readers and `score --lines`, beside `zcat`, NumPy and KenLM's `query`.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::Path;

use anyhow::Result;
use serde_json::json;

use crate::measure::{BIGRAM, GPT2, Process, absolute, in_turns};

const BYTES: [&str; 2] = ["tokenizer.kind=byte", "train.steps=0"];

pub fn run(corpus: &Path, kenlm: &Path, python: &Path) -> Result<()> {
    let folder = tempfile::tempdir()?;
    let text = fs::read_to_string(corpus)?;
    let lines = Vec::from_iter(text.lines());
    let documents = Vec::from_iter(lines.chunks(60).map(|lines| lines.join("\n")));
    memory(folder.path(), &documents)?;
    shards(&folder.path().join("shards"), &documents)?;
    ids(&folder.path().join("ids.bin"), corpus, &text, python)?;
    scoring(corpus, kenlm)
}

fn write(path: &Path, documents: &[String]) -> Result<()> {
    let mut file = BufWriter::new(File::create(path)?);
    let kind = path.extension().unwrap_or_default();
    let [opening, between, closing] = match kind.to_str() {
        Some("json") => ["[", ",", "]"],
        Some("csv") => ["text\n", "\n", "\n"],
        _ => ["", "\n", "\n"],
    };
    for (index, text) in documents.iter().enumerate() {
        let record = match kind.to_str() {
            Some("txt") => text.clone(),
            Some("csv") => format!("\"{}\"", text.replace('"', "\"\"")),
            _ => json!({ "id": index, "text": text }).to_string(),
        };
        write!(file, "{}{record}", if index == 0 { opening } else { between })?;
    }
    write!(file, "{closing}")?;
    Ok(file.into_inner()?.sync_all()?)
}

fn memory(folder: &Path, documents: &[String]) -> Result<()> {
    for name in ["corpus.txt", "corpus.jsonl", "corpus.json", "corpus.csv"] {
        let [small, large] = [10, 1].map(|parts| {
            write(&folder.join(name), &documents[..documents.len() / parts])?;
            in_turns(3, [&|| Process::train(&folder.join(name), &BYTES)])
        });
        let [small] = small?;
        let [large] = large?;
        let growth = large.megabytes / small.megabytes;
        println!("{name}: {large}, {growth:.2} times the memory of its first tenth");
        fs::remove_file(folder.join(name))?;
    }
    Ok(())
}

fn shards(folder: &Path, documents: &[String]) -> Result<()> {
    fs::create_dir(folder)?;
    for (shard, documents) in documents.chunks(documents.len().div_ceil(4)).enumerate() {
        let path = folder.join(format!("{shard}.jsonl"));
        write(&path, documents)?;
        Process::new("gzip", &[path])?;
    }
    let zcat = ["-c", "zcat \"$0\"/* > /dev/null", &absolute(folder)?];
    let [ours, theirs] =
        in_turns(3, [&|| Process::train(folder, &BYTES), &|| Process::new("sh", &zcat)])?;
    println!("four gzipped shards: {ours}; zcat: {theirs}; {:.2}", ours.seconds / theirs.seconds);
    Ok(())
}

fn ids(path: &Path, corpus: &Path, text: &str, python: &Path) -> Result<()> {
    let settings = [GPT2[0], GPT2[1], "train.steps=0"];
    let ids = Process::train(corpus, &settings)?.run()?.tokenizer().encode(text)?;
    let count = ids.len();
    let ids = ids.iter().flat_map(|&id| (id as u16).to_le_bytes());
    fs::write(path, Vec::from_iter(ids))?;
    File::open(path)?.sync_all()?;
    let script = [concat!(env!("CARGO_MANIFEST_DIR"), "/benches/numpy_pairs.py"), &absolute(path)?];
    let [ours, untokenized, theirs] = in_turns(
        5,
        [
            &|| Process::train(path, &settings),
            &|| Process::train(path, &["tokenizer.kind=ids", "train.steps=0"]),
            &|| Process::new(absolute(python)?, &script),
        ],
    )?;
    println!("{count} IDs in NumPy: {theirs}");
    for (name, ours) in [("GPT-2's tokenizer", ours), ("no tokenizer", untokenized)] {
        println!("  with {name}: {ours}; {:.2} of its time", ours.seconds / theirs.seconds);
    }
    Ok(())
}

fn scoring(corpus: &Path, kenlm: &Path) -> Result<()> {
    let trained = Process::train(corpus, &["tokenizer.kind=word", "data.document=line"])?;
    let run = absolute(trained.run()?.path())?;
    let corpus = absolute(corpus)?;
    let arpa = format!("{run}.arpa");
    let binary = format!("{run}.binary");
    Process::new(BIGRAM, &["export", &run, "--format=arpa", "--out", &arpa])?;
    Process::new(absolute(&kenlm.join("build_binary"))?, &[&arpa, &binary])?;
    let query = absolute(&kenlm.join("query"))?;
    let shell = |line: &str, words: [&str; 2]| {
        Process::new("sh", &["-c", &format!("{line} > /dev/null"), words[0], words[1], &corpus])
    };
    let theirs = |model: &str| shell("\"$0\" -v sentence \"$1\" < \"$2\"", [&query, model]);
    let [ours, from_arpa, from_binary] = in_turns(
        3,
        [
            &|| shell("\"$0\" score \"$1\" --lines \"$2\"", [BIGRAM, &run]),
            &|| theirs(&arpa),
            &|| theirs(&binary),
        ],
    )?;
    println!("score --lines: {ours}");
    for (name, theirs) in [("ARPA", from_arpa), ("binary", from_binary)] {
        println!("  query, {name}: {theirs}; ours takes {:.2}", ours.seconds / theirs.seconds);
    }
    Ok(())
}
