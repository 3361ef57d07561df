//! One pass over a corpus: tokenize each chunk, shift, and count.

use std::sync::Arc;

use xxhash_rust::xxh3::Xxh3;

use super::tally::{Counter, Tally};
use super::{CountedText, Dataset, TextSummary};
use crate::corpus::{CHUNK_BYTES, Chunk, Corpus, Packer, Piece, Split};
use crate::display::hex;
use crate::error::Result;
use crate::tokenizer::Tokenizer;

/// Counts the pairs of all three splits. The result does not depend on the number of threads.
pub(crate) fn count(corpus: &Corpus, tokenizer: &Tokenizer) -> Result<Dataset> {
    count_in_chunks(corpus, tokenizer, CHUNK_BYTES)
}

pub(super) fn count_in_chunks(
    corpus: &Corpus,
    tokenizer: &Tokenizer,
    chunk_bytes: usize,
) -> Result<Dataset> {
    let tallies = Split::ALL.map(|_| Tally::new(tokenizer.vocabulary().size));
    let mut texts = Split::ALL.map(|_| Measure::default());
    let safe_cut = |text: &str| tokenizer.safe_cut(text);
    let plain_is_document = corpus.plain_is_document;
    let new_worker = || Worker {
        tokenizer,
        plain_is_document,
        counters: tallies.each_ref().map(Tally::counter),
        lossless: [true; 3],
        edges: Vec::new(),
        ids: Vec::new(),
    };
    let packer = Packer::new(chunk_bytes, &safe_cut);
    let measure = |piece: Piece| {
        texts[piece.split as usize]
            .add(Piece { is_document: piece.is_document || plain_is_document, ..piece })
    };
    let mut workers = corpus.in_parallel(
        "counting pairs",
        &Split::ALL,
        packer,
        measure,
        new_worker,
        Worker::count,
    )?;

    let edges = workers.iter_mut().flat_map(|worker| std::mem::take(&mut worker.edges)).collect();
    join_chunks(edges, &mut workers[0].counters);
    let lossless =
        Split::ALL.map(|split| workers.iter().all(|worker| worker.lossless[split as usize]));
    drop(workers);

    let pairs = tallies.map(|tally| Arc::new(tally.into_counts()));
    Ok(Dataset(Split::ALL.map(|split| {
        let (index, is_held_out) = (split as usize, split != Split::Train);
        let Measure { bytes, documents, ref hasher } = texts[index];
        let fingerprint = is_held_out.then(|| hex(hasher.digest128()));
        CountedText {
            pairs: pairs[index].clone(),
            text: TextSummary { bytes, documents, lossless: lossless[index], fingerprint },
        }
    })))
}

#[derive(Default)]
struct Measure {
    bytes: u64,
    documents: u64,
    hasher: Xxh3,
}

impl Measure {
    fn add(&mut self, piece: Piece) {
        let opens_document = piece.is_document && !piece.continues;
        self.bytes += piece.text.len() as u64 + u64::from(opens_document);
        self.documents += u64::from(opens_document);
        if piece.split != Split::Train {
            if !piece.continues {
                // Bytes that UTF-8 never has.
                self.hasher.update(&[0xFE + u8::from(piece.is_document)]);
            }
            self.hasher.update(piece.text.as_bytes());
        }
    }
}

/// The ends of a span that a chunk's edge cut. The pair across the cut is counted afterwards.
struct Edge {
    chunk: u64,
    split: Split,
    is_continued: bool,
    first_and_last: Option<(u32, u32)>,
}

struct Worker<'a> {
    tokenizer: &'a Tokenizer,
    plain_is_document: bool,
    counters: [Counter<'a>; 3],
    lossless: [bool; 3],
    edges: Vec<Edge>,
    ids: Vec<u32>,
}

impl Worker<'_> {
    fn count(&mut self, chunk: &Chunk) -> Result<()> {
        let ids = &mut self.ids;
        for (span, text) in chunk.texts() {
            let is_document = span.is_document || self.plain_is_document;
            let boundary = self.tokenizer.vocabulary().boundary.filter(|_| is_document);
            ids.clear();
            ids.extend(boundary.filter(|_| !span.is_continued));
            let opening = ids.len();
            self.tokenizer.encode_into(text, ids)?;
            let lossless = &mut self.lossless[span.split as usize];
            *lossless =
                *lossless && self.tokenizer.gives_back(text, &ids[opening..], span.is_continued)?;
            ids.extend(boundary.filter(|_| !span.is_unfinished));

            self.counters[span.split as usize].add(ids);
            if span.is_continued || span.is_unfinished {
                let first_and_last = ids.first().copied().zip(ids.last().copied());
                self.edges.push(Edge {
                    chunk: chunk.number,
                    split: span.split,
                    is_continued: span.is_continued,
                    first_and_last,
                });
            }
        }
        Ok(())
    }
}

fn join_chunks(mut edges: Vec<Edge>, counters: &mut [Counter; 3]) {
    edges.sort_by_key(|edge| edge.chunk);
    let mut previous = None;
    for edge in edges {
        previous = previous.filter(|_| edge.is_continued);
        if let Some((first, last)) = edge.first_and_last
            && let Some(previous) = previous.replace(last)
        {
            counters[edge.split as usize].add(&[previous, first]);
        }
    }
}
