//! The laws of adding runs.

use bigram::config::{ModelKind, SplitMethod, TokenizerKind};
use bigram::train::{Options, train_on};
use bigram::{Checkpoint, LanguageModel, Settings, Source, Split, Trainer};

use super::*;

#[test]
fn a_sum_of_runs_is_the_run_on_all_their_text_in_any_order() {
    for mut case in cases() {
        case.split = "grouped";
        let documents = case.documents(900);
        let mut shards = Vec::from_iter(documents.chunks(case.generator.random_range(60..200)));
        shards.extend([&[][..], &[]]);
        let files = (0..).zip(shards).map(|(index, shard)| case.save(&format!("{index}"), shard));
        let files = Vec::from_iter(files);
        case.sandbox.ok(&format!("train {} --out whole {}", files.join(" "), case.flags()));
        let mut runs = Vec::from_iter(files.iter().map(|file| format!("of-{file}")));
        for (file, run) in files.iter().zip(&runs) {
            case.sandbox.ok(&format!("train {file} --out {run} {}", case.counting("whole")));
        }
        runs.shuffle(&mut case.generator);
        let Case { sandbox, model, .. } = &case;
        sandbox.ok(&format!("train {} --out sum {model}", runs.join(" ")));

        assert_eq!(sandbox.metrics("sum"), sandbox.metrics("whole"));
        for split in ["validation", "test"] {
            let behind = &sandbox.json(&format!("compare whole sum --split {split}"))[1];
            assert_near(&behind["difference"], 0.0, 1e-12);
            assert!(behind["difference_interval"].is_null());
        }
        sandbox.refused("split sum --out splits", &["counts keep no text", "each run"]);
    }
}

/// A topic is how often a letter is "a". The other letters are equally likely.
fn letter_probabilities(topic: f64) -> [f64; 4] {
    let other = (1.0 - topic) / 3.0;
    [topic, other, other, other]
}

const DOCUMENT_LETTERS: usize = 50;

/// The loss of `model` on endless documents, whose topics are uniform from 0.1 to 0.9.
fn true_loss(model: &LanguageModel) -> f64 {
    let boundary = model.vocabulary().boundary.unwrap();
    let cost = |input, target| -model.token_log_probs(&[input, target]).unwrap()[0];
    let mut nats = 0.0;
    for step in 0..400 {
        let letters = (97..).zip(letter_probabilities(0.1 + 0.8 * (f64::from(step) + 0.5) / 400.0));
        for (input, first) in letters.clone() {
            nats += first * (cost(boundary, input) + cost(input, boundary));
            for (target, second) in letters.clone() {
                nats += (DOCUMENT_LETTERS - 1) as f64 * first * second * cost(input, target);
            }
        }
    }
    nats / 400.0 / (DOCUMENT_LETTERS + 1) as f64
}

#[test]
fn a_sums_interval_covers_the_truth_as_often_as_the_whole_runs_when_shards_differ_in_topic() {
    const TRIALS: usize = 40;
    let generator = &mut ChaCha8Rng::seed_from_u64(0);
    let mut counting = Settings::default();
    counting.data.split = Some(SplitMethod::Grouped);
    counting.tokenizer.kind = Some(TokenizerKind::Byte);
    let mut estimating = counting.clone();
    counting.train.steps = Some(0);
    estimating.model.kind = Some(ModelKind::KneserNey);

    let mut hits = [0, 0];
    let mut widths = [0.0, 0.0];
    for _ in 0..TRIALS {
        let sandbox = Sandbox::new();
        let mut documents = Vec::new();
        let shards = Vec::from_iter((0..20).map(|index| sandbox.path(&index.to_string())));
        for out in &shards {
            let probabilities = letter_probabilities(generator.random_range(0.1..0.9));
            let weight = |&letter: &char| probabilities[letter as usize - 97];
            let mut letter = || *['a', 'b', 'c', 'd'].choose_weighted(generator, weight).unwrap();
            let mut document = || String::from_iter((0..DOCUMENT_LETTERS).map(|_| letter()));
            let shard = Vec::from_iter((0..400).map(|_| document()));
            let options = Options { out: Some(out.clone()), ..Options::default() };
            train_on(Source::documents(&shard), &counting, &options, &|_| ()).unwrap();
            documents.extend(shard);
        }
        for (at, source) in (0..).zip([Source::documents(documents), Source::files(shards)]) {
            let trainer = Trainer::new(&estimating, source).unwrap();
            let model = trainer.language_model(Checkpoint::Best).unwrap();
            let [low, high] = model.evaluate(Split::Test).unwrap().interval.unwrap();
            hits[at] += usize::from((low..high).contains(&true_loss(&model)));
            widths[at] += high - low;
        }
    }
    let [of_whole, of_sum] = hits;
    assert!(of_whole > TRIALS * 2 / 3 && of_sum >= of_whole, "{hits:?}");
    assert!((0.9..1.4).contains(&(widths[1] / widths[0])), "{widths:?}");
}

#[test]
fn a_run_that_only_counts_has_no_weights_until_it_is_made_longer() {
    let sandbox = Sandbox::new();
    // A table for this V is past the limit, so it cannot have been allocated.
    let wide = "--set tokenizer.kind=ids --set tokenizer.vocab_size=70000 --set data.format=u16";
    let counting = format!("{wide} --set model.kind=table --set train.steps=0");
    sandbox.write("ids.bin", "abcdefgh".repeat(300)).write("none.bin", "");
    for file in ["ids.bin", "none.bin"] {
        let said = sandbox.ok(&format!("train {file} --out of-{file} {counting}"));
        assert_has(&said, &["none: this run only counts"]);
        assert!(sandbox.outcome(&format!("of-{file}")).iter().all(|file| file.len() < 600));
        for flags in ["", "--top-k 3", "--temperature 0"] {
            let sample = sandbox.ok(&format!("sample of-{file} --tokens 7 {flags}"));
            assert_eq!(sample.split_whitespace().count(), 7);
        }
        assert_near(&sandbox.json(&format!("eval of-{file} ids.bin"))["loss"], 7e4_f64.ln(), 1e-6);
    }
    sandbox.refused("train --resume of-ids.bin --set train.steps=5", &["the limit is V"]);
    sandbox.ok("eval of-ids.bin");

    sandbox.ok("train --config places.toml --out run --set train.steps=0");
    sandbox.ok("report run");
    let longer = sandbox.json("train --resume run --set train.steps=30");
    let loss = &sandbox.json("eval run --split validation")["loss"];
    assert_eq!(&longer["best_validation_loss"], loss);
    assert!(number(loss) < number(&longer["baselines"]["unigram"]));
}

#[test]
fn no_text_is_added_twice() {
    for mut case in cases() {
        let documents = case.documents(1000);
        let old = case.save("old", &documents[..500]);
        let Case { sandbox, model, .. } = &case;
        sandbox.ok(&format!("train {old} --out old {}", case.flags()));
        // Each is added as text, and as a run in either order.
        let ways_to_add = |stem: &str, documents: &[String]| {
            let file = case.save(stem, documents);
            sandbox.ok(&format!("train {file} --out {stem} {}", case.counting("old")));
            [format!("old {file}"), format!("old {stem}"), format!("{stem} old")]
                .map(|sources| format!("train {sources} {model}"))
        };
        for (stem, range) in [("grown", 0..530), ("doubled", 0..1000), ("part", 100..200)] {
            for line in ways_to_add(stem, &documents[range]) {
                sandbox.refused(&line, &["of the long lines", stem, "count twice"]);
            }
        }
        for line in ways_to_add("overlapping", &documents[300..800]) {
            assert_has(&sandbox.warnings(&line), &["overlapping", "and so count twice"]);
        }
        for line in ways_to_add("new", &documents[500..]) {
            assert!(!sandbox.warnings(&line).contains("twice"));
        }
        let empty = case.save("empty", &[]);
        assert_has(&sandbox.warnings(&format!("train old {empty} {model}")), &["nothing to read"]);
    }
}

#[test]
fn a_file_of_short_lines_that_has_grown_is_refused_and_a_shared_heading_is_not() {
    let sandbox = Sandbox::new();
    let heading = "These places are listed in no particular order, one to a line.";
    let places = Vec::from_iter(PLACES.lines());
    let file = |places: &[&str]| format!("{heading}\n{}\n", places.join("\n"));
    sandbox.write("a.txt", file(&places[..700])).ok("train a.txt --out a --set data.document=line");
    sandbox.write("a.txt", file(&places)).refused("train a a.txt", &["a.txt has grown"]);
    sandbox.write("a.txt", file(&places[700..])).ok("train a a.txt");
}

#[test]
fn ready_made_splits_stay_as_they_are_and_named_ones_replace_a_runs() {
    for mut case in cases() {
        let documents = case.documents(1000);
        let [_, _, _, more, other] = [
            ("set/train", 0..400),
            ("set/valid", 400..500),
            ("set/test", 500..600),
            ("more", 600..900),
            ("other", 900..1000),
        ]
        .map(|(stem, range)| case.save(stem, &documents[range]));
        let Case { sandbox, model, .. } = &case;
        let first = sandbox.json(&format!("train set --out set-run {}", case.flags_but_split()));
        sandbox.ok(&format!("train {more} --out more-run {}", case.counting("set-run")));
        let source = "--set tokenizer.source=set-run";
        let whole = format!("train set {more} --out whole {} {source} {model}", case.reading());
        let whole = sandbox.json(&whole);
        assert_eq!(whole["pairs"]["test"], first["pairs"]["test"]);

        for (at, sources) in [&format!("set-run {more}"), "set-run more-run", "more-run set-run"]
            .into_iter()
            .enumerate()
        {
            let sum = sandbox.json(&format!("train {sources} --out {at} {model}"));
            assert_eq!(sum["pairs"], whole["pairs"], "{sources}");
            assert_eq!(sandbox.metrics(&at.to_string()), sandbox.metrics("whole"));
            assert!(
                sandbox.json(&format!("compare whole {at}"))[1]["difference_interval"].is_array()
            );
        }

        let of_other = sandbox.json(&format!("eval set-run {other}"))["pairs"].take();
        for (run, split) in [("set-run", "test"), ("more-run", "validation"), ("more-run", "test")]
        {
            let mut expected = sandbox.json(&format!("train {run} {model}"))["pairs"].take();
            expected[split] = of_other.clone();
            let replaced = format!("train {run} --set data.{split}_files={other} {model}");
            assert_eq!(sandbox.json(&replaced)["pairs"], expected);
        }
    }
}

#[test]
fn a_difference_has_an_interval_only_on_the_same_groups() {
    let sandbox = Sandbox::new();
    sandbox.write("a.txt", PLACES).write("held.txt", PROSE);
    sandbox.ok("train a.txt --out lines --set data.document=line --set tokenizer.kind=byte");
    sandbox.ok("train a.txt --out words --set data.document=line --set tokenizer.kind=word");
    sandbox.ok("train a.txt --out continuous --set tokenizer.kind=byte");
    let has_interval = |runs: &str| {
        sandbox.json(&format!("compare {runs} --on held.txt"))[1]["difference_interval"].is_array()
    };
    assert!(has_interval("lines words") && !has_interval("lines continuous"));
    assert!(has_interval("lines continuous --set data.document=line"));
}
