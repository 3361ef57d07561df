//! Runs saved in each released format must keep opening. See `tests/fixtures/README.md`.

use super::*;

/// A sandbox with a copy of the fixture in `run`.
pub fn with_fixture(name: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    let fixture = PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(name);
    for entry in fs::read_dir(fixture).unwrap().map(Result::unwrap) {
        sandbox.write(
            &format!("run/{}", entry.file_name().display()),
            fs::read(entry.path()).unwrap(),
        );
    }
    sandbox
}

#[test]
fn saved_runs_evaluate_sample_resume_and_extend_and_their_configs_train_them_again() {
    // The test loss as saved, and the best validation loss once resumed to the end.
    let expected = [
        ("format-1/table", 3.1201978, 2.90456),
        ("format-1/sparse", 3.0412026, 2.8975),
        ("format-1/low-rank", 3.0088648, 2.846),
        ("format-2/table", 3.1201978, 2.90456),
        ("format-2/sparse", 3.0412026, 2.8975),
        ("format-2/low-rank", 3.0088648, 2.846),
        ("format-2/classes", 3.1836768, 3.07404),
        ("format-2/words", 3.2784234, 3.08903),
        ("format-3/table", 3.1201978, 2.90456),
        ("format-3/sparse", 3.0412026, 2.8975),
        ("format-3/classes", 3.1857833, 3.07671),
        ("format-3/words", 3.3740993, 3.27675),
        ("format-4/table", 3.1201978, 2.90456),
        ("format-4/words", 3.3721132, 3.28951),
    ];
    for (name, saved_loss, final_loss) in expected {
        let sandbox = with_fixture(name);
        assert_near(&sandbox.json("eval run")["loss"], saved_loss, 1e-6);
        assert_eq!(
            sandbox.ok("sample run --count 3 --tokens 5 --prompt Qq").matches("Qq").count(),
            3
        );
        sandbox.ok("report run");
        let mut runs = vec![sandbox.json("train --resume run")];
        if name.ends_with("low-rank") {
            sandbox.refused("train --config run/config.toml", &["model.rank", "model.classes"]);
        } else {
            runs.push(sandbox.json("train --config run/config.toml --out again"));
        }
        // A new run has today's tuned defaults, so it is only near the old one.
        for (run, tolerance) in runs.iter().zip([1e-4, 0.03]) {
            assert_eq!(run["step"], 20);
            assert_near(&run["best_validation_loss"], final_loss, tolerance);
        }

        for steps in [30, 40] {
            let extended = sandbox.json(&format!("train --resume run --set train.steps={steps}"));
            assert!(
                extended["step"] == steps && number(&extended["best_validation_loss"]) < final_loss
            );
            assert_eq!(
                sandbox.json("eval run --split validation")["loss"],
                extended["best_validation_loss"]
            );
        }
    }
}

#[test]
fn runs_of_format_4_may_have_no_steps_or_no_validation() {
    for (name, saved_loss, final_loss) in [
        ("format-4/kneser-ney", 2.5991641, 2.59916),
        ("format-4/no-validation", 2.5800369, 2.57184),
    ] {
        let sandbox = with_fixture(name);
        assert_near(&sandbox.json("eval run")["loss"], saved_loss, 1e-6);
        assert_eq!(sandbox.json("train --resume run")["finished"], true);
        assert_near(&sandbox.json("eval run")["loss"], final_loss, 1e-4);
    }
}

#[test]
fn a_run_that_only_counted_trains_and_compares_with_its_text_in_another_order() {
    for name in ["format-3/counted", "format-4/counted"] {
        let sandbox = with_fixture(name);
        assert_near(&sandbox.json("eval run")["loss"], 56_f64.ln(), 1e-6);
        let reversed = Vec::from_iter(PLACES.lines().rev()).join("\n");
        let train = "train reversed.txt --set data.document=line --set data.split=grouped";
        sandbox.write("reversed.txt", reversed).ok(&format!("{train} --out new"));
        sandbox.ok("train run --out again");
        assert_eq!(sandbox.json("compare new again")[1]["difference"], 0.0);
        // With another tokenizer, only the fingerprint of format 4 can tell.
        sandbox.ok(&format!("{train} --out bytes --set tokenizer.kind=byte"));
        let compared = sandbox.command("compare bytes run").output().unwrap();
        assert_eq!(compared.status.success(), name.starts_with("format-4"));
        assert_eq!(sandbox.json("train --resume run --set train.steps=5")["best_step"], 5);
    }
}

#[test]
fn a_run_from_before_format_4_never_learns_weights_for_its_unseen_tokens() {
    let sandbox = with_fixture("format-3/classes");
    sandbox.ok("train --resume run");
    let path = sandbox.path("run/last.safetensors");
    let weights = candle_core::safetensors::load(path, &candle_core::Device::Cpu).unwrap();
    for name in ["unseen_input_factors", "unseen_output_factors", "band_biases"] {
        assert!(weights[name].to_vec1::<f32>().unwrap().iter().all(|&weight| weight == 0.0));
    }
}

#[test]
fn a_run_of_format_2_keeps_its_spelling_counts_and_groups() {
    let figures = with_fixture("format-2/words").json("eval run");
    assert_eq!(figures["complete"], true);
    assert_near(&figures["bits_per_byte"], 2.8124562, 1e-6);
    assert_near(&figures["interval"][0], 3.0657409, 1e-6);
}

#[test]
fn a_run_of_format_3_keeps_its_sample_of_lines() {
    assert_eq!(with_fixture("format-3/words").json("eval run")["overlap"], 0.0);
}

#[test]
fn a_run_from_before_format_4_gets_the_objective_that_its_optimizer_implied() {
    for (name, expected) in [
        ("format-2/classes", [1.0, 34.0, 1.0]),
        ("format-3/classes", [1.0, 34.0, 1.0]),
        ("format-3/words", [0.7, 58.0, 1.4]),
    ] {
        let run = bigram::Run::open(with_fixture(name).path("run")).unwrap();
        let train = &run.config().train;
        let found = [train.discount_smoothing, train.projection_penalty_scale, train.unseen_weight];
        assert_eq!(found, expected, "{name}");
        assert_eq!([train.damping, train.unseen_margin, train.class_smoothing], [1.0, 0.0, 0.0]);
    }
}

#[test]
fn a_run_of_format_1_whose_steps_were_raised_opens_and_finishes() {
    let sandbox = with_fixture("format-1/extended");
    assert_near(&sandbox.json("eval run")["loss"], 2.9905541, 1e-6);
    let finished = sandbox.json("train --resume run");
    assert_eq!(finished["step"], 20);
    assert_near(&finished["best_validation_loss"], 2.90088, 1e-4);
}

#[test]
fn a_diverged_run_of_format_1_keeps_the_best_that_its_last_had_not_reached() {
    let sandbox = with_fixture("format-1/diverged");
    let before = sandbox.json("eval run --split validation");
    assert!(number(&before["step"]) > 1.0);
    sandbox.ok("train --resume run --stop-after 1");
    assert_near(
        &sandbox.json("eval run --split validation")["loss"],
        number(&before["loss"]),
        1e-4,
    );
    assert!(number(&sandbox.json("eval run --checkpoint last")["step"]) >= number(&before["step"]));
}
