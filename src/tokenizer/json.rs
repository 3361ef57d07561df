//! The tokenizer.json of each built-in kind, in format "1.0", which every `tokenizers` release
//! reads.
//!
//! Special tokens stand in the model's vocabulary and not among `added_tokens`, which are matched
//! in text. So any program that loads the file gets our IDs with its default options.

use std::io::{self, BufWriter, Write};

use serde::de::{Deserializer, IgnoredAny, MapAccess, Visitor};
use serde::ser::Serializer;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::vocabulary::TokenList;
use crate::config::TokenizerKind;

pub(super) const UNKNOWN: &str = "<unk>";
/// No word or byte-level token contains a space, so none can equal this one.
pub(super) const BOUNDARY: &str = "<document boundary>";

/// Enough to outweigh the cost of a call to the operating system.
const BUFFER_BYTES: usize = 256 << 10;

/// The text that [`write()`] writes.
pub(super) fn text(kind: TokenizerKind, tokens: &TokenList, merges: &[(String, String)]) -> String {
    let mut bytes = Vec::new();
    write(&mut bytes, kind, tokens, merges).expect("memory takes all");
    String::from_utf8(bytes).expect("JSON is UTF-8")
}

/// Writes the file for `tokens`, in the order of their IDs.
pub(super) fn write(
    output: &mut dyn Write,
    kind: TokenizerKind,
    tokens: &TokenList,
    merges: &[(String, String)],
) -> io::Result<()> {
    #[derive(Serialize)]
    struct WrittenFile<'a> {
        version: &'a str,
        added_tokens: [(); 0],
        pre_tokenizer: Value,
        decoder: Value,
        model: WrittenModel<'a>,
    }
    #[derive(Serialize)]
    struct WrittenModel<'a> {
        r#type: &'a str,
        unk_token: Option<&'a str>,
        #[serde(serialize_with = "numbered")]
        vocab: &'a TokenList,
        #[serde(skip_serializing_if = "Option::is_none")]
        merges: Option<&'a [(String, String)]>,
    }
    fn numbered<S: Serializer>(tokens: &TokenList, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(tokens.iter().zip(0_u32..))
    }

    let bpe = WrittenModel { r#type: "BPE", unk_token: None, vocab: tokens, merges: Some(merges) };
    let byte_level = json!({
        "type": "ByteLevel", "add_prefix_space": false, "trim_offsets": true, "use_regex": true,
    });
    let (pre_tokenizer, decoder, model) = match kind {
        TokenizerKind::Char => (
            Value::Null,
            json!({ "type": "Fuse" }),
            WrittenModel { unk_token: Some(UNKNOWN), ..bpe },
        ),
        TokenizerKind::Word | TokenizerKind::Ids => {
            let model =
                WrittenModel { r#type: "WordLevel", unk_token: Some(UNKNOWN), merges: None, ..bpe };
            (json!({ "type": "WhitespaceSplit" }), Value::Null, model)
        }
        _ => (byte_level.clone(), byte_level, bpe),
    };
    let file = WrittenFile { version: "1.0", added_tokens: [], pre_tokenizer, decoder, model };
    let mut output = BufWriter::with_capacity(BUFFER_BYTES, output);
    serde_json::to_writer(&mut output, &file)?;
    output.flush()
}

/// The tokens of a file that [`write()`] made, which lists them in the order of their IDs.
pub(super) fn tokens(file: &str) -> serde_json::Result<TokenList> {
    #[derive(Deserialize)]
    struct ListedFile {
        model: ListedModel,
    }
    #[derive(Deserialize)]
    struct ListedModel {
        #[serde(deserialize_with = "in_order")]
        vocab: TokenList,
    }
    fn in_order<'de, D: Deserializer<'de>>(deserializer: D) -> Result<TokenList, D::Error> {
        deserializer.deserialize_map(TokenList::default())
    }
    Ok(serde_json::from_str::<ListedFile>(file)?.model.vocab)
}

/// The IDs of the special added tokens of any tokenizer.json.
pub(super) fn special_ids(file: &str) -> Vec<u32> {
    #[derive(Deserialize)]
    struct AddedTokens {
        added_tokens: Vec<Value>,
    }
    let added =
        serde_json::from_str::<AddedTokens>(file).map_or(Vec::new(), |file| file.added_tokens);
    added
        .iter()
        .filter(|token| token["special"] == true)
        .filter_map(|token| Some(token["id"].as_u64()? as u32))
        .collect()
}

/// An object's key, which is borrowed unless it has an escape.
#[derive(Deserialize)]
struct VocabKey<'a>(#[serde(borrow)] std::borrow::Cow<'a, str>);

impl<'de> Visitor<'de> for TokenList {
    type Value = Self;

    fn expecting(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str("a vocabulary")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut entries: A) -> Result<Self, A::Error> {
        while let Some((VocabKey(token), IgnoredAny)) = entries.next_entry()? {
            self.push(&token);
        }
        Ok(self)
    }
}

/// Byte-level vocabularies write a byte as its Latin-1 character if that is visible. The other 68
/// bytes get the characters from U+0100 on.
const fn is_visible(byte: u8) -> bool {
    matches!(byte, b'!'..=b'~' | 0xA1..=0xAC | 0xAE..=0xFF)
}

const SYMBOLS: [char; 256] = {
    let mut symbols = ['\0'; 256];
    let mut byte = 0;
    let mut stand_in = 0x100;
    while byte < 256 {
        symbols[byte] = if is_visible(byte as u8) {
            byte as u8 as char
        } else {
            stand_in += 1;
            char::from_u32(stand_in - 1).unwrap()
        };
        byte += 1;
    }
    symbols
};

pub(super) fn byte_of_symbol(symbol: char) -> Option<u8> {
    let visible = u8::try_from(symbol).ok().filter(|&byte| is_visible(byte));
    visible.or_else(|| SYMBOLS.iter().position(|&known| known == symbol).map(|byte| byte as u8))
}

/// One token for each byte, so that a byte's ID is its value.
pub(super) fn byte_tokens() -> impl Iterator<Item = String> {
    SYMBOLS.into_iter().map(String::from)
}
