//! Adopts somebody else's tokenizer.json.

use std::collections::HashMap;
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::Path;

use serde_json::{Value, json};

use super::codec::Tokenizer;
use super::specials::RENAMED_PREFIX;
use super::vocabulary::Vocabulary;
use crate::config::{TokenizerKind, read_text};
use crate::error::{Error, Result};

/// The end-of-text tokens of well-known tokenizers. A tokenizer.json does not mark its own.
const END_OF_TEXT: [&str; 6] =
    ["<|endoftext|>", "<|end_of_text|>", "</s>", "<eos>", "[EOS]", "<｜end▁of▁sentence｜>"];

/// Ten times the largest vocabulary in use. Each ID below the highest costs memory, token or not.
const HIGHEST_ID: u64 = 10_000_000;

impl Tokenizer {
    /// Loads `source`: an absolute path, or a Hub name.
    pub(crate) fn pretrained(source: &str, needs_boundary: bool) -> Result<Self> {
        let path = match Path::new(source) {
            folder if folder.is_absolute() && folder.is_dir() => folder.join("tokenizer.json"),
            file if file.is_absolute() => file.to_owned(),
            #[cfg(feature = "hub")]
            _ => super::hub::fetch(source)?,
            #[cfg(not(feature = "hub"))]
            _ => {
                let problem = "fetching it from the Hub needs the cargo feature `hub`".into();
                return Err(Error::Hub { name: source.into(), problem });
            }
        };
        if let Some(kind) = other_kind(&path)? {
            let problem = format!(
                "this is {kind}, and not a tokenizer.json. To make one, run \
                 transformers.AutoTokenizer.from_pretrained(ITS_FOLDER).save_pretrained(OUT) in \
                 Python, or set tokenizer.source to the model's name on the Hub"
            );
            return Err(Error::input(&path, problem));
        }
        let adopted = adopt(&read_text(&path)?, needs_boundary);
        adopted.map_err(|error| match error {
            Error::Tokenizer { cause, .. } => Error::input(
                &path,
                format!("tokenizer.source is not a usable tokenizer.json: {cause}"),
            ),
            other => other,
        })
    }
}

/// What the file at `path` is, if it is another library's tokenizer, or only a part of one.
fn other_kind(path: &Path) -> Result<Option<&'static str>> {
    let name = path.to_string_lossy().to_lowercase();
    let mut file = BufReader::new(File::open(path).map_err(Error::io("read", path))?);
    let start = file.fill_buf().map_err(Error::io("read", path))?;
    // tiktoken lists each token in base 64 with its rank, and its first token is "!".
    Ok(if start.starts_with(b"IQ== 0") || name.ends_with(".tiktoken") {
        Some("a tiktoken vocabulary")
    } else if name.ends_with(".model") || name.ends_with(".spm") {
        Some("a SentencePiece model")
    } else if serde_json::from_reader::<_, HashMap<String, u64>>(file)
        .is_ok_and(|ids| !ids.is_empty())
        || name.ends_with("vocab.txt")
    {
        Some("only a vocabulary, which does not say how to cut text into tokens")
    } else if name.ends_with("merges.txt") {
        Some("only a list of merges")
    } else {
        None
    })
}

pub(super) fn adopt(text: &str, needs_boundary: bool) -> Result<Tokenizer> {
    let mut file = parse(text)?;
    // Whoever loads the saved file should get our IDs: all of them, and the same each time.
    for stored in ["/truncation", "/padding", "/model/dropout"] {
        file.pointer_mut(stored).map(Value::take);
    }
    let model = &file["model"];
    let highest = match &model["vocab"] {
        Value::Array(pieces) => (pieces.len() as u64).checked_sub(1),
        vocab => vocab.as_object().and_then(|ids| ids.values().filter_map(Value::as_u64).max()),
    };
    let highest = added_tokens(&file).filter_map(|token| token["id"].as_u64()).chain(highest).max();
    let highest = highest
        .filter(|&id| id < HIGHEST_ID)
        .ok_or(unusable("it has no vocabulary, or an ID past 10,000,000"))?;
    let id_of = |token: &str| {
        let added =
            added_tokens(&file).find(|added| added["content"] == token && added["special"] == true);
        added.and_then(|added| added["id"].as_u64())
    };
    let unknown =
        model["unk_id"].as_u64().or_else(|| model["vocab"][model["unk_token"].as_str()?].as_u64());
    // A byte-level vocabulary never uses its unknown token, which is often its end-of-text token
    // too.
    let always_lossless = is_plain_byte_level(&file);
    let unknown = unknown.filter(|_| !always_lossless);
    let end_of_text = END_OF_TEXT.into_iter().find_map(id_of).filter(|&id| Some(id) != unknown);

    let boundary = needs_boundary.then(|| end_of_text.unwrap_or(highest + 1));
    if needs_boundary && end_of_text.is_none() {
        let token = json!({
            "id": boundary, "content": super::json::BOUNDARY, "special": true,
            "single_word": false, "lstrip": false, "rstrip": false, "normalized": false,
        });
        // Loaders renumber any added token that the model's vocabulary lacks, counting from that
        // vocabulary's length. To keep every ID, put the boundary and all added tokens in it.
        let mut joining = Vec::from_iter(added_tokens(&file).cloned());
        joining.push(token.clone());
        if let Some(vocab) = file["model"]["vocab"].as_object_mut() {
            for token in &joining {
                vocab
                    .entry(token["content"].as_str().unwrap_or_default())
                    .or_insert(token["id"].clone());
            }
        }
        file["added_tokens"] = added_tokens(&file).cloned().chain([token]).collect();
    }
    let vocabulary = Vocabulary {
        kind: TokenizerKind::Pretrained,
        size: highest.max(boundary.unwrap_or(0)) as usize + 1,
        unknown: unknown.map(|id| id as u32),
        boundary: boundary.map(|id| id as u32),
        always_lossless,
    };
    let tokenizer = Tokenizer::from_json(file.to_string(), vocabulary)?;
    for token in added_tokens(&file) {
        let id = token["id"].as_u64().unwrap_or(0);
        let content = token["content"].as_str().unwrap_or_default();
        let names = [content.to_owned(), format!("{RENAMED_PREFIX}{content}")];
        let loaded = names.iter().find_map(|name| tokenizer.library().token_to_id(name));
        if let Some(loaded) = loaded.filter(|&loaded| u64::from(loaded) != id) {
            return Err(unusable(&format!(
                "its added token {content:?} has the ID {id}, but loads as {loaded}"
            )));
        }
    }
    if tokenizer.library().get_vocab(true).any(|(_, id)| id as usize >= vocabulary.size) {
        return Err(unusable("the IDs of its added tokens disagree with its vocabulary"));
    }
    Ok(tokenizer)
}

fn parse(text: &str) -> Result<Value> {
    match serde_json::from_str::<Value>(text) {
        Ok(file) if file["model"].is_object() => Ok(file),
        Ok(_) => Err(unusable("it has no \"model\"")),
        Err(reason) => Err(unusable(&format!("it is not JSON ({reason})"))),
    }
}

fn unusable(reason: &str) -> Error {
    Error::tokenizer("be loaded")(reason)
}

fn added_tokens(file: &Value) -> impl Iterator<Item = &Value> {
    file["added_tokens"].as_array().into_iter().flatten()
}

/// GPT-2's design: every byte has a token, and nothing changes the text on its way to them.
fn is_plain_byte_level(file: &Value) -> bool {
    let splitter = &file["pre_tokenizer"];
    file["normalizer"].is_null()
        && splitter["type"] == "ByteLevel"
        && splitter["add_prefix_space"] == false
        && added_tokens(file).all(|token| token["special"] == true)
        && super::json::byte_tokens().all(|byte| file["model"]["vocab"].get(byte).is_some())
}
