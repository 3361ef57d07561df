//! A tokenizer's size and special tokens, and its tokens' strings.

use serde::{Deserialize, Serialize};

use crate::config::TokenizerKind;
use crate::error::{Error, Result};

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
    /// Whether decoding gives every text back, so that no text need be checked for loss.
    pub always_lossless: bool,
}

impl Vocabulary {
    /// Fails on the first ID that is not below V.
    pub(crate) fn check(&self, ids: &[u32]) -> Result<()> {
        match ids.iter().find(|&&id| id as usize >= self.size) {
            Some(&id) => Err(Error::TokenId { id: id.into(), vocab_size: self.size }),
            None => Ok(()),
        }
    }
}

/// Tokens in the order of their IDs, end to end in one string: there can be millions.
#[derive(Default, PartialEq)]
pub(super) struct TokenList {
    text: String,
    ends: Vec<usize>,
}

impl TokenList {
    /// An empty list with room for this many `tokens`, of so many `bytes` in all.
    pub fn with_capacity(tokens: usize, bytes: usize) -> Self {
        Self { text: String::with_capacity(bytes), ends: Vec::with_capacity(tokens) }
    }

    /// Gives the new token's ID.
    pub fn push(&mut self, token: &str) -> u32 {
        self.text.push_str(token);
        self.ends.push(self.text.len());
        self.ends.len() as u32 - 1
    }

    pub fn len(&self) -> usize {
        self.ends.len()
    }

    pub fn get(&self, id: usize) -> &str {
        &self.text[id.checked_sub(1).map_or(0, |before| self.ends[before])..self.ends[id]]
    }

    pub fn iter(&self) -> impl Iterator<Item = &str> {
        (0..self.len()).map(|id| self.get(id))
    }
}

impl<Token: AsRef<str>> FromIterator<Token> for TokenList {
    fn from_iter<Tokens: IntoIterator<Item = Token>>(tokens: Tokens) -> Self {
        let mut list = Self::default();
        tokens.into_iter().for_each(|token| _ = list.push(token.as_ref()));
        list
    }
}
