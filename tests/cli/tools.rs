use std::collections::HashMap;

use super::*;

#[test]
fn scores_add_up_to_the_evaluation() {
    let sandbox = Sandbox::new();
    sandbox.write("places.txt", format!("\n{PLACES}")).ok("train --config places.toml --out run");
    let score = sandbox.json("score run Oslo");
    let tokens = score["tokens"].as_array().unwrap();
    assert_eq!(
        tokens.iter().map(|token| token["token"].as_str().unwrap()).collect::<Vec<_>>(),
        ["O", "s", "l", "o", "<boundary>"]
    );
    assert_near(
        &score["loss"],
        tokens.iter().map(|token| -number(&token["probability"]).ln()).sum::<f64>() / 5.0,
        1e-12,
    );
    let piped = sandbox
        .write("one.txt", "Oslo\r\n")
        .command("score run --json")
        .stdin(fs::File::open(sandbox.path("one.txt")).unwrap())
        .output();
    assert_eq!(serde_json::from_str::<Value>(&succeeded(piped.unwrap())).unwrap(), score);

    let lines = json_lines(&sandbox.ok("score run --lines places.txt --json"));
    let whole = sandbox.json("eval run places.txt");
    assert_eq!((lines.len(), &lines[0]["line"]), (PLACES.lines().count(), &Value::from(2)));
    let sum: f64 = lines.iter().map(|line| number(&line["loss"]) * number(&line["pairs"])).sum();
    assert_near(&whole["loss"], sum / number(&whole["pairs"]), 1e-9);
    assert_near(
        &lines.iter().find(|line| line["text"] == "Oslo").unwrap()["loss"],
        number(&score["loss"]),
        1e-6,
    );
}

#[test]
fn running_text_is_scored_given_its_first_token() {
    let sandbox = Sandbox::new();
    sandbox.ok("train --config small.toml --out run");
    let text = succeeded(sandbox.command("score run").arg("q z\n").output().unwrap());
    assert_has(&text, &["given its first token", "␣", "\\n", "u ("]);
    assert_eq!(sandbox.json("score run aΩΩ")["unknown"], 2);
    assert_has(&sandbox.warnings("score run aΩΩ"), &["unknown"]);
    assert!(sandbox.json("score run q")["loss"].is_null());
    sandbox.refused("score run", &["nothing to score"]);
    let lines =
        json_lines(&sandbox.write("lines.txt", "q\nqu").ok("score run --lines lines.txt --json"));
    assert!(lines[0]["loss"].is_null() && lines[1]["pairs"] == 1);
    assert_has(&sandbox.warnings("score run lines.txt"), &["--lines"]);
}

#[test]
fn for_a_run_with_a_boundary_a_plain_text_is_one_document_to_every_command() {
    let sandbox = Sandbox::new();
    let records = PLACES.lines().map(|text| format!("{}\n", serde_json::json!({ "text": text })));
    sandbox.write("places.jsonl", String::from_iter(records)).write("two.txt", "Oslo\nLima\n");
    let trained = sandbox.json("train places.jsonl --out run --set data.validation_files=two.txt");
    let scored =
        succeeded(sandbox.command("score run --json").arg("Oslo\nLima\n").output().unwrap());
    let scored = serde_json::from_str::<Value>(&scored).unwrap();
    let evaluated = sandbox.json("eval run two.txt");
    assert!(
        trained["pairs"]["validation"] == 10 && evaluated["pairs"] == 10 && scored["pairs"] == 10
    );
    assert_near(&scored["loss"], number(&evaluated["loss"]), 1e-12);
    assert_eq!(trained["best_validation_loss"], evaluated["loss"]);
}

#[test]
fn a_users_text_stays_text_in_the_terminal_and_the_report() {
    let sandbox = Sandbox::new();
    let words = "<script>alert(1)</script> \u{1b}[31m \"><img/src=x> {{settings}}\n";
    sandbox
        .write("text.txt", words.repeat(300))
        .ok("train text.txt --out run --set tokenizer.kind=word");
    for line in [
        "sample run",
        "score run --lines text.txt",
        "score run <script>alert(1)</script>\u{a0}\u{1b}[31m",
    ] {
        assert!(!sandbox.ok(line).contains('\u{1b}'), "{line}");
    }
    sandbox.ok("report run");
    let page = sandbox.read("run/report.html");
    assert_has(
        &page,
        &["<svg", "&lt;script&gt;alert(1)", "{{settings}}", "Kneser-Ney", "floor", "learning_rate"],
    );
    assert!(!["<script>", "<img", "\u{1b}", "href"].iter().any(|markup| page.contains(markup)));
    sandbox.ok("report run");
    sandbox.refused("report run --out text.txt", &["--force"]);
}

/// Exports `run`. Gives what was printed, and a function from a sentence to its ln p in the file.
fn arpa(sandbox: &Sandbox, run: &str) -> (String, impl Fn(&[&str]) -> f64 + use<>) {
    let said =
        sandbox.ok(&format!("export {run} --checkpoint last --format arpa --out {run}.arpa"));
    let arpa = sandbox.read(&format!("{run}.arpa"));
    let rows = Vec::from_iter(
        arpa.lines().map(|line| Vec::from_iter(line.split('\t'))).filter(|row| row.len() > 1),
    );
    let column = |at: usize| {
        HashMap::<String, f64>::from_iter(
            rows.iter().filter_map(|row| Some((row[1].into(), row.get(at)?.parse().unwrap()))),
        )
    };
    let log10 = column(0);
    let backoff = column(2);
    assert_has(
        &arpa,
        &[&format!("ngram 1={}\nngram 2={}\n", backoff.len(), log10.len() - backoff.len())],
    );
    (said, move |words| {
        let score = |pair: &[&str]| {
            log10.get(&pair.join(" ")).copied().unwrap_or(backoff[pair[0]] + log10[pair[1]])
        };
        [&["<s>"], words, &["</s>"]].concat().windows(2).map(score).sum::<f64>() * 10_f64.ln()
    })
}

#[test]
fn an_arpa_file_gives_the_runs_loss_or_the_one_that_export_prints() {
    let sandbox = Sandbox::new();
    sandbox.write("places.txt", PLACES).write("new.txt", "Qzx Wé\nA\n");
    for (run, is_exact) in [("kind=table", true), ("classes=0", true), ("classes=8", false)] {
        sandbox.ok(&format!(
            "train places.txt --out {run} --set data.document=line --set model.{run} \
             --set data.validation_files=new.txt --set train.steps=5"
        ));
        let (said, log_probability) = arpa(&sandbox, run);
        let loss = -(log_probability(&["Q", "z", "x", "<0x20>", "W", "<unk>"])
            + log_probability(&["A"]))
            / 9.0;
        assert_has(&said, &[&format!("{:.2} for the file", loss.exp())]);
        assert_eq!(
            (number(&sandbox.metrics(run)[5]["validation_loss"]) - loss).abs() < 1e-6,
            is_exact,
            "{run}"
        );
        assert_eq!(said.contains("nearest"), !is_exact);
    }
}

#[test]
fn an_arpa_file_of_running_subwords_gives_a_sentence_its_whole_probability() {
    let sandbox = Sandbox::new();
    sandbox
        .write("text.txt", PROSE)
        .ok("train text.txt --out run --set tokenizer.kind=bpe --set model.classes=0 ");
    let scored = succeeded(
        sandbox.command("score run --json --checkpoint last").arg(" the of and").output().unwrap(),
    );
    let bits = arpa(&sandbox, "run").1(&["Ġthe", "Ġof", "Ġand"]) / -2_f64.ln();
    assert_near(
        &serde_json::from_str::<Value>(&scored).unwrap()["bits_per_byte"],
        bits / 11.0,
        1e-6,
    );
}

#[test]
fn a_dense_export_has_the_runs_probabilities_and_overwrites_nothing() {
    let sandbox = Sandbox::new();
    sandbox.ok("train --config places.toml --out run");
    sandbox
        .write("dense", "precious")
        .refused("export run --format safetensors --out dense", &["dense", "--force"]);
    sandbox.refused(
        "export run --format safetensors --out run/best.safetensors --force",
        &["part of the run"],
    );
    assert_eq!(sandbox.read("dense"), "precious");
    sandbox.ok("export run --format safetensors --out dense --force");

    let table = candle_core::safetensors::load(sandbox.path("dense"), &candle_core::Device::Cpu)
        .unwrap()["log_probs"]
        .to_vec2::<f32>()
        .unwrap();
    assert!(
        table
            .iter()
            .all(|row| (row.iter().map(|value| value.exp()).sum::<f32>() - 1.0).abs() < 1e-5)
    );
    let tokens = &sandbox.json("score run Lima")["tokens"];
    let id = |at: usize| number(&tokens[at]["id"]) as usize;
    assert_near(&tokens[1]["loss"], -f64::from(table[id(0)][id(1)]), 1e-6);
}

#[test]
fn a_dense_export_past_the_limit_is_refused() {
    let sandbox = Sandbox::new();
    sandbox.write("words.txt", (0..50_000).map(|number| format!("w{number} ")).collect::<String>());
    sandbox.ok("train words.txt --out run --set tokenizer.kind=word --set tokenizer.min_count=1 \
                --stop-after 0");
    sandbox.refused("export run --format safetensors --out dense", &["GB", "32,768", "arpa"]);
}

#[test]
fn help_has_examples_completions_print_and_no_color_is_heeded() {
    let sandbox = Sandbox::new();
    for command in
        ["", "train", "eval", "sample", "score", "inspect", "compare", "report", "export", "split"]
    {
        assert_has(
            &sandbox.ok(&format!("{command} --help")),
            &["Example", &format!("  bigram {command}")],
        );
    }
    assert_has(&sandbox.ok("completions zsh"), &["--stop-after"]);
    let is_coloured = |no_color| {
        let output = sandbox
            .command("train --config small.toml")
            .env("CLICOLOR_FORCE", "1")
            .env("NO_COLOR", no_color)
            .output();
        succeeded(output.unwrap()).contains('\u{1b}')
    };
    assert_eq!([is_coloured(""), is_coloured("1")], [true, false]);
}
