//! JSON records, one a line or in one array, as Python writes them.

use std::io::Read;

use serde::de::IgnoredAny;

use super::decode::decode;
use super::json_field::{Flaw, field_of};
use super::lines::{Lines, record_too_long};
use super::normalize::with_line_feeds;
use super::sink::{MASK, Sink, choose_among, mask_beside};
use crate::corpus::chunk::LONGEST_RECORD;
use crate::error::Result;

pub(super) fn read(stream: impl Read, sink: &mut Sink) -> Result<()> {
    let mut lines = Lines::default();
    let mut array = Elements::default();
    let mut is_array = None;
    let mut after_return = false;
    let path = sink.path;
    decode(stream, sink, &mut |text, sink| {
        // Only the line ends are normalized here: NFC could fuse an accent with the n of an escaped \n.
        let fresh =
            with_line_feeds(text.strip_prefix('\n').filter(|_| after_return).unwrap_or(text));
        after_return = text.ends_with('\r');
        is_array = is_array.or(fresh.trim_start().chars().next().map(|first| first == '['));
        // Until the layout is known there is only white space, whose lines both must count.
        if is_array != Some(false) {
            array.push(&fresh, sink)?;
        }
        if is_array != Some(true) {
            lines.push(&fresh, path, &mut |json, line| record(json, line, sink))?;
        }
        Ok(())
    })?;
    if is_array == Some(true) && array.depth > 0 {
        return Err(sink.error(format!(
            "this array is cut off at line {}: fetch or write it again",
            array.line_ends + 1
        )));
    }
    lines.push(lines.missing_end(), path, &mut |json, line| record(json, line, sink))
}

/// Whether the first line of `text`, which may be cut short, is a JSON object or opens a list of them.
pub(super) fn starts_as_json(text: &str) -> bool {
    let opening = String::from_iter(text.chars().filter(|c| !c.is_whitespace()).take(3));
    let line = text.trim_start().split(['\n', '\r']).next().unwrap_or_default();
    let is_cut_short = opening.starts_with("{\"") && line.len() == text.trim_start().len();
    opening == "[{\""
        || line.starts_with('{')
            && serde_json::from_str::<IgnoredAny>(&mended(line, true).0)
                .map_or_else(|error| error.is_eof() && is_cut_short, |_| true)
}

fn record(json: &str, line: u64, sink: &mut Sink) -> Result<()> {
    let json = json.trim_end();
    if json.is_empty() {
        return Ok(());
    }
    let name = &sink.reader.data.field;
    let strict = std::cell::OnceCell::new();
    let field_at = |path: &str| {
        field_of(json, path).or_else(|flaw| match flaw {
            Flaw::Syntax(_) => field_of(&strict.get_or_init(|| mended(json, true)).0, path),
            flaw => Err(flaw),
        })
    };
    let field = field_at(name);
    let mut field = field.map_err(|flaw| {
        sink.error(match flaw {
            Flaw::Missing(names) => format!("line {line} has no field {name:?}: {}", choose_among(names)),
            Flaw::NotText(kind) => format!(
                "line {line} has {kind} as its {name:?}: set data.field to a field that holds text"
            ),
            Flaw::Syntax(error) => format!(
                "line {line} is not a JSON object ({:.200}): mend or remove it, or check data.format. \
                 A file has one whole object on each line, or one array of objects",
                error.to_string().replace(" line 1", "")
            ),
        })
    })?;
    if let (Some(&(_, replaced)), Some(text)) = (strict.get(), &field.text) {
        sink.mended.replaced_surrogates +=
            replaced.min(text.matches(char::REPLACEMENT_CHARACTER).count()) as u64;
    }
    if !field.ids.is_empty() && json.contains(MASK) {
        field.mask = match field_at(&mask_beside(name)) {
            Err(Flaw::Missing(_)) => None,
            mask => Some(mask.map_or(Vec::new(), |mask| mask.ids)),
        };
    }
    sink.record(&field, line, || to_give_back(json))
}

/// A record as it was, but on one line and with no half of a surrogate pair, which would stop `jq`.
fn to_give_back(json: &str) -> String {
    let one_line = String::from_iter(json.lines().map(str::trim));
    if json.contains("\\ud") || json.contains("\\uD") {
        mended(&one_line, false).0
    } else {
        one_line
    }
}

/// Python writes halves of surrogate pairs, NaN and Infinity, which few parsers take. Gives `json`
/// with U+FFFD for the halves and, if `numbers_too`, null for the others; and the count of halves.
fn mended(json: &str, numbers_too: bool) -> (String, usize) {
    let surrogate = |text: &str| {
        let unit = u16::from_str_radix(text.strip_prefix("\\u")?.get(..4)?, 16).ok()?;
        (0xD800..0xE000).contains(&unit).then_some(unit < 0xDC00)
    };
    let mut mended = String::new();
    let mut rest = json;
    let mut is_in_string = false;
    let mut replaced = 0;
    while let Some(c) = rest.chars().next() {
        let not_finite = ["NaN", "Infinity", "-Infinity"]
            .into_iter()
            .find(|word| numbers_too && !is_in_string && rest.starts_with(word));
        let (length, stand_in) = match (not_finite, surrogate(rest)) {
            (Some(word), _) => (word.len(), Some("null")),
            (_, Some(true)) if surrogate(&rest[6..]) == Some(false) => (12, None),
            (_, Some(_)) => (6, Some("\\ufffd")),
            _ if c == '\\' => (rest.ceil_char_boundary(2), None),
            _ => (c.len_utf8(), None),
        };
        is_in_string ^= c == '"';
        replaced += usize::from(stand_in.is_some() && not_finite.is_none());
        mended += stand_in.unwrap_or(&rest[..length]);
        rest = &rest[length..];
    }
    (mended, replaced)
}

/// Cuts one array into its elements as it streams by. serde_json would hold an element of any size,
/// and stop at a NaN.
#[derive(Default)]
struct Elements {
    /// The element so far.
    held: String,
    /// How many brackets are open.
    depth: usize,
    is_in_string: bool,
    is_escaped: bool,
    has_closed: bool,
    /// Those before `held`.
    line_ends: u64,
}

impl Elements {
    fn push(&mut self, text: &str, sink: &mut Sink) -> Result<()> {
        let bytes = text.as_bytes();
        let mut start = 0;
        let mut at = 0;
        while at < bytes.len() {
            if self.is_in_string && !self.is_escaped {
                at += memchr::memchr2(b'"', b'\\', &bytes[at..]).unwrap_or(bytes.len() - at - 1);
            }
            match (bytes[at], self.depth) {
                _ if std::mem::take(&mut self.is_escaped) => {}
                (b'\\', _) if self.is_in_string => self.is_escaped = true,
                (b'"', 1..) => self.is_in_string ^= true,
                _ if self.is_in_string => {}
                (b'\n', 0) => self.line_ends += 1,
                (b' ' | b'\t', 0) => {}
                (b'[', 0) if !self.has_closed => (self.depth, start) = (1, at + 1),
                (_, 0) => {
                    let line = self.line_ends + 1;
                    return Err(sink.error(format!(
                        "line {line} goes on after the array: a file has one array, or one object \
                         on each line"
                    )));
                }
                (end @ (b',' | b']' | b'}'), 1) => {
                    self.held += &text[start..at + usize::from(end == b'}')];
                    self.finish_element(sink)?;
                    self.depth = usize::from(end == b',');
                    self.has_closed = end != b',';
                    start = at + 1;
                }
                (b'[' | b'{', _) => self.depth += 1,
                (b']' | b'}', _) => self.depth -= 1,
                _ => {}
            }
            at += 1;
        }
        if self.depth > 0 {
            self.held += &text[start..];
        }
        if self.held.len() > LONGEST_RECORD {
            Err(record_too_long(sink.path, self.line_ends + 1))
        } else {
            Ok(())
        }
    }

    fn finish_element(&mut self, sink: &mut Sink) -> Result<()> {
        let line_ends = |text: &str| memchr::memchr_iter(b'\n', text.as_bytes()).count() as u64;
        let json = self.held.trim_start();
        let line = self.line_ends + line_ends(&self.held[..self.held.len() - json.len()]) + 1;
        record(json, line, sink)?;
        self.line_ends += line_ends(&self.held);
        self.held.clear();
        Ok(())
    }
}
