//! The baseline as a model.

use super::*;

const KNESER_NEY: &str = "--set model.kind=kneser-ney";

#[test]
fn its_loss_is_the_baselines_with_every_tokenizer_and_on_every_split() {
    let sandbox = Sandbox::new();
    sandbox.write("text.txt", PROSE);
    for kind in ["char", "byte", "word", "bpe"] {
        let trained = sandbox
            .json(&format!("train text.txt --out {kind} {KNESER_NEY} --set tokenizer.kind={kind}"));
        assert_near(
            &trained["best_validation_loss"],
            number(&trained["baselines"]["kneser_ney"]),
            1e-5,
        );
        assert!(trained["step"] == 0 && trained["finished"] == true);
        assert_eq!(trained["verdict"], "sound");
        for split in ["train", "validation", "test"] {
            let scores = sandbox.json(&format!("eval {kind} --split {split}"));
            assert_near(&scores["loss"], number(&scores["baselines"]["kneser_ney"]), 1e-5);
            assert!(scores["kneser_ney_interval"].is_null());
            if split == "train" {
                assert_eq!(scores["loss"], sandbox.metrics(kind)[0]["train_loss"]);
            }
        }
    }
}

#[test]
fn every_command_takes_it_and_none_speaks_of_steps_that_it_never_took() {
    let sandbox = Sandbox::new();
    let said = sandbox.ok(&format!("train --config words.toml --out counted {KNESER_NEY}"));
    assert_has(
        &said,
        &["kneser-ney", "takes no steps", "this model", "baseline itself", "bigram eval counted"],
    );
    for phrase in ["optimizer", "not trained", "* best", "train.steps"] {
        assert!(!said.contains(phrase), "{phrase}: {said}");
    }
    assert!(!sandbox.ok("eval counted").contains("step 0"));
    for command in
        ["sample counted --seed 1", "inspect counted the", "score counted the", "report counted"]
    {
        assert_eq!(sandbox.warnings(command), "", "{command}");
    }
    assert!(!sandbox.read("counted/report.html").contains("Against Kneser-Ney"));
    assert_has(&sandbox.ok("export counted --format arpa --out a.arpa"), &["own probabilities"]);
    sandbox.ok("export counted --format safetensors --out a.safetensors");

    // Its counts train the default model, and its config trains it again.
    sandbox.ok("train counted --out trained");
    let ranking = sandbox.json("compare counted trained");
    assert!(ranking[0]["run"] == "trained" && number(&ranking[1]["difference_interval"][0]) > 0.0);
    assert_eq!(ranking[1]["model"]["kind"], "kneser-ney");
    sandbox.ok("report counted trained");
    sandbox.ok("train --config counted/config.toml --out again");
    assert!(sandbox.outcome("again") == sandbox.outcome("counted"));
}

#[test]
fn no_training_setting_changes_it_and_each_says_so() {
    let sandbox = Sandbox::new();
    let train = format!("train --config places.toml {KNESER_NEY}");
    assert_eq!(sandbox.warnings(&format!("{train} --out plain")), "");
    let settings = [
        "model.classes=4",
        "train.steps=5",
        "train.optimizer=newton",
        "train.batch_size=9",
        "train.discount=0.1",
        "train.seed=1",
        "train.kernels=false",
        "train.device=cuda",
    ];
    let flags = settings.map(|setting| format!("--set {setting}")).join(" ");
    let warnings = sandbox.warnings(&format!("{train} --out asked {flags}"));
    for (key, _) in settings.iter().filter_map(|setting| setting.split_once('=')) {
        assert_has(&warnings, &[&format!("{key} has no effect")]);
    }
    let resumed = sandbox.warnings("train --resume asked --set train.steps=9");
    assert_has(&resumed, &["train.steps has no effect"]);
    assert!(sandbox.outcome("asked") == sandbox.outcome("plain"));
    assert_eq!(sandbox.read("asked/config.toml"), sandbox.read("plain/config.toml"));
}

#[test]
fn it_needs_training_pairs_although_it_takes_no_steps() {
    Sandbox::new().write("a.txt", "a").write("b.txt", PROSE).refused(
        &format!("train a.txt {KNESER_NEY} --set data.validation_files=b.txt --set train.steps=0"),
        &["training split has no pairs"],
    );
}
