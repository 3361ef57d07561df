use std::collections::HashSet;
use std::fs;
use std::path::Path;

use proptest::prelude::*;

use super::split::{Length, Splitter};
use super::*;
use crate::error::Result;
use crate::testing::{config, corpus, seeded, settings};

/// Each split's unbroken segments of text.
type Segments = [Vec<String>; 3];
type Spans<'a> = Vec<(Span, Content<'a>)>;

fn collect(splits: &mut Segments, span: Span, content: Content) -> Result<()> {
    let texts = &mut splits[span.split as usize];
    if !span.continues {
        texts.push(String::new());
    }
    *texts.last_mut().unwrap() += content.text();
    Ok(())
}

fn split_spans(spans: &Spans, overrides: &[&str]) -> (Segments, String) {
    let mut length = Length::default();
    spans.iter().for_each(|&(span, content)| length.add(span, content));
    let mut splitter = Splitter::new(&config(overrides).data, length);
    let mut splits = Segments::default();
    let mut in_order = String::new();
    for &(span, content) in spans {
        let mut emit = |span, content: Content| {
            in_order += content.text();
            collect(&mut splits, span, content)
        };
        splitter.split(span, content, &mut emit).unwrap();
    }
    (splits, in_order)
}

fn documents(texts: &[String]) -> Spans<'_> {
    texts.iter().map(|text| (Span::record(1), Content::Text(text))).collect()
}

fn pieces(mut text: &str, size: usize) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let piece;
        (piece, text) = text.split_at(text.ceil_char_boundary(size));
        (!piece.is_empty()).then_some(piece)
    })
}

fn continuous<'a>(text: &'a str, size: usize) -> Spans<'a> {
    let span = |(at, piece): (usize, &'a str)| {
        (
            Span {
                starts_text: at == 0,
                continues: at > 0,
                ends_text: piece.is_empty(),
                ..Span::default()
            },
            Content::Text(piece),
        )
    };
    pieces(text, size).chain([""]).enumerate().map(span).collect()
}

fn read(path: &Path, overrides: &[&str]) -> Result<Segments> {
    let mut splits = Segments::default();
    corpus(&settings(path, overrides).resolve()?)?.read(
        "",
        &Split::ALL,
        &mut |span, content| collect(&mut splits, span, content),
    )?;
    Ok(splits)
}

proptest! {
    #![proptest_config(seeded(96))]

    #[test]
    fn continuous_text_is_split_whole_and_alike_however_it_arrives(
        text in "([a-zé語]{1,12}[ \n]{1,2}){0,400}[a-z語]{0,700}",
        size in 1..300_usize,
        method in prop::sample::select(&["data.split=shuffled", "data.split=contiguous"][..]),
    ) {
        let (splits, in_order) = split_spans(&continuous(&text, size), &[method]);
        prop_assert_eq!(&in_order, &text);
        prop_assert_eq!(splits, split_spans(&continuous(&text, text.len()), &[method]).0);
    }

    #[test]
    fn blocks_never_cut_a_word(text in "([a-zé]{1,30}[ \n]){50,300}") {
        let (splits, _) = split_spans(&continuous(&text, 999), &[]);
        let words: usize =
            splits.iter().flatten().map(|segment| segment.split_whitespace().count()).sum();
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
        let (splits, _) = split_spans(&documents(&texts), &[&shares[0], &shares[1]]);
        prop_assert_eq!(
            [splits[1].len(), splits[2].len()],
            [validation, test].map(|percent| (percent * rounds).div_ceil(10))
        );
    }

    #[test]
    fn grouped_copies_stay_together(texts in prop::collection::vec("[ab]{1,6}", 1..300)) {
        let (splits, _) = split_spans(&documents(&texts), &["data.split=grouped"]);
        for text in &texts {
            prop_assert_eq!(splits.iter().filter(|split| split.contains(text)).count(), 1);
        }
    }
}

#[test]
fn a_few_documents_reach_every_split() {
    let texts: Vec<_> = (0..10).map(|number| number.to_string()).collect();
    for method in ["data.split=shuffled", "data.split=contiguous"] {
        assert_eq!(
            split_spans(&documents(&texts), &[method]).0.map(|split| split.len()),
            [8, 1, 1]
        );
    }
    assert_eq!(split_spans(&documents(&texts[..3]), &[]).0.map(|split| split.len()), [1, 1, 1]);
}

#[test]
fn contiguous_text_is_cut_at_a_count_of_characters() {
    let (splits, _) = split_spans(
        &continuous("αβγδεζηθικλ", 4),
        &["data.split=contiguous", "data.validation=0.2"],
    );
    assert_eq!(splits, [["αβγδεζη"], ["θι"], ["κλ"]]);
}

#[test]
fn sorted_text_is_split_fairly_at_every_size() {
    for (bytes, unit) in [(2_000, "word "), (2_000, "語"), (50_000, "word "), (5_000_000, "word\n")]
    {
        let half = unit.repeat(bytes / unit.len() / 2);
        let text = format!("{half}{}", half.to_uppercase().replace('語', "文"));
        let (splits, _) = split_spans(&continuous(&text, 4096), &[]);
        for held_out in splits[1..].iter().map(|split| split.concat()) {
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
    let splits = read(folder.path(), &["data.validation_files=preset:places.txt"]).unwrap();
    assert_eq!(splits[0], ["one", "two"]);
}

#[test]
fn short_and_long_files_keep_their_order() {
    let folder = tempfile::tempdir().unwrap();
    let lengths = [1, 9000, 9000, 2, 3, 9000, 9000, 9000, 9000, 4];
    let texts =
        Vec::from_iter((0..).zip(lengths).map(|(at, words)| format!("text{at} ").repeat(words)));
    for (at, text) in texts.iter().enumerate() {
        fs::write(folder.path().join(format!("{at}.txt")), text).unwrap();
    }
    let splits = read(folder.path(), &["data.validation_files=preset:places.txt"]).unwrap();
    assert_eq!(splits[0], texts);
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
    let corpus = corpus(&settings(&path, &[]).resolve().unwrap()).unwrap();
    fs::write(&path, "so far, so good").unwrap();
    let message = corpus.read("", &Split::ALL, &mut |_, _| Ok(())).unwrap_err().to_string();
    assert!(message.contains("growing.txt") && message.contains("changed"), "{message}");
}

#[test]
fn copies_of_long_documents_are_read_once_in_a_large_corpus() {
    // Enough documents that the set of their hashes must grow many times.
    let distinct = Vec::from_iter((0..300_000).map(|number| format!("{number:064}")));
    let copies = distinct.iter().map(|text| format!(" {text}\n"));
    let once = split_spans(&documents(&distinct), &[]).0;
    assert!(
        split_spans(&documents(&Vec::from_iter(distinct.iter().cloned().chain(copies))), &[]).0
            == once
    );
    assert_eq!(HashSet::<_>::from_iter(once.iter().flatten()).len(), distinct.len());
    assert!(once[1..].iter().all(|split| (29_500..30_500).contains(&split.len())));
}

#[test]
fn short_repeats_are_split_by_position_and_the_seed_changes_the_split() {
    let sizes = |text: &str| {
        split_spans(&documents(&vec![text.into(); 10]), &[]).0.map(|split| split.len())
    };
    assert_eq!(sizes(&"a".repeat(63)), [8, 1, 1]);
    assert_eq!(sizes(&"a".repeat(64)), [1, 0, 0]);
    let texts = Vec::from_iter((0..100).map(|number| number.to_string()));
    for method in ["data.split=shuffled", "data.split=grouped"] {
        assert_ne!(
            split_spans(&documents(&texts), &[method]),
            split_spans(&documents(&texts), &[method, "data.seed=1"])
        );
    }
}

/// How many files of a folder are for each split and how many are left out, or why it is refused.
fn listed(names: &[&str], overrides: &[&str]) -> Result<[usize; 4], String> {
    let folder = tempfile::tempdir().unwrap();
    for name in names {
        fs::create_dir_all(folder.path().join(name).parent().unwrap()).unwrap();
        fs::write(folder.path().join(name), "").unwrap();
    }
    let data = settings(folder.path(), overrides).resolve().unwrap().data;
    let Listing { files, left_out, .. } = Listing::for_training(&Source::files(&data.files), &data)
        .map_err(|error| error.to_string())?;
    Ok([files[0].len(), files[1].len(), files[2].len(), left_out.len()])
}

#[test]
fn a_folder_with_files_named_for_training_and_for_held_out_text_is_a_dataset() {
    let cases: [(&[&str], _); _] = [
        (&["train/0.txt", "data/train-00001.txt", "Dev2.txt", "wiki.test.txt"], [2, 1, 1, 0]),
        (&["train.jsonl", "eval.jsonl", "prepare.py", "meta.pkl"], [1, 0, 1, 2]),
        (&["train.jsonl", "eval.jsonl", "test.jsonl"], [1, 1, 1, 0]),
        (&["training.csv", "validation.csv", "evaluation.csv"], [1, 1, 1, 0]),
        (&["train/blood_test.txt", "testing/a.txt"], [1, 0, 1, 0]),
        (&["train.bin", "val.bin", "input.txt", "train.idx"], [1, 1, 0, 2]),
        (&["train.py", "test_train.py", "model.py"], [3, 0, 0, 0]),
        (&["train.txt", "contest.txt"], [2, 0, 0, 0]),
        (&["dev.txt", "test.txt"], [2, 0, 0, 0]),
    ];
    for (names, expected) in cases {
        assert_eq!(listed(names, &[]), Ok(expected), "{names:?}");
    }
}

#[test]
fn an_unclear_dataset_is_refused_with_the_choices_and_can_be_pooled() {
    let cases: [(&[&str], _); _] = [
        (&["train.txt", "test.txt", "extra.txt"], "extra.txt"),
        (&["small/train.txt", "small/test.txt", "large/train.txt", "large/test.txt"], "small"),
    ];
    for (names, named) in cases {
        assert!(
            listed(names, &[]).is_err_and(
                |message| message.contains(named) && message.contains("data.named_splits")
            )
        );
        assert_eq!(listed(names, &["data.named_splits=false"]), Ok([names.len(), 0, 0, 0]));
    }
}

#[test]
fn cards_and_markers_are_whole_names() {
    let texts = ["_9xQ.jsonl", "licensed_pilots.jsonl", "readme_dump.txt", "_posts/a.md"];
    let cards = [
        "README.md",
        "LICENSE",
        "dataset_infos.json",
        "a/_SUCCESS",
        "_committed_123",
        "__pycache__/a.pyc",
    ];
    assert_eq!(listed(&[&texts[..], &cards].concat(), &[]), Ok([4, 0, 0, 6]));
}
