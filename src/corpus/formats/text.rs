//! Plain text: continuous, a document on each line, or documents between separators.

use std::io::Read;

use memchr::memmem;

use super::json::starts_as_json;
use super::markers::{without_closing_markers, without_markers, without_opening_markers};
use super::normalize::Normalization;
use super::sink::Sink;
use super::text_reader::TextReader;
use crate::config::Document;
use crate::corpus::chunk::{Content, LONGEST_RECORD};
use crate::error::{Error, Result};

/// The line that often separates documents. In continuous text, it would be learned.
const END_OF_TEXT_LINE: &str = "\n<|endoftext|>\n";

/// Continuous text is searched for markers this far from each of its ends.
const EDGE_BYTES: usize = 16 << 10;

pub(super) fn read(source: &mut dyn Read, sink: &mut Sink) -> Result<()> {
    let data = &sink.reader.data;
    let normalization =
        if data.verbatim { Normalization::Verbatim } else { Normalization::LineEndsAndNfc };
    let text = &mut TextReader::new(source, normalization, sink);
    if sink.is_guessed {
        refuse_json(text, sink)?;
    }
    match (&data.separator, data.document) {
        (Some(separator), _) => read_separated(text, separator.trim(), sink),
        (None, Document::Line) => read_lines(text, sink),
        (None, Document::File) => read_continuous(text, sink),
    }
}

fn read_lines(text: &mut TextReader, sink: &mut Sink) -> Result<()> {
    while let Some((number, line)) = text.next_line(sink)? {
        let line = sink.unmarked(line.trim_end());
        if line.is_empty() && !sink.reader.data.verbatim {
            sink.mended.blank_lines += 1;
        } else {
            sink.document(Content::Text(line), number, String::new)?;
        }
    }
    Ok(())
}

fn read_separated(text: &mut TextReader, separator: &str, sink: &mut Sink) -> Result<()> {
    let mut document = String::new();
    while let Some((first_line, line)) = text.next_line(sink)? {
        if line.trim().is_empty() || line.trim() == separator {
            continue;
        }
        document.replace_range(.., line);
        while let Some((_, line)) = text.next_line(sink)?
            && line.trim() != separator
        {
            document.extend(["\n", line]);
            sink.check_record_length(document.len(), first_line)?;
        }
        let unmarked = sink.unmarked(document.trim_end());
        if !unmarked.is_empty() {
            sink.document(Content::Text(unmarked), first_line, String::new)?;
        }
    }
    Ok(())
}

/// Reads the file as one text. Its edges are found the same way however the reads happen to fall.
fn read_continuous(text: &mut TextReader, sink: &mut Sink) -> Result<()> {
    let has_markers = !sink.reader.data.verbatim;
    text.read_until(EDGE_BYTES, sink)?;
    let opening = &text.unread()[..text.unread().floor_char_boundary(EDGE_BYTES)];
    if sink.is_guessed {
        refuse_marked_lines(opening, sink)?;
    }
    if has_markers {
        text.take_block(opening.len() - without_opening_markers(opening).len());
    }
    loop {
        let unread = text.unread();
        if sink.is_guessed && memmem::find(unread.as_bytes(), END_OF_TEXT_LINE.as_bytes()).is_some()
        {
            return Err(end_of_text_error(sink));
        }
        // Hold back what may be the file's end.
        let length = unread.floor_char_boundary(unread.len().saturating_sub(EDGE_BYTES));
        sink.continuous(Content::Text(text.take_block(length)))?;
        if text.has_ended() {
            break;
        }
        text.read_more(sink)?;
    }

    let end = if has_markers { without_closing_markers(text.unread()) } else { text.unread() };
    // A boundary token takes the place of the file's last line end.
    let before_line_end = end.strip_suffix('\n').filter(|_| sink.reader.has_boundary);
    sink.continuous(Content::Text(before_line_end.unwrap_or(end)))?;
    sink.end_continuous();
    Ok(())
}

fn refuse_json(text: &mut TextReader, sink: &mut Sink) -> Result<()> {
    // Blank text piles up meanwhile, so the search for the first line stops at a record's limit.
    while text.latest_read().trim_start().is_empty()
        && !text.has_ended()
        && text.unread().len() < LONGEST_RECORD
    {
        text.read_more(sink)?;
    }
    if starts_as_json(text.latest_read()) {
        return Err(sink.error(
            "this starts as JSON records do: set data.format = \"jsonl\" to read their text, or \
             data.format = \"text\" to read the JSON itself",
        ));
    }
    Ok(())
}

/// Refuses continuous text whose `opening` shows that it is many documents, each with markers.
fn refuse_marked_lines(opening: &str, sink: &Sink) -> Result<()> {
    if opening.starts_with(END_OF_TEXT_LINE.trim_start()) || opening.contains(END_OF_TEXT_LINE) {
        return Err(end_of_text_error(sink));
    }
    // One such line may be prose about markers.
    let mut marked = without_markers(opening).lines().filter(|&line| without_markers(line) != line);
    if sink.reader.data.verbatim || marked.nth(1).is_none() {
        return Ok(());
    }
    Err(sink.error(
        "its lines start or end with markers such as </s> or <|endoftext|>: set data.document = \
         \"line\" to read those as boundaries, or data.format = \"text\" to learn them as text",
    ))
}

fn end_of_text_error(sink: &Sink) -> Error {
    sink.error(
        "a line is just <|endoftext|>: set data.separator = \"<|endoftext|>\" to part documents \
         there, or data.format = \"text\" to learn such markers as text",
    )
}
