//! Penn Treebank beside KenLM, and the rank kernel beside a plain matrix product.

use std::path::Path;

use anyhow::Result;
use bigram::{Checkpoint, Split};
use candle_core::{Device, Tensor};

use crate::measure::{Process, absolute, in_turns, median_seconds, step_seconds};

pub fn run(folder: &Path, kenlm: &Path) -> Result<()> {
    let corpus = folder.join("train.txt");
    // lmplz refuses the word <unk>.
    let renamed = tempfile::NamedTempFile::new()?;
    std::fs::write(&renamed, std::fs::read_to_string(&corpus)?.replace("<unk>", "UNK"))?;

    let validation = format!("data.validation_files={}", absolute(&folder.join("valid.txt"))?);
    let test = format!("data.test_files={}", absolute(&folder.join("test.txt"))?);
    for (model, rounds) in [("model.classes=32", 15), ("model.classes=0", 15), ("model.rank=16", 5)]
    {
        let settings = [
            "data.document=line",
            "tokenizer.kind=word",
            "tokenizer.min_count=1",
            &validation,
            &test,
            model,
        ];
        let [ours, theirs] = in_turns(
            rounds,
            [&|| Process::train(&corpus, &settings), &|| {
                Process::lmplz(kenlm, "200M", renamed.path())
            }],
        )?;
        println!("lmplz: {theirs}");
        let run = ours.run()?;
        println!("{model}: {ours}, {:.2} times lmplz's time", ours.seconds / theirs.seconds);
        for split in [Split::Validation, Split::Test] {
            let scores = run.evaluate(Checkpoint::Best, split)?;
            println!(
                "  {split} perplexity {:.2}, Kneser-Ney's {:.2}",
                scores.perplexity,
                scores.baselines.kneser_ney.exp()
            );
        }
        let plain = Process::train(
            &corpus,
            &[&settings[..], &["train.kernels=false", "--stop-after=0"]].concat(),
        )?;
        let seconds = step_seconds(&run, 41)?;
        println!(
            "  a step takes {:.2} ms, and {:.0} ms in ordinary operations",
            seconds * 1e3,
            step_seconds(&plain.run()?, 3)? * 1e3
        );
        if let rank @ 1.. = run.config().model.rank {
            // Each product is 2 x V x V x rank. A step needs three; the kernel does the first
            // twice.
            let product =
                2e-9 * (run.tokenizer().vocabulary().size as f64).powi(2) * rank as f64 / seconds;
            println!(
                "  {:.0} GFLOP/s done, {:.0} GFLOP/s needed, with exp and the rest of the step",
                4.0 * product,
                3.0 * product
            );
        }
    }

    for [rows, inner, columns] in [[2048, 2048, 2048], [1024, 16, 10_000]] {
        let [left, right] = [(rows, inner), (inner, columns)]
            .map(|shape| Tensor::rand(0_f32, 1.0, shape, &Device::Cpu));
        let (left, right) = (left?, right?);
        let seconds = median_seconds(15, |_| Ok(left.matmul(&right).map(drop)?))?;
        println!(
            "matrix product {rows} x {inner} x {columns}: {:.0} GFLOP/s",
            2e-9 * (rows * inner * columns) as f64 / seconds
        );
    }
    Ok(())
}
