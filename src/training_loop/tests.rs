//! The default model on seeded sources whose true probabilities are known.

use std::ops::ControlFlow;
use std::sync::Arc;

use rand::Rng;
use rand::seq::SliceRandom;
use rand_distr::Zipf;

use super::*;
use crate::config::Settings;
use crate::dataset::PairCounts;
use crate::model::{RowMap, architecture};
use crate::support::random::{Stream, generator};
use crate::testing::assert_near;

#[derive(Clone, Copy, Debug)]
enum Source {
    Uniform,
    Zipf,
    Cycle,
    ThreeSuccessors,
    /// Token 0 comes 99% of the time.
    OneToken,
    /// Every token repeats itself 99% of the time.
    Runs,
}

const SOURCES: [Source; 6] = [
    Source::Uniform,
    Source::Zipf,
    Source::Cycle,
    Source::ThreeSuccessors,
    Source::OneToken,
    Source::Runs,
];

/// Losses on the same test pairs.
#[derive(Debug)]
struct Losses {
    /// Under the source's own probabilities: its entropy, as this sample shows it.
    source: f64,
    model: f64,
    kneser_ney: f64,
}

/// Trains the default model on `length` tokens of `source`, with `vocab_size` different ones.
fn losses(source: Source, vocab_size: u32, length: usize) -> Losses {
    let mut generator = generator(u64::from(vocab_size), Stream::Sample, 0);
    let size = f64::from(vocab_size);
    let [first, second, third] = [(); 3].map(|()| {
        let mut order = Vec::from_iter(0..vocab_size);
        order.shuffle(&mut generator);
        order
    });
    let successors = |input: u32| [&first, &second, &third].map(|order| order[input as usize]);
    let zipf = Zipf::new(size, 1.0).unwrap();
    let harmonic: f64 = (1..=vocab_size).map(|rank| 1.0 / f64::from(rank)).sum();

    let mut draw = |input: u32| match source {
        Source::Zipf => generator.sample(zipf) as u32 - 1,
        Source::Cycle => (input + 1) % vocab_size,
        Source::ThreeSuccessors => successors(input)[generator.random_range(0..3)],
        Source::OneToken if generator.random_bool(0.99) => 0,
        Source::Runs if generator.random_bool(0.99) => input,
        _ => generator.random_range(0..vocab_size),
    };
    let probability = |input: u32, target: u32| match source {
        Source::Uniform => 1.0 / size,
        Source::Zipf => 1.0 / f64::from(target + 1) / harmonic,
        Source::Cycle => 1.0,
        Source::ThreeSuccessors => {
            successors(input).iter().filter(|&&other| other == target).count() as f64 / 3.0
        }
        Source::OneToken => 0.99 * f64::from(target == 0) + 0.01 / size,
        Source::Runs => 0.99 * f64::from(target == input) + 0.01 / size,
    };
    let [training, validation, test] = [length, length / 8, length / 8].map(|length| {
        let ids = std::iter::successors(Some(0), |&input| Some(draw(input))).take(length);
        Arc::new(PairCounts::from_sequences(vocab_size as usize, &[Vec::from_iter(ids)]).unwrap())
    });

    let config = Settings::default().resolve_for(Some(training.size())).unwrap();
    let rows = RowMap::pooled(&training, &|id| id.to_string().into()).into();
    let architecture = architecture(&config, &training, &rows);
    let mut training =
        TrainingLoop::built_in(architecture, [&training, &validation], &config.train).unwrap();
    training.evaluate_start().unwrap();
    training.run(|_| ControlFlow::Continue(())).unwrap();
    let scored = training.evaluate_on(Checkpoint::Best, &test).unwrap();
    Losses {
        source: test.mean_loss(|input, target| probability(input, target).ln()),
        model: scored.loss,
        kneser_ney: scored.baselines.kneser_ney,
    }
}

#[test]
fn the_default_is_never_below_the_entropy_and_never_clearly_behind_kneser_ney() {
    for source in SOURCES {
        for vocab_size in [2, 30, 1000, 100_000] {
            let length = (36 * vocab_size as usize).max(100_000);
            let found = losses(source, vocab_size, length);
            let case = format!("{source:?} at V = {vocab_size}: {found:?}");
            assert!(found.model > found.source - 0.001, "{case}");
            assert!(found.model < found.kneser_ney + 0.02, "{case}");
        }
    }
}

#[test]
fn nothing_jumps_between_300_and_301_tokens() {
    for source in SOURCES {
        let [smaller, larger] = [300, 301].map(|vocab_size| losses(source, vocab_size, 1_000_000));
        assert_near(smaller.model - smaller.source, larger.model - larger.source, 0.002);
    }
}

#[test]
fn a_cycle_is_learned_almost_exactly() {
    assert!(losses(Source::Cycle, 301, 600_000).model < 0.001);
}
