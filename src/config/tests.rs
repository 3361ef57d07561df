use std::path::Path;

use super::presets::PRESETS;
use super::*;
use crate::testing::{config, settings};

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
    assert_eq!(
        Settings::from_toml(&config.to_toml(), Path::new("saved.toml")).unwrap().resolve().unwrap(),
        config
    );
}

#[test]
fn the_manual_explains_every_setting() {
    let manual = include_str!("../../docs/settings.md");
    let config = config(&["tokenizer.kind=bpe", "tokenizer.source=name"]);
    for key in Settings::from(&config).written().keys() {
        assert!(manual.contains(&format!("`{key}`")), "{key} is missing from docs/settings.md");
    }
}

#[test]
fn paths_are_relative_to_the_config_and_overrides_to_the_current_folder() {
    let mut settings =
        Settings::from_toml("[data]\r\nfiles = 'a.txt'\r\n", Path::new("project/my.toml")).unwrap();
    let data = settings.set("data.validation_files", "['b.txt']").resolve().unwrap().data;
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
        let message = settings("text.txt", &[setting]).resolve().unwrap_err().to_string();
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
        let message = Settings::from_toml(text, Path::new("my.toml"))
            .and_then(|settings| settings.resolve())
            .unwrap_err()
            .to_string();
        assert!(message.starts_with("my.toml, line 3: ") && message.contains("step"), "{message}");
    }
}
