//! The cost of what a text's pairs do not pay for: its first tokens, and what its tokens leave out.

use crate::corpus::Split;
use crate::dataset::{Extras, FIRST_TOKEN};
use crate::tokenizer::Omission;
use crate::tokenizer::spelling::{CONTEXTS, SYMBOLS, Speller, TOSS, UNKNOWN};
use crate::train::Setup;

/// Added to the count of every spelled pair. Less than one, because few of the 257 ever occur.
const SMOOTHING: f64 = 0.1;

/// The two counted models that stand beside the trained one: a unigram, and a byte bigram.
pub(super) struct ExtraCosts {
    /// In nats, for each token.
    first_tokens: Vec<f64>,
    /// In nats, for each context and symbol. A run of format 1 has none.
    spelling: Option<Vec<f64>>,
}

impl ExtraCosts {
    pub fn new(setup: &Setup) -> Self {
        let training = &setup.dataset[Split::Train];
        let first_tokens =
            crate::baseline::unigram(&training.pairs).iter().map(|p| -p.ln()).collect();
        let has_counts = training.text.omission != Some(Omission::OlderFormat);
        Self { first_tokens, spelling: has_counts.then(|| spelling_costs(setup)) }
    }

    /// Whether spelling is paid for.
    pub fn can_spell(&self) -> bool {
        self.spelling.is_some()
    }

    pub fn of(&self, context: u32, symbol: u32) -> f64 {
        match (context, &self.spelling) {
            (FIRST_TOKEN, _) => self.first_tokens[symbol as usize],
            (_, Some(costs)) => costs[context as usize * SYMBOLS + symbol as usize],
            (_, None) => 0.0,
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
    struct Counts(Vec<f64>);

    impl Speller for Counts {
        fn add(&mut self, context: u32, symbol: u32, count: u64) {
            self.0[context as usize * SYMBOLS + symbol as usize] += count as f64;
        }
    }

    let mut counts = Counts(vec![SMOOTHING; CONTEXTS * SYMBOLS]);
    let training = &setup.dataset[Split::Train];
    for (&(context, symbol), &count) in training.extras.range(..(FIRST_TOKEN, 0)) {
        counts.add(context, symbol, count);
    }
    // Training may have no unknown token at all, so each known one is an example too.
    if let Some(unknown) = setup.tokenizer.vocabulary().unknown {
        let boundary = setup.tokenizer.vocabulary().boundary;
        for id in training.pairs.inputs().filter(|&id| id != unknown && Some(id) != boundary) {
            counts.spell(UNKNOWN, &setup.tokenizer.token(id));
        }
    }

    let mut costs = counts.0;
    for row in costs.chunks_mut(SYMBOLS) {
        let total: f64 = row.iter().sum();
        row.iter_mut().for_each(|count| *count = (total / *count).ln());
    }
    costs[TOSS as usize * SYMBOLS] = std::f64::consts::LN_2;
    costs
}
