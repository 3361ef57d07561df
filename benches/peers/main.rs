//! Times bigram beside its peers, in one run. `docs/benchmarks.md` has the set-up and the results.

mod classes;
mod input;
mod measure;
mod quality;
mod reading;
mod sparse;
mod table;

use std::path::PathBuf;

use clap::{Parser, Subcommand};

#[derive(Parser)]
#[command(bin_name = "cargo bench --")]
struct Arguments {
    #[command(subcommand)]
    benchmark: Option<Benchmark>,
    /// Cargo passes this.
    #[arg(long, hide = true, global = true)]
    bench: bool,
}

#[derive(Subcommand)]
enum Benchmark {
    /// The table model beside PyTorch, and GPT-2's tokenizer with a rank, on Tiny Shakespeare
    Table { corpus: PathBuf, python: PathBuf },
    /// The sparse model beside KenLM, on a folder with Penn Treebank's train.txt, valid.txt and
    /// test.txt
    Sparse { folder: PathBuf, kenlm: PathBuf },
    /// The default model on the words of a 40 MB UTF-8 text, beside KenLM and a bare loop
    Classes { corpus: PathBuf, kenlm: PathBuf },
    /// Records, token IDs and `score --lines` from that text, beside zcat, NumPy and KenLM
    Input { corpus: PathBuf, kenlm: PathBuf, python: PathBuf },
    /// Reading and counting ten copies of a 40 MB UTF-8 text, beside KenLM and bare loops
    Reading { corpus: PathBuf, kenlm: PathBuf, gpt2_tokenizer_json: PathBuf },
    /// The defaults' validation perplexity over Kneser-Ney's, for each corpus and tokenizer
    Quality { corpora: Vec<PathBuf> },
}

fn main() -> anyhow::Result<()> {
    match Arguments::parse().benchmark {
        Some(Benchmark::Table { corpus, python }) => table::run(&corpus, &python),
        Some(Benchmark::Sparse { folder, kenlm }) => sparse::run(&folder, &kenlm),
        Some(Benchmark::Reading { corpus, kenlm, gpt2_tokenizer_json }) => {
            reading::run(&corpus, &kenlm, &gpt2_tokenizer_json)
        }
        Some(Benchmark::Classes { corpus, kenlm }) => classes::run(&corpus, &kenlm),
        Some(Benchmark::Input { corpus, kenlm, python }) => input::run(&corpus, &kenlm, &python),
        Some(Benchmark::Quality { corpora }) => quality::run(&corpora),
        None => Ok(<Arguments as clap::CommandFactory>::command().print_help()?),
    }
}
