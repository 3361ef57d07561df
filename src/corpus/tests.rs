use std::collections::HashSet;
use std::fs;
use std::path::Path;

use proptest::prelude::*;

use super::split::{Dealer, Length};
use super::*;
use crate::config::SplitMethod;
use crate::testing::{config, corpus, seeded, settings};

/// Each split's unbroken stretches of text.
type Dealt = [Vec<String>; 3];

fn collect(dealt: &mut Dealt, piece: Piece) -> Result<()> {
    let texts = &mut dealt[piece.split as usize];
    if !piece.continues {
        texts.push(String::new());
    }
    *texts.last_mut().unwrap() += piece.text;
    Ok(())
}

fn deal(parts: &[Part], overrides: &[&str]) -> (Dealt, String) {
    let (data, mut length) = (config(overrides).data, Length::default());
    parts.iter().for_each(|&part| length.add(part));
    let mut dealer = match data.split {
        SplitMethod::Shuffled => Dealer::shuffled(&data),
        SplitMethod::Contiguous => Dealer::contiguous(&data, length),
        SplitMethod::Grouped => Dealer::grouped(&data),
    };
    let (mut dealt, mut in_order) = (Dealt::default(), String::new());
    for &part in parts {
        let mut emit = |piece: Piece| {
            in_order += piece.text;
            collect(&mut dealt, piece)
        };
        dealer.deal(part, &mut emit).unwrap();
    }
    (dealt, in_order)
}

fn documents(texts: &[String]) -> Vec<Part<'_>> {
    texts.iter().map(|text| Part::Document(Record { text, ..Record::default() })).collect()
}

pub(super) fn pieces(mut text: &str, size: usize) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let piece;
        (piece, text) = text.split_at(text.ceil_char_boundary(size));
        (!piece.is_empty()).then_some(piece)
    })
}

fn running(text: &str, size: usize) -> Vec<Part<'_>> {
    pieces(text, size).map(Part::Running).chain([Part::End]).collect()
}

fn read(path: &Path, overrides: &[&str]) -> Result<Dealt> {
    let data = settings(path, overrides).resolve()?.data;
    let mut dealt = Dealt::default();
    Corpus::open(Source::files(&data.files), &data, &|_| Ok(()))?.read(
        "",
        &Split::ALL,
        &mut |piece| collect(&mut dealt, piece),
    )?;
    Ok(dealt)
}

proptest! {
    #![proptest_config(seeded(96))]

    #[test]
    fn running_text_is_dealt_whole_and_alike_however_it_arrives(
        text in "([a-zé語]{1,12}[ \n]{1,2}){0,400}[a-z語]{0,700}",
        size in 1..300_usize,
        method in prop::sample::select(&["data.split=shuffled", "data.split=contiguous"][..]),
    ) {
        let (dealt, in_order) = deal(&running(&text, size), &[method]);
        prop_assert_eq!(&in_order, &text);
        prop_assert_eq!(dealt, deal(&running(&text, text.len()), &[method]).0);
    }

    #[test]
    fn blocks_never_cut_a_word(text in "([a-zé]{1,30}[ \n]){50,300}") {
        let (dealt, _) = deal(&running(&text, 999), &[]);
        let words: usize =
            dealt.iter().flatten().map(|stretch| stretch.split_whitespace().count()).sum();
        prop_assert_eq!(words, text.split_whitespace().count());
    }

    #[test]
    fn shuffled_documents_get_their_shares(
        rounds in 1..60_usize,
        validation in 1..40_usize,
        test in 0..40_usize,
    ) {
        let texts: Vec<_> = (0..10 * rounds).map(|number| number.to_string()).collect();
        let shares = [
            format!("data.validation={}", validation as f64 / 100.0),
            format!("data.test={}", test as f64 / 100.0),
        ];
        let (dealt, _) = deal(&documents(&texts), &[&shares[0], &shares[1]]);
        prop_assert_eq!(
            [dealt[1].len(), dealt[2].len()],
            [validation, test].map(|percent| (percent * rounds).div_ceil(10))
        );
    }

    #[test]
    fn grouped_copies_stay_together(texts in prop::collection::vec("[ab]{1,6}", 1..300)) {
        let (dealt, _) = deal(&documents(&texts), &["data.split=grouped"]);
        for text in &texts {
            prop_assert_eq!(dealt.iter().filter(|split| split.contains(text)).count(), 1);
        }
    }
}

#[test]
fn a_few_documents_reach_every_split() {
    let texts: Vec<_> = (0..10).map(|number| number.to_string()).collect();
    for method in ["data.split=shuffled", "data.split=contiguous"] {
        assert_eq!(deal(&documents(&texts), &[method]).0.map(|split| split.len()), [8, 1, 1]);
    }
    assert_eq!(deal(&documents(&texts[..3]), &[]).0.map(|split| split.len()), [1, 1, 1]);
}

#[test]
fn contiguous_text_is_cut_at_a_count_of_characters() {
    let (dealt, _) =
        deal(&running("αβγδεζηθικλ", 4), &["data.split=contiguous", "data.validation=0.2"]);
    assert_eq!(dealt, [["αβγδεζη"], ["θι"], ["κλ"]]);
}

#[test]
fn sorted_text_is_split_fairly_at_every_size() {
    for (bytes, unit) in [(2_000, "word "), (2_000, "語"), (50_000, "word "), (5_000_000, "word\n")]
    {
        let half = unit.repeat(bytes / unit.len() / 2);
        let text = format!("{half}{}", half.to_uppercase().replace('語', "文"));
        let (dealt, _) = deal(&running(&text, 4096), &[]);
        for held_out in dealt[1..].iter().map(|split| split.concat()) {
            let share = held_out.len() as f64 / text.len() as f64;
            let early = held_out.matches(unit.trim()).count() as f64 * unit.len() as f64
                / held_out.len() as f64;
            assert!(
                (0.08..0.125).contains(&share) && (0.3..0.7).contains(&early),
                "{bytes}: {share}, {early}"
            );
        }
    }
}

#[test]
fn a_folder_is_read_in_order_without_hidden_files_copies_or_runs() {
    let folder = tempfile::tempdir().unwrap();
    let files = [
        ("b/1.txt", "two"),
        ("a.txt", "one"),
        ("c.txt", "one"),
        (".hidden", "x"),
        (".git/x", "x"),
        ("run/.bigram-lock", ""),
        ("run/config.toml", "x"),
    ];
    for (name, text) in files {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    let dealt = read(folder.path(), &["data.validation_files=preset:places.txt"]).unwrap();
    assert_eq!(dealt[0], ["one", "two"]);
}

#[test]
fn verbatim_keeps_line_ends_and_forms() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("text.txt");
    fs::write(&path, "\u{FEFF}e\u{301}  \r\n\r\nb\r").unwrap();
    let training = |setting| {
        read(&path, &["data.validation_files=preset:places.txt", setting]).unwrap()[0].clone()
    };
    assert_eq!(training("data.verbatim=false"), ["é  \n\nb\n"]);
    assert_eq!(training("data.verbatim=true"), ["e\u{301}  \r\n\r\nb\r"]);
    assert_eq!(training("data.document=line"), ["é", "b"]);
}

#[test]
fn a_file_that_changes_between_passes_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("growing.txt");
    fs::write(&path, "so far").unwrap();
    let corpus = corpus(&settings(&path, &[]).resolve().unwrap().data);
    fs::write(&path, "so far, so good").unwrap();
    let message = corpus.read("", &Split::ALL, &mut |_| Ok(())).unwrap_err().to_string();
    assert!(message.contains("growing.txt") && message.contains("changed"), "{message}");
}

#[test]
fn copies_of_long_documents_share_a_split_and_are_held_out_once_in_a_large_corpus() {
    // More than the first table holds.
    let distinct = Vec::from_iter((0..300_000).map(|number| format!("{number:064}")));
    let texts = [&distinct[..], &distinct[..]].concat();
    let ([training, validation, test], _) = deal(&documents(&texts), &[]);
    let held_out = HashSet::<&String>::from_iter(validation.iter().chain(&test));
    assert_eq!(held_out.len(), validation.len() + test.len());
    assert!(!training.iter().any(|text| held_out.contains(text)));
    assert_eq!(training.len() / 2 + held_out.len(), distinct.len());
    assert!([validation, test].iter().all(|split| (29_500..30_500).contains(&split.len())));
}

#[test]
fn short_repeats_and_the_older_rules_deal_by_position_and_the_seed_changes_the_deal() {
    let sizes = |text: &str, setting| {
        deal(&documents(&vec![text.into(); 10]), &[setting]).0.map(|split| split.len())
    };
    assert_eq!(sizes(&"a".repeat(63), "data.rules=2"), [8, 1, 1]);
    assert_eq!(sizes(&"a".repeat(64), "data.rules=2"), [10, 0, 0]);
    assert_eq!(sizes(&"a".repeat(64), "data.rules=1"), [8, 1, 1]);
    let texts = Vec::from_iter((0..100).map(|number| number.to_string()));
    for method in ["data.split=shuffled", "data.split=grouped"] {
        assert_ne!(
            deal(&documents(&texts), &[method]),
            deal(&documents(&texts), &[method, "data.seed=1"])
        );
    }
}

#[test]
fn a_folder_is_a_dataset_only_if_every_file_is_named_for_one_split() {
    let splits = |names: &[&str], setting| {
        let folder = tempfile::tempdir().unwrap();
        for name in names.iter().chain(&["README.md", "dataset_infos.json", "data/_SUCCESS"]) {
            fs::create_dir_all(folder.path().join(name).parent().unwrap()).unwrap();
            fs::write(folder.path().join(name), "").unwrap();
        }
        let data = settings(folder.path(), &[setting]).resolve().unwrap().data;
        Listing::for_training(&data.files, &data, &|_| Ok(()))
            .unwrap()
            .by_split
            .map(|files| files.len())
    };
    let dataset = ["train/0.txt", "data/train-00001.txt", "Dev2.txt", "wiki.test.txt"];
    assert_eq!(splits(&dataset, "data.rules=2"), [2, 1, 1]);
    assert_eq!(splits(&dataset, "data.rules=1"), [7, 0, 0]);
    assert_eq!(splits(&dataset, "data.test=0"), [2, 1, 1]);
    assert_eq!(splits(&["train.txt", "test.txt"], "data.rules=2"), [1, 0, 1]);
    for pooled in
        [["train.py", "test_train.py"], ["train.txt", "contest.txt"], ["dev.txt", "test.txt"]]
    {
        assert_eq!(splits(&pooled, "data.rules=2"), [2, 0, 0]);
    }
}
