//! Makes a tokenizer from the training split, and from nothing else.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use rayon::slice::ParallelSliceMut;
use tokenizers_trainer::models::bpe::{BPE, BpeTrainer};
use tokenizers_trainer::pre_tokenizers::byte_level::ByteLevel;
use tokenizers_trainer::{
    OffsetReferential, OffsetType, PreTokenizedString, PreTokenizer, Trainer,
};

use super::words::WordMap;
use super::{Tokenizer, Vocabulary, cuts, json, pretrained};
use crate::config::{TokenizerConfig, TokenizerKind};
use crate::corpus::{CHUNK_BYTES, Corpus, Packer, Split};
use crate::error::{Error, Result};

/// The BPE trainer sees an even sample of the training text: at most this much for each token that
/// it is to learn, within bounds. Its memory is up to 50 times the sample's.
const BPE_BYTES_PER_TOKEN: usize = 1024;
const BPE_SAMPLE_BYTES: [usize; 2] = [4 << 20, 32 << 20];
/// The sample is made of stretches of about this length, which also bounds the trainer's words.
const BPE_STRETCH_BYTES: usize = 1024;

const PURPOSE: &str = "fitting the tokenizer";

impl Tokenizer {
    /// Fits a tokenizer on the training split of `corpus`, or loads a pretrained one.
    pub(crate) fn fit(config: &TokenizerConfig, corpus: &Corpus) -> Result<Self> {
        warn_of_unused_settings(config, corpus)?;
        let (kind, has_boundary) = (config.kind, corpus.has_documents());
        let room =
            config.vocab_size.map_or(usize::MAX, |size| size as usize) - usize::from(has_boundary);
        let (mut tokens, merges) = match kind {
            TokenizerKind::Pretrained => {
                let source = config.source.clone().unwrap_or_default();
                let load = move || pretrained::load(&source, has_boundary);
                return stoppable(corpus, "loading the tokenizer", load)?;
            }
            TokenizerKind::Char => (characters(corpus)?, Vec::new()),
            TokenizerKind::Byte => (json::byte_tokens(), Vec::new()),
            TokenizerKind::Word => {
                (frequent_words(corpus, config.min_count, room - 1)?, Vec::new())
            }
            TokenizerKind::Bpe => {
                let (sample, min_count) = (even_sample(corpus, room)?, config.min_count);
                let trained = stoppable(corpus, "learning merges", move || {
                    train_bpe(&sample, min_count, room)
                })?;
                trained.map_err(Error::tokenizer("learn its merges"))?
            }
        };
        let has_unknown = matches!(kind, TokenizerKind::Char | TokenizerKind::Word);
        let mut add = |token: &str| {
            tokens.push(token.to_owned());
            tokens.len() as u32 - 1
        };
        let unknown = has_unknown.then(|| add(json::UNKNOWN));
        let boundary = has_boundary.then(|| add(json::BOUNDARY));
        let vocabulary = Vocabulary {
            kind,
            size: tokens.len(),
            unknown,
            boundary,
            always_lossless: !has_unknown,
        };
        Self::from_json(json::write(kind, &tokens, &merges), vocabulary)
    }
}

fn warn_of_unused_settings(config: &TokenizerConfig, corpus: &Corpus) -> Result<()> {
    let unused = match config.kind {
        TokenizerKind::Word | TokenizerKind::Bpe => config.source.as_ref().map(|_| "source"),
        TokenizerKind::Pretrained => config.vocab_size.map(|_| "vocab_size"),
        _ => config.source.as_ref().map(|_| "source").or(config.vocab_size.map(|_| "vocab_size")),
    };
    unused.map_or(Ok(()), |key| {
        corpus.notify(&format!("tokenizer.{key} has no effect on a {} tokenizer", config.kind))
    })
}

/// Every character of the training text, in Unicode order.
fn characters(corpus: &Corpus) -> Result<Vec<String>> {
    let packer = Packer::new(CHUNK_BYTES, &cuts::anywhere);
    let nothing_seen = || vec![false; 256];
    let seen = corpus.in_parallel(
        PURPOSE,
        &[Split::Train],
        packer,
        |_| (),
        nothing_seen,
        |seen, chunk| {
            super::direct::for_each_stretch(&chunk.text, |ascii, beyond| {
                let seen_bytes: &mut [bool; 256] =
                    seen.first_chunk_mut().expect("it starts at 256");
                ascii.iter().for_each(|&byte| seen_bytes[usize::from(byte)] = true);
                for c in beyond.chars() {
                    seen.resize(seen.len().max(c as usize + 1), false);
                    seen[c as usize] = true;
                }
            });
            Ok(())
        },
    )?;
    let end = seen.iter().map(Vec::len).max().unwrap_or(0);
    let codes = (0..end).filter(|&code| seen.iter().any(|seen| seen.get(code) == Some(&true)));
    Ok(codes.filter_map(|code| char::from_u32(code as u32)).map(String::from).collect())
}

/// The commonest words, commonest first, and in byte order among equals.
fn frequent_words(corpus: &Corpus, min_count: u64, most: usize) -> Result<Vec<String>> {
    let packer = Packer::new(CHUNK_BYTES, &cuts::before_white_space);
    let counts = corpus.in_parallel(
        PURPOSE,
        &[Split::Train],
        packer,
        |_| (),
        WordMap::default,
        |counts, chunk| {
            chunk.texts().for_each(|(_, text)| counts.count(text));
            Ok(())
        },
    )?;
    let counts = counts.into_iter().reduce(WordMap::merged).unwrap_or_default();
    // Most words of a large corpus are far too rare for a capped vocabulary, and need no sorting.
    let least = min_count.max(counts.number_at(most));
    let mut words: Vec<(String, u64)> =
        counts.into_entries(least).filter(|(word, _)| word != json::UNKNOWN).collect();
    words.par_sort_unstable_by(|a, b| b.1.cmp(&a.1).then_with(|| a.0.cmp(&b.0)));
    Ok(words.into_iter().take(most).map(|(word, _)| word).collect())
}

/// All of a small training split. Of a large one, every second, fourth or eighth stretch, and so
/// on.
fn even_sample(corpus: &Corpus, vocab_size: usize) -> Result<Vec<String>> {
    let most_bytes =
        (vocab_size * BPE_BYTES_PER_TOKEN).clamp(BPE_SAMPLE_BYTES[0], BPE_SAMPLE_BYTES[1]);
    let cut = |text: &str| cuts::before_white_space(text).or(cuts::anywhere(text));
    let mut packer = Packer::new(BPE_STRETCH_BYTES, &cut);
    let (mut kept, mut bytes, mut stride) = (Vec::new(), 0, 1);
    let mut keep = |chunk: crate::corpus::Chunk| {
        if chunk.number.is_multiple_of(stride) {
            bytes += chunk.text.len();
            kept.push(chunk);
        }
        if bytes > most_bytes {
            stride *= 2;
            kept.retain(|chunk| chunk.number.is_multiple_of(stride));
            bytes = kept.iter().map(|chunk| chunk.text.len()).sum();
        }
        Ok(())
    };
    corpus.read(PURPOSE, &[Split::Train], &mut |piece| packer.push(piece, &mut keep))?;
    keep(packer.take())?;
    Ok(kept.iter().flat_map(|chunk| chunk.texts().map(|(_, text)| text.to_owned())).collect())
}

/// Runs `work`, which has no way to be stopped, on a thread that is left behind if need be.
fn stoppable<T: Send + 'static>(
    corpus: &Corpus,
    purpose: &'static str,
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T> {
    let (sender, receiver) = mpsc::channel();
    // In a pool of its own, so that work which was left behind holds up no other.
    let pool = rayon::ThreadPoolBuilder::new().num_threads(rayon::current_num_threads()).build();
    let pool = pool.map_err(Error::tokenizer("start its threads"))?;
    let worker = std::thread::spawn(move || _ = sender.send(pool.install(work)));
    loop {
        corpus.pulse(purpose)?;
        match receiver.recv_timeout(Duration::from_millis(50)) {
            Ok(result) => return Ok(result),
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => {
                std::panic::resume_unwind(worker.join().expect_err("it ended with no result"))
            }
        }
    }
}

type Merges = Vec<(String, String)>;

/// Byte-level BPE with GPT-2's pattern. This is the one use of the older `tokenizers`.
fn train_bpe(
    texts: &[String],
    min_count: u64,
    size: usize,
) -> tokenizers_trainer::Result<(Vec<String>, Merges)> {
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
    let tokens = json::byte_tokens()
        .into_iter()
        .chain(merged)
        .filter(|token| known.insert(token.clone()))
        .collect();
    Ok((tokens, merges))
}
