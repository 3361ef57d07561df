//! Bytes to text. Bad bytes are an error, never a replacement character.

use std::io::Read;

use encoding_rs::DecoderResult;

use super::sink::Sink;
use crate::corpus::bytes::unreadable;
use crate::corpus::chunk::CHUNK_BYTES;
use crate::error::Result;

const REMEDY: &str = "If it holds token IDs, set data.format to \"u16\", \"u32\" or \"u64\". If it \
                      is text, set data.encoding to what it was saved in, such as";

pub(super) struct Decoder<'a> {
    source: &'a mut dyn Read,
    decoder: encoding_rs::Decoder,
    buffer: Vec<u8>,
    /// The text of the latest read.
    pub text: String,
    /// How much has been decoded, to say where an error is.
    bytes: usize,
    line_feeds: usize,
}

impl<'a> Decoder<'a> {
    pub fn new(source: &'a mut dyn Read, sink: &Sink) -> Self {
        let buffer = vec![0; sink.expected_bytes.clamp(1, CHUNK_BYTES)];
        Self {
            source,
            decoder: sink.encoding.new_decoder(),
            buffer,
            text: String::new(),
            bytes: 0,
            line_feeds: 0,
        }
    }

    /// Reads once, and decodes that into `text`. Returns `false` at the end of the file.
    pub fn read(&mut self, sink: &Sink) -> Result<bool> {
        let length = self.source.read(&mut self.buffer);
        let length = length.map_err(|cause| unreadable(sink.path, cause))?;
        let is_end = length == 0;
        let text = &mut self.text;
        text.clear();
        text.reserve(self.decoder.max_utf8_buffer_length_without_replacement(length).unwrap_or(0));
        let (result, read) =
            self.decoder.decode_to_string_without_replacement(&self.buffer[..length], text, is_end);
        self.bytes += read;

        if let DecoderResult::Malformed(bad, after) = result {
            let line = 1 + self.line_feeds + count_line_feeds(text);
            let byte = self.bytes - usize::from(bad + after);
            let encoding = self.decoder.encoding().name();
            return Err(sink.error(format!(
                "line {line}, byte {byte} is not {encoding} text. {REMEDY} \"windows-1252\""
            )));
        }
        if let Some(at) = memchr::memchr(0, text.as_bytes()).filter(|_| !sink.reader.data.verbatim)
        {
            let line = 1 + self.line_feeds + count_line_feeds(&text[..at]);
            return Err(sink.error(format!(
                "line {line} holds a NUL byte, as binary files do. {REMEDY} \"utf-16le\", or keep \
                 NULs with data.verbatim = true"
            )));
        }
        self.line_feeds += count_line_feeds(text);
        Ok(!is_end)
    }
}

pub(super) fn count_line_feeds(text: &str) -> usize {
    memchr::memchr_iter(b'\n', text.as_bytes()).count()
}
