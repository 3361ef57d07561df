use std::sync::{Arc, LazyLock};

use proptest::prelude::*;

use super::batch::PairSampler;
use super::count::count_in_chunks;
use super::tally::Tally;
use super::*;
use crate::config::{BatchSize, TokenizerKind};
use crate::corpus::Split;
use crate::testing::{assert_near, held_out, seeded};
use crate::tokenizer::Tokenizer;
use crate::tokenizer::tests::{
    BUILT_IN, TEXT, adopted, bert_style, gpt2_style, sentencepiece_style,
};

#[test]
fn targets_are_the_inputs_shifted_by_one() {
    assert_eq!(shift(&[4, 8, 9]), (&[4, 8][..], &[8, 9][..]));
    assert_eq!(shift(&[4]), shift(&[]));
    let pairs = PairCounts::from_sequences(10, &[&[4, 8, 9][..], &[4, 8]]).unwrap();
    assert_eq!(pairs.iter().collect::<Vec<_>>(), [(4, 8, 2), (8, 9, 1)]);
}

#[test]
fn the_floor_is_the_conditional_entropy() {
    // After 0 comes 1 or 2, evenly. After 1 comes 0, always.
    let pairs = PairCounts::from_sequences(3, &[[0, 1, 0, 2]]).unwrap();
    assert_near(pairs.floor(), 2.0 / 3.0 * 2_f64.ln(), 1e-12);
}

#[test]
fn counts_go_past_32_bits() {
    let pairs = Arc::new(PairCounts::from_sorted(2, [(0, 0, 3 << 40), (0, 1, 1 << 40)]).unwrap());
    assert_eq!(pairs.total(), 1 << 42);
    assert_eq!(Batches::new(&pairs, BatchSize::Full, 0).at(0).shares, [0.75, 0.25]);
    assert_near(
        Batches::new(&pairs, BatchSize::Pairs(100_000), 0).at(0).shares[0].into(),
        0.75,
        0.01,
    );
}

#[test]
fn more_distinct_pairs_than_an_index_holds_are_refused() {
    assert!(PairCounts::check_distinct((1 << 32) - 1).is_ok());
    let refusal = PairCounts::check_distinct(1 << 32).unwrap_err().to_string();
    assert!(refusal.contains("4,294,967,296 distinct pairs, past the limit"), "{refusal}");
}

#[test]
fn a_batch_depends_on_its_seed_and_step_alone() {
    let pairs = Arc::new(
        PairCounts::from_sequences(7, &[Vec::from_iter((0..500).map(|at| at * at / 3 % 7))])
            .unwrap(),
    );
    let batch =
        |seed, step| Batches::new(&pairs, BatchSize::Pairs(64), seed).at(step).shares.clone();
    let used = Batches::new(&pairs, BatchSize::Pairs(64), 1);
    used.at(4);
    assert_eq!(used.at(5).shares, batch(1, 5));
    assert!(batch(1, 5) != batch(1, 6) && batch(1, 5) != batch(2, 5));
    assert_eq!(batch(1, 5).iter().sum::<f32>(), 1.0);
}

proptest! {
    #![proptest_config(seeded(24))]

    #[test]
    fn the_tally_counts_as_a_plain_map_does(
        sequences in prop::collection::vec(prop::collection::vec(0..300_u32, 0..12_000), 1..6),
        vocab_size in prop::sample::select(&[300, 100_000][..]),
    ) {
        // In the large vocabulary, some blocks of IDs are all low and others are not.
        let spread = |id: &u32| if *id == 0 { vocab_size as u32 - 1 } else { *id };
        let spread = |ids: &Vec<u32>| Vec::from_iter(ids.iter().map(spread));
        let sequences = Vec::from_iter(sequences.iter().map(spread));
        let tally = Tally::new(vocab_size);
        let mut counters = [tally.counter(), tally.counter()];
        sequences.iter().enumerate().for_each(|(index, ids)| counters[index / 4].add(ids));
        drop(counters);
        prop_assert_eq!(
            tally.into_counts().ok(),
            PairCounts::from_sequences(vocab_size, &sequences)
        );
    }

    #[test]
    fn the_guided_draw_is_the_binary_search(
        counts in prop::collection::vec(prop_oneof![1..4_u64, 1..1_u64 << 40], 1..200),
        randoms: [u64; 32],
    ) {
        let pairs = PairCounts::from_sorted(
            200,
            (0..).zip(counts).map(|(target, count)| (0, target, count)),
        )
        .unwrap();
        let sampler = PairSampler::new(&pairs, 1, 0);
        for random in randoms.into_iter().chain([0, u64::MAX]) {
            prop_assert_eq!(sampler.look_up(random), sampler.search(random));
        }
    }

    #[test]
    fn cutting_text_into_chunks_changes_no_pair(
        texts in prop::collection::vec(prop_oneof![4 => TEXT, 1 => "[thela語]{0,1500}"], 10..40),
        chunk_bytes in 8..900_usize,
        as_documents: bool,
    ) {
        static PRETRAINED: LazyLock<[Tokenizer; 3]> = LazyLock::new(|| {
            [gpt2_style(), bert_style(), sentencepiece_style()].map(|file| adopted(&file, true))
        });
        let folder = tempfile::tempdir().unwrap();
        let texts: Vec<String> = texts
            .chunks(8)
            .enumerate()
            .map(|(index, texts)| format!("{index}{}.", texts.concat()))
            .collect();
        for (index, text) in texts.iter().enumerate() {
            let (extension, content) = if as_documents {
                ("jsonl", serde_json::json!({ "text": text }).to_string())
            } else {
                ("txt", text.clone())
            };
            std::fs::write(folder.path().join(format!("{index}.{extension}")), content).unwrap();
        }
        let corpus = held_out(folder.path(), true);

        for tokenizer in BUILT_IN.iter().chain(&*PRETRAINED) {
            let boundary = Vec::from_iter(tokenizer.vocabulary().boundary);
            let whole: Vec<_> = texts
                .iter()
                .map(|text| [&boundary[..], &tokenizer.encode(text).unwrap(), &boundary].concat())
                .collect();
            let dataset_of = |chunk_bytes| {
                count_in_chunks(&corpus, tokenizer, chunk_bytes).unwrap().0.into_dataset().unwrap()
            };
            let counted = &dataset_of(chunk_bytes)[Split::Test];
            prop_assert_eq!(
                &*counted.pairs,
                &PairCounts::from_sequences(tokenizer.vocabulary().size, &whole).unwrap()
            );
            prop_assert_eq!(
                counted.text.bytes as usize,
                texts.iter().map(|text| text.len() + 1).sum::<usize>()
            );
            if tokenizer.vocabulary().kind != TokenizerKind::Pretrained {
                let uncut = &dataset_of(1 << 20)[Split::Test];
                prop_assert_eq!(counted, uncut);
            }
        }
    }
}

#[test]
fn the_tally_loses_nothing_when_its_buffers_fill() {
    let ids = Vec::from_iter((0..1_200_000_u64).map(|at| (at * at / 7 % 1009) as u32));
    let tally = Tally::new(1009);
    tally.counter().add(&ids);
    assert_eq!(tally.into_counts().ok(), PairCounts::from_sequences(1009, &[ids]));
}

#[test]
fn text_with_no_safe_cut_is_cut_rarely_and_costs_a_token_each_time() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("long.txt");
    std::fs::write(&path, " the".repeat(1_200_000).trim_start()).unwrap();
    let (counted, _) =
        count(&held_out(&path, false), &adopted(&sentencepiece_style(), false)).unwrap();
    assert_eq!(counted.into_dataset().unwrap()[Split::Test].pairs.total(), (1_200_000 - 1) + 1);
}

proptest! {
    #![proptest_config(seeded(64))]

    #[test]
    fn pairs_are_found_together_as_one_by_one(
        ids in prop::collection::vec(0..43_u32, 0..9000),
        sought in prop::collection::vec((0..43_u32, 0..43_u32), 0..=PairCounts::AT_ONCE),
    ) {
        let pairs = PairCounts::from_sequences(43, &[ids]).unwrap();
        let (inputs, targets): (Vec<_>, Vec<_>) = sought.iter().copied().unzip();
        let one_by_one = sought.iter().map(|&(input, target)| pairs.find(input, target));
        let expected = Vec::from_iter(one_by_one);
        let by_scanning = |&pair| pairs.iter().position(|(from, to, _)| (from, to) == pair);
        prop_assert_eq!(&expected, &Vec::from_iter(sought.iter().map(by_scanning)));
        prop_assert_eq!(&pairs.find_each(&inputs, &targets)[..sought.len()], expected);
    }
}

#[test]
fn a_sum_that_overflows_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("a.txt"), "ab").unwrap();
    let mut huge =
        count(&held_out(folder.path(), true), &BUILT_IN[1]).unwrap().0.into_dataset().unwrap()
            [Split::Test]
            .clone();
    huge.pairs = PairCounts::from_sorted(257, [(0, 0, 3 << 60)]).unwrap().into();
    let mut sum = TextSum::new(&huge);
    sum.add(&huge).unwrap();
    assert!(sum.add(&huge).is_err_and(|error| error.to_string().contains("2^63")));
    assert_eq!(sum.finish().unwrap().pairs.counts(), [6 << 60]);
}

#[test]
fn the_groups_of_a_long_sum_are_few_and_long_and_stand_for_all_of_its_text() {
    for (shards, bytes_in_a_group) in [(3000, 300), (200, 5000), (20, 60_000)] {
        let group = |shard: u32| Group {
            pairs: vec![[0, u32::from(2 * shard >= shards), bytes_in_a_group]],
            extras: Extras::new(),
            bytes: bytes_in_a_group.into(),
            weight: 1.0,
            share: 1.0,
        };
        let mut groups = Vec::new();
        for shard in 0..shards {
            groups.extend(vec![group(shard); 30]);
            super::regroup::regroup(&mut groups, shard.into());
            assert!(groups.len() <= 40);
        }
        assert!(
            groups.len() >= 20 && groups.iter().rev().skip(1).all(|group| group.bytes > 40_000)
        );
        // The first half of the text has the target 0, and the second half has 1.
        for half in [0, 1] {
            let estimate =
                |group: &Group| group.summed(|_, target| f64::from(target == half)) / group.share;
            let all = f64::from(30 * shards * bytes_in_a_group);
            assert_near(groups.iter().map(estimate).sum::<f64>() / all, 0.5, 0.15);
        }
    }
}
