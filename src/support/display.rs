//! Numbers and users' text, shown for people.

use std::borrow::Cow;
use std::fmt::Write;
use std::path::{MAIN_SEPARATOR, Path};

/// A count with thousands separators: 1,003,853.
pub fn grouped(count: u64) -> String {
    let digits = count.to_string();
    let groups: Vec<_> = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).collect();
    groups.join(",")
}

/// A count and its noun, in the singular or the plural.
pub fn counted(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", grouped(count), if count == 1 { "" } else { "s" })
}

/// The first few of `paths`, with commas between them.
pub fn listed(paths: impl IntoIterator<Item = impl AsRef<Path>>) -> String {
    let mut paths = paths.into_iter();
    let names =
        Vec::from_iter(paths.by_ref().take(3).map(|path| path.as_ref().display().to_string()));
    match paths.count() {
        0 => names.join(", "),
        more => format!("{} and {} more", names.join(", "), grouped(more as u64)),
    }
}

/// Formats as `{:.DIGITS}` does, but several times faster: `score` may print millions of numbers.
pub struct Fixed<const DIGITS: usize>(pub f64);

impl<const DIGITS: usize> std::fmt::Display for Fixed<DIGITS> {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        let scaled = self.0 * f64::from(10_u32.pow(DIGITS as u32));
        let mut units = (scaled + 0.5) as u64;
        // Near a tie, the rounding error of `scaled` could change the last digit, so fall back on
        // the standard library. Below 1e11, that error is far less than the margin of 0.001.
        if !(scaled > 0.0 && scaled < 1e11 && (scaled - units as f64).abs() < 0.499) {
            return write!(formatter, "{:.DIGITS$}", self.0);
        }
        let mut text = [b'.'; 16];
        let point = 15 - DIGITS;
        let mut start = text.len();
        while units > 0 || start >= point {
            start -= 1 + usize::from(start - 1 == point);
            text[start] = b'0' + (units % 10) as u8;
            units /= 10;
        }
        formatter.write_str(str::from_utf8(&text[start..]).expect("digits are ASCII"))
    }
}

/// Formats a loss or bits per byte. A figure that is not finite, as for IDs without text, is
/// "none".
pub fn fixed(figure: f64) -> String {
    if figure.is_finite() { format!("{figure:.4}") } else { "none".into() }
}

/// Displays the perplexity of a loss, in scientific notation if it is huge.
pub struct Perplexity(pub f64);

impl std::fmt::Display for Perplexity {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        let perplexity = self.0.exp();
        if self.0 < 20.0 {
            Fixed::<2>(perplexity).fmt(formatter)
        } else {
            write!(formatter, "{perplexity:.2e}")
        }
    }
}

/// The [`Perplexity`] of a loss.
pub fn perplexity(loss: f64) -> String {
    Perplexity(loss).to_string()
}

/// A 128-bit hash, as files store it.
pub(crate) fn hex(hash: u128) -> String {
    format!("{hash:032x}")
}

/// XXH3-128 of `bytes`, as files store it.
pub(crate) fn checksum(bytes: impl AsRef<[u8]>) -> String {
    hex(xxhash_rust::xxh3::xxh3_128(bytes.as_ref()))
}

/// A size in decimal units: 47.0 KB.
pub fn size(bytes: u64) -> String {
    let units = [(1e12, "TB"), (1e9, "GB"), (1e6, "MB"), (1e3, "KB")];
    match units.iter().find(|(scale, _)| bytes as f64 >= *scale) {
        Some((scale, unit)) => format!("{:.1} {unit}", bytes as f64 / scale),
        None => counted(bytes, "byte"),
    }
}

/// A probability as a percentage, with enough digits to tell small ones apart.
pub fn percent(probability: f64) -> String {
    match 100.0 * probability {
        share if share >= 1.0 || share == 0.0 => format!("{share:.1}%"),
        share if share >= 0.1 => format!("{share:.2}%"),
        share if share >= 0.001 => format!("{share:.4}%"),
        share => format!("{share:.1e}%"),
    }
}

/// Text that cannot steer a terminal: control characters, other than line feeds and tabs, become
/// escapes such as `\u{1b}`.
pub fn printable(text: &str) -> String {
    escaped(text, |c| steers(c) && c != '\n' && c != '\t')
}

/// `text`, cut off with an ellipsis if it has more than `most` characters.
pub fn shortened(text: &str, most: usize) -> String {
    text.char_indices().nth(most).map_or(text.into(), |(end, _)| format!("{}…", &text[..end]))
}

/// `path` from the current folder, if it is under that.
pub(crate) fn from_here(path: &Path) -> &Path {
    let here = std::env::current_dir().unwrap_or_default();
    let relative = path.strip_prefix(here).ok().filter(|relative| !relative.as_os_str().is_empty());
    relative.unwrap_or(path)
}

/// `path` as printable text, from the current folder if it is under that.
pub fn shown(path: &Path) -> String {
    printable(&from_here(path).to_string_lossy())
}

/// `path` as one word of a command to copy, which no program takes for a flag.
pub fn as_argument(path: &Path) -> String {
    let is_like_flag = path.to_string_lossy().starts_with('-');
    let path = if is_like_flag { Path::new(".").join(path) } else { path.to_owned() };
    let word = printable(&path.to_string_lossy());
    let is_plain = |c: char| c.is_alphanumeric() || "_-./:".contains(c) || c == MAIN_SEPARATOR;
    if word.chars().all(is_plain) { word } else { format!("'{}'", word.replace('\'', r"'\''")) }
}

/// A token with nothing left invisible: a space is `␣`, a line feed `\n`, and a byte that is only
/// part of a character `\xC3`.
pub fn visible(token: &[u8]) -> String {
    let mut shown = String::new();
    for chunk in token.utf8_chunks() {
        shown += &escaped(chunk.valid(), is_invisible);
        for byte in chunk.invalid() {
            let _ = write!(shown, "\\x{byte:02X}");
        }
    }
    shown
}

/// `text` in quotes and on one line, with nothing but its spaces left invisible.
pub fn in_quotes(text: &str) -> String {
    format!("\"{}\"", escaped(text, |c| c != ' ' && is_invisible(c)))
}

/// `text` as one cell of tab-separated output. Different texts give different cells. Invisible
/// characters and backslashes are escaped. Text that a spreadsheet or a CSV reader would take for a
/// formula, a number or a quoted cell gets an apostrophe before it.
pub fn cell(text: &str) -> Cow<'_, str> {
    let is_escaped = |c: char| c == '\\' || c != ' ' && is_invisible(c);
    let is_plain = text
        .bytes()
        .fold(true, |so_far, byte| so_far & (b' '..=b'~').contains(&byte) & (byte != b'\\'));
    let text = if is_plain { Cow::from(text) } else { escaped(text, is_escaped).into() };
    let start = text.trim_start();
    let is_misread =
        start.starts_with(['=', '+', '-', '@', '"', '\'']) || start.parse::<f64>().is_ok();
    if is_misread { format!("'{text}").into() } else { text }
}

fn is_invisible(c: char) -> bool {
    steers(c)
        || c.is_whitespace()
        || matches!(c, '\u{AD}' | '\u{200B}'..='\u{200F}' | '\u{2060}' | '\u{FEFF}')
}

/// Control characters, and the marks that reorder what follows them.
fn steers(c: char) -> bool {
    c.is_control() || matches!(c, '\u{202A}'..='\u{202E}' | '\u{2066}'..='\u{2069}')
}

fn escaped(text: &str, is_hidden: impl Fn(char) -> bool) -> String {
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        match c {
            _ if !is_hidden(c) => shown.push(c),
            ' ' => shown.push('␣'),
            _ => shown.extend(c.escape_default()),
        }
    }
    shown
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_are_shown_for_people() {
        assert_eq!([grouped(0), grouped(999), grouped(1_003_853)], ["0", "999", "1,003,853"]);
        assert_eq!([size(1), size(47_008), size(40_410_000_000)], ["1 byte", "47.0 KB", "40.4 GB"]);
        assert_eq!([percent(0.083), percent(0.0054), percent(2e-9)], ["8.3%", "0.54%", "2.0e-7%"]);
    }

    #[test]
    fn fixed_numbers_are_the_standard_librarys() {
        let spread = (-20_000..30_000).map(|power| (f64::from(power) / 1000.0).exp());
        let ties = (0..30_000).map(|halves| f64::from(halves) * 0.00005);
        for value in spread.chain(ties).chain([-0.0, -1.5, 9.99996, f64::NAN, f64::INFINITY]) {
            assert_eq!(Fixed::<4>(value).to_string(), format!("{value:.4}"));
            assert_eq!(Fixed::<2>(value).to_string(), format!("{value:.2}"));
        }
    }

    #[test]
    fn a_cell_stays_text_and_no_two_texts_share_one() {
        let texts = ["=1+1", "'=1+1", "\"open", "007", "a\tb", "a\\tb", "plain, \"quoted\""];
        let cells = ["'=1+1", "''=1+1", "'\"open", "'007", "a\\tb", "a\\\\tb", "plain, \"quoted\""];
        assert_eq!(texts.map(cell), cells);
    }

    #[test]
    fn hidden_characters_become_visible() {
        assert_eq!(printable("a \u{1b}[31m\r\n"), "a \\u{1b}[31m\\r\n");
        assert_eq!(visible(b" caf\xC3\n"), "␣caf\\xC3\\n");
        assert_eq!(visible("é\u{a0}".as_bytes()), "é\\u{a0}");
    }
}
