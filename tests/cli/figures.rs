//! Figures that must hold: bits per byte, intervals, comparisons and the written splits.

use std::ops::ControlFlow;

use bigram::{Checkpoint, LanguageModel, Settings, Source, Split, Trainer};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::fixtures::with_fixture;
use super::*;

fn trained(source: Source, overrides: &[(&str, &str)]) -> LanguageModel {
    let mut settings = Settings::default();
    for (key, value) in overrides {
        settings.set(key, value).unwrap();
    }
    let mut trainer = Trainer::new(&settings, source).unwrap();
    trainer.run(|_| ControlFlow::Continue(())).unwrap();
    trainer.language_model(Checkpoint::Best).unwrap()
}

/// Each byte is one of these eight, at random: three bits, wherever a tokenizer cuts.
fn noise(generator: &mut ChaCha8Rng, bytes: usize) -> String {
    (0..bytes).map(|_| b"abcdef \t"[generator.random_range(0..8)] as char).collect()
}

#[test]
fn no_tokenizer_split_or_document_mode_gets_below_the_entropy() {
    let generator = &mut ChaCha8Rng::seed_from_u64(0);
    let text = noise(generator, 60_000);
    // An end comes after any byte with a chance of 1 in 9, and is a ninth symbol as likely as the
    // others. The first byte is never one, or white space, so no document is blank.
    let mut document = || {
        let length = (0..).find(|_| generator.random_ratio(1, 9)).unwrap();
        format!("x{}", noise(generator, length))
    };
    let documents = Vec::from_iter((0..6000).map(|_| document()));
    let document_entropy = 9_f64.log2() * 9.0 / 10.0;
    let sources = [
        (Source::text(text), 3.0, &["shuffled", "contiguous"][..]),
        (Source::documents(documents), document_entropy, &["shuffled", "contiguous", "grouped"]),
    ];
    for (source, entropy, splits) in sources {
        for kind in ["char", "byte", "word", "bpe"] {
            for split in splits {
                let model =
                    trained(source.clone(), &[("tokenizer.kind", kind), ("data.split", split)]);
                let test = model.evaluate(Split::Test).unwrap();
                let excess = test.bits_per_byte - entropy;
                assert!(
                    test.complete && (-0.02..0.6).contains(&excess),
                    "{kind}, {split}: {excess}"
                );
                // Three random bytes are nine bits, to a run with documents or without.
                let short =
                    Source::documents((0..2000).map(|_| format!("a{}", noise(generator, 3))));
                let short = model.evaluate_on(short, &Settings::default(), &|_| Ok(())).unwrap();
                assert!(short.bits_per_byte * 4.0 > 9.0, "{kind}, {split}: {short:?}");
            }
        }
    }
}

#[test]
fn score_pays_what_eval_pays_and_a_word_run_knows_nonsense() {
    for (kind, document) in [("word", "file"), ("word", "line"), ("char", "file"), ("bpe", "line")]
    {
        let model =
            trained(Source::text(PROSE), &[("tokenizer.kind", kind), ("data.document", document)]);
        let text = " The 語 harbour  was\tqzxv.\nIt was\n";
        let evaluated =
            model.evaluate_on(Source::text(text), &Settings::default(), &|_| Ok(())).unwrap();
        assert_near(
            &model.score(text).unwrap().bits_per_byte.into(),
            evaluated.bits_per_byte,
            1e-12,
        );
        let bits = |text| model.score(text).unwrap().bits_per_byte;
        assert!(bits("qzxv jkwq vvbx") > 1.5 * bits("it was in the water"), "{kind}");
    }
}

/// Lines in two styles, which last for `mean_run` lines on average.
fn styled_lines(generator: &mut ChaCha8Rng, lines: usize, mean_run: u32) -> String {
    let mut letters = 0;
    let line = |_| {
        if letters == 0 || generator.random_ratio(1, mean_run) {
            letters = [3, 6][generator.random_range(0..2)];
        }
        let line = (0..20).map(|_| b"abcdef"[generator.random_range(0..letters)] as char);
        String::from_iter(line.chain(['\n']))
    };
    (0..lines).map(line).collect()
}

#[test]
fn intervals_and_paired_intervals_cover_the_truth_though_neighbours_are_alike() {
    let generator = &mut ChaCha8Rng::seed_from_u64(1);
    let sandbox = Sandbox::new();
    sandbox.write("train.txt", styled_lines(generator, 2000, 1));
    for (document, mean_run) in [("line", 1), ("line", 10), ("file", 10)] {
        let folder = |steps| sandbox.path(&format!("{document}-{mean_run}-{steps}"));
        let lines = |generator: &mut _, count| styled_lines(generator, count, mean_run);
        let train = |steps: u64, held_out: String| {
            _ = fs::remove_dir_all(folder(steps));
            sandbox.write("held.txt", held_out);
            let mut settings = Settings::default();
            settings.set_files(&[sandbox.path("train.txt")]).unwrap();
            settings.data.validation_files = Some(vec![sandbox.path("train.txt")]);
            settings.data.test_files = Some(vec![sandbox.path("held.txt")]);
            settings.set("data.document", document).unwrap().set("model.kind", "table").unwrap();
            settings.train.steps = Some(steps);
            let options = bigram::train::Options { out: Some(folder(steps)), ..Default::default() };
            bigram::train(&settings, &options, &|_| ()).unwrap();
        };
        let compared = |held_out: String| {
            [8, 2].into_iter().for_each(|steps| train(steps, held_out.clone()));
            bigram::compare::compare(&[folder(8), folder(2)], Split::Test).unwrap()
        };

        let truth = compared(lines(generator, 600_000));
        let covers = |interval: Option<[f64; 2]>, truth| {
            interval.is_some_and(|[low, high]| (low..=high).contains(&truth))
        };
        let mut alone = 0;
        let mut paired = 0;
        for _ in 0..100 {
            let entries = compared(lines(generator, 3000));
            alone += u32::from(covers(entries[0].evaluation.interval, truth[0].evaluation.loss));
            paired += u32::from(covers(entries[1].difference_interval, truth[1].difference));
        }
        assert!(
            [alone, paired].iter().all(|covered| (90..=99).contains(covered)),
            "{document}, {mean_run}: {alone}, {paired}"
        );
    }
}

#[test]
fn a_long_text_gets_its_interval_from_a_sample_and_a_short_one_gets_none() {
    let generator = &mut ChaCha8Rng::seed_from_u64(2);
    let model = trained(Source::text(styled_lines(generator, 2000, 1)), &[]);
    let mut width = |lines| {
        let text = Source::text(styled_lines(generator, lines, 1));
        let interval = model.evaluate_on(text, &Settings::default(), &|_| Ok(())).unwrap().interval;
        interval.map(|[low, high]| high - low)
    };
    // A hundred times the text, of which a fifth is sampled, is ten times as sure.
    let ratio = width(6000).unwrap() / width(600_000).unwrap();
    assert!((6.5..15.0).contains(&ratio), "{ratio}");
    assert_eq!(width(50), None);
}

#[test]
fn compare_says_what_differs_whether_it_matters_and_which_figures_are_not_complete() {
    let sandbox = Sandbox::new();
    sandbox.write("text.txt", PROSE).write("other.txt", PROSE.replace('e', "a"));
    let runs = [
        "byte --set tokenizer.kind=byte",
        "again --set tokenizer.kind=byte --set train.seed=1",
        "word --set tokenizer.kind=word",
        "bpe --set tokenizer.kind=bpe --set tokenizer.vocab_size=500",
    ];
    runs.iter().for_each(|run| {
        _ = sandbox.ok(&format!("train text.txt --set train.steps=60 --out {run}"))
    });
    let lowering = sandbox.read("bpe/tokenizer.json").replacen(
        '{',
        r#"{"normalizer": {"type": "Lowercase"},"#,
        1,
    );
    sandbox.write("lowering.json", lowering).ok("train text.txt --out lower --set train.steps=60 \
        --set tokenizer.kind=pretrained --set tokenizer.source=lowering.json");

    let ranking = sandbox.json("compare lower word byte bpe");
    assert_eq!(
        [0, 2, 3].map(|place| ranking[place]["run"].as_str().unwrap()),
        ["bpe", "byte", "lower"]
    );
    assert!(ranking[0]["difference"] == 0.0 && number(&ranking[2]["difference_interval"][0]) > 0.0);
    assert!(ranking[1]["complete"] == true && ranking[3]["complete"] == false);
    assert!(
        ranking[0]["settings"]["tokenizer.vocab_size"] == 500
            && ranking[0]["settings"].get("data.split").is_none()
    );
    assert_eq!(ranking[0]["loss"], sandbox.json("eval bpe --split validation")["loss"]);
    assert_has(
        &sandbox.ok("compare lower bpe --split test"),
        &["ranked apart", "drops case", "lowering.json"],
    );
    assert_has(&sandbox.ok("compare byte again"), &["not clear", "train.seed"]);

    sandbox.ok("report byte word lower");
    assert_has(&sandbox.read("report.html"), &["<svg", "bits per byte", "word</td>", "drops case"]);
    sandbox.ok("train other.txt --out other --stop-after 1");
    sandbox.refused("compare byte other", &["other", "same validation text"]);
}

#[test]
fn the_written_splits_are_the_runs_own_and_hold_no_copy_twice() {
    let sandbox = Sandbox::new();
    let lines = PROSE.replace("the", "thé").repeat(2);
    sandbox.write("text.txt", encoding_rs::WINDOWS_1252.encode(&lines).0);
    for document in ["file", "line"] {
        let said = sandbox.ok(&format!(
            "train text.txt --out {document} --set data.document={document} \
             --set tokenizer.kind=word --set data.encoding=windows-1252 --set train.steps=5"
        ));
        assert_eq!(said.contains("copies"), document == "line");
        sandbox.ok(&format!("split {document} --out splits --force"));
        let written = sandbox.json(&format!("eval {document} splits/test.jsonl"));
        for field in ["pairs", "loss", "bits_per_byte"] {
            assert_eq!(written[field], sandbox.json(&format!("eval {document}"))[field]);
        }
    }
    let texts = |split| json_lines(&sandbox.read(&format!("splits/{split}.jsonl")));
    let training = texts("train");
    let mut test = texts("test");
    test.retain(|record| record["text"].as_str().unwrap().len() >= 64);
    assert!(test.len() > 10 && test.iter().all(|record| !training.contains(record)));

    sandbox.refused("split line --out splits", &["train.jsonl", "--force"]);
    assert_has(&sandbox.warnings("eval line text.txt"), &["text.txt is also a training file"]);
    let each = sandbox.json("eval line splits/test.jsonl splits/validation.jsonl --each");
    assert!(
        each[1]["file"] == "splits/validation.jsonl"
            && each[0]["loss"] == sandbox.json("eval line")["loss"]
    );
    sandbox.write("text.txt", PROSE).refused("split line --out more", &["changed", "text.txt"]);
}

#[test]
fn a_run_of_format_1_is_not_complete_has_no_interval_and_says_why() {
    let sandbox = with_fixture("format-1/sparse");
    let test = sandbox.json("eval run");
    assert!(
        test["complete"] == false
            && test["interval"].is_null()
            && test["omission"] == "older_format"
    );
    assert_has(
        &sandbox.ok("eval run"),
        &["not complete", "no counts of first tokens", "no groups of text"],
    );
}
