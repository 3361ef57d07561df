//! How the defaults fare against Kneser-Ney: on test text, and on text from another source.

use std::path::{Path, PathBuf};

use anyhow::Result;
use bigram::language_model::Evaluation;
use bigram::{Checkpoint, Settings, Source, Split};

use crate::measure::{GPT2, Process};

pub fn run(corpora: &[PathBuf], elsewhere: &Path) -> Result<()> {
    let tokenizers: [&[&str]; 5] = [
        &["tokenizer.kind=char"],
        &["tokenizer.kind=byte"],
        &["tokenizer.kind=word"],
        &["tokenizer.kind=bpe"],
        &GPT2,
    ];
    let log_ratio = |evaluation: Evaluation| evaluation.loss - evaluation.baselines.kneser_ney;
    let mut tables = [String::new(), String::new()];
    let mut sums = [0.0; 3];
    let mut verdicts = std::collections::BTreeSet::new();
    for corpus in corpora {
        tables.iter_mut().for_each(|table| {
            *table += &format!("\n| {} |", corpus.file_stem().unwrap_or_default().display())
        });
        for tokenizer in tokenizers {
            let trained = Process::train(corpus, tokenizer)?;
            verdicts.insert(trained.json["verdict"].to_string());
            let model = trained.run()?.language_model(Checkpoint::Best)?;
            let abroad =
                model.evaluate_on(Source::files([elsewhere]), &Settings::default(), &|_| Ok(()))?;
            let figures =
                [model.evaluate(Split::Test)?, abroad, model.evaluate(Split::Validation)?]
                    .map(log_ratio);
            tables
                .iter_mut()
                .zip(figures)
                .for_each(|(table, figure)| *table += &format!(" {:.3} |", figure.exp()));
            sums.iter_mut().zip(figures).for_each(|(sum, figure)| *sum += figure);
        }
    }
    let [test, abroad, validation] =
        sums.map(|sum| (sum / (corpora.len() * tokenizers.len()) as f64).exp());
    println!("Perplexity over Kneser-Ney's, for char, byte, word, bpe and GPT-2.");
    println!("\nOn the test split:{}\n\nOn {}:{}", tables[0], elsewhere.display(), tables[1]);
    println!(
        "\ngeometric means: test {test:.4}, elsewhere {abroad:.4}, validation \
         {validation:.4}\nverdicts: {verdicts:?}"
    );
    Ok(())
}
