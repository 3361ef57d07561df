//! The fast path for `char`, `byte` and `word`: one lookup a token, in the library's own
//! vocabulary.

use super::Vocabulary;
use super::words::WordMap;
use crate::config::TokenizerKind;

pub(super) enum Direct {
    Byte,
    /// IDs by code point, from U+0000 to at least U+00FF.
    Char {
        ids: Vec<u32>,
        unknown: u32,
    },
    Word {
        ids: WordMap,
        unknown: u32,
    },
}

impl Direct {
    pub fn new(library: &tokenizers::Tokenizer, vocabulary: &Vocabulary) -> Option<Self> {
        let tokens = library.get_vocab(false);
        match (vocabulary.kind, vocabulary.unknown) {
            (TokenizerKind::Byte, _) => Some(Self::Byte),
            (TokenizerKind::Char, Some(unknown)) => {
                let mut ids = vec![unknown; 256];
                for (c, id) in tokens
                    .filter_map(|(token, id)| Some((token.parse::<char>().ok()? as usize, id)))
                {
                    ids.resize(ids.len().max(c + 1), unknown);
                    ids[c] = id;
                }
                Some(Self::Char { ids, unknown })
            }
            (TokenizerKind::Word, Some(unknown)) => {
                let mut ids = WordMap::default();
                tokens.for_each(|(token, id)| ids.add(&token, u64::from(id) + 1));
                Some(Self::Word { ids, unknown })
            }
            _ => None,
        }
    }

    pub fn encode_into(&self, text: &str, out: &mut Vec<u32>) {
        match self {
            Self::Byte => out.extend(text.bytes().map(u32::from)),
            Self::Char { ids, unknown } => {
                let by_byte: &[u32; 256] = ids.first_chunk().expect("it starts at 256");
                for_each_stretch(text, |ascii, beyond| {
                    out.extend(ascii.iter().map(|&byte| by_byte[usize::from(byte)]));
                    out.extend(beyond.chars().map(|c| *ids.get(c as usize).unwrap_or(unknown)));
                });
            }
            Self::Word { ids, unknown } => ids.look_up(text, |_, number| {
                out.push((number as u32).checked_sub(1).unwrap_or(*unknown))
            }),
        }
    }
}

/// Cuts `text` into stretches of ASCII, which need no decoding, each with a little of what follows.
#[inline(always)]
pub(super) fn for_each_stretch(mut text: &str, mut each: impl FnMut(&[u8], &str)) {
    while !text.is_empty() {
        let (ascii, rest) =
            text.split_at(encoding_rs::Encoding::ascii_valid_up_to(text.as_bytes()));
        let (beyond, rest) = rest.split_at(rest.ceil_char_boundary(64));
        each(ascii.as_bytes(), beyond);
        text = rest;
    }
}
