//! Arguments, progress and printing. Only this module prints, or knows a flag.

mod arguments;
mod compare;
mod curve;
mod evaluate;
mod files;
mod inspect;
mod opening;
mod progress;
mod remedy;
mod sample;
mod score;
mod score_lines;
mod signals;
mod summary;
mod terminal;
mod train;

use std::backtrace::Backtrace;
use std::ffi::OsString;
use std::io::Write;
use std::sync::{Mutex, PoisonError};

use clap::{CommandFactory, Parser};

use arguments::{Arguments, Command};
use terminal::{heed_no_color, is_closed_pipe, print_error};

/// The whole program: parses `arguments`, runs the command, prints any error and returns the exit
/// code.
pub fn main(arguments: impl IntoIterator<Item = OsString>) -> u8 {
    let arguments = Vec::from_iter(arguments);
    heed_no_color();
    terminal::remember_program(arguments.first());
    let is_training = arguments.get(1).is_some_and(|command| command == "train");
    let parsed = Arguments::try_parse_from(arguments).unwrap_or_else(|error| {
        if is_training { remedy::with_setting_for_flag(error) } else { error }.exit()
    });
    match run(parsed.command) {
        Ok(code) => code,
        Err(error) if is_closed_pipe(&error) => 0,
        Err(error) => {
            print_error(&error);
            1
        }
    }
}

/// Runs a command. A panic is reported only if it unwinds this far, because the library catches its
/// dependencies' panics on damaged input and returns them as errors.
fn run(command: Command) -> anyhow::Result<u8> {
    static PANIC: Mutex<String> = Mutex::new(String::new());
    let latest_panic = || PANIC.lock().unwrap_or_else(PoisonError::into_inner);
    std::panic::set_hook(Box::new(move |panic| {
        *latest_panic() = format!("{panic}\n{}", Backtrace::capture())
    }));
    std::panic::catch_unwind(|| dispatch(command))
        .unwrap_or_else(|_| anyhow::bail!("this is a bug in bigram, which {}", latest_panic()))
}

fn dispatch(command: Command) -> anyhow::Result<u8> {
    signals::report_full_quota()?;
    match command {
        Command::Train(arguments) => return train::train(arguments),
        Command::Eval(arguments) => evaluate::eval(arguments)?,
        Command::Compare(arguments) => compare::compare(arguments)?,
        Command::Sample(arguments) => sample::sample(arguments)?,
        Command::Score(arguments) => score::score(arguments)?,
        Command::Inspect(arguments) => inspect::inspect(arguments)?,
        Command::Report(arguments) => files::report(arguments)?,
        Command::Split(arguments) => files::split(arguments)?,
        Command::Export(arguments) => files::export(arguments)?,
        Command::Completions { shell } => {
            // The generator panics on a closed pipe, so it writes to memory.
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Arguments::command(), "bigram", &mut script);
            std::io::stdout().write_all(&script)?;
        }
    }
    Ok(0)
}
