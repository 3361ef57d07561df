//! One pass over a corpus: tokenize each chunk, shift, and count.

use super::counted::{CountedText, Dataset, Group, TextSummary};
use super::fingerprint::Fingerprint;
use super::groups::{GroupText, Grouper};
use super::opening::Opening;
use super::overlap::LineSampler;
use super::tally::Tally;
use super::worker::{Totals, Worker, count_chunk, join};
use crate::corpus::{CHUNK_BYTES, Corpus, Packer, Provenance, Split};
use crate::error::Result;
use crate::support::parallel;
use crate::tokenizer::{Fidelity, Tokenizer};

/// A corpus that has been read. Its tokenizer is needed no more, but its pairs are not laid out.
pub(crate) struct Tallied {
    tallies: [Tally; 3],
    /// All but the pairs.
    splits: Vec<CountedText>,
}

impl Tallied {
    pub fn into_dataset(mut self) -> Result<Dataset> {
        for (split, tally) in self.splits.iter_mut().zip(self.tallies) {
            split.pairs = tally.into_counts()?.into();
        }
        Ok(Dataset(self.splits.try_into().expect("there are three")))
    }
}

/// Counts the pairs of all three splits. The result does not depend on the number of threads.
pub(crate) fn count(corpus: &Corpus, tokenizer: &Tokenizer) -> Result<(Tallied, Provenance)> {
    count_in_chunks(corpus, tokenizer, CHUNK_BYTES)
}

pub(super) fn count_in_chunks(
    corpus: &Corpus,
    tokenizer: &Tokenizer,
    chunk_bytes: usize,
) -> Result<(Tallied, Provenance)> {
    let tallies = Split::ALL.map(|_| Tally::new(tokenizer.vocabulary().size));
    // These see the text before it is tokenized, so their results do not depend on the tokenizer.
    let mut fingerprints = Split::ALL.map(|_| Fingerprint::default());
    let mut groupers = Split::ALL.map(|_| Grouper::new());
    let mut line_sampler = LineSampler::new();
    let mut opening = Opening::default();
    let (threads, mut provenance) = Packer::new(chunk_bytes, &|text| tokenizer.safe_cut(text))
        .in_parallel(
            |emit| {
                corpus.read("counting pairs", &Split::ALL, &mut |span, content| {
                    if span.split != Split::Train {
                        fingerprints[span.split as usize].add(span, content);
                        groupers[span.split as usize].add(span, content);
                    }
                    line_sampler.add(span, content);
                    opening.add(span, content);
                    emit(span, content)
                })
            },
            || tallies.each_ref().map(|tally| Worker::new(tokenizer, tally)),
            |workers, chunk| count_chunk(workers, chunk),
        )?;

    provenance.begins_as_list = opening.is_list();
    provenance.opening = opening.finish(tokenizer)?;

    let mut by_split = Split::ALL.map(|_| Vec::new());
    for workers in threads {
        by_split.iter_mut().zip(workers).for_each(|(all, worker)| all.push(worker));
    }
    let totals = by_split.map(join);
    let mut splits = Vec::new();
    for ((split, totals), grouper) in Split::ALL.into_iter().zip(totals).zip(groupers) {
        let Totals { measured, documents, extras } = totals;
        let fingerprint = (split != Split::Train).then_some(&fingerprints[split as usize]);
        let text = TextSummary {
            bytes: measured.bytes,
            documents,
            lossless: measured.fidelity == Fidelity::Lossless,
            omission: measured.fidelity.omission(),
            fingerprint: fingerprint.map(Fingerprint::ordered),
            unordered_fingerprint: fingerprint.map(Fingerprint::unordered),
        };
        let (texts, share) = grouper.finish();
        let groups = parallel::map(texts, |text| count_group(text, share, tokenizer));
        let groups = groups.into_iter().collect::<Result<_>>()?;
        let lines = line_sampler.finish(split as usize);
        splits.push(CountedText { text, extras, groups, lines, ..CountedText::empty(0) });
    }
    Ok((Tallied { tallies, splits }, provenance))
}

fn count_group(
    GroupText { kept, bytes }: GroupText,
    share: f64,
    tokenizer: &Tokenizer,
) -> Result<Group> {
    let tally = Tally::new(tokenizer.vocabulary().size);
    let mut worker = vec![Worker::new(tokenizer, &tally)];
    count_chunk(&mut worker, &kept)?;
    let Totals { measured, extras, .. } = join(worker);
    let (_, pairs) = tally.into_entries();
    let pairs = pairs.map(|(input, target, count)| [input, target, count as u32]).collect();
    Ok(Group {
        pairs,
        extras,
        bytes: measured.bytes,
        weight: bytes as f64 / kept.len() as f64,
        share,
    })
}
