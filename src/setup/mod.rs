//! All that is settled before the first step: the settings, the tokenizer and the pair counts.

mod checks;

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use crate::config::{Config, Key, STANDARD_INPUT, Settings, SplitMethod};
use crate::corpus::{Corpus, Listener, Provenance, Reader, Reading, Source, Split};
use crate::dataset::{self, CountedText, Dataset, PairCounts};
use crate::error::{Result, Warning};
use crate::model::{self, Architecture, BuiltInModel, RowMap};
use crate::tokenizer::{self, Omission, Tokenizer};
use crate::training_loop::TrainingLoop;

pub(crate) use checks::LARGE_OVERLAP;

/// A default number of steps that takes longer than this would surprise, so it gets a warning.
const SLOW_SECONDS: f64 = 120.0;

/// Counting this many distinct pairs takes about 100 MB.
#[cfg(feature = "cli")]
const MANY_PAIRS: usize = 1 << 22;

/// A corpus, counted.
pub(crate) struct Counts {
    pub tokenizer: Arc<Tokenizer>,
    pub dataset: Dataset,
    pub provenance: Provenance,
}

impl Counts {
    /// Counts the pairs of `corpus`, and reports any warnings about its files.
    pub fn new(config: &Config, corpus: &Corpus, mut tokenizer: Arc<Tokenizer>) -> Result<Self> {
        // The vocabulary alone may make the model too large, so check before the long pass.
        model::check_size(config, tokenizer.vocabulary().size, 0)?;
        let (tallied, provenance) = dataset::count(corpus, &tokenizer)?;
        Arc::get_mut(&mut tokenizer).map(Tokenizer::shrink);
        let dataset = tallied.into_dataset()?;

        let [_, validation, test] = &provenance.files;
        let warnings = [
            provenance.warnings(),
            provenance.leaks(Split::Train, validation),
            provenance.leaks(Split::Train, test),
            provenance.leaks(Split::Validation, test),
        ];
        warnings.concat().into_iter().try_for_each(|warning| corpus.warn(warning))?;
        Ok(Self { tokenizer, dataset, provenance })
    }
}

/// What a model is trained on, and how. [`prepare`](crate::prepare) makes one.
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
    /// The names of the settings that were chosen, and not left to a tuned default.
    pub(crate) chosen: BTreeSet<String>,
    /// The share of the training targets that are unknown, computed on first use.
    pub(crate) unknown_in_training: OnceLock<f64>,
}

impl Setup {
    /// Joins parts that are already decided, and checks nothing.
    pub(crate) fn from_parts(
        config: Config,
        counts: Counts,
        rows: RowMap,
        chosen: BTreeSet<String>,
    ) -> Self {
        let Counts { tokenizer, dataset, provenance } = counts;
        let rows = rows.into();
        let unknown_in_training = OnceLock::new();
        Self { config, tokenizer, dataset, provenance, rows, chosen, unknown_in_training }
    }

    /// Chooses the defaults that suit the `counts`, and reports why a loss on them may mislead.
    pub(crate) fn new(settings: &Settings, counts: Counts, listener: Listener) -> Result<Self> {
        let Counts { tokenizer, dataset, .. } = &counts;
        let pairs = &dataset[Split::Train].pairs;
        // Counting has freed many short lists, and a large model's long arrays cannot reuse them.
        #[cfg(feature = "cli")]
        if pairs.distinct() > MANY_PAIRS {
            mimalloc::collect(true);
        }
        let config = settings.resolve_for(Some(pairs.size()))?;
        let rows = match config.model.classes {
            1.. if pairs.total() > 0 => RowMap::pooled(pairs, &|id| tokenizer.token_string(id)),
            _ => RowMap::single(pairs.vocab_size()),
        };
        let step_seconds = model::seconds_for_a_step(&config, pairs.vocab_size(), pairs.distinct());
        let seconds = config.train.steps as f64 * step_seconds;
        let chosen = settings.keys().map(|key| key.name.into()).collect();
        let setup = Self::from_parts(config, counts, rows, chosen);
        if !setup.config.only_counts() {
            setup.check_trainable()?;
        }

        let validation = &setup.dataset[Split::Validation];
        let mut warnings = setup.warnings_about(validation, "the validation split");
        warnings.extend(setup.spaces_warning());
        if let Some(share) = setup.provenance.unknown_in_new_text {
            warnings.extend(setup.unknown_warning(share, "the new text"));
        }
        if seconds > SLOW_SECONDS && settings.train.steps.is_none() {
            warnings.push(Warning::SlowTraining { minutes: (seconds / 60.0) as u64 });
        }
        warnings.iter().try_for_each(|warning| listener(Reading::Notice(warning)))?;
        Ok(setup)
    }

    /// Its counts, without the held-out splits that are to be `replaced`.
    pub(crate) fn into_counts(mut self, replaced: &[Split]) -> Counts {
        for &split in replaced {
            self.dataset.0[split as usize] = CountedText::empty(self.tokenizer.vocabulary().size);
            self.provenance.files[split as usize].clear();
        }
        Counts { tokenizer: self.tokenizer, dataset: self.dataset, provenance: self.provenance }
    }

    /// ln V: the loss of a model that knows nothing.
    pub fn uniform_loss(&self) -> f64 {
        (self.tokenizer.vocabulary().size as f64).ln()
    }

    /// The pair counts of one split.
    pub fn pairs(&self, split: Split) -> &Arc<PairCounts> {
        &self.dataset[split].pairs
    }

    /// Whether `split` has any pairs.
    pub(crate) fn has(&self, split: Split) -> bool {
        self.pairs(split).total() > 0
    }

    /// How the held-out `split` was chosen: a word for it, and what that word means.
    pub(crate) fn split_method(&self, split: Split) -> (&'static str, &'static str) {
        match self.config.data.split {
            _ if self.provenance.is_ready_made(split) => ("ready-made", "files of its own"),
            _ if self.provenance.has_mixed_splits => {
                ("mixed", "its parts had different data.split")
            }
            SplitMethod::Shuffled => ("shuffled", "pieces from all over the corpus"),
            SplitMethod::Contiguous => ("contiguous", "text from after the training text"),
            SplitMethod::Grouped => ("grouped", "whole documents, chosen by a hash"),
        }
    }

    /// The settings that train it again: those of its config, without the tuned defaults.
    pub(crate) fn asked(&self) -> Settings {
        let is_chosen = |key: &Key| self.chosen.contains(key.name) && key.applies_to(&self.config);
        self.config.settings().only(is_chosen).or(&Settings::fixed_defaults())
    }

    /// Whether it has counts of the bytes that its training tokens leave out. Spelling those bytes
    /// in other text needs them.
    pub(crate) fn has_spelling_counts(&self) -> bool {
        self.dataset[Split::Train].text.omission != Some(Omission::NotCounted)
    }

    /// How its corpus was read.
    pub(crate) fn reader(&self) -> Reader {
        tokenizer::reader(&self.config, Some(&self.tokenizer), false)
    }

    /// The settings for reading more text from `source`: those that are `asked` for, and otherwise
    /// those inherited from this corpus.
    pub(crate) fn settings_for(&self, source: &Source, asked: &Settings) -> Settings {
        let mut inherited = self.config.settings().only(|key| key.stage.is_inherited());
        let data = &mut inherited.data;
        let is_like_corpus = |path: &PathBuf| {
            path.is_dir() || Reader::has_extension_of(path, self.provenance.files.iter().flatten())
        };
        // The corpus's format says nothing about a file with another extension.
        let held_out = asked.data.paths().into_iter().skip(1).flatten().flatten();
        if !source.paths().iter().chain(held_out).all(is_like_corpus) {
            data.format = None;
        }
        // Nor does its encoding say anything about a pipe.
        if source.paths().iter().any(|path| path == STANDARD_INPUT) {
            data.encoding = None;
        }
        // These are two ways to separate documents, so asking for either replaces both.
        if asked.data.document.is_some() || asked.data.separator.is_some() {
            data.document = None;
            data.separator = None;
        }
        asked.or(&inherited)
    }

    pub(crate) fn architecture(&self) -> Box<dyn Architecture> {
        model::architecture(&self.config, self.pairs(Split::Train), &self.rows)
    }

    /// The loop for its model, at step 0 and not yet evaluated.
    pub(crate) fn training_loop(&self) -> Result<TrainingLoop<BuiltInModel>> {
        let splits = [self.pairs(Split::Train), self.pairs(Split::Validation)];
        TrainingLoop::built_in(self.architecture(), splits, &self.config.train)
    }
}
