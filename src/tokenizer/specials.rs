//! Keeps text that looks like a special token from being encoded as one.

use std::collections::HashSet;

use serde_json::Value;

/// The prefix of a renamed special token: two noncharacters, which Unicode keeps out of text.
pub(super) const RENAMED_PREFIX: &str = "\u{FDD0}\u{FDD1}";

/// Unigram and word-level models would find a special token in text even when the tokenizer is told
/// not to. This gives their tokenizer.json with those tokens renamed. BPE needs no such thing.
pub(super) fn with_renamed_specials(json: &str) -> Option<String> {
    let mut file: Value = serde_json::from_str(json)
        .ok()
        .filter(|file: &Value| file["model"].get("merges").is_none())?;
    let unknown = file["model"]["unk_token"].clone();
    let renamed = |token: &str| format!("{RENAMED_PREFIX}{token}");
    let mut specials = HashSet::new();
    for added in file.get_mut("added_tokens")?.as_array_mut()? {
        if added["special"] == true && added["content"] != unknown {
            let token = added["content"].as_str()?.to_owned();
            added["content"] = renamed(&token).into();
            specials.insert(token);
        }
    }
    let vocab = file.pointer_mut("/model/vocab")?;
    for piece in vocab.as_array_mut().into_iter().flatten().filter_map(|piece| piece.get_mut(0)) {
        if let Some(token) = piece.as_str().filter(|token| specials.contains(*token)) {
            *piece = renamed(token).into();
        }
    }
    if let Some(ids) = vocab.as_object_mut() {
        for token in &specials {
            let moved = ids.remove(token).map(|id| (renamed(token), id));
            ids.extend(moved);
        }
    }
    // The post-processor refers to special tokens by their old names, and we never apply it.
    file["post_processor"] = Value::Null;
    Some(file.to_string())
}
