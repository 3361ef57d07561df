//! Bytes to text. Bad bytes are an error, never a replacement character.

use std::io::Read;

use encoding_rs::DecoderResult;

use super::sink::Sink;
use crate::corpus::bytes::unreadable;
use crate::corpus::chunk::CHUNK_BYTES;
use crate::error::{Error, Result};

/// Decodes all of `source`, passing the text to `emit` piece by piece.
pub(super) fn decode(
    mut source: impl Read,
    sink: &mut Sink,
    emit: &mut dyn FnMut(&str, &mut Sink) -> Result<()>,
) -> Result<()> {
    let path = sink.path;
    let data = &sink.reader.data;
    let mut decoder = sink.encoding.new_decoder();
    let mut bytes = vec![0; sink.expected_bytes.clamp(1, CHUNK_BYTES)];
    let mut text = String::new();
    let mut offset = 0;
    let mut line = 1;
    let line_ends = |text: &str| memchr::memchr_iter(b'\n', text.as_bytes()).count();
    loop {
        let length = source.read(&mut bytes).map_err(|cause| unreadable(path, cause))?;
        text.clear();
        text.reserve(
            decoder.max_utf8_buffer_length_without_replacement(length).unwrap_or_default(),
        );
        let (result, read) =
            decoder.decode_to_string_without_replacement(&bytes[..length], &mut text, length == 0);
        offset += read;

        let remedy = "If it holds token IDs, set data.format to \"u16\", \"u32\" or \"u64\". If it is text, set data.encoding to what it was saved in, such as";
        if let DecoderResult::Malformed(bad, after) = result {
            let line = line + line_ends(&text);
            let byte = offset - usize::from(bad + after);
            let encoding = decoder.encoding().name();
            let problem = format!(
                "line {line}, byte {byte} is not {encoding} text. {remedy} \"windows-1252\""
            );
            return Err(Error::input(path, problem));
        }
        if let Some(at) = memchr::memchr(0, text.as_bytes()).filter(|_| !data.verbatim) {
            let line = line + line_ends(&text[..at]);
            let problem = format!(
                "line {line} holds a NUL byte, as binary files do. {remedy} \"utf-16le\", or \
                 keep NULs with data.verbatim = true"
            );
            return Err(Error::input(path, problem));
        }
        line += line_ends(&text);
        emit(&text, sink)?;
        sink.flush()?;
        if length == 0 {
            return Ok(());
        }
    }
}
