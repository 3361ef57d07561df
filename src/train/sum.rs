//! The sum of several corpora's counts.

use std::sync::Arc;

use super::seen::SeenText;
use crate::corpus::{Listener, Provenance, Reading, Split};
use crate::dataset::{CountedText, Dataset, TextSum};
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
        self.check_tokenizer(name, &part.tokenizer)?;
        // Shards can share their ready-made held-out files, which then count once.
        let is_shared = |split: Split| {
            let so_far = &self.splits[split as usize].so_far;
            self.provenance.is_ready_made(split)
                && part.provenance.is_ready_made(split)
                && so_far.text.is_same_text(&part.dataset[split].text)
        };
        let splits = Vec::from_iter(Split::ALL.into_iter().filter(|&split| !is_shared(split)));
        if let Some(warning) = self.seen.add(SeenText::new(name, &part, &splits))? {
            listener(Reading::Notice(&warning))?;
        }

        let Counts { dataset, mut provenance, .. } = part;
        for split in splits {
            self.add_split(split, &dataset[split], provenance.is_ready_made(split))?;
            self.provenance.files[split as usize].append(&mut provenance.files[split as usize]);
        }
        self.provenance.left_out.extend(provenance.left_out);
        self.provenance.skipped_records += provenance.skipped_records;
        self.provenance.replaced_surrogates += provenance.replaced_surrogates;
        self.provenance.copies += provenance.copies;
        self.provenance.opening.extend(provenance.opening);
        self.provenance.has_uncounted_copies = true;
        self.provenance.has_mixed_splits |= provenance.has_mixed_splits;
        Ok(())
    }

    /// A ready-made split stays as it is. So beside one, the share that another corpus held out
    /// becomes training text, as it would in one run on both.
    fn add_split(&mut self, split: Split, text: &CountedText, is_ready_made: bool) -> Result<()> {
        let sum = &mut self.splits[split as usize];
        let no_longer_held_out = match (self.provenance.is_ready_made(split), is_ready_made) {
            (true, false) => text.clone(),
            (false, true) => std::mem::replace(sum, TextSum::new(text)).finish()?,
            _ => return sum.add(text),
        };
        self.splits[Split::Train as usize].add(&no_longer_held_out.into_training())
    }

    fn check_tokenizer(&self, name: &str, tokenizer: &Arc<Tokenizer>) -> Result<()> {
        self.check_documents(name, tokenizer.vocabulary().boundary.is_some())?;
        if Arc::ptr_eq(&self.tokenizer, tokenizer) || self.tokenizer.is_same(tokenizer) {
            return Ok(());
        }
        let first = &self.first_name;
        Err(Error::NotAddable(format!(
            "{name} cannot be added: its tokenizer is not that of {first}. Give its text in its \
             place, or count that again with tokenizer.source = {first:?}"
        )))
    }

    pub fn has(&self, split: Split) -> bool {
        self.splits[split as usize].total > 0
    }

    /// Documents have boundaries and continuous text has none, so the two cannot be added.
    pub fn check_documents(&self, name: &str, has_documents: bool) -> Result<()> {
        let (kind, remedy) = match (has_documents, self.tokenizer.vocabulary().boundary) {
            (true, None) => {
                ("documents", "continuous text. Give it as plain text, or train on both texts anew")
            }
            (false, Some(_)) => (
                "continuous text",
                "documents. Read it with data.document = \"line\" or a data.separator",
            ),
            _ => return Ok(()),
        };
        Err(Error::NotAddable(format!(
            "{name} cannot be added: it is {kind}, and {} has a tokenizer for {remedy}",
            self.first_name
        )))
    }

    pub fn finish(self) -> Result<Counts> {
        let [train, validation, test] = self.splits.map(TextSum::finish);
        let dataset = Dataset([train?, validation?, test?]);
        Ok(Counts { tokenizer: self.tokenizer, dataset, provenance: self.provenance })
    }
}
