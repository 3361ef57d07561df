//! Each claim of a verdict is true of its run, and its advice leads to a sound one.

use std::collections::BTreeSet;
use std::ops::ControlFlow;

use bigram::account::{Account, Verdict};
use bigram::train::Metrics;
use bigram::{Checkpoint, LanguageModel, Settings, Source, Split, Trainer};
use rand::SeedableRng;
use rand::seq::IndexedRandom;
use rand_chacha::ChaCha8Rng;

use super::*;

/// The best checkpoint, unless training diverges.
fn trained(settings: &Settings, source: Source) -> Option<LanguageModel> {
    let mut trainer = Trainer::new(settings, source).unwrap();
    match trainer.run(|_| ControlFlow::Continue(())) {
        Err(bigram::Error::Diverged { .. }) => return None,
        ending => ending.unwrap(),
    };
    Some(trainer.language_model(Checkpoint::Best).unwrap())
}

/// Fails unless the verdict fits the run, and the figures that it quotes are the run's.
fn check_claims(model: &LanguageModel, account: &Account) {
    let history = model.history();
    let best = *history.iter().find(|metrics| metrics.step == account.best_step).unwrap();
    let last = *history.last().unwrap();
    assert!(history.iter().all(|metrics| metrics.validation_loss >= best.validation_loss));
    let baselines = model.evaluate(Split::Validation).unwrap().baselines;
    let behind = best.validation_loss - baselines.kneser_ney;
    let behind_in_training =
        last.train_loss - model.evaluate(Split::Train).unwrap().baselines.kneser_ney;
    let rise = last.validation_loss - best.validation_loss;

    let says = |claim: String| account.reason.contains(&claim);
    let gap = |gap: f64| match gap {
        _ if gap.abs() < 0.00005 => "level with".into(),
        ..0.0 => format!("{:.4} below", -gap),
        _ => format!("{gap:.4} above"),
    };
    let at = |metrics: &Metrics| {
        format!("{:.4} at step {}", metrics.train_loss, with_commas(metrics.step))
    };
    let says_standing = says(format!("{:.4}, is {} Kneser-Ney", best.validation_loss, gap(behind)));
    let says_lead = says(format!("{:.4}, is {} Kne", last.train_loss, gap(behind_in_training)));
    let says_turn = says(format!(
        "After step {}, validation loss rose from {:.4} to {:.4}",
        with_commas(best.step),
        best.validation_loss,
        last.validation_loss
    ));
    let says_fall = says(format!("fell from {:.4} to {:.4}", best.train_loss, last.train_loss));
    let rose = |(index, later): (usize, &Metrics)| {
        let rose_from = |earlier: &Metrics| {
            later.train_loss > earlier.train_loss + 0.05
                && says(format!("rose from {} to {}", at(earlier), at(later)))
        };
        let is_above = later.train_loss > baselines.uniform;
        history[..index].iter().any(rose_from)
            || is_above && says(format!("rose to {}, above ln V", at(later)))
    };

    let is_sound = behind <= 0.1 && rise <= 0.05;
    let has_fallen = last.train_loss < best.train_loss;
    let is_true = match account.verdict.unwrap() {
        Verdict::Sound => says_standing && says(format!("the last is {} the best", gap(rise))),
        Verdict::Unstable => history.iter().enumerate().any(rose),
        Verdict::Overfitted => {
            says_turn && says_fall && rise > 0.05 && has_fallen
                || says_standing && says_lead && behind > 0.1 && behind_in_training < 0.0
        }
        Verdict::Undertrained => {
            says_turn && rise > 0.05 && !has_fallen
                || says_standing && says_lead && behind > 0.1 && behind_in_training >= 0.0
        }
    };
    let mentions_a_rise = account.reason.contains("On the way");
    assert!(!mentions_a_rise || history.iter().enumerate().any(rose), "{account:#?}");
    assert!(is_true, "{account:#?}\n{history:?}");
    assert_eq!(account.verdict == Some(Verdict::Sound), is_sound, "{account:#?}");
    assert_eq!(account.advice.is_empty(), is_sound, "{account:#?}");
}

fn with_commas(step: u64) -> String {
    if step < 1000 { step.to_string() } else { format!("{},{:03}", step / 1000, step % 1000) }
}

#[test]
fn over_a_grid_each_claim_is_true_and_three_rounds_of_advice_end_in_a_sound_run() {
    let presets = ["small.toml", "places.toml", "words.toml", "overfit.toml"];
    // An empty value leaves the preset's own.
    let grid: [(&str, &[&str]); 6] = [
        ("train.learning_rate", &["", "0.001", "0.03", "1", "3", "10", "200"]),
        ("train.optimizer", &["", "", "adam", "sgd"]),
        ("train.batch_size", &["", "", "", "1", "16", "1024"]),
        ("train.steps", &["1", "5", "20", "50", "120"]),
        ("train.momentum", &["", "", "", "0", "0.99"]),
        ("train.schedule", &["", "", "constant"]),
    ];
    let generator = &mut ChaCha8Rng::seed_from_u64(0);
    let mut first_verdicts = BTreeSet::new();
    for _ in 0..150 {
        let mut settings = Settings::load(presets.choose(generator).unwrap()).unwrap();
        for (key, values) in grid {
            let value = values.choose(generator).unwrap();
            if !value.is_empty() {
                settings.set(key, value).unwrap();
            }
        }
        let corpus = Source::files(settings.data.files.clone().unwrap());
        let Some(mut model) = trained(&settings, corpus.clone()) else { continue };
        for round in 0..=3 {
            let account = model.account().unwrap();
            check_claims(&model, &account);
            if round == 0 {
                first_verdicts.insert(account.headline());
            }
            if account.verdict == Some(Verdict::Sound) {
                break;
            }
            assert!(round < 3, "{settings:?}: {account:#?}");
            for (key, value) in &account.advice {
                settings.set(key, &value.to_string()).unwrap();
            }
            model = trained(&settings, corpus.clone()).expect("the advice diverges");
        }
    }
    assert_eq!(first_verdicts.len(), 4, "{first_verdicts:?}");
}

#[test]
fn no_default_run_gets_a_false_alarm() {
    let source_code = include_str!("../../src/error.rs").to_owned() + include_str!("main.rs");
    let mut sound_runs = 0;
    for (text, document) in [(PROSE, "file"), (PLACES, "line"), (&source_code, "file")] {
        for length in [1_000, 4_000, 12_000, usize::MAX] {
            for kind in ["char", "byte", "word", "bpe"] {
                let settings =
                    library::settings(&[("tokenizer.kind", kind), ("data.document", document)]);
                let text = &text[..text.floor_char_boundary(length)];
                let account = trained(&settings, Source::text(text)).unwrap().account().unwrap();
                let expected = (account.pairs["validation"] >= 300).then_some(Verdict::Sound);
                assert_eq!(account.verdict, expected, "{kind}, {length}: {}", account.reason);
                sound_runs += usize::from(expected.is_some());
            }
        }
    }
    assert!(sound_runs > 20, "{sound_runs}");
}

#[test]
fn the_first_experiments_get_their_verdicts_and_the_printed_flags_mend_them() {
    let sandbox = Sandbox::new();
    let bouncing = "small.toml --set train.optimizer=sgd --set train.learning_rate=200 \
                    --set train.momentum=0 --set train.schedule=constant";
    for (config, verdict, advice) in [
        ("small.toml --set train.learning_rate=10", "unstable", "a lower learning rate"),
        (bouncing, "unstable", "a lower learning rate"),
        ("small.toml --set train.learning_rate=0.001", "undertrained", "a higher learning rate"),
        ("small.toml --set train.optimizer=sgd", "undertrained", "more steps"),
        ("small.toml --set train.batch_size=1", "undertrained", "larger batches"),
        ("words.toml --set train.steps=1", "undertrained", "more steps"),
        ("words.toml --set train.pair_penalty=0 --set train.discount=0", "overfitted", "default"),
        ("overfit.toml --set train.steps=50", "overfitted", "the default model"),
        ("overfit.toml", "overfitted", "the default model"),
    ] {
        let said = sandbox.ok(&format!("train --config {config}"));
        assert_has(&said.replace('\n', " "), &[&format!("Verdict: {verdict}"), advice]);
        let flags = said.lines().find(|line| line.starts_with("  --set ")).unwrap();
        let mended = sandbox.json(&format!("train --config {config} {flags}"));
        assert_eq!(mended["verdict"], "sound", "{config} {flags}");
        assert_eq!(mended["advice"], serde_json::json!({}));
    }
}

#[test]
fn a_default_run_that_trails_kneser_ney_is_led_to_kneser_ney() {
    let sandbox = Sandbox::new();
    // The classes learn what the validation text then contradicts.
    let pairs = |shift: usize| {
        let line =
            |at: usize| format!("a{} b{} c\n", at % 40, (at + shift) % 2 * 40 + at / 80 % 40);
        String::from_iter((0..3200).map(line))
    };
    sandbox.write("train.txt", pairs(0)).write("valid.txt", pairs(1));
    let train = "train train.txt --set data.validation_files=valid.txt --set tokenizer.kind=word \
                 --set data.document=line";
    let account = sandbox.json(train);
    assert_eq!(account["verdict"], "overfitted", "{account}");
    assert_eq!(account["advice"], serde_json::json!({ "model.kind": "kneser-ney" }));
    assert_eq!(sandbox.json(&format!("{train} --set model.kind=kneser-ney"))["verdict"], "sound");
}

#[test]
fn without_a_verdict_the_reason_is_given_and_there_is_no_advice() {
    let sandbox = Sandbox::new();
    sandbox.write("note.txt", &PROSE[..1200]);
    for (arguments, reason) in [
        ("note.txt --set tokenizer.kind=word", "it takes 300"),
        ("note.txt --set data.validation=0", "no validation split"),
        ("--config small.toml --stop-after 5", "did not reach its last step"),
        ("--config small.toml --set train.steps=0", "only counted"),
    ] {
        let account = sandbox.json(&format!("train {arguments}"));
        assert!(account["verdict"].is_null() && account["advice"] == serde_json::json!({}));
        assert_has(account["reason"].as_str().unwrap(), &[reason]);
    }
    assert_has(&sandbox.ok("train note.txt"), &["No verdict", "it takes 300"]);
}

#[test]
fn a_run_that_diverges_is_given_flags_that_mend_it() {
    let sandbox = Sandbox::new();
    for config in [
        "small.toml --set train.learning_rate=1000",
        "words.toml --set train.learning_rate=1000",
        "small.toml --set train.optimizer=sgd --set train.learning_rate=4 --set train.batch_size=1",
    ] {
        let output = sandbox.command(&format!("train --config {config}")).output().unwrap();
        let said = String::from_utf8(output.stderr.clone()).unwrap();
        refused(output, &["diverged"]);
        let flags = said.lines().last().unwrap();
        assert_eq!(sandbox.json(&format!("train --config {config} {flags}"))["verdict"], "sound");
    }
}

#[test]
fn a_run_that_was_ahead_of_kneser_ney_is_told_to_stop_there() {
    let sandbox = Sandbox::new();
    sandbox.write("prose.txt", PROSE).write("places.txt", PLACES);
    let train = "train prose.txt --set data.validation_files=places.txt";
    let first = sandbox.json(train);
    assert_eq!(first["verdict"], "overfitted", "{first}");
    assert_eq!(first["advice"]["train.steps"], first["best_step"]);
    let advice = first["advice"].as_object().unwrap().iter();
    let flags = String::from_iter(advice.map(|(key, value)| format!(" --set {key}={value}")));
    let second = sandbox.json(&format!("{train}{flags}"));
    assert_eq!(second["verdict"], "sound");
    assert_near(&second["best_validation_loss"], number(&first["best_validation_loss"]), 0.02);
}

#[test]
fn a_sound_run_that_bounced_on_the_way_says_so() {
    let sandbox = Sandbox::new();
    let train = "train --config small.toml --set train.optimizer=sgd --set train.learning_rate=120";
    assert_has(&sandbox.ok(train).replace('\n', " "), &["Verdict: sound", "On the way"]);
    assert!(!sandbox.ok("train --config small.toml").contains("On the way"));
}
