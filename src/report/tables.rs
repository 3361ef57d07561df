//! What the model believes, and where it pays: the rows behind the report's tables.

use std::cmp::Reverse;

use serde::Serialize;

use crate::dataset::PairCounts;
use crate::model::Predictor;
use crate::tokenizer::Tokenizer;

/// A vocabulary of up to this many seen tokens is mapped whole. A larger one shows its commonest.
const LARGEST_WHOLE_MAP: usize = 72;
const COMMONEST_IN_MAP: usize = 40;
const ROWS: usize = 20;
const SUCCESSORS: usize = 5;
const IN_A_CLASS: usize = 6;

#[derive(Serialize)]
pub(super) struct HeatMap {
    is_whole: bool,
    labels: Vec<String>,
    rows: Vec<Vec<f64>>,
}

pub(super) fn heat_map(predictor: &Predictor, tokenizer: &Tokenizer) -> HeatMap {
    let mut tokens = commonest(predictor.training_pairs());
    let is_whole = tokens.len() <= LARGEST_WHOLE_MAP;
    if is_whole {
        tokens.sort_unstable();
    } else {
        tokens.truncate(COMMONEST_IN_MAP);
    }
    let probabilities = |&input: &u32| {
        tokens.iter().map(|&target| predictor.log_probability(input, target).exp()).collect()
    };
    HeatMap {
        is_whole,
        labels: tokens.iter().map(|&id| tokenizer.label(id)).collect(),
        rows: tokens.iter().map(probabilities).collect(),
    }
}

/// The commonest tokens, each with its likeliest successors and their probabilities.
pub(super) fn successors(
    predictor: &Predictor,
    tokenizer: &Tokenizer,
) -> Vec<(String, Vec<(String, f64)>)> {
    let likeliest = |input: u32| {
        let mut row: Vec<(u32, f64)> = (0..).zip(predictor.row(input)).collect();
        row.sort_by(|a, b| b.1.total_cmp(&a.1));
        row.into_iter()
            .take(SUCCESSORS)
            .map(|(target, log_probability)| (tokenizer.label(target), log_probability.exp()))
            .collect()
    };
    commonest(predictor.training_pairs())
        .into_iter()
        .take(ROWS)
        .map(|input| (tokenizer.label(input), likeliest(input)))
        .collect()
}

#[derive(Serialize)]
pub(super) struct Class {
    /// Of the training pairs' backgrounds.
    share: f64,
    inputs: Vec<String>,
    targets: Vec<String>,
}

/// What each class has learned, from the most used down. A model without classes has no rows.
pub(super) fn classes(predictor: &Predictor, tokenizer: &Tokenizer) -> Vec<Class> {
    let Some(mixture) = predictor.mixture() else { return Vec::new() };
    let (pairs, totals) = (predictor.training_pairs(), predictor.training_pairs().input_totals());
    let memberships = Vec::from_iter(
        pairs.inputs().map(|input| (input, Vec::from_iter(mixture.class_parts(input as usize)))),
    );
    let leading = |mut scored: Vec<(u32, f64)>| {
        scored.sort_by(|a, b| b.1.total_cmp(&a.1));
        scored.into_iter().take(IN_A_CLASS).map(|(id, _)| tokenizer.label(id)).collect()
    };
    let describe = |class: usize| {
        let uses = memberships.iter().map(|(input, shares)| {
            (*input, totals[*input as usize] as f64 * shares[class], shares[class])
        });
        Class {
            share: uses.clone().map(|(_, count, _)| count).sum::<f64>() / pairs.total() as f64,
            // Weighted by the share once more, or the commonest tokens would lead every class.
            inputs: leading(uses.map(|(input, count, share)| (input, count * share)).collect()),
            targets: leading(
                (0..)
                    .zip((0..pairs.vocab_size()).map(|token| mixture.probability_in(class, token)))
                    .collect(),
            ),
        }
    };
    let count = mixture.classes;
    let mut classes = Vec::from_iter((0..count).filter(|_| count > 1).map(describe));
    classes.sort_by(|a, b| b.share.total_cmp(&a.share));
    classes
}

#[derive(Serialize)]
pub(super) struct Cost {
    input: String,
    target: String,
    count: u64,
    probability: f64,
    loss: f64,
    /// Of the split's summed loss.
    share: f64,
}

/// The pairs whose count times loss is highest.
pub(super) fn costliest(
    predictor: &Predictor,
    tokenizer: &Tokenizer,
    pairs: &PairCounts,
) -> Vec<Cost> {
    let with_cost = |pair @ (input, target, count)| {
        (-predictor.log_probability(input, target) * count as f64, pair)
    };
    let mut costs: Vec<_> = pairs.iter().map(with_cost).collect();
    let total = costs.iter().map(|(cost, _)| cost).sum::<f64>().max(f64::MIN_POSITIVE);
    costs.sort_by(|a, b| b.0.total_cmp(&a.0));
    let describe = |(cost, (input, target, count)): (f64, (u32, u32, u64))| {
        let loss = cost / count as f64;
        Cost {
            input: tokenizer.label(input),
            target: tokenizer.label(target),
            count,
            probability: (-loss).exp(),
            loss,
            share: cost / total,
        }
    };
    costs.into_iter().take(ROWS).map(describe).collect()
}

/// The tokens that training saw as inputs, commonest first.
fn commonest(pairs: &PairCounts) -> Vec<u32> {
    let totals = pairs.input_totals();
    let mut tokens: Vec<u32> =
        (0..totals.len() as u32).filter(|&id| totals[id as usize] > 0).collect();
    tokens.sort_by_key(|&id| Reverse(totals[id as usize]));
    tokens
}
