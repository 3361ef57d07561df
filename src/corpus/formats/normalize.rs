//! One spelling for one text: LF line ends and Unicode's composed form, NFC.

use std::borrow::Cow;
use std::path::Path;

use unicode_normalization::char::canonical_combining_class;
use unicode_normalization::{IsNormalized, UnicodeNormalization, is_nfc_quick};

use crate::error::{Error, Result};

/// In bytes, with its combining marks.
const LONGEST_CHARACTER: usize = 1 << 20;

/// `text` with LF line ends and in NFC, or as it is if `verbatim`.
pub(crate) fn normalized(text: &str, verbatim: bool) -> Cow<'_, str> {
    if verbatim {
        return text.into();
    }
    let text = with_line_feeds(text);
    if is_composed(&text) { text } else { text.nfc().collect() }
}

pub(super) fn with_line_feeds(text: &str) -> Cow<'_, str> {
    match memchr::memchr(b'\r', text.as_bytes()) {
        Some(_) => text.replace("\r\n", "\n").replace('\r', "\n").into(),
        None => text.into(),
    }
}

/// The quick check of UAX #15, which passes over stretches of ASCII without decoding them.
fn is_composed(mut text: &str) -> bool {
    loop {
        text = &text[encoding_rs::Encoding::ascii_valid_up_to(text.as_bytes())..];
        if text.is_empty() {
            return true;
        }
        let (beyond_ascii, rest) =
            text.split_at(text.bytes().position(|byte| byte.is_ascii()).unwrap_or(text.len()));
        if is_nfc_quick(beyond_ascii.chars()) != IsNormalized::Yes {
            return false;
        }
        text = rest;
    }
}

/// [`normalized`] for text that arrives in pieces: it holds back what the next piece could change.
pub(super) struct Normalizer {
    verbatim: bool,
    held: String,
}

impl Normalizer {
    pub fn new(verbatim: bool) -> Self {
        Self { verbatim, held: String::new() }
    }

    pub fn push(
        &mut self,
        text: &str,
        path: &Path,
        emit: &mut dyn FnMut(&str) -> Result<()>,
    ) -> Result<()> {
        if self.verbatim {
            return emit(text);
        }
        let mut fresh_starts = text.char_indices().filter_map(|(at, c)| match c {
            '\n' => Some(at + 1),
            _ => starts_afresh(c).then_some(at),
        });
        let Some(first) = fresh_starts.next() else {
            self.held.push_str(text);
            if self.held.len() > LONGEST_CHARACTER {
                return Err(Error::input(
                    path,
                    "one character has over 1 MiB of combining marks, which is past the limit: \
                     remove them",
                ));
            }
            return Ok(());
        };
        let last = fresh_starts.next_back().unwrap_or(first);
        self.held.push_str(&text[..first]);
        self.finish(emit)?;
        self.held.push_str(&text[last..]);
        emit(&normalized(&text[first..last], false))
    }

    pub fn finish(&mut self, emit: &mut dyn FnMut(&str) -> Result<()>) -> Result<()> {
        emit(&normalized(&self.held, false))?;
        self.held.clear();
        Ok(())
    }
}

/// Whether nothing before `c` can combine with it, or with what follows it.
fn starts_afresh(c: char) -> bool {
    canonical_combining_class(c) == 0 && is_nfc_quick(std::iter::once(c)) == IsNormalized::Yes
}
