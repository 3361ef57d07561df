//! A file's decoded text, from which a format pulls a line or a segment at a time.
//!
//! Text that a format has not taken stays here, so a format never keeps a remainder of its own.

use std::borrow::Cow;
use std::io::Read;

use super::decode::{Decoder, count_line_feeds};
use super::normalize::{Normalization, with_line_feeds};
use super::sink::Sink;
use crate::corpus::chunk::LONGEST_RECORD;
use crate::error::Result;

/// In bytes, with its combining marks. NFC needs a character whole, so this bounds memory.
const LONGEST_CHARACTER: usize = 1 << 20;

pub(super) struct TextReader<'a> {
    decoder: Decoder<'a>,
    normalization: Normalization,
    /// `..start` was taken, `start..end` is normalized and unread, and `end..` cannot be normalized
    /// until more text has come.
    buffer: String,
    start: usize,
    end: usize,
    has_ended: bool,
    /// The number of the line at `start`, from 1.
    line: u64,
}

impl<'a> TextReader<'a> {
    pub fn new(source: &'a mut dyn Read, normalization: Normalization, sink: &Sink) -> Self {
        Self {
            decoder: Decoder::new(source, sink),
            normalization,
            buffer: String::new(),
            start: 0,
            end: 0,
            has_ended: false,
            line: 1,
        }
    }

    /// The text that is decoded and normalized, and has not been taken.
    pub fn unread(&self) -> &str {
        &self.buffer[self.start..self.end]
    }

    /// The text of the latest read, before it was normalized.
    pub fn latest_read(&self) -> &str {
        &self.decoder.text
    }

    /// Whether [`Self::unread`] is all that is left of the file.
    pub fn has_ended(&self) -> bool {
        self.has_ended
    }

    /// The number of the line on which the unread text starts.
    pub fn line(&self) -> u64 {
        self.line
    }

    /// Takes the first `length` bytes of the unread text, and counts the lines in them.
    pub fn take(&mut self, length: usize) -> &str {
        self.line += count_line_feeds(&with_line_feeds(&self.unread()[..length])) as u64;
        self.take_block(length)
    }

    /// Like [`Self::take`] without counting lines, for a format that needs no line numbers.
    pub fn take_block(&mut self, length: usize) -> &str {
        self.start += length;
        &self.buffer[self.start - length..self.start]
    }

    /// Takes a line, and gives its number and its text without the line feed.
    pub fn next_line(&mut self, sink: &mut Sink) -> Result<Option<(u64, &str)>> {
        let mut searched = 0;
        let length = loop {
            let unread = self.unread().as_bytes();
            match memchr::memchr(b'\n', &unread[searched..]) {
                Some(at) => break searched + at,
                None if self.has_ended && unread.is_empty() => return Ok(None),
                None if self.has_ended => break unread.len(),
                None => searched = unread.len(),
            }
            self.read_more(sink)?;
        };
        sink.check_record_length(length, self.line)?;
        let line = (self.line, &self.buffer[self.start..self.start + length]);
        self.start = self.end.min(self.start + length + 1);
        self.line += 1;
        Ok(Some(line))
    }

    /// Skips ASCII white space, and peeks at the next byte. Returns `None` at the end of the file.
    pub fn skip_white_space(&mut self, sink: &mut Sink) -> Result<Option<u8>> {
        loop {
            self.take(self.unread().len() - self.unread().trim_ascii_start().len());
            if !self.unread().is_empty() || self.has_ended {
                return Ok(self.unread().bytes().next());
            }
            self.read_more(sink)?;
        }
    }

    /// Adds to the unread text, until it has `length` bytes or the file has ended.
    pub fn read_until(&mut self, length: usize, sink: &mut Sink) -> Result<()> {
        while self.unread().len() < length && !self.has_ended {
            self.read_more(sink)?;
        }
        Ok(())
    }

    /// Reads more, for a format that parses an unfinished record again from its start. A record of
    /// 1 KiB or more must grow by about a quarter, so that all the attempts take linear time.
    pub fn extend_record(&mut self, sink: &mut Sink) -> Result<()> {
        let length = self.unread().len();
        self.read_more(sink)?;
        self.read_until(LONGEST_RECORD.min(length + length / 1024 * 256), sink)
    }

    /// Reads from the file once. Any unread text counts as one unfinished record, and is refused if
    /// it is past [`LONGEST_RECORD`].
    pub fn read_more(&mut self, sink: &mut Sink) -> Result<()> {
        sink.check_record_length(self.unread().len(), self.line)?;
        // A program at the other end of a pipe may send no more until it has its answers.
        sink.flush()?;
        self.buffer.drain(..self.start);
        self.end -= self.start;
        self.start = 0;

        let old_length = self.buffer.len();
        self.has_ended = !self.decoder.read(sink)?;
        let new = &self.decoder.text;
        self.buffer += new;
        let cut =
            if self.has_ended { Some(new.len()) } else { self.normalization.last_safe_cut(new) };
        // A read can end within a character, and then brings no text.
        if let Some(cut) = cut.filter(|_| self.has_ended || !new.is_empty()) {
            self.normalize_up_to(old_length + cut);
        }
        if self.buffer.len() - self.end > LONGEST_CHARACTER {
            return Err(sink.error(
                "one character has over 1 MiB of combining marks, which is past the limit: remove \
                 them",
            ));
        }
        Ok(())
    }

    fn normalize_up_to(&mut self, cut: usize) {
        let tail_length = self.buffer.len() - cut;
        if let Cow::Owned(changed) = self.normalization.apply(&self.buffer[self.end..cut]) {
            self.buffer.replace_range(self.end..cut, &changed);
        }
        self.end = self.buffer.len() - tail_length;
    }
}
