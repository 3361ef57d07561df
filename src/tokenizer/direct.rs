//! The fast path for `char`, `byte`, `word` and `ids`: one table lookup for each token.

use std::sync::OnceLock;

use super::vocabulary::{TokenList, Vocabulary};
use super::words::{FoundWords, WordIds};
use crate::config::TokenizerKind;

pub(super) enum Direct {
    Byte,
    /// IDs by code point, from U+0000 to at least U+00FF.
    Char {
        ids: Vec<u32>,
        unknown: u32,
    },
    /// Only encoding needs the map, which is slow to build.
    Word {
        words: TokenList,
        ids: OnceLock<WordIds>,
        unknown: u32,
    },
}

impl Direct {
    pub fn new(tokens: TokenList, vocabulary: &Vocabulary) -> Option<Self> {
        match (vocabulary.kind, vocabulary.unknown) {
            (TokenizerKind::Byte, _) => Some(Self::Byte),
            (TokenizerKind::Char, Some(unknown)) => {
                let mut ids = vec![unknown; 256];
                for (id, token) in (0..).zip(tokens.iter()) {
                    let Ok(c) = token.parse::<char>() else { continue };
                    ids.resize(ids.len().max(c as usize + 1), unknown);
                    ids[c as usize] = id;
                }
                Some(Self::Char { ids, unknown })
            }
            // The `ids` kind treats each decimal number as a word. It has no unknown token.
            (TokenizerKind::Word | TokenizerKind::Ids, unknown) => Some(Self::Word {
                words: tokens,
                ids: OnceLock::new(),
                unknown: unknown.unwrap_or(u32::MAX),
            }),
            _ => None,
        }
    }

    /// For `word` and `ids`: the words of `texts`, with their IDs.
    pub fn find_words<'t>(&self, texts: impl Iterator<Item = &'t str>) -> Option<FoundWords> {
        let Self::Word { words, ids, unknown } = self else { return None };
        Some(ids.get_or_init(|| WordIds::new(words)).look_up(texts, *unknown))
    }

    pub fn encode_into(&self, text: &str, out: &mut Vec<u32>) {
        if let Some(words) = self.find_words([text].into_iter()) {
            return out.extend(words.ids);
        }
        let Self::Char { ids, unknown } = self else {
            return out.extend(text.bytes().map(u32::from));
        };
        let by_byte: &[u32; 256] = ids.first_chunk().expect("it starts at 256");
        for_each_segment(text, |ascii, beyond| {
            out.extend(ascii.iter().map(|&byte| by_byte[usize::from(byte)]));
            out.extend(beyond.chars().map(|c| *ids.get(c as usize).unwrap_or(unknown)));
        });
    }
}

/// Calls `each` with every segment of ASCII, which needs no UTF-8 decoding, and with the 64 or so
/// bytes that follow it.
#[inline(always)]
pub(super) fn for_each_segment(mut text: &str, mut each: impl FnMut(&[u8], &str)) {
    while !text.is_empty() {
        let (ascii, rest) =
            text.split_at(encoding_rs::Encoding::ascii_valid_up_to(text.as_bytes()));
        let (beyond, rest) = rest.split_at(rest.ceil_char_boundary(64));
        each(ascii.as_bytes(), beyond);
        text = rest;
    }
}
