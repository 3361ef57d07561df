//! One pass over a corpus: tokenize each chunk, shift, and count.

use std::sync::Arc;

use rayon::prelude::*;
use xxhash_rust::xxh3::Xxh3;

use super::groups::{GroupText, Grouper};
use super::tally::Tally;
use super::worker::{Worker, join};
use super::{CountedText, Dataset, Group, PairCounts, TextSummary};
use crate::corpus::{CHUNK_BYTES, Chunk, Corpus, Packer, Piece, Split};
use crate::display::hex;
use crate::error::Result;
use crate::tokenizer::{Fidelity, Tokenizer};

/// Counts the pairs of all three splits. The result does not depend on the number of threads.
pub(crate) fn count(corpus: &Corpus, tokenizer: &Tokenizer) -> Result<Dataset> {
    count_in_chunks(corpus, tokenizer, CHUNK_BYTES)
}

pub(super) fn count_in_chunks(
    corpus: &Corpus,
    tokenizer: &Tokenizer,
    chunk_bytes: usize,
) -> Result<Dataset> {
    let (vocab_size, plain_is_document) = (tokenizer.vocabulary().size, corpus.plain_is_document);
    let tallies = Split::ALL.map(|_| Tally::new(vocab_size));
    let mut measures = Split::ALL.map(|_| Measure::new());
    let safe_cut = |text: &str| tokenizer.safe_cut(text);
    let threads = corpus.in_parallel(
        "counting pairs",
        &Split::ALL,
        Packer::new(chunk_bytes, &safe_cut),
        |piece| measures[piece.split as usize].add(piece),
        || tallies.each_ref().map(|tally| Worker::new(tokenizer, tally, plain_is_document)),
        |workers, chunk: &Chunk| {
            chunk.texts().try_for_each(|(span, text)| {
                workers[span.split as usize].add(chunk.number, span, text)
            })
        },
    )?;

    let mut by_split = Split::ALL.map(|_| Vec::new());
    for workers in threads {
        by_split.iter_mut().zip(workers).for_each(|(all, worker)| all.push(worker));
    }
    let totals = by_split.map(join);
    let mut splits = Vec::new();
    for (((split, tally), totals), measure) in
        Split::ALL.into_iter().zip(tallies).zip(totals).zip(measures)
    {
        let pairs = PairCounts::from_sorted(vocab_size, tally.into_entries());
        let texts = measure.grouper.finish();
        let grouped_bytes: u64 = texts.iter().map(|text| text.bytes).sum();
        let text = TextSummary {
            bytes: totals.bytes,
            documents: totals.documents,
            lossless: totals.fidelity == Fidelity::Lossless,
            omission: totals.fidelity.omission(),
            fingerprint: (split != Split::Train).then(|| hex(measure.hasher.digest128())),
        };
        splits.push(CountedText {
            pairs: Arc::new(pairs.expect("a tokenizer's IDs are below its size")),
            text,
            extras: totals.extras,
            groups: texts
                .into_par_iter()
                .map(|text| count_group(text, tokenizer))
                .collect::<Result<_>>()?,
            grouped_share: grouped_bytes as f64 / measure.bytes.max(1) as f64,
        });
    }
    Ok(Dataset(splits.try_into().expect("there are three")))
}

/// What is taken from a held-out text itself, in order, and is the same for every tokenizer.
struct Measure {
    bytes: u64,
    hasher: Xxh3,
    grouper: Grouper,
}

impl Measure {
    fn new() -> Self {
        Self { bytes: 0, hasher: Xxh3::new(), grouper: Grouper::new() }
    }

    fn add(&mut self, piece: Piece) {
        if piece.split == Split::Train {
            return;
        }
        if !piece.continues {
            // Bytes that UTF-8 never has.
            self.hasher.update(&[0xFE + u8::from(piece.is_document)]);
        }
        self.hasher.update(piece.text.as_bytes());
        self.bytes += piece.text.len() as u64;
        self.grouper.add(piece);
    }
}

fn count_group(GroupText { kept, bytes }: GroupText, tokenizer: &Tokenizer) -> Result<Group> {
    let tally = Tally::new(tokenizer.vocabulary().size);
    // A plain text gets no boundaries here: they would stand wherever a group happens to end.
    let mut worker = Worker::new(tokenizer, &tally, false);
    kept.texts().try_for_each(|(span, text)| worker.add(0, span, text))?;
    let totals = join(vec![worker]);
    let pairs = tally.into_entries().map(|(input, target, count)| [input, target, count as u32]);
    let weight = bytes as f64 / kept.text.len() as f64;
    Ok(Group { pairs: pairs.collect(), extras: totals.extras, bytes: totals.bytes, weight })
}
