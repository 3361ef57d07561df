//! The `bigram` command. It is all in the library's `cli/`, which the Python package runs too.

/// mimalloc uses huge pages and reuses freed ones, which spares a large run most page faults.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    bigram::cli::main(std::env::args_os()).into()
}
