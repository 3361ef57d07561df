//! Recognizes by its first bytes a file that is not in the format it is read as. Otherwise it could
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

/// Formats that are text, but not prose: how each begins after any white space, in lower case, and
/// the kind of file with its remedy.
const TEXT_SIGNATURES: [(&str, &str); 7] = [
    ("\\data\\", ARPA),
    ("warc/0.", WARC),
    ("warc/1.", WARC),
    ("{\\rtf", "RTF: save it as plain text"),
    ("<!doctype html", HTML),
    ("<html", HTML),
    ("<head>", HTML),
];
const ARPA: &str = "an ARPA language model: give the text that it was made from";
const WARC: &str = "a WARC or WET archive: save the text of its records as JSONL, as with warcio";
const HTML: &str = "HTML: save the page as plain text, or fetch the file that it shows";

/// What a file that begins with `start` is, if it is not of this `format`.
pub(super) fn other_kind(start: &[u8], extension: &str, format: Format) -> Option<String> {
    if let Some(kind) = binary_kind(start, format) {
        return Some(kind.into());
    }
    let kind = text_kind(start, extension)?;
    Some(format!("{kind}. To learn it as it is, set data.format = \"text\""))
}

fn text_kind(start: &[u8], extension: &str) -> Option<&'static str> {
    let (text, ..) = encoding_rs::UTF_8.decode(start);
    // An ARPA file may have any text before its header.
    if ["arpa", "lm"].contains(&extension) && text.contains("\\data\\") {
        return Some(ARPA);
    }
    let text = without_preamble(&text).as_bytes();
    let has = |signature: &str| {
        text.get(..signature.len())
            .is_some_and(|own| own.eq_ignore_ascii_case(signature.as_bytes()))
    };
    let &(_, kind) = TEXT_SIGNATURES.iter().find(|(signature, _)| has(signature))?;
    // Whoever names a page as one knows what it is.
    let is_named_so = kind == HTML && ["html", "htm", "xhtml"].contains(&extension);
    (!is_named_so).then_some(kind)
}

/// `text` without the white space, comments and XML declaration that may come before a signature.
fn without_preamble(text: &str) -> &str {
    let mut text = text.trim_start();
    let after = |text, (opening, closing): (&str, &str)| {
        Some(str::strip_prefix(text, opening)?.split_once(closing)?.1)
    };
    let preambles = [("<!--", "-->"), ("<?xml", "?>"), ("#", "\n")];
    while let Some(rest) = preambles.into_iter().find_map(|preamble| after(text, preamble)) {
        text = rest.trim_start();
    }
    text
}

fn binary_kind(start: &[u8], format: Format) -> Option<&'static str> {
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
