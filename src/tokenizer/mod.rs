//! Text to token IDs and back.
//!
//! Every tokenizer is a standard `tokenizer.json`, run by the `tokenizers` crate. For `char`,
//! `byte` and `word`, a direct lookup gives the same IDs faster.

mod cuts;
mod decoded_length;
mod direct;
mod fit;
#[cfg(feature = "hub")]
mod hub;
mod json;
mod pretrained;
pub(crate) mod spelling;
mod words;

use std::sync::OnceLock;

use serde::{Deserialize, Serialize};
use tokenizers::pipeline::Model;
use tokenizers::{DecodeOptions, EncodeOptions};

use crate::config::TokenizerKind;
use crate::error::{Error, Result};
use direct::Direct;
pub(crate) use spelling::Fidelity;
pub use spelling::Omission;

/// What a tokenizer.json does not say about itself.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Vocabulary {
    /// What a token is.
    pub kind: TokenizerKind,
    /// V: the highest ID plus one.
    pub size: usize,
    /// The ID of whatever has no token of its own.
    pub unknown: Option<u32>,
    /// The ID that stands before and after each document. No text encodes to it.
    pub boundary: Option<u32>,
    /// Whether every text can be decoded from its tokens, so that none need be checked.
    pub always_lossless: bool,
}

impl Vocabulary {
    /// V, if a corpus may be given as this tokenizer's IDs.
    pub(crate) fn pretrained_size(&self) -> Option<usize> {
        (self.kind == TokenizerKind::Pretrained).then_some(self.size)
    }

    /// Fails on the first ID that is not below V.
    pub(crate) fn check(&self, ids: &[u32]) -> Result<()> {
        match ids.iter().find(|&&id| id as usize >= self.size) {
            Some(&id) => Err(Error::TokenId { id: id.into(), vocab_size: self.size }),
            None => Ok(()),
        }
    }
}

/// A fitted or pretrained tokenizer.
pub struct Tokenizer {
    json: String,
    vocabulary: Vocabulary,
    /// For `word` it is slow to load and only decodes, so it waits until it is needed.
    library: OnceLock<tokenizers::Tokenizer>,
    direct: Option<Direct>,
    /// Whether a text has the same tokens with a space before it, as under SentencePiece.
    drops_leading_space: bool,
    /// The IDs below V that have no token.
    gaps: OnceLock<Vec<u32>>,
    /// Each token's length in bytes, and 0 for a special one.
    lengths: OnceLock<Vec<u32>>,
}

impl Tokenizer {
    /// Loads the text of a tokenizer.json that `Tokenizer::fit` made.
    pub(crate) fn from_json(json: String, vocabulary: Vocabulary) -> Result<Self> {
        let library = match vocabulary.kind {
            TokenizerKind::Word => None,
            TokenizerKind::Pretrained if !vocabulary.always_lossless => {
                Some(tokenizers::from_str(&pretrained::with_unspellable_specials(&json)?))
            }
            _ => Some(tokenizers::from_str(&json)),
        };
        let library = library.transpose().map_err(Error::tokenizer("be loaded"))?;
        let library = library.map(OnceLock::from).unwrap_or_default();
        let direct = Direct::new(&json, &vocabulary).map_err(Error::tokenizer("be loaded"))?;
        let mut tokenizer = Self {
            json,
            vocabulary,
            library,
            direct,
            drops_leading_space: false,
            gaps: OnceLock::new(),
            lengths: OnceLock::new(),
        };
        tokenizer.drops_leading_space = vocabulary.kind == TokenizerKind::Pretrained
            && tokenizer.encode(" a").ok() == tokenizer.encode("a").ok();
        Ok(tokenizer)
    }

    fn library(&self) -> &tokenizers::Tokenizer {
        self.library.get_or_init(|| tokenizers::from_str(&self.json).expect("we wrote the file"))
    }

    /// The text of its tokenizer.json.
    pub fn json(&self) -> &str {
        &self.json
    }

    /// Its size and special tokens.
    pub fn vocabulary(&self) -> Vocabulary {
        self.vocabulary
    }

    /// The IDs of `text`, with nothing added, padded or cut off.
    pub fn encode(&self, text: &str) -> Result<Vec<u32>> {
        let mut ids = Vec::new();
        self.encode_into(text, &mut ids)?;
        Ok(ids)
    }

    /// Appends the IDs of `text` to `ids`.
    pub fn encode_into(&self, text: &str, ids: &mut Vec<u32>) -> Result<()> {
        // The library takes up to 50 times a text's size in memory, so it gets a piece at a time.
        self.safe_pieces(text).try_for_each(|piece| self.encode_whole(piece, ids))
    }

    fn encode_whole(&self, text: &str, ids: &mut Vec<u32>) -> Result<()> {
        match &self.direct {
            Some(direct) => direct.encode_into(text, ids),
            None => self.encode_with_library(text, ids)?,
        }
        Ok(())
    }

    fn encode_with_library(&self, text: &str, ids: &mut Vec<u32>) -> Result<()> {
        let as_plain_text = EncodeOptions::no_specials()
            .with_encode_special_tokens(true)
            .without_padding()
            .without_truncation();
        let mut tokens = Vec::with_capacity(text.len() / 3);
        self.library()
            .encode_into(text, &as_plain_text, &mut tokens)
            .map_err(Error::tokenizer("encode this text"))?;
        ids.extend(tokens.into_iter().map(u32::from));
        Ok(())
    }

    /// The text of `ids`. Bytes that do not make a whole character become U+FFFD.
    pub fn decode(&self, ids: &[u32]) -> Result<String> {
        self.vocabulary.check(ids)?;
        let text = self
            .library()
            .decode(ids, &DecodeOptions::keep_specials())
            .map_err(Error::tokenizer("decode these IDs"))?;
        Ok(self.respelled(text))
    }

    /// One token as tokenizer.json spells it, such as `Ġthe`.
    pub(crate) fn spelling(&self, id: u32) -> String {
        let token = match &self.direct {
            Some(Direct::Word { spellings, .. }) => spellings.get(id as usize).cloned(),
            _ => self.library().id_to_token(id),
        };
        token.map_or_else(|| format!("<unused {id}>"), |token| self.respelled(token))
    }

    /// Whether `id` has a token. A pretrained tokenizer's IDs can have gaps.
    pub(crate) fn has_token(&self, id: u32) -> bool {
        let gaps = self.gaps.get_or_init(|| match self.vocabulary.kind {
            TokenizerKind::Pretrained => (0..self.vocabulary.size as u32)
                .filter(|&id| self.library().id_to_token(id).is_none())
                .collect(),
            _ => Vec::new(),
        });
        gaps.binary_search(&id).is_err()
    }

    /// One token's own bytes, which need not be whole characters.
    pub fn token(&self, id: u32) -> Vec<u8> {
        let token = self.spelling(id);
        let is_byte_level = self.vocabulary.kind != TokenizerKind::Word
            && matches!(self.library().get_model(), Model::BPE(model) if model.is_byte_level());
        let bytes = is_byte_level
            .then(|| token.chars().map(json::byte_of_symbol).collect::<Option<Vec<u8>>>());
        bytes.flatten().unwrap_or_else(|| token.into_bytes())
    }

    /// One token, spelled for people.
    pub fn label(&self, id: u32) -> String {
        match self.vocabulary.boundary {
            Some(boundary) if boundary == id => "<boundary>".to_owned(),
            _ => crate::display::visible(&self.token(id)),
        }
    }

    fn respelled(&self, text: String) -> String {
        match self.vocabulary.kind {
            TokenizerKind::Pretrained => text.replace(pretrained::UNSPELLABLE, ""),
            _ => text,
        }
    }
}

#[cfg(test)]
pub(crate) mod tests;
