use std::path::Path;

use super::presets::PRESETS;
use super::*;
use crate::Error;
use crate::testing::{config, settings};

fn parse(text: &str, path: &str) -> crate::Result<Settings> {
    Settings::parse(text, Origin::File(path.into()))
}

#[test]
fn every_shipped_config_is_a_preset_with_its_corpus_built_in() {
    let shipped = std::fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("configs")).unwrap();
    assert_eq!(shipped.count(), PRESETS.len());
    for (name, _) in PRESETS {
        let data = Settings::load(format!("{name}.toml")).unwrap().resolve().unwrap().data;
        let built_in = format!("preset:{}", data.files[0].file_name().unwrap().display());
        assert_eq!(
            built_in_corpus(built_in.as_ref()),
            Some(&std::fs::read(&data.files[0]).unwrap()[..])
        );
    }
}

#[test]
fn a_resolved_config_reads_back_as_itself() {
    let config = config(&[
        "tokenizer.kind=bpe",
        "data.encoding=latin1",
        "train.batch_size=7",
        "model.rank=2",
    ]);
    assert_eq!(parse(&config.to_toml(), "saved.toml").unwrap().resolve().unwrap(), config);
}

#[test]
fn the_manual_explains_every_setting() {
    let manual = include_str!("../../docs/settings.md");
    for key in KEYS {
        assert!(manual.contains(&format!("`{key}`")), "{key} is missing from docs/settings.md");
    }
}

#[test]
fn paths_are_relative_to_the_config_and_overrides_to_the_current_folder() {
    let mut settings = parse("[data]\r\nfiles = 'a.txt'\r\n", "project/my.toml").unwrap();
    let data = settings.set("data.validation_files", "['b.txt']").unwrap().resolve().unwrap().data;
    let here = std::env::current_dir().unwrap();
    assert_eq!(
        (data.files, data.validation_files),
        (vec![here.join("project/a.txt")], vec![here.join("b.txt")])
    );
}

#[test]
fn mistakes_name_the_key() {
    let mistakes = [
        (
            "train.learning_rat=1",
            "train.learning_rat is not a setting. Did you mean train.learning_rate?",
        ),
        ("model.steps=1", "Did you mean train.steps?"),
        ("rank=1", "Did you mean model.rank?"),
        ("train.steps=1.5", "train.steps must be a whole number"),
        ("train.learning_rate=nan", "train.learning_rate must be a number above 0"),
        ("train.batch_size=0", "train.batch_size must be \"full\" or"),
        ("model.kind=rnn", "model.kind must be \"table\" or \"sparse\", not \"rnn\""),
        ("data.encoding=ebcdic", "data.encoding must be a WHATWG label"),
        ("data.test=0.9", "data.validation and data.test leave no text"),
        ("data.test_files=x", "data.test_files needs data.validation_files"),
        ("tokenizer.source=gpt2", "tokenizer.source needs tokenizer.kind"),
    ];
    for (setting, expected) in mistakes {
        let (key, value) = setting.split_once('=').unwrap();
        let resolved =
            settings("text.txt", &[]).set(key, value).and_then(|settings| settings.resolve());
        let message = resolved.unwrap_err().to_string();
        assert!(message.contains(expected), "{message}");
    }
}

#[test]
fn mistakes_in_a_file_name_the_line() {
    for text in [
        "[train]\n\nsteps = 'many'",
        "[train]\n\nstep = 1",
        "[train]\n\nsteps = = 1",
        "\n\ntrain.steps = 0",
        "[train]\nsteps = 1\nsteps = 2",
    ] {
        let message =
            parse(text, "my.toml").and_then(|settings| settings.resolve()).unwrap_err().to_string();
        assert!(
            message.starts_with("my.toml")
                && message.contains(" line 3: ")
                && message.contains("step"),
            "{message}"
        );
    }
}

#[test]
fn a_field_that_is_set_in_code_is_checked_too() {
    let mut settings = Settings::default();
    settings.train.hold = Some(1.0);
    assert!(matches!(settings.resolve(), Err(Error::Setting { key, .. }) if key == "train.hold"));
}

#[test]
fn a_saved_config_repeats_its_run_and_its_tuned_values_follow_any_change() {
    let asked = ["tokenizer.kind=bpe", "train.steps=70"];
    let saved = config(&asked).to_saved(&settings("preset:prose.txt", &asked));
    let reread = |text: &str| parse(text, "run/config.toml").unwrap();
    assert_eq!(reread(&saved).resolve().unwrap(), config(&asked));

    let with_rank = config(&[&asked[..], &["model.rank=16"]].concat());
    assert_eq!(reread(&saved).set("model.rank", "16").unwrap().resolve().unwrap(), with_rank);
    assert_eq!(reread(&saved.replace("rank = 0", "rank = 16")).resolve().unwrap(), with_rank);
    let words = reread(&saved).set("tokenizer.kind", "word").unwrap().resolve().unwrap();
    assert_eq!(words.tokenizer.vocab_size, None);
    let edited = saved.replace("\neval_every = 7\n", "\neval_every = 3\n");
    assert_eq!(reread(&edited).resolve().unwrap().train.eval_every, 3);
}

#[test]
fn a_config_of_format_1_keeps_its_behaviour_and_frees_its_tuned_values() {
    let saved = include_str!("../../tests/fixtures/format-1/sparse/config.toml");
    let mut settings = parse(saved, "config.toml").unwrap();
    assert_eq!(
        settings.resolve().unwrap(),
        Config::from_saved(saved, "config.toml".as_ref()).unwrap().0
    );
    let config = settings.set("model.rank", "2").unwrap().resolve().unwrap();
    let with_rank = include_str!("../../tests/fixtures/format-1/low-rank/config.toml");
    assert_eq!(config.train.discount, 0.4);
    assert_eq!(config, parse(with_rank, "config.toml").unwrap().resolve().unwrap());
    assert_eq!(config.data.rules, 1);
}
