//! Makes a tokenizer from the training split, and from nothing else.

use tokenizers_trainer::models::bpe::{BPE, BpeTrainer};
use tokenizers_trainer::pre_tokenizers::byte_level::ByteLevel;
use tokenizers_trainer::{
    OffsetReferential, OffsetType, PreTokenizedString, PreTokenizer, Trainer,
};

use super::codec::Tokenizer;
use super::direct::for_each_segment;
use super::vocabulary::{TokenList, Vocabulary};
use super::words::WordCounts;
use super::{cuts, json};
use crate::config::{TokenizerConfig, TokenizerKind};
use crate::corpus::{CHUNK_BYTES, Chunk, Content, Corpus, Emit, Packer, Split, stoppable};
use crate::error::{Error, Result};

/// The BPE trainer needs up to 50 times its text's size in memory, so it gets an even sample: at
/// most this many bytes for each token to learn, clamped to `BPE_SAMPLE_BYTES`.
const BPE_BYTES_PER_TOKEN: usize = 1024;
const BPE_SAMPLE_BYTES: [usize; 2] = [4 << 20, 32 << 20];
/// The sample is made of segments of about this length, which also bounds the length of a word.
const BPE_SEGMENT_BYTES: usize = 1024;

const PURPOSE: &str = "fitting the tokenizer";

impl Tokenizer {
    /// Fits a built-in kind on the training split of `corpus`.
    pub(crate) fn fit(config: &TokenizerConfig, corpus: &Corpus) -> Result<Self> {
        let TokenizerConfig { kind, min_count, .. } = *config;
        let room = config.vocab_size.map_or(usize::MAX, |size| size as usize)
            - usize::from(corpus.has_documents());
        let (mut tokens, merges) = match kind {
            TokenizerKind::Char => (characters(corpus)?, Vec::new()),
            TokenizerKind::Word => (frequent_words(corpus, min_count, room - 1)?, Vec::new()),
            TokenizerKind::Ids => (numbers(corpus, config.vocab_size)?, Vec::new()),
            TokenizerKind::Bpe => {
                let sample = even_sample(corpus, room)?;
                let learn = move || {
                    train_bpe(&sample, min_count, room)
                        .map_err(Error::tokenizer("learn its merges"))
                };
                stoppable(corpus.listener, "learning merges", learn)?
            }
            _ => (json::byte_tokens().collect(), Vec::new()),
        };
        let has_unknown = matches!(kind, TokenizerKind::Char | TokenizerKind::Word);
        let unknown = has_unknown.then(|| tokens.push(json::UNKNOWN));
        let boundary = corpus.has_documents().then(|| tokens.push(json::BOUNDARY));
        let vocabulary = Vocabulary {
            kind,
            size: tokens.len(),
            unknown,
            boundary,
            always_lossless: !has_unknown,
        };
        let json = if kind == TokenizerKind::Word {
            String::new()
        } else {
            json::text(kind, &tokens, &merges)
        };
        Self::new(json, tokens, vocabulary)
    }
}

/// Runs `work` on the training text, on all cores, and gives each thread's state.
fn in_parallel<State: Default + Send>(
    corpus: &Corpus,
    safe_cut: fn(&str) -> Option<usize>,
    work: impl Fn(&mut State, &Chunk) + Sync,
) -> Result<Vec<State>> {
    let read = |emit: Emit| corpus.read(PURPOSE, &[Split::Train], emit);
    let (states, _) =
        Packer::new(CHUNK_BYTES, &safe_cut).in_parallel(read, State::default, |state, chunk| {
            work(state, chunk);
            Ok(())
        })?;
    Ok(states)
}

/// Every character of the training text, in Unicode order.
fn characters(corpus: &Corpus) -> Result<TokenList> {
    let seen = in_parallel(corpus, cuts::anywhere, |seen: &mut Vec<bool>, chunk| {
        for_each_segment(&chunk.text, |ascii, beyond| {
            seen.resize(seen.len().max(256), false);
            let seen_bytes: &mut [bool; 256] = seen.first_chunk_mut().expect("it has 256");
            ascii.iter().for_each(|&byte| seen_bytes[usize::from(byte)] = true);
            for c in beyond.chars() {
                seen.resize(seen.len().max(c as usize + 1), false);
                seen[c as usize] = true;
            }
        })
    })?;
    let end = seen.iter().map(Vec::len).max().unwrap_or(0);
    let codes = (0..end).filter(|&code| seen.iter().any(|seen| seen.get(code) == Some(&true)));
    Ok(codes.filter_map(|code| char::from_u32(code as u32)).map(String::from).collect())
}

fn frequent_words(corpus: &Corpus, min_count: u64, most: usize) -> Result<TokenList> {
    let parts = in_parallel(corpus, cuts::before_white_space, |counts: &mut WordCounts, chunk| {
        counts.count(chunk.spans().map(|(_, content)| content.text()))
    })?;
    Ok(WordCounts::commonest(parts, min_count, most, json::UNKNOWN))
}

/// The tokens of the `ids` kind: each number below `vocab_size`, or else up to the highest ID in
/// any split.
fn numbers(corpus: &Corpus, vocab_size: Option<u64>) -> Result<TokenList> {
    // V is at least 1, even for a corpus with no IDs.
    let mut size = vocab_size.unwrap_or(1);
    if vocab_size.is_none() {
        corpus.read(PURPOSE, &Split::ALL, &mut |_, content| {
            let Content::Ids(ids) = content else {
                let problem = "= \"ids\" is for files of token IDs, and this corpus has text: \
                               choose another kind, or check data.format";
                return if content.is_empty() {
                    Ok(())
                } else {
                    Err(Error::setting("tokenizer.kind", problem))
                };
            };
            size = ids.iter().fold(size, |size, &id| size.max(u64::from(id) + 1));
            Ok(())
        })?;
    }
    Ok((0..size).map(|id| id.to_string()).collect())
}

/// All of a small training split. Of a large one, every n-th segment, where n is a power of two.
fn even_sample(corpus: &Corpus, vocab_size: usize) -> Result<Vec<String>> {
    let most_bytes =
        (vocab_size * BPE_BYTES_PER_TOKEN).clamp(BPE_SAMPLE_BYTES[0], BPE_SAMPLE_BYTES[1]);
    let cut = |text: &str| cuts::before_white_space(text).or(cuts::anywhere(text));
    let mut packer = Packer::new(BPE_SEGMENT_BYTES, &cut);
    let mut kept = Vec::new();
    let mut bytes = 0;
    let mut stride = 1;
    let mut keep = |chunk: Chunk| {
        if chunk.position.is_multiple_of(stride) {
            bytes += chunk.text.len();
            kept.push(chunk);
        }
        if bytes > most_bytes {
            stride *= 2;
            kept.retain(|chunk| chunk.position.is_multiple_of(stride));
            bytes = kept.iter().map(|chunk| chunk.text.len()).sum();
        }
        Ok(())
    };
    corpus.read(PURPOSE, &[Split::Train], &mut |span, content| {
        packer.push(span, content, &mut keep)
    })?;
    keep(packer.replace(Chunk::default()))?;
    Ok(kept
        .iter()
        .flat_map(|chunk| chunk.spans().map(|(_, content)| content.text().to_owned()))
        .collect())
}

type Merges = Vec<(String, String)>;

/// Byte-level BPE with GPT-2's pattern. This is the one use of the older `tokenizers`.
fn train_bpe(
    texts: &[String],
    min_count: u64,
    size: usize,
) -> tokenizers_trainer::Result<(TokenList, Merges)> {
    // The trainer allocates for the size that it is given, and each merge uses up a byte of text.
    let size = size.min(256 + texts.iter().map(String::len).sum::<usize>());
    let mut trainer = BpeTrainer::builder()
        .vocab_size(size)
        .min_frequency(min_count)
        .initial_alphabet(ByteLevel::alphabet().into_iter().collect())
        .show_progress(false)
        .build();
    let splitter = ByteLevel::new(false, true, true);
    trainer.feed(texts.iter(), |text| {
        let mut words = PreTokenizedString::from(text);
        splitter.pre_tokenize(&mut words)?;
        Ok(words
            .get_splits(OffsetReferential::Original, OffsetType::None)
            .into_iter()
            .map(|(word, ..)| word.to_owned())
            .collect())
    })?;
    let mut model = BPE::default();
    trainer.train(&mut model)?;

    let merges: Merges = serde_json::from_value(serde_json::to_value(&model)?["merges"].take())?;
    let mut known = std::collections::HashSet::new();
    let merged = merges.iter().map(|(left, right)| format!("{left}{right}"));
    let tokens =
        json::byte_tokens().chain(merged).filter(|token| known.insert(token.clone())).collect();
    Ok((tokens, merges))
}
