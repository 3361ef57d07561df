//! The rules that a tokenizer sets for reading a corpus, so that `corpus` need not know tokenizers.

use std::sync::Arc;

use super::codec::Tokenizer;
use super::json;
use crate::config::{Config, MOST_IDS, TokenizerKind};
use crate::corpus::{IdRules, Padding, Reader, is_marker};

/// In bytes. Text with a longer word probably has no spaces at all.
const LONGEST_WORD: usize = 1 << 20;

/// The usual names of a padding token, in lower case.
const PADDING_TOKENS: [&str; 4] = ["<pad>", "[pad]", "<|pad|>", "<|padding|>"];

/// The share of a file's IDs that may be runs of 0: if text can give such runs, as indentation does
/// where 0 is a space, and if it cannot.
const MOST_NATURAL_ZEROS: f64 = 0.25;
const MOST_STRAY_ZEROS: f64 = 0.01;

/// How to read files for `tokenizer`. Without one, it is for the tokenizer that `config` will fit,
/// which gets a boundary if the corpus `has_documents`.
pub(crate) fn reader(
    config: &Config,
    tokenizer: Option<&Tokenizer>,
    has_documents: bool,
) -> Reader {
    let vocabulary = tokenizer.map(Tokenizer::vocabulary);
    let kind = vocabulary.map_or(config.tokenizer.kind, |vocabulary| vocabulary.kind);
    let is_words = kind == TokenizerKind::Word;
    // Only `pretrained` and `ids` accept files of token IDs.
    let takes_ids = matches!(config.tokenizer.kind, TokenizerKind::Pretrained | TokenizerKind::Ids);
    Reader {
        has_boundary: vocabulary.map_or(has_documents, |vocabulary| vocabulary.boundary.is_some()),
        longest_word: is_words.then_some(LONGEST_WORD),
        ids: takes_ids.then(|| id_rules(config, tokenizer, kind)),
        ..Reader::new(&config.data)
    }
}

fn id_rules(config: &Config, tokenizer: Option<&Tokenizer>, kind: TokenizerKind) -> IdRules {
    let vocab_size = match tokenizer {
        Some(tokenizer) => Some(tokenizer.vocabulary().size),
        None => config.tokenizer.vocab_size.map(|size| size as usize),
    };
    let limit = vocab_size.unwrap_or(MOST_IDS as usize);
    let has_text = kind != TokenizerKind::Ids;
    IdRules {
        limit,
        limit_setting: if has_text { "tokenizer.source" } else { "tokenizer.vocab_size" },
        are_wide: vocab_size > Some(1 << 16),
        // Any real text reaches past the first hundredth of its tokenizer's vocabulary.
        least_highest: if has_text { limit.div_ceil(100) } else { 0 },
        padding: tokenizer.filter(|_| has_text).map(Tokenizer::padding),
    }
}

impl Tokenizer {
    fn padding(&self) -> Arc<Padding> {
        self.padding.get_or_init(|| self.find_padding().into()).clone()
    }

    fn find_padding(&self) -> Padding {
        let vocabulary = self.vocabulary();
        let mut specials = json::special_ids(&self.json());
        specials.extend(vocabulary.boundary);
        // Unknown tokens stand for text, which may have several in a row.
        specials.retain(|&id| Some(id) != vocabulary.unknown);
        specials.sort_unstable();
        // A marker before the padding is at the document's edge too.
        let is_marker_id = |&id: &u32| {
            let token = self.token_string(id).to_lowercase();
            Some(id) == vocabulary.boundary
                || is_marker(&token)
                || PADDING_TOKENS.contains(&&*token)
        };
        let markers = specials.iter().copied().filter(is_marker_id).collect();

        // Arrays are often padded with zeros. Under GPT-2, 0 is "!", and "!!" is another token.
        let twice = self.decode(&[0, 0]).and_then(|text| self.encode(&text));
        let text_repeats_zero =
            vocabulary.unknown == Some(0) || twice.is_ok_and(|ids| ids.ends_with(&[0, 0]));
        let most_zeros = if text_repeats_zero { MOST_NATURAL_ZEROS } else { MOST_STRAY_ZEROS };
        Padding { specials, markers, most_zeros }
    }
}
