use candle_core::{Device, Tensor, Var};
use candle_nn::{AdamW, Optimizer as _, ParamsAdamW, SGD};

use super::Optimizer;
use super::rules::EPSILON;
use super::stepper::rate_factor;
use crate::dataset::{Batch, PairCounts};
use crate::model::weights::{BIAS, PAIR_WEIGHTS, Parameter, Tensors, Variables};
use crate::testing::{assert_near, config};

/// Long enough for several tasks, and not a multiple of a task or a vector.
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

/// Counts from 1 to 50.
fn batch() -> Batch {
    let pairs = PairCounts::from_sorted(
        LENGTH,
        (0..LENGTH as u32).map(|target| (0, target, 1 + u64::from(target) % 50)),
    )
    .unwrap();
    Batch::new(&pairs.clone().into(), pairs.counts())
}

/// The weights after `steps`, each of which follows the `gradient` at the weights before it.
fn stepped(
    overrides: &[&str],
    parameter: Parameter,
    steps: std::ops::Range<u64>,
    gradient: impl Fn(&Var) -> Tensor,
) -> Vec<f32> {
    let config = config(&[&["train.schedule=constant"], overrides].concat()).train;
    let name = &parameter.name;
    let variables = Variables::from([(name.clone(), start())]);
    let batch = batch();
    let mut state = Tensors::new();
    for step in steps {
        // A new optimizer for each step: the state is all that there is to carry.
        let mut optimizer = Optimizer::new(&config, vec![parameter.clone()], &variables).unwrap();
        optimizer.restore(&state).unwrap();
        optimizer
            .update(
                step,
                &variables,
                Tensors::from([(name.clone(), gradient(&variables[name]))]),
                &batch,
            )
            .unwrap();
        state = optimizer.state().clone();
    }
    variables[name].to_vec1().unwrap()
}

fn gradient_of(loss: Tensor, weights: &Var) -> Tensor {
    loss.backward().unwrap().remove(weights).unwrap()
}

fn ours(overrides: &[&str], steps: u64) -> Vec<f32> {
    stepped(overrides, Parameter::new(BIAS, &[LENGTH], 0.05, 0.0), 0..steps, |weights| {
        gradient_of(loss(weights), weights)
    })
}

fn penalized(learning_rate: f64) -> Parameter {
    Parameter {
        discount: 0.9,
        smoothing: 0.6,
        ..Parameter::new(PAIR_WEIGHTS, &[LENGTH], learning_rate, 0.02)
    }
}

#[test]
fn newtons_step_finds_the_weight_at_which_each_count_is_met_less_its_penalty() {
    // Each pair is expected 5 x exp(weight) times, so the pairs do not compete.
    let total = batch().pairs.total() as f64;
    let shares = Tensor::new(batch().shares, &Device::Cpu).unwrap();
    let gradient =
        |weights: &Var| ((weights.exp().unwrap() * (5.0 / total)).unwrap() - &shares).unwrap();
    let after = |steps: u64| {
        ["train.kernels=true", "train.kernels=false"].map(|kernels| {
            stepped(&[kernels, "train.damping=1"], penalized(0.8), 1..1 + steps, gradient)
        })
    };
    let [fast, plain] = after(1);
    fast.into_iter()
        .zip(plain)
        .for_each(|(fast, plain)| assert_near(fast.into(), plain.into(), 1e-5));
    for (weight, &count) in
        after(15)[0].iter().map(|&weight| f64::from(weight)).zip(batch().pairs.counts())
    {
        let penalty_gradient = 0.9 * weight / (weight * weight + 0.6).sqrt() + 0.04 * weight;
        assert_near(5.0 * weight.exp() + penalty_gradient, count as f64, 1e-3);
    }
}

/// Counts of 1,000 and more, in rows of 0 to 2,000 pairs.
fn common_pairs() -> Batch {
    let length = |input: u32| if input.is_multiple_of(500) { 2000 } else { input % 9 };
    let row = |input| (0..length(input)).map(move |at| (input, at, 1000 + u64::from(at % 7) * 300));
    let pairs = PairCounts::from_sorted(8000, (0..8000).flat_map(row)).unwrap();
    Batch::new(&pairs.clone().into(), pairs.counts())
}

/// The pair weights' gradient under a softmax over all V targets, and the probability that is left
/// for unseen pairs.
fn softmax_gradient(batch: &Batch, weights: &[f32]) -> (Vec<f32>, f64) {
    let mut gradient = Vec::new();
    let mut left_over = 0.0;
    for (input, &share) in batch.input_shares.iter().enumerate() {
        let row = batch.pairs.row(input);
        let gain = |pair: usize| f64::from(weights[pair]).exp();
        let unseen = (batch.pairs.vocab_size() - row.len()) as f64;
        let scale = f64::from(share) / (unseen + row.clone().map(gain).sum::<f64>());
        gradient.extend(row.map(|pair| (scale * gain(pair)) as f32 - batch.shares[pair]));
        left_over += scale * unseen;
    }
    (gradient, left_over)
}

#[test]
fn newtons_step_does_not_stall_where_the_seen_pairs_have_nearly_all_the_probability() {
    let batch = common_pairs();
    let length = batch.pairs.distinct();
    let after_12_steps = |setting| {
        let config = config(&["train.schedule=constant", setting]).train;
        let weights = Var::from_vec(vec![0_f32; length], length, &Device::Cpu).unwrap();
        let variables = Variables::from([(PAIR_WEIGHTS.into(), weights.clone())]);
        let parameter = Parameter { shape: vec![length], ..penalized(0.8) };
        let mut optimizer = Optimizer::new(&config, vec![parameter], &variables).unwrap();
        for step in 1..=12 {
            let (gradient, _) = softmax_gradient(&batch, &weights.to_vec1().unwrap());
            let gradient = Tensor::new(gradient, &Device::Cpu).unwrap();
            let gradients = Tensors::from([(PAIR_WEIGHTS.into(), gradient)]);
            optimizer.update(step, &variables, gradients, &batch).unwrap();
        }
        weights.to_vec1::<f32>().unwrap()
    };
    let [fast, plain, uncoupled] =
        ["train.kernels=true", "train.kernels=false", "train.damping=1"].map(after_12_steps);
    fast.iter().zip(plain).for_each(|(&fast, plain)| assert_near(fast.into(), plain.into(), 2e-3));
    assert!(softmax_gradient(&batch, &fast).1 < 0.005);
    assert!(softmax_gradient(&batch, &uncoupled).1 > 0.05);
}

#[test]
fn the_penalty_moves_weights_as_autograds_gradient_of_it_does() {
    let total = batch().pairs.total() as f64;
    let penalty = |weights: &Var| -> candle_core::Result<Tensor> {
        let squares = weights.sqr()?;
        (((&squares + 0.6)?.sqrt()? * 0.9)? + (squares * 0.02)?)?.sum_all()? / total
    };
    // A constant gradient of about the penalty's size. Alone, the penalty's gradient could be off
    // by any factor, because Adam hides an error of scale.
    let steady = |weights: &Var| (weights.ones_like().unwrap() * (0.5 / total)).unwrap();
    let both = |weights: &Var| {
        (gradient_of(penalty(weights).unwrap(), weights) + steady(weights)).unwrap()
    };
    let expected = stepped(
        &["train.optimizer=adam"],
        Parameter::new(PAIR_WEIGHTS, &[LENGTH], 0.01, 0.0),
        0..4,
        both,
    );
    for kernels in ["train.kernels=true", "train.kernels=false"] {
        let found = stepped(&["train.optimizer=adam", kernels], penalized(0.01), 0..4, steady);
        let near = found
            .iter()
            .zip(&expected)
            .filter(|(found, expected)| (*found - *expected).abs() < 1e-5);
        // Where the two gradients cancel, rounding decides Adam's direction.
        assert!(near.count() > LENGTH - 100);
    }
}

#[test]
fn the_first_step_moves_the_biases_to_the_unigram() {
    let bias = stepped(&[], Parameter::new(BIAS, &[LENGTH], 0.05, 0.0), 0..1, |weights| {
        weights.zeros_like().unwrap()
    });
    assert_near((bias[49] - bias[0]).into(), (50.5_f64 / 1.5).ln(), 1e-5);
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
        assert_follows(
            ours(&["train.optimizer=adam", "train.momentum=0.85", "train.beta2=0.99", kernels], 20),
            &weights,
        );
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
fn the_kernel_of_sgd_moves_weights_as_ordinary_operations_do() {
    let [fast, plain] = ["train.kernels=true", "train.kernels=false"].map(|kernels| {
        let gradient = |weights: &Var| gradient_of(loss(weights), weights);
        stepped(&["train.optimizer=sgd", kernels], penalized(0.05), 0..4, gradient)
    });
    assert!(fast.iter().zip(&plain).all(|(fast, plain)| (fast - plain).abs() < 1e-5));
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
