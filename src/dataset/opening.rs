//! How a corpus begins, as it was read. No list of what is not text is ever whole, so this is for
//! the user to look at.

use crate::corpus::{Chunk, Content, Span};
use crate::error::Result;
use crate::tokenizer::Tokenizer;

const CHARACTERS: usize = 60;
/// The quotes and the space that show where one document ends and the next begins.
const BETWEEN_DOCUMENTS: usize = 3;
/// A character takes at most four bytes, and so does a token ID. One more character shows that the
/// text goes on.
const BYTES: usize = 4 * (CHARACTERS + 1);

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

    /// The first characters, with a string for each document or file that they are from.
    pub fn finish(self, tokenizer: &Tokenizer) -> Result<Vec<String>> {
        let mut texts = Vec::new();
        let mut room = CHARACTERS;
        for (_, content) in self.0.spans() {
            let text = match content {
                Content::Text(text) => text.to_owned(),
                Content::Ids(ids) => tokenizer.decode(ids)?,
            };
            let Some((end, _)) = text.char_indices().nth(room) else {
                room = room.saturating_sub(text.chars().count() + BETWEEN_DOCUMENTS);
                texts.push(text);
                continue;
            };
            texts.extend((end > 0).then(|| format!("{}…", &text[..end])));
            break;
        }
        Ok(texts)
    }
}
