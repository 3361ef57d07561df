//! Plain text: running, or a document a line.

use std::io::Read;

use super::Sink;
use super::decode::decode;
use super::json::starts_as_json;
use super::lines::Lines;
use super::normalize::Normalizer;
use crate::config::Document;
use crate::corpus::{Part, Record};
use crate::error::Result;

/// With `has_guard`, a file that starts as JSON does is refused.
pub(super) fn read(stream: impl Read, mut has_guard: bool, sink: &mut Sink) -> Result<()> {
    let (path, data) = (sink.path, &sink.reader.data);
    let (mut lines, mut normalizer) = (Lines::default(), Normalizer::new(data.verbatim));
    let mut emit_text = |text: &str, sink: &mut Sink| match data.document {
        Document::File => (sink.emit)(Part::Running(text)),
        Document::Line => lines.push(text, path, &mut |text, line| emit_line(text, line, sink)),
    };
    decode(stream, sink, &mut |text, sink| {
        if !text.trim_start().is_empty() && std::mem::take(&mut has_guard) && starts_as_json(text) {
            return Err(sink.error(
                "this starts as JSON records do: set data.format = \"jsonl\" to read their text, or \
                 data.format = \"text\" to read the JSON itself",
            ));
        }
        normalizer.push(text, path, &mut |text| emit_text(text, sink))
    })?;
    normalizer.finish(&mut |text| emit_text(text, sink))?;
    if data.document == Document::File {
        return (sink.emit)(Part::End);
    }
    lines.push(lines.missing_end(), path, &mut |text, line| emit_line(text, line, sink))?;
    sink.notes.blank_lines = lines.blank;
    Ok(())
}

fn emit_line(text: &str, line: u64, sink: &mut Sink) -> Result<()> {
    (sink.emit)(Part::Document(Record { text, line, ..Record::default() }))
}
