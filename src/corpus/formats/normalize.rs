//! Normalizes text to LF line ends and Unicode's composed form, NFC.

use std::borrow::Cow;

use unicode_normalization::char::canonical_combining_class;
use unicode_normalization::{IsNormalized, UnicodeNormalization, is_nfc_quick};

/// Which normalizations are applied to a file as it is decoded.
#[derive(Clone, Copy)]
pub(super) enum Normalization {
    Verbatim,
    LineEnds,
    LineEndsAndNfc,
}

impl Normalization {
    pub fn apply(self, text: &str) -> Cow<'_, str> {
        match self {
            Self::Verbatim => text.into(),
            Self::LineEnds => with_line_feeds(text),
            Self::LineEndsAndNfc => normalized(text, false),
        }
    }

    /// The last offset in `text` up to which it can be normalized without seeing what follows.
    pub fn last_safe_cut(self, text: &str) -> Option<usize> {
        match self {
            Self::Verbatim => Some(text.len()),
            // A final CR may be the first half of a CRLF.
            Self::LineEnds => Some(text.strip_suffix('\r').unwrap_or(text).len()),
            Self::LineEndsAndNfc => text.char_indices().rev().find_map(|(at, c)| match c {
                '\n' => Some(at + 1),
                _ => starts_afresh(c).then_some(at),
            }),
        }
    }
}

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

/// The NFC quick check of UAX #15, made faster by skipping ASCII. `false` means "perhaps not".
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

/// Whether nothing before `c` can combine with it, or with what follows it.
fn starts_afresh(c: char) -> bool {
    canonical_combining_class(c) == 0 && is_nfc_quick(std::iter::once(c)) == IsNormalized::Yes
}
