//! The command line, and its help.

use std::path::PathBuf;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Args, Parser, Subcommand, ValueEnum, value_parser};

use super::terminal::print_warnings;
use crate::{Checkpoint, LanguageModel, Run, Sampling, Settings, Split};

/// Train a bigram language model by gradient descent, and learn exactly how good it is.
#[derive(Parser)]
#[command(
    name = "bigram",
    version,
    after_help = "\
Examples:
  bigram train --config small.toml     Train on the built-in prose
  bigram train book.txt                Train on your own text
  bigram eval checkpoints/small        Measure perplexity on the test split
  bigram sample checkpoints/small      Let the model write"
)]
pub struct Arguments {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Train a model, or resume one
    #[command(after_help = "\
Examples:
  bigram train --config small.toml
  bigram train names.txt --set data.document=line
  bigram train shards/ --set tokenizer.kind=bpe
  bigram train checkpoints/book more.txt
  zcat crawl.gz | bigram train - --set data.format=jsonl
  bigram train --resume checkpoints/small --set train.steps=500

Presets: small.toml, places.toml, words.toml, overfit.toml, gpt2.toml.
A run's config.toml lists the settings; docs/settings.md explains them.")]
    Train(TrainArguments),

    /// Measure loss, perplexity and bits per byte, beside counted baselines
    #[command(after_help = "\
Examples:
  bigram eval checkpoints/small
  bigram eval checkpoints/small --split validation --checkpoint last
  bigram eval checkpoints/small other-book.txt --json")]
    Eval(EvalArguments),

    /// Generate text
    #[command(after_help = "\
Examples:
  bigram sample checkpoints/small --prompt \"The \" --temperature 0.8
  bigram sample checkpoints/places --count 20 --seed 7")]
    Sample(SampleArguments),

    /// Show the probability of each token of a text, or the loss of each line of a file
    #[command(after_help = "\
Examples:
  bigram score checkpoints/small \"the quiet harbour\"
  echo Valdorra | bigram score checkpoints/places
  bigram score checkpoints/small --lines corpus.txt --json")]
    Score(ScoreArguments),

    /// Show a text as inputs and targets, and the logits and probabilities of what comes next
    #[command(after_help = "Example:\n  bigram inspect checkpoints/small \"the q\" --top 5")]
    Inspect(InspectArguments),

    /// Rank runs by bits per byte on the same held-out text
    #[command(after_help = "\
Examples:
  bigram compare checkpoints/book checkpoints/book-2
  bigram compare checkpoints/book checkpoints/news --on letters.txt")]
    Compare(CompareArguments),

    /// Write one HTML page with a run's curves, beliefs and samples
    #[command(after_help = "\
Examples:
  bigram report checkpoints/small
  bigram report checkpoints/book checkpoints/book-2 --out both.html")]
    Report(ReportArguments),

    /// Write the model as ARPA, or as one dense tensor
    #[command(after_help = "\
Examples:
  bigram export checkpoints/words --format arpa --out words.arpa
  bigram export checkpoints/small --format safetensors --out small.safetensors")]
    Export(ExportArguments),

    /// Write a run's three splits as JSONL, to score another model on the same text
    #[command(after_help = "Example:\n  bigram split checkpoints/book --out splits")]
    Split(SplitArguments),

    /// Print a shell's completion script
    #[command(after_help = "Example:\n  source <(bigram completions bash)")]
    Completions {
        /// The shell to complete for
        shell: clap_complete::Shell,
    },
}

#[derive(Args)]
pub struct TrainArguments {
    /// Text, JSON, CSV, Parquet or token IDs: files, folders, or - for standard input. A run's
    /// folder stands for its tokenizer and its counts
    pub files: Vec<PathBuf>,
    /// A config: this path, else configs/FILE, else the built-in preset of that name
    #[arg(long, value_name = "FILE")]
    pub config: Option<PathBuf>,
    #[command(flatten)]
    pub overrides: Overrides,
    /// The run's folder [default: the next free one under checkpoints/]
    #[arg(long, value_name = "DIR")]
    pub out: Option<PathBuf>,
    /// Continue the run that this command began, or whose folder is given. Alone, continue the
    /// newest unfinished run
    #[arg(long)]
    pub resume: bool,
    /// Save and stop on reaching this step
    #[arg(long, value_name = "STEP", allow_negative_numbers = true)]
    pub stop_after: Option<u64>,
    /// Print the result as JSON, and the rest to standard error
    #[arg(long)]
    pub json: bool,
}

/// A run, and one of its checkpoints.
#[derive(Args)]
pub struct Weights {
    /// The run's folder
    pub run: PathBuf,
    /// The weights with the lowest validation loss, or the latest
    #[arg(long, default_value = "best")]
    pub checkpoint: Checkpoint,
}

#[derive(Args)]
pub struct Overrides {
    /// Override a setting; the value is TOML, and a bare word is a string. A trained run takes only
    /// the settings that say how to read a file, such as data.format
    #[arg(long, value_name = "KEY=VALUE", value_parser = key_and_value)]
    pub set: Vec<(String, String)>,
}

#[derive(Args)]
pub struct EvalArguments {
    #[command(flatten)]
    pub weights: Weights,
    /// Score all of these files or folders, in place of a split; - is standard input
    pub files: Vec<PathBuf>,
    /// The split to score
    #[arg(long, default_value = "test", conflicts_with_all = ["files", "set"])]
    pub split: Split,
    /// Give one row for each of FILES
    #[arg(long, requires = "files")]
    pub each: bool,
    #[command(flatten)]
    pub reading: Overrides,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
#[command(allow_negative_numbers = true)]
pub struct SampleArguments {
    #[command(flatten)]
    pub weights: Weights,
    /// Text to go on from; a bigram heeds only its last token
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    pub prompt: Option<String>,
    /// The most tokens in a sample; a document may end sooner
    #[arg(long, value_name = "N", default_value_t = Sampling::default().tokens)]
    #[arg(value_parser = value_parser!(u64).range(1..))]
    pub tokens: u64,
    /// How many samples [default: 10 documents, or 1 continuous text]
    #[arg(long, value_name = "N", value_parser = value_parser!(u64).range(1..))]
    pub count: Option<u64>,
    /// Below 1 is tamer, above 1 wilder; 0 always takes the likeliest token
    #[arg(long, value_name = "T", default_value_t = 1.0)]
    #[arg(value_parser = number("0 or more", |t| t >= 0.0))]
    pub temperature: f64,
    /// Draw from the K likeliest tokens
    #[arg(long, value_name = "K", value_parser = value_parser!(u32).range(1..))]
    pub top_k: Option<u32>,
    /// Draw from the fewest likeliest tokens whose probabilities reach P
    #[arg(long, value_name = "P", default_value_t = 1.0)]
    #[arg(value_parser = number("above 0 and at most 1", |p| p > 0.0 && p <= 1.0))]
    pub top_p: f64,
    /// The same seed gives the same text [default: 0]
    #[arg(long, value_name = "S")]
    pub seed: Option<u64>,
}

#[derive(Args)]
pub struct ScoreArguments {
    #[command(flatten)]
    pub weights: Weights,
    /// The text [default: standard input]
    pub text: Option<String>,
    /// Give one result for each line or record of these files or folders; - is standard input
    #[arg(long, value_name = "FILE", num_args = 1.., conflicts_with = "text")]
    pub lines: Vec<PathBuf>,
    #[command(flatten)]
    pub reading: Overrides,
    /// Print JSON; with --lines, one object a line
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
pub struct InspectArguments {
    #[command(flatten)]
    pub weights: Weights,
    /// The text to go on from; - is standard input
    #[arg(allow_hyphen_values = true)]
    pub text: String,
    /// How many of the likeliest next tokens to show
    #[arg(long, value_name = "N", default_value_t = 10)]
    #[arg(value_parser = value_parser!(u32).range(1..))]
    pub top: u32,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
pub struct CompareArguments {
    /// The runs' folders
    #[arg(required = true, value_name = "RUN")]
    pub runs: Vec<PathBuf>,
    /// The split to score; keep test for the final choice
    #[arg(long, default_value = "validation")]
    #[arg(value_parser = PossibleValuesParser::new(["validation", "test"])
        .try_map(|name| Split::from_str(&name, false)))]
    pub split: Split,
    /// Score these files or folders in place of a split, so that runs of any corpus compare
    #[arg(long, value_name = "FILE", num_args = 1.., conflicts_with = "split")]
    pub on: Vec<PathBuf>,
    #[command(flatten)]
    pub reading: Overrides,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
pub struct ReportArguments {
    /// The run's folder, or several to lay their curves over each other
    #[arg(required = true, value_name = "RUN")]
    pub runs: Vec<PathBuf>,
    /// The page [default: report.html, in the run's folder or, for several runs, here]
    #[arg(long, value_name = "FILE")]
    pub out: Option<PathBuf>,
    /// Replace FILE if it exists
    #[arg(long)]
    pub force: bool,
}

#[derive(Args)]
pub struct SplitArguments {
    /// The run's folder
    pub run: PathBuf,
    /// The folder for train.jsonl, validation.jsonl and test.jsonl
    #[arg(long, value_name = "DIR")]
    pub out: PathBuf,
    /// Replace those files if they exist
    #[arg(long)]
    pub force: bool,
}

#[derive(Args)]
pub struct ExportArguments {
    #[command(flatten)]
    pub weights: Weights,
    /// What to write
    #[arg(long)]
    pub format: ExportFormat,
    /// The file to write; - is standard output, and a name that ends in .gz is compressed
    #[arg(long, value_name = "FILE")]
    pub out: PathBuf,
    /// Replace FILE if it exists
    #[arg(long)]
    pub force: bool,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum ExportFormat {
    /// A back-off model for KenLM or SRILM
    Arpa,
    /// One V x V f32 tensor, log_probs
    Safetensors,
}

impl Overrides {
    pub fn applied_to(&self, mut settings: Settings) -> crate::Result<Settings> {
        for (key, value) in &self.set {
            settings.set(key, value)?;
        }
        Ok(settings)
    }
}

impl Weights {
    pub fn open(&self) -> crate::Result<LanguageModel> {
        let model = Run::open(&self.run)?.language_model(self.checkpoint)?;
        print_warnings(model.warning());
        Ok(model)
    }
}

fn key_and_value(text: &str) -> Result<(String, String), &'static str> {
    let (key, value) =
        text.split_once('=').ok_or("write it as KEY=VALUE, such as train.steps=200")?;
    Ok((key.to_owned(), value.to_owned()))
}

fn number(
    expected: &'static str,
    is_allowed: fn(f64) -> bool,
) -> impl Fn(&str) -> Result<f64, String> + Clone {
    move |text| {
        text.parse()
            .ok()
            .filter(|&value: &f64| value.is_finite() && is_allowed(value))
            .ok_or(format!("it must be {expected}"))
    }
}
