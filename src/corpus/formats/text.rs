//! Plain text: running, a document a line, or documents between separators.

use std::io::Read;

use memchr::memmem;

use super::decode::decode;
use super::json::starts_as_json;
use super::lines::{Lines, record_too_long};
use super::normalize::Normalizer;
use super::sink::Sink;
use crate::config::Document;
use crate::corpus::chunk::{Content, LONGEST_RECORD};
use crate::error::Result;

const END_OF_TEXT: &str = "\n<|endoftext|>\n";
const BETWEEN_SENTENCES: &str = "</s>\n<s> ";

pub(super) fn read(stream: impl Read, sink: &mut Sink) -> Result<()> {
    let path = sink.path;
    let mut normalizer = Normalizer::new(sink.reader.data.verbatim);
    let mut plain = PlainText { recent: "\n".into(), ..PlainText::default() };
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
    plain.document.finish(sink)?;
    sink.end_running();
    Ok(())
}

#[derive(Default)]
struct PlainText {
    lines: Lines,
    document: OpenDocument,
    /// The end of the text so far, in which a marker may have begun.
    recent: String,
    /// A boundary stands for a file's last line end, so each is held until more text comes.
    holds_line_end: bool,
}

impl PlainText {
    fn push(&mut self, mut text: &str, sink: &mut Sink) -> Result<()> {
        let data = &sink.reader.data;
        if let Some(separator) = &data.separator {
            return self.lines.push(text, sink.path, &mut |text, line| {
                if text.trim() == separator.trim() {
                    self.document.finish(sink)
                } else {
                    self.document.push(text, line, sink)
                }
            });
        }
        if sink.is_guessed {
            self.refuse_markers(text, sink)?;
        }
        if data.document == Document::Line {
            return self.lines.push(text, sink.path, &mut |text, line| {
                let text = text.trim_end();
                let is_skipped = text.is_empty() && !data.verbatim;
                sink.mended.blank_lines += u64::from(is_skipped);
                if is_skipped {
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

    /// Markers that would be learned as text are easy to predict, and so flatter the model.
    fn refuse_markers(&mut self, text: &str, sink: &Sink) -> Result<()> {
        self.recent += &text[..text.ceil_char_boundary(END_OF_TEXT.len())];
        let has = |marker: &str| {
            [&self.recent, text]
                .iter()
                .any(|text| memmem::find(text.as_bytes(), marker.as_bytes()).is_some())
        };
        let is_running_words =
            sink.reader.knows_sentence_marks && sink.reader.data.document == Document::File;
        let remedy = if has(END_OF_TEXT) {
            "a line is just <|endoftext|>: set data.separator = \"<|endoftext|>\" to part documents there"
        } else if is_running_words && has(BETWEEN_SENTENCES) {
            "its lines stand between <s> and </s>: set data.document = \"line\" to read those as boundaries"
        } else {
            let latest = if text.len() > END_OF_TEXT.len() { text } else { &self.recent };
            self.recent = latest
                [latest.floor_char_boundary(latest.len().saturating_sub(END_OF_TEXT.len()))..]
                .into();
            return Ok(());
        };
        Err(sink
            .error(format!("{remedy}, or data.format = \"text\" to learn such markers as text")))
    }
}

/// The lines since the last separator.
#[derive(Default)]
struct OpenDocument {
    text: String,
    first_line: u64,
}

impl OpenDocument {
    fn push(&mut self, text: &str, line: u64, sink: &Sink) -> Result<()> {
        if self.text.is_empty() {
            if text.trim().is_empty() {
                return Ok(());
            }
            self.first_line = line;
        }
        self.text.extend([text, "\n"]);
        if self.text.len() > LONGEST_RECORD {
            Err(record_too_long(sink.path, self.first_line))
        } else {
            Ok(())
        }
    }

    fn finish(&mut self, sink: &mut Sink) -> Result<()> {
        let text = std::mem::take(&mut self.text);
        if text.is_empty() {
            Ok(())
        } else {
            sink.document(Content::Text(text.trim_end()), self.first_line, String::new)
        }
    }
}
