//! Printing that never panics, and never passes on control characters from a file name or a token.

use std::ffi::OsString;
use std::io::{self, BufWriter, ErrorKind, IsTerminal, Write};
use std::path::Path;
use std::sync::OnceLock;

use console::{Alignment, measure_text_width, pad_str, style};

use super::remedy;
use crate::Warning;
use crate::account::figures::Table;
use crate::support::display::{as_argument, printable};

/// The width of a terminal that has not been resized.
const COLUMNS: usize = 80;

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

/// Tells a user who has piped nothing in that the program is waiting for text.
pub fn ask_for_text() {
    if io::stdin().is_terminal() {
        print_aside("Type the text, then Ctrl-D on a line of its own.");
    }
}

pub fn print_warnings(warnings: impl IntoIterator<Item = Warning>) {
    warnings.into_iter().for_each(|warning| print_warning("", &warning));
}

/// `subject` says which run it is about, where there are several.
pub fn print_warning(subject: &str, warning: &Warning) {
    let label = style("warning:").yellow().bold().for_stderr();
    print_aside(&format!(
        "{label} {}{}",
        printable(&format!("{subject}{warning}")),
        remedy::for_warning(warning)
    ));
}

pub fn print_error(error: &anyhow::Error) {
    // The library's I/O errors name their file, so a bare `io::Error` comes from printing.
    let about = if error.is::<io::Error>() { "cannot write to standard output: " } else { "" };
    let label = style("error:").red().bold().for_stderr();
    let remedy = error.downcast_ref().map_or("", remedy::for_error);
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

/// A command to copy: this program as it was called, then `words`, then the run.
pub fn command(words: &str, run: &Path) -> String {
    let program = PROGRAM.get().map_or("bigram".as_ref(), OsString::as_os_str);
    format!("{} {words} {}", as_argument(program.as_ref()), as_argument(run))
}

/// `text`, broken at spaces into lines that fit a terminal.
pub fn wrapped(text: &str) -> String {
    lines_within(text, COLUMNS).join("\n")
}

/// Labels and their texts, in two columns. A long text is wrapped within its column.
pub fn labelled(facts: &[(impl AsRef<str>, String)]) -> String {
    let widths = facts.iter().map(|(label, _)| measure_text_width(label.as_ref()));
    let indent = widths.max().unwrap_or(0) + 2;
    let line = |(label, text): &(_, String)| {
        let label = style(format!("{:indent$}", AsRef::<str>::as_ref(label))).dim();
        let lines = lines_within(text, COLUMNS.saturating_sub(indent));
        format!("{label}{}", lines.join(&format!("\n{:indent$}", "")))
    };
    Vec::from_iter(facts.iter().map(line)).join("\n")
}

fn lines_within(text: &str, width: usize) -> Vec<String> {
    let mut lines = Vec::<String>::new();
    for word in text.split(' ') {
        match lines.last_mut() {
            Some(line) if measure_text_width(line) + measure_text_width(word) < width => {
                line.extend([" ", word])
            }
            _ => lines.push(word.into()),
        }
    }
    lines
}

/// A table of the library's account.
pub fn drawn(Table { titles, rows }: Table) -> String {
    table(&titles, rows)
}

/// [`drawn`], for a table whose first column is a number and whose second is a name. If that would
/// be too wide, the names are listed above it.
pub fn with_names(Table { mut titles, mut rows }: Table) -> String {
    let whole = table(&titles, rows.clone());
    if whole.lines().all(|line| measure_text_width(line) <= COLUMNS) {
        return whole;
    }
    let names = table(&titles[..2], rows.iter().map(|row| row[..2].to_vec()));
    titles.remove(1);
    rows.iter_mut().for_each(|row| _ = row.remove(1));
    format!("{names}\n\n{}", table(&titles, rows))
}

/// An aligned table. Each title starts with `<` or `>`, to align its column left or right.
pub fn table(titles: &[impl AsRef<str>], rows: impl IntoIterator<Item = Vec<String>>) -> String {
    Vec::from_iter(table_lines(titles, rows)).join("\n")
}

/// [`table`], a line at a time. To bound memory, only the first 10,000 rows set the column widths,
/// so a wider cell after them sticks out.
pub fn table_lines(
    titles: &[impl AsRef<str>],
    rows: impl IntoIterator<Item = Vec<String>>,
) -> impl Iterator<Item = String> {
    let heading =
        titles.iter().map(|title| style(&title.as_ref()[1..]).bold().to_string()).collect();
    let mut rows = [heading].into_iter().chain(rows);
    let measured = Vec::from_iter(rows.by_ref().take(10_000));
    let column = |(index, title): (usize, &str)| {
        let width = measured
            .iter()
            .filter_map(|row| row.get(index))
            .map(|cell| measure_text_width(cell))
            .max();
        (
            width.unwrap_or(0),
            if title.starts_with('<') { Alignment::Left } else { Alignment::Right },
        )
    };
    let columns = Vec::from_iter(titles.iter().map(AsRef::as_ref).enumerate().map(column));
    measured.into_iter().chain(rows).map(move |row| {
        let cells =
            row.iter().zip(&columns).map(|(cell, &(width, side))| pad_str(cell, width, side, None));
        Vec::from_iter(cells).join("  ").trim_end().to_owned()
    })
}
