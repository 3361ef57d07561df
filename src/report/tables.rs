//! The rows of the report's tables: what the model predicts, and where it loses most.

use minijinja::{Value, context};

use super::tokens::Mentions;
use crate::corpus::Split;

const ROWS: usize = 12;
const SUCCESSORS: usize = 5;
const IN_A_CLASS: usize = 6;
/// Only this many of the commonest tokens are used to describe the classes, to bound the work.
const DESCRIBING: usize = 5000;

/// The `most` of `items` with the highest scores, highest first.
fn highest<T>(items: impl Iterator<Item = T>, most: usize, score: impl Fn(&T) -> f64) -> Vec<T> {
    let mut scored = Vec::from_iter(items.map(|item| (score(&item), item)));
    scored.sort_by(|a, b| b.0.total_cmp(&a.0));
    scored.into_iter().take(most).map(|(_, item)| item).collect()
}

/// The `commonest` tokens, each with its likeliest successors and their probabilities.
pub(super) fn successors(mentions: &Mentions, commonest: &[u32]) -> Vec<Value> {
    let model = mentions.model;
    let target = |(id, log_probability): (u32, f64)| {
        context! { token => mentions.token(id), probability => log_probability.exp() }
    };
    let row = |&input: &u32| {
        let likeliest = model.predictor.likeliest(input, SUCCESSORS, |_| true);
        let targets = Vec::from_iter(likeliest.into_iter().map(target));
        context! { token => mentions.token(input), targets }
    };
    commonest.iter().take(ROWS).map(row).collect()
}

/// What each class has learned, from the most used down. A model without classes has no rows.
pub(super) fn classes(mentions: &Mentions, commonest: &[u32]) -> Vec<Value> {
    let model = mentions.model;
    let Some(mixture) = model.predictor.mixture().filter(|mixture| mixture.classes > 1) else {
        return Vec::new();
    };
    let tokens = &commonest[..commonest.len().min(DESCRIBING)];
    let totals = model.predictor.training_pairs().input_totals();
    let memberships = Vec::from_iter(tokens.iter().map(|&token| {
        let all: f64 = mixture.class_parts(token as usize).sum();
        Vec::from_iter(mixture.class_parts(token as usize).map(|part| part / all))
    }));
    let uses =
        |class: usize, at: usize| totals[tokens[at] as usize] as f64 * memberships[at][class];
    let all_uses: f64 = tokens.iter().map(|&token| totals[token as usize] as f64).sum();
    let share =
        |&class: &usize| (0..tokens.len()).map(|at| uses(class, at)).sum::<f64>() / all_uses;
    let leading = |score: &dyn Fn(&usize) -> f64| {
        Vec::from_iter(
            highest(0..tokens.len(), IN_A_CLASS, score)
                .into_iter()
                .map(|at| mentions.token(tokens[at])),
        )
    };
    let describe = |class: usize| {
        context! {
            share => share(&class),
            // Multiply by the membership again, or the commonest tokens would lead every class.
            inputs => leading(&|&at| uses(class, at) * memberships[at][class]),
            targets => leading(&|&at| mixture.probability_in(class, tokens[at] as usize)),
        }
    };
    // A class with under a tenth of an equal share is as good as unused.
    let used = (0..mixture.classes).filter(|class| share(class) * mixture.classes as f64 > 0.1);
    highest(used, usize::MAX, share).into_iter().map(describe).collect()
}

/// The validation pairs with the highest loss, and those on which the model gains and loses most
/// against Kneser-Ney.
pub(super) fn telling_pairs(mentions: &Mentions) -> Value {
    let model = mentions.model;
    struct Pair {
        tokens: [u32; 2],
        count: u64,
        loss: f64,
        counted_loss: f64,
    }
    let training = model.predictor.training_pairs();
    let kneser_ney = model.kneser_ney();
    let scored = |(input, target, count)| Pair {
        tokens: [input, target],
        count,
        loss: 0.0 - model.predictor.log_probability(input, target),
        counted_loss: 0.0 - kneser_ney.probability(input, target).ln(),
    };
    let pairs = Vec::from_iter(model.setup().pairs(Split::Validation).iter().map(scored));
    let gain = |pair: &Pair| pair.count as f64 * (pair.counted_loss - pair.loss);
    let describe = |pair @ &Pair { tokens: [input, target], count, loss, counted_loss }: &Pair| {
        context! {
            input => mentions.token(input),
            target => mentions.token(target),
            trained => training.count(input, target),
            gain => gain(pair),
            count, loss, counted_loss,
        }
    };
    let table = |score: &dyn Fn(&Pair) -> f64| {
        Vec::from_iter(
            highest(pairs.iter().filter(|pair| score(pair) > 0.0), ROWS, |pair| score(pair))
                .into_iter()
                .map(describe),
        )
    };
    context! {
        wrong => table(&|pair| pair.loss),
        gains => table(&gain),
        losses => table(&|pair| -gain(pair)),
    }
}
