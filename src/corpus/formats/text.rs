//! Plain text: continuous, a document on each line, or documents between separators.

use std::io::Read;

use memchr::memmem;

use super::json::starts_as_json;
use super::normalize::Normalization;
use super::sink::Sink;
use super::text_reader::TextReader;
use crate::config::Document;
use crate::corpus::chunk::{Content, LONGEST_RECORD};
use crate::error::{Error, Result};

/// This marker and the next are easy to predict, so learning them as text would flatter the model.
const END_OF_TEXT_LINE: &str = "\n<|endoftext|>\n";
const BETWEEN_SENTENCES: &str = "</s>\n<s> ";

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
        if sink.is_guessed && line == END_OF_TEXT_LINE.trim() {
            return Err(end_of_text_error(sink));
        }
        let line = line.trim_end();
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
        sink.document(Content::Text(document.trim_end()), first_line, String::new)?;
    }
    Ok(())
}

fn read_continuous(text: &mut TextReader, sink: &mut Sink) -> Result<()> {
    text.read_until(END_OF_TEXT_LINE.len(), sink)?;
    if sink.is_guessed && text.unread().starts_with(END_OF_TEXT_LINE.trim_start()) {
        return Err(end_of_text_error(sink));
    }
    loop {
        let unread = text.unread();
        if sink.is_guessed {
            refuse_markers(unread, sink)?;
        }
        if text.has_ended() {
            // A boundary token takes the place of the file's last line end.
            let last = unread.strip_suffix('\n').filter(|_| sink.reader.has_boundary);
            sink.continuous(Content::Text(last.unwrap_or(unread)))?;
            sink.end_continuous();
            return Ok(());
        }
        // Leave the last few bytes unread: they may be the start of a marker, or the last line end.
        let length =
            unread.floor_char_boundary(unread.len().saturating_sub(END_OF_TEXT_LINE.len()));
        sink.continuous(Content::Text(text.take_block(length)))?;
        text.read_more(sink)?;
    }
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

fn refuse_markers(text: &str, sink: &Sink) -> Result<()> {
    let has = |marker: &str| memmem::find(text.as_bytes(), marker.as_bytes()).is_some();
    if has(END_OF_TEXT_LINE) {
        return Err(end_of_text_error(sink));
    }
    if sink.reader.knows_sentence_marks && has(BETWEEN_SENTENCES) {
        return Err(sink.error(
            "its lines stand between <s> and </s>: set data.document = \"line\" to read those as \
             boundaries, or data.format = \"text\" to learn such markers as text",
        ));
    }
    Ok(())
}

fn end_of_text_error(sink: &Sink) -> Error {
    sink.error(
        "a line is just <|endoftext|>: set data.separator = \"<|endoftext|>\" to part documents \
         there, or data.format = \"text\" to learn such markers as text",
    )
}
