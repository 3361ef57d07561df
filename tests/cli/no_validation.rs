//! `data.validation = 0`.

use super::*;

const ALL_THE_TEXT: &str = "--set data.validation=0 --set data.test=0";

#[test]
fn every_model_trains_on_all_the_text_keeps_its_last_step_and_shows_no_validation_figure() {
    let sandbox = Sandbox::new();
    sandbox.write("places.txt", PLACES);
    for kind in ["sparse", "table", "kneser-ney"] {
        let train = format!(
            "train places.txt --set data.document=line {ALL_THE_TEXT} --set model.kind={kind}"
        );
        let trained = sandbox.json(&format!("{train} --out {kind}"));
        assert_eq!(trained["pairs"]["train"], PLACES.chars().count());
        assert_eq!(trained["best_step"], trained["step"]);
        for figure in ["best_validation_loss", "verdict", "baselines", "overlap"] {
            assert!(trained[figure].is_null(), "{figure}");
        }
        assert!(sandbox.metrics(kind).iter().all(|line| line["validation_loss"].is_null()));
        let scores = |checkpoint| sandbox.json(&format!("eval {kind} places.txt {checkpoint}"));
        assert_eq!(scores(""), scores("--checkpoint last"));

        let said = sandbox.ok(&train);
        assert_has(&said, &["no validation split", "--format arpa"]);
        let exported = sandbox.ok(&format!("export {kind} --format arpa --out {kind}.arpa"));
        sandbox.ok(&format!("report {kind}"));
        let page = sandbox.read(&format!("{kind}/report.html"));
        assert_has(&page, &["Training loss", "flatter"]);
        for output in [said, exported, page] {
            for phrase in ["NaN", "Validation", "validation loss", "Verdict", "* best"] {
                assert!(!output.contains(phrase), "{kind} has {phrase}");
            }
        }
    }
    sandbox.ok("train --config places.toml --out validated");
    sandbox.ok("report sparse kneser-ney validated");
    assert_has(&sandbox.read("report.html"), &["training split", "flatter"]);
    assert_eq!(sandbox.json("compare sparse kneser-ney --on places.txt")[1]["finished"], true);
    sandbox.ok("split sparse --out splits");
    assert_eq!(sandbox.read("splits/validation.jsonl"), "");
}

#[test]
fn a_paused_run_serves_its_latest_step_and_resumes_exactly() {
    let sandbox = Sandbox::new();
    let train = format!("train --config words.toml {ALL_THE_TEXT} --set train.steps=30");
    sandbox.ok(&format!("{train} --out whole"));
    assert_eq!(sandbox.json(&format!("{train} --out parts --stop-after 7"))["best_step"], 7);
    assert_eq!(sandbox.json("eval parts --split train")["step"], 7);
    assert_eq!(sandbox.warnings("train --resume parts"), "");
    assert!(sandbox.outcome("parts") == sandbox.outcome("whole"));

    // Text that is added to it is not held out either.
    let added = sandbox.write("more.txt", PLACES).json("train whole more.txt");
    assert_eq!(added["pairs"]["validation"], 0);
}

#[test]
fn scoring_a_split_that_is_not_there_names_what_can_be_scored() {
    let sandbox = Sandbox::new();
    for split in ["shuffled", "contiguous", "grouped"] {
        let train = format!("train --config places.toml --out {split} --set data.split={split}");
        assert_has(&sandbox.ok(&format!("{train} --set data.validation=0")), &["bigram eval"]);
        assert!(number(&sandbox.json(&format!("eval {split}"))["pairs"]) > 1000.0);
        sandbox.refused(&format!("eval {split} --split validation"), &["--split test"]);
    }
    sandbox.refused("compare grouped grouped", &["grouped has no validation split", "--on"]);
    sandbox.ok("compare grouped grouped --split test");

    let train = format!("train --config places.toml --out all {ALL_THE_TEXT}");
    let warnings = sandbox.warnings(&format!("{train} --set train.patience=2"));
    assert_has(&warnings, &["train.patience has no effect"]);
    sandbox.refused("eval all", &["holds out no text", "name files"]);
}

#[test]
fn copies_count_unless_some_text_is_held_out() {
    let sandbox = Sandbox::new();
    let line = PROSE.lines().find(|line| line.len() > 64).unwrap();
    let text = format!("{PLACES}{line}\n{line}\n");
    let train = "train text.txt --set data.document=line --set data.validation=0";
    let all = sandbox.write("text.txt", &text).json(&format!("{train} --set data.test=0"));
    assert!(all["copies"] == 0 && all["pairs"]["train"] == text.chars().count(), "{all}");
    assert_eq!(sandbox.json(train)["copies"], 1);
}
