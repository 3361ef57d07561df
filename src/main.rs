//! The `bigram` command. It is all in the library's `cli/`, which the Python package runs too.

/// It asks for huge pages and keeps freed ones, which spares a large run most of its page faults.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    bigram::cli::main(std::env::args_os()).into()
}
