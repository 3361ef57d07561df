//! A stream of text to lines.

use std::path::Path;

use crate::corpus::chunk::LONGEST_RECORD;
use crate::error::{Error, Result};

pub(super) fn record_too_long(path: &Path, line: u64) -> Error {
    let problem = format!(
        "line {line} is past the limit of 64 MiB for one document: divide it, or save it as \
         plain text and read that with data.document = \"file\", which has no limit"
    );
    Error::input(path, problem)
}

/// Cuts a stream of text into numbered lines.
#[derive(Default)]
pub(super) struct Lines {
    unfinished: String,
    finished: u64,
}

impl Lines {
    pub fn push(
        &mut self,
        text: &str,
        path: &Path,
        emit: &mut dyn FnMut(&str, u64) -> Result<()>,
    ) -> Result<()> {
        let mut start = 0;
        for end in memchr::memchr_iter(b'\n', text.as_bytes()) {
            let mut line = &text[start..end];
            if !self.unfinished.is_empty() {
                self.hold(line, path)?;
                line = &self.unfinished;
            }
            self.finished += 1;
            emit(line, self.finished)?;
            self.unfinished.clear();
            start = end + 1;
        }
        self.hold(&text[start..], path)
    }

    /// What to push at the end of the stream, so that its last line is finished.
    pub fn missing_end(&self) -> &'static str {
        if self.unfinished.is_empty() { "" } else { "\n" }
    }

    fn hold(&mut self, text: &str, path: &Path) -> Result<()> {
        if self.unfinished.len() + text.len() > LONGEST_RECORD {
            return Err(record_too_long(path, self.finished + 1));
        }
        self.unfinished.push_str(text);
        Ok(())
    }
}
