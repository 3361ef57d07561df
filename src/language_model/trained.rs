//! A checkpoint with its tokenizer and settings, and how it opens new text to score.

use std::sync::{Arc, OnceLock};

use super::extras::ExtraCosts;
use crate::config::{KEYS, Settings, Stage};
use crate::corpus::{Listing, Reader, Source, Split, normalized};
use crate::dataset::baseline::KneserNey;
use crate::dataset::{PairCounts, shift};
use crate::error::{Error, Result, Warning};
use crate::model::Predictor;
use crate::model::weights::{PAIR_WEIGHTS, Tensors};
use crate::setup::Setup;
use crate::support::parallel;
use crate::tokenizer::{Omission, Tokenizer, Vocabulary};
use crate::training_loop::{History, Metrics};

/// Enough pairs to outweigh the cost of handing them to a thread.
const PAIRS_IN_A_TASK: usize = 4096;

/// One checkpoint, ready to score and sample. It is `Send + Sync`, and a clone shares its weights.
#[derive(Clone)]
pub struct LanguageModel {
    pub(crate) setup: Arc<Setup>,
    step: u64,
    history: Arc<[Metrics]>,
    /// Whether it is from a folder that has the last checkpoint.
    pub(crate) is_resumable: bool,
    /// The step at which the training in that folder diverged, if it did.
    pub(crate) diverged_at: Option<u64>,
    pub(crate) weights: Tensors,
    pub(crate) predictor: Arc<Predictor>,
    extra_costs: Arc<OnceLock<ExtraCosts>>,
    kneser_ney: Arc<OnceLock<KneserNey<Arc<PairCounts>>>>,
}

impl LanguageModel {
    pub(crate) fn new(
        setup: &Arc<Setup>,
        (step, weights): (u64, Tensors),
        history: &[Metrics],
    ) -> Result<Self> {
        let predictor = setup.architecture().freeze(&weights)?.into();
        Ok(Self {
            setup: setup.clone(),
            step,
            history: history.into(),
            is_resumable: false,
            diverged_at: None,
            predictor,
            weights,
            extra_costs: Arc::default(),
            kneser_ney: Arc::default(),
        })
    }

    /// The IDs of `text`, with its line ends and Unicode forms as in training, and no boundary.
    pub fn encode(&self, text: &str) -> Result<Vec<u32>> {
        self.tokenizer().encode(&normalized(text, self.setup.config.data.verbatim))
    }

    /// ln p of every token after `input`.
    pub fn log_probs(&self, input: u32) -> Result<Vec<f64>> {
        self.vocabulary().check(&[input])?;
        Ok(self.predictor.row(input))
    }

    /// ln p of each of `ids` but the first, given the one before it.
    pub fn token_log_probs(&self, ids: &[u32]) -> Result<Vec<f64>> {
        self.vocabulary().check(ids)?;
        let (inputs, targets) = shift(ids);
        let mut log_probs = vec![0.0; inputs.len()];
        let tasks = inputs.chunks(PAIRS_IN_A_TASK).zip(targets.chunks(PAIRS_IN_A_TASK));
        let tasks = tasks.zip(log_probs.chunks_mut(PAIRS_IN_A_TASK));
        parallel::for_each(tasks, |((inputs, targets), results)| {
            self.predictor.write_log_probabilities(inputs, targets, results)
        });
        Ok(log_probs)
    }

    /// Its tokenizer, to encode and decode with.
    pub fn tokenizer(&self) -> &Tokenizer {
        &self.setup.tokenizer
    }

    /// V, and the special tokens.
    pub fn vocabulary(&self) -> Vocabulary {
        self.setup.tokenizer.vocabulary()
    }

    /// Its settings and pair counts.
    pub fn setup(&self) -> &Setup {
        &self.setup
    }

    /// The step that its weights are from.
    pub fn step(&self) -> u64 {
        self.step
    }

    /// Every evaluation of its run. It is empty if the model was shipped without them.
    pub fn history(&self) -> &[Metrics] {
        &self.history
    }

    /// Roughly how many bytes its weights and its counts take. Its tokenizer is left out.
    pub fn size_in_memory(&self) -> usize {
        let weights: usize = self.weights.values().map(|tensor| tensor.elem_count()).sum();
        let counts = Split::ALL.map(|split| self.setup.dataset[split].size_in_memory());
        let shared = self.weights.get(PAIR_WEIGHTS).map_or(0, |tensor| tensor.elem_count());
        // The predictor has its own form of the other weights.
        size_of::<f32>() * (2 * weights - shared) + counts.iter().sum::<usize>()
    }

    /// A warning to show with this model's figures, if its training is unfinished.
    pub fn warning(&self) -> Option<Warning> {
        let config = &self.setup.config.train;
        if let Some(step) = self.diverged_at {
            return Some(Warning::Diverged { step });
        }
        let history = History::new(self.history.iter().copied())?;
        let unfinished =
            Warning::Unfinished { steps: config.steps, is_resumable: self.is_resumable };
        history.ending(config).is_none().then_some(unfinished)
    }

    pub(crate) fn extra_costs(&self) -> &ExtraCosts {
        self.extra_costs.get_or_init(|| ExtraCosts::new(&self.setup))
    }

    /// The baseline for its training pairs, which is estimated on first use.
    pub(crate) fn kneser_ney(&self) -> &KneserNey<Arc<PairCounts>> {
        // Not `get_or_init`: while it waits for rayon, this thread may take a task that needs it.
        self.kneser_ney.get().unwrap_or_else(|| {
            let new = KneserNey::new(self.setup.pairs(Split::Train).clone());
            self.kneser_ney.get_or_init(|| new)
        })
    }

    /// Why bits per byte does not pay for a whole text, given what its tokens are `lacking`.
    pub(super) fn omission(&self, lacking: Option<Omission>) -> Option<Omission> {
        let needs_spelling = self.vocabulary().unknown.is_some();
        let cannot_spell = needs_spelling && !self.setup.has_spelling_counts();
        lacking.or(cannot_spell.then_some(Omission::NotCounted))
    }

    pub(crate) fn validation_loss(&self) -> f64 {
        self.predictor.loss(self.setup.pairs(Split::Validation))
    }

    /// Lists the files of `source`, with a reader that has the corpus's settings, except those that
    /// `reading` overrides.
    pub(crate) fn open(&self, source: &Source, reading: &Settings) -> Result<(Listing, Reader)> {
        if let Some(key) = reading.keys().find(|key| key.stage != Stage::Reading) {
            let allowed = KEYS.iter().filter(|key| key.stage == Stage::Reading);
            let allowed = Vec::from_iter(allowed.map(|key| key.name)).join(", ");
            let problem = format!("cannot be set for a trained run; these can: {allowed}");
            return Err(Error::setting(key.name, problem));
        }
        reading.resolve()?;
        let config = self.setup.settings_for(source, reading).with_defaults(None);
        let reader = Reader { data: config.data.clone(), ..self.setup.reader() };
        let listing = Listing::held_out(source)?;
        reading.check_effect(&config, &listing.kinds(&config.data))?;
        Ok((listing, reader))
    }
}
