//! JSON records, one a line or in one array, as Python writes them.

use std::io::Read;

use serde::de::IgnoredAny;

use super::json_field::{Flaw, field_of};
use super::normalize::Normalization;
use super::sink::{MASK, Sink, choose_among, mask_beside};
use super::text_reader::TextReader;
use crate::error::Result;

pub(super) fn read(source: &mut dyn Read, sink: &mut Sink) -> Result<()> {
    // NFC must wait until a record is parsed: it could fuse an accent with the n of an escaped \n.
    let text = &mut TextReader::new(source, Normalization::LineEnds, sink);
    if text.skip_white_space(sink)? == Some(b'[') {
        return read_array(text, sink);
    }
    while let Some((number, line)) = text.next_line(sink)? {
        record(line, number, sink)?;
    }
    Ok(())
}

/// Reads one element at a time. serde_json would hold an element of any size, and stop at a NaN.
fn read_array(text: &mut TextReader, sink: &mut Sink) -> Result<()> {
    // `take(1)` takes the opening bracket, and later the comma or bracket after each element.
    while text.take(1) != "]" {
        text.skip_white_space(sink)?;
        let line = text.line();
        let Some(length) = element_length(text, sink)? else {
            let problem = format!("this array is cut off at line {line}: fetch or write it again");
            return Err(sink.error(problem));
        };
        record(text.take(length), line, sink)?;
    }
    if text.skip_white_space(sink)?.is_some() {
        return Err(sink.error(format!(
            "line {} goes on after the array: a file has one array, or one object on each line",
            text.line()
        )));
    }
    Ok(())
}

/// The length of the unread text up to the comma or the bracket that ends an array's element.
fn element_length(text: &mut TextReader, sink: &mut Sink) -> Result<Option<usize>> {
    let mut open_brackets = 0_usize;
    let mut is_in_string = false;
    let mut at = 0;
    loop {
        let bytes = text.unread().as_bytes();
        while at < bytes.len() {
            if is_in_string {
                at += memchr::memchr2(b'"', b'\\', &bytes[at..]).unwrap_or(bytes.len() - at - 1);
            }
            match bytes[at] {
                b'"' => is_in_string = !is_in_string,
                // Skip the escaped byte, even if it has not been read yet.
                b'\\' if is_in_string => at += 1,
                _ if is_in_string => {}
                b',' | b']' if open_brackets == 0 => return Ok(Some(at)),
                // A stray brace goes with the element, whose parser then names the fault.
                b'}' if open_brackets == 0 => return Ok(Some(at + 1)),
                b'[' | b'{' => open_brackets += 1,
                b']' | b'}' => open_brackets -= 1,
                _ => {}
            }
            at += 1;
        }
        if text.has_ended() {
            return Ok(None);
        }
        text.read_more(sink)?;
    }
}

/// Whether `text`, which may be cut short, starts with a one-line JSON object or a list of objects.
pub(super) fn starts_as_json(text: &str) -> bool {
    let opening = String::from_iter(text.chars().filter(|c| !c.is_whitespace()).take(3));
    let line = text.trim_start().split(['\n', '\r']).next().unwrap_or_default();
    let is_cut_short = opening.starts_with("{\"") && line.len() == text.trim_start().len();
    opening == "[{\""
        || line.starts_with('{')
            && serde_json::from_str::<IgnoredAny>(&mended(line).0)
                .map_or_else(|error| error.is_eof() && is_cut_short, |_| true)
}

/// Takes one record, which is `json`.
pub(super) fn record(json: &str, line: u64, sink: &mut Sink) -> Result<()> {
    let json = json.trim_end();
    if json.is_empty() {
        return Ok(());
    }
    let name = &sink.reader.data.field;
    let strict = std::cell::OnceCell::new();
    let field_at = |path: &str| {
        field_of(json, path).or_else(|flaw| match flaw {
            Flaw::Syntax(_) => field_of(&strict.get_or_init(|| mended(json)).0, path),
            flaw => Err(flaw),
        })
    };
    let mut field = field_at(name).map_err(|flaw| {
        sink.error(match flaw {
            Flaw::Missing(names) => {
                format!("line {line} has no field {name:?}: {}", choose_among(names))
            }
            Flaw::NotText(kind) => format!(
                "line {line} has {kind} as its {name:?}: set data.field to a field that holds text"
            ),
            Flaw::Syntax(error) => format!(
                "line {line} is not a JSON object ({:.200}): mend or remove it, or check \
                 data.format. A file has one whole object on each line, or one array of objects",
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

/// A record for output: on one line, and as strict JSON.
fn to_give_back(json: &str) -> String {
    let one_line = String::from_iter(json.lines().map(str::trim));
    let may_be_lax = ["\\ud", "\\uD", "NaN", "Infinity"].iter().any(|lax| json.contains(lax));
    if may_be_lax { mended(&one_line).0 } else { one_line }
}

/// Python writes lone surrogates, NaN and Infinity, which few parsers accept. Replaces each lone
/// surrogate with U+FFFD, and NaN and Infinity with null. Returns the new JSON and the number of
/// surrogates replaced.
pub(super) fn mended(json: &str) -> (String, usize) {
    // `Some(true)` if `text` starts with an escaped high surrogate, `Some(false)` for a low one.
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
            .find(|word| !is_in_string && rest.starts_with(word));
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
