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
        "Perplexity over Kneser-Ney's: the default / rank 16\n\n| corpus | char | byte | word | bpe | \
         GPT-2 |\n|{}",
        " --- |".repeat(6)
    );
    let mut log_sums = [0.0; 2];
    for corpus in corpora {
        print!("| {} |", corpus.file_name().unwrap_or_default().display());
        for tokenizer in tokenizers {
            let ratio = |model: &[&str]| {
                anyhow::Ok(Process::train(corpus, &[tokenizer, model].concat())?.over_kneser_ney())
            };
            let ratios = [ratio(&[])?, ratio(&["model.rank=16"])?];
            print!(" {:.4} / {:.4} |", ratios[0], ratios[1]);
            log_sums = [0, 1].map(|model| log_sums[model] + ratios[model].ln());
        }
        println!();
    }
    let means = log_sums.map(|sum| (sum / (corpora.len() * tokenizers.len()) as f64).exp());
    println!("\ngeometric means: {:.4} / {:.4}", means[0], means[1]);
    Ok(())
}
