//! Printing that never panics, and never lets a file name or a token steer the terminal.

use std::io::{self, ErrorKind, Write};
use std::path::Path;

use bigram::display::printable;
use console::{Alignment, measure_text_width, pad_str, style};

/// `NO_COLOR` wins over everything, as it does in clap's own output. `console` lets
/// `CLICOLOR_FORCE` win.
pub fn heed_no_color() {
    if std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty()) {
        console::set_colors_enabled(false);
        console::set_colors_enabled_stderr(false);
    }
}

/// Writes lines to standard output.
pub fn print(text: &str) -> io::Result<()> {
    writeln!(io::stdout(), "{text}")
}

pub fn print_json(value: &impl serde::Serialize) -> anyhow::Result<()> {
    Ok(print(&serde_json::to_string_pretty(value)?)?)
}

/// Writes lines to standard error. If that fails there is nowhere left to say so.
pub fn print_aside(text: &str) {
    _ = writeln!(io::stderr(), "{text}");
}

pub fn print_warning(warning: &str) {
    print_aside(&format!(
        "{} {}",
        style("warning:").yellow().bold().for_stderr(),
        printable(warning)
    ));
}

pub fn print_error(error: &anyhow::Error) {
    // The library names the file in its own errors. A bare one comes from our printing.
    let about = if error.is::<io::Error>() { "cannot write to standard output: " } else { "" };
    let label = style("error:").red().bold().for_stderr();
    print_aside(&format!("{label} {about}{}", printable(&error.to_string())));
}

/// Whether the reader of our output has gone, as `head` does. That is no failure.
pub fn is_closed_pipe(error: &anyhow::Error) -> bool {
    let cause = match error.downcast_ref() {
        Some(bigram::Error::Io { cause, .. }) => Some(cause),
        _ => error.downcast_ref::<io::Error>(),
    };
    cause.is_some_and(|cause| cause.kind() == ErrorKind::BrokenPipe)
}

pub fn shown(path: &Path) -> String {
    let here = std::env::current_dir().unwrap_or_default();
    let relative = path.strip_prefix(here).ok().filter(|relative| !relative.as_os_str().is_empty());
    printable(&relative.unwrap_or(path).to_string_lossy())
}

/// A command to copy: this program as it was called, then `words`, then the run.
pub fn command(words: &str, run: &Path) -> String {
    let quoted = |word: &Path| {
        let word = printable(&word.to_string_lossy());
        let is_plain = word
            .chars()
            .all(|c| c.is_alphanumeric() || "_-./:".contains(c) || c == std::path::MAIN_SEPARATOR);
        if is_plain { word } else { format!("'{}'", word.replace('\'', r"'\''")) }
    };
    let program = std::env::args_os().next().unwrap_or("bigram".into());
    let run = if run.to_string_lossy().starts_with('-') {
        Path::new(".").join(run)
    } else {
        run.to_owned()
    };
    format!("{} {words} {}", quoted(program.as_ref()), quoted(&run))
}

/// Rows in columns. `alignments` has a `<` or a `>` for each column.
pub fn table(alignments: &str, rows: &[Vec<String>]) -> String {
    let width = |column: usize| {
        rows.iter()
            .filter_map(|row| row.get(column))
            .map(|cell| measure_text_width(cell))
            .max()
            .unwrap_or(0)
    };
    let columns: Vec<_> = (alignments.chars().enumerate())
        .map(|(column, side)| {
            (width(column), if side == '<' { Alignment::Left } else { Alignment::Right })
        })
        .collect();
    let line = |row: &Vec<String>| {
        let cells: Vec<_> = row
            .iter()
            .zip(&columns)
            .map(|(cell, &(width, side))| pad_str(cell, width, side, None))
            .collect();
        cells.join("  ").trim_end().to_owned()
    };
    rows.iter().map(line).collect::<Vec<_>>().join("\n")
}

/// A row of column titles.
pub fn titles(titles: &[&str]) -> Vec<String> {
    titles.iter().map(|title| style(title).bold().to_string()).collect()
}

/// A perplexity, which can be astronomical.
pub fn perplexity(loss: f64) -> String {
    if loss < 20.0 { format!("{:.2}", loss.exp()) } else { format!("{:.2e}", loss.exp()) }
}
