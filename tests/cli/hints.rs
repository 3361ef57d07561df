//! What the command says after a likely mistake, and that following it works.

use super::*;

#[test]
fn only_a_run_that_can_be_resumed_is_told_to_resume() {
    let sandbox = Sandbox::new();
    sandbox.ok("train --config places.toml --stop-after 3");
    let wild = "train --config small.toml --out checkpoints/wild --set train.learning_rate=1000";
    sandbox.refused(wild, &["diverged", "train.learning_rate"]);
    let again = String::from_utf8(sandbox.command(wild).output().unwrap().stderr).unwrap();
    assert!(again.contains("--out") && !again.contains("resume"), "{again}");
    for command in ["eval", "sample", "report", "compare"] {
        let said = sandbox.warnings(&format!("{command} checkpoints/wild"));
        assert!(said.contains("diverged at step 1") && !said.contains("resume"), "{said}");
    }

    assert_has(&sandbox.warnings("eval checkpoints/places"), &["not final", "--resume"]);
    assert_eq!(sandbox.json("train --resume --stop-after 5")["run"], "checkpoints/places");
    fs::remove_file(sandbox.path("checkpoints/places/last.safetensors")).unwrap();
    let shipped = sandbox.warnings("eval checkpoints/places");
    assert!(shipped.contains("not final") && !shipped.contains("resume"), "{shipped}");
}

#[test]
fn another_name_for_a_setting_leads_to_the_setting() {
    let sandbox = Sandbox::new();
    for (flags, key) in [
        ("--set lr=0.5", "train.learning_rate"),
        ("--set train.LR=0.5", "train.learning_rate"),
        ("--set epochs=5", "train.steps"),
        ("--set tokenizer=bpe", "tokenizer.kind"),
        ("--lr 0.5", "--set train.learning_rate="),
        ("--learning-rate=0.5", "--set train.learning_rate="),
        ("--batch-size 32", "--set train.batch_size="),
        ("--steps 5", "--set train.steps="),
        ("--data.seed 5", "--set data.seed="),
        ("--resum", "--resume"),
    ] {
        sandbox.refused(&format!("train --config small.toml {flags}"), &[key]);
    }
    sandbox.write("own.toml", "lr = 0.5").refused("train --config own.toml", &["learning_rate"]);
}

#[test]
fn a_list_is_told_of_line_documents_and_prose_is_not() {
    let sandbox = Sandbox::new();
    let words = Vec::from_iter(PROSE.split_whitespace());
    let sentences = words.join(" ").replace(". ", ".\n");
    let mut wrapped = vec![String::new()];
    for word in words {
        if wrapped.last().unwrap().len() + word.len() > 72 {
            wrapped.push(String::new());
        }
        wrapped.last_mut().unwrap().extend([word, " "]);
    }
    sandbox.write("names.txt", PLACES).write("prose.txt", PROSE);
    sandbox.write("set/train.txt", sentences).write("set/valid.txt", "A sentence.\n");
    sandbox.write("wrapped.txt", wrapped.join("\n")).write("names.jsonl", jsonl(PLACES.lines()));
    sandbox.write("sayings.txt", PLACES.replace("a\n", "a\n%\n"));
    for (corpus, is_hinted) in [
        ("names.txt", true),
        ("set", true),
        ("names.txt --set data.document=line", false),
        ("names.txt --set data.document=file", false),
        ("names.jsonl", false),
        ("prose.txt", false),
        ("sayings.txt", false),
        ("wrapped.txt", false),
    ] {
        let said = sandbox.warnings(&format!("train {corpus} --stop-after 0"));
        assert_eq!(said.contains("data.document = \"line\""), is_hinted, "{corpus}: {said}");
    }
}

#[test]
fn inspect_reads_standard_input_as_it_reads_an_argument() {
    let sandbox = Sandbox::new();
    for config in ["small.toml", "places.toml"] {
        sandbox.ok(&format!("train --config {config} --out {config}-run"));
        let inspect = || sandbox.command(&format!("inspect {config}-run --json"));
        let expected = succeeded(inspect().arg("{a ").output().unwrap());
        for piped in ["{a ", "{a \n", "\u{FEFF}{a \r\n"] {
            let input = fs::File::open(sandbox.write("in.txt", piped).path("in.txt")).unwrap();
            assert_eq!(succeeded(inspect().arg("-").stdin(input).output().unwrap()), expected);
        }
    }
}

#[test]
fn sample_names_the_seed_that_gives_other_text() {
    let sandbox = Sandbox::new();
    sandbox.ok("train --config small.toml --out run");
    assert_has(&sandbox.warnings("sample run"), &["--seed 1"]);
    assert_eq!(sandbox.ok("sample run"), sandbox.ok("sample run"));
    assert_ne!(sandbox.ok("sample run"), sandbox.ok("sample run --seed 1"));
    for flags in ["--seed 0", "--temperature 0", "--top-k 1"] {
        assert_eq!(sandbox.warnings(&format!("sample run {flags}")), "");
    }
}
