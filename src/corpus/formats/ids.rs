//! Running token IDs: nanoGPT's and llm.c's .bin files, and NumPy's .npy.

use std::io::Read;

use npyz::{DType, Endianness, NpyHeader, TypeChar};

use super::Sink;
use crate::corpus::bytes::unreadable;
use crate::corpus::{CHUNK_BYTES, Part};
use crate::display::grouped;
use crate::error::Result;

/// An llm.c shard starts with 256 i32s: its magic number, its version, and its count.
const SHARD_HEADER_BYTES: usize = 1024;
/// NumPy's header for one dimension takes 128.
const MOST_NPY_HEADER_BYTES: usize = 4096;

#[derive(Clone, Copy)]
struct Layout {
    width: usize,
    is_signed: bool,
    is_big_endian: bool,
    /// How many IDs a header promises.
    count: Option<u64>,
}

/// IDs that are `width` bytes each, unless a header says otherwise.
pub(super) fn read_bin(
    mut stream: impl Read,
    width: usize,
    is_guessed: bool,
    sink: &mut Sink,
) -> Result<()> {
    sink.vocab_size()?;
    let start = read_up_to(&mut stream, SHARD_HEADER_BYTES, sink)?;
    let words = Vec::from_iter(start.as_chunks().0.iter().map(|&word| u32::from_le_bytes(word)));
    let layout = |width, count| Layout { width, is_signed: false, is_big_endian: false, count };
    match words[..] {
        [20240520, 1, count, ..] => read_ids(stream, layout(2, Some(count.into())), sink),
        [20240801, 7, count, ..] => read_ids(stream, layout(4, Some(count.into())), sink),
        _ if is_guessed && width == 2 && words.len() >= 16 && words.iter().all(|word| word >> 16 == 0) => Err(sink.error(
            "every second ID is 0 when this is read as u16, so it looks like wider numbers: set \
             data.format = \"u32\" or \"u16\"",
        )),
        _ => read_ids(start.chain(stream), layout(width, None), sink),
    }
}

pub(super) fn read_npy(mut stream: impl Read, sink: &mut Sink) -> Result<()> {
    sink.vocab_size()?;
    let start = read_up_to(&mut stream, MOST_NPY_HEADER_BYTES, sink)?;
    // The header's parser takes exponential time over nested brackets, which no fit header has.
    let text = start.iter().skip(10).take_while(|&&byte| byte != b'\n');
    let (is_flat, mut rest) =
        (text.filter(|byte| b"([{".contains(byte)).count() <= 2, start.as_slice());
    let header = is_flat.then(|| NpyHeader::from_reader(&mut rest)).transpose();
    let header = header.map_err(|reason| {
        sink.error(format!("this NumPy file is cut off or damaged ({:.200})", reason.to_string()))
    })?;
    let layout = header.and_then(|header| match (header.dtype(), header.shape()) {
        (DType::Plain(number), &[count])
            if matches!(number.type_char(), TypeChar::Int | TypeChar::Uint) =>
        {
            Some(Layout {
                width: number.num_bytes()?,
                is_signed: number.type_char() == TypeChar::Int,
                is_big_endian: number.endianness() == Endianness::Big,
                count: Some(count),
            })
        }
        _ => None,
    });
    let problem = "this is not a one-dimensional array of integers: save one, with ids.reshape(-1).astype(\"uint32\")";
    read_ids(rest.chain(stream), layout.ok_or_else(|| sink.error(problem))?, sink)
}

fn read_ids(mut stream: impl Read, layout: Layout, sink: &mut Sink) -> Result<()> {
    let mut count = 0;
    loop {
        let mut bytes = read_up_to(&mut stream, CHUNK_BYTES / 4 * layout.width, sink)?;
        if bytes.len() % layout.width != 0 {
            return Err(sink.error(
                "this ends in the middle of an ID: it is cut off, or data.format is wrong",
            ));
        }
        if bytes.is_empty() {
            break;
        }
        if layout.is_big_endian {
            bytes.chunks_mut(layout.width).for_each(<[u8]>::reverse);
        }
        let place = |at| format!("place {}", grouped(count + at as u64));
        macro_rules! as_text {
            ($number:ty) => {
                sink.ids_as_text(
                    &Vec::from_iter(
                        bytes.as_chunks().0.iter().map(|&id| <$number>::from_le_bytes(id)),
                    ),
                    &place,
                )
            };
        }
        let text = match (layout.width, layout.is_signed) {
            (1, false) => as_text!(u8),
            (1, true) => as_text!(i8),
            (2, false) => as_text!(u16),
            (2, true) => as_text!(i16),
            (4, false) => as_text!(u32),
            (4, true) => as_text!(i32),
            _ => as_text!(i64),
        }?;
        count += (bytes.len() / layout.width) as u64;
        (sink.emit)(Part::Ids(&text)).and_then(|()| (sink.pause)())?;
    }
    match layout.count {
        Some(promised) if promised != count => Err(sink.error(format!(
            "its header says {} IDs, and it has {}: it is cut off or damaged",
            grouped(promised),
            grouped(count)
        ))),
        _ => (sink.emit)(Part::End),
    }
}

fn read_up_to(stream: &mut impl Read, length: usize, sink: &Sink) -> Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(length);
    stream
        .take(length as u64)
        .read_to_end(&mut bytes)
        .map_err(|cause| unreadable(sink.path, cause))?;
    Ok(bytes)
}
