//! A run under faults. The command's own tests, in `tests/`, add signals and real processes.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::sync::atomic::Ordering;

use proptest::prelude::*;

use super::*;
use crate::corpus::Reading;
use crate::run::Outcome;
use crate::testing::{damage, damaged, faults, seeded, settings};
use crate::{Error, Result, Run, Settings, Split};

const KINDS: [&str; 3] = ["model.kind=table", "model.classes=0", "model.classes=4"];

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
fn a_model_is_a_corpus_to_train_on_and_is_refused_as_held_out_text() {
    use crate::{Checkpoint, Settings, Source, Split, Trainer};
    let settings = Settings::default();
    let prose = || Source::files(["preset:prose.txt"]);
    let trainer = Trainer::new(&settings, prose()).unwrap();
    let model = trainer.language_model(Checkpoint::Best).unwrap();
    let again = Trainer::new(&settings, Source::model(&model)).unwrap();
    assert_eq!(again.setup().dataset, trainer.setup().dataset);

    let held_out = Trainer::new(&settings, prose().with(Split::Validation, Source::model(&model)));
    let evaluated = model.evaluate_on(Source::model(&model), &settings, &|_| Ok(()));
    for refusal in [held_out.err(), evaluated.err()] {
        assert!(refusal.unwrap().to_string().contains("can only be trained on"));
    }
}

#[test]
fn whichever_write_fails_the_run_ends_with_the_bytes_of_one_never_stopped() {
    let folder = tempfile::tempdir().unwrap();
    for kind in KINDS {
        let settings = short(kind);
        let whole = folder.path().join(kind);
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
    let settings = short(KINDS[1]);
    let out = folder.path().join("run");
    run(&settings, &out, false, None).unwrap();
    let whole = files(&out);
    ["last.safetensors", "best.safetensors", "metrics.jsonl"]
        .iter()
        .for_each(|file| fs::remove_file(out.join(file)).unwrap());
    fs::write(out.join(".bigram-tmp123"), "half a checkpoint").unwrap();
    assert!(
        run(&Settings::default(), &out, true, None)
            .is_err_and(|error| matches!(error, Error::Unsaved(_)))
    );
    run(&settings, &out, true, None).unwrap();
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
    assert_eq!(outcome.run.language_model(Checkpoint::Last).unwrap().step(), 5);
}

#[test]
fn a_slow_run_saves_between_evaluations_and_can_be_read_but_not_written_meanwhile() {
    let folder = tempfile::tempdir().unwrap();
    let settings = short(KINDS[0]);
    let out = folder.path().join("run");
    let options = Options { out: Some(out.clone()), stop_after: Some(3), ..Options::default() };
    let began = std::time::Instant::now();
    let saved_step = std::sync::OnceLock::new();
    let slow = |event: Event| match event {
        Event::Stepped(1) => std::thread::sleep(in_folder::save_interval(began.elapsed())),
        Event::Stepped(2) => {
            saved_step
                .set(Run::open(&out).unwrap().language_model(Checkpoint::Last).unwrap().step())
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
    settings.train.patience = Some(3);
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
            let error =
                run(short(kind).set("train.learning_rate", rate).unwrap(), &out, false, stop_after)
                    .err()
                    .unwrap();
            assert!(
                matches!(error, Error::Diverged { step: 1, .. })
                    && error.to_string().contains("train.learning_rate")
            );
            let saved = Run::open(&out).unwrap();
            assert_eq!(
                [Checkpoint::Best, Checkpoint::Last]
                    .map(|checkpoint| saved.language_model(checkpoint).unwrap().step()),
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
    run(short(KINDS[1]).set("tokenizer.kind", "byte").unwrap(), &other, false, None).unwrap();
    let own_files = files(&own);
    let other_files = files(&other);
    let refusal = |name: &str, bytes: &[u8]| {
        fs::write(own.join(name), bytes).unwrap();
        let result =
            Run::open(&own).and_then(|run| run.language_model(Checkpoint::Best).and(run.history()));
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
    let version = memchr::memmem::find(&newer, br#"format\":4"#).unwrap() + 9;
    newer[version] = b'5';
    assert!(refusal("best.safetensors", &newer).contains("format version 5"));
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
    let loaded = Cell::new(0);
    proptest!(seeded(400), |(file in 0..pristine.len(), damage in damage())| {
        pristine.iter().for_each(|(name, bytes)| fs::write(out.join(name), bytes).unwrap());
        let (name, bytes) = pristine.iter().nth(file).unwrap();
        fs::write(out.join(name), damaged(bytes, &damage)).unwrap();
        match outcome(&out) {
            Ok(found) => {
                loaded.update(|count| count + 1);
                prop_assert_eq!(&found, &expected);
            }
            Err(error) => prop_assert!(error.to_string().contains(name), "{}", error),
        }
    });
    // A comment in the config may say anything, and JSON has several ways to write a number.
    assert!((5..40).contains(&loaded.get()), "{loaded:?} loaded");
}

#[test]
fn a_mutated_config_gives_an_error_or_settings_that_can_be_saved_and_trained() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("mutated.toml");
    let text = short(KINDS[2]).resolve().unwrap().to_toml();
    let trained = Cell::new(0);
    let refused = Cell::new(0);
    proptest!(seeded(1500), |(damage in damage())| {
        fs::write(&path, damaged(text.as_bytes(), &damage)).unwrap();
        let out = tempfile::tempdir().unwrap();
        let loaded = Settings::load(&path);
        match loaded.and_then(|settings| run(&settings, out.path(), false, Some(1))) {
            Ok(outcome) => {
                trained.update(|count| count + 1);
                let saved = Run::open(out.path()).unwrap();
                prop_assert_eq!(saved.config(), outcome.run.config());
            }
            Err(_) => refused.update(|count| count + 1),
        }
    });
    assert!(trained.get() > 50 && refused.get() > 500, "{trained:?} trained, {refused:?} refused");
}

#[test]
fn a_run_that_diverges_after_good_steps_keeps_them_and_a_resume_loses_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let wild = ["train.optimizer=sgd", "train.factor_learning_rate=100", "train.eval_every=1"];
    let settings = settings("preset:prose.txt", &wild);
    let out = folder.path().join("run");
    let Err(Error::Diverged { step, .. }) = run(&settings, &out, false, None) else {
        panic!("it converged")
    };

    let saved = Run::open(&out).unwrap();
    let history = saved.history().unwrap();
    let best = saved.evaluate(Checkpoint::Best, Split::Validation).unwrap();
    assert!(best.step > 0 && history.latest().step == step - 1);
    assert_eq!((history.best().step, history.best().validation_loss), (best.step, best.loss));
    let paused = folder.path().join("paused");
    run(&settings, &paused, false, Some(step - 1)).unwrap();
    let last_weights = |path| {
        let model = Run::open(path).unwrap().language_model(Checkpoint::Last).unwrap();
        (model.step(), model.log_probs(1).unwrap())
    };
    assert_eq!(last_weights(&out), last_weights(&paused));
    let diverged = files(&out);
    let resumed = run(&settings, &out, true, None);
    assert!(matches!(resumed, Err(Error::Diverged { step: again, .. }) if again == step));
    assert!(files(&out) == diverged);

    // Without its mark of divergence, it is the paused run to the byte.
    let (state, snapshots) = saved.checkpoints().read_last().unwrap();
    saved.checkpoints().stage_last(&state, &snapshots, None).unwrap().commit().unwrap();
    assert!(files(&out) == files(&paused));
}

#[test]
fn a_run_that_is_paused_between_evaluations_serves_the_better_of_its_best_and_its_last() {
    let folder = tempfile::tempdir().unwrap();
    let best_at = |overrides: &[&str], stop_after| {
        let overrides = [overrides, &[KINDS[0], "train.eval_every=10"]].concat();
        let out = folder.path().join(format!("{stop_after}"));
        let outcome =
            run(&settings("preset:prose.txt", &overrides), &out, false, Some(stop_after)).unwrap();
        let served = Run::open(out).unwrap().evaluate(Checkpoint::Best, Split::Validation).unwrap();
        assert_eq!((served.step, served.loss), (outcome.best.step, outcome.best.validation_loss));
        served.step
    };
    assert_eq!(best_at(&[], 7), 7);
    // These words are overfitted by step 10.
    assert_eq!(
        best_at(
            &["tokenizer.kind=word", "tokenizer.vocab_size=300", "train.learning_rate=0.5"],
            19
        ),
        10
    );
}

#[test]
fn an_interrupt_does_not_wait_for_the_merges() {
    let folder = tempfile::tempdir().unwrap();
    let options = Options { out: Some(folder.path().join("run")), ..Options::default() };
    let interrupt = |event: Event| {
        let is_learning = matches!(event, Event::Reading(Reading::Working("learning merges")));
        assert!(!options.interrupt.fetch_or(is_learning, Ordering::Relaxed), "it went on");
    };
    let trained =
        train(&settings("preset:prose.txt", &["tokenizer.kind=bpe"]), &options, &interrupt);
    assert!(matches!(trained, Err(Error::Interrupted)) && !folder.path().join("run").exists());
}

#[test]
fn a_saved_config_repeats_its_run_and_its_tuned_values_follow_any_change() {
    let folder = tempfile::tempdir().unwrap();
    let asked = ["tokenizer.kind=bpe", "train.steps=7"];
    let first =
        run(&settings("preset:prose.txt", &asked), &folder.path().join("first"), false, None)
            .unwrap();
    let saved = || Settings::load(folder.path().join("first/config.toml")).unwrap();
    let corpus = first.run.setup().pairs(Split::Train).size();
    assert_eq!(
        (&saved().resolve_for(Some(corpus)).unwrap(), saved().run_name()),
        (first.run.config(), Some("first".into()))
    );
    let as_a_table = crate::testing::config(&[&asked[..], &["model.kind=table"]].concat());
    assert_eq!(saved().set("model.kind", "table").unwrap().resolve().unwrap(), as_a_table);
    assert_eq!(
        saved().set("tokenizer.kind", "word").unwrap().resolve().unwrap().tokenizer.vocab_size,
        None
    );
}

/// The run is relabelled, so that this needs no GPU.
#[cfg(not(feature = "cuda"))]
#[test]
fn a_run_that_began_on_a_gpu_resumes_on_the_cpu() {
    let folder = tempfile::tempdir().unwrap();
    for kind in KINDS {
        let [whole, begun, moved] =
            ["whole", "begun", "moved"].map(|name| folder.path().join(format!("{name}-{kind}")));
        let expected = run(&short(kind), &whole, false, None).unwrap().history;
        let paused = run(&short(kind), &begun, false, Some(6)).unwrap().run;
        let mut setup = Setup::clone(paused.setup());
        setup.config.train.device = crate::config::DeviceKind::Cuda;
        fs::create_dir(&moved).unwrap();
        fs::write(moved.join(crate::support::run_files::MARKER), "").unwrap();
        let on_gpu = Run::create(&moved, &short(kind), &setup.into()).unwrap();
        let (state, snapshots) = paused.checkpoints().read_last().unwrap();
        on_gpu.checkpoints().save(&state, &snapshots, false).unwrap();

        let mut asked = Settings::default();
        // Only a table ever used the GPU, so only a table must be told to leave it.
        if kind == KINDS[0] {
            let refusal = run(&asked, &moved, true, None).err().unwrap().to_string();
            assert!(refusal.contains("train.device") && refusal.contains("\"cpu\""), "{refusal}");
            asked.set("train.device", "cpu").unwrap();
        }
        assert_eq!(run(&asked, &moved, true, None).unwrap().history, expected);
    }
}
