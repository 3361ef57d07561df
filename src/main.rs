//! The `bigram` command. It is all in the library's `cli/`, which the Python package runs too.

fn main() -> std::process::ExitCode {
    bigram::cli::main(std::env::args_os()).into()
}
