//! Tiny Shakespeare, split 90/10, beside PyTorch.

use std::path::Path;

use anyhow::Result;

use crate::measure::{Process, absolute, in_turns, step_seconds};

const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/benches/pytorch_bigram.py");

const FULL_BATCH_SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/benches/pytorch_table.py");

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

    for vocab_size in [700, 2000] {
        let size = format!("tokenizer.vocab_size={vocab_size}");
        let start = train(&["model.kind=table", "tokenizer.kind=word", &size, "--stop-after=0"])?;
        let run = start.run()?;
        // The command has its own allocator, so its steps are timed as the difference of two runs.
        let of_steps = |steps: u64| {
            Process::train(
                run.path(),
                &["model.kind=table", &format!("train.steps={steps}"), "train.eval_every=9999"],
            )
        };
        let arguments = [FULL_BATCH_SCRIPT, &absolute(run.path())?, &vocab_size.to_string()];
        let [short, long, theirs] = in_turns(
            3,
            [&|| of_steps(50), &|| of_steps(450), &|| Process::new(absolute(python)?, &arguments)],
        )?;
        let ours = (long.seconds - short.seconds) / 400.0;
        let theirs = theirs.number("/step_seconds");
        println!(
            "a full batch at V = {vocab_size}: bigram {:.2} ms, PyTorch {:.2} ms",
            ours * 1e3,
            theirs * 1e3
        );
        println!("  bigram is {:.1} times faster", theirs / ours);
    }
    Ok(())
}
