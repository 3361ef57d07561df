//! A run under faults. The command's own tests, in `tests/`, add signals and real processes.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use proptest::prelude::*;

use super::*;
use crate::testing::{seeded, settings};
use crate::write::faults;
use crate::{Checkpoint, Run, Split};

const KINDS: [&str; 3] = ["model.kind=table", "model.rank=0", "model.rank=3"];

fn short(kind: &str) -> Settings {
    settings(
        "preset:places.txt",
        &[
            kind,
            "data.document=line",
            "train.steps=12",
            "train.eval_every=4",
            "train.batch_size=200",
        ],
    )
}

fn run(settings: &Settings, out: &Path, resume: bool, stop_after: Option<u64>) -> Result<Outcome> {
    train(
        settings,
        &Options { out: Some(out.to_owned()), resume, stop_after, ..Options::default() },
        &|_| (),
    )
}

fn files(folder: &Path) -> BTreeMap<String, Vec<u8>> {
    let entries = fs::read_dir(folder).unwrap().map(Result::unwrap);
    entries
        .map(|entry| (entry.file_name().into_string().unwrap(), fs::read(entry.path()).unwrap()))
        .collect()
}

#[test]
fn whichever_write_fails_the_run_ends_with_the_bytes_of_one_never_stopped() {
    let folder = tempfile::tempdir().unwrap();
    for kind in KINDS {
        let (settings, whole) = (short(kind), folder.path().join(kind));
        run(&settings, &whole, false, None).unwrap();
        let mut failed_files = Vec::new();
        for writes in 0.. {
            let out = folder.path().join(format!("{kind}-{writes}"));
            faults::fail_after(&out, writes);
            match run(&settings, &out, false, Some(6))
                .and_then(|_| run(&settings, &out, true, None))
            {
                Err(Error::Io { path, .. }) => {
                    failed_files.push(path.file_name().unwrap().to_owned())
                }
                Err(other) => panic!("{other}"),
                Ok(_) => break,
            }
            if out.exists() {
                Run::open(&out).unwrap().evaluate(Checkpoint::Best, Split::Test).unwrap();
            }
            run(&settings, &out, out.exists(), None).unwrap();
            assert!(files(&out) == files(&whole), "{kind} differs after write {writes} failed");
        }
        assert!(
            failed_files.len() >= 12
                && failed_files.ends_with(
                    &["last.safetensors", "best.safetensors", "metrics.jsonl"].map(Into::into)
                )
        );
    }
}

#[test]
fn what_a_kill_leaves_before_the_first_checkpoint_is_started_afresh() {
    let folder = tempfile::tempdir().unwrap();
    let (settings, out) = (short(KINDS[1]), folder.path().join("run"));
    run(&settings, &out, false, None).unwrap();
    let whole = files(&out);
    ["last.safetensors", "best.safetensors", "metrics.jsonl"]
        .iter()
        .for_each(|file| fs::remove_file(out.join(file)).unwrap());
    fs::write(out.join(".bigram-tmp123"), "half a checkpoint").unwrap();
    assert!(
        run(&settings, &out, true, None)
            .is_err_and(|error| error.to_string().contains("without --resume"))
    );
    run(&settings, &out, false, None).unwrap();
    assert!(files(&out) == whole);
}

#[test]
fn an_interrupt_finishes_its_step_and_adds_no_evaluation() {
    let folder = tempfile::tempdir().unwrap();
    let options = Options { out: Some(folder.path().join("run")), ..Options::default() };
    let interrupt_at_5 = |event: Event| {
        options.interrupt.store(matches!(event, Event::Stepped(5)), Ordering::Relaxed)
    };
    let outcome = train(&short(KINDS[0]), &options, &interrupt_at_5).unwrap();
    assert_eq!(
        (outcome.ending, outcome.step, outcome.history.latest().step),
        (Ending::Interrupted, 5, 4)
    );
    assert_eq!(outcome.run.predictor(Checkpoint::Last).unwrap().0, 5);
}

#[test]
fn a_slow_run_saves_between_evaluations_and_can_be_read_but_not_written_meanwhile() {
    let folder = tempfile::tempdir().unwrap();
    let (settings, out) = (short(KINDS[0]), folder.path().join("run"));
    let options = Options { out: Some(out.clone()), stop_after: Some(3), ..Options::default() };
    let (began, saved_step) = (std::time::Instant::now(), std::sync::OnceLock::new());
    let slow = |event: Event| match event {
        Event::Stepped(1) => std::thread::sleep(trainer::save_interval(began.elapsed())),
        Event::Stepped(2) => {
            saved_step
                .set(Run::open(&out).unwrap().predictor(Checkpoint::Last).unwrap().0)
                .unwrap();
            assert!(
                run(&settings, &out, true, None)
                    .is_err_and(|error| error.to_string().contains("another process"))
            );
        }
        _ => {}
    };
    train(&settings, &options, &slow).unwrap();
    assert_eq!(saved_step.get(), Some(&1));
}

#[test]
fn patience_ends_a_run_and_survives_a_resume() {
    let folder = tempfile::tempdir().unwrap();
    let mut settings = settings(
        "preset:prose.txt",
        &[KINDS[0], "tokenizer.kind=word", "tokenizer.vocab_size=300", "train.eval_every=1"],
    );
    settings.set("train.patience", "3");
    let whole = run(&settings, &folder.path().join("whole"), false, None).unwrap();
    assert_eq!((whole.ending, whole.step), (Ending::OutOfPatience, whole.history.best().step + 3));
    let parts = folder.path().join("parts");
    run(&settings, &parts, false, Some(whole.step - 1)).unwrap();
    run(&settings, &parts, true, None).unwrap();
    assert!(files(&parts) == files(whole.run.path()));
}

#[test]
fn diverged_weights_are_never_saved() {
    let folder = tempfile::tempdir().unwrap();
    for (index, kind) in KINDS.into_iter().enumerate() {
        for (rate, stop_after) in [("1e38", None), ("300", None), ("300", Some(1))] {
            let out = folder.path().join(format!("{index}-{rate}-{stop_after:?}"));
            let error = run(short(kind).set("train.learning_rate", rate), &out, false, stop_after)
                .err()
                .unwrap();
            assert!(
                matches!(error, Error::Diverged { step: 1, .. })
                    && error.to_string().contains("train.learning_rate")
            );
            let saved = Run::open(&out).unwrap();
            assert_eq!(
                [Checkpoint::Best, Checkpoint::Last]
                    .map(|checkpoint| saved.predictor(checkpoint).unwrap().0),
                [0, 0]
            );
        }
    }
}

#[test]
fn a_file_of_another_run_or_a_newer_release_is_named() {
    let folder = tempfile::tempdir().unwrap();
    let [own, other] = ["own", "other"].map(|name| folder.path().join(name));
    run(&short(KINDS[1]), &own, false, None).unwrap();
    run(short(KINDS[1]).set("train.seed", "1").set("tokenizer.kind", "byte"), &other, false, None)
        .unwrap();
    let (own_files, other_files) = (files(&own), files(&other));
    let refusal = |name: &str, bytes: &[u8]| {
        fs::write(own.join(name), bytes).unwrap();
        let result =
            Run::open(&own).and_then(|run| run.predictor(Checkpoint::Best).and(run.history()));
        fs::write(own.join(name), &own_files[name]).unwrap();
        let message = result.unwrap_err().to_string();
        assert!(message.contains(name), "{message}");
        message
    };
    for name in [
        "best.safetensors",
        "last.safetensors",
        "counts.safetensors",
        "tokenizer.json",
        "config.toml",
    ] {
        refusal(name, &other_files[name]);
    }
    refusal("best.safetensors", &own_files["last.safetensors"]);
    let mut newer = own_files["best.safetensors"].clone();
    let version = memchr::memmem::find(&newer, br#"format\":1"#).unwrap() + 9;
    newer[version] = b'2';
    assert!(refusal("best.safetensors", &newer).contains("format version 2"));
}

#[derive(Clone, Debug)]
enum Damage {
    Flip(usize, u8),
    CutOff(usize),
    Insert(usize, u8),
}

fn damage() -> impl Strategy<Value = Damage> {
    // Half of the damage falls early, in the headers.
    let place = || prop_oneof![0..700_usize, any::<usize>()];
    prop_oneof![
        3 => (place(), 0..8_u8).prop_map(|(at, bit)| Damage::Flip(at, bit)),
        1 => place().prop_map(Damage::CutOff),
        1 => (place(), any::<u8>()).prop_map(|(at, byte)| Damage::Insert(at, byte)),
    ]
}

fn damaged(bytes: &[u8], damage: &Damage) -> Vec<u8> {
    let (mut bytes, length) = (bytes.to_vec(), bytes.len());
    match *damage {
        Damage::Flip(at, bit) => bytes[at % length] ^= 1 << bit,
        Damage::CutOff(at) => bytes.truncate(at % length),
        Damage::Insert(at, byte) => bytes.insert(at % length, byte),
    }
    bytes
}

#[test]
fn a_mutated_run_file_gives_an_error_that_names_it_or_the_right_result() {
    let folder = tempfile::tempdir().unwrap();
    let out = folder.path().join("run");
    let outcome = |out: &Path| {
        let evaluation = Run::open(out)?.evaluate(Checkpoint::Best, Split::Test)?;
        Ok::<_, Error>((evaluation, run(&Settings::default(), out, true, None)?.history))
    };
    run(&short(KINDS[2]), &out, false, Some(9)).unwrap();
    let mut pristine = files(&out);
    pristine.retain(|_, bytes| !bytes.is_empty());
    let expected = outcome(&out).unwrap();
    proptest!(seeded(400), |(file in 0..pristine.len(), damage in damage())| {
        pristine.iter().for_each(|(name, bytes)| fs::write(out.join(name), bytes).unwrap());
        let (name, bytes) = pristine.iter().nth(file).unwrap();
        fs::write(out.join(name), damaged(bytes, &damage)).unwrap();
        match outcome(&out) {
            Ok(found) => prop_assert_eq!(&found, &expected),
            Err(error) => prop_assert!(error.to_string().contains(name), "{}", error),
        }
    });
}

#[test]
fn a_mutated_config_gives_an_error_or_settings_that_can_be_saved_and_trained() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("mutated.toml");
    let text = short(KINDS[2]).resolve().unwrap().to_toml();
    proptest!(seeded(1500), |(damage in damage())| {
        fs::write(&path, damaged(text.as_bytes(), &damage)).unwrap();
        let Ok(settings) = Settings::load(&path) else { return Ok(()) };
        let out = tempfile::tempdir().unwrap();
        if run(&settings, out.path(), false, Some(1)).is_ok() {
            let saved = Run::open(out.path()).unwrap();
            prop_assert_eq!(saved.config(), &settings.resolve().unwrap());
        }
    });
}
