//! The sum of several corpora's counts, and the checks that no text is in it twice.

use std::collections::HashMap;
use std::sync::Arc;

use crate::corpus::{Provenance, Split};
use crate::dataset::{Dataset, TextSum};
use crate::error::{Error, Result};
use crate::setup::Counts;
use crate::tokenizer::Tokenizer;

/// Equal validation splits of at least this size mean that two corpora are the same text. Smaller
/// ones, of a few short documents, can be equal by chance.
const TELLING_BYTES: u64 = 1024;

/// Adds up corpora, one at a time.
pub(super) struct CountsSum {
    pub tokenizer: Arc<Tokenizer>,
    splits: [TextSum; 3],
    provenance: Provenance,
    /// For each fingerprint, the name of the corpus that it came from.
    owners: HashMap<String, String>,
    first_name: String,
}

impl CountsSum {
    pub fn new(name: &str, first: Counts) -> Self {
        let owners = texts_of(&first, &Split::ALL)
            .map(|(fingerprint, _)| (fingerprint, name.into()))
            .collect();
        Self {
            tokenizer: first.tokenizer,
            splits: first.dataset.0.each_ref().map(TextSum::new),
            provenance: Provenance { is_from_runs: true, ..first.provenance },
            owners,
            first_name: name.into(),
        }
    }

    pub fn add(&mut self, name: &str, part: Counts) -> Result<()> {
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
        let texts = Vec::from_iter(texts_of(&part, &splits));
        if let Some((owner, text)) =
            texts.iter().find_map(|(fingerprint, text)| Some((self.owners.get(fingerprint)?, text)))
        {
            return Err(refused(format!(
                "{owner} has {text} already, and no text may count twice. Leave one of them out"
            )));
        }
        self.owners.extend(texts.into_iter().map(|(fingerprint, _)| (fingerprint, name.into())));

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

/// The fingerprints that identify the text of `splits`, each with a name for messages.
fn texts_of(counts: &Counts, splits: &[Split]) -> impl Iterator<Item = (String, String)> {
    let files = splits
        .iter()
        .flat_map(|&split| &counts.provenance.files[split as usize])
        .filter(|file| !file.is_empty);
    // The same text gives the same validation split, whichever files it is stored in.
    let validation = &counts.dataset[Split::Validation].text;
    let of_validation = validation
        .fingerprint
        .clone()
        .filter(|_| splits.contains(&Split::Validation) && validation.bytes >= TELLING_BYTES);
    files
        .map(|file| (file.fingerprint.clone(), file.path.display().to_string()))
        .chain(of_validation.map(|fingerprint| (fingerprint, "the same text".into())))
}
