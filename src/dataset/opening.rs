//! How a corpus begins, as it was read. No list of what is not text is ever whole, so this is for
//! the user to look at. It also shows whether a plain file is a list.

use std::ops::RangeInclusive;

use crate::corpus::{Chunk, Content, Span};
use crate::error::Result;
use crate::support::display::shortened;
use crate::tokenizer::Tokenizer;

const CHARACTERS: usize = 60;
/// The quotes and the space that show where one document ends and the next begins.
const BETWEEN_DOCUMENTS: usize = 3;
/// Enough for dozens of long sentences.
const BYTES: usize = 16 << 10;
/// A paragraph or a poem can have fewer lines than this without a blank one.
const FEWEST_LINES_OF_A_LIST: usize = 40;
/// The widths at which people wrap paragraphs.
const WRAPPING_WIDTHS: RangeInclusive<usize> = 50..=120;

#[derive(Default)]
pub(super) struct Opening(Chunk);

impl Opening {
    pub fn add(&mut self, span: Span, content: Content) {
        let room = BYTES.saturating_sub(self.0.len());
        if room > 0 && !content.is_empty() {
            // Continuous text stays whole here, wherever it was cut between splits.
            self.0.push(Span { continues: !span.starts_text, ..span }, content.split_at(room).0);
        }
    }

    /// Whether the corpus begins as a list of names or of sentences does: with continuous text of
    /// many lines that are not wrapped to one width, and with no blank line or rule between them.
    pub fn is_list(&self) -> bool {
        let first = self.0.spans().next().filter(|(span, _)| !span.is_record());
        let lines = first.map_or("", |(_, content)| content.text()).trim().lines();
        let has_break = lines.clone().any(|line| !line.contains(char::is_alphanumeric));
        let widths = Vec::from_iter(lines.map(|line| line.trim().chars().count()));
        let widest = widths.iter().copied().max().unwrap_or(0);
        let nearly_full = widths.iter().filter(|&&width| 5 * width > 4 * widest).count();
        let is_wrapped = WRAPPING_WIDTHS.contains(&widest) && 2 * nearly_full > widths.len();
        widths.len() >= FEWEST_LINES_OF_A_LIST && !has_break && !is_wrapped
    }

    /// The first characters, with a string for each document or file that they are from.
    pub fn finish(self, tokenizer: &Tokenizer) -> Result<Vec<String>> {
        let mut texts = Vec::new();
        let mut room = CHARACTERS;
        for (_, content) in self.0.spans() {
            let text = match content {
                Content::Text(text) => text.to_owned(),
                Content::Ids(ids) => tokenizer.decode(ids)?,
            };
            let length = text.chars().count();
            if length > room {
                texts.extend((room > 0).then(|| shortened(&text, room)));
                break;
            }
            room = room.saturating_sub(length + BETWEEN_DOCUMENTS);
            texts.push(text);
        }
        Ok(texts)
    }
}
