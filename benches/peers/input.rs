//! The readers and `score --lines`, beside `zcat`, NumPy and KenLM's `query`.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::Path;

use anyhow::Result;
use serde_json::json;

use crate::measure::{BIGRAM, GPT2, Process, absolute, in_turns};

const BYTES: [&str; 2] = ["tokenizer.kind=byte", "--stop-after=0"];
const IDS: usize = 100_000_000;

pub fn run(corpus: &Path, kenlm: &Path, python: &Path) -> Result<()> {
    let (folder, text) = (tempfile::tempdir()?, fs::read_to_string(corpus)?);
    let lines = Vec::from_iter(text.lines());
    let documents = Vec::from_iter(lines.chunks(60).map(|lines| lines.join("\n")));
    memory(folder.path(), &documents)?;
    shards(&folder.path().join("shards"), &documents)?;
    ids(&folder.path().join("ids.bin"), corpus, &text, python)?;
    scoring(corpus, kenlm)
}

/// Writes `copies` of `documents`, each with a number that keeps it from being a copy.
fn write(path: &Path, documents: &[String], copies: std::ops::Range<usize>) -> Result<()> {
    let (mut file, kind) =
        (BufWriter::new(File::create(path)?), path.extension().unwrap_or_default());
    let [opening, between, closing] = match kind.to_str() {
        Some("json") => ["[", ",", "]"],
        Some("csv") => ["text\n", "\n", "\n"],
        _ => ["", "\n", "\n"],
    };
    let texts = copies.flat_map(|copy| documents.iter().map(move |text| format!("{copy} {text}")));
    for (index, text) in texts.enumerate() {
        let record = match kind.to_str() {
            Some("txt") => text,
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
        let [small, large] = [1, 10].map(|copies| {
            write(&folder.join(name), documents, 0..copies)?;
            in_turns(3, [&|| Process::train(&folder.join(name), &BYTES)])
        });
        let ([small], [large]) = (small?, large?);
        let growth = large.megabytes / small.megabytes;
        println!("{name}, ten copies: {large}, {growth:.2} times the memory of one");
        fs::remove_file(folder.join(name))?;
    }
    Ok(())
}

fn shards(folder: &Path, documents: &[String]) -> Result<()> {
    fs::create_dir(folder)?;
    for shard in 0..4 {
        let path = folder.join(format!("{shard}.jsonl"));
        write(&path, documents, 2 * shard..2 * shard + 2)?;
        Process::new("gzip", &[path])?;
    }
    let zcat = ["-c", "zcat \"$0\"/* > /dev/null", &absolute(folder)?];
    let [ours, theirs] =
        in_turns(5, [&|| Process::train(folder, &BYTES), &|| Process::new("sh", &zcat)])?;
    println!("four gzipped shards: {ours}; zcat: {theirs}; {:.2}", ours.seconds / theirs.seconds);
    Ok(())
}

fn ids(path: &Path, corpus: &Path, text: &str, python: &Path) -> Result<()> {
    let settings = [GPT2[0], GPT2[1], "--stop-after=0"];
    let ids = Process::train(corpus, &settings)?.run()?.tokenizer().encode(text)?;
    let ids = ids.iter().cycle().take(IDS).flat_map(|&id| (id as u16).to_le_bytes());
    fs::write(path, Vec::from_iter(ids))?;
    File::open(path)?.sync_all()?;
    let script = [concat!(env!("CARGO_MANIFEST_DIR"), "/benches/numpy_pairs.py"), &absolute(path)?];
    let [ours, theirs] = in_turns(
        5,
        [&|| Process::train(path, &settings), &|| Process::new(absolute(python)?, &script)],
    )?;
    println!(
        "100 million IDs: {ours}; NumPy: {theirs}; {:.2} of its time, {:.2} of its memory",
        ours.seconds / theirs.seconds,
        ours.megabytes / theirs.megabytes
    );
    Ok(())
}

fn scoring(corpus: &Path, kenlm: &Path) -> Result<()> {
    let trained = Process::train(corpus, &["tokenizer.kind=word", "data.document=line"])?;
    let (run, corpus) = (absolute(trained.run()?.path())?, absolute(corpus)?);
    let (arpa, binary) = (format!("{run}.arpa"), format!("{run}.binary"));
    Process::new(BIGRAM, &["export", &run, "--format=arpa", "--out", &arpa])?;
    Process::new(absolute(&kenlm.join("build_binary"))?, &[&arpa, &binary])?;
    let query = absolute(&kenlm.join("query"))?;
    let shell = |line: &str, words: [&str; 2]| {
        Process::new("sh", &["-c", &format!("{line} > /dev/null"), words[0], words[1], &corpus])
    };
    let theirs = |model: &str| shell("\"$0\" -v sentence \"$1\" < \"$2\"", [&query, model]);
    let [ours, from_arpa, from_binary] = in_turns(
        5,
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
