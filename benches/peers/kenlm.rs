//! The default model and Kneser-Ney beside `lmplz -o 2`, on equal work: all of the same text, and
//! every word of it.

use std::fs;
use std::path::Path;

use anyhow::Result;
use bigram::{Checkpoint, Split};

use crate::measure::{BIGRAM, Process, absolute, in_turns, start_of};

pub const EVERY_WORD: [&str; 3] =
    ["tokenizer.kind=word", "tokenizer.min_count=1", "data.document=line"];

/// `folder` has Penn Treebank's train.txt, valid.txt and test.txt.
pub fn run(folder: &Path, large_corpora: &[impl AsRef<Path>], kenlm: &Path) -> Result<()> {
    let scratch = tempfile::tempdir()?;
    let validation = format!("data.validation_files={}", absolute(&folder.join("valid.txt"))?);
    let settings = [&EVERY_WORD[..], &[&validation]].concat();
    let kneser_ney = [&settings[..], &["model.kind=kneser-ney"]].concat();

    // lmplz refuses the word <unk>.
    let renamed = scratch.path().join("train.txt");
    fs::write(&renamed, fs::read_to_string(folder.join("train.txt"))?.replace("<unk>", "UNK"))?;
    let [ours, counted, theirs] = in_turns(
        15,
        [
            &|| Process::train(&folder.join("train.txt"), &settings),
            &|| Process::train(&folder.join("train.txt"), &kneser_ney),
            &|| Process::lmplz(kenlm, "200M", &renamed),
        ],
    )?;
    report("Penn Treebank", &ours, &counted, &theirs)?;
    let model = ours.run()?.language_model(Checkpoint::Best)?;
    let test = model.evaluate_on(
        bigram::Source::files([folder.join("test.txt")]),
        &Default::default(),
        &|_| Ok(()),
    )?;
    println!(
        "  test perplexity {:.2}, Kneser-Ney's {:.2}",
        test.perplexity,
        test.baselines.kneser_ney.exp()
    );

    for corpus in large_corpora.iter().map(AsRef::as_ref) {
        let tenth = start_of(corpus, 10, scratch.path())?;
        let [ours, counted, theirs, small] = in_turns(
            3,
            [
                &|| Process::train(corpus, &settings),
                &|| Process::train(corpus, &kneser_ney),
                &|| Process::lmplz(kenlm, "1G", corpus),
                &|| Process::train(&tenth, &settings),
            ],
        )?;
        report(&corpus.display().to_string(), &ours, &counted, &theirs)?;
        let pairs = |process: &Process| {
            anyhow::Ok(process.run()?.dataset()[Split::Train].pairs.distinct() as f64)
        };
        println!(
            "  over its first tenth: {:.1} times the pairs, {:.1} times V, {:.1} times the \
             time, {:.1} times the memory",
            pairs(&ours)? / pairs(&small)?,
            ours.number("/vocab_size") / small.number("/vocab_size"),
            ours.seconds / small.seconds,
            ours.megabytes / small.megabytes
        );
        let run = ours.folder()?.join("run");
        let [opening, from_run, from_text] = in_turns(
            3,
            [
                &|| Process::new(BIGRAM, &["sample", &absolute(&run)?, "--tokens=1", "--count=1"]),
                &|| Process::train(&run, &["--stop-after=0"]),
                &|| Process::train(corpus, &[&settings[..], &["--stop-after=0"]].concat()),
            ],
        )?;
        println!("  opening it and drawing a token: {opening}");
        println!(
            "  step 0 from the run: {from_run}; from the text: {from_text}; {:.2}",
            from_run.seconds / from_text.seconds
        );
    }
    Ok(())
}

fn report(name: &str, ours: &Process, counted: &Process, theirs: &Process) -> Result<()> {
    let distinct = ours.run()?.dataset()[Split::Train].pairs.distinct();
    println!("{name}: V = {}, {distinct} distinct pairs", ours.number("/vocab_size"));
    println!("  bigram: {ours}; lmplz: {theirs}; {:.2} of its time", ours.seconds / theirs.seconds);
    println!("  kneser-ney: {counted}; {:.2} of its time", counted.seconds / theirs.seconds);
    Ok(())
}
