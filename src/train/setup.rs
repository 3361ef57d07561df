//! All that is settled before the first step: the settings, the tokenizer and the pair counts.

use std::sync::Arc;

use crate::config::{Config, Settings};
use crate::corpus::{Corpus, Listener, Provenance, Source, Split};
use crate::dataset::{self, Dataset};
use crate::display::{counted, listed};
use crate::error::{Error, Result};
use crate::model::{self, Model};
use crate::tokenizer::Tokenizer;

/// Past this share of unknown tokens, a loss says more about `<unk>` than about the text.
const MANY_UNKNOWN: f64 = 0.05;

/// Past this, a run looks as if it hangs.
const SLOW_STEP_SECONDS: f64 = 2.0;

/// What a model is trained on, and how. The text itself is no longer needed.
#[derive(Clone)]
#[non_exhaustive]
pub struct Setup {
    /// Every setting.
    pub config: Config,
    /// The tokenizer.
    pub tokenizer: Arc<Tokenizer>,
    /// The three splits' pair counts.
    pub dataset: Dataset,
    /// Where they came from.
    pub provenance: Provenance,
}

impl Setup {
    /// Splits `source`, fits a tokenizer and counts pairs. An error from `listener` stops it.
    pub fn new(settings: &Settings, source: Source, listener: Listener) -> Result<Self> {
        // What can be refused quickly comes before the corpus, which may take minutes.
        let mut settings = settings.clone();
        if settings.data.files.as_deref() != Some(source.paths()) {
            settings.set_files(source.paths())?;
        }
        let config = settings.resolve()?;
        model::device(config.train.device)?;

        let mut corpus = Corpus::open(source, &config.data, listener)?;
        corpus.limit_words(config.tokenizer.kind);
        let tokenizer = Arc::new(Tokenizer::fit(&config.tokenizer, &corpus)?);
        model::check_size(&config.model, tokenizer.vocabulary().size)?;
        corpus.reader.pretrained_size = tokenizer.vocabulary().pretrained_size();
        let dataset = dataset::count(&corpus, &tokenizer)?;

        let config = settings.resolve_for(Some(dataset[Split::Train].pairs.size()))?;
        let setup = Self { config, tokenizer, dataset, provenance: corpus.provenance() };
        setup.expect_pairs(Split::Train, "training")?;
        setup.expect_pairs(Split::Validation, "validation")?;
        let unknown = setup.tokenizer.vocabulary().unknown;
        let unknown_rate = setup.dataset[Split::Validation].pairs.target_share(unknown);
        if let Some(warning) = setup.unknown_warning(unknown_rate, "the validation split") {
            corpus.notify(&warning)?;
        }
        let pairs = &setup.dataset[Split::Train].pairs;
        let seconds =
            model::seconds_for_a_dense_step(&setup.config, pairs, rayon::current_num_threads());
        if let Some(seconds) = seconds.filter(|&seconds| seconds > SLOW_STEP_SECONDS) {
            corpus.notify(&format!(
                "each step visits every pair of tokens, and will take roughly {seconds:.0} s, or \
                 {:.0} minutes for all {}. The default model takes a fraction of that: leave \
                 model.kind and model.rank unset, or lower tokenizer.vocab_size",
                (seconds * setup.config.train.steps as f64 / 60.0).ceil(),
                setup.config.train.steps
            ))?;
        }
        Ok(setup)
    }

    /// ln V: the loss of a model that knows nothing.
    pub fn uniform_loss(&self) -> f64 {
        (self.tokenizer.vocabulary().size as f64).ln()
    }

    pub(crate) fn model(&self) -> Box<dyn Model> {
        model::new(&self.config, &self.dataset[Split::Train].pairs, &|id| {
            self.tokenizer.spelling(id)
        })
    }

    /// A warning, if so many of the tokens of `text` are unknown that its loss misleads.
    pub(crate) fn unknown_warning(&self, unknown_rate: f64, text: &str) -> Option<String> {
        (unknown_rate > MANY_UNKNOWN).then(|| {
            let vocabulary = self.tokenizer.vocabulary();
            let in_training = self.dataset[Split::Train].pairs.target_share(vocabulary.unknown);
            let effect = if in_training * vocabulary.size as f64 > 1.0 {
                "They all count as one easy token, which flatters the loss"
            } else {
                "Training had few or none, so they cost dearly, and the loss says little of the rest"
            };
            format!(
                "{:.1}% of the tokens of {text} are unknown. {effect}. tokenizer.kind = \"bpe\" or \
                 \"byte\" has no unknown tokens",
                100.0 * unknown_rate
            )
        })
    }

    fn expect_pairs(&self, split: Split, name: &str) -> Result<()> {
        if self.dataset[split].pairs.total() > 0 {
            return Ok(());
        }
        // The split's own files, or else those that it was dealt from.
        let has_files = |split: Split| !self.provenance.files[split as usize].is_empty();
        let role_of = |split: Split| if has_files(split) { split } else { Split::Train };
        let files =
            listed(self.provenance.files[role_of(split) as usize].iter().map(|file| &file.path));
        let kindred = Split::ALL.into_iter().filter(|&other| role_of(other) == role_of(split));
        let (bytes, documents) = kindred
            .map(|split| &self.dataset[split].text)
            .fold((0, 0), |sums, text| (sums.0 + text.bytes, sums.1 + text.documents));
        let amount =
            if documents > 0 { counted(documents, "document") } else { counted(bytes, "byte") };
        Err(Error::TooShort(match bytes {
            0 => format!("the {name} split is empty: there is no text in {files}"),
            _ => format!(
                "the {name} split has no pairs of tokens: {files} has only {amount} of text. Use \
                 more text, smaller tokens, other shares, or a separate file in data.validation_files"
            ),
        }))
    }
}
