//! One thread's counts of one split, and how the threads' counts are joined.

use super::counted::{Extras, FIRST_TOKEN, add_extras};
use super::tally::{Counter, Tally};
use crate::corpus::{Chunk, Content, Span};
use crate::error::Result;
use crate::support::parallel;
use crate::tokenizer::spelling::SpellingCounts;
use crate::tokenizer::{Measured, SpanEncoder, Tokenizer};

/// Everything that is counted in a text, except its pairs.
#[derive(Default)]
pub(super) struct Totals {
    pub measured: Measured,
    pub documents: u64,
    pub extras: Extras,
}

pub(super) struct Worker<'a> {
    tokenizer: &'a Tokenizer,
    counter: Counter<'a>,
    spelled: SpellingCounts,
    totals: Totals,
    /// The chunk that first gave the fidelity in `totals`.
    fidelity_chunk: u64,
    edges: Vec<Edge>,
    ids: Vec<u32>,
}

/// The first and the last token of a span that a chunk's edge may have cut. [`join`] counts the
/// pair across the cut.
struct Edge {
    chunk: u64,
    continues: bool,
    first_and_last: Option<(u32, u32)>,
}

impl<'a> Worker<'a> {
    pub fn new(tokenizer: &'a Tokenizer, tally: &'a Tally) -> Self {
        Self {
            tokenizer,
            counter: tally.counter(),
            spelled: SpellingCounts::default(),
            totals: Totals::default(),
            fidelity_chunk: 0,
            edges: Vec::new(),
            ids: Vec::new(),
        }
    }

    /// Counts one span of the chunk with this number.
    fn add(
        &mut self,
        encoder: &mut SpanEncoder,
        chunk: u64,
        span: Span,
        content: Content,
        is_last: bool,
    ) -> Result<()> {
        let fidelity = self.totals.measured.fidelity;
        self.ids.clear();
        encoder.encode(
            span,
            content,
            &mut self.ids,
            &mut self.spelled,
            &mut self.totals.measured,
        )?;
        self.counter.add(&self.ids);

        let has_boundary = self.tokenizer.vocabulary().boundary.is_some();
        self.totals.documents += u64::from(span.starts_text && (span.is_record() || has_boundary));
        if fidelity != self.totals.measured.fidelity {
            self.fidelity_chunk = chunk;
        }
        let first_and_last = self.ids.first().copied().zip(self.ids.last().copied());
        if span.continues || is_last {
            self.edges.push(Edge { chunk, continues: span.continues, first_and_last });
        } else if let Some((first, _)) = first_and_last {
            self.add_first_token(first);
        }
        Ok(())
    }

    /// Counts a token that nothing precedes. A starting boundary is given, so it costs nothing.
    fn add_first_token(&mut self, id: u32) {
        if Some(id) != self.tokenizer.vocabulary().boundary {
            *self.totals.extras.entry((FIRST_TOKEN, id)).or_default() += 1;
        }
    }
}

/// Gives each span of `chunk` to the worker of its split, or to the only one.
pub(super) fn count_chunk(workers: &mut [Worker], chunk: &Chunk) -> Result<()> {
    let spans = chunk.spans().len();
    let encoder = &mut workers[0].tokenizer.encoder_for(chunk.spans());
    chunk.spans().zip(1..).try_for_each(|((span, content), number)| {
        workers[span.split as usize % workers.len()].add(
            encoder,
            chunk.position,
            span,
            content,
            number == spans,
        )
    })
}

/// Adds up the workers of one split, and counts the pairs that lie across their chunks.
pub(super) fn join(mut workers: Vec<Worker>) -> Totals {
    let mut edges =
        Vec::from_iter(workers.iter_mut().flat_map(|worker| std::mem::take(&mut worker.edges)));
    edges.sort_by_key(|edge| edge.chunk);
    let mut previous = None;
    for edge in edges {
        previous = previous.filter(|_| edge.continues);
        let Some((first, last)) = edge.first_and_last else { continue };
        match previous.replace(last) {
            Some(previous) => workers[0].counter.add(&[previous, first]),
            None => workers[0].add_first_token(first),
        }
    }

    // Sort, so that the text's first omission is the one reported, whichever thread met it.
    workers.sort_by_key(|worker| worker.fidelity_chunk);
    let mut sum = Totals::default();
    // Each worker's counter is dropped here, which adds its remaining counts to the tally.
    let parts = parallel::map(workers, |worker| (worker.totals, worker.spelled));
    for (totals, spelled) in parts {
        sum.measured.add(totals.measured);
        sum.documents += totals.documents;
        add_extras(&mut sum.extras, spelled.entries().into_iter().chain(totals.extras));
    }
    sum
}
