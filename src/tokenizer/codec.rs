//! A loaded tokenizer: encoding, decoding, and the forms of one token.

use std::borrow::Cow;
use std::io::{self, Write};
use std::sync::atomic::AtomicU32;
use std::sync::{Arc, OnceLock};

use tokenizers::pipeline::Model;
use tokenizers::{DecodeOptions, EncodeOptions};

use super::direct::Direct;
use super::json;
use super::specials::{RENAMED_PREFIX, with_renamed_specials};
use super::vocabulary::{TokenList, Vocabulary};
use crate::config::TokenizerKind;
use crate::corpus::Padding;
use crate::error::{Error, Result};

/// A fitted or pretrained tokenizer.
pub struct Tokenizer {
    /// The text of tokenizer.json. Empty for `word`, whose file can be as large as the model and is
    /// rebuilt from the words on demand.
    json: String,
    vocabulary: Vocabulary,
    /// The `tokenizers` crate's tokenizer. It is slow to load, so a built-in kind loads it on first
    /// use, and `word` never does.
    library: OnceLock<tokenizers::Tokenizer>,
    pub(super) direct: Option<Direct>,
    /// Whether a text has the same tokens with a space before it, as under SentencePiece.
    pub(super) drops_leading_space: bool,
    /// The IDs below V that have no token.
    gaps: OnceLock<Vec<u32>>,
    /// Each token's length in bytes, and 0 for a special one.
    pub(super) lengths: OnceLock<Vec<u32>>,
    /// Each token's length in bytes without white space, computed on first use.
    pub(super) printed_lengths: OnceLock<Vec<AtomicU32>>,
    /// Whether a line end gets the same tokens as a space, so that decoding cannot restore it.
    pub(super) drops_line_ends: bool,
    pub(super) padding: OnceLock<Arc<Padding>>,
}

impl Tokenizer {
    /// Loads the text of a tokenizer.json that a run has stored.
    pub(crate) fn from_json(json: String, vocabulary: Vocabulary) -> Result<Self> {
        let is_listed = matches!(
            vocabulary.kind,
            TokenizerKind::Char | TokenizerKind::Word | TokenizerKind::Ids
        );
        let tokens = is_listed
            .then(|| json::tokens(&json))
            .transpose()
            .map_err(Error::tokenizer("be loaded"))?;
        Self::new(json, tokens.unwrap_or_default(), vocabulary)
    }

    /// `tokens` is the vocabulary of `json`. Only `char`, `word` and `ids` need it.
    pub(super) fn new(json: String, tokens: TokenList, vocabulary: Vocabulary) -> Result<Self> {
        let library = OnceLock::new();
        if vocabulary.kind == TokenizerKind::Pretrained {
            let renamed =
                if vocabulary.always_lossless { None } else { with_renamed_specials(&json) };
            _ = library.set(
                tokenizers::from_str(renamed.as_ref().unwrap_or(&json))
                    .map_err(Error::tokenizer("be loaded"))?,
            );
        }
        let direct = Direct::new(tokens, &vocabulary);
        let mut tokenizer = Self {
            json: if vocabulary.kind == TokenizerKind::Word { String::new() } else { json },
            vocabulary,
            library,
            direct,
            drops_leading_space: false,
            gaps: OnceLock::new(),
            lengths: OnceLock::new(),
            printed_lengths: OnceLock::new(),
            drops_line_ends: false,
            padding: OnceLock::new(),
        };
        if vocabulary.kind == TokenizerKind::Pretrained {
            tokenizer.drops_leading_space =
                tokenizer.encode(" a").ok() == tokenizer.encode("a").ok();
            tokenizer.drops_line_ends =
                tokenizer.encode("a\nb").ok() == tokenizer.encode("a b").ok();
        }
        Ok(tokenizer)
    }

    /// Frees the map of words, which counting has built and training does not need.
    pub(crate) fn shrink(&mut self) {
        if let Some(Direct::Word { ids, .. }) = &mut self.direct {
            ids.take();
        }
    }

    pub(super) fn library(&self) -> &tokenizers::Tokenizer {
        self.library.get_or_init(|| tokenizers::from_str(&self.json()).expect("we wrote the file"))
    }

    /// The text of its tokenizer.json.
    pub fn json(&self) -> Cow<'_, str> {
        match &self.direct {
            Some(Direct::Word { words, .. }) => json::text(TokenizerKind::Word, words, &[]).into(),
            _ => self.json.as_str().into(),
        }
    }

    /// Writes [`Self::json`].
    pub(crate) fn write_json(&self, file: &mut dyn Write) -> io::Result<()> {
        match &self.direct {
            Some(Direct::Word { words, .. }) => json::write(file, TokenizerKind::Word, words, &[]),
            _ => file.write_all(self.json.as_bytes()),
        }
    }

    /// Whether `other` gives every text the same IDs.
    pub(crate) fn is_same(&self, other: &Self) -> bool {
        let parsed =
            |tokenizer: &Self| serde_json::from_str::<serde_json::Value>(&tokenizer.json).ok();
        let has_same_tokens = || match (&self.direct, &other.direct) {
            (Some(Direct::Word { words, .. }), Some(Direct::Word { words: others, .. })) => {
                words == others
            }
            _ => {
                self.json == other.json
                    || parsed(self).is_some_and(|own| Some(own) == parsed(other))
            }
        };
        self.vocabulary == other.vocabulary && has_same_tokens()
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

    pub(super) fn encode_whole(&self, text: &str, ids: &mut Vec<u32>) -> Result<()> {
        if let Some(direct) = &self.direct {
            let start = ids.len();
            direct.encode_into(text, ids);
            let is_numbers = self.vocabulary.kind == TokenizerKind::Ids;
            if is_numbers && self.vocabulary.check(&ids[start..]).is_err() {
                let problem = "this run knows only IDs, so write each token as its number, which \
                               must be below V";
                return Err(Error::tokenizer("encode this text")(problem));
            }
            return Ok(());
        }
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
        if let Some(Direct::Word { words, .. }) = &self.direct {
            return Ok(Vec::from_iter(ids.iter().map(|&id| words.get(id as usize))).join(" "));
        }
        let text = self
            .library()
            .decode(ids, &DecodeOptions::keep_specials())
            .map_err(Error::tokenizer("decode these IDs"))?;
        Ok(self.with_true_names(text))
    }

    /// One token as tokenizer.json writes it, such as `Ġthe`.
    pub(crate) fn token_string(&self, id: u32) -> Cow<'_, str> {
        match &self.direct {
            Some(Direct::Word { words, .. }) if (id as usize) < words.len() => {
                words.get(id as usize).into()
            }
            _ => self
                .library()
                .id_to_token(id)
                .map_or_else(|| format!("<unused {id}>"), |token| self.with_true_names(token))
                .into(),
        }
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
        self.token_bytes(id).into_owned()
    }

    /// [`Self::token`], without a copy of a word.
    pub(crate) fn token_bytes(&self, id: u32) -> Cow<'_, [u8]> {
        let token = match self.token_string(id) {
            Cow::Borrowed(word) => return word.as_bytes().into(),
            Cow::Owned(token) => token,
        };
        let is_byte_level = !matches!(self.direct, Some(Direct::Word { .. }))
            && matches!(self.library().get_model(), Model::BPE(model) if model.is_byte_level());
        let bytes = is_byte_level
            .then(|| token.chars().map(json::byte_of_symbol).collect::<Option<Vec<u8>>>());
        bytes.flatten().unwrap_or_else(|| token.into_bytes()).into()
    }

    /// One token, as people can read it.
    pub fn label(&self, id: u32) -> String {
        match self.vocabulary.boundary {
            Some(boundary) if boundary == id => "<boundary>".to_owned(),
            _ => crate::support::display::visible(&self.token(id)),
        }
    }

    fn with_true_names(&self, text: String) -> String {
        let is_renamed =
            self.vocabulary.kind == TokenizerKind::Pretrained && text.contains(RENAMED_PREFIX);
        if is_renamed { text.replace(RENAMED_PREFIX, "") } else { text }
    }
}
