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

use std::backtrace::Backtrace;
use std::io::Write;
use std::process::ExitCode;
use std::sync::{Mutex, PoisonError};

use clap::CommandFactory;

pub use arguments::Arguments;
use arguments::Command;
pub use terminal::{heed_no_color, is_closed_pipe, print_error};

/// Runs a command. A panic is reported only if it gets this far: the library turns those of its
/// dependencies, on damaged input, into errors.
pub fn run(command: Command) -> anyhow::Result<ExitCode> {
    static PANIC: Mutex<String> = Mutex::new(String::new());
    let latest_panic = || PANIC.lock().unwrap_or_else(PoisonError::into_inner);
    std::panic::set_hook(Box::new(move |panic| {
        *latest_panic() = format!("{panic}\n{}", Backtrace::capture())
    }));
    std::panic::catch_unwind(|| dispatch(command))
        .unwrap_or_else(|_| anyhow::bail!("this is a bug in bigram, which {}", latest_panic()))
}

fn dispatch(command: Command) -> anyhow::Result<ExitCode> {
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
