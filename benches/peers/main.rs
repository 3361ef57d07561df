//! Times bigram beside its peers, in one run. `docs/benchmarks.md` has the set-up and the results.

mod adding;
mod corners;
mod input;
mod kenlm;
mod measure;
mod quality;
mod reading;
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
    /// Equal work beside KenLM: a folder with Penn Treebank, and any large UTF-8 texts
    Kenlm { kenlm: PathBuf, folder: PathBuf, corpora: Vec<PathBuf> },
    /// The defaults' perplexity over Kneser-Ney's: on each corpus's test split, and on a text
    /// from elsewhere
    Quality { elsewhere: PathBuf, corpora: Vec<PathBuf> },
    /// The table model beside PyTorch, on Tiny Shakespeare
    Table { corpus: PathBuf, python: PathBuf },
    /// Counting a large UTF-8 text, beside a bare loop and each tokenizer.json alone
    Reading { corpus: PathBuf, tokenizers: Vec<PathBuf> },
    /// Records, token IDs and `score --lines` from that text, beside zcat, NumPy and KenLM
    Input { corpus: PathBuf, kenlm: PathBuf, python: PathBuf },
    /// Adding up the runs of 8 and of 64 shards of that text
    Adding { corpus: PathBuf },
    /// Many small files, sampling, `eval --each` and threads, each beside its usual form
    Corners { corpus: PathBuf },
}

fn main() -> anyhow::Result<()> {
    match Arguments::parse().benchmark {
        Some(Benchmark::Kenlm { kenlm, folder, corpora }) => kenlm::run(&folder, &corpora, &kenlm),
        Some(Benchmark::Quality { elsewhere, corpora }) => quality::run(&corpora, &elsewhere),
        Some(Benchmark::Table { corpus, python }) => table::run(&corpus, &python),
        Some(Benchmark::Reading { corpus, tokenizers }) => reading::run(&corpus, &tokenizers),
        Some(Benchmark::Input { corpus, kenlm, python }) => input::run(&corpus, &kenlm, &python),
        Some(Benchmark::Adding { corpus }) => adding::run(&corpus),
        Some(Benchmark::Corners { corpus }) => corners::run(&corpus),
        None => Ok(<Arguments as clap::CommandFactory>::command().print_help()?),
    }
}
