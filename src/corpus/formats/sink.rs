//! Where every format puts what it reads: the rules that all records and all token IDs share.

use std::borrow::Cow;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::lines::record_too_long;
use super::normalize::normalized;
use super::options::Reader;
use crate::config::TokenizerKind;
use crate::corpus::chunk::{CHUNK_BYTES, Chunk, Content, LONGEST_RECORD, LONGEST_TOKEN, Span};
use crate::corpus::source::Mended;
use crate::error::{Error, Result};
use crate::support::display::grouped;

/// What `data.field` holds in one record: strings, or the integers of a list.
#[derive(Default)]
pub(super) struct Field<'a> {
    pub text: Option<Cow<'a, str>>,
    pub ids: Vec<i64>,
}

impl<'a> Field<'a> {
    pub fn of_text(text: &'a str) -> Self {
        Self { text: Some(text.into()), ids: Vec::new() }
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
    /// Whether the format is only what the file's name suggests.
    pub is_guessed: bool,
    pub read_so_far: Arc<AtomicU64>,
    pub mended: Mended,
    send: &'a mut dyn FnMut(Chunk) -> Result<()>,
    chunk: Chunk,
    /// Whether running text has begun, and the length of the word that it ends in so far.
    has_begun: bool,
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
            has_begun: false,
            open_word: 0,
        }
    }

    pub fn error(&self, problem: impl Into<String>) -> Error {
        Error::input(self.path, problem)
    }

    /// Passes on all that it has. A program at the other end of a pipe may wait for the answer.
    pub fn flush(&mut self) -> Result<()> {
        let mut chunk = std::mem::take(&mut self.chunk);
        chunk.position = self.read_so_far.load(Relaxed);
        self.chunk.text.reserve(chunk.text.len().min(2 * CHUNK_BYTES));
        (self.send)(chunk)
    }

    /// Takes the next stretch of running text, which is shorter than the longest word.
    pub fn running(&mut self, content: Content) -> Result<()> {
        if self.reader.tokens == TokenizerKind::Word {
            // It is checked here, before a split could cut it into shorter words.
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

    pub fn end_running(&mut self) {
        if self.has_begun {
            self.chunk.push(
                Span { ends_text: true, continues: true, ..Span::default() },
                Content::Text(""),
            );
        }
    }

    /// Takes the record on `line`. `whole` gives all of it, as JSON.
    pub fn record(
        &mut self,
        field: &Field,
        line: u64,
        whole: impl FnOnce() -> String,
    ) -> Result<()> {
        match (field.text.as_deref(), field.ids.as_slice()) {
            (Some(_), [_, ..]) => {
                Err(self.error(format!("line {line} has both text and numbers in data.field")))
            }
            (Some(text), []) if !text.trim_start().is_empty() => self.document(
                Content::Text(&normalized(text, self.reader.data.verbatim)),
                line,
                whole,
            ),
            (None, ids @ [_, ..]) => self.document(
                Content::Ids(&self.checked_ids(ids, |_| format!("line {line}"))?),
                line,
                whole,
            ),
            _ => {
                self.mended.skipped_records += 1;
                Ok(())
            }
        }
    }

    /// The same, for content that is normalized and checked already.
    pub fn document(
        &mut self,
        content: Content,
        line: u64,
        whole: impl FnOnce() -> String,
    ) -> Result<()> {
        if content.len() > LONGEST_RECORD {
            return Err(record_too_long(self.path, line));
        }
        if self.reader.tokens == TokenizerKind::Word && content.len() > LONGEST_TOKEN {
            content.text().split_whitespace().try_for_each(|word| self.check_word(word.len()))?;
        }
        self.chunk.push(Span::record(line), content);
        self.chunk.records.extend(self.reader.keeps_records.then(whole));
        if self.chunk.len() > 2 * CHUNK_BYTES { self.flush() } else { Ok(()) }
    }

    fn check_word(&self, length: usize) -> Result<()> {
        let problem = "one word is past the limit of 1 MiB: for text without spaces, set tokenizer.kind to \"char\" or \"bpe\"";
        if length > LONGEST_TOKEN { Err(self.error(problem)) } else { Ok(()) }
    }

    /// Checks `ids` against V. `place` names the one at an index.
    pub fn checked_ids(&self, ids: &[i64], place: impl Fn(usize) -> String) -> Result<Vec<u32>> {
        let limit = self.id_limit()?;
        match ids.iter().position(|&id| id as u64 >= limit as u64) {
            None => Ok(ids.iter().map(|&id| id as u32).collect()),
            Some(at) => Err(self.error(format!(
                "{} has the ID {}, but V = {}: check tokenizer.source, and data.format",
                place(at),
                ids[at],
                grouped(limit as u64)
            ))),
        }
    }

    pub fn id_limit(&self) -> Result<usize> {
        let problem = "this holds token IDs, which need their tokenizer: train with tokenizer.kind = \"pretrained\" and tokenizer.source";
        self.reader.id_limit.ok_or_else(|| self.error(problem))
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
