//! Arguments, progress and printing. Only this module knows clap and indicatif.

mod arguments;
mod evaluate;
mod files;
mod progress;
mod sample;
mod score;
mod signals;
mod summary;
mod terminal;
mod train;

use std::io::Write;
use std::process::ExitCode;

use clap::CommandFactory;

pub use arguments::Arguments;
use arguments::Command;
pub use terminal::{is_closed_pipe, print_error};

pub fn run(command: Command) -> anyhow::Result<ExitCode> {
    signals::report_full_quota()?;
    match command {
        Command::Train(arguments) => return train::train(arguments),
        Command::Eval(arguments) => evaluate::eval(arguments)?,
        Command::Compare(arguments) => evaluate::compare(arguments)?,
        Command::Sample(arguments) => sample::sample(arguments)?,
        Command::Score(arguments) => score::score(arguments)?,
        Command::Report(arguments) => files::report(arguments)?,
        Command::Export(arguments) => files::export(arguments)?,
        Command::Completions { shell } => {
            // The generator panics on a closed pipe, so it writes to memory.
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Arguments::command(), "bigram", &mut script);
            std::io::stdout().write_all(&script)?;
        }
    }
    Ok(ExitCode::SUCCESS)
}
