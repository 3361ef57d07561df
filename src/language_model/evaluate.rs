//! The exact loss of a whole text, and the figures that follow from it.

use std::f64::consts::LN_2;

use serde::Serialize;

use super::interval::Residuals;
use super::trained::LanguageModel;
use crate::config::Settings;
use crate::corpus::{Corpus, Listener, Source, Split};
use crate::dataset::baseline::Baselines;
use crate::dataset::{self, CountedText, Group};
use crate::error::{Error, Result, Warning};
use crate::support::display::listed;
use crate::support::parallel;
use crate::tokenizer::Omission;

/// Losses are printed with four decimals.
const SMALLEST_SHOWN: f64 = 1e-4;

/// How well one checkpoint predicts one text.
///
/// Each interval is a 95% confidence interval. The training split has none, and nor has a text that
/// is too short.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Evaluation {
    /// The step at which the checkpoint was saved.
    pub step: u64,
    /// Whether training has come to its end.
    pub finished: bool,
    /// How many tokens were predicted.
    pub pairs: u64,
    /// The mean of -ln p(target), in nats.
    pub loss: f64,
    /// The interval of `loss`.
    pub interval: Option<[f64; 2]>,
    /// exp(loss).
    pub perplexity: f64,
    /// The bits needed to encode the text, divided by its length in UTF-8. Unlike the loss, it is
    /// comparable across tokenizers.
    pub bits_per_byte: f64,
    /// The interval of `bits_per_byte`.
    pub bits_per_byte_interval: Option<[f64; 2]>,
    /// Whether `bits_per_byte` pays for the whole text.
    pub complete: bool,
    /// If it does not, why.
    pub omission: Option<Omission>,
    /// Whether the tokens give the text back.
    pub lossless: bool,
    /// The share of the predicted tokens that are `<unk>`.
    pub unknown_rate: f64,
    /// The share of the text's long lines, by bytes, that are also in the training text, if known.
    pub overlap: Option<f64>,
    /// The losses of counted models on the same pairs.
    pub baselines: Baselines,
    /// The interval of `loss` minus Kneser-Ney's loss, paired on the same groups of text. The
    /// `kneser-ney` model has none, because only rounding sets it apart from that baseline.
    pub kneser_ney_interval: Option<[f64; 2]>,
    /// How a held-out split was chosen: the value of `data.split`, or `"ready-made"`, or
    /// `"mixed"` for a sum of runs that differ in it.
    pub split_method: Option<&'static str>,
    /// Why these figures may mislead.
    pub warnings: Vec<Warning>,
    #[serde(skip)]
    pub(crate) is_of_training_text: bool,
    #[serde(skip)]
    pub(crate) bits_residuals: Residuals,
}

impl LanguageModel {
    /// Scores one of the splits that it was trained with.
    pub fn evaluate(&self, split: Split) -> Result<Evaluation> {
        let name = format!("the {split} split");
        let figures = self.evaluate_counts(&self.setup.dataset[split], &name);
        let mut figures = figures.ok_or_else(|| match split {
            Split::Train => Error::TooShort("the training split has no pairs".into()),
            Split::Validation if self.setup.has(Split::Test) => Error::NoValidationSplit,
            Split::Test if self.setup.has(Split::Validation) => Error::NoTestSplit,
            _ => Error::NothingHeldOut,
        })?;
        if split != Split::Train {
            figures.split_method = Some(self.setup.split_method(split).0);
            let provenance = &self.setup.provenance;
            figures
                .warnings
                .extend(provenance.leaks(Split::Train, &provenance.files[split as usize]));
        }
        Ok(figures)
    }

    /// Scores all of `source`, read with the corpus's settings except those that `reading`
    /// overrides.
    pub fn evaluate_on(
        &self,
        source: Source,
        reading: &Settings,
        listener: Listener,
    ) -> Result<Evaluation> {
        let (listing, reader) = self.open(&source, reading)?;
        let corpus = Corpus::new(listing, reader, listener)?;
        let (tallied, provenance) = dataset::count(&corpus, self.tokenizer())?;
        let dataset = tallied.into_dataset()?;
        let files = &provenance.files[Split::Test as usize];
        let leaks = self.setup.provenance.leaks(Split::Train, files);
        provenance
            .warnings()
            .into_iter()
            .chain(leaks)
            .try_for_each(|warning| corpus.warn(warning))?;
        let name = listed(files.iter().map(|file| &file.path));
        let too_short = || {
            Error::TooShort(format!(
                "{name} has no pairs to score: it takes two tokens to make one"
            ))
        };
        // The figures do not name the files, so that a text gives one result wherever it is from.
        self.evaluate_counts(&dataset[Split::Test], "the text").ok_or_else(too_short)
    }

    fn evaluate_counts(&self, scored: &CountedText, name: &str) -> Option<Evaluation> {
        let pairs = Some(scored.pairs.total()).filter(|&pairs| pairs > 0)?;
        let (extra_costs, (loss, baselines)) = parallel::join(
            || self.extra_costs(),
            || {
                let loss = || self.predictor.loss(&scored.pairs);
                parallel::join(loss, || self.kneser_ney().baselines(&scored.pairs))
            },
        );
        let kneser_ney = self.kneser_ney();
        let nats = loss * pairs as f64 + extra_costs.of_all(&scored.extras);
        let bits_per_byte = nats / LN_2 / scored.text.bytes as f64;

        let sums_of = |group: &Group| {
            let own = self.predictor.summed_loss(&group.pairs);
            let counted = group.summed(|input, target| -kneser_ney.probability(input, target).ln());
            let pairs = group.summed(|_, _| 1.0);
            let bits = (own + extra_costs.of_all(&group.extras)) / LN_2;
            [(own, pairs), (own - counted, pairs), (bits, group.bytes as f64)]
        };
        let sums = parallel::map(&scored.groups, sums_of);
        let [loss_residuals, lead_residuals, bits_residuals] = [0, 1, 2]
            .map(|figure| Residuals::of_ratio(scored, sums.iter().map(|sums| sums[figure])));
        let above_zero = |interval: [f64; 2]| interval.map(|end| end.max(0.0));

        let omission = self.omission(scored.text.omission);
        let unknown_rate = scored.pairs.target_share(self.vocabulary().unknown);
        let is_training = std::ptr::eq(scored, &self.setup.dataset[Split::Train]);
        let overlap = self.setup.dataset.overlap(scored).filter(|_| !is_training);
        let mut warnings = Vec::from_iter(self.warning());
        warnings.extend(self.setup.config.only_counts().then_some(Warning::Untrained));
        if !is_training {
            warnings.extend(self.setup.warnings_about(scored, name));
        }
        if loss > baselines.uniform + SMALLEST_SHOWN {
            let uniform = baselines.uniform;
            warnings.push(Warning::WorseThanUniform { text: name.into(), loss, uniform });
        }
        Some(Evaluation {
            step: self.step(),
            finished: self.warning().is_none(),
            pairs,
            loss,
            interval: loss_residuals.interval(loss).map(above_zero),
            perplexity: loss.exp(),
            bits_per_byte,
            bits_per_byte_interval: bits_residuals.interval(bits_per_byte).map(above_zero),
            complete: omission.is_none(),
            omission,
            lossless: scored.text.lossless,
            unknown_rate,
            overlap,
            baselines,
            kneser_ney_interval: lead_residuals
                .interval(loss - baselines.kneser_ney)
                .filter(|_| self.setup.config.model.is_learned()),
            split_method: None,
            warnings,
            is_of_training_text: is_training,
            bits_residuals,
        })
    }
}
