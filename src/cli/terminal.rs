//! Printing that never panics, and never lets a file name or a token steer the terminal.

use std::ffi::OsString;
use std::io::{self, BufWriter, ErrorKind, Write};
use std::path::Path;
use std::sync::OnceLock;

use crate::display::{Fixed, printable};
use console::{Alignment, measure_text_width, pad_str, style};

static PROGRAM: OnceLock<OsString> = OnceLock::new();

/// Keeps the name that the program was called by, for the commands that it suggests.
pub fn remember_program(name: Option<&OsString>) {
    name.into_iter().for_each(|name| _ = PROGRAM.set(name.clone()));
}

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
    let mut output = BufWriter::new(io::stdout().lock());
    serde_json::to_writer_pretty(&mut output, value).map_err(io::Error::from)?;
    Ok(writeln!(output).and_then(|()| output.flush())?)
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
    let remedy = error.downcast_ref().map_or("", super::remedy::remedy);
    print_aside(&format!("{label} {about}{}{remedy}", printable(&error.to_string())));
}

/// Whether the reader of our output has gone, as `head` does. That is no failure.
pub fn is_closed_pipe(error: &anyhow::Error) -> bool {
    let cause = match error.downcast_ref() {
        Some(crate::Error::Io { cause, .. }) => Some(cause),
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
    let program = PROGRAM.get().map_or("bigram".as_ref(), OsString::as_os_str);
    let run = if run.to_string_lossy().starts_with('-') {
        Path::new(".").join(run)
    } else {
        run.to_owned()
    };
    format!("{} {words} {}", quoted(program.as_ref()), quoted(&run))
}

/// Rows in columns. `alignments` has a `<` or a `>` for each column.
pub fn table(alignments: &str, rows: &[Vec<String>]) -> String {
    let columns = Columns::fitting(alignments, rows);
    Vec::from_iter(rows.iter().map(|row| columns.line(row))).join("\n")
}

/// The width and the alignment of each column, so that a long table can be printed as it is made.
pub struct Columns(Vec<(usize, Alignment)>);

impl Columns {
    pub fn fitting(alignments: &str, rows: impl IntoIterator<Item = impl AsRef<[String]>>) -> Self {
        let side = |side| if side == '<' { Alignment::Left } else { Alignment::Right };
        let mut columns = Vec::from_iter(alignments.chars().map(|mark| (0, side(mark))));
        for row in rows {
            for ((width, _), cell) in columns.iter_mut().zip(row.as_ref()) {
                *width = measure_text_width(cell).max(*width);
            }
        }
        Self(columns)
    }

    pub fn line(&self, row: &[String]) -> String {
        let cells =
            row.iter().zip(&self.0).map(|(cell, &(width, side))| pad_str(cell, width, side, None));
        Vec::from_iter(cells).join("  ").trim_end().to_owned()
    }
}

/// A row of column titles.
pub fn titles(titles: &[&str]) -> Vec<String> {
    titles.iter().map(|title| style(title).bold().to_string()).collect()
}

/// The perplexity of a loss, which can be astronomical.
pub struct Perplexity(pub f64);

impl std::fmt::Display for Perplexity {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        let perplexity = self.0.exp();
        if self.0 < 20.0 {
            Fixed::<2>(perplexity).fmt(formatter)
        } else {
            write!(formatter, "{perplexity:.2e}")
        }
    }
}

pub fn perplexity(loss: f64) -> String {
    Perplexity(loss).to_string()
}
