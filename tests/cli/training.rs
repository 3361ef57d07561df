use super::*;

#[test]
fn the_preset_trains_in_an_empty_folder_and_says_what_to_do_next() {
    let sandbox = Sandbox::new();
    let text = sandbox.ok("train --config small.toml");
    assert_has(
        &text,
        &[
            "small.toml (built in)",
            "ln V = ",
            "* best",
            "above the floor",
            "Verdict: sound",
            "Kneser-Ney",
        ],
    );
    assert!(!text.contains(['\u{1b}', '\r']));
    for next in text.lines().rev().take(2) {
        assert!(!sandbox.ok(next.split_once("bigram ").unwrap().1).is_empty());
    }

    let before = sandbox.outcome("checkpoints/small");
    let second = sandbox.json("train --config small.toml");
    assert_eq!(
        PathBuf::from(second["run"].as_str().unwrap()),
        PathBuf::from("checkpoints/small-2")
    );
    assert_near(
        &sandbox.metrics("checkpoints/small")[0]["validation_loss"],
        number(&second["vocab_size"]).ln(),
        1e-9,
    );
    sandbox.refused("train --config small.toml --out checkpoints/small", &["--resume"]);
    assert!(
        sandbox.outcome("checkpoints/small") == before
            && sandbox.outcome("checkpoints/small-2") == before
    );
}

#[test]
fn a_config_is_sought_here_then_under_configs() {
    let sandbox = Sandbox::new();
    sandbox
        .write("text.txt", PROSE)
        .write("configs/small.toml", "data.files = '../text.txt'\ntrain.steps = 2");
    assert_eq!(sandbox.json("train --config small.toml")["step"], 2);
    let on_windows = "\u{FEFF}[data]\r\nfiles = 'text.txt'\r\n[train]\r\nsteps = 3\r\n";
    sandbox.write(
        "small.toml",
        on_windows.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>(),
    );
    assert_eq!(sandbox.json("train --config small.toml")["step"], 3);
    sandbox.refused("train --config large.toml", &["large.toml", "places.toml"]);
}

#[test]
fn the_table_reaches_the_floor_and_validation_keeps_an_earlier_step() {
    let sandbox = Sandbox::new();
    let result = sandbox
        .write("text.txt", &PROSE[..3000])
        .json("train text.txt --out run --set model.kind=table --set train.eval_every=1");
    let metrics = sandbox.metrics("run");
    let best = metrics
        .iter()
        .min_by(|a, b| number(&a["validation_loss"]).total_cmp(&number(&b["validation_loss"])))
        .unwrap();
    let last = metrics.last().unwrap();
    assert_near(&last["train_loss"], number(&result["floor"]) + 0.002, 0.002);
    assert!(result["best_step"] == best["step"] && best["step"] != last["step"]);
    assert_eq!(sandbox.json("eval run --split validation")["loss"], best["validation_loss"]);
    assert_eq!(
        sandbox.json("eval run --split validation --checkpoint last")["loss"],
        last["validation_loss"]
    );
}

#[test]
fn the_default_model_is_level_with_kneser_ney_or_better_for_every_tokenizer() {
    let sandbox = Sandbox::new();
    sandbox.write("text.txt", PROSE);
    for kind in ["char", "byte", "word", "bpe"] {
        for (model, margin) in [("classes=32", 0.0), ("classes=0", 0.01)] {
            let result = sandbox
                .json(&format!("train text.txt --set tokenizer.kind={kind} --set model.{model}"));
            assert!(
                number(&result["best_validation_loss"])
                    < number(&result["baselines"]["kneser_ney"]) + margin,
                "{kind}, {model}: {result}"
            );
        }
    }
}

#[test]
fn every_optimizer_and_batch_size_learns_with_its_defaults() {
    let sandbox = Sandbox::new();
    sandbox.write("text.txt", PROSE);
    for setting in ["train.optimizer=sgd", "train.batch_size=256", "train.kernels=false"] {
        for kind in ["table", "sparse"] {
            let result =
                sandbox.json(&format!("train text.txt --set model.kind={kind} --set {setting}"));
            assert_near(
                &result["best_validation_loss"],
                number(&result["baselines"]["kneser_ney"]),
                0.03,
            );
        }
    }
}

#[test]
fn resuming_and_thread_counts_change_no_byte() {
    let sandbox = Sandbox::new();
    sandbox.write("text.txt", PROSE);
    let models = [
        "model.kind=table",
        "model.classes=0",
        "model.classes=40",
        "train.batch_size=full",
        "train.optimizer=sgd",
        "train.kernels=false --set train.batch_size=full",
    ];
    for (index, model) in models.iter().enumerate() {
        let train = format!(
            "train text.txt --set tokenizer.kind=bpe --set tokenizer.vocab_size=600 --set \
             train.steps=20 --set train.batch_size=3000 --set {model}"
        );
        let on_threads = |threads, line: String| {
            succeeded(sandbox.command(&line).env("RAYON_NUM_THREADS", threads).output().unwrap())
        };
        on_threads("1", format!("{train} --out whole{index}"));
        assert_has(
            &on_threads("5", format!("{train} --out parts{index} --stop-after 7")),
            &["Stopped at step 7", "--resume"],
        );
        on_threads("3", format!("train --resume --out parts{index}"));
        assert!(
            sandbox.outcome(&format!("whole{index}")) == sandbox.outcome(&format!("parts{index}")),
            "{model}"
        );
    }
}

#[test]
fn resume_finds_the_newest_run_of_a_config_and_keeps_that_runs_settings() {
    let sandbox = Sandbox::new();
    sandbox.refused("train --config small.toml --resume", &["no run of small"]);
    sandbox.ok("train --config small.toml");
    sandbox.ok("train --config small.toml --set train.steps=30 --set train.learning_rate=0.2 \
                --stop-after 1");
    assert_eq!(sandbox.json("train --config small.toml --resume")["step"], 30);
    let finished = sandbox.outcome("checkpoints/small-2");
    assert_has(&sandbox.ok("train --config small.toml --resume"), &["already finished"]);
    assert!(sandbox.outcome("checkpoints/small-2") == finished);

    assert_eq!(
        sandbox.json(
            "train --config small.toml --resume --set train.steps=50 --stop-after \
                      40"
        )["step"],
        40
    );
    assert_eq!(sandbox.json("train --config small.toml --resume")["step"], 50);
    sandbox.refused(
        "train --config small.toml --resume --set train.steps=45",
        &["train.steps was 50"],
    );
}

#[test]
fn the_line_that_began_a_run_resumes_it_even_with_a_setting_that_has_no_effect() {
    let sandbox = Sandbox::new();
    let unused = [
        "model.classes=9",
        "model.rank=0",
        "tokenizer.min_count=3",
        "tokenizer.vocab_size=50",
        "tokenizer.source=unused",
        "train.seed=4",
        "train.discount=0.2",
        "train.factor_learning_rate=0.2",
        "train.beta2=0.5 --set train.optimizer=sgd",
        "train.hold=0.5 --set train.schedule=constant",
    ];
    for setting in unused {
        let line = format!("train --config small.toml --set {setting}");
        let warning = sandbox.warnings(&format!("{line} --stop-after 3"));
        assert_has(&warning, &[setting.split('=').next().unwrap(), "has no effect"]);
        assert_eq!(sandbox.warnings(&format!("{line} --stop-after 5 --resume")), warning);
        assert_eq!(sandbox.json(&format!("{line} --resume"))["step"], 100);
    }
    let resume = "train --config small.toml --resume --set";
    sandbox.refused(&format!("{resume} model.kind=sparse"), &["model.kind was \"table\""]);
    sandbox.refused(&format!("{resume} train.steps=2000000000000"), &["train.steps must be"]);
}

#[test]
fn a_runs_own_config_trains_the_same_run() {
    let sandbox = Sandbox::new();
    sandbox.ok("train --config places.toml --out first --set model.classes=2");
    sandbox.ok("train --config first/config.toml --out second");
    assert!(sandbox.outcome("first") == sandbox.outcome("second"));
}

#[test]
fn a_moved_run_needs_no_corpus() {
    let sandbox = Sandbox::new();
    sandbox
        .write("text.txt", PROSE)
        .ok("train text.txt --out run --set tokenizer.kind=byte --stop-after 10");
    fs::remove_file(sandbox.path("text.txt")).unwrap();
    fs::rename(sandbox.path("run"), sandbox.path("moved")).unwrap();
    assert_eq!(sandbox.json("train --resume --out moved")["finished"], true);

    let scores = sandbox.write("other.txt", "déjà vu").json("eval moved other.txt");
    assert!(scores["pairs"] == 8 && scores["lossless"] == true);
    // The first token, a d, is about one letter in thirty.
    let first_token =
        number(&scores["bits_per_byte"]) * 9.0 - number(&scores["loss"]) * 8.0 / 2_f64.ln();
    assert_near(&first_token.into(), 5.0, 0.5);
    let [first, again, other] = [1, 1, 2].map(|seed| {
        sandbox.ok(&format!("sample moved --prompt The --tokens 3000 --top-k 9 --seed {seed}"))
    });
    assert!(first == again && first != other && first.starts_with("The") && first.len() == 3004);
}

#[test]
fn samples_follow_the_model() {
    let sandbox = Sandbox::new();
    sandbox
        .write("text.txt", "red fish swim\n".repeat(50))
        .ok("train text.txt --out run --set tokenizer.kind=word --set data.document=line");
    assert_eq!(
        sandbox.ok("sample run --temperature 0 --count 2"),
        "red fish swim\nred fish swim\n"
    );
    assert_eq!(
        succeeded(
            sandbox
                .command("sample run --top-p 0.5 --count 1 --prompt")
                .arg("blue fish ")
                .output()
                .unwrap()
        ),
        "blue fish swim\n"
    );
    assert_has(&sandbox.warnings("sample run --prompt blue"), &["<unk>"]);
    for flag in ["--temperature -1", "--temperature nan", "--top-k 0", "--top-p 1.5", "--count 0"] {
        sandbox.refused(&format!("sample run {flag}"), &[flag.split(' ').next().unwrap()]);
    }
}

#[test]
fn the_test_split_has_no_effect_on_training() {
    let sandbox = Sandbox::new();
    sandbox
        .write("train.txt", &PROSE[..9000])
        .write("valid.txt", &PROSE[9000..11_000])
        .write("a.txt", "one test")
        .write("b.txt", "Ωther");
    for test in ["a", "b"] {
        sandbox.ok(&format!(
            "train train.txt --out {test} --set data.validation_files=valid.txt \
                             --set data.test_files={test}.txt"
        ));
    }
    assert!(sandbox.outcome("a") == sandbox.outcome("b"));
}

#[test]
fn resume_takes_the_run_whose_folder_is_given() {
    let sandbox = Sandbox::new();
    sandbox.write("places.txt", PLACES).ok("train places.txt --stop-after 5");
    sandbox.ok("train places.txt --set model.kind=table --stop-after 5");
    let newest = sandbox.outcome("checkpoints/places-2");
    let resumed = sandbox.json("train --resume checkpoints/places --stop-after 9");
    assert!(resumed["run"].as_str().unwrap().ends_with("places") && resumed["step"] == 9);
    assert!(sandbox.outcome("checkpoints/places-2") == newest);
    sandbox.refused(
        "train --resume checkpoints/places --out checkpoints/places-2",
        &["a run's folder"],
    );
}

#[test]
fn the_default_models_training_loss_falls_and_it_beats_kneser_ney_by_a_tenth_on_subwords() {
    let sandbox = Sandbox::new();
    sandbox.write("prose.txt", PROSE).write("places.txt", PLACES);
    for (run, corpus) in
        [("a", "places.txt"), ("b", "prose.txt"), ("c", "prose.txt --set tokenizer.kind=bpe")]
    {
        let result = sandbox.json(&format!("train {corpus} --out {run}"));
        let losses =
            Vec::from_iter(sandbox.metrics(run).iter().map(|line| number(&line["train_loss"])));
        // Near its end a small corpus's loss wanders, by up to 0.004 over eight seeds.
        assert!(losses.windows(2).all(|two| two[1] < two[0] + 0.005), "{corpus}: {losses:?}");
        let lead =
            number(&result["baselines"]["kneser_ney"]) - number(&result["best_validation_loss"]);
        assert!(run != "c" || lead > 0.1, "{result}");
    }
    sandbox.ok("report c");
    assert_has(&sandbox.read("c/report.html"), &["What the classes learned"]);
}

#[test]
fn a_slow_model_is_announced_before_its_first_step() {
    let sandbox = Sandbox::new();
    sandbox.write("words.txt", (0..30_000).map(|number| format!("w{number} ")).collect::<String>());
    let train =
        "train words.txt --set tokenizer.kind=word --set tokenizer.min_count=1 --stop-after 0";
    assert!(!sandbox.warnings(train).contains("roughly"));
    let slow = format!(
        "{train} --set train.batch_size=9 --set train.kernels=false --set model.classes=128"
    );
    assert_has(&sandbox.warnings(&slow), &["roughly ", "train.kernels unset"]);
}

#[test]
fn an_id_without_a_token_is_never_drawn() {
    let sandbox = Sandbox::new();
    let model = r#"{"type": "WordLevel", "unk_token": "?", "vocab": {"?": 0, "up": 1, "down": 9}}"#;
    let tokenizer = format!(
        r#"{{"version": "1.0", "pre_tokenizer": {{"type": "WhitespaceSplit"}}, "model": {model}}}"#
    );
    sandbox.write("gaps.json", tokenizer).write("text.txt", "up down down ".repeat(200));
    sandbox.ok("train text.txt --out run --set tokenizer.kind=pretrained \
         --set tokenizer.source=gaps.json --stop-after 0");
    for temperature in [1, 5] {
        assert_eq!(
            sandbox
                .ok(&format!("sample run --temperature {temperature}"))
                .split_whitespace()
                .count(),
            300
        );
    }
}

#[test]
fn a_model_is_shipped_without_its_last_checkpoint() {
    let sandbox = Sandbox::new();
    sandbox.ok("train --config places.toml --out run");
    let figures = sandbox.json("eval run");
    fs::remove_file(sandbox.path("run/last.safetensors")).unwrap();
    assert_eq!(sandbox.json("eval run"), figures);
    for line in [
        "sample run",
        "report run",
        "inspect run Os",
        "export run --format arpa --out -",
        "train run",
    ] {
        assert_eq!(sandbox.warnings(line).matches("warning").count(), 0, "{line}");
    }
    sandbox.refused("train --resume run", &["last.safetensors"]);
}

#[test]
fn a_setting_without_effect_is_named_and_kept_out_of_the_runs_config() {
    let sandbox = Sandbox::new();
    let said = sandbox.warnings(
        "train --config small.toml --out run --set model.classes=9 --set tokenizer.min_count=9",
    );
    assert_has(&said, &["model.classes has no effect", "tokenizer.min_count has no effect"]);
    let config = sandbox.read("run/config.toml");
    assert!(
        config.contains("# tuned: beta2")
            && !["classes", "min_count", "discount"].iter().any(|key| config.contains(key)),
        "{config}"
    );
}
