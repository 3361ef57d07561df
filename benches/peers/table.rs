//! Tiny Shakespeare, split 90/10, beside PyTorch.

use std::path::Path;

use anyhow::Result;

use crate::measure::{GPT2, Process, absolute, in_turns, step_seconds};

const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/benches/pytorch_bigram.py");

pub fn run(corpus: &Path, python: &Path) -> Result<()> {
    let train = |words: &[&str]| {
        Process::train(corpus, &[&["data.split=contiguous", "data.test=0"], words].concat())
    };
    let pytorch = |steps, batch_size| {
        Process::new(absolute(python)?, &[SCRIPT, &absolute(corpus)?, steps, batch_size])
    };

    let [ours, theirs] =
        in_turns(5, [&|| train(&["model.kind=table"]), &|| pytorch("3000", "256")])?;
    println!(
        "bigram, whole process:  {ours}, validation loss {:.4}",
        ours.number("/best_validation_loss")
    );
    println!("PyTorch, whole process: {theirs}, validation loss {:.4}", theirs.number("/loss"));
    println!("  bigram is {:.0} times sooner", theirs.seconds / ours.seconds);

    let ours = step_seconds(
        &train(&["model.kind=table", "train.batch_size=16384", "--stop-after=0"])?.run()?,
        2000,
    )?;
    let theirs = pytorch("500", "16384")?.number("/step_seconds");
    println!("a step on 16,384 pairs: bigram {:.3} ms, PyTorch {:.3} ms", ours * 1e3, theirs * 1e3);
    println!("  bigram is {:.1} times faster", theirs / ours);

    println!("GPT-2's tokenizer, rank 16: {}", train(&[GPT2[0], GPT2[1], "model.rank=16"])?);
    Ok(())
}
