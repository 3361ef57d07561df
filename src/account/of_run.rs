//! The account of one run.

use std::collections::BTreeMap;

use serde::Serialize;

use super::advice::{Advice, advise};
use super::verdict::{FEWEST_PAIRS, Verdict, judge};
use crate::corpus::Split;
use crate::dataset::baseline::Baselines;
use crate::error::{Result, Warning};
use crate::language_model::{Evaluation, LanguageModel};
use crate::support::display::counted;
use crate::training_loop::{History, is_better};

/// How a run went. Like training, it leaves the test split alone.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Account {
    /// V.
    pub vocab_size: usize,
    /// Whether training has come to its end.
    pub finished: bool,
    /// How training went, if that can be told.
    pub verdict: Option<Verdict>,
    /// The figures behind the verdict, or why there is none.
    pub reason: String,
    /// The settings to add for the next run, by dotted key. Empty if there is nothing to mend.
    pub advice: BTreeMap<String, toml::Value>,
    /// A sentence that introduces those settings, and the settings as flags.
    #[serde(skip)]
    pub(crate) advice_as_flags: Option<(String, String)>,
    /// The step with the lowest validation loss.
    pub best_step: u64,
    /// That loss, if there is a validation split.
    pub best_validation_loss: Option<f64>,
    /// The lowest loss that any bigram can have on the training split.
    pub floor: f64,
    /// The number of pairs in each split.
    pub pairs: BTreeMap<String, u64>,
    /// This checkpoint's figures on the validation split.
    pub validation: Option<Evaluation>,
    /// The counted models' losses on that split.
    pub baselines: Option<Baselines>,
    /// The share of that split's long lines that are also in the training text, if known.
    pub overlap: Option<f64>,
    /// Why the figures may mislead.
    pub warnings: Vec<Warning>,
    /// If text was added to a run, the share of that text's tokens that are unknown.
    pub unknown_in_new_text: Option<f64>,
    /// How many files were read.
    pub files: usize,
    /// How many long documents were left out as copies.
    pub copies: u64,
    /// Whether there may be more copies, between runs that were added up.
    pub copies_is_lower_bound: bool,
    /// How many records were null or empty.
    pub skipped_records: u64,
}

impl LanguageModel {
    /// The account of the run that it is from.
    pub fn account(&self) -> Result<Account> {
        let setup = self.setup();
        let validation =
            setup.has(Split::Validation).then(|| self.evaluate(Split::Validation)).transpose()?;
        let history = History::new(self.history().iter().copied());
        let (verdict, reason) = match self.judged(history.as_ref(), validation.as_ref()) {
            Ok((verdict, reason)) => (Some(verdict), reason),
            Err(why_not) => (None, why_not),
        };

        // A run that stopped between evaluations may have a best step that its history lacks.
        let own = (self.step(), validation.as_ref().map_or(f64::NAN, |figures| figures.loss));
        let recorded = history.map(|history| history.best());
        let (best_step, best_loss) = recorded
            .filter(|best| best.step >= self.step() || !is_better(own.1, best.validation_loss))
            .map_or(own, |best| (best.step, best.validation_loss));

        let baselines = validation.as_ref().map(|figures| figures.baselines);
        let is_ahead = baselines.is_some_and(|baselines| best_loss < baselines.kneser_ney);
        let advice =
            verdict.and_then(|verdict| advise(verdict, is_ahead.then_some(best_step), setup));

        let mut warnings = match &validation {
            Some(figures) => figures.warnings.clone(),
            None => Vec::from_iter(self.warning()),
        };
        warnings.extend(setup.spaces_warning());
        let provenance = &setup.provenance;
        Ok(Account {
            vocab_size: self.vocabulary().size,
            finished: self.warning().is_none(),
            verdict,
            reason,
            advice_as_flags: advice.as_ref().map(Advice::as_flags),
            advice: advice.map(|advice| advice.settings).unwrap_or_default(),
            best_step,
            best_validation_loss: validation.is_some().then_some(best_loss),
            floor: setup.pairs(Split::Train).floor(),
            pairs: Split::ALL.map(|split| (split.to_string(), setup.pairs(split).total())).into(),
            baselines,
            overlap: validation.as_ref().and_then(|figures| figures.overlap),
            validation,
            warnings,
            unknown_in_new_text: provenance.unknown_in_new_text,
            files: provenance.files.iter().map(Vec::len).sum(),
            copies: provenance.copies,
            copies_is_lower_bound: provenance.has_uncounted_copies,
            skipped_records: provenance.skipped_records,
        })
    }

    /// The verdict and its reason, or else why there can be none.
    fn judged(
        &self,
        history: Option<&History>,
        validation: Option<&Evaluation>,
    ) -> Result<(Verdict, String), String> {
        let config = &self.setup().config;
        if config.only_counts() {
            return Err("This run only counted its text.".into());
        } else if self.warning().is_some() {
            return Err("Training did not reach its last step.".into());
        }
        let validation =
            validation.ok_or("There is no validation split, so nothing here measures new text.")?;
        if validation.pairs < FEWEST_PAIRS {
            let pairs = counted(validation.pairs, "pair");
            return Err(format!(
                "The validation split has only {pairs}, and it takes {FEWEST_PAIRS} to tell."
            ));
        }
        if !config.model.is_learned() {
            return Ok((Verdict::Sound, "This model is the Kneser-Ney baseline itself.".into()));
        }
        let history = history.ok_or("This model was saved without its record of training.")?;
        let training = self.setup().pairs(Split::Train);
        let in_training = || self.kneser_ney().baselines(training).kneser_ney;
        Ok(judge(history, validation.baselines, config.train.batch_size, in_training))
    }
}

impl Account {
    /// "Verdict: sound", or "No verdict".
    pub fn headline(&self) -> String {
        self.verdict.map_or("No verdict".into(), |verdict| format!("Verdict: {verdict}"))
    }
}
