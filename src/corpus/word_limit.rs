//! Refuses a word past the limit as it streams by, before splitting could cut it into shorter ones.

use std::path::Path;

use super::{LONGEST_TOKEN, Part, Record};
use crate::error::{Error, Result};

/// The length of the word that the text so far ends in.
#[derive(Default)]
pub(super) struct OpenWord(usize);

impl OpenWord {
    pub fn extend(&mut self, part: Part, path: &Path) -> Result<()> {
        let longest = match part {
            // A stretch of running text is shorter than the limit, so only its ends can matter.
            Part::Running(text) => {
                let joined = self.0 + text.find(char::is_whitespace).unwrap_or(text.len());
                self.0 =
                    text.rsplit_once(char::is_whitespace).map_or(joined, |(_, last)| last.len());
                joined
            }
            Part::Document(Record { text, is_ids: false, .. }) if text.len() > LONGEST_TOKEN => {
                text.split_whitespace().map(str::len).max().unwrap_or(0)
            }
            _ => std::mem::take(&mut self.0),
        };
        if longest > LONGEST_TOKEN {
            let problem = "one word is past the limit of 1 MiB: for text without spaces, set \
                           tokenizer.kind to \"char\" or \"bpe\"";
            return Err(Error::input(path, problem));
        }
        Ok(())
    }
}
