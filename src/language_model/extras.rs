//! The cost of what a text's pairs do not pay for: its first tokens, and what its tokens leave out.

use std::f64::consts::LN_2;
use std::sync::{Arc, OnceLock};

use crate::corpus::Split;
use crate::dataset::baseline::Unigram;
use crate::dataset::{Extras, FIRST_TOKEN};
use crate::setup::Setup;
use crate::tokenizer::spelling::{
    CONTEXTS, DROPPED_BYTE, FIXED, LEADING_SPACE, SYMBOLS, Speller, SpellingCounts, UNKNOWN,
};

/// Added to the count of every spelled pair. It is below one, because few of the 257 symbols occur.
const SMOOTHING: f64 = 0.1;

/// Two counted models: a unigram for first tokens, and a byte bigram for what is spelled.
pub(crate) struct ExtraCosts {
    setup: Arc<Setup>,
    /// The probability of each token as the first.
    first_tokens: OnceLock<Unigram>,
    /// The cost in nats of each spelled (context, symbol) pair.
    spelling: Vec<f64>,
}

impl ExtraCosts {
    pub fn new(setup: &Arc<Setup>) -> Self {
        // A run without spelling counts charges nothing, and marks its figures as not complete.
        let spelling = if setup.has_spelling_counts() {
            spelling_costs(setup)
        } else {
            vec![0.0; CONTEXTS * SYMBOLS]
        };
        Self { setup: setup.clone(), first_tokens: OnceLock::new(), spelling }
    }

    /// The cost in nats of `symbol` after `context`.
    pub fn of(&self, context: u32, symbol: u32) -> f64 {
        match context {
            FIRST_TOKEN => {
                let new = || Unigram::new(self.setup.pairs(Split::Train));
                -self.first_tokens.get_or_init(new).probability(symbol).ln()
            }
            _ => self.spelling[context as usize * SYMBOLS + symbol as usize],
        }
    }

    pub fn of_all(&self, extras: &Extras) -> f64 {
        extras
            .iter()
            .map(|(&(context, symbol), &count)| count as f64 * self.of(context, symbol))
            .sum()
    }
}

fn spelling_costs(setup: &Setup) -> Vec<f64> {
    let training = &setup.dataset[Split::Train];
    let vocabulary = setup.tokenizer.vocabulary();
    // The training text may have no unknown token, so the known tokens serve as examples too.
    let mut examples = SpellingCounts::default();
    if let Some(unknown) = vocabulary.unknown {
        for id in
            training.pairs.inputs().filter(|&id| id != unknown && Some(id) != vocabulary.boundary)
        {
            examples.spell(UNKNOWN, &setup.tokenizer.token_bytes(id));
        }
    }
    let mut counts = vec![SMOOTHING; CONTEXTS * SYMBOLS];
    let spelled = training.extras.range(..(FIRST_TOKEN, 0)).map(|(&key, &count)| (key, count));
    for ((context, symbol), count) in spelled.chain(examples.entries()) {
        counts[context as usize * SYMBOLS + symbol as usize] += count as f64;
    }

    let mut costs = Vec::new();
    for row in counts.chunks(SYMBOLS) {
        let total: f64 = row.iter().sum();
        costs.extend(row.iter().map(|count| (total / count).ln()));
    }
    let fixed = &mut costs[FIXED as usize * SYMBOLS..];
    fixed[LEADING_SPACE as usize] = LN_2;
    fixed[DROPPED_BYTE as usize] = 8.0 * LN_2;
    costs
}

/// Adds up the cost of what one text spells, and may keep the text behind each `<unk>`.
pub(super) struct Spelled<'a> {
    pub costs: &'a ExtraCosts,
    pub nats: f64,
    /// `None` if only the cost is wanted.
    pub unknown_texts: Option<Vec<String>>,
}

impl<'a> Spelled<'a> {
    pub fn new(costs: &'a ExtraCosts, keeps_texts: bool) -> Self {
        Self { costs, nats: 0.0, unknown_texts: keeps_texts.then(Vec::new) }
    }
}

impl Speller for Spelled<'_> {
    fn add(&mut self, context: u32, symbol: u32, count: u64) {
        self.nats += count as f64 * self.costs.of(context, symbol);
    }

    fn spell_unknown(&mut self, text: &str) {
        if let Some(texts) = &mut self.unknown_texts {
            texts.push(text.into());
        }
        self.spell(UNKNOWN, text.as_bytes());
    }
}
