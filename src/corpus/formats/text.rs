//! Plain text: running, or a document a line.

use std::io::Read;

use super::decode::decode;
use super::json::starts_as_json;
use super::lines::Lines;
use super::normalize::Normalizer;
use super::sink::Sink;
use crate::config::Document;
use crate::corpus::chunk::Content;
use crate::error::Result;

pub(super) fn read(stream: impl Read, sink: &mut Sink) -> Result<()> {
    let path = sink.path;
    let mut normalizer = Normalizer::new(sink.reader.data.verbatim);
    let mut plain = PlainText::default();
    let mut may_be_json = sink.is_guessed;
    decode(stream, sink, &mut |text, sink| {
        if !text.trim_start().is_empty() && std::mem::take(&mut may_be_json) && starts_as_json(text)
        {
            return Err(sink.error(
                "this starts as JSON records do: set data.format = \"jsonl\" to read their text, or \
                 data.format = \"text\" to read the JSON itself",
            ));
        }
        normalizer.push(text, path, &mut |text| plain.push(text, sink))
    })?;
    normalizer.finish(&mut |text| plain.push(text, sink))?;
    plain.push(plain.lines.missing_end(), sink)?;
    sink.end_running();
    Ok(())
}

#[derive(Default)]
struct PlainText {
    lines: Lines,
    /// A boundary stands for a file's last line end, so each is held until more text comes.
    holds_line_end: bool,
}

impl PlainText {
    fn push(&mut self, mut text: &str, sink: &mut Sink) -> Result<()> {
        if sink.reader.data.document == Document::Line {
            return self.lines.push(text, sink.path, &mut |text, line| {
                sink.mended.blank_lines += u64::from(text.is_empty());
                if text.is_empty() {
                    Ok(())
                } else {
                    sink.document(Content::Text(text), line, String::new)
                }
            });
        }
        if sink.reader.has_boundary && !text.is_empty() {
            if std::mem::replace(&mut self.holds_line_end, text.ends_with('\n')) {
                sink.running(Content::Text("\n"))?;
            }
            text = text.strip_suffix('\n').unwrap_or(text);
        }
        sink.running(Content::Text(text))
    }
}
