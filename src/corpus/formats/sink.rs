//! Where every format puts what it reads: the rules that all records and all token IDs share.

use std::borrow::Cow;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::id_checks::{IdRules, IdTally};
use super::markers::without_markers;
use super::normalize::normalized;
use super::reader::Reader;
use crate::corpus::chunk::{CHUNK_BYTES, Chunk, Content, LONGEST_RECORD, Span};
use crate::corpus::source::Mended;
use crate::error::{Error, Result};
use crate::support::display::grouped;
use crate::support::simd::simd;

/// The name of the list that says which of a record's IDs are padding.
pub(super) const MASK: &str = "attention_mask";

/// The path of the mask that belongs to `field`.
pub(super) fn mask_beside(field: &str) -> String {
    format!("{}{MASK}", &field[..field.rfind('.').map_or(0, |dot| dot + 1)])
}

/// What `data.field` holds in one record: strings, or the integers of a list.
#[derive(Default)]
pub(super) struct Field<'a> {
    pub text: Option<Cow<'a, str>>,
    pub ids: Vec<i64>,
    pub mask: Option<Vec<i64>>,
}

impl<'a> Field<'a> {
    pub fn of_text(text: &'a str) -> Self {
        Self { text: Some(text.into()), ..Self::default() }
    }

    pub fn of(content: Content<'a>) -> Self {
        match content {
            Content::Text(text) => Self::of_text(text),
            Content::Ids(ids) => {
                Self { ids: ids.iter().map(|&id| id.into()).collect(), ..Self::default() }
            }
        }
    }

    /// Strings that come through a list are joined with line ends.
    pub fn push_text(&mut self, text: Cow<'a, str>) {
        match &mut self.text {
            Some(so_far) => so_far.to_mut().extend(["\n", &text]),
            none => *none = Some(text),
        }
    }
}

pub(super) struct Sink<'a> {
    pub path: &'a Path,
    pub reader: &'a Reader,
    pub encoding: &'static encoding_rs::Encoding,
    /// Whether the format was guessed from the file's name, and so is checked against the content.
    pub is_guessed: bool,
    /// The length of a short file, which needs only a small buffer. Else `usize::MAX`.
    pub expected_bytes: usize,
    pub read_so_far: Arc<AtomicU64>,
    pub mended: Mended,
    send: &'a mut dyn FnMut(Chunk) -> Result<()>,
    chunk: Chunk,
    id_tally: IdTally,
    /// Whether any document or continuous text has come.
    pub has_begun: bool,
    /// The length so far of the word in which the continuous text ends.
    open_word: usize,
}

impl<'a> Sink<'a> {
    pub fn new(
        path: &'a Path,
        reader: &'a Reader,
        send: &'a mut dyn FnMut(Chunk) -> Result<()>,
    ) -> Self {
        Self {
            path,
            reader,
            encoding: reader.data.encoding.0,
            is_guessed: true,
            read_so_far: Arc::default(),
            mended: Mended::default(),
            send,
            chunk: Chunk::default(),
            id_tally: IdTally::default(),
            expected_bytes: usize::MAX,
            has_begun: false,
            open_word: 0,
        }
    }

    pub fn error(&self, problem: impl Into<String>) -> Error {
        Error::input(self.path, problem)
    }

    /// Sends the current chunk, even if it is short or empty.
    pub fn flush(&mut self) -> Result<()> {
        let mut chunk = std::mem::take(&mut self.chunk);
        chunk.position = self.read_so_far.load(Relaxed);
        self.chunk.text.reserve(chunk.text.len().min(2 * CHUNK_BYTES));
        (self.send)(chunk)
    }

    /// Takes the next segment of continuous text. A segment is shorter than `longest_word`, so only
    /// a word that began in an earlier segment can be too long.
    pub fn continuous(&mut self, content: Content) -> Result<()> {
        if self.reader.longest_word.is_some() {
            // Check word lengths here, before splitting can cut a long word into shorter ones.
            let text = content.text();
            let joined = self.open_word + text.find(char::is_whitespace).unwrap_or(text.len());
            self.open_word =
                text.rsplit_once(char::is_whitespace).map_or(joined, |(_, last)| last.len());
            self.check_word(joined)?;
        }
        if !content.is_empty() {
            self.chunk.push(
                Span { starts_text: !self.has_begun, continues: self.has_begun, ..Span::default() },
                content,
            );
            self.has_begun = true;
        }
        Ok(())
    }

    pub fn end_continuous(&mut self) {
        if self.has_begun {
            self.chunk.push(
                Span { ends_text: true, continues: true, ..Span::default() },
                Content::Text(""),
            );
        }
    }

    /// Takes the record on `line`. `whole` returns all its fields as JSON, for `keeps_records`.
    pub fn record(
        &mut self,
        field: &Field,
        line: u64,
        whole: impl FnOnce() -> String,
    ) -> Result<()> {
        let mut ids = Cow::from(&field.ids);
        if let Some(mask) = &field.mask {
            if mask.len() != ids.len() {
                return Err(self.error(format!(
                    "line {line} has an {MASK} that is not a 0 or a 1 for each ID"
                )));
            }
            ids = ids
                .iter()
                .zip(mask)
                .filter(|&(_, &is_kept)| is_kept != 0)
                .map(|(&id, _)| id)
                .collect();
        }
        let text = field.text.as_deref().map(|text| self.unmarked(text));
        match (text, &*ids) {
            (Some(_), [_, ..]) => {
                Err(self.error(format!("line {line} has both text and numbers in data.field")))
            }
            (Some(text), []) if !text.trim_start().is_empty() => self.document(
                Content::Text(&normalized(text, self.reader.data.verbatim)),
                line,
                whole,
            ),
            (None, [_, ..]) => {
                let ids = self.checked_ids(&ids, |_| format!("line {line}"))?;
                match self.id_tally.end_document(&ids, self.id_rules()?) {
                    [] => self.skip_record(),
                    ids => self.document(Content::Ids(ids), line, whole),
                }
            }
            _ => self.skip_record(),
        }
    }

    fn skip_record(&mut self) -> Result<()> {
        self.mended.skipped_records += 1;
        Ok(())
    }

    /// A document's text without the markers at its edges, unless it is read verbatim.
    pub fn unmarked<'t>(&self, text: &'t str) -> &'t str {
        if self.reader.data.verbatim { text } else { without_markers(text) }
    }

    /// Like [`Self::record`], for content that is already normalized, unmarked and checked.
    pub fn document(
        &mut self,
        content: Content,
        line: u64,
        whole: impl FnOnce() -> String,
    ) -> Result<()> {
        self.check_record_length(content.len(), line)?;
        if self.reader.longest_word.is_some_and(|longest| content.len() > longest) {
            content.text().split_whitespace().try_for_each(|word| self.check_word(word.len()))?;
        }
        self.chunk.push(Span::record(line), content);
        self.has_begun = true;
        self.chunk.records.extend(self.reader.keeps_records.then(whole));
        if self.chunk.len() > 2 * CHUNK_BYTES { self.flush() } else { Ok(()) }
    }

    /// Refuses a record, finished or not, whose `length` is past [`LONGEST_RECORD`].
    #[inline]
    pub fn check_record_length(&self, length: usize, line: u64) -> Result<()> {
        if length <= LONGEST_RECORD {
            return Ok(());
        }
        Err(self.error(format!(
            "line {line} is past the limit of 64 MiB for one document: divide it, or save it as \
             plain text and read that with data.document = \"file\", which has no limit"
        )))
    }

    fn check_word(&self, length: usize) -> Result<()> {
        let Some(longest) = self.reader.longest_word.filter(|&longest| length > longest) else {
            return Ok(());
        };
        Err(self.error(format!(
            "one word is past the limit of {} MiB: for text without spaces, set tokenizer.kind to \
             \"char\" or \"bpe\"",
            longest >> 20
        )))
    }

    /// Checks that `ids` are in the vocabulary, and drops their padding. `place` describes an
    /// index, for the error.
    pub fn checked_ids(
        &mut self,
        ids: &[i64],
        place: impl Fn(usize) -> String,
    ) -> Result<Vec<u32>> {
        let rules = self.id_rules()?;
        let limit = rules.limit as u64;
        // A fold compiles to vector instructions, and a search does not.
        let highest = simd(|| ids.iter().fold(0, |highest, &id| (id as u64).max(highest)));
        if highest >= limit
            && let Some(at) = ids.iter().position(|&id| id as u64 >= limit)
        {
            let setting = rules.limit_setting;
            return Err(self.error(format!(
                "{} has the ID {}, but IDs must be below {}: check {setting}, and data.format",
                place(at),
                ids[at],
                grouped(limit)
            )));
        }
        let mut ids = Vec::from_iter(ids.iter().map(|&id| id as u32));
        simd(
            #[inline(always)]
            || self.id_tally.add(&mut ids, rules),
        );
        self.mended.padding_ids = self.id_tally.dropped;
        Ok(ids)
    }

    /// Refuses a file whose IDs, taken together, look misread or padded with zeros.
    pub fn check_ids(&self) -> Result<()> {
        self.reader
            .ids
            .as_ref()
            .and_then(|rules| self.id_tally.problem(rules))
            .map_or(Ok(()), |problem| Err(self.error(problem)))
    }

    pub fn id_rules(&self) -> Result<&'a IdRules> {
        let problem = "this holds token IDs: train with their tokenizer in tokenizer.source, or \
                       with tokenizer.kind = \"ids\" if they have none";
        self.reader.ids.as_ref().ok_or_else(|| self.error(problem))
    }
}

/// The remedy for a missing field. It lists only a few short names: a record may have any number.
pub(super) fn choose_among(names: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let mut names = names.into_iter();
    let shown =
        Vec::from_iter(names.by_ref().take(20).map(|name| format!("{:.60}", name.as_ref())));
    match names.count() {
        0 => format!("set data.field to one of {shown:?}"),
        more => format!("set data.field to one of {shown:?} or {} more", grouped(more as u64)),
    }
}
