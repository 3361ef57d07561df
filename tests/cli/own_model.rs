//! A caller's own `Module` in the training loop.

#[expect(dead_code, reason = "its main is not called")]
#[path = "../../examples/own_model.rs"]
mod example;

use std::ops::ControlFlow;
use std::sync::Arc;

use bigram::candle_core::{self, DType, Device, Module, Tensor};
use bigram::candle_nn::{self, Embedding, Init, VarBuilder, VarMap};
use bigram::dataset::PairCounts;
use bigram::train::{Ending, ModuleModel, Setup, State, TrainingLoop, randomize};
use bigram::{Checkpoint, Error, Result, Settings, Source, Split, Trainer};

use super::library::settings;
use super::*;

fn prepared(text: &str, settings: &Settings) -> Setup {
    bigram::prepare(settings, Source::text(text), &|_| Ok(())).unwrap()
}

fn start<M: Module>(
    module: M,
    variables: &VarMap,
    setup: &Setup,
    settings: &Settings,
) -> Result<TrainingLoop<ModuleModel<M>>> {
    let [training, validation] = [Split::Train, Split::Validation].map(|split| setup.pairs(split));
    TrainingLoop::new(module, variables, training, validation, &settings.train)
}

/// A table of zeros, as a caller would write it.
fn table(shape: (usize, usize), dtype: DType) -> (Embedding, VarMap) {
    let variables = VarMap::new();
    let logits = variables.get(shape, "logits", Init::Const(0.0), dtype, &Device::Cpu).unwrap();
    (Embedding::new(logits, shape.1), variables)
}

fn start_table(setup: &Setup, settings: &Settings) -> TrainingLoop<ModuleModel<Embedding>> {
    let vocab_size = setup.tokenizer.vocabulary().size;
    let (module, variables) = table((vocab_size, vocab_size), DType::F32);
    start(module, &variables, setup, settings).unwrap()
}

/// An embedding and an output layer. A `Sequential` is not `Send`, and that must not matter.
fn narrow_network(vocab_size: usize) -> (candle_nn::Sequential, VarMap) {
    let variables = VarMap::new();
    let builder = VarBuilder::from_varmap(&variables, DType::F32, &Device::Cpu);
    // These names are those of a saved state's own tensors too.
    let scale = builder.get((), "metrics").unwrap();
    let network = candle_nn::seq()
        .add(candle_nn::embedding(vocab_size, 4, builder.pp("best")).unwrap())
        .add(candle_nn::linear(4, vocab_size, builder.clone()).unwrap())
        .add_fn(move |logits| logits.broadcast_mul(&(&scale + 1.0)?));
    randomize(&variables, 0.1, 7).unwrap();
    (network, variables)
}

#[track_caller]
fn assert_fails<T>(result: Result<T>, phrase: &str) {
    assert_has(&result.err().expect("it must fail").to_string(), &[phrase]);
}

#[test]
fn the_example_resumes_to_the_bytes_of_an_unbroken_run_and_is_level_with_kneser_ney() {
    let sandbox = Sandbox::new();
    let setup = prepared(PROSE, &Settings::default());
    let mut unbroken = example::start(&setup).unwrap();
    assert_near(&unbroken.history().latest().train_loss.into(), setup.uniform_loss(), 0.02);
    assert_eq!(unbroken.run(|_| ControlFlow::Continue(())).unwrap(), Ending::Finished);
    let mut resumed = example::train_in_halves(&setup, &sandbox.path("half")).unwrap();

    assert_eq!(resumed.history(), unbroken.history());
    let [resumed_bytes, unbroken_bytes] = [&resumed, &unbroken].map(|training| {
        training.state().unwrap().save(sandbox.path("end")).unwrap();
        fs::read(sandbox.path("end")).unwrap()
    });
    assert!(resumed_bytes == unbroken_bytes);
    let test = resumed.evaluate_on(Checkpoint::Best, setup.pairs(Split::Test)).unwrap();
    assert_near(&test.loss.into(), test.baselines.kneser_ney, 0.03);
    assert!(include_str!("../../examples/own_model.rs").lines().count() <= 100);
}

#[test]
fn a_callers_table_trains_as_the_built_in_one_does() {
    for other in [
        ("train.kernels", "true"),
        ("train.kernels", "false"),
        ("train.batch_size", "300"),
        ("train.optimizer", "sgd"),
        ("train.pair_penalty", "0.5"),
    ] {
        let fixed =
            [("model.kind", "table"), ("train.learning_rate", "0.2"), ("train.steps", "20")];
        let settings = settings(&[&fixed[..], &[other]].concat());
        let setup = Arc::new(prepared(PROSE, &settings));
        let mut ours = Trainer::start(setup.clone()).unwrap();
        let mut theirs = start_table(&setup, &settings);
        ours.run(|_| ControlFlow::Continue(())).unwrap();
        theirs.run(|_| ControlFlow::Continue(())).unwrap();

        assert_eq!(theirs.history().evaluations().len(), 12);
        for (own, built_in) in
            theirs.history().evaluations().iter().zip(ours.history().evaluations())
        {
            assert_near(&own.train_loss.into(), built_in.train_loss, 1e-5);
            assert_near(&own.validation_loss.into(), built_in.validation_loss, 1e-5);
        }
        let expected =
            ours.language_model(Checkpoint::Best).unwrap().evaluate(Split::Test).unwrap();
        let test = theirs.evaluate_on(Checkpoint::Best, setup.pairs(Split::Test)).unwrap();
        assert_near(&test.loss.into(), expected.loss, 1e-5);
        assert_eq!((test.step, test.baselines), (expected.step, expected.baselines));
    }
}

#[test]
fn a_large_vocabulary_goes_in_micro_batches_and_gets_candles_own_loss_and_step() {
    const V: usize = 6000;
    // Every second token is an input, which gives 18 million logits.
    let ids = Vec::from_iter((0..4000_u32).map(|at| at * 14 % V as u32));
    let pairs = Arc::new(PairCounts::from_sequences(V, &[&ids]).unwrap());
    let (inputs, targets) = bigram::dataset::shift(&ids);
    let [inputs, targets] = [inputs, targets].map(|ids| Tensor::new(ids, &Device::Cpu).unwrap());
    let loss_of = |network: &candle_nn::Sequential| {
        candle_nn::loss::cross_entropy(&network.forward(&inputs).unwrap(), &targets).unwrap()
    };
    let (network, variables) = narrow_network(V);
    let before = loss_of(&network);
    let mut sgd =
        <candle_nn::SGD as candle_nn::Optimizer>::new(variables.all_vars(), 50.0).unwrap();
    candle_nn::Optimizer::backward_step(&mut sgd, &before).unwrap();
    let [before, after] =
        [before, loss_of(&network)].map(|loss| f64::from(loss.to_scalar::<f32>().unwrap()));
    assert!(after < before - 0.005, "{before} to {after}");

    for kernels in ["true", "false"] {
        let sgd = [("train.optimizer", "sgd"), ("train.learning_rate", "50"), ("train.steps", "1")];
        let settings = settings(&[&sgd[..], &[("train.kernels", kernels)]].concat());
        let (network, variables) = narrow_network(V);
        let mut training =
            TrainingLoop::new(network, &variables, &pairs, &pairs, &settings.train).unwrap();
        let step = training.step().unwrap();
        assert_near(&step.batch_loss.into(), before, 1e-4);
        assert_near(&step.metrics.unwrap().validation_loss.into(), after, 1e-4);
    }
}

#[test]
fn any_module_resumes_exactly_from_any_step_with_any_batches_and_optimizer() {
    let sandbox = Sandbox::new();
    let setup = prepared(&PROSE[..5000], &Settings::default());
    for other in [("train.seed", "0"), ("train.batch_size", "50"), ("train.optimizer", "sgd")] {
        let settings = settings(&[("train.steps", "7"), ("train.eval_every", "3"), other]);
        let new = || {
            let (network, variables) = narrow_network(setup.tokenizer.vocabulary().size);
            start(network, &variables, &setup, &settings).unwrap()
        };
        let mut unbroken = new();
        unbroken.run(|_| ControlFlow::Continue(())).unwrap();
        let mut broken = new();
        while broken.ending().is_none() {
            broken.state().unwrap().save(sandbox.path("state")).unwrap();
            broken = new();
            broken.restore(State::load(sandbox.path("state")).unwrap()).unwrap();
            // Nor may a look at another checkpoint change what follows.
            broken.evaluate_on(Checkpoint::Best, setup.pairs(Split::Test)).unwrap();
            broken.step().unwrap();
        }
        assert_eq!(broken.history(), unbroken.history(), "{other:?}");
    }
}

#[test]
fn validation_chooses_the_weights_that_a_module_is_given_back_with() {
    let overfit =
        [("train.learning_rate", "0.5"), ("train.eval_every", "1"), ("train.patience", "5")];
    let setup = prepared(&PROSE[..3000], &Settings::default());
    let mut training = start_table(&setup, &settings(&overfit));
    assert_eq!(training.run(|_| ControlFlow::Continue(())).unwrap(), Ending::OutOfPatience);
    let best = training.best().unwrap();
    let validation = setup.pairs(Split::Validation);
    let [at_best, at_last] = [Checkpoint::Best, Checkpoint::Last]
        .map(|at| training.evaluate_on(at, validation).unwrap());
    assert_eq!((at_best.step, at_best.loss), (best.step, best.validation_loss));
    assert!(at_last.step == best.step + 5 && at_last.loss > at_best.loss);

    let module = training.into_module(Checkpoint::Best).unwrap();
    let rows =
        candle_nn::ops::log_softmax(module.embeddings(), 1).unwrap().to_vec2::<f32>().unwrap();
    let loss_of = |(input, target, count): (u32, u32, u64)| {
        -f64::from(rows[input as usize][target as usize]) * count as f64 / validation.total() as f64
    };
    assert_near(&validation.iter().map(loss_of).sum::<f64>().into(), best.validation_loss, 1e-5);
}

#[test]
fn a_first_loss_far_above_ln_v_is_no_divergence_but_a_wild_rate_is() {
    let setup = prepared(PROSE, &Settings::default());
    let vocab_size = setup.tokenizer.vocabulary().size;
    let trained = |rate| {
        let (module, variables) = table((vocab_size, vocab_size), DType::F32);
        randomize(&variables, 20.0, 0).unwrap();
        let mut training =
            start(module, &variables, &setup, &settings(&[("train.learning_rate", rate)]))?;
        assert!(training.history().latest().train_loss > 30.0);
        training.run(|_| ControlFlow::Continue(()))
    };
    assert_eq!(trained("0.1").unwrap(), Ending::Finished);
    assert!(matches!(trained("1e6"), Err(Error::Diverged { step: 1, .. })));
}

#[test]
fn a_step_starts_from_the_weights_that_its_caller_has_just_set() {
    let setup = prepared(PROSE, &Settings::default());
    let vocab_size = setup.tokenizer.vocabulary().size;
    let (module, variables) = table((vocab_size, vocab_size), DType::F32);
    let mut training = start(module, &variables, &setup, &Settings::default()).unwrap();
    randomize(&variables, 2.0, 0).unwrap();
    let now = training.evaluate().unwrap().train_loss;
    assert!(now > setup.uniform_loss() + 1.0);
    training.evaluate_on(Checkpoint::Best, setup.pairs(Split::Test)).unwrap();
    assert_eq!(training.step().unwrap().batch_loss, now);
}

#[test]
fn a_model_may_rule_a_token_out_with_a_logit_of_minus_infinity() {
    let pairs = Arc::new(PairCounts::from_sequences(3, &[[0, 1, 0, 0, 1]]).unwrap());
    let mask = Tensor::new(&[0.0, 0.0, f32::NEG_INFINITY], &Device::Cpu).unwrap();
    for kernels in ["true", "false"] {
        let (module, variables) = table((3, 3), DType::F32);
        let masked = |inputs: &Tensor| module.forward(inputs)?.broadcast_add(&mask);
        let settings = settings(&[("train.kernels", kernels)]).train;
        let mut training =
            TrainingLoop::new(masked, &variables, &pairs, &pairs, &settings).unwrap();
        assert_near(&training.step().unwrap().batch_loss.into(), 2_f64.ln(), 1e-6);
        assert!(training.evaluate().unwrap().train_loss < 2_f64.ln());
    }
}

#[test]
fn diverged_weights_give_no_state_and_a_state_past_the_last_step_is_finished() {
    let setup = prepared(PROSE, &Settings::default());
    let wild = settings(&[("train.learning_rate", "1e6"), ("train.eval_every", "10")]);
    let mut wild = start_table(&setup, &wild);
    assert!(wild.step().unwrap().metrics.is_none());
    assert!(matches!(wild.state(), Err(Error::Diverged { step: 1, .. })));

    let mut long = start_table(&setup, &Settings::default());
    (0..7).for_each(|_| _ = long.step().unwrap());
    let mut short = start_table(&setup, &settings(&[("train.steps", "6")]));
    short.restore(long.state().unwrap()).unwrap();
    assert_eq!(short.run(|_| ControlFlow::Continue(())).unwrap(), Ending::Finished);
    assert_eq!(short.best().unwrap().step, 7);
}

#[test]
fn a_model_that_cannot_train_is_refused_with_the_cause() {
    let defaults = Settings::default();
    let setup = prepared(PROSE, &defaults);
    let size = setup.tokenizer.vocabulary().size;
    let good = || table((size, size), DType::F32);
    let started = |(module, variables): (Embedding, VarMap), settings: &Settings| {
        start(module, &variables, &setup, settings)
    };
    assert_fails(started(table((size, 5), DType::F32), &defaults), "[inputs, V]");
    assert_fails(started(table((size, size), DType::F64), &defaults), "\"logits\" is F64");
    assert_fails(started((good().0, VarMap::new()), &defaults), "no variables");
    assert_fails(started((good().0, good().1), &defaults).unwrap().step(), "no gradient reaches");
    assert_fails(started(good(), &settings(&[("train.optimizer", "newton")])), "train.optimizer");
    assert_fails(
        started(good(), &settings(&[("train.learning_rate", "0")])),
        "train.learning_rate",
    );

    // This operation has no backward pass, and candle says nothing of that.
    let (module, variables) = good();
    let cut_off = |inputs: &Tensor| -> candle_core::Result<Tensor> {
        candle_nn::ops::softmax_last_dim(&module.forward(inputs)?)
    };
    assert_fails(start(cut_off, &variables, &setup, &defaults).unwrap().step(), "no gradient");

    let mut training = started(good(), &defaults).unwrap();
    let counted = |size, ids: &[u32]| Arc::new(PairCounts::from_sequences(size, &[ids]).unwrap());
    assert_fails(training.evaluate_on(Checkpoint::Best, &counted(size, &[])), "no pairs");
    assert_fails(training.evaluate_on(Checkpoint::Best, &counted(3, &[0, 1])), "V = 3");
    let (module, variables) = good();
    let sampled = settings(&[("train.batch_size", "9")]).train;
    let validation = setup.pairs(Split::Validation);
    let empty = TrainingLoop::new(module, &variables, &counted(size, &[]), validation, &sampled);
    assert_fails(empty, "no pairs");
}

#[test]
fn a_state_that_is_damaged_or_of_another_run_is_refused() {
    let sandbox = Sandbox::new();
    let bytes = settings(&[("tokenizer.kind", "byte")]);
    let setup = prepared(PROSE, &bytes);
    let mut training = start_table(&setup, &bytes);
    training.step().unwrap();
    training.state().unwrap().save(sandbox.path("state")).unwrap();
    let saved = || State::load(sandbox.path("state")).unwrap();

    let on_other_text = start_table(&prepared(PLACES, &bytes), &bytes).restore(saved());
    assert_fails(on_other_text, "other training or validation pairs");
    let with_sgd = start_table(&setup, &settings(&[("train.optimizer", "sgd")])).restore(saved());
    assert_fails(with_sgd, "another train.optimizer");
    assert_fails(Trainer::resume(setup.into(), saved()), "other names or shapes");

    let mut file = fs::read(sandbox.path("state")).unwrap();
    *file.last_mut().unwrap() ^= 1;
    assert_fails(State::load(sandbox.write("flipped", file).path("flipped")), "checksum");
    assert_fails(State::load(sandbox.path("missing")), "missing");
}
