use std::sync::LazyLock;

use proptest::prelude::*;
use serde_json::{Value, json};

use tokenizers::EncodeOptions;

use super::spelling::{DROPPED_BYTE, FIXED, Speller};
use super::*;
use crate::corpus::{Content, Span};
use crate::testing::{config, corpus, seeded, settings};

/// Letters, digits, marks, several kinds of white space, and text that looks like special tokens.
pub const TEXT: &str = "(the|and| a|'s|<unk>|</s>|<document boundary>|extraordinarilylongword|\
                        [a-zA-Z0-9é語😀.,。]|[ \n\t\u{a0}\u{3000}\u{85}]){0,200}";

fn fitted(overrides: &[&str]) -> Tokenizer {
    let config = config(&[overrides, &["data.document=line"]].concat());
    Tokenizer::fit(&config.tokenizer, &corpus(&config).unwrap()).unwrap()
}

/// `char`, `byte`, `word` and `bpe`, fitted on the built-in prose, with a boundary.
pub static BUILT_IN: LazyLock<[Tokenizer; 4]> = LazyLock::new(|| {
    let bpe = ["tokenizer.kind=bpe", "tokenizer.vocab_size=600"];
    [fitted(&[]), fitted(&["tokenizer.kind=byte"]), fitted(&["tokenizer.kind=word"]), fitted(&bpe)]
});

fn special(id: usize, content: &str) -> Value {
    json!({
        "id": id, "content": content, "special": true,
        "single_word": false, "lstrip": false, "rstrip": false, "normalized": false,
    })
}

/// Byte-level BPE with an end-of-text token.
pub fn gpt2_style() -> Value {
    let mut file: Value =
        serde_json::from_str(&BUILT_IN[3].json().replace(json::BOUNDARY, "<|endoftext|>")).unwrap();
    file["added_tokens"] = json!([special(599, "<|endoftext|>")]);
    file
}

/// Lower-cased WordPiece that wraps, pads and truncates unless told not to. Its IDs have a gap.
pub fn bert_style() -> Value {
    let letters = ('a'..='z').flat_map(|letter| [letter.to_string(), format!("##{letter}")]);
    let tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "the", "and", ".", ",", "'"]
        .map(String::from)
        .into_iter()
        .chain(letters);
    let mut vocab: serde_json::Map<_, _> =
        tokens.zip(0..).map(|(token, id)| (token, json!(id))).collect();
    vocab.insert("##ing".into(), json!(70));
    json!({
        "version": "1.0",
        "truncation": {
            "direction": "Right", "max_length": 4, "strategy": "LongestFirst", "stride": 0,
        },
        "padding": {
            "strategy": { "Fixed": 4 }, "direction": "Right", "pad_to_multiple_of": null,
            "pad_id": 0, "pad_type_id": 0, "pad_token": "[PAD]",
        },
        "added_tokens": [
            special(0, "[PAD]"), special(1, "[UNK]"), special(2, "[CLS]"), special(3, "[SEP]"),
        ],
        "normalizer": {
            "type": "BertNormalizer", "clean_text": true, "handle_chinese_chars": true,
            "strip_accents": null, "lowercase": true,
        },
        "pre_tokenizer": { "type": "BertPreTokenizer" },
        "post_processor": { "type": "BertProcessing", "sep": ["[SEP]", 3], "cls": ["[CLS]", 2] },
        "decoder": { "type": "WordPiece", "prefix": "##", "cleanup": true },
        "model": {
            "type": "WordPiece", "unk_token": "[UNK]", "continuing_subword_prefix": "##",
            "max_input_chars_per_word": 100, "vocab": vocab,
        },
    })
}

/// A unigram model that puts a space before any text, so that no cut is safe.
pub fn sentencepiece_style() -> Value {
    let letters = ('a'..='z').chain(['▁', '<', '>', '/']).map(|letter| json!([letter, -5.0]));
    let vocab: Vec<_> = [json!(["<unk>", 0.0]), json!(["</s>", 0.0]), json!(["▁the", -3.0])]
        .into_iter()
        .chain(letters)
        .collect();
    json!({
        "version": "1.0",
        "added_tokens": [special(0, "<unk>"), special(1, "</s>")],
        "normalizer": { "type": "Sequence", "normalizers": [
            { "type": "Prepend", "prepend": "▁" },
            { "type": "Replace", "pattern": { "String": " " }, "content": "▁" },
        ] },
        "model": { "type": "Unigram", "unk_id": 0, "vocab": vocab },
    })
}

pub fn adopted(file: &Value, needs_boundary: bool) -> Tokenizer {
    pretrained::adopt(&file.to_string(), needs_boundary).unwrap()
}

/// Records the spelled pairs in order.
impl Speller for Vec<(u32, u32)> {
    fn add(&mut self, context: u32, symbol: u32, count: u64) {
        self.extend(std::iter::repeat_n((context, symbol), count as usize));
    }
}

/// The fidelity of `text`, its IDs, and the bytes that were spelled beside them.
fn spelled(tokenizer: &Tokenizer, text: &str, is_document: bool) -> (Fidelity, Vec<u32>, Vec<u8>) {
    let mut ids = Vec::new();
    let mut pairs = Vec::new();
    let mut measured = Measured::default();
    let span = if is_document { Span::record(1) } else { Span::default() };
    let mut encoder = tokenizer.encoder_for([(span, Content::Text(text))].into_iter());
    encoder.encode(span, Content::Text(text), &mut ids, &mut pairs, &mut measured).unwrap();
    ids.retain(|&id| Some(id) != tokenizer.vocabulary().boundary);
    let bytes = pairs
        .into_iter()
        .filter(|&(context, _)| context != FIXED)
        .filter_map(|(_, symbol)| u8::try_from(symbol).ok());
    (measured.fidelity, ids, bytes.collect())
}

fn fidelity(tokenizer: &Tokenizer, text: &str) -> Fidelity {
    spelled(tokenizer, text, true).0
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn every_byte_is_in_a_known_token_or_is_spelled(text in TEXT, is_document: bool) {
        for tokenizer in BUILT_IN.iter() {
            let (fidelity, ids, mut bytes) = spelled(tokenizer, &text, is_document);
            prop_assert_eq!((fidelity.omission(), &ids), (None, &tokenizer.encode(&text).unwrap()));
            let known = ids.into_iter().filter(|&id| Some(id) != tokenizer.vocabulary().unknown);
            bytes.extend(known.flat_map(|id| tokenizer.token(id)));
            let mut expected = text.clone().into_bytes();
            [&mut bytes, &mut expected].into_iter().for_each(|bytes| bytes.sort_unstable());
            prop_assert_eq!(bytes, expected);
        }
    }

    /// Ties the direct lookups to the saved file, as both generations of the library read it.
    #[test]
    fn the_saved_file_gives_our_ids_with_default_options(text in TEXT) {
        static OLDER: LazyLock<Vec<tokenizers_trainer::Tokenizer>> = LazyLock::new(|| {
            BUILT_IN.iter().map(|tokenizer| tokenizer.json().parse().unwrap()).collect()
        });
        for (tokenizer, older) in BUILT_IN.iter().zip(&*OLDER) {
            let ids = tokenizer.encode(&text).unwrap();
            let newer =
                tokenizer.library().encode(&text, &EncodeOptions::default()).wait().unwrap();
            prop_assert_eq!(&ids, newer[0].ids());
            let older = older.encode(text.as_str(), true).unwrap();
            prop_assert_eq!(&ids, older.get_ids());
            prop_assert!(!ids.contains(&tokenizer.vocabulary().boundary.unwrap()));
        }
    }

    #[test]
    fn lossless_means_that_decoding_gives_the_text_back(text in TEXT) {
        for tokenizer in BUILT_IN.iter() {
            let ids = tokenizer.encode(&text).unwrap();
            let has_unknown =
                tokenizer.vocabulary().unknown.is_some_and(|unknown| ids.contains(&unknown));
            prop_assert_eq!(
                fidelity(tokenizer, &text) == Fidelity::Lossless,
                !has_unknown && tokenizer.decode(&ids).unwrap() == text
            );
        }
    }

    #[test]
    fn words_are_what_split_whitespace_finds(
        texts in prop::collection::vec("(\\PC{1,20}|\\s{1,3}|\0|[ab]{1,2}|a{15,18}b?){0,40}", 0..6),
    ) {
        let counted = |texts: &[String]| {
            let mut counts = words::WordCounts::default();
            counts.count(texts.iter().map(String::as_str));
            counts
        };
        let fast = texts.chunks(2).map(counted).collect();
        let mut plain = std::collections::BTreeMap::new();
        let words = texts.iter().flat_map(|text| text.split_whitespace());
        words.for_each(|word| *plain.entry(word).or_insert(0) -= 1);
        let mut plain = Vec::from_iter(plain.into_iter().map(|(word, count)| (count, word)));
        plain.sort();
        let plain_words = plain.into_iter().map(|(_, word)| word);
        prop_assert!(words::WordCounts::commonest(fast, 1, usize::MAX, "").iter().eq(plain_words));
    }
}

#[test]
fn vocabularies_have_the_stated_sizes_and_special_tokens() {
    let [char, byte, word, bpe] = BUILT_IN.each_ref().map(Tokenizer::vocabulary);
    assert_eq!((byte.size, byte.unknown, bpe.size, bpe.unknown), (257, None, 600, None));
    assert_eq!(
        (char.unknown, word.unknown),
        (Some(char.size as u32 - 2), Some(word.size as u32 - 2))
    );
    assert_eq!(BUILT_IN[1].token(0xC3), [0xC3]);
    assert_eq!(fitted(&["tokenizer.kind=word", "tokenizer.vocab_size=50"]).vocabulary().size, 50);
}

#[test]
fn words_are_fitted_on_training_text_alone_and_rare_ones_are_unknown() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("words.txt");
    std::fs::write(&path, "b a <unk> a <unk> b a once").unwrap();
    let config =
        settings(&path, &["tokenizer.kind=word", "data.validation_files=preset:prose.txt"])
            .resolve()
            .unwrap();
    let tokenizer = Tokenizer::fit(&config.tokenizer, &corpus(&config).unwrap()).unwrap();
    assert_eq!(tokenizer.encode("a b once the <unk>").unwrap(), [0, 1, 2, 2, 2]);
    assert_eq!((tokenizer.vocabulary().size, tokenizer.vocabulary().boundary), (3, None));
}

#[test]
fn a_pretrained_tokenizer_adds_pads_and_cuts_nothing() {
    let bert = adopted(&bert_style(), false);
    assert_eq!(bert.encode("The").unwrap(), [4]);
    assert_eq!(bert.encode("the and the and the aing").unwrap(), [4, 5, 4, 5, 4, 9, 70]);
    assert_eq!((bert.vocabulary().size, bert.vocabulary().unknown), (71, Some(1)));
    let omissions =
        [Omission::Case, Omission::WhiteSpace, Omission::CaseAndWhiteSpace, Omission::Characters];
    assert_eq!(
        ["The", "the  and", "The\nand", "thé"].map(|text| fidelity(&bert, text)),
        omissions.map(Fidelity::Lacking)
    );
    assert_eq!(fidelity(&bert, "the"), Fidelity::Lossless);
}

#[test]
fn the_boundary_is_the_end_of_text_token_or_a_new_one_and_no_text_encodes_to_it() {
    for (file, boundary, size) in
        [(gpt2_style(), 599, 600), (sentencepiece_style(), 1, 33), (bert_style(), 71, 72)]
    {
        let tokenizer = adopted(&file, true);
        assert_eq!(
            (tokenizer.vocabulary().boundary, tokenizer.vocabulary().size),
            (Some(boundary), size)
        );
        let text = tokenizer.decode(&[boundary]).unwrap();
        let ids = tokenizer.encode(&text).unwrap();
        assert!(ids.len() > 1 && !ids.contains(&boundary), "{text} gave {ids:?}");
    }
}

#[test]
fn cuts_are_found_where_they_are_safe_and_nowhere_else() {
    let spaced = "the and ".repeat(200);
    let unspaced = "語語語語。".repeat(200);
    for file in [gpt2_style(), bert_style()] {
        assert!(
            [&spaced, &unspaced].iter().all(|text| adopted(&file, false).safe_cut(text).is_some())
        );
    }
    assert_eq!(adopted(&sentencepiece_style(), false).safe_cut(&spaced), None);
    // One endless word, and one in which "ll" pairs up from wherever the run began.
    assert!(BUILT_IN[3].safe_cut(&"語文".repeat(400)).is_some());
    assert_eq!(BUILT_IN[3].safe_cut(&"l".repeat(2000)), None);
}

#[test]
fn a_broken_tokenizer_file_is_refused_with_its_reason() {
    for (text, reason) in [
        ("{", "not JSON"),
        ("[]", "no \"model\""),
        (r#"{"model": {"vocab": {"a": 4000000000}}}"#, "ID past"),
    ] {
        let message = pretrained::adopt(text, false).err().unwrap().to_string();
        assert!(message.contains(reason), "{message}");
    }
}

#[test]
fn a_metaspace_tokenizer_is_lossless_on_a_block_that_starts_with_a_space_and_spells_its_unknowns() {
    let mut file = sentencepiece_style();
    let metaspace = json!({
        "type": "Metaspace", "replacement": "▁", "prepend_scheme": "first", "split": false,
    });
    file["normalizer"] = Value::Null;
    file["pre_tokenizer"] = metaspace.clone();
    file["decoder"] = metaspace;
    let tokenizer = adopted(&file, true);
    assert_eq!(spelled(&tokenizer, " the end", false).0, Fidelity::Lossless);
    assert_eq!(fidelity(&tokenizer, " the end"), Fidelity::Lacking(Omission::WhiteSpace));
    let (fidelity, _, bytes) = spelled(&tokenizer, " the 語 end!", false);
    assert_eq!((fidelity, bytes.as_slice()), (Fidelity::Spelled, "語!".as_bytes()));
}

#[test]
fn a_boundary_moves_no_added_token_and_an_id_that_would_move_is_refused() {
    let with_added = |id: usize| {
        let mut file = bert_style();
        file["model"]["vocab"]["##ing"] = 61.into();
        let mut token = special(id, "covid");
        token["special"] = false.into();
        file["added_tokens"].as_array_mut().unwrap().push(token);
        file
    };
    for needs_boundary in [false, true] {
        let tokenizer = adopted(&with_added(62), needs_boundary);
        assert_eq!(tokenizer.encode("the covid").unwrap(), [4, 62]);
        assert_eq!(tokenizer.vocabulary().boundary, needs_boundary.then_some(63));
    }
    let message = pretrained::adopt(&with_added(64).to_string(), false).err().unwrap().to_string();
    assert!(message.contains("\"covid\" has the ID 64, but loads as 62"), "{message}");
}

#[test]
fn bytes_that_a_tokenizer_drops_are_paid_for_whatever_came_before() {
    let bert = adopted(&bert_style(), false);
    for fidelity in [Fidelity::Lossless, Fidelity::Lacking(Omission::Case)] {
        let mut pairs = Vec::new();
        let text = Content::Text("thé \u{1}\u{2} aing");
        bert.encoder_for([(Span::default(), text)].into_iter())
            .encode(
                Span::default(),
                text,
                &mut Vec::new(),
                &mut pairs,
                &mut Measured { bytes: 0, fidelity },
            )
            .unwrap();
        assert_eq!(pairs.iter().filter(|&&pair| pair == (FIXED, DROPPED_BYTE)).count(), 3);
    }
}
