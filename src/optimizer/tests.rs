use candle_core::{Device, Tensor, Var};
use candle_nn::{AdamW, Optimizer as _, ParamsAdamW, SGD};

use super::*;
use crate::dataset::PairCounts;
use crate::testing::{assert_near, config};

const BIAS: &str = "bias";
/// Ragged, and long enough for several tasks.
const LENGTH: usize = 70_001;

fn start() -> Var {
    Var::from_vec((0..LENGTH).map(|at| (at as f32).sin()).collect(), LENGTH, &Device::Cpu).unwrap()
}

/// A bowl whose steepness spans six orders of magnitude.
fn loss(weights: &Var) -> Tensor {
    let steepness =
        Tensor::from_iter((0..LENGTH).map(|at| 0.1_f32.powi(at as i32 % 7)), &Device::Cpu).unwrap();
    ((weights.as_tensor() - 3.0).unwrap().sqr().unwrap() * steepness).unwrap().sum_all().unwrap()
}

fn ours(overrides: &[&str], steps: u64) -> Vec<f32> {
    let config =
        config(&[&["train.schedule=constant", "train.learning_rate=0.05"], overrides].concat())
            .train;
    let (variables, mut state) = (Variables::from([(BIAS, start())]), Tensors::new());
    let pairs = PairCounts::from_sequences(2, &[[0, 1]]).unwrap();
    let bias = &Parameter::bias_and_pair_weights(&config, &pairs)[..1];
    for step in 0..steps {
        // A new optimizer for each step: the state is all that there is to carry.
        let mut optimizer = Optimizer::new(&config, &variables, state).unwrap();
        let gradient = loss(&variables[BIAS]).backward().unwrap().remove(&variables[BIAS]).unwrap();
        optimizer.step(step, bias, &variables, &Tensors::from([(BIAS, gradient)])).unwrap();
        state = optimizer.state().clone();
    }
    variables[BIAS].to_vec1().unwrap()
}

#[track_caller]
fn assert_follows(ours: Vec<f32>, theirs: &Var) {
    ours.into_iter()
        .zip(theirs.to_vec1::<f32>().unwrap())
        .for_each(|(ours, theirs)| assert_near(ours.into(), theirs.into(), 1e-5));
}

#[test]
fn adam_follows_candles_adamw_with_and_without_kernels() {
    let weights = start();
    let parameters =
        ParamsAdamW { lr: 0.05, beta1: 0.85, beta2: 0.99, eps: EPSILON, weight_decay: 0.0 };
    let mut theirs = AdamW::new(vec![weights.clone()], parameters).unwrap();
    (0..20).for_each(|_| theirs.backward_step(&loss(&weights)).unwrap());
    for kernels in ["train.kernels=true", "train.kernels=false"] {
        assert_follows(ours(&["train.momentum=0.85", "train.beta2=0.99", kernels], 20), &weights);
    }
}

#[test]
fn sgd_follows_candles_and_momentum_carries_the_last_step_on() {
    let weights = start();
    let mut theirs = SGD::new(vec![weights.clone()], 0.05).unwrap();
    (0..5).for_each(|_| theirs.backward_step(&loss(&weights)).unwrap());
    assert_follows(ours(&["train.optimizer=sgd", "train.momentum=0"], 5), &weights);
    // The first weight starts at 0 with gradient -6, and moves to 0.3, where the gradient is -5.4.
    assert_near(
        ours(&["train.optimizer=sgd", "train.momentum=0.5"], 2)[0].into(),
        0.3 + 0.05 * (3.0 + 5.4),
        1e-6,
    );
}

#[test]
fn schedules_hold_and_then_fall() {
    let factors = |schedule| {
        [0, 50, 60, 75, 99].map(|step| {
            rate_factor(&config(&["train.steps=100", "train.hold=0.5", schedule]).train, step)
        })
    };
    let expected = [
        ("train.schedule=linear", [1.0, 1.0, 0.8, 0.5, 0.02]),
        ("train.schedule=cosine", [1.0, 1.0, 0.9045, 0.5, 0.001]),
        ("train.schedule=constant", [1.0; 5]),
    ];
    for (schedule, expected) in expected {
        factors(schedule)
            .into_iter()
            .zip(expected)
            .for_each(|(factor, expected)| assert_near(factor, expected, 1e-4));
    }
}
