//! Why a counted corpus cannot be trained on, or why a loss on it may mislead.

use super::Setup;
use crate::config::TokenizerKind;
use crate::corpus::Split;
use crate::dataset::{CountedText, FIRST_TOKEN};
use crate::error::{Error, Result, Warning};
use crate::model;
use crate::support::display::{counted, listed};

/// Past this share of unknown tokens, a loss says more about `<unk>` than about the text.
const MANY_UNKNOWN: f64 = 0.05;

/// Ordinary prose repeats a few percent of its long lines. If two texts share more than this, one
/// has probably been copied into the other.
pub(crate) const LARGE_OVERLAP: f64 = 0.1;

/// In bytes. With its space, a word takes about 6 in English and 13 in Russian. Blocks of text
/// without spaces take 32 or more.
const LONGEST_MEAN_WORD: u64 = 30;

impl Setup {
    /// Refuses a split that training needs and that is empty, and a model that is too large.
    pub(crate) fn check_trainable(&self) -> Result<()> {
        let wants_validation =
            self.config.data.validation > 0.0 || self.provenance.is_ready_made(Split::Validation);
        if !self.has(Split::Train) {
            return Err(Error::TooShort(self.why_empty(Split::Train)));
        } else if wants_validation && !self.has(Split::Validation) {
            return Err(Error::TooShort(self.why_empty(Split::Validation)));
        }
        let pairs = self.pairs(Split::Train);
        model::check_size(&self.config, pairs.vocab_size(), pairs.distinct())
    }

    /// Why the training or the validation `split` has no pairs, and the remedy.
    fn why_empty(&self, split: Split) -> String {
        let name = if split == Split::Train { "training" } else { "validation" };
        // A split without files of its own was taken from the training files.
        let role_of =
            |split| if self.provenance.is_ready_made(split) { split } else { Split::Train };
        let files = &self.provenance.files[role_of(split) as usize];
        let is_empty = files.iter().all(|file| file.is_empty);
        let files = match files.is_empty() {
            true => "the corpus".into(),
            false => listed(files.iter().map(|file| &file.path)),
        };
        let siblings = Split::ALL.into_iter().filter(|&other| role_of(other) == role_of(split));
        let texts = siblings.map(|split| &self.dataset[split].text);
        let bytes = texts.clone().map(|text| text.bytes).sum();
        let amount = match texts.map(|text| text.documents).sum() {
            0 => counted(bytes, "byte"),
            documents => counted(documents, "document"),
        };

        let problem = format!("the {name} split has no pairs of tokens");
        let without_validation = "or set data.validation = 0 to train without one";
        match (split, self.spaces_warning()) {
            (Split::Train, _) if is_empty => {
                format!("the training split is empty: there is no text in {files}")
            }
            _ if is_empty => format!(
                "the validation split is empty: there is no text in {files}. Name other files in \
                 data.validation_files"
            ),
            (_, Some(warning)) => format!("{problem}: {warning}"),
            (Split::Train, _) => format!(
                "{problem}: {files} has only {amount} of text. Use more text, smaller tokens or \
                 smaller held-out shares"
            ),
            _ if self.provenance.is_ready_made(split) => format!(
                "{problem}: {files} has only {amount} of text. Name more in data.validation_files"
            ),
            _ if self.provenance.is_from_runs => format!(
                "{problem}, because the runs that it is made from held none out. Name text in \
                 data.validation_files, {without_validation}"
            ),
            _ => format!(
                "{problem}: it is too small a share of the {amount} in {files}. Use more text, \
                 raise data.validation, name text in data.validation_files, {without_validation}"
            ),
        }
    }

    /// A warning, if `word` is cutting a text that has few spaces, such as Chinese.
    pub(crate) fn spaces_warning(&self) -> Option<Warning> {
        let training = &self.dataset[Split::Train];
        // A document has one pair more than it has words, and continuous text has one fewer.
        let first_words: u64 =
            training.extras.range((FIRST_TOKEN, 0)..).map(|(_, count)| count).sum();
        let words = (training.pairs.total() + first_words).saturating_sub(training.text.documents);
        let bytes_per_word = training.text.bytes / words.max(1);
        let is_words = self.tokenizer.vocabulary().kind == TokenizerKind::Word;
        (is_words && bytes_per_word > LONGEST_MEAN_WORD)
            .then_some(Warning::FewSpaces { bytes_per_word })
    }

    /// Why the loss on `held_out`, which is called `name`, may mislead.
    pub(crate) fn warnings_about(&self, held_out: &CountedText, name: &str) -> Vec<Warning> {
        let unknown = self.unknown_warning(
            held_out.pairs.target_share(self.tokenizer.vocabulary().unknown),
            name,
        );
        let overlap = self.dataset.overlap(held_out).filter(|&share| share > LARGE_OVERLAP);
        unknown
            .into_iter()
            .chain(overlap.map(|share| Warning::Overlap { share, text: name.into() }))
            .collect()
    }

    /// A warning, if the `share` of unknown tokens in `text` is high enough to distort its loss.
    pub(crate) fn unknown_warning(&self, share: f64, text: &str) -> Option<Warning> {
        (share > MANY_UNKNOWN).then(|| {
            let vocabulary = self.tokenizer.vocabulary();
            let share_in_training = || self.pairs(Split::Train).target_share(vocabulary.unknown);
            let in_training = *self.unknown_in_training.get_or_init(share_in_training);
            let effect = if in_training * vocabulary.size as f64 > 1.0 {
                "They all count as one easy token, which flatters the loss"
            } else {
                "They all count as one token that training hardly saw, so the loss says little \
                 about the text"
            };
            Warning::ManyUnknown { share, text: text.into(), effect }
        })
    }
}
