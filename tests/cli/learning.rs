//! What a learner is shown. `python/tests/test_report.py` has the report's script.

use super::fixtures::with_fixture;
use super::*;

#[test]
fn inspect_shows_the_shift_and_a_row_that_is_the_models_own() {
    let sandbox = Sandbox::new();
    sandbox.write("text.txt", PROSE);
    for (index, setting) in [
        "model.classes=32",
        "model.classes=0",
        "model.kind=table",
        "tokenizer.kind=bpe",
        "data.document=line",
    ]
    .iter()
    .enumerate()
    {
        let vocab_size =
            &sandbox.json(&format!("train text.txt --out {index} --set {setting}"))["vocab_size"];
        let shown = sandbox.json(&format!("inspect {index} mouth --top 99999"));
        let [ids, inputs, targets, next] =
            ["ids", "inputs", "targets", "next"].map(|field| shown[field].as_array().unwrap());
        assert!(
            *inputs == ids[..ids.len() - 1] && *targets == ids[1..] && *vocab_size == next.len()
        );
        let sum = |of: &dyn Fn(&Value) -> f64| next.iter().map(of).sum::<f64>();
        assert_near(
            &shown["log_normalizer"],
            sum(&|token| number(&token["logit"]).exp()).ln(),
            1e-5,
        );
        assert_near(
            &sum(&|token| number(&token["expected_count"]) - number(&token["count"])).into(),
            0.0,
            1e-2,
        );
        assert!(next.is_sorted_by_key(|token| number(&token["loss"])));
    }

    // A table's logits are its weights, and a model without classes adds two.
    let tensors = |run: &str| {
        candle_core::safetensors::load(
            sandbox.path(run).join("best.safetensors"),
            &candle_core::Device::Cpu,
        )
        .unwrap()
    };
    let unseen = sandbox.json("inspect 1 q --top 2")["next"][1].take();
    assert_eq!(unseen["count"], 0);
    assert_near(
        &unseen["logit"],
        tensors("1")["bias"].to_vec1::<f32>().unwrap()[number(&unseen["id"]) as usize].into(),
        1e-5,
    );
    assert_has(&sandbox.ok("inspect 2 q"), &["input", "target", "logit", "gradient"]);
    assert!(sandbox.ok("inspect 0 q").contains("penalties"));
    assert!(!sandbox.ok("inspect 2 q").contains("penalties"));
}

#[test]
fn the_word_behind_an_unknown_token_is_shown() {
    let sandbox = Sandbox::new();
    sandbox.ok("train --config words.toml --out run --stop-after 2");
    for command in ["score run", "inspect run"] {
        let shown = succeeded(sandbox.command(command).arg("zyzzyva the quokka").output().unwrap());
        assert_has(&shown, &["<unk> (zyzzyva)", "<unk> (quokka)"]);
    }
}

#[test]
fn the_overfitting_preset_turns_up_while_its_training_loss_falls() {
    let sandbox = Sandbox::new();
    sandbox.ok("train --config overfit.toml");
    let metrics = sandbox.metrics("checkpoints/overfit");
    assert!(metrics.is_sorted_by_key(|line| -number(&line["train_loss"])));
    assert!(number(&metrics[20]["validation_loss"]) > number(&metrics[6]["validation_loss"]) + 0.2);
}

fn steps_of_film(sandbox: &Sandbox, run: &str) -> Vec<f64> {
    sandbox.ok(&format!("report {run}"));
    let page = sandbox.read(&format!("{run}/report.html"));
    assert!(page.len() < 2_000_000, "{} bytes", page.len());
    let film = page.split("application/json\">").nth(1).unwrap().split('<').next().unwrap();
    let film: Value = serde_json::from_str(film).unwrap();
    film["frames"].as_array().unwrap().iter().map(|frame| number(&frame["step"])).collect()
}

#[test]
fn snapshots_are_bounded_and_dense_where_the_loss_falls_and_a_page_needs_none() {
    let sandbox = Sandbox::new();
    let many_characters = String::from_iter(
        PROSE
            .chars()
            .zip(0..)
            .map(|(c, at)| char::from_u32(0x4E00 + c as u32 * 7 + at % 7).unwrap()),
    );
    sandbox
        .write("text.txt", many_characters)
        .ok("train text.txt --out wide --set train.eval_every=1");
    sandbox
        .ok("train --config small.toml --out long --set train.steps=2000 --set train.eval_every=1");
    assert!(steps_of_film(&sandbox, "wide").len() >= 7);
    let steps = steps_of_film(&sandbox, "long");
    assert!(steps.len() <= 21 && steps[10] < 50.0 && steps.last() == Some(&2000.0), "{steps:?}");
    assert_eq!(steps_of_film(&with_fixture("format-2/words"), "run"), [10.0]);
}

#[test]
fn the_page_for_several_runs_names_the_settings_that_differ() {
    let sandbox = Sandbox::new();
    sandbox.ok("train --config small.toml --out a");
    sandbox.ok("train --config small.toml --out b --set train.learning_rate=0.03");
    sandbox.ok("report a b");
    assert_has(&sandbox.read("report.html"), &["train.learning_rate", "0.03", "Close up"]);
}

#[test]
fn the_first_steps_are_evaluated_unless_the_interval_is_set() {
    let sandbox = Sandbox::new();
    sandbox.write("text.txt", PROSE);
    let steps = |run: &str, flags: &str| {
        sandbox.ok(&format!("train text.txt --out {run} {flags}"));
        Vec::from_iter(sandbox.metrics(run).iter().map(|line| number(&line["step"]) as u64))
    };
    assert_eq!(steps("default", "")[..7], [0, 1, 2, 4, 8, 13, 26]);
    assert_eq!(steps("set", "--set train.eval_every=50"), [0, 50, 100, 130]);
    let losses = sandbox.metrics("default");
    let end = number(&losses.last().unwrap()["validation_loss"]);
    assert!(number(&losses[2]["validation_loss"]) > end + 0.1, "the fall is out of sight");

    let stored = with_fixture("format-3/classes");
    stored.ok("train --resume run");
    assert!(stored.metrics("run").iter().all(|line| number(&line["step"]) % 2.0 == 0.0));
}

#[test]
fn a_sampled_batch_has_a_column_for_its_own_loss() {
    let sandbox = Sandbox::new();
    assert!(!sandbox.ok("train --config small.toml").contains("batch loss"));
    let said = sandbox.ok("train --config small.toml --set train.batch_size=64");
    let rows = said.lines().skip_while(|line| !line.contains("batch loss  train loss")).skip(1);
    let gaps = Vec::from_iter(rows.take_while(|row| !row.is_empty()).map(|row| {
        let cell = |at| row.split_whitespace().nth(at).unwrap().parse::<f64>().unwrap();
        (cell(1) - cell(2)).abs()
    }));
    assert!(gaps[0] == 0.0 && gaps.iter().all(|&gap| gap < 0.5), "{said}");
    assert!(gaps.iter().any(|&gap| gap > 0.05), "{said}");
}
