//! A table with a header row, and a document in each row after it.

use std::io::Read;

use csv_core::{ReadFieldResult, ReaderBuilder};

use super::decode::decode;
use super::lines::record_too_long;
use super::normalize::with_line_feeds;
use super::sink::choose_among;
use super::{Field, Sink};
use crate::corpus::LONGEST_RECORD;
use crate::display::counted;
use crate::error::Result;

/// Stands for the separator of a table that has one column, whose text may hold any of the three.
const NO_SEPARATOR: u8 = 0x1F;

pub(super) fn read(stream: impl Read, sink: &mut Sink) -> Result<()> {
    let (mut start, mut table) = (String::new(), None);
    let mut push = |text: &str, is_end: bool, sink: &mut Sink| {
        let text = match &table {
            Some(_) => text,
            // The separator is not known until the header is whole.
            None => {
                start += text;
                let is_blank = |c: char| c.is_whitespace() || ",;".contains(c);
                let has_line = start.trim_start_matches(is_blank).contains(['\n', '\r']);
                if !has_line && !is_end && start.len() < LONGEST_RECORD {
                    return Ok(());
                }
                &start
            }
        };
        let table =
            table.get_or_insert_with(|| Table::new(separator(text, &sink.reader.data.field)));
        // The parser takes no input for the end of it.
        let mut inputs =
            [(text, !text.is_empty()), ("", is_end)].into_iter().filter(|&(_, is_due)| is_due);
        inputs.try_for_each(|(text, _)| table.push(text.as_bytes(), sink))
    };
    decode(stream, sink, &mut |text, sink| push(text, false, sink))?;
    push("", true, sink)
}

/// The one that gives the header a column `field`, or else the one that gives it the most columns.
fn separator(start: &str, field: &str) -> u8 {
    let header = start
        .split(['\n', '\r'])
        .find(|line| line.contains(|c: char| !c.is_whitespace() && !",;".contains(c)));
    let fit = |&separator: &u8| {
        let names = header.unwrap_or_default().split(char::from(separator));
        (names.clone().any(|name| name.trim().trim_matches('"').trim() == field), names.count())
    };
    // Of equals, the last is taken.
    [b'\t', b';', b',', NO_SEPARATOR].into_iter().max_by_key(fit).unwrap_or(b',')
}

struct Table {
    parser: csv_core::Reader,
    /// The cell so far, as the file has it and as it is meant.
    raw: Vec<u8>,
    cell: Vec<u8>,
    row: Vec<String>,
    row_bytes: usize,
    /// The line that the row starts on, and the line ends since then.
    line: u64,
    line_ends: u64,
    after_return: bool,
    /// The columns' names, and which is the text.
    header: Option<(Vec<String>, usize)>,
}

impl Table {
    fn new(separator: u8) -> Self {
        let parser = ReaderBuilder::new().delimiter(separator).build();
        let (raw, cell, row) = Default::default();
        Self {
            parser,
            raw,
            cell,
            row,
            row_bytes: 0,
            line: 1,
            line_ends: 0,
            after_return: false,
            header: None,
        }
    }

    fn push(&mut self, mut input: &[u8], sink: &mut Sink) -> Result<()> {
        let (is_end, mut buffer) = (input.is_empty(), [0; 4096]);
        while is_end || !input.is_empty() {
            let (result, read, written) = self.parser.read_field(input, &mut buffer);
            self.raw.extend(&input[..read]);
            self.cell.extend(&buffer[..written]);
            (input, self.row_bytes) = (&input[read..], self.row_bytes + read);
            if self.row_bytes > LONGEST_RECORD {
                return Err(record_too_long(sink.path, self.line));
            }
            match result {
                ReadFieldResult::End => break,
                ReadFieldResult::Field { record_end } => {
                    self.finish_cell(is_end, sink)?;
                    if record_end {
                        self.finish_row(sink)?;
                    }
                }
                ReadFieldResult::InputEmpty | ReadFieldResult::OutputFull => {}
            }
        }
        Ok(())
    }

    /// The parser forgives stray quotes, and would drop them or run rows together. This does not.
    fn finish_cell(&mut self, is_end: bool, sink: &Sink) -> Result<()> {
        // Before a row's first cell come blank lines, and the rest of the line end before them.
        let skipped = self
            .raw
            .iter()
            .take_while(|byte| self.row.is_empty() && b"\r\n".contains(byte))
            .count();
        let [before, own] = [&self.raw[..skipped], &self.raw[skipped..]].map(|bytes| {
            let is_rest_of_end = self.after_return && bytes.starts_with(b"\n");
            self.after_return = bytes.last().map_or(self.after_return, |&last| last == b'\r');
            (with_line_feeds(&String::from_utf8_lossy(bytes)).matches('\n').count()
                - usize::from(is_rest_of_end)) as u64
        });
        (self.line, self.line_ends) = (self.line + before, self.line_ends + own);

        let raw =
            &self.raw[skipped..self.raw.len().saturating_sub(usize::from(!is_end)).max(skipped)];
        let quotes = || memchr::memchr_iter(b'"', &self.cell).count();
        if raw.starts_with(b"\"")
            && !(raw.ends_with(b"\"") && raw.len() == self.cell.len() + quotes() + 2)
        {
            return Err(sink.error(format!(
                "line {} has a cell that opens with a quote and is not closed by one. If the file is \
                 whole, put such a cell in quotes and double those inside it, as spreadsheets do",
                self.line
            )));
        }
        self.row.push(String::from_utf8_lossy(&self.cell).into_owned());
        self.raw.clear();
        self.cell.clear();
        Ok(())
    }

    fn finish_row(&mut self, sink: &mut Sink) -> Result<()> {
        let (row, line, field) =
            (std::mem::take(&mut self.row), self.line, &sink.reader.data.field);
        (self.line, self.line_ends, self.row_bytes) = (line + self.line_ends, 0, 0);
        let is_blank = |cells: &[String]| cells.iter().all(|cell| cell.trim().is_empty());
        match &self.header {
            None if is_blank(&row) => Ok(()),
            None => {
                let names = Vec::from_iter(row.iter().map(|name| name.trim().to_owned()));
                let column = match Vec::from_iter(
                    (0..names.len()).filter(|&at| names[at] == *field),
                )[..]
                {
                    [column] => column,
                    [] => {
                        let remedy = choose_among(&names);
                        return Err(sink.error(format!(
                            "the header, line {line}, has no column {field:?}: {remedy}, remove any lines \
                             above the real header, or set data.format = \"text\""
                        )));
                    }
                    _ => {
                        return Err(sink.error(format!(
                            "the header has several columns {field:?}: rename all but one"
                        )));
                    }
                };
                self.header = Some((names, column));
                Ok(())
            }
            Some(_) if is_blank(&row) => sink.record(&Field::default(), line, ""),
            // A table that was joined from several repeats its header.
            Some((names, _)) if names.len() > 1 && row.iter().map(|cell| cell.trim()).eq(names) => {
                Ok(())
            }
            Some((names, _)) if !row.get(names.len()..).is_some_and(is_blank) => {
                Err(sink.error(format!(
                    "line {line} has {}, and the header has {}. If the file is whole, put quotes \
                     around any cell that holds a separator or a line end",
                    counted(row.len() as u64, "cell"),
                    names.len()
                )))
            }
            Some((names, column)) => {
                let pairs = names.iter().zip(&row).filter(|_| sink.reader.keeps_records);
                let pairs = Vec::from_iter(
                    pairs.map(|(name, cell)| format!("{}:{}", quoted(name), quoted(cell))),
                );
                sink.record(
                    &Field::of_text(&row[*column]),
                    line,
                    &format!("{{{}}}", pairs.join(",")),
                )
            }
        }
    }
}

fn quoted(text: &str) -> serde_json::Value {
    text.into()
}
