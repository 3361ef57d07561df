//! Continuous token IDs: nanoGPT's and llm.c's .bin files, and NumPy's .npy.

use std::io::Read;

use npyz::{DType, Endianness, NpyHeader, TypeChar};

use super::sink::Sink;
use crate::corpus::bytes::unreadable;
use crate::corpus::chunk::{CHUNK_BYTES, Content};
use crate::error::Result;
use crate::support::display::grouped;

/// An llm.c shard starts with 256 i32s: its magic number, its version, and its count.
const SHARD_HEADER_BYTES: usize = 1024;
/// This is ample: NumPy's header for a one-dimensional array takes 128 bytes.
const MOST_NPY_HEADER_BYTES: usize = 4096;

#[derive(Clone, Copy, Default)]
struct Layout {
    width: usize,
    is_signed: bool,
    is_big_endian: bool,
    /// How many IDs a header promises.
    count: Option<u64>,
}

/// IDs that are `width` bytes each, unless a header says otherwise.
pub(super) fn read_bin(mut stream: impl Read, width: usize, sink: &mut Sink) -> Result<()> {
    sink.id_rules()?;
    let start = read_up_to(&mut stream, SHARD_HEADER_BYTES, sink)?;
    let words = Vec::from_iter(start.as_chunks().0.iter().map(|&word| u32::from_le_bytes(word)));
    let layout = |width, count: Option<u32>| Layout {
        width,
        count: count.map(u64::from),
        ..Layout::default()
    };
    match words[..] {
        [20240520, 1, count, ..] => read_ids(stream, layout(2, Some(count)), sink),
        [20240801, 7, count, ..] => read_ids(stream, layout(4, Some(count)), sink),
        _ => read_ids(start.chain(stream), layout(width, None), sink),
    }
}

pub(super) fn read_npy(mut stream: impl Read, sink: &mut Sink) -> Result<()> {
    sink.id_rules()?;
    let start = read_up_to(&mut stream, MOST_NPY_HEADER_BYTES, sink)?;
    // npyz takes exponential time to parse nested brackets, which a flat array's header never has.
    let text = start.iter().skip(10).take_while(|&&byte| byte != b'\n');
    let is_flat =
        text.filter(|byte| b"([{".contains(byte)).count() <= 2 || !start.starts_with(b"\x93NUMPY");
    let mut rest = start.as_slice();
    let header = is_flat.then(|| NpyHeader::from_reader(&mut rest)).transpose();
    let header = header.map_err(|reason| {
        sink.error(format!(
            "this NumPy file is cut off or damaged ({:.200}). If it is bare IDs with no header, \
             set data.format to \"u16\", \"u32\" or \"u64\"",
            reason.to_string()
        ))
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
    let problem = "this is not a one-dimensional array of integers: save one, with \
                   ids.reshape(-1).astype(\"uint32\")";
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
        let numbers = match layout.width {
            1 => widened::<1>(&bytes, layout.is_signed),
            2 => widened::<2>(&bytes, layout.is_signed),
            4 => widened::<4>(&bytes, layout.is_signed),
            _ => widened::<8>(&bytes, layout.is_signed),
        };
        let ids =
            sink.checked_ids(&numbers, |at| format!("place {}", grouped(count + at as u64)))?;
        count += numbers.len() as u64;
        sink.continuous(Content::Ids(&ids))?;
        sink.flush()?;
    }
    sink.end_continuous();
    match layout.count.filter(|&promised| promised != count) {
        Some(promised) => Err(sink.error(format!(
            "its header says {} IDs, and it has {}: it is cut off or damaged",
            grouped(promised),
            grouped(count)
        ))),
        None => Ok(()),
    }
}

/// The little-endian numbers in `bytes`.
fn widened<const WIDTH: usize>(bytes: &[u8], is_signed: bool) -> Vec<i64> {
    let widen = |number: &[u8; WIDTH]| {
        let mut wide = [if is_signed && number[WIDTH - 1] >= 0x80 { 0xFF } else { 0 }; 8];
        wide[..WIDTH].copy_from_slice(number);
        i64::from_le_bytes(wide)
    };
    bytes.as_chunks().0.iter().map(widen).collect()
}

fn read_up_to(stream: &mut impl Read, length: usize, sink: &Sink) -> Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(length);
    stream
        .take(length as u64)
        .read_to_end(&mut bytes)
        .map_err(|cause| unreadable(sink.path, cause))?;
    Ok(bytes)
}
