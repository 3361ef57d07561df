//! One thread's counts of one split, and how the threads' counts are joined.

use super::tally::{Counter, Tally};
use super::{Extras, FIRST_TOKEN};
use crate::corpus::{Span, ids_of};
use crate::error::Result;
use crate::tokenizer::spelling::{CONTEXTS, Position, SYMBOLS, Speller};
use crate::tokenizer::{Fidelity, Tokenizer};

/// All that is counted of a text but its pairs.
pub(super) struct Totals {
    /// With one for the end of each document, where a boundary predicts it.
    pub bytes: u64,
    pub documents: u64,
    pub extras: Extras,
    pub fidelity: Fidelity,
}

pub(super) struct Worker<'a> {
    tokenizer: &'a Tokenizer,
    plain_is_document: bool,
    counter: Counter<'a>,
    spelled: SpellingCounts,
    totals: Totals,
    /// The chunk that first gave `totals.fidelity`.
    fidelity_chunk: u64,
    edges: Vec<Edge>,
    ids: Vec<u32>,
}

/// The ends of a span that a chunk's edge cut. The pair across the cut is counted afterwards.
struct Edge {
    chunk: u64,
    is_continued: bool,
    first_and_last: Option<(u32, u32)>,
    /// Whether the span is in a document, which starts with a boundary and no first token.
    is_document: bool,
}

/// Contexts x symbols, allocated when the first is spelled.
struct SpellingCounts(Vec<u64>);

impl Speller for SpellingCounts {
    #[inline(always)]
    fn add(&mut self, context: u32, symbol: u32, count: u64) {
        if self.0.is_empty() {
            self.0 = vec![0; CONTEXTS * SYMBOLS];
        }
        self.0[context as usize * SYMBOLS + symbol as usize] += count;
    }
}

impl<'a> Worker<'a> {
    pub fn new(tokenizer: &'a Tokenizer, tally: &'a Tally, plain_is_document: bool) -> Self {
        Self {
            tokenizer,
            plain_is_document,
            counter: tally.counter(),
            spelled: SpellingCounts(Vec::new()),
            totals: Totals {
                bytes: 0,
                documents: 0,
                extras: Extras::new(),
                fidelity: Fidelity::Lossless,
            },
            fidelity_chunk: 0,
            edges: Vec::new(),
            ids: Vec::new(),
        }
    }

    /// Counts one span of the chunk with this number.
    pub fn add(&mut self, chunk: u64, span: &Span, text: &str) -> Result<()> {
        let Self { tokenizer, ids, totals, .. } = self;
        let wants_boundary = span.is_document || self.plain_is_document;
        let boundary = tokenizer.vocabulary().boundary.filter(|_| wants_boundary);
        let (is_document, opens, closes) =
            (boundary.is_some(), !span.is_continued, !span.is_unfinished);

        ids.clear();
        ids.extend(boundary.filter(|_| opens));
        let position = Position { is_document, opens, closes };
        let (fidelity, bytes) = if span.is_ids {
            let start = ids.len();
            ids.extend(ids_of(text));
            let (fidelity, bytes) = tokenizer.measure_ids(&ids[start..], opens)?;
            (totals.fidelity.and(fidelity), bytes)
        } else {
            (
                tokenizer.encode_and_spell(
                    text,
                    position,
                    totals.fidelity,
                    ids,
                    &mut self.spelled,
                )?,
                text.len(),
            )
        };
        ids.extend(boundary.filter(|_| closes));
        self.counter.add(ids);

        totals.bytes += bytes as u64 + u64::from(is_document && closes);
        totals.documents += u64::from(wants_boundary && opens);
        if fidelity != totals.fidelity {
            (totals.fidelity, self.fidelity_chunk) = (fidelity, chunk);
        }
        let first_and_last = ids.first().copied().zip(ids.last().copied());
        if !(opens && closes) {
            self.edges.push(Edge { chunk, is_continued: !opens, first_and_last, is_document });
        } else if let (Some((first, _)), false) = (first_and_last, is_document) {
            *totals.extras.entry((FIRST_TOKEN, first)).or_default() += 1;
        }
        Ok(())
    }
}

/// Adds up the workers of one split, and counts the pairs that lie across their chunks.
pub(super) fn join(mut workers: Vec<Worker>) -> Totals {
    let mut sum =
        Totals { bytes: 0, documents: 0, extras: Extras::new(), fidelity: Fidelity::Lossless };
    let mut edges = Vec::new();
    // The earliest omission is the one named, whichever thread met it.
    workers.sort_by_key(|worker| worker.fidelity_chunk);
    for Worker { totals, spelled, edges: own_edges, .. } in &mut workers {
        sum.bytes += totals.bytes;
        sum.documents += totals.documents;
        sum.fidelity = sum.fidelity.and(totals.fidelity);
        let spelled = (0..).zip(&spelled.0).filter(|&(_, &count)| count > 0);
        let spelled =
            spelled.map(|(cell, &count)| ((cell / SYMBOLS as u32, cell % SYMBOLS as u32), count));
        for (key, count) in spelled.chain(std::mem::take(&mut totals.extras)) {
            *sum.extras.entry(key).or_default() += count;
        }
        edges.append(own_edges);
    }

    edges.sort_by_key(|edge| edge.chunk);
    let mut previous = None;
    for edge in edges {
        previous = previous.filter(|_| edge.is_continued);
        let Some((first, last)) = edge.first_and_last else { continue };
        match previous.replace(last) {
            Some(previous) => workers[0].counter.add(&[previous, first]),
            None if edge.is_document => {}
            None => *sum.extras.entry((FIRST_TOKEN, first)).or_default() += 1,
        }
    }
    sum
}
