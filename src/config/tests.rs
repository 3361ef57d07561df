use std::path::Path;

use super::presets::PRESETS;
use super::*;
use crate::Error;
use crate::testing::{config, settings};

fn parse(text: &str, path: &str) -> crate::Result<Settings> {
    Settings::from_file(ConfigFile::parse(text, path.as_ref())?)
}

#[test]
fn every_shipped_config_is_a_preset_with_its_corpus_built_in() {
    let shipped = std::fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("configs")).unwrap();
    assert_eq!(shipped.count(), PRESETS.len());
    for (name, _) in PRESETS {
        let data = Settings::load(name).unwrap().resolve().unwrap().data;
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
        "model.classes=2",
    ]);
    assert_eq!(parse(&config.to_toml(), "saved.toml").unwrap().resolve().unwrap(), config);
}

#[test]
fn the_manual_explains_every_setting() {
    let manual = include_str!("../../docs/settings.md");
    for key in KEYS.iter().map(|key| key.name) {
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
        ("classes=1", "Did you mean model.classes?"),
        ("model.rank=8", "model.rank must be unset (it is retired, because model.classes is"),
        ("train.steps=1.5", "train.steps must be a whole number"),
        ("train.learning_rate=nan", "train.learning_rate must be a number above 0"),
        ("train.batch_size=0", "train.batch_size must be \"full\" or"),
        (
            "model.kind=rnn",
            r#"model.kind must be one of "table", "sparse", "kneser-ney", not "rnn""#,
        ),
        ("data.encoding=ebcdic", "data.encoding must be a WHATWG label"),
        ("data.test=0.9", "data.validation and data.test leave no text"),
        ("tokenizer.kind=pretrained", "tokenizer.source is needed"),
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
        "\n\ntrain.steps = -1",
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
fn a_value_that_no_config_can_hold_is_refused_by_name_and_resets_nothing() {
    let mut settings = settings("text.txt", &["train.steps=7"]);
    settings.train.seed = Some(u64::MAX);
    settings.set("model.classes", "3").unwrap().set_files(&["other.txt"]).unwrap();
    assert_eq!((settings.train.steps, settings.train.seed), (Some(7), Some(u64::MAX)));
    assert_eq!(
        settings.resolve().unwrap_err().to_string(),
        "train.seed must be a whole number from 0 to 2^63 - 1, not 18446744073709551615"
    );
    settings.train.seed = Some(i64::MAX as u64);
    let config = settings.resolve().unwrap();
    assert_eq!(Config::from_values(&config.values()), Some(config));

    #[cfg(unix)]
    {
        use std::os::unix::ffi::OsStrExt;

        settings.data.test_files = Some(vec![std::ffi::OsStr::from_bytes(b"caf\xE9").into()]);
        assert_eq!(settings.set("train.patience", "2").unwrap().train.steps, Some(7));
        assert!(settings.resolve().unwrap_err().to_string().starts_with("data.test_files must"));
    }
}

#[test]
fn a_name_that_is_near_no_setting_gets_no_guess() {
    let message = Settings::default().set("model.order", "3").unwrap_err().to_string();
    assert!(!message.contains("Did you mean") && message.contains("classes"), "{message}");
}

#[test]
fn a_setting_that_can_have_no_effect_is_named() {
    let warnings = |overrides: &[&str]| {
        let settings = settings("text.txt", overrides);
        let warnings = settings.check_effect(&settings.resolve().unwrap(), &FileKinds::default());
        String::from_iter(warnings.unwrap().iter().map(ToString::to_string))
    };
    assert_eq!(warnings(&["tokenizer.kind=word", "tokenizer.min_count=5"]), "");
    assert!(warnings(&["tokenizer.min_count=5"]).starts_with("tokenizer.min_count has no effect"));
    assert!(
        warnings(&["model.kind=table", "model.classes=5"])
            .starts_with("model.classes has no effect")
    );
}
