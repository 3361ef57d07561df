//! How the defaults fare against Kneser-Ney, on validation text.

use std::path::PathBuf;

use anyhow::Result;

use crate::measure::{GPT2, Process};

pub fn run(corpora: &[PathBuf]) -> Result<()> {
    let tokenizers: [&[&str]; 5] = [
        &["tokenizer.kind=char"],
        &["tokenizer.kind=byte"],
        &["tokenizer.kind=word"],
        &["tokenizer.kind=bpe"],
        &GPT2,
    ];
    println!(
        "Perplexity over Kneser-Ney's: sparse / rank 16\n\n| corpus | char | byte | word | bpe | \
         GPT-2 |\n|{}",
        " --- |".repeat(6)
    );
    for corpus in corpora {
        print!("| {} |", corpus.file_name().unwrap_or_default().display());
        for tokenizer in tokenizers {
            let ratio = |rank| {
                let trained = Process::train(corpus, &[tokenizer, &[rank]].concat())?;
                anyhow::Ok(
                    (trained.number("/best_validation_loss")
                        - trained.number("/baselines/kneser_ney"))
                    .exp(),
                )
            };
            print!(" {:.4} / {:.4} |", ratio("model.rank=0")?, ratio("model.rank=16")?);
        }
        println!();
    }
    Ok(())
}
