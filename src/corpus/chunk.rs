//! The one type that carries text and token IDs from a reader to a worker.

use std::ops::Range;

use super::split::Split;

/// Small enough for a chunk and its token IDs to stay in a core's cache.
pub(crate) const CHUNK_BYTES: usize = 128 << 10;

/// The longest record, in bytes. A record is held whole, so this bounds a reader's memory.
pub(crate) const LONGEST_RECORD: usize = 64 << 20;

/// Where some content belongs. Here a *text* is one document, or a whole file of continuous text.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Span {
    pub split: Split,
    /// The line or row of a record, from 1. Continuous text has 0.
    pub line: u64,
    /// Whether the span includes its text's start, and its end. Boundary tokens go only there.
    pub starts_text: bool,
    pub ends_text: bool,
    /// Whether the span continues the previous one, so that a pair of tokens straddles the two.
    pub continues: bool,
}

impl Span {
    pub fn record(line: u64) -> Self {
        Self { line, starts_text: true, ends_text: true, ..Self::default() }
    }

    pub fn is_record(self) -> bool {
        self.line > 0
    }

    /// The spans on the two sides of a cut.
    pub fn cut(self) -> (Self, Self) {
        (Self { ends_text: false, ..self }, Self { starts_text: false, continues: true, ..self })
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Content<'a> {
    Text(&'a str),
    Ids(&'a [u32]),
}

impl<'a> Content<'a> {
    pub fn bytes(self) -> &'a [u8] {
        match self {
            Self::Text(text) => text.as_bytes(),
            Self::Ids(ids) => bytemuck::cast_slice(ids),
        }
    }

    /// The length in bytes. A token ID takes four.
    pub fn len(self) -> usize {
        self.bytes().len()
    }

    pub fn is_empty(self) -> bool {
        self.len() == 0
    }

    /// The text, or `""` for token IDs.
    pub fn text(self) -> &'a str {
        if let Self::Text(text) = self { text } else { "" }
    }

    /// Cuts at the offset `bytes`, rounded up to a whole character or token ID.
    pub fn split_at(self, bytes: usize) -> (Self, Self) {
        match self {
            Self::Text(text) => {
                let (before, after) = text.split_at(text.ceil_char_boundary(bytes));
                (Self::Text(before), Self::Text(after))
            }
            Self::Ids(ids) => {
                let (before, after) = ids.split_at(bytes.div_ceil(4).min(ids.len()));
                (Self::Ids(before), Self::Ids(after))
            }
        }
    }
}

/// A callback that receives each span with its content, in order.
pub(crate) type Emit<'a> = &'a mut dyn FnMut(Span, Content) -> crate::error::Result<()>;

#[derive(Debug, Default)]
pub(crate) struct Chunk {
    /// From a `Reader`, the bytes read from the disk so far. From a `Packer`, the chunk's index.
    pub position: u64,
    pub text: String,
    pub ids: Vec<u32>,
    /// Each span, with its range of `ids` and its range of `text`. At least one range is empty.
    spans: Vec<(Span, Range<usize>, Range<usize>)>,
    /// All the fields of each record as one line of JSON, if they were asked for.
    pub records: Vec<String>,
}

impl Chunk {
    /// Appends `content`. If `span` continues the last span, the two are merged.
    pub fn push(&mut self, span: Span, content: Content) {
        if !span.continues || self.spans.is_empty() {
            self.spans.push((span, self.ids.len()..0, self.text.len()..0));
        }
        match content {
            Content::Text(text) => self.text.push_str(text),
            Content::Ids(ids) => self.ids.extend_from_slice(ids),
        }
        if let Some((last, ids, text)) = self.spans.last_mut() {
            last.ends_text = span.ends_text;
            ids.end = self.ids.len();
            text.end = self.text.len();
        }
    }

    /// Keeps `bytes` of the last span, and gives the rest of it as a new chunk.
    pub fn split_off(&mut self, bytes: usize) -> Self {
        let mut rest = Self::default();
        let Some((span, content)) = self.spans().next_back() else { return rest };
        let (span_before, span_after) = span.cut();
        rest.push(span_after, content.split_at(bytes).1);
        self.text.truncate(self.text.len() - rest.text.len());
        self.ids.truncate(self.ids.len() - rest.ids.len());
        self.push(Span { continues: true, ..span_before }, Content::Text(""));
        rest
    }

    pub fn len(&self) -> usize {
        self.text.len() + 4 * self.ids.len()
    }

    pub fn spans(
        &self,
    ) -> impl DoubleEndedIterator<Item = (Span, Content<'_>)> + ExactSizeIterator {
        self.spans.iter().map(|(span, ids, text)| match ids.is_empty() {
            true => (*span, Content::Text(&self.text[text.clone()])),
            false => (*span, Content::Ids(&self.ids[ids.clone()])),
        })
    }
}
