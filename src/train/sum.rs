//! The sum of several corpora's counts.

use std::sync::Arc;

use super::seen::SeenText;
use crate::corpus::{Listener, Provenance, Reading, Split};
use crate::dataset::{Dataset, TextSum};
use crate::error::{Error, Result};
use crate::setup::Counts;
use crate::tokenizer::Tokenizer;

/// Adds up corpora, one at a time.
pub(super) struct CountsSum {
    pub tokenizer: Arc<Tokenizer>,
    splits: [TextSum; 3],
    pub provenance: Provenance,
    seen: SeenText,
    first_name: String,
}

impl CountsSum {
    pub fn new(name: &str, first: Counts) -> Self {
        Self {
            seen: SeenText::new(name, &first, &Split::ALL),
            tokenizer: first.tokenizer,
            splits: first.dataset.0.each_ref().map(TextSum::new),
            provenance: Provenance { is_from_runs: true, ..first.provenance },
            first_name: name.into(),
        }
    }

    pub fn add(&mut self, name: &str, part: Counts, listener: Listener) -> Result<()> {
        let refused =
            |problem: String| Error::NotAddable(format!("{name} cannot be added: {problem}"));
        self.check_documents(name, part.tokenizer.vocabulary().boundary.is_some())?;
        if !Arc::ptr_eq(&self.tokenizer, &part.tokenizer)
            && !self.tokenizer.is_same(&part.tokenizer)
        {
            let first = &self.first_name;
            return Err(refused(format!(
                "its tokenizer is not that of {first}. Give its text in its place, or count that \
                 again with tokenizer.kind = \"pretrained\" and tokenizer.source = {first:?}"
            )));
        }
        // Shards can share their ready-made held-out files, which then count once.
        let is_shared = |split: Split| {
            let fingerprint = &part.dataset[split].text.fingerprint;
            split != Split::Train
                && !part.provenance.files[split as usize].is_empty()
                && *fingerprint == self.splits[split as usize].so_far.text.fingerprint
        };
        let splits = Vec::from_iter(Split::ALL.into_iter().filter(|&split| !is_shared(split)));
        if let Some(warning) = self.seen.add(SeenText::new(name, &part, &splits))? {
            listener(Reading::Notice(&warning))?;
        }

        let Provenance {
            mut files, left_out, skipped_records, replaced_surrogates, copies, ..
        } = part.provenance;
        for split in splits {
            self.splits[split as usize].add(&part.dataset[split])?;
            self.provenance.files[split as usize].append(&mut files[split as usize]);
        }
        self.provenance.left_out.extend(left_out);
        self.provenance.skipped_records += skipped_records;
        self.provenance.replaced_surrogates += replaced_surrogates;
        self.provenance.copies += copies;
        self.provenance.has_uncounted_copies = true;
        Ok(())
    }

    /// Documents have boundaries and continuous text has none, so the two cannot be added.
    pub fn check_documents(&self, name: &str, has_documents: bool) -> Result<()> {
        let (kind, remedy) = match (has_documents, self.tokenizer.vocabulary().boundary) {
            (true, None) => {
                ("documents", "running text. Give it as plain text, or train on both texts anew")
            }
            (false, Some(_)) => (
                "running text",
                "documents. Read it with data.document = \"line\" or a data.separator",
            ),
            _ => return Ok(()),
        };
        Err(Error::NotAddable(format!(
            "{name} cannot be added: it is {kind}, and {} has a tokenizer for {remedy}",
            self.first_name
        )))
    }

    pub fn finish(self) -> Counts {
        Counts {
            tokenizer: self.tokenizer,
            dataset: Dataset(self.splits.map(TextSum::finish)),
            provenance: self.provenance,
        }
    }
}
