//! The terminal, the JSON and the page give one account, with all that qualifies its figures.

use super::*;

/// `text` on one line, as a browser shows it.
fn flowing(text: &str) -> String {
    let text = text.replace("&#x27;", "'").replace("&quot;", "\"").replace("&#x2f;", "/");
    Vec::from_iter(text.split_whitespace()).join(" ")
}

#[test]
fn train_explains_its_terms_and_says_nothing_of_what_is_zero() {
    let said = Sandbox::new().ok("train --config small.toml");
    assert_has(
        &said,
        &[
            "a vocabulary of V = 62 tokens",
            "Adam, learning rate 0.1, momentum 0.7",
            "100 on the full batch, with linear decay",
            "Perplexity is exp(loss)",
            "pair counts, smoothed",
            "with 1 added",
            "with no context",
            "against Kneser-Ney  no clear difference",
        ],
    );
    assert!(!said.contains("overlap") && !said.contains("unknown"), "{said}");
    let prose = said.lines().filter(|line| !line.contains(env!("CARGO_BIN_EXE_bigram")));
    assert!(prose.map(|line| line.chars().count()).max() <= Some(80), "{said}");
}

#[test]
fn the_terminal_and_the_page_say_what_the_json_says() {
    let sandbox = Sandbox::new();
    let train = "train --config overfit.toml --set train.steps=50";
    let account = sandbox.json(&format!("{train} --out run"));
    let terminal = sandbox.ok(train) + &sandbox.warnings(train);
    sandbox.ok("report run");
    assert_eq!(account["validation"]["loss"], sandbox.json("eval run --split validation")["loss"]);
    let [low, high] = [0, 1].map(|end| number(&account["validation"]["kneser_ney_interval"][end]));
    for said in [terminal, sandbox.read("run/report.html")] {
        assert_has(
            &flowing(&said),
            &[
                "Verdict: overfitted",
                account["reason"].as_str().unwrap(),
                account["warnings"][0].as_str().unwrap(),
                "--set model.kind=sparse",
                &format!("worse ({low:+.4} to {high:+.4} in loss)"),
            ],
        );
    }
}

#[test]
fn eval_and_compare_say_how_the_text_was_split() {
    let sandbox = Sandbox::new();
    sandbox.write("places.txt", PLACES).write("held.txt", "Oslo\nLima\n");
    for (method, setting) in [
        ("shuffled", "data.seed=0"),
        ("contiguous", "data.split=contiguous"),
        ("grouped", "data.split=grouped"),
        ("ready-made", "data.test_files=held.txt"),
    ] {
        sandbox.ok(&format!("train --config places.toml --out {method}-run --set {setting}"));
        assert_eq!(sandbox.json(&format!("eval {method}-run"))["split_method"], method);
        assert_has(&sandbox.ok(&format!("eval {method}-run")), &[&format!("  {method}: ")]);
        let compared = sandbox.ok(&format!("compare {method}-run --split test"));
        assert_has(&compared, &[&format!("test split ({method})")]);
    }
    assert!(sandbox.json("eval shuffled-run held.txt")["split_method"].is_null());
    assert_has(&sandbox.ok("eval shuffled-run --split train"), &["flatters"]);
    sandbox.ok("train grouped-run held.txt --out sum");
    assert_eq!(sandbox.json("eval sum")["split_method"], "grouped");
    sandbox.write("more.txt", PROSE);
    sandbox.ok("train more.txt --out more --set data.document=line --set tokenizer.source=sum");
    assert_has(&sandbox.ok("train sum more --out mixed"), &["(mixed)"]);
    assert_eq!(sandbox.json("eval mixed")["split_method"], "mixed");
    assert_has(&sandbox.ok("compare more"), &["  char  "]);
}

#[test]
fn each_file_has_its_baselines_and_a_loss_above_ln_v_is_named() {
    let sandbox = Sandbox::new();
    sandbox.ok("train --config small.toml --out run");
    sandbox.write("like.txt", &PROSE[..30]).write("unlike.txt", "qzxj".repeat(50));
    let command = "eval run like.txt unlike.txt --each";
    let said = sandbox.ok(command);
    for figures in sandbox.json(command).as_array().unwrap() {
        for loss in figures["baselines"].as_object().unwrap().values() {
            assert_has(&said, &[&format!("{:.4}", number(loss))]);
        }
        let is_worse = number(&figures["loss"]) > number(&figures["baselines"]["uniform"]);
        assert_eq!(is_worse, figures["file"] == "unlike.txt");
        assert_eq!(figures["warnings"].to_string().contains("worse than ln V"), is_worse);
    }
    assert_has(&sandbox.warnings(command), &["unlike.txt: on the text the loss is"]);
}

#[test]
fn a_validation_file_that_is_trained_on_is_named_wherever_its_loss_is_shown() {
    let sandbox = Sandbox::new();
    sandbox.write("names.txt", PLACES);
    sandbox.ok("train names.txt --out run --set data.validation_files=names.txt");
    for command in ["eval run --split validation", "compare run"] {
        assert_has(&sandbox.warnings(command), &["is also a training file"]);
    }
    sandbox.ok("report run");
    assert_has(&sandbox.read("run/report.html"), &["is also a training file"]);
}

#[test]
fn compare_fits_a_terminal_and_has_each_loss_and_each_setting_that_differs() {
    let sandbox = Sandbox::new();
    let long = "experiments/of-the-first-week/characters-with-a-lower-rate";
    sandbox.ok("train --config small.toml --out small");
    sandbox.ok(&format!("train --config small.toml --out {long} --set train.learning_rate=0.03"));
    sandbox.ok("train --config words.toml --out words");
    sandbox.ok("train --config small.toml --out counted --set train.steps=0");
    let command = format!("compare small {long} words counted");
    let said = sandbox.ok(&command);
    assert!(said.lines().all(|line| line.chars().count() <= 80), "{said}");
    for entry in sandbox.json(&command).as_array().unwrap() {
        let loss = format!("{:.4}", number(&entry["loss"]));
        assert_has(&said, &[&loss, entry["run"].as_str().unwrap()]);
    }
    assert_has(
        &flowing(&said),
        &["0.1 (#2, #4); 0.03 (#3)", "train.optimizer (tuned) \"newton\" (#1)", "62 none"],
    );
}

#[test]
fn train_prints_each_warning_of_its_json_once() {
    let sandbox = Sandbox::new();
    sandbox.write("prose.txt", PROSE).write("other.txt", "Привет, мир. ".repeat(50));
    let train = "train prose.txt --set data.validation_files=other.txt --set model.kind=kneser-ney";
    let said = sandbox.warnings(train);
    assert_has(&said, &["worse than ln V", "unknown"]);
    for warning in sandbox.json(train)["warnings"].as_array().unwrap() {
        assert_eq!(said.matches(warning.as_str().unwrap()).count(), 1, "{said}");
    }
}

#[test]
fn an_untrained_model_and_steps_that_are_not_taken_are_named() {
    let sandbox = Sandbox::new();
    sandbox.ok("train --config small.toml --out counted --set train.steps=0");
    assert_has(&sandbox.warnings("eval counted"), &["untrained"]);
    sandbox.ok("train --config overfit.toml --out patient --set train.patience=2");
    let said = sandbox.warnings("train --resume patient --set train.steps=200");
    assert_has(&said, &["train.steps has no effect", "train.patience"]);
}
