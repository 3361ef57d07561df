//! Recognizes by its magic bytes a file that is not in the format it is read as. Otherwise it could
//! pass for text, or get an error that wrongly suggests another encoding.

use crate::config::Format;

pub(in crate::corpus) const LFS_POINTER: &[u8] = b"version https://git-lfs.github.com/spec/";
const ARROW: &str = "an Arrow file: save it as Parquet, as with \
                     datasets.load_from_disk(FOLDER).to_parquet(FILE) in Python";
const PICKLE: &str = "a Python pickle: save its text as JSONL, or its IDs with numpy.save";
const PACKED: &str = "compressed: end its name in .gz, .zst, .xz or .bz2 to say how, or unpack it";

/// An offset, the magic bytes at that offset, and the kind of file with its remedy.
const SIGNATURES: [(usize, &[u8], &str); 16] = [
    (0, LFS_POINTER, "a Git LFS pointer, and not the file: fetch that with `git lfs pull`"),
    (257, b"ustar\0", "a tar archive: unpack it with `tar xf`, and give the folder"),
    (257, b"ustar  \0", "a tar archive: unpack it with `tar xf`, and give the folder"),
    (
        0,
        b"PK\x03\x04",
        "a zip archive, or an office file: unpack it, or save it as plain text or CSV",
    ),
    (0, b"7z\xBC\xAF\x27\x1C", "a 7z archive: unpack it"),
    (0, b"%PDF-", "a PDF, and not text in any data.encoding: convert it to plain text"),
    (0, b"ARROW1", ARROW),
    (0, b"\xFF\xFF\xFF\xFF", ARROW),
    (0, b"\x80\x04", PICKLE),
    (0, b"\x80\x05", PICKLE),
    (0, b"\x1F\x8B\x08", PACKED),
    (0, b"\x28\xB5\x2F\xFD", PACKED),
    (0, b"\xFD7zXZ\0", PACKED),
    (4, b"1AY&SY", PACKED),
    (0, b"PAR1\x15", "a Parquet file: set data.format = \"parquet\""),
    (0, b"\x93NUMPY", "a NumPy file: set data.format = \"npy\""),
];

/// What a file that begins with `start` is, if it is not of this `format`.
pub(super) fn other_kind(start: &[u8], format: Format) -> Option<&'static str> {
    let is_own = |magic: &[u8]| match format {
        Format::Parquet => magic.starts_with(b"PAR1"),
        Format::Npy => magic.ends_with(b"NUMPY"),
        // A signature of four bytes or fewer can occur in token IDs by chance.
        Format::U16 | Format::U32 | Format::U64 => magic.len() < 5,
        _ => false,
    };
    let has = |&&(offset, magic, _): &&(usize, &[u8], _)| {
        start.get(offset..).is_some_and(|rest| rest.starts_with(magic)) && !is_own(magic)
    };
    SIGNATURES.iter().find(has).map(|&(_, _, kind)| kind)
}
