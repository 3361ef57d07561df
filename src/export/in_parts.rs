//! Writes a large file whose parts are made on all cores.

use std::io::{self, Write};

use crate::support::parallel;

/// This many parts are in memory at a time.
const PARTS_AT_ONCE: usize = 64;

/// Writes to `file`, in order, the bytes that `fill` writes for each of `parts`.
pub(super) fn write_parts<Part: Send>(
    file: &mut dyn Write,
    parts: impl Iterator<Item = Part>,
    fill: impl Fn(Part, &mut Vec<u8>) -> io::Result<()> + Sync,
) -> io::Result<()> {
    let bytes_of = |part| {
        let mut bytes = Vec::new();
        fill(part, &mut bytes).map(|()| bytes)
    };
    let mut parts = parts.peekable();
    while parts.peek().is_some() {
        let some = Vec::from_iter(parts.by_ref().take(PARTS_AT_ONCE));
        let filled = parallel::map(some, bytes_of);
        filled.into_iter().try_for_each(|bytes| file.write_all(&bytes?))?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_bytes_are_those_of_writing_the_parts_one_by_one() {
        let parts = 0..3 * PARTS_AT_ONCE + 5;
        let mut file = Vec::new();
        write_parts(&mut file, parts.clone(), |part, bytes| writeln!(bytes, "{part}")).unwrap();
        assert_eq!(file, String::from_iter(parts.map(|part| format!("{part}\n"))).as_bytes());
    }
}
