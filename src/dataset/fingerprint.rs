//! Two hashes that identify a held-out text, whatever its tokenizer: one with the order of its
//! documents and segments, and one without.

use xxhash_rust::xxh3::{Xxh3, xxh3_128};

use super::counted::TextSummary;
use crate::corpus::{Content, Span};
use crate::support::display::{checksum, hex};

/// Hashes one split as it streams by.
#[derive(Default)]
pub(crate) struct Fingerprint {
    ordered: Xxh3,
    /// The sum of the hashes of the documents, and of the segments that have ended.
    unordered: u128,
    /// The segment of continuous text that may yet go on.
    open_segment: Option<Xxh3>,
}

impl Fingerprint {
    pub fn add(&mut self, span: Span, content: Content) {
        // Mark each start with 0xFE or 0xFF, which never occur in UTF-8.
        let mark = [0xFE + u8::from(span.is_record())];
        if !span.continues {
            self.ordered.update(&mark);
            self.unordered = self.sum_so_far();
            self.open_segment = None;
        }
        self.ordered.update(content.bytes());

        if span.is_record() {
            self.unordered = self.unordered.wrapping_add(xxh3_128(content.bytes()));
        } else {
            // The seed keeps a segment apart from a document with the same text.
            self.open_segment.get_or_insert_with(|| Xxh3::with_seed(1)).update(content.bytes());
        }
    }

    pub fn ordered(&self) -> String {
        hex(self.ordered.digest128())
    }

    pub fn unordered(&self) -> String {
        hex(self.sum_so_far())
    }

    fn sum_so_far(&self) -> u128 {
        self.unordered.wrapping_add(self.open_segment.as_ref().map_or(0, Xxh3::digest128))
    }
}

impl TextSummary {
    /// Whether both are the same held-out text, in any order.
    pub(crate) fn is_same_text(&self, other: &Self) -> bool {
        self.fingerprints().any(|own| other.fingerprints().any(|theirs| own == theirs))
    }

    /// The fingerprints that it has. Two texts that share one are the same.
    pub(crate) fn fingerprints(&self) -> impl Iterator<Item = &String> {
        self.fingerprint.iter().chain(&self.unordered_fingerprint)
    }

    /// Makes its fingerprints those of this text followed by a `later` one.
    pub(super) fn add_fingerprints(&mut self, later: &Self) {
        let ordered = self.fingerprint.take().zip(later.fingerprint.as_deref());
        self.fingerprint = ordered.map(|(first, second)| checksum(first + second));

        let number =
            |text: &Self| u128::from_str_radix(text.unordered_fingerprint.as_ref()?, 16).ok();
        let unordered = number(self).zip(number(later));
        self.unordered_fingerprint =
            unordered.map(|(first, second)| hex(first.wrapping_add(second)));
    }
}
