//! A run is a corpus, and counts add.

use bigram::train::Options;
use bigram::{Run, Settings, Source, Split};
use rand::seq::SliceRandom;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::fixtures::with_fixture;
use super::*;

fn sentences() -> Vec<&'static str> {
    PROSE.split(['.', '\n']).map(str::trim).filter(|sentence| sentence.len() > 9).collect()
}

#[test]
fn any_partition_added_in_any_order_and_grouping_is_the_whole() {
    let sandbox = Sandbox::new();
    let generator = &mut ChaCha8Rng::seed_from_u64(0);
    let mut folders = 0..;
    let mut train = |source: Source, overrides: &[(&str, &str)]| {
        let mut settings = Settings::default();
        overrides.iter().for_each(|(key, value)| _ = settings.set(key, value).unwrap());
        let options = Options {
            out: Some(sandbox.path(&folders.next().unwrap().to_string())),
            ..Options::default()
        };
        bigram::train::train_on(source, &settings, &options, &|_| ()).unwrap().run
    };
    for kind in ["char", "word", "bpe"] {
        let mut texts = sentences();
        let whole = train(
            Source::documents(texts.clone()),
            &[("data.split", "grouped"), ("tokenizer.kind", kind), ("train.steps", "12")],
        );
        let source = whole.path().to_str().unwrap();
        let counting = [
            ("data.split", "grouped"),
            ("tokenizer.kind", "pretrained"),
            ("tokenizer.source", source),
            ("train.steps", "0"),
        ];
        texts.shuffle(generator);
        let mut runs: Vec<Run> = Vec::new();
        while !texts.is_empty() {
            // Some shards are too small to have every split.
            let size = [1, 2, 40, 200][generator.random_range(0..4)];
            runs.push(train(
                Source::documents(texts.split_off(texts.len().saturating_sub(size))),
                &counting,
            ));
        }
        while runs.len() > 1 {
            runs.shuffle(generator);
            let some = runs.split_off(runs.len().saturating_sub(generator.random_range(2..5)));
            runs.push(train(Source::files(some.iter().map(Run::path)), &[("train.steps", "0")]));
        }
        let sum = train(Source::files([runs[0].path()]), &[("train.steps", "12")]);
        assert_eq!(sum.history().unwrap(), whole.history().unwrap(), "{kind}");
        for split in Split::ALL {
            let [added, at_once] =
                [&sum, &whole].map(|run| run.evaluate(bigram::Checkpoint::Best, split).unwrap());
            assert_eq!(sum.dataset()[split].pairs, whole.dataset()[split].pairs);
            assert_eq!(
                (added.bits_per_byte, added.overlap),
                (at_once.bits_per_byte, at_once.overlap)
            );
            let widths =
                added.interval.zip(at_once.interval).map(|([a, b], [c, d])| (b - a) / (d - c));
            assert!(
                split == Split::Train || widths.is_some_and(|ratio| (0.6..1.6).contains(&ratio)),
                "{widths:?}"
            );
        }
    }
}

#[test]
fn a_run_trains_again_without_its_corpus_takes_new_text_and_is_never_changed() {
    let sandbox = Sandbox::new();
    let words = "--set tokenizer.kind=word --set data.document=line";
    sandbox
        .write("old.txt", PROSE)
        .write("new.txt", PLACES)
        .ok(&format!("train old.txt --out old {words}"));
    sandbox.ok(&format!("train old.txt --out fresh {words} --set model.classes=3"));
    fs::remove_file(sandbox.path("old.txt")).unwrap();
    let before = sandbox.outcome("old");
    sandbox.ok("train old --out again --set model.classes=3 --stop-after 4");
    sandbox.ok("train --resume again");
    assert!(sandbox.outcome("again") == sandbox.outcome("fresh"));

    assert_has(
        &sandbox.ok("train old new.txt --out both"),
        &["new text", "are unknown to that tokenizer", "1,7"],
    );
    let ranking = sandbox.json("compare old both --on new.txt");
    assert!(ranking[0]["run"] == "both" && number(&ranking[1]["difference_interval"][0]) > 0.0);
    assert_has(&sandbox.warnings("train old --set data.test=0.3"), &["data.test has no effect"]);
    let held_out = "train old --set data.test_files=new.txt --set data.seed=3";
    assert_has(&sandbox.warnings(held_out), &["data.seed has no effect"]);
    assert!(sandbox.outcome("old") == before);
}

#[test]
fn what_does_not_add_up_is_refused_with_its_cause() {
    let sandbox = Sandbox::new();
    sandbox
        .write("a.jsonl", jsonl(sentences()))
        .write("b.jsonl", jsonl(PLACES.lines()))
        .write("book.txt", PROSE);
    sandbox.write(
        "a.csv",
        format!(
            "text\n{}",
            sentences()
                .iter()
                .map(|text| format!("\"{}\"\n", text.replace('"', "\"\"")))
                .collect::<String>()
        ),
    );
    for (file, run) in
        [("a.jsonl", "a"), ("b.jsonl", "b"), ("book.txt", "book"), ("a.jsonl", "broken")]
    {
        sandbox.ok(&format!("train {file} --out {run} --set train.steps=0"));
    }
    sandbox.write("broken/counts.safetensors", "cut off");
    let cases: [(&str, &[&str]); _] = [
        ("a b", &["b cannot be added", "tokenizer.source"]),
        ("a a", &["twice"]),
        ("a a.jsonl", &["a.jsonl already", "twice"]),
        ("a a.csv", &["the same text"]),
        ("a book", &["continuous text", "documents"]),
        ("book b.jsonl", &["it is documents"]),
        ("a book.txt", &["data.document"]),
        ("a --set tokenizer.kind=bpe", &["tokenizer.kind is \"char\""]),
        ("a broken", &["counts.safetensors"]),
        ("a --out a", &["holds a run already"]),
    ];
    cases
        .into_iter()
        .for_each(|(words, phrases)| sandbox.refused(&format!("train {words}"), phrases));
    let lock = fs::File::open(sandbox.path("a/.bigram-lock")).unwrap();
    lock.lock().unwrap();
    sandbox.refused("train a", &["locked"]);
}

#[test]
fn copies_across_runs_show_as_overlap_and_shared_held_out_files_count_once() {
    let sandbox = Sandbox::new();
    let texts = sentences();
    let upper_case = Vec::from_iter(texts.iter().map(|text| text.to_uppercase()));
    let shouted = upper_case.iter().map(String::as_str).step_by(2);
    sandbox
        .write("a.jsonl", jsonl(texts.iter().copied()))
        .write("b.jsonl", jsonl(texts.iter().copied().rev().step_by(2).chain(shouted)))
        .write("held.jsonl", jsonl(PLACES.lines()));
    assert_eq!(sandbox.json("train a.jsonl --out a --set train.steps=0")["overlap"], 0.0);
    let sum = sandbox.json("train a b.jsonl --set train.steps=0");
    assert!(number(&sum["overlap"]) > 0.3 && sum["copies_is_lower_bound"] == true, "{sum}");

    let count = |run| {
        sandbox.json(&format!(
            "train {run}.jsonl --out held-{run} --set tokenizer.kind=byte \
             --set data.validation_files=held.jsonl --set train.steps=0"
        ))
    };
    let [first, second] = ["a", "b"].map(count).map(|mut run| run["pairs"].take());
    let sum = sandbox.json("train held-a held-b")["pairs"].take();
    assert!(
        sum["validation"] == first["validation"]
            && number(&sum["train"]) == number(&first["train"]) + number(&second["train"])
    );
}

#[test]
fn older_runs_are_sources_and_a_figure_that_they_cannot_support_is_null() {
    for (fixture, has_groups) in [("format-1/low-rank", false), ("format-2/table", true)] {
        let sandbox = with_fixture(fixture);
        sandbox.write("new.txt", sentences().join("\n")).ok("train run new.txt --out sum");
        let figures = sandbox.json("eval sum");
        assert!(
            figures["overlap"].is_null()
                && figures["complete"] == has_groups
                && figures["interval"].is_array() == has_groups,
            "{figures}"
        );
    }
}

#[test]
fn the_gain_over_counting_and_bits_per_byte_have_intervals() {
    let sandbox = Sandbox::new();
    sandbox.write("text.txt", PROSE).ok("train text.txt --out run --set tokenizer.kind=bpe");
    let figures = sandbox.json("eval run");
    let [lead, alone, bits] = ["kneser_ney_interval", "interval", "bits_per_byte_interval"]
        .map(|field| [0, 1].map(|end| number(&figures[field][end])));
    assert_near(
        &figures["loss"],
        number(&figures["baselines"]["kneser_ney"]) + (lead[0] + lead[1]) / 2.0,
        1e-9,
    );
    assert_near(&figures["bits_per_byte"], (bits[0] + bits[1]) / 2.0, 1e-9);
    assert!(lead[1] < 0.0 && lead[1] - lead[0] < alone[1] - alone[0] && bits[0] < bits[1]);
}
