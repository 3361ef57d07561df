//! All that is settled before the first step: the settings, the tokenizer and the pair counts.

use std::sync::Arc;

use crate::config::{Config, Settings};
use crate::corpus::{Corpus, Listener, Listing, Provenance, Reader, Reading, Source, Split};
use crate::dataset::{self, Dataset, PairCounts};
use crate::error::{Error, Result, Warning};
use crate::model::{self, Model, RowMap};
use crate::support::display::{counted, listed};
use crate::tokenizer::Tokenizer;

/// Past this share of unknown tokens, a loss says more about `<unk>` than about the text.
const MANY_UNKNOWN: f64 = 0.05;

/// Training that takes longer than this is worth a word before it starts.
const SLOW_SECONDS: f64 = 120.0;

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
    pub(crate) rows: Arc<RowMap>,
}

impl Setup {
    /// Splits `source`, fits a tokenizer and counts pairs. An error from `listener` stops it.
    pub fn new(settings: &Settings, source: Source, listener: Listener) -> Result<Self> {
        // What can be refused quickly comes before the corpus, which may take minutes.
        let mut settings = settings.clone();
        settings.set_files(source.paths())?;
        let config = settings.resolve()?;
        model::device(config.train.device)?;
        for warning in settings.without_effect(&config) {
            listener(Reading::Notice(&warning))?;
        }

        let listing = Listing::for_training(&source, &config.data)?;
        let mut reader =
            Reader::for_training(&config.data, config.tokenizer.kind, &listing.files[0]);
        reader.refuse_unused_settings(&listing.files, &settings.data)?;
        let pretrained = Tokenizer::pretrained(&config.tokenizer, reader.has_boundary, listener)?;
        reader.id_limit =
            pretrained.as_ref().and_then(|tokenizer| tokenizer.vocabulary().id_limit());
        let corpus = Corpus::new(listing, reader, listener)?;
        let mut tokenizer =
            pretrained.map_or_else(|| Tokenizer::fit(&config.tokenizer, &corpus), Ok)?;
        model::check_size(&config, tokenizer.vocabulary().size, 0)?;
        let (dataset, provenance) = dataset::count(&corpus, &tokenizer)?;
        tokenizer.shrink();
        provenance.warnings().into_iter().try_for_each(|warning| corpus.warn(warning))?;
        for (role, later) in [(Split::Train, 1), (Split::Validation, 2)] {
            provenance
                .leaks(role, &provenance.files[later..].concat())
                .into_iter()
                .try_for_each(|leak| corpus.warn(leak))?;
        }
        Self::of_counts(&settings, tokenizer.into(), dataset, provenance, listener)
    }

    fn of_counts(
        settings: &Settings,
        tokenizer: Arc<Tokenizer>,
        dataset: Dataset,
        provenance: Provenance,
        listener: Listener,
    ) -> Result<Self> {
        expect_pairs(&dataset, &provenance, Split::Train, "training")?;
        expect_pairs(&dataset, &provenance, Split::Validation, "validation")?;
        let pairs = &dataset[Split::Train].pairs;
        let config = settings.resolve_for(Some(pairs.size()))?;
        model::check_size(&config, pairs.vocab_size(), pairs.distinct())?;
        let rows = match config.model.classes {
            0 => RowMap::single(pairs.vocab_size()),
            _ => RowMap::pooled(pairs, &|id| tokenizer.spelling(id)),
        };
        let seconds = config.train.steps as f64
            * model::seconds_for_a_step(&config, pairs.vocab_size(), pairs.distinct());
        let is_slow = seconds > SLOW_SECONDS && settings.train.steps.is_none();
        let setup = Self { config, tokenizer, dataset, provenance, rows: rows.into() };

        let unknown_share = setup.dataset[Split::Validation]
            .pairs
            .target_share(setup.tokenizer.vocabulary().unknown);
        let warnings = [
            setup.unknown_warning(unknown_share, "the validation split"),
            is_slow.then(|| Warning::SlowTraining { minutes: (seconds / 60.0) as u64 }),
        ];
        warnings.iter().flatten().try_for_each(|warning| listener(Reading::Notice(warning)))?;
        Ok(setup)
    }

    /// ln V: the loss of a model that knows nothing.
    pub fn uniform_loss(&self) -> f64 {
        (self.tokenizer.vocabulary().size as f64).ln()
    }

    pub(crate) fn pairs(&self, split: Split) -> &Arc<PairCounts> {
        &self.dataset[split].pairs
    }

    /// How its corpus was read.
    pub(crate) fn reader(&self) -> Reader {
        let vocabulary = self.tokenizer.vocabulary();
        let reader = Reader::for_training(&self.config.data, vocabulary.kind, &[]);
        Reader {
            id_limit: vocabulary.id_limit(),
            has_boundary: vocabulary.boundary.is_some(),
            ..reader
        }
    }

    pub(crate) fn model(&self) -> Box<dyn Model> {
        model::new(&self.config, self.pairs(Split::Train), &self.rows)
    }

    /// A warning, if such a `share` of the tokens of `text` is unknown that its loss misleads.
    pub(crate) fn unknown_warning(&self, share: f64, text: &str) -> Option<Warning> {
        (share > MANY_UNKNOWN).then(|| {
            let vocabulary = self.tokenizer.vocabulary();
            let in_training = self.pairs(Split::Train).target_share(vocabulary.unknown);
            let effect = if in_training * vocabulary.size as f64 > 1.0 {
                "They all count as one easy token, which flatters the loss"
            } else {
                "Training had few or none, so they cost dearly, and the loss says little of the rest"
            };
            Warning::ManyUnknown { share, text: text.into(), effect }
        })
    }
}

fn expect_pairs(
    dataset: &Dataset,
    provenance: &Provenance,
    split: Split,
    name: &str,
) -> Result<()> {
    if dataset[split].pairs.total() > 0 {
        return Ok(());
    }
    // A split without files of its own was dealt from the training files.
    let role_of = |split: Split| {
        if provenance.files[split as usize].is_empty() { Split::Train } else { split }
    };
    let files = listed(provenance.files[role_of(split) as usize].iter().map(|file| &file.path));
    let texts = Split::ALL
        .into_iter()
        .filter(|&other| role_of(other) == role_of(split))
        .map(|split| &dataset[split].text);
    let bytes = texts.clone().map(|text| text.bytes).sum();
    let amount = match texts.map(|text| text.documents).sum() {
        _ if bytes == 0 => {
            return Err(Error::TooShort(format!(
                "the {name} split is empty: there is no text in {files}"
            )));
        }
        0 => counted(bytes, "byte"),
        documents => counted(documents, "document"),
    };
    Err(Error::TooShort(format!(
        "the {name} split has no pairs of tokens: {files} has only {amount} of text. Use more text, \
         smaller tokens, other shares, or a separate file in data.validation_files"
    )))
}
