use std::sync::Arc;

use candle_core::{Device, Tensor, Var};
use proptest::prelude::*;
use rand::Rng;

use super::loss::cross_entropy;
use super::module::MICRO_BATCH_LOGITS;
use super::sparse::MICRO_BATCH_PAIRS;
use super::weights::*;
use super::*;
use crate::config::{BatchSize, Config, OptimizerKind, TrainConfig};
use crate::dataset::{Batch, Batches, PairCounts};
use crate::support::random::{Stream, generator};
use crate::testing::{assert_near, seeded};

/// The default comes first.
const KINDS: [&str; 4] = ["model.classes=32", "model.classes=0", "model.kind=table", RANK];
const RANK: &str = "a stored run's rank";
const BIASES_ALONE: &str = KINDS[1];
const DENSE: &str = KINDS[2];

fn config(kind: &str) -> Config {
    let mut config = crate::testing::config(&[if kind == RANK { BIASES_ALONE } else { kind }]);
    config.model.rank = (kind == RANK).then_some(5);
    config
}

/// The rows for made-up token strings, some of which share their first and last characters.
fn rows(config: &Config, pairs: &PairCounts) -> RowMap {
    match config.model.classes {
        0 => RowMap::single(pairs.vocab_size()),
        _ => RowMap::pooled(pairs, &|id| format!("{id}é{}", id % 3).into()),
    }
}

fn new(config: &Config, pairs: &Arc<PairCounts>) -> Box<dyn Architecture> {
    architecture(config, pairs, &rows(config, pairs).into())
}

fn full(pairs: &Arc<PairCounts>) -> Arc<Batch> {
    Batch::new(pairs, pairs.counts()).into()
}

fn values(tensor: &Tensor) -> Vec<f32> {
    tensor.flatten_all().unwrap().to_vec1().unwrap()
}

/// Skewed IDs, with some tokens never seen and some rows nearly full.
fn ids(vocab_size: usize, length: usize, seed: u64) -> Vec<u32> {
    let mut generator = generator(seed, Stream::Batch, 0);
    (0..length)
        .map(|_| (generator.random::<f64>().powi(3) * vocab_size as f64 * 0.9) as u32)
        .collect()
}

fn counted(vocab_size: usize, ids: &[u32]) -> Arc<PairCounts> {
    Arc::new(PairCounts::from_sequences(vocab_size, &[ids]).unwrap())
}

/// Weights in -1..1. In the tensor that `outliers` names, one weight in twenty is 120 times larger.
fn random_weights(config: &Config, pairs: &Arc<PairCounts>, outliers: &str, seed: u64) -> Tensors {
    let mut generator = generator(seed, Stream::Weights, 0);
    let tensor = |Parameter { name, shape, .. }| {
        let mut value = || {
            generator.random_range(-1.0..1.0_f32)
                * if name == outliers && generator.random_ratio(1, 20) { 120.0 } else { 1.0 }
        };
        let values: Vec<f32> = (0..shape.iter().product()).map(|_| value()).collect();
        (name, Tensor::from_vec(values, shape, &Device::Cpu).unwrap())
    };
    new(config, pairs).parameters().iter().cloned().map(tensor).collect()
}

fn gradients(config: &Config, weights: &Tensors, batch: &Arc<Batch>, kernels: bool) -> Gradients {
    let mut config = config.clone();
    config.train.kernels = kernels;
    let variables = variables(weights, &device(config.train.device).unwrap()).unwrap();
    passes(&*new(&config, &batch.pairs).model(&variables), &variables, batch)
}

/// Forward, loss and backward.
fn passes(model: &BuiltInModel, variables: &Variables, batch: &Arc<Batch>) -> Gradients {
    let mut gradients = Gradients::default();
    for inputs in model.micro_batches(batch) {
        let loss = model.forward(batch, inputs).unwrap().cross_entropy(batch).unwrap();
        gradients.accumulate(loss.backward(variables).unwrap()).unwrap();
    }
    gradients
}

fn frozen(config: &Config, weights: &Tensors, pairs: &Arc<PairCounts>) -> Predictor {
    new(config, pairs).freeze(weights).unwrap()
}

#[track_caller]
fn assert_same(fast: &Gradients, plain: &Gradients, tolerance: f64) {
    assert_near(fast.loss, plain.loss, tolerance * plain.loss.max(1.0));
    assert!(fast.tensors.keys().eq(plain.tensors.keys()));
    for (name, plain) in &plain.tensors {
        let largest = values(plain)
            .into_iter()
            .fold(1e-2, |largest: f32, gradient| largest.max(gradient.abs()));
        for (fast, plain) in values(&fast.tensors[name]).into_iter().zip(values(plain)) {
            assert!(
                f64::from((fast - plain).abs() / largest) <= tolerance,
                "{name}: {fast} is not {plain}"
            );
        }
    }
}

/// The `[V, V, classes]` tensor of `b[j] + e[i, k] + u[j, k]`, from dense matrices that pick each
/// token's weights.
fn class_logits(variables: &Variables, rows: &RowMap) -> candle_core::Result<Tensor> {
    let size = rows.row_of.len();
    let mut embeddings = vec![vec![0_f64; rows.embeddings()]; size];
    let mut factors = vec![vec![0_f64; rows.with_factors()]; size];
    let mut bands = vec![vec![0_f64; rows.unseen_rows().len()]; size];
    for (token, &row) in rows.row_of.iter().enumerate() {
        for pick in rows.embeddings_of[row as usize] {
            embeddings[token].get_mut(pick as usize).into_iter().for_each(|times| *times += 1.0);
        }
        factors[token].get_mut(row as usize).into_iter().for_each(|times| *times = 1.0);
        if let Some(band) = (row as usize).checked_sub(rows.unseen_rows().start) {
            bands[token][band] = 1.0;
        }
    }
    let x = Tensor::new(embeddings, &Device::Cpu)?.matmul(&variables[EMBEDDINGS])?;
    let factors = Tensor::new(factors, &Device::Cpu)?;
    let bands = Tensor::new(bands, &Device::Cpu)?;
    let is_unseen = bands.sum_keepdim(1)?;
    let sum = |own: &str, unseen: &str, projection: &str| {
        factors.matmul(&variables[own])?
            + is_unseen.broadcast_mul(&variables[unseen])?
            + x.matmul(&variables[projection])?
    };
    let e = sum(INPUT_FACTORS, UNSEEN_INPUT_FACTORS, INPUT_PROJECTION)?;
    let u = sum(TARGET_FACTORS, UNSEEN_TARGET_FACTORS, TARGET_PROJECTION)?;
    let b = (bands.broadcast_mul(&variables[BAND_BIASES])?.sum(1)? + &*variables[BIAS])?;
    e.unsqueeze(1)?.broadcast_add(&u.broadcast_add(&b.unsqueeze(1)?)?.unsqueeze(0)?)
}

/// The summed loss of the pseudo-counts, pair by pair, from `class_logits` and the whole `table`.
fn prior_loss(
    class_logits: &Tensor,
    table: &Tensor,
    pairs: &PairCounts,
    rows: &RowMap,
) -> candle_core::Result<Tensor> {
    let train = config(KINDS[0]).train;
    let by_class = class_logits.broadcast_sub(&table.log_sum_exp(1)?.reshape(((), 1, 1))?)?;
    let size = pairs.vocab_size();
    let mut even = vec![vec![0.0; size]; size];
    let mut predecessors = vec![0.0; size];
    for (input, target, _) in pairs.iter() {
        even[input as usize][target as usize] = train.class_smoothing;
        predecessors[target as usize] += 1.0;
    }

    // The count of each input with each target row.
    let unseen = unseen::UnseenPairs::new(pairs, rows, &train);
    let mut counts = vec![vec![0.0; rows.len()]; size];
    let first_unseen = rows.row_of.iter().position(|&row| row as usize == rows.len() - 1).unwrap();
    counts[first_unseen] = unseen.after_unseen(&rows.sums(&predecessors));
    for (input, counts) in counts.iter_mut().enumerate() {
        let total = unseen.after(input) + counts[rows.len() - 1];
        rows.unseen_rows().zip(unseen.bands()).for_each(|(row, part)| counts[row] = total * part);
    }
    let membership =
        |&own: &u32| Vec::from_iter((0..rows.len() as u32).map(|row| f64::from(row == own)));
    let members = Tensor::new(Vec::from_iter(rows.row_of.iter().map(membership)), &Device::Cpu)?;
    let of_rows = by_class.exp()?.sum(2)?.matmul(&members)?.log()?;

    let of_even = (by_class.mean(2)? * Tensor::new(even, &Device::Cpu)?)?.sum_all()?;
    (of_even + (of_rows * Tensor::new(counts, &Device::Cpu)?)?.sum_all()?)?.neg()
}

/// The textbook computation: a row of logits for every token of the text, in f64.
fn token_by_token(
    weights: &Tensors,
    pairs: &Arc<PairCounts>,
    ids: &[u32],
) -> candle_core::Result<Gradients> {
    let device = Device::Cpu;
    let size = pairs.vocab_size();
    let rows = rows(&config(KINDS[0]), pairs);
    let wide = |tensor: &Tensor| {
        Var::from_tensor(&tensor.to_dtype(candle_core::DType::F64).unwrap()).unwrap()
    };
    let variables: Variables =
        weights.iter().map(|(name, tensor)| (name.clone(), wide(tensor))).collect();
    let mut table = variables.get(TABLE).map(|table| table.as_tensor().clone());
    if table.is_none() {
        let cells = Tensor::from_iter(
            pairs.iter().map(|(input, target, _)| input * size as u32 + target),
            &device,
        )?;
        let mut logits = variables[BIAS].broadcast_as((size, size))?.contiguous()?;
        if variables.contains_key(EMBEDDINGS) {
            logits = class_logits(&variables, &rows)?.log_sum_exp(2)?;
        } else if let Some(input_factors) = variables.get(INPUT_FACTORS) {
            logits = (logits + input_factors.matmul(&variables[TARGET_FACTORS].t()?)?)?;
        }
        table = Some(
            logits
                .flatten_all()?
                .index_add(&cells, &variables[PAIR_WEIGHTS], 0)?
                .reshape((size, size))?,
        );
    }
    let (inputs, targets) = crate::dataset::shift(ids);
    let table = table.unwrap();
    let logits = table.index_select(&Tensor::new(inputs, &device)?, 0)?;
    let loss = candle_nn::loss::cross_entropy(&logits, &Tensor::new(targets, &device)?)?;

    let mut objective = loss.clone();
    if variables.contains_key(EMBEDDINGS) {
        let summed = prior_loss(&class_logits(&variables, &rows)?, &table, pairs, &rows)?;
        objective = (objective + summed / inputs.len() as f64)?;
    }
    let gradients = objective.backward()?;
    let narrow = |variable: &Var| {
        gradients.get(variable).unwrap().to_dtype(candle_core::DType::F32).unwrap()
    };
    Ok(Gradients {
        loss: loss.to_scalar()?,
        tensors: variables
            .iter()
            .map(|(name, variable)| (name.clone(), narrow(variable)))
            .collect(),
    })
}

#[test]
fn logits_2_1_0_give_the_losses_in_the_manual() {
    let logits = Tensor::new(&[[2_f32, 1.0, 0.0]], &Device::Cpu).unwrap();
    for (shares, expected) in
        [([1_f32, 0.0, 0.0], 0.408), ([0.0, 1.0, 0.0], 1.408), ([0.0, 0.0, 1.0], 2.408)]
    {
        let loss = cross_entropy(&logits, &Tensor::new(&[shares], &Device::Cpu).unwrap()).unwrap();
        assert_near(loss.to_scalar().unwrap(), expected, 5e-4);
    }
}

#[test]
fn probabilities_of_a_half_nine_tenths_and_a_tenth_give_a_mean_loss_of_1_034() {
    let table = Tensor::new(&[[0.5_f32, 0.5], [0.1, 0.9]], &Device::Cpu).unwrap().log().unwrap();
    let weights = Tensors::from([(TABLE.into(), table)]);
    let pairs = counted(2, &[0, 1, 1, 0]);
    assert_near(frozen(&config(DENSE), &weights, &pairs).loss(&pairs), 1.034, 5e-4);
    assert_near(gradients(&config(DENSE), &weights, &full(&pairs), true).loss, 1.034, 5e-4);
}

#[test]
fn every_model_starts_at_ln_v_and_doubling_a_dataset_leaves_its_mean_loss_alone() {
    let ids = ids(41, 300, 0);
    let once = counted(41, &ids);
    let twice = PairCounts::from_sequences(41, &[&ids, &ids]).unwrap();
    for config in KINDS.map(config) {
        let start = starting_weights(&new(&config, &once).parameters(), 3).unwrap();
        assert_near(frozen(&config, &start, &once).loss(&once), 41_f64.ln(), 1e-6);
        let predictor = frozen(&config, &random_weights(&config, &once, "", 1), &once);
        assert_near(predictor.loss(&twice), predictor.loss(&once), 1e-12);
    }
}

#[test]
fn a_table_of_several_micro_batches_has_the_gradient_that_is_worked_out_by_hand() {
    let size = MICRO_BATCH_LOGITS.isqrt() + 500;
    // The last micro-batch has pairs too.
    let ids = Vec::from_iter(
        ids(size, 20_000, 0).into_iter().map(|id| (id + size as u32 - 9) % size as u32),
    );
    let pairs = counted(size, &ids);
    let weights = random_weights(&config(DENSE), &pairs, TABLE, 2);

    // Each token adds its row's softmax to the gradient, minus 1 at its target.
    let table = Vec::from_iter(values(&weights[TABLE]).into_iter().map(f64::from));
    let mut loss = 0.0;
    let mut sums = vec![0.0; table.len()];
    for (input, total) in pairs.input_totals().into_iter().enumerate() {
        let row = input * size..(input + 1) * size;
        let normalizer: f64 = table[row.clone()].iter().map(|logit| logit.exp()).sum();
        row.for_each(|cell| sums[cell] = total as f64 * table[cell].exp() / normalizer);
        loss += total as f64 * normalizer.ln();
    }
    for pair in ids.windows(2) {
        let cell = pair[0] as usize * size + pair[1] as usize;
        sums[cell] -= 1.0;
        loss -= table[cell];
    }
    for kernels in [true, false] {
        let found = gradients(&config(DENSE), &weights, &full(&pairs), kernels);
        assert_near(found.loss, loss / pairs.total() as f64, 1e-3);
        for (found, &sum) in values(&found.tensors[TABLE]).into_iter().zip(&sums) {
            assert_near(f64::from(found) * pairs.total() as f64, sum, 2e-3);
        }
    }
}

#[test]
fn a_table_looks_up_any_inputs_and_not_only_all_of_them() {
    let logits = Tensor::new(&[[1_f32, 2.0], [3.0, 4.0]], &Device::Cpu).unwrap();
    let table = table::Table { logits };
    let rows = |inputs: &[u32]| {
        let inputs = Tensor::new(inputs, &Device::Cpu).unwrap();
        values(&candle_core::Module::forward(&table, &inputs).unwrap())
    };
    assert_eq!([rows(&[0, 1]), rows(&[1, 0])], [[1.0, 2.0, 3.0, 4.0], [3.0, 4.0, 1.0, 2.0]]);
    assert_eq!(rows(&[0]), [1.0, 2.0]);
}

#[test]
fn a_correction_that_cancels_the_whole_background_leaves_the_loss_its_digits() {
    // Every pair is seen, and every pair weight all but removes its column.
    let ids = [0, 0, 1, 1, 0];
    let pairs = counted(2, &ids);
    let weights = [(BIAS, vec![0.5_f32, 0.0]), (PAIR_WEIGHTS, vec![-20.0, -21.0, -15.0, -14.0])];
    let weights = Tensors::from(
        weights.map(|(name, values)| (name.into(), Tensor::new(values, &Device::Cpu).unwrap())),
    );
    let expected = token_by_token(&weights, &pairs, &ids).unwrap();
    let found = |kernels| gradients(&config(BIASES_ALONE), &weights, &full(&pairs), kernels);
    assert_same(&found(false), &expected, 1e-5);
    assert_near(found(true).loss, expected.loss, 1e-5);
    assert_near(frozen(&config(BIASES_ALONE), &weights, &pairs).loss(&pairs), expected.loss, 1e-6);
}

/// Checks that the kernel gives the same bits on 1 and on 5 threads, and that its gradients match
/// its plain twin's.
#[track_caller]
fn assert_kernel_is_exact(config: &Config, pairs: &Arc<PairCounts>) {
    let weights = random_weights(config, pairs, "", 2);
    let on_threads = |threads| {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
        pool.install(|| gradients(config, &weights, &full(pairs), true))
    };
    let fast = on_threads(1);
    assert!(fast.tensors.values().map(values).eq(on_threads(5).tensors.values().map(values)));
    assert_near(fast.loss, frozen(config, &weights, pairs).loss(pairs), 1e-5);

    let plain = gradients(config, &weights, &full(pairs), false);
    assert_near(fast.loss, plain.loss, 1e-5);
    assert!(fast.tensors.keys().eq(plain.tensors.keys()));
    for (name, plain) in &plain.tensors {
        for (fast, plain) in values(&fast.tensors[name]).into_iter().zip(values(plain)) {
            // Gradients are compared in counts, so a pair that was lost would be off by about 1.
            let [fast, plain] = [fast, plain].map(|mean| f64::from(mean) * pairs.total() as f64);
            let tolerance = 0.02 + 1e-4 * plain.abs();
            assert!((fast - plain).abs() <= tolerance, "{name}: {fast} is not {plain}");
        }
    }
}

#[test]
fn large_models_agree_across_micro_batches_tasks_and_thread_counts() {
    for (kind, vocab_size, length) in
        [(KINDS[0], 70_000, 400_000), (BIASES_ALONE, 70_000, 400_000), (RANK, 3300, 20_000)]
    {
        let pairs = counted(vocab_size, &ids(vocab_size, length, 0));
        assert!(
            pairs.distinct() > MICRO_BATCH_PAIRS
                || vocab_size.pow(2) > MICRO_BATCH_LOGITS && kind == RANK
        );
        assert_kernel_is_exact(&config(kind), &pairs);
    }
}

#[test]
fn the_kernel_agrees_with_ordinary_operations_on_millions_of_pairs_in_long_rows() {
    // A third of all pairs, one to three times each. The last hundred tokens are never seen.
    let mut generator = generator(0, Stream::Batch, 0);
    let all = (0..3500).flat_map(|input| (0..3500).map(move |target| (input, target)));
    let entries = all.filter_map(|(input, target)| {
        let count = generator.random_range(1..=9);
        (count <= 3).then_some((input, target, count))
    });
    let pairs = Arc::new(PairCounts::from_sorted(3600, entries).unwrap());
    assert_kernel_is_exact(&config("model.classes=3"), &pairs);
}

#[test]
fn the_optimizer_does_not_change_the_objective() {
    let pairs = counted(60, &ids(60, 200, 0));
    let weights = random_weights(&config(KINDS[0]), &pairs, "", 2);
    let objective = |change: fn(&mut TrainConfig)| {
        let mut config = config(KINDS[0]);
        change(&mut config.train);
        let parameters = new(&config, &pairs).parameters();
        let penalties = parameters.iter().map(|own| [own.squares, own.discount, own.smoothing]);
        let gradients = gradients(&config, &weights, &full(&pairs), true).tensors;
        (Vec::from_iter(penalties), Vec::from_iter(gradients.values().map(values)))
    };
    let with_newton = objective(|train| train.optimizer = OptimizerKind::Newton);
    assert!(objective(|train| train.optimizer = OptimizerKind::Adam) == with_newton);
    assert!(objective(|train| train.optimizer = OptimizerKind::Sgd) == with_newton);
    assert!(objective(|train| train.discount_smoothing = 2.0) != with_newton);
    assert!(objective(|train| train.projection_penalty_scale = 2.0) != with_newton);
    assert!(objective(|train| train.unseen_weight = 2.0) != with_newton);
    assert!(objective(|train| train.unseen_margin = 2.0) != with_newton);
    assert!(objective(|train| train.class_smoothing = 2.0) != with_newton);
}

#[test]
fn the_kneser_ney_model_gives_every_pair_the_baselines_probability_even_at_huge_counts() {
    let ordinary = counted(90, &ids(90, 900, 0));
    let scale =
        |(input, target, count)| (input, target, if input == 7 { count << 50 } else { count });
    let huge = Arc::new(PairCounts::from_sorted(90, ordinary.iter().map(scale)).unwrap());
    for pairs in [ordinary, huge] {
        let architecture = new(&config("model.kind=kneser-ney"), &pairs);
        let predictor = architecture.freeze(&architecture.starting_weights(0).unwrap()).unwrap();
        let baseline = crate::baseline::KneserNey::new(&*pairs);
        for input in 0..90 {
            for (target, own) in (0..).zip(predictor.row(input)) {
                assert_near(own, baseline.probability(input, target).ln(), 2e-5);
            }
        }
    }
}

#[test]
fn singletons_stand_for_the_unseen_tokens_in_an_example_worked_out_by_hand() {
    // Tokens 1, 8 and 9 come once, and so does the run of 2s. Tokens 3 to 7 and 10 are unseen.
    let pairs = counted(11, &[0, 1, 0, 2, 2, 2, 0, 8, 9, 0]);
    let rows = RowMap::pooled(&pairs, &|id| id.to_string().into());
    // The bands of half an octave have IDs 3 to 4, 5 to 6, and 7 to 10.
    let first = rows.unseen_rows().start as u32;
    assert_eq!([3, 4, 5, 6, 7, 10].map(|id| rows.row_of[id] - first), [0, 0, 1, 1, 2, 2]);

    let mut train = config(KINDS[0]).train;
    (train.unseen_weight, train.unseen_margin) = (1.0, 0.5);
    let unseen = unseen::UnseenPairs::new(&pairs, &rows, &train);
    let further = 2.0 * 5.0 * 6.0 / 11.0;
    assert_near(unseen.after(0), 2.0 + 0.5 + 0.5 * further * 3.0 / 8.0, 1e-12);
    assert_near(unseen.after(1), 0.5 * further / 8.0, 1e-12);
    let bands = unseen.bands();
    assert!(bands.len() == 3 && bands[0] == bands[1] && bands[2] > bands[1]);
    assert_near(bands.iter().sum(), 1.0, 1e-12);

    // Singletons lead to token 0 three times, and to singletons three times.
    let after_unseen = unseen.after_unseen(&vec![0.0; rows.len()]);
    assert_near(after_unseen[rows.row_of[0] as usize], 0.5 * 3.0, 1e-12);
    assert!(after_unseen[rows.len() - 1] > 0.5 * 3.0);
}

#[test]
fn the_tail_shares_rows_by_spelling_and_the_rows_are_bounded() {
    let words = ["the", "walked", "waited", "walking", "never seen"];
    let pairs = counted(5, &[0, 1, 0, 2, 0, 3, 0]);
    assert_eq!(RowMap::pooled(&pairs, &|id| words[id as usize].into()).row_of, [0, 1, 1, 2, 3]);
    let every_word_thrice = Vec::from_iter((0..300_000).map(|at| at % 100_000));
    let spelling = |id: u32| {
        String::from_iter([id % 97, id / 97 % 89, id % 83].map(|code| char::from(32 + code as u8)))
            .into()
    };
    assert_eq!(
        RowMap::pooled(&counted(100_000, &every_word_thrice), &spelling).len(),
        32_768 + 8192 + 2
    );
}

#[test]
fn a_model_that_cannot_fit_is_refused_with_its_size_and_the_remedy() {
    let refusal = |kind, vocab_size, pairs| {
        check_size(&config(kind), vocab_size, pairs).err().map(|error| error.to_string())
    };
    assert_eq!([refusal(DENSE, 1000, 1000), refusal(KINDS[0], 500_000, 1_000_000)], [None, None]);
    assert!(
        refusal(DENSE, 50_257, 0)
            .is_some_and(|message| message.contains(" GB") && message.contains("sparse"))
    );
    assert!(
        refusal(KINDS[0], 1 << 30, 1 << 40)
            .is_some_and(|message| message.contains(" TB") && message.contains("tokenizer."))
    );
}

#[test]
fn draws_without_a_row_follow_the_row_and_skip_ids_that_are_not_allowed() {
    const DRAWS: usize = 60_000;
    let pairs = counted(30, &ids(30, 200, 0));
    for config in [KINDS[0], BIASES_ALONE].map(config) {
        let predictor = Arc::new(frozen(&config, &random_weights(&config, &pairs, "", 4), &pairs));
        let mut drawer = Drawer::new(&predictor).unwrap();
        let mut generator = generator(0, Stream::Sample, 0);
        for input in [0, 5, 29] {
            let mut counts = [0.0; 30];
            let draws =
                std::iter::repeat_with(|| drawer.draw(input, |id| id != 28, &mut generator));
            draws.flatten().take(DRAWS).for_each(|token| counts[token as usize] += 1.0);
            let row = predictor.row(input);
            assert_eq!(counts[28], 0.0);
            for (target, count) in
                counts.into_iter().enumerate().filter(|&(target, _)| target != 28)
            {
                let expected = DRAWS as f64 * row[target].exp() / (1.0 - row[28].exp());
                assert_near(count, expected, 4.5 * expected.sqrt() + 1.0);
            }
        }
    }
}

/// The tokens that sampling may draw after `input`, likeliest first, with their probabilities.
fn tempered_row(
    predictor: &Predictor,
    input: u32,
    temperature: f64,
    top_p: f64,
) -> Vec<(u32, f64)> {
    let row = predictor.likeliest(input, usize::MAX, |id| id % 100 != 7);
    let weight = |&(id, logit): &(u32, f64)| (id, ((logit - row[0].1) / temperature).exp());
    let mut weights = Vec::from_iter(row.iter().map(weight));
    let wanted = top_p * weights.iter().map(|(_, weight)| weight).sum::<f64>();
    let mut total = 0.0;
    weights.retain(|(_, weight)| {
        let is_kept = total < wanted;
        total += if is_kept { *weight } else { 0.0 };
        is_kept
    });
    weights.into_iter().map(|(id, weight)| (id, weight / total)).collect()
}

#[test]
fn tempered_draws_from_a_large_vocabulary_follow_the_sorted_row() {
    const DRAWS: usize = 8000;
    const SIZE: usize = 40_000;
    let pairs = counted(SIZE, &ids(SIZE, 30_000, 0));
    let random = random_weights(&config(KINDS[0]), &pairs, "", 4);
    // At the start every token ties, and top-p keeps those with the lowest IDs.
    let tied = new(&config(BIASES_ALONE), &pairs).starting_weights(0).unwrap();
    for (kind, weights) in [(KINDS[0], random), (BIASES_ALONE, tied)] {
        let predictor = Arc::new(frozen(&config(kind), &weights, &pairs));
        for (input, temperature, top_p) in
            [(0, 0.3, 1.0), (5, 1.0, 0.9), (0, 0.2, 0.004), (39_999, 3.0, 0.5), (0, 1e-9, 1.0)]
        {
            let mut drawer =
                TemperedDrawer::new(&predictor, temperature, top_p, |id| id % 100 != 7).unwrap();
            let mut generator = generator(0, Stream::Sample, 0);
            let mut counts = vec![0.0; SIZE];
            (0..DRAWS).for_each(|_| counts[drawer.draw(input, &mut generator) as usize] += 1.0);

            let row = tempered_row(&predictor, input, temperature, top_p);
            assert_eq!(row.iter().map(|&(id, _)| counts[id as usize]).sum::<f64>(), DRAWS as f64);
            for ranks in row.chunks(row.len().div_ceil(20)) {
                let count: f64 = ranks.iter().map(|&(id, _)| counts[id as usize]).sum();
                let expected = DRAWS as f64 * ranks.iter().map(|(_, share)| share).sum::<f64>();
                assert_near(count, expected, 4.5 * expected.sqrt() + 1.0);
            }
        }
    }
}

#[test]
fn pairs_scored_together_and_whole_rows_have_the_bits_of_pairs_scored_one_by_one() {
    // A small vocabulary's rows are kept whole, and a large one's pairs are searched for.
    let cases = KINDS.into_iter().flat_map(|kind| [(config(kind), 300), (config(kind), 2100)]);
    for (config, size) in cases {
        let pairs = counted(size, &ids(size, 20_000, 0));
        let scored = ids(size, 700, 1);
        let (inputs, targets) = crate::dataset::shift(&scored);
        let predictor = frozen(&config, &random_weights(&config, &pairs, "", 4), &pairs);
        let mut together = vec![0.0; inputs.len()];
        predictor.write_log_probabilities(inputs, targets, &mut together);
        for ((&input, &target), together) in inputs.iter().zip(targets).zip(together) {
            let alone = predictor.log_probability(input, target);
            assert_eq!([together, predictor.row(input)[target as usize]], [alone; 2]);
        }
    }
}

#[test]
fn a_row_too_long_for_one_task_sums_to_one() {
    let entries = (0..40_000).map(|target| (0, target, 1));
    let pairs = Arc::new(PairCounts::from_sorted(50_000, entries).unwrap());
    let config = config(KINDS[0]);
    let predictor = frozen(&config, &random_weights(&config, &pairs, "", 4), &pairs);
    assert_near(predictor.row(0).into_iter().map(f64::exp).sum(), 1.0, 1e-9);
}

#[test]
fn the_nearest_back_off_sums_to_one_and_gives_each_target_its_unseen_count() {
    let pairs = counted(40, &ids(40, 300, 0));
    for kind in [KINDS[0], BIASES_ALONE, RANK] {
        let predictor =
            frozen(&config(kind), &random_weights(&config(kind), &pairs, "", 4), &pairs);
        let back_off = BackOff::new(&predictor);
        assert_eq!(back_off.is_exact, kind == BIASES_ALONE);
        let mut counts = vec![0.0; 40];
        let mut wanted = vec![0.0; 40];
        for (input, total) in (0..).zip(pairs.input_totals()) {
            let mut sum: f64 = predictor.seen_probabilities(input).sum();
            for target in (0..40).filter(|&target| pairs.find(input, target as u32).is_none()) {
                let probability = back_off.factors[input as usize] * back_off.shared[target];
                sum += probability;
                counts[target] += total as f64 * probability;
                wanted[target] +=
                    total as f64 * predictor.log_probability(input, target as u32).exp();
            }
            assert_near(sum, 1.0, 1e-9);
        }
        counts
            .into_iter()
            .zip(wanted)
            .for_each(|(count, wanted)| assert_near(count, wanted, 1e-2 * wanted + 1e-4));
    }
}

const ANY_OUTLIERS: [&str; 8] = [
    "",
    TABLE,
    BIAS,
    PAIR_WEIGHTS,
    INPUT_FACTORS,
    TARGET_FACTORS,
    UNSEEN_TARGET_FACTORS,
    BAND_BIASES,
];

proptest! {
    #![proptest_config(seeded(40))]

    #[test]
    fn weighting_by_counts_equals_cross_entropy_token_by_token(
        (vocab_size, length, seed) in (2..90_usize, 2..900_usize, any::<u64>()),
    ) {
        let ids = ids(vocab_size, length, seed);
        let pairs = counted(vocab_size, &ids);
        for config in KINDS.map(config) {
            // The sparse model's floors are part of it, so only a table has outliers here.
            let weights = random_weights(&config, &pairs, TABLE, seed);
            let expected = token_by_token(&weights, &pairs, &ids).unwrap();
            for kernels in [false, true] {
                assert_same(&gradients(&config, &weights, &full(&pairs), kernels), &expected, 2e-4);
            }
            assert_near(frozen(&config, &weights, &pairs).loss(&pairs), expected.loss, 1e-5);
        }
    }

    #[test]
    fn the_sparse_kernel_equals_ordinary_operations_whatever_the_weights(
        (vocab_size, length, seed) in (2..150_usize, 2..3000_usize, any::<u64>()),
        classes in prop::sample::select(&[0, 1, 5, 32, 33, 70][..]),
        size in prop_oneof![Just(BatchSize::Full), (1..500_u64).prop_map(BatchSize::Pairs)],
        outliers in prop::sample::select(&ANY_OUTLIERS[..]),
        has_full_rows: bool,
    ) {
        let mut ids = ids(vocab_size, length, seed);
        ids.extend((0..vocab_size as u32).flat_map(|target| [0, target]).filter(|_| has_full_rows));
        let config = config(&format!("model.classes={classes}"));
        let pairs = counted(vocab_size, &ids);
        let start = random_weights(&config, &pairs, "", seed);
        let variables = variables(&start, &Device::Cpu).unwrap();
        let model = new(&config, &pairs).model(&variables);
        // The second step reuses the kernel's buffers, which still hold the first step's values.
        for (step, outliers) in [(0, outliers), (1, "")] {
            let weights = random_weights(&config, &pairs, outliers, seed);
            let batch = Batches::new(&pairs, size, seed).at(step);
            weights.iter().for_each(|(name, tensor)| variables[name].set(tensor).unwrap());
            let fast = passes(&*model, &variables, &batch);
            assert_same(&fast, &gradients(&config, &weights, &batch, false), 5e-4);
        }
    }

    #[test]
    fn the_likeliest_tokens_are_those_of_whole_rows(
        (vocab_size, length, seed) in (2..400_usize, 2..900_usize, any::<u64>()),
        count in 1..6_usize,
    ) {
        let pairs = counted(vocab_size, &ids(vocab_size, length, seed));
        for config in KINDS.map(config) {
            let predictor = frozen(&config, &random_weights(&config, &pairs, "", seed), &pairs);
            for input in (0..vocab_size as u32).step_by(7) {
                let mut row = predictor.row(input).split_off(1);
                row.sort_by(|a, b| b.total_cmp(a));
                let found = predictor.likeliest(input, count, |id| id != 0);
                prop_assert_eq!(found.len(), count.min(row.len()));
                for ((_, found), expected) in found.into_iter().zip(row) {
                    assert_near(found, expected, 1e-9);
                }
            }
        }
    }

    #[test]
    fn every_row_sums_to_one_unseen_inputs_included(
        (vocab_size, length, seed) in (2..90_usize, 2..900_usize, any::<u64>()),
        outliers in prop::sample::select(&ANY_OUTLIERS[..]),
    ) {
        let pairs = counted(vocab_size, &ids(vocab_size, length, seed));
        for config in KINDS.map(config) {
            let weights = random_weights(&config, &pairs, outliers, seed);
            let predictor = frozen(&config, &weights, &pairs);
            for input in 0..vocab_size as u32 {
                let row = predictor.row(input);
                assert_near(row.iter().copied().map(f64::exp).sum(), 1.0, 1e-6);
                for (target, own) in (0..).zip(row) {
                    assert_near(predictor.log_probability(input, target), own, 1e-9);
                }
            }
        }
    }
}

#[cfg(feature = "cuda")]
#[test]
fn cuda_gives_the_gradients_of_the_cpu() {
    let pairs = counted(1203, &ids(1203, 20_000, 0));
    let on_cpu = config(DENSE);
    let mut on_gpu = on_cpu.clone();
    on_gpu.train.device = crate::config::DeviceKind::Cuda;
    let weights = random_weights(&on_cpu, &pairs, "", 2);
    assert_same(
        &gradients(&on_gpu, &weights, &full(&pairs), false),
        &gradients(&on_cpu, &weights, &full(&pairs), true),
        1e-4,
    );
}
