use std::sync::Arc;

use candle_core::{Device, Tensor, Var};
use proptest::prelude::*;
use rand::Rng;

use super::classes::{Classes, EMBEDDINGS, OWN_FACTORS, PROJECTIONS, Roster, WIDTH};
use super::loss::cross_entropy;
use super::parameter::*;
use super::table::TABLE;
use super::*;
use crate::config::{BatchSize, Config};
use crate::dataset::{Batches, PairCounts};
use crate::random::{Stream, generator};
use crate::testing::{assert_near, config, seeded};

const KINDS: [&str; 4] = ["model.kind=table", "model.classes=0", "model.rank=5", "model.classes=7"];

/// Spellings that share some first and last characters.
fn spelling(id: u32) -> String {
    format!("{id}é{}", id % 3)
}

fn new(config: &Config, pairs: &Arc<PairCounts>) -> Box<dyn Model> {
    super::new(config, pairs, &spelling)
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

/// Weights in -1..1. One in twenty of those in `outliers`, if it is named, is up to 120 times that.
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

fn gradients(config: &Config, weights: &Tensors, batch: &Batch, kernels: bool) -> Gradients {
    let mut config = config.clone();
    config.train.kernels = kernels;
    let variables = variables(weights, &device(config.train.device).unwrap()).unwrap();
    new(&config, &batch.pairs).gradients(&variables, batch).unwrap()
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

/// The V x V matrix of `ln sum over k of exp(e[i, k] + u[j, k])`, from dense matrices that pick each
/// token's weights.
fn class_logits(variables: &Variables, pairs: &Arc<PairCounts>) -> candle_core::Result<Tensor> {
    let (roster, size) = (Roster::new(pairs, &spelling), pairs.vocab_size());
    let (mut embeddings, mut factors) = (
        vec![vec![0_f64; roster.embeddings()]; size],
        vec![vec![0_f64; roster.with_factors]; size],
    );
    for (place, &token) in roster.tokens.iter().enumerate() {
        let (token, rank) = (token as usize, roster.ranks[place] as usize);
        roster.features[place].iter().for_each(|&row| embeddings[token][row as usize] += 1.0);
        embeddings[token][..roster.with_embedding]
            .get_mut(rank)
            .into_iter()
            .for_each(|pick| *pick = 1.0);
        factors[token].get_mut(rank).into_iter().for_each(|pick| *pick = 1.0);
    }
    let (x, factors) = (
        Tensor::new(embeddings, &Device::Cpu)?.matmul(&variables[EMBEDDINGS])?,
        Tensor::new(factors, &Device::Cpu)?,
    );
    assert_eq!(x.dims(), [size, WIDTH]);
    let role = |role: usize| {
        factors.matmul(&variables[OWN_FACTORS[role]])? + x.matmul(&variables[PROJECTIONS[role]])?
    };
    role(0)?.unsqueeze(1)?.broadcast_add(&role(1)?.unsqueeze(0)?)?.log_sum_exp(2)
}

/// The textbook computation: a row of logits for every token of the text, in f64.
fn token_by_token(
    weights: &Tensors,
    pairs: &Arc<PairCounts>,
    ids: &[u32],
) -> candle_core::Result<Gradients> {
    let (device, size) = (Device::Cpu, pairs.vocab_size());
    let wide = |tensor: &Tensor| {
        Var::from_tensor(&tensor.to_dtype(candle_core::DType::F64).unwrap()).unwrap()
    };
    let variables: Variables = weights.iter().map(|(&name, tensor)| (name, wide(tensor))).collect();
    let mut table = variables.get(TABLE).map(|table| table.as_tensor().clone());
    if table.is_none() {
        let cells = Tensor::from_iter(
            pairs.iter().map(|(input, target, _)| input * size as u32 + target),
            &device,
        )?;
        let mut logits = variables[BIAS].broadcast_as((size, size))?.contiguous()?;
        if variables.contains_key(EMBEDDINGS) {
            logits = (logits + class_logits(&variables, pairs)?)?;
        } else if let Some(input_factors) = variables.get(INPUT_FACTORS) {
            logits = (logits + input_factors.matmul(&variables[OUTPUT_FACTORS].t()?)?)?;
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
    let roster = Roster::new(pairs, &spelling);
    let unseen = Vec::from_iter((0..size as u32).filter(|&id| roster.place(id as usize).is_none()));
    let mut objective = loss.clone();
    if variables.contains_key(EMBEDDINGS) && !unseen.is_empty() {
        // Each pair whose target came once is also a pair with some unseen target.
        let is_once = |target: &u32| targets.iter().filter(|&other| other == target).count() == 1;
        let weights =
            Tensor::from_iter(targets.iter().map(|target| f64::from(is_once(target))), &device)?;
        let of_unseen = logits.index_select(&Tensor::new(unseen, &device)?, 1)?.log_sum_exp(1)?;
        objective = (objective - ((of_unseen - logits.log_sum_exp(1)?)? * weights)?.mean_all()?)?;
    }
    let gradients = objective.backward()?;
    let narrow = |variable: &Var| {
        gradients.get(variable).unwrap().to_dtype(candle_core::DType::F32).unwrap()
    };
    Ok(Gradients {
        loss: loss.to_scalar()?,
        tensors: variables.iter().map(|(&name, variable)| (name, narrow(variable))).collect(),
    })
}

#[test]
fn logits_2_1_0_give_the_losses_in_the_manual() {
    let logits = Tensor::new(&[[2_f32, 1.0, 0.0]], &Device::Cpu).unwrap();
    for (shares, expected) in
        [([1_f32, 0.0, 0.0], 0.408), ([0.0, 1.0, 0.0], 1.408), ([0.0, 0.0, 1.0], 2.408)]
    {
        let loss = cross_entropy(&logits, &Tensor::new(&[shares], &Device::Cpu).unwrap()).unwrap();
        assert_near(loss.to_scalar::<f32>().unwrap().into(), expected, 5e-4);
    }
}

#[test]
fn probabilities_of_a_half_nine_tenths_and_a_tenth_give_a_mean_loss_of_1_034() {
    let table = Tensor::new(&[[0.5_f32, 0.5], [0.1, 0.9]], &Device::Cpu).unwrap().log().unwrap();
    let (weights, pairs) = (Tensors::from([(TABLE, table)]), counted(2, &[0, 1, 1, 0]));
    assert_near(frozen(&config(&[KINDS[0]]), &weights, &pairs).loss(&pairs), 1.034, 5e-4);
    assert_near(
        gradients(&config(&[KINDS[0]]), &weights, &Batch::new(&pairs, pairs.counts()), true).loss,
        1.034,
        5e-4,
    );
}

#[test]
fn every_model_starts_at_ln_v_and_doubling_a_dataset_leaves_its_mean_loss_alone() {
    let ids = ids(41, 300, 0);
    let (once, twice) = (counted(41, &ids), PairCounts::from_sequences(41, &[&ids, &ids]).unwrap());
    for config in KINDS.map(|kind| config(&[kind])) {
        assert_near(
            frozen(&config, &new(&config, &once).starting_weights(3).unwrap(), &once).loss(&once),
            41_f64.ln(),
            1e-6,
        );
        let predictor = frozen(&config, &random_weights(&config, &once, "", 1), &once);
        assert_near(predictor.loss(&twice), predictor.loss(&once), 1e-12);
    }
}

#[test]
fn a_table_of_several_tiles_has_the_gradient_that_is_worked_out_by_hand() {
    let (size, penalty) = (1203, 3.0);
    let (config, ids) = (config(&[KINDS[0], "train.pair_penalty=3"]), ids(size, 20_000, 0));
    let pairs = counted(size, &ids);
    let (weights, batch) =
        (random_weights(&config, &pairs, "", 2), Batch::new(&pairs, pairs.counts()));
    assert!(loss::tiles(&batch).len() > 1);

    // Each token adds its row's softmax, less 1 at its target.
    let table = Vec::from_iter(values(&weights[TABLE]).into_iter().map(f64::from));
    let (mut loss, mut sums) =
        (0.0, Vec::from_iter(table.iter().map(|weight| 2.0 * penalty * weight)));
    for pair in ids.windows(2) {
        let (row, target) = (pair[0] as usize * size, pair[1] as usize);
        let normalizer: f64 = table[row..][..size].iter().map(|logit| logit.exp()).sum();
        (row..row + size).for_each(|cell| sums[cell] += table[cell].exp() / normalizer);
        sums[row + target] -= 1.0;
        loss += normalizer.ln() - table[row + target];
    }
    let (found, tokens) = (gradients(&config, &weights, &batch, true), pairs.total() as f64);
    assert_near(found.loss, loss / tokens, 1e-3);
    for (found, sum) in values(&found.tensors[TABLE]).into_iter().zip(sums) {
        assert_near(f64::from(found) * tokens, sum, 1e-3);
    }
}

#[test]
fn a_correction_that_cancels_the_whole_background_loses_no_digits() {
    // Every pair is seen, and every pair weight all but removes its column.
    let ids = [0, 0, 1, 1, 0];
    let pairs = counted(2, &ids);
    let weights = Tensors::from(
        [(BIAS, vec![0.5_f32, 0.0]), (PAIR_WEIGHTS, vec![-60.0, -61.0, -15.0, -14.0])]
            .map(|(name, values)| (name, Tensor::new(values, &Device::Cpu).unwrap())),
    );
    let (config, expected) = (
        config(&[&NO_PENALTIES[..], &[KINDS[1]]].concat()),
        token_by_token(&weights, &pairs, &ids).unwrap(),
    );
    for kernels in [false, true] {
        assert_same(
            &gradients(&config, &weights, &Batch::new(&pairs, pairs.counts()), kernels),
            &expected,
            1e-5,
        );
    }
    assert_near(frozen(&config, &weights, &pairs).loss(&pairs), expected.loss, 1e-9);
}

#[test]
fn large_models_agree_across_tiles_tasks_and_thread_counts() {
    let pairs = counted(1203, &ids(1203, 150_000, 0));
    let batch = Batch::new(&pairs, pairs.counts());
    for config in KINDS.map(|kind| config(&[kind])) {
        let weights = random_weights(&config, &pairs, "", 2);
        let on_threads = |threads| {
            rayon::ThreadPoolBuilder::new()
                .num_threads(threads)
                .build()
                .unwrap()
                .install(|| gradients(&config, &weights, &batch, true))
        };
        let (one, five) = (on_threads(1), on_threads(5));
        assert!(one.tensors.values().map(values).eq(five.tensors.values().map(values)));
        assert_same(&one, &gradients(&config, &weights, &batch, false), 1e-4);
        assert_near(one.loss, frozen(&config, &weights, &pairs).loss(&pairs), 1e-4);
    }
}

#[test]
fn a_model_past_its_limit_is_refused_with_its_size_and_the_remedy() {
    let refusal = |setting, vocab_size| {
        check_size(&config(&[setting]).model, vocab_size).err().map(|error| error.to_string())
    };
    assert_eq!([refusal(KINDS[0], 16_384), refusal("model.rank=100", 500_000)], [None, None]);
    assert!(
        refusal(KINDS[0], 50_257)
            .is_some_and(|message| message.contains("40.4 GB") && message.contains("sparse"))
    );
    assert!(
        refusal("model.rank=128", 500_000).is_some_and(
            |message| message.contains("2.0 GB") && message.contains("model.rank to 100")
        )
    );
}

#[test]
fn draws_without_a_row_follow_the_row_and_skip_ids_that_are_not_allowed() {
    const DRAWS: usize = 60_000;
    let pairs = counted(30, &ids(30, 200, 0));
    for config in [KINDS[1], KINDS[3]].map(|kind| config(&[kind])) {
        let predictor = Arc::new(frozen(&config, &random_weights(&config, &pairs, "", 4), &pairs));
        let (mut drawer, mut generator) =
            (Drawer::new(&predictor), generator(0, Stream::Sample, 0));
        for input in [0, 5, 29] {
            let mut counts = [0.0; 30];
            for _ in 0..DRAWS {
                counts[drawer.draw(input, |id| id != 28, &mut generator).unwrap() as usize] += 1.0;
            }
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

#[test]
fn the_nearest_back_off_sums_to_one_and_gives_each_target_its_unseen_count() {
    let pairs = counted(40, &ids(40, 300, 0));
    let totals = Vec::from_iter(pairs.input_totals().into_iter().map(|total| total as f64));
    for config in KINDS[1..].iter().map(|kind| config(&[kind])) {
        let predictor = frozen(&config, &random_weights(&config, &pairs, "", 4), &pairs);
        let (back_off, mut counts) = (BackOff::new(&predictor), vec![0.0; 40]);
        assert_eq!(back_off.is_exact, config.model.classes + config.model.rank == 0);
        for (input, total) in totals.iter().enumerate() {
            let mut sum: f64 = predictor.seen_probabilities(input as u32).sum();
            for target in
                (0..40).filter(|&target| pairs.find(input as u32, target as u32).is_none())
            {
                let probability = back_off.factors[input] * back_off.shared[target];
                (sum, counts[target]) = (sum + probability, counts[target] + total * probability);
            }
            assert_near(sum, 1.0, 1e-9);
        }
        for (count, wanted) in
            counts.into_iter().zip(predictor.background_and_unseen_counts(&totals).1)
        {
            assert_near(count, wanted, 1e-2 * wanted + 1e-4);
        }
    }
}

const NO_PENALTIES: [&str; 4] =
    ["train.discount=0", "train.pair_penalty=0", "train.bias_penalty=0", "train.factor_penalty=0"];

proptest! {
    #![proptest_config(seeded(60))]

    #[test]
    fn weighting_by_counts_equals_cross_entropy_token_by_token(
        (vocab_size, length, seed) in (2..90_usize, 2..900_usize, any::<u64>()),
        outliers in prop::sample::select(&["", TABLE, BIAS, PAIR_WEIGHTS, INPUT_FACTORS][..]),
    ) {
        let ids = ids(vocab_size, length, seed);
        let pairs = counted(vocab_size, &ids);
        for kind in KINDS {
            let config = config(&[&NO_PENALTIES[..], &[kind]].concat());
            let weights = random_weights(&config, &pairs, outliers, seed);
            let expected = token_by_token(&weights, &pairs, &ids).unwrap();
            for kernels in [false, true] {
                assert_same(
                    &gradients(&config, &weights, &Batch::new(&pairs, pairs.counts()), kernels),
                    &expected,
                    2e-4,
                );
            }
            // A frozen model holds a class to e^-69 of its token's highest.
            if kind != KINDS[3] || outliers != INPUT_FACTORS {
                assert_near(frozen(&config, &weights, &pairs).loss(&pairs), expected.loss, 1e-5);
            }
        }
    }

    #[test]
    fn kernels_equal_ordinary_operations_with_penalties_and_sampled_batches(
        (vocab_size, length, seed) in (2..150_usize, 2..3000_usize, any::<u64>()),
        rank in prop::sample::select(&[0, 1, 7, 16, 33][..]),
        size in prop_oneof![Just(BatchSize::Full), (1..500_u64).prop_map(BatchSize::Pairs)],
        outliers in prop::sample::select(&["", BIAS, PAIR_WEIGHTS][..]),
    ) {
        let (config, pairs) = (
            config(&[KINDS[1], &format!("model.rank={rank}")]),
            counted(vocab_size, &ids(vocab_size, length, seed)),
        );
        let mut weights = random_weights(&config, &pairs, outliers, seed);
        // Tokens with equal factors share a point in the kernel.
        for factors in [INPUT_FACTORS, OUTPUT_FACTORS].iter().filter(|_| rank > 0) {
            let rows = Tensor::from_iter(
                (0..vocab_size as u32).map(|token| token.min(vocab_size as u32 * 2 / 3)),
                &Device::Cpu,
            )
            .unwrap();
            weights.insert(factors, weights[factors].index_select(&rows, 0).unwrap());
        }
        let batches = Batches::new(&pairs, size, seed);
        assert_same(
            &gradients(&config, &weights, &batches.at(1), true),
            &gradients(&config, &weights, &batches.at(1), false),
            2e-4,
        );
    }

    #[test]
    fn the_class_kernel_equals_ordinary_operations_and_declines_only_past_its_range(
        (vocab_size, length, seed) in (2..150_usize, 2..3000_usize, any::<u64>()),
        classes in prop::sample::select(&[1, 5, 32, 33, 70][..]),
        size in prop_oneof![Just(BatchSize::Full), (1..500_u64).prop_map(BatchSize::Pairs)],
        outliers in prop::sample::select(&["", BIAS, PAIR_WEIGHTS, INPUT_FACTORS, OUTPUT_FACTORS][..]),
        has_full_rows: bool,
    ) {
        let mut ids = ids(vocab_size, length, seed);
        ids.extend((0..vocab_size as u32).flat_map(|target| [0, target]).filter(|_| has_full_rows));
        let (config, pairs) = (config(&[&format!("model.classes={classes}")]), counted(vocab_size, &ids));
        let (mut model, batches) = (Classes::new(&config, &pairs, &spelling), Batches::new(&pairs, size, seed));
        let wild = random_weights(&config, &pairs, outliers, seed);
        // The pair weights stay high: a low one may cancel a whole row, which is past the range.
        let tamed = |(&name, tensor): (_, &Tensor)| {
            (name, tensor.clamp(if name == PAIR_WEIGHTS { -1_f32 } else { -9.0 }, 9.0).unwrap())
        };
        // The second call finds the first one's values in the kernel's memory.
        for (step, weights) in [wild.clone(), wild.iter().map(tamed).collect()].iter().enumerate() {
            let batch = batches.at(step as u64);
            match model.kernel_gradients(&variables(weights, &Device::Cpu).unwrap(), &batch).unwrap() {
                Some(fast) => assert_same(&fast, &gradients(&config, weights, &batch, false), 2e-4),
                None => prop_assert!(step == 0 && !outliers.is_empty()),
            }
        }
    }

    #[test]
    fn the_likeliest_token_and_the_background_counts_are_those_of_whole_rows(
        (vocab_size, length, seed) in (2..90_usize, 2..300_usize, any::<u64>()),
    ) {
        let pairs = counted(vocab_size, &ids(vocab_size, length, seed));
        let totals = Vec::from_iter(pairs.input_totals().into_iter().map(|total| total as f64));
        for config in KINDS.map(|kind| config(&[kind])) {
            let (predictor, mut unseen) = (frozen(&config, &random_weights(&config, &pairs, "", seed), &pairs), vec![0.0; vocab_size]);
            for input in 0..vocab_size as u32 {
                let row = predictor.row(input);
                prop_assert!(row.iter().all(|&other| other <= row[predictor.likeliest(input) as usize] + 1e-9));
                for target in (0..vocab_size).filter(|&target| pairs.find(input, target as u32).is_none()) {
                    unseen[target] += totals[input as usize] * row[target].exp();
                }
            }
            for (found, expected) in predictor.background_and_unseen_counts(&totals).1.into_iter().zip(unseen) {
                assert_near(found, expected, 1e-3);
            }
        }
    }

    #[test]
    fn every_row_sums_to_one_unseen_inputs_included(
        (vocab_size, length, seed) in (2..90_usize, 2..900_usize, any::<u64>()),
        outliers in prop::sample::select(&["", TABLE, BIAS, PAIR_WEIGHTS, OUTPUT_FACTORS][..]),
    ) {
        let pairs = counted(vocab_size, &ids(vocab_size, length, seed));
        for config in KINDS.map(|kind| config(&[kind])) {
            let predictor =
                frozen(&config, &random_weights(&config, &pairs, outliers, seed), &pairs);
            for input in 0..vocab_size as u32 {
                assert_near(predictor.row(input).into_iter().map(f64::exp).sum(), 1.0, 1e-12);
                assert_near(
                    (0..vocab_size as u32)
                        .map(|target| predictor.log_probability(input, target).exp())
                        .sum(),
                    1.0,
                    3e-5,
                );
            }
        }
    }
}

#[cfg(feature = "cuda")]
#[test]
fn cuda_gives_the_gradients_of_the_cpu() {
    let pairs = counted(1203, &ids(1203, 20_000, 0));
    let batch = Batch::new(&pairs, pairs.counts());
    for kind in KINDS {
        let (on_cpu, on_gpu) = (config(&[kind]), config(&[kind, "train.device=cuda"]));
        let weights = random_weights(&on_cpu, &pairs, "", 2);
        assert_same(
            &gradients(&on_gpu, &weights, &batch, false),
            &gradients(&on_cpu, &weights, &batch, true),
            1e-4,
        );
    }
}
