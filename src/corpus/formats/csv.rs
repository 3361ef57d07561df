//! A table with a header row, and a document in each row after it.
//!
//! CSV libraries forgive stray quotes by dropping them or merging rows. This parser refuses them.

use std::borrow::Cow;
use std::io::Read;

use super::normalize::{Normalization, with_line_feeds};
use super::sink::{Field, Sink, choose_among};
use super::text_reader::TextReader;
use crate::config::Format;
use crate::corpus::bytes::extensions;
use crate::error::{Error, Result};
use crate::support::display::counted;

/// The separator for a table of one column, whose text may hold tabs, semicolons and commas. It is
/// ASCII's unit separator, which ordinary text lacks.
const NO_SEPARATOR: u8 = 0x1F;
const SEPARATORS: [u8; 4] = [b'\t', b';', b',', NO_SEPARATOR];

pub(super) fn read(source: &mut dyn Read, sink: &mut Sink) -> Result<()> {
    let text = &mut TextReader::new(source, Normalization::Verbatim, sink);
    let has_quotes = sink.reader.data.format != Format::Tsv;
    // The separator is known from the format, from Excel's `sep=` line, or else from the header.
    let mut known_separator = (!has_quotes).then_some(b'\t');
    let mut header: Option<CsvHeader> = None;
    while !(text.has_ended() && text.unread().is_empty()) {
        let unread = text.unread();
        let line = text.line();
        let separator =
            known_separator.unwrap_or_else(|| likeliest_separator(unread, text.has_ended(), sink));
        let is_spaced = header.as_ref().is_none_or(|header| header.is_spaced);
        let dialect = Dialect { separator, has_quotes, is_spaced };
        let (cells, length) = match first_row(unread, dialect, text.has_ended()) {
            Parsed::Row(cells, length) => (cells, length),
            Parsed::Unfinished => {
                text.extend_record(sink)?;
                continue;
            }
            Parsed::Malformed => return Err(unclosed_quote(line, sink)),
        };
        if let Some(header) = &header {
            header.read_row(&cells, separator, line, sink)?;
        } else if let Some(stated) = stated_separator(&unread[..length]).filter(|_| line == 1) {
            known_separator = Some(stated);
        } else if !is_blank(&cells) {
            let mut after_separators = unread[..length].split(char::from(separator)).skip(1);
            let is_spaced = after_separators.all(|name| name.starts_with(' '));
            header = Some(CsvHeader::new(&cells, is_spaced, line, sink)?);
            known_separator = Some(separator);
        }
        text.take(length);
    }
    Ok(())
}

/// The separator that `row` names, if it is Excel's `sep=` line.
fn stated_separator(row: &str) -> Option<u8> {
    match row.trim_end_matches(['\r', '\n']).trim_matches('"').strip_prefix("sep=")?.as_bytes() {
        &[separator] => Some(separator),
        _ => None,
    }
}

fn is_blank(cells: &[Cow<str>]) -> bool {
    cells.iter().all(|cell| cell.trim().is_empty())
}

fn unclosed_quote(line: u64, sink: &Sink) -> Error {
    sink.error(format!(
        "line {line} has a cell that opens with a quote and is not closed by one. If the file is \
         whole, put such a cell in quotes and double those inside it, as spreadsheets do. If it \
         has tabs and no quoting, set data.format = \"tsv\""
    ))
}

#[derive(Clone, Copy)]
struct Dialect {
    separator: u8,
    has_quotes: bool,
    /// Whether a space after a separator belongs to it, as in `id, text`.
    is_spaced: bool,
}

enum Parsed<'t> {
    /// Its cells, and its length with its line end.
    Row(Vec<Cow<'t, str>>, usize),
    /// The text ends before the row does.
    Unfinished,
    /// A cell opens with a quote, and is not closed by one.
    Malformed,
}

/// Parses the first row of `text`. `is_all` says that `text` reaches the end of the file.
fn first_row(text: &str, dialect: Dialect, is_all: bool) -> Parsed<'_> {
    let Dialect { separator, has_quotes, is_spaced } = dialect;
    let mut cells = Vec::new();
    let mut rest = text;
    loop {
        let length = if let Some(quoted) = rest.strip_prefix('"').filter(|_| has_quotes) {
            let Some(end) = closing_quote(quoted) else {
                return if is_all { Parsed::Malformed } else { Parsed::Unfinished };
            };
            let cell = &quoted[..end];
            cells.push(if cell.contains('"') {
                cell.replace("\"\"", "\"").into()
            } else {
                cell.into()
            });
            end + 2
        } else {
            let end =
                memchr::memchr3(separator, b'\n', b'\r', rest.as_bytes()).unwrap_or(rest.len());
            cells.push(rest[..end].into());
            end
        };
        rest = &rest[length..];
        let line_end = match rest.as_bytes() {
            [] | [b'\r'] if !is_all => return Parsed::Unfinished,
            [] => 0,
            [b'\r', b'\n', ..] => 2,
            [b'\r' | b'\n', ..] => 1,
            [next, ..] if *next != separator => return Parsed::Malformed,
            _ => {
                rest = &rest[1..];
                rest = rest.strip_prefix(' ').filter(|_| is_spaced).unwrap_or(rest);
                continue;
            }
        };
        return Parsed::Row(cells, text.len() - rest.len() + line_end);
    }
}

/// The offset of the first quote that is not doubled. `text` starts after a cell's opening quote.
fn closing_quote(text: &str) -> Option<usize> {
    let mut quotes = memchr::memchr_iter(b'"', text.as_bytes());
    loop {
        let at = quotes.next()?;
        if !text[at + 1..].starts_with('"') {
            return Some(at);
        }
        quotes.next();
    }
}

struct CsvHeader {
    names: Vec<String>,
    /// The column of `data.field`.
    column: usize,
    /// Whether it has a space after each separator.
    is_spaced: bool,
}

impl CsvHeader {
    fn new(cells: &[Cow<str>], is_spaced: bool, line: u64, sink: &Sink) -> Result<Self> {
        let field = &sink.reader.data.field;
        let names = Vec::from_iter(cells.iter().map(|name| name.trim().to_owned()));
        match columns_named(field, cells)[..] {
            [column] => Ok(Self { names, column, is_spaced }),
            [] => Err(sink.error(format!(
                "the header, line {line}, has no column {field:?}: {}, remove any lines above the \
                 real header, or set data.format = \"text\"",
                choose_among(&names)
            ))),
            _ => {
                let problem =
                    format!("the header has several columns {field:?}: rename all but one");
                Err(sink.error(problem))
            }
        }
    }

    fn read_row(
        &self,
        cells: &[Cow<str>],
        separator: u8,
        line: u64,
        sink: &mut Sink,
    ) -> Result<()> {
        let Self { names, column, .. } = self;
        let swallows_rows = |cell: &Cow<str>| {
            let line_ends = with_line_feeds(cell).matches('\n').count();
            line_ends > 0 && cell.matches('\t').count() == line_ends * (names.len() - 1)
        };
        let has_tabs = separator == b'\t' || names.len() == 1 && extensions(sink.path).0 == "tsv";
        if sink.is_guessed && has_tabs && cells.iter().any(swallows_rows) {
            return Err(sink.error(format!(
                "line {line} has a quote that seems to swallow the rows after it: set data.format \
                 = \"tsv\" if quotes are only text, or data.format = \"csv\" if this is one cell \
                 of several lines"
            )));
        }
        // An empty line is no record, and a table that was joined from several repeats its header.
        if cells == [""] || names.len() > 1 && cells.iter().map(|cell| cell.trim()).eq(names) {
            return Ok(());
        }
        if !is_blank(cells) && !cells.get(names.len()..).is_some_and(is_blank) {
            return Err(sink.error(format!(
                "line {line} has {}, and the header has {}. If the file is whole, put quotes \
                 around any cell that holds a separator or a line end",
                counted(cells.len() as u64, "cell"),
                names.len()
            )));
        }
        let as_json = || {
            let field =
                |(name, cell)| format!("{}:{}", serde_json::json!(name), serde_json::json!(cell));
            format!("{{{}}}", Vec::from_iter(names.iter().zip(cells).map(field)).join(","))
        };
        sink.record(&Field::of_text(cells.get(*column).map_or("", |cell| cell)), line, as_json)
    }
}

/// The columns named exactly `field` or, if there are none, named `field` in any letter case.
fn columns_named(field: &str, header: &[Cow<str>]) -> Vec<usize> {
    let is_exact = header.iter().any(|name| name.trim() == field);
    let fits = |name: &str| {
        if is_exact { name == field } else { name.to_lowercase() == field.to_lowercase() }
    };
    (0..header.len()).filter(|&at| fits(header[at].trim())).collect()
}

/// The separator that gives the first row a column `data.field`, or else the most columns.
fn likeliest_separator(text: &str, is_all: bool, sink: &Sink) -> u8 {
    let dialect = |separator| Dialect { separator, has_quotes: true, is_spaced: true };
    let fit = |&separator: &u8| match first_row(text, dialect(separator), is_all) {
        Parsed::Row(cells, _) => {
            (!columns_named(&sink.reader.data.field, &cells).is_empty(), cells.len())
        }
        // An unfinished row wins, so that the caller reads more before a separator is chosen.
        Parsed::Unfinished => (true, usize::MAX),
        Parsed::Malformed => (false, 0),
    };
    // On a tie `max_by_key` takes the last, so the order of `SEPARATORS` matters.
    SEPARATORS.into_iter().max_by_key(fit).unwrap_or(b',')
}
