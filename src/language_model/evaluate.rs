//! The exact loss of a whole text, and the figures that follow from it.

use std::collections::HashSet;
use std::f64::consts::LN_2;
use std::path::PathBuf;

use rayon::prelude::*;
use serde::Serialize;

use super::LanguageModel;
use super::interval::Spread;
use crate::baseline::Baselines;
use crate::config::{STANDARD_INPUT, Settings};
use crate::corpus::{Corpus, Listener, Reader, Source, Split, has_extension_of};
use crate::dataset::{self, CountedText, Group};
use crate::display::{counted, listed};
use crate::error::{Error, Result};
use crate::tokenizer::Omission;

/// The settings that say how to read a file, and nothing of what a run is.
const READING_KEYS: [&str; 5] =
    ["data.format", "data.encoding", "data.field", "data.document", "data.verbatim"];

/// How well one checkpoint predicts one text.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Evaluation {
    /// The step at which the checkpoint was saved.
    pub step: u64,
    /// How many tokens were predicted.
    pub pairs: u64,
    /// The mean of -ln p(target), in nats.
    pub loss: f64,
    /// The 95% interval of `loss`, unless the text is too short for one or is the training split.
    pub interval: Option<[f64; 2]>,
    /// exp(loss).
    pub perplexity: f64,
    /// The size of a code for the text, over its length in UTF-8. It compares across tokenizers.
    pub bits_per_byte: f64,
    /// Whether that code holds the whole text.
    pub complete: bool,
    /// If it does not, why.
    pub omission: Option<Omission>,
    /// Whether the tokens give the text back.
    pub lossless: bool,
    /// The share of the predicted tokens that are `<unk>`.
    pub unknown_rate: f64,
    /// The losses of counted models on the same pairs.
    pub baselines: Baselines,
    #[serde(skip)]
    pub(crate) bits_spread: Spread,
}

impl LanguageModel {
    /// Scores one of the splits that it was trained with.
    pub fn evaluate(&self, split: Split) -> Result<Evaluation> {
        self.evaluate_counts(&self.setup.dataset[split]).ok_or(Error::NoTestSplit)
    }

    /// Scores all of `source`. It is read as the corpus was, but for what `reading` sets.
    pub fn evaluate_on(
        &self,
        source: Source,
        reading: &Settings,
        listener: Listener,
    ) -> Result<Evaluation> {
        let reader = self.reader(reading, source.paths())?;
        let mut corpus = Corpus::held_out(source, &reader.data, listener)?;
        reader.refuse_unused_settings(corpus.files(), |key| reading.value(key).is_some())?;
        corpus.reader = reader;
        corpus.limit_words(self.vocabulary().kind);
        corpus.plain_is_document = self.vocabulary().boundary.is_some();
        let dataset = dataset::count(&corpus, self.tokenizer())?;
        let provenance = corpus.provenance();
        if let replaced @ 1.. = provenance.replaced_surrogates {
            corpus
                .notify(&format!("replaced {} with U+FFFD", counted(replaced, "lone surrogate")))?;
        }
        let trained_on = HashSet::<&String>::from_iter(
            self.setup.provenance.files[0].iter().map(|file| &file.fingerprint),
        );
        for file in
            provenance.files.iter().flatten().filter(|file| trained_on.contains(&file.fingerprint))
        {
            corpus.notify(&format!(
                "the model was trained on {}, so this is no held-out figure, and flatters it",
                file.path.display()
            ))?;
        }
        if let skipped @ 1.. = provenance.skipped_records {
            corpus.notify(&format!("skipped {}", counted(skipped, "null or empty record")))?;
        }
        self.evaluate_counts(&dataset[Split::Test]).ok_or_else(|| {
            let files = listed(provenance.files.iter().flatten().map(|file| &file.path));
            Error::TooShort(format!(
                "{files} has no pairs to score: it takes two tokens to make one"
            ))
        })
    }

    /// How to read `paths`: as the corpus was read, but for what `reading` sets.
    pub(crate) fn reader(&self, reading: &Settings, paths: &[PathBuf]) -> Result<Reader> {
        if let Some(key) = reading.keys().find(|key| !READING_KEYS.contains(key)) {
            let problem =
                format!("cannot be set for a trained run; these can: {}", READING_KEYS.join(", "));
            return Err(Error::setting(key, problem));
        }
        let mut settings = Settings::from(&self.setup.config);
        // The corpus's format says nothing of a file with another extension, or its encoding of a pipe.
        let corpus = || self.setup.provenance.files.iter().flatten();
        if !paths.iter().all(|path| path.is_dir() || has_extension_of(path, corpus())) {
            settings.data.format = None;
        }
        if paths.iter().any(|path| path == STANDARD_INPUT) {
            settings.data.encoding = None;
        }
        settings.take_from(reading, |key| reading.value(key).is_some());
        Ok(Reader {
            pretrained_size: self.vocabulary().pretrained_size(),
            ..Reader::new(&settings.resolve()?.data)
        })
    }

    /// A group's nats and pairs, and its bits and bytes.
    fn ratios(&self, group: &Group) -> ((f64, f64), (f64, f64)) {
        let (mut nats, mut pairs) = (0.0, 0.0);
        for &[input, target, count] in &group.pairs {
            nats -= f64::from(count) * self.predictor.log_probability(input, target);
            pairs += f64::from(count);
        }
        let bits = (nats + self.extra_costs().of_all(&group.extras)) / LN_2;
        let weighted = |above: f64, below: f64| (group.weight * above, group.weight * below);
        (weighted(nats, pairs), weighted(bits, group.bytes as f64))
    }

    fn evaluate_counts(&self, scored: &CountedText) -> Option<Evaluation> {
        let pairs = Some(scored.pairs.total()).filter(|&pairs| pairs > 0)?;
        let loss = self.predictor.loss(&scored.pairs);
        let nats = loss * pairs as f64 + self.extra_costs().of_all(&scored.extras);
        let (losses, bits): (Vec<_>, Vec<_>) =
            scored.groups.par_iter().map(|group| self.ratios(group)).unzip();
        let interval = Spread::of_ratio(&losses, scored.grouped_share).interval(loss);
        let omission = self.omission(scored.text.omission);
        Some(Evaluation {
            step: self.step,
            pairs,
            loss,
            perplexity: loss.exp(),
            interval: interval.map(|[low, high]| [low.max(0.0), high]),
            bits_per_byte: nats / LN_2 / scored.text.bytes as f64,
            complete: omission.is_none(),
            omission,
            bits_spread: Spread::of_ratio(&bits, scored.grouped_share),
            lossless: scored.text.lossless,
            unknown_rate: scored.pairs.target_share(self.vocabulary().unknown),
            baselines: Baselines::new(self.predictor.training_pairs(), &scored.pairs),
        })
    }
}
