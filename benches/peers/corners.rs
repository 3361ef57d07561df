//! Uses that could be far slower than their usual form: many files, shaped sampling, `eval --each`,
//! and a step on one thread beside a step on all.

use std::fs;
use std::path::Path;

use anyhow::Result;

use crate::kenlm::EVERY_WORD;
use crate::measure::{BIGRAM, Process, absolute, in_turns, step_seconds};

const SMALL_FILES: usize = 20_000;
const EVALUATED_FILES: usize = 40;
const LINES_IN_AN_EVALUATED_FILE: usize = 200;

pub fn run(corpus: &Path) -> Result<()> {
    let text = fs::read_to_string(corpus)?;
    let lines = Vec::from_iter(text.lines().filter(|line| line.len() > 40));
    small_files(&lines[..SMALL_FILES])?;

    let every_line = ["data.validation=0", "data.test=0"];
    let trained = Process::train(corpus, &[&EVERY_WORD[..], &every_line].concat())?;
    let run = trained.run()?;
    println!("V = {}", run.tokenizer().vocabulary().size);
    sampling(&absolute(run.path())?)?;
    evaluating(&absolute(run.path())?, &lines)?;

    let pool = rayon::ThreadPoolBuilder::new().num_threads(1).build()?;
    let alone = pool.install(|| step_seconds(&run, 40))?;
    let together = step_seconds(&run, 40)?;
    let threads = rayon::current_num_threads();
    println!("a step on 1 thread: {alone:.4} s; on {threads}: {together:.4} s");
    println!("  {:.2} times faster", alone / together);
    Ok(())
}

/// Writes a file into `folder` for each `size` lines, and gives their paths.
fn write_files(folder: &Path, lines: &[&str], size: usize) -> Result<Vec<String>> {
    let write = |(index, lines): (usize, &[&str])| {
        let path = folder.join(format!("{index}.txt"));
        fs::write(&path, lines.join("\n"))?;
        absolute(&path)
    };
    lines.chunks(size).enumerate().map(write).collect()
}

fn small_files(lines: &[&str]) -> Result<()> {
    let [many, one] = [tempfile::tempdir()?, tempfile::tempdir()?];
    let paths = write_files(many.path(), lines, 1)?;
    write_files(one.path(), lines, lines.len())?;
    let read_twice =
        || paths.iter().chain(&paths).try_for_each(|path| Ok(fs::read(path).map(drop)?));
    let [apart, together, reading] = in_turns(
        5,
        [&|| Process::train(many.path(), &[]), &|| Process::train(one.path(), &[]), &|| {
            Process::timing(read_twice)
        }],
    )?;
    println!("{} one-line files: {apart}; as one file: {together}", lines.len());
    let ratio = apart.seconds / (together.seconds + reading.seconds);
    println!("  reading them twice: {:.3} s; {ratio:.2} of the sum", reading.seconds);
    Ok(())
}

fn sampling(run: &str) -> Result<()> {
    let sample = |flag| Process::new(BIGRAM, &["sample", run, "--count=100", flag]);
    let [plain, tempered, cut] = in_turns(
        5,
        [&|| sample("--seed=0"), &|| sample("--temperature=0.8"), &|| sample("--top-p=0.9")],
    )?;
    println!("100 samples: {plain}");
    for (name, shaped) in [("a temperature", tempered), ("top-p", cut)] {
        println!("  with {name}: {shaped}; {:.2}", shaped.seconds / plain.seconds);
    }
    Ok(())
}

fn evaluating(run: &str, lines: &[&str]) -> Result<()> {
    let folder = tempfile::tempdir()?;
    let lines = &lines[..EVALUATED_FILES * LINES_IN_AN_EVALUATED_FILE];
    let files = write_files(folder.path(), lines, LINES_IN_AN_EVALUATED_FILE)?;
    let files = Vec::from_iter(files.iter().map(String::as_str));
    let eval = |flags: &[&str]| Process::new(BIGRAM, &[&["eval", run], flags, &files].concat());
    let [each, together] = in_turns(5, [&|| eval(&["--each"]), &|| eval(&[])])?;
    println!("eval --each of {} files: {each}; as one: {together}", files.len());
    println!("  {:.2} of its time", each.seconds / together.seconds);
    Ok(())
}
