//! A table with a header row, and a document in each row after it.
//!
//! CSV libraries forgive stray quotes: they drop them, or run rows together. This does not.

use std::borrow::Cow;
use std::io::Read;

use super::decode::decode;
use super::lines::record_too_long;
use super::normalize::with_line_feeds;
use super::sink::{Field, Sink, choose_among};
use crate::config::Format;
use crate::corpus::bytes::extensions;
use crate::corpus::chunk::LONGEST_RECORD;
use crate::error::Result;
use crate::support::display::counted;

/// Stands for the separator of a table that has one column, whose text may hold any of the others.
const NO_SEPARATOR: u8 = 0x1F;
const SEPARATORS: [u8; 4] = [b'\t', b';', b',', NO_SEPARATOR];

pub(super) fn read(stream: impl Read, sink: &mut Sink) -> Result<()> {
    let is_tsv = sink.reader.data.format == Format::Tsv;
    let mut table =
        Table { separator: is_tsv.then_some(b'\t'), has_quotes: !is_tsv, ..Table::default() };
    decode(stream, sink, &mut |text, sink| table.push(text, false, sink))?;
    table.push("", true, sink)
}

enum Parsed<'t> {
    /// Its cells, and its length with its line end.
    Row(Vec<Cow<'t, str>>, usize),
    /// The text ends before the row does.
    Unfinished,
    /// A cell opens with a quote, and is not closed by one.
    Malformed,
}

/// The first row of `text`. `is_all` says that nothing more will come.
fn first_row(text: &str, separator: u8, has_quotes: bool, is_all: bool) -> Parsed<'_> {
    let mut cells = Vec::new();
    let mut rest = text;
    loop {
        let length = if let Some(quoted) = rest.strip_prefix('"').filter(|_| has_quotes) {
            // A quote that is not doubled closes the cell.
            let mut quotes = memchr::memchr_iter(b'"', quoted.as_bytes());
            let closing = std::iter::from_fn(|| {
                quotes
                    .next()
                    .map(|at| (at, quoted[at + 1..].starts_with('"') && quotes.next().is_some()))
            });
            let Some((end, _)) = { closing }.find(|&(_, is_doubled)| !is_doubled) else {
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
                continue;
            }
        };
        return Parsed::Row(cells, text.len() - rest.len() + line_end);
    }
}

#[derive(Default)]
struct Table {
    /// The text of the row that has not ended yet.
    pending: String,
    /// A long row is parsed again only once it has grown to this length.
    next_attempt: usize,
    /// The lines before `pending`.
    lines: u64,
    /// It is known from the format, from Excel's `sep=` line, or else from the header.
    separator: Option<u8>,
    has_quotes: bool,
    header: Option<Header>,
}

struct Header {
    names: Vec<String>,
    /// The column of `data.field`.
    column: usize,
}

impl Table {
    fn push(&mut self, text: &str, is_all: bool, sink: &mut Sink) -> Result<()> {
        let mut pending = std::mem::take(&mut self.pending) + text;
        let mut rest = pending.as_str();
        while !rest.is_empty() && (rest.len() >= self.next_attempt || is_all) {
            let line = self.lines + 1;
            let separator =
                self.separator.unwrap_or_else(|| likeliest_separator(rest, is_all, sink));
            match first_row(rest, separator, self.has_quotes, is_all) {
                Parsed::Row(cells, length) => {
                    match rest[..length].trim_end_matches(['\r', '\n']).trim_matches('"').as_bytes()
                    {
                        &[b's', b'e', b'p', b'=', stated] if line == 1 => {
                            self.separator = Some(stated)
                        }
                        _ => self.take_row(&cells, separator, line, sink)?,
                    }
                    self.lines += with_line_feeds(&rest[..length]).matches('\n').count() as u64;
                    self.next_attempt = 0;
                    rest = &rest[length..];
                }
                Parsed::Unfinished if rest.len() > LONGEST_RECORD => {
                    return Err(record_too_long(sink.path, line));
                }
                Parsed::Unfinished => self.next_attempt = rest.len() + 1 + rest.len() / 1024 * 256,
                Parsed::Malformed => {
                    return Err(sink.error(format!(
                        "line {line} has a cell that opens with a quote and is not closed by one. If the file \
                         is whole, put such a cell in quotes and double those inside it, as spreadsheets do. If it has \
                         tabs and no quoting, set data.format = \"tsv\""
                    )));
                }
            }
        }
        pending.drain(..pending.len() - rest.len());
        self.pending = pending;
        Ok(())
    }

    fn take_row(
        &mut self,
        cells: &[Cow<str>],
        separator: u8,
        line: u64,
        sink: &mut Sink,
    ) -> Result<()> {
        let is_blank = |cells: &[Cow<str>]| cells.iter().all(|cell| cell.trim().is_empty());
        let Some(Header { names, column, .. }) = &self.header else {
            if !is_blank(cells) {
                self.header = Some(Header::new(cells, line, sink)?);
                self.separator = Some(separator);
            }
            return Ok(());
        };
        let swallows_rows = |cell: &Cow<str>| {
            let line_ends = with_line_feeds(cell).matches('\n').count();
            line_ends > 0 && cell.matches('\t').count() == line_ends * (names.len() - 1)
        };
        let has_tabs = separator == b'\t' || names.len() == 1 && extensions(sink.path).0 == "tsv";
        if sink.is_guessed && has_tabs && cells.iter().any(swallows_rows) {
            return Err(sink.error(format!(
                "line {line} has a quote that seems to swallow the rows after it: set data.format = \"tsv\" if quotes are \
                 only text, or data.format = \"csv\" if this is one cell of several lines"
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

impl Header {
    fn new(cells: &[Cow<str>], line: u64, sink: &Sink) -> Result<Self> {
        let field = &sink.reader.data.field;
        let names = Vec::from_iter(cells.iter().map(|name| name.trim().to_owned()));
        match columns_named(field, cells)[..] {
            [column] => Ok(Self { names, column }),
            [] => Err(sink.error(format!(
                "the header, line {line}, has no column {field:?}: {}, remove any lines above the real \
                 header, or set data.format = \"text\"",
                choose_among(&names)
            ))),
            _ => Err(sink.error(format!("the header has several columns {field:?}: rename all but one"))),
        }
    }
}

/// Those with just that name or, if there are none, with that name in any letter case.
fn columns_named(field: &str, header: &[Cow<str>]) -> Vec<usize> {
    let is_exact = header.iter().any(|name| name.trim() == field);
    let fits = |name: &str| {
        if is_exact { name == field } else { name.to_lowercase() == field.to_lowercase() }
    };
    (0..header.len()).filter(|&at| fits(header[at].trim())).collect()
}

/// The one that gives the first row a column `data.field`, or else the most columns.
fn likeliest_separator(text: &str, is_all: bool, sink: &Sink) -> u8 {
    let fit = |&separator: &u8| match first_row(text, separator, true, is_all) {
        Parsed::Row(cells, _) => {
            (!columns_named(&sink.reader.data.field, &cells).is_empty(), cells.len())
        }
        // Until every reading of the row has ended, none can be chosen.
        Parsed::Unfinished => (true, usize::MAX),
        Parsed::Malformed => (false, 0),
    };
    // Of equals, the last is taken.
    SEPARATORS.into_iter().max_by_key(fit).unwrap_or(b',')
}
