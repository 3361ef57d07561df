//! The library, used as another crate uses it.

#[expect(dead_code, reason = "its main is not called")]
#[path = "../../examples/textbook.rs"]
mod textbook;

use std::error::Error as _;
use std::ops::ControlFlow;

use bigram::train::{Ending, Options, State};
use bigram::{Checkpoint, Error, Settings, Source, Split, Trainer};

use super::*;

pub fn settings(overrides: &[(&str, &str)]) -> Settings {
    let mut settings = Settings::default();
    overrides.iter().for_each(|(key, value)| _ = settings.set(key, value).unwrap());
    settings
}

fn on_places() -> Trainer {
    Trainer::new(&settings(&[("train.steps", "30")]), Source::documents(PLACES.lines())).unwrap()
}

#[test]
fn the_textbook_and_the_library_reach_the_same_loss() {
    // Short enough to be one batch, and with Adam as candle sets it.
    let text = String::from_iter(PROSE.chars().take(4000));
    let settings = settings(&[
        ("model.kind", "table"),
        ("data.split", "contiguous"),
        ("train.steps", "40"),
        ("train.eval_every", "20"),
        ("train.learning_rate", "0.1"),
        ("train.schedule", "constant"),
        ("train.momentum", "0.9"),
        ("train.beta2", "0.999"),
    ]);
    let mut trainer = Trainer::new(&settings, Source::text(&text)).unwrap();
    trainer.run(|_| ControlFlow::Continue(())).unwrap();
    let ours = trainer.language_model(Checkpoint::Best).unwrap().evaluate(Split::Test).unwrap();

    let theirs = textbook::train(&text, 40, &Sandbox::new().path("best.safetensors")).unwrap();
    assert!(ours.loss < ours.baselines.uniform - 1.0);
    assert_near(&theirs.into(), ours.loss, 1e-3);
    assert!(include_str!("../../examples/textbook.rs").lines().count() <= 120);
}

#[test]
fn training_in_memory_is_training_in_a_folder_however_it_is_stopped() {
    let mut first = on_places();
    let stop_at_7 = |step: bigram::train::Step| match step.number {
        7 => ControlFlow::Break(()),
        _ => ControlFlow::Continue(()),
    };
    assert_eq!(first.run(stop_at_7).unwrap(), Ending::Interrupted);
    let state = first.state().unwrap();
    let early = first.language_model(Checkpoint::Last).unwrap();
    let early_loss = first.evaluate().unwrap().validation_loss;
    assert_eq!(first.run(stop_at_7).unwrap(), Ending::Finished);
    assert!(first.step().is_err());
    assert_eq!(early.evaluate(Split::Validation).unwrap().loss, early_loss);

    let sandbox = Sandbox::new();
    state.save(sandbox.path("state")).unwrap();
    let state = State::load(sandbox.path("state")).unwrap();
    let mut second = Trainer::resume(first.setup().clone(), state).unwrap();
    assert_eq!(second.steps_taken(), 7);
    second.run(stop_at_7).unwrap();
    assert_eq!(second.history(), first.history());

    let mut settings = settings(&[("train.steps", "30"), ("data.document", "line")]);
    settings.set_files(&["preset:places.txt"]).unwrap();
    let options = Options { out: Some(sandbox.path("run")), ..Options::default() };
    assert_eq!(&bigram::train(&settings, &options, &|_| ()).unwrap().history, first.history());
}

#[test]
fn a_language_model_outlives_its_trainer_serves_many_threads_and_checks_its_ids() {
    let model = {
        let mut trainer = on_places();
        trainer.run(|_| ControlFlow::Continue(())).unwrap();
        trainer.language_model(Checkpoint::Best).unwrap()
    };
    let threads = [(); 4]
        .map(|()| model.clone())
        .map(|model| std::thread::spawn(move || model.score("Oslo").unwrap().log_probability));
    let boundary = model.vocabulary().boundary.unwrap();
    let ids = [&[boundary], &*model.tokenizer().encode("Oslo").unwrap(), &[boundary]].concat();
    let expected: f64 = model.token_log_probs(&ids).unwrap().iter().sum();
    assert_eq!(threads.map(|thread| thread.join().unwrap()), [expected; 4]);
    let by_rows = ids.windows(2).map(|pair| model.log_probs(pair[0]).unwrap()[pair[1] as usize]);
    assert_near(&by_rows.sum::<f64>().into(), expected, 1e-9);

    let past = model.vocabulary().size as u32;
    let expected_id = i128::from(past);
    let is_refused = |error| matches!(error, Some(Error::TokenId { id, .. }) if id == expected_id);
    assert!(is_refused(model.log_probs(past).err()));
    assert!(is_refused(model.token_log_probs(&[0, past]).err()));
    assert!(is_refused(model.tokenizer().decode(&[past]).err()));
}

#[test]
fn errors_can_be_matched_keep_their_sources_and_name_no_flag() {
    let sandbox = Sandbox::new();
    let missing = Trainer::new(&Settings::default(), Source::files([sandbox.path("missing")]));
    let error = missing.err().unwrap();
    assert!(matches!(error, Error::Io { .. }) && error.source().unwrap().is::<std::io::Error>());

    let settings = Settings::load("small.toml").unwrap();
    let options =
        Options { out: Some(sandbox.path("run")), stop_after: Some(0), ..Options::default() };
    bigram::train(&settings, &options, &|_| ()).unwrap();
    let error = bigram::train(&settings, &options, &|_| ()).err().unwrap();
    assert!(matches!(error, Error::RunExists(_)) && !error.to_string().contains("--"));
}
