//! The text that a sum has so far, so that none is added twice.

use std::collections::HashMap;

use crate::corpus::Split;
use crate::dataset::LineSample;
use crate::error::{Error, Result, Warning};
use crate::setup::{Counts, LARGE_OVERLAP};

/// Equal validation splits of at least this size mean that two corpora are the same text. Smaller
/// ones, of a few short documents, can be equal by chance.
const TELLING_BYTES: u64 = 1024;

/// If this share of one corpus is in another, they are the same text but for a few edits.
const NEARLY_ALL: f64 = 0.9;

/// What identifies the text of one corpus, or of several.
#[derive(Default)]
pub(super) struct SeenText {
    /// What messages call it.
    name: String,
    /// For each fingerprint, the name of its corpus and the name of its text.
    fingerprints: HashMap<String, [String; 2]>,
    /// The long lines of all the splits, and those of the training split.
    lines: LineSample,
    training_lines: LineSample,
    training_bytes: u64,
}

impl SeenText {
    /// The text of these `splits` of the corpus called `name`.
    pub fn new(name: &str, counts: &Counts, splits: &[Split]) -> Self {
        let mut seen = Self { name: name.into(), ..Self::default() };
        let mut remember = |fingerprint: &String, text: String| {
            seen.fingerprints.insert(fingerprint.clone(), [name.into(), text]);
        };
        for &split in splits {
            let files = counts.provenance.files[split as usize].iter();
            for file in files.filter(|file| !file.is_empty) {
                remember(&file.fingerprint, file.path.display().to_string());
            }
            // The same text gives the same validation split, whichever files it is stored in.
            let counted = &counts.dataset[split];
            if split == Split::Validation && counted.text.bytes >= TELLING_BYTES {
                counted.text.fingerprints().for_each(|own| remember(own, "the same text".into()));
            }
            counted.lines.iter().for_each(|lines| seen.lines.add(lines));
        }
        let training = &counts.dataset[Split::Train];
        seen.training_lines = training.lines.clone().unwrap_or_default();
        seen.training_bytes = training.text.bytes;
        seen
    }

    /// Takes in `new`. Fails if one of the two repeats the other, and gives a warning if it does in
    /// part.
    pub fn add(&mut self, new: Self) -> Result<Option<Warning>> {
        let repeated = new.fingerprints.iter().filter_map(|(fingerprint, [_, text])| {
            self.fingerprints.get(fingerprint).map(|[owner, _]| (text, owner))
        });
        if let Some((text, owner)) = repeated.min() {
            return Err(counted_twice(&new.name, &format!("{owner} has {text} already")));
        }

        let mut warning = None;
        for (part, whole) in [(&*self, &new), (&new, &*self)] {
            let Some(share) = part.training_lines.overlap(&whole.lines) else { continue };
            let repeated =
                Warning::AddedTwice { share, text: part.name.clone(), other: whole.name.clone() };
            if share >= NEARLY_ALL && part.training_lines.stands_for(part.training_bytes) {
                let percent = 100.0 * share;
                let (part, whole) = (&part.name, &whole.name);
                let problem = format!("{percent:.0}% of the long lines of {part} are in {whole}");
                return Err(counted_twice(&new.name, &problem));
            }
            warning = (share > LARGE_OVERLAP).then_some(repeated).or(warning);
        }

        self.name = "the runs added so far".into();
        self.fingerprints.extend(new.fingerprints);
        self.lines.add(&new.lines);
        self.training_lines.add(&new.training_lines);
        self.training_bytes = self.training_bytes.saturating_add(new.training_bytes);
        Ok(warning)
    }
}

pub(super) fn counted_twice(name: &str, problem: &str) -> Error {
    Error::NotAddable(format!(
        "{name} cannot be added: {problem}, and no text may count twice. Add only the text that \
         is new, or train on the files alone, without a run"
    ))
}
