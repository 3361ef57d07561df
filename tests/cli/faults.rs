use std::io::{BufRead, BufReader, Read};
use std::process::Child;

use super::*;

const LONG: &str = "train --config small.toml --set train.batch_size=64 --set train.steps=3000 \
                    --set train.eval_every=1";

/// Starts a command, and returns once it has printed an evaluation. Its output is more than a pipe
/// holds, so it cannot finish until the rest is read.
fn in_progress(sandbox: &Sandbox, line: &str) -> Child {
    let mut child = sandbox.command(line).spawn().unwrap();
    let mut lines = BufReader::new(child.stdout.as_mut().unwrap()).lines().map(Result::unwrap);
    assert!(lines.any(|line| line.contains("train loss")) && lines.nth(20).is_some());
    child
}

#[cfg(unix)]
#[test]
fn signals_lose_nothing() {
    let sandbox = Sandbox::new();
    let long = LONG.replace("3000", "8000");
    sandbox.ok(&format!("{long} --out whole"));
    sandbox.ok(&format!("{long} --out run --stop-after 0"));
    for (signal, code) in [("INT", Some(130)), ("KILL", None), ("TERM", Some(143))] {
        let child = in_progress(&sandbox, "train --resume --out run");
        succeeded(
            sandbox
                .program("sh")
                .args(["-c", &format!("kill -{signal} {}", child.id())])
                .output()
                .unwrap(),
        );
        let output = child.wait_with_output().unwrap();
        assert_eq!(output.status.code(), code);
        assert_eq!(
            String::from_utf8_lossy(&output.stdout).contains("train --resume run"),
            code.is_some()
        );
        sandbox.ok("eval run");
    }
    sandbox.ok("train --resume --out run");
    assert!(sandbox.outcome("run") == sandbox.outcome("whole"));
}

#[test]
fn a_run_in_progress_has_one_writer_and_any_readers() {
    let sandbox = Sandbox::new();
    let mut child = in_progress(&sandbox, &format!("{LONG} --out run"));
    sandbox.refused("train --resume --out run", &["another process"]);
    sandbox.refused(&format!("{LONG} --out run"), &["another process"]);
    sandbox.ok("eval run");
    sandbox.ok("sample run");
    child.kill().unwrap();
    child.wait().unwrap();
    sandbox.ok("train --resume --out run --stop-after 1");
}

#[test]
fn runs_started_together_get_different_folders() {
    let sandbox = Sandbox::new();
    let children: Vec<_> =
        (0..6).map(|_| sandbox.command("train --config small.toml").spawn().unwrap()).collect();
    children.into_iter().for_each(|child| _ = succeeded(child.wait_with_output().unwrap()));
    assert_eq!(fs::read_dir(sandbox.path("checkpoints")).unwrap().count(), 6);
}

#[cfg(unix)]
#[test]
fn a_write_past_the_quota_names_the_file_and_keeps_the_checkpoints() {
    let sandbox = Sandbox::new();
    sandbox.ok("train --config small.toml --out run --stop-after 20");
    let before = sandbox.outcome("run");
    let script = "ulimit -f 8; exec \"$0\" train --resume --out run";
    refused(
        sandbox.program("sh").args(["-c", script, env!("CARGO_BIN_EXE_bigram")]).output().unwrap(),
        &["last.safetensors"],
    );
    assert!(sandbox.outcome("run") == before);
}

#[test]
fn the_destination_is_checked_before_the_corpus_and_other_files_are_safe() {
    let sandbox = Sandbox::new();
    sandbox.write("file", "").refused("train missing.txt --out file/run", &["file/run"]);
    sandbox
        .write("mine/config.toml", "# mine")
        .refused("train --config small.toml --out mine", &["config.toml"]);
    sandbox
        .write("notes/todo.txt", "keep")
        .refused("train missing.txt --out notes", &["missing.txt"]);
    assert_eq!(
        [sandbox.read("mine/config.toml"), sandbox.read("notes/todo.txt")],
        ["# mine", "keep"]
    );
    assert_eq!(
        ["mine", "notes"].map(|folder| fs::read_dir(sandbox.path(folder)).unwrap().count()),
        [1, 1]
    );
}

#[test]
fn what_a_killed_start_left_is_replaced_only_if_nobody_has_edited_it() {
    let sandbox = Sandbox::new();
    sandbox
        .write("run/.bigram-lock", "")
        .write("run/tokenizer.json", "mine")
        .refused("train --config small.toml --out run", &["tokenizer.json"]);
    assert_eq!(sandbox.read("run/tokenizer.json"), "mine");

    sandbox.ok("train --config small.toml");
    sandbox.ok("train --config small.toml");
    ["best", "last"].iter().for_each(|name| {
        fs::remove_file(sandbox.path(&format!("checkpoints/small-2/{name}.safetensors"))).unwrap()
    });
    sandbox.refused("train --resume checkpoints/small-2", &["small-2", "without --resume"]);
    sandbox.refused("train missing.txt --out checkpoints/small-2", &["missing.txt"]);
    let edited = sandbox.read("checkpoints/small-2/config.toml").replace("seed = 0", "seed = 1");
    sandbox
        .write("checkpoints/small-2/config.toml", &edited)
        .refused("train --config small.toml --out checkpoints/small-2", &["config.toml"]);
    assert_eq!(sandbox.read("checkpoints/small-2/config.toml"), edited);
}

#[test]
fn a_best_checkpoint_that_a_kill_left_behind_is_not_reported_as_the_best() {
    let sandbox = Sandbox::new();
    sandbox.ok("train --config small.toml --out run --stop-after 0");
    let [_, stale, _] = sandbox.outcome("run");
    sandbox.ok("train --resume --out run");
    let expected = sandbox.json("eval run");
    assert_eq!(sandbox.write("run/best.safetensors", stale).json("eval run"), expected);
}

#[test]
fn a_run_inside_its_corpus_and_a_name_with_a_number_confuse_nothing() {
    let sandbox = Sandbox::new();
    let first = sandbox
        .write("book-2023/a.txt", PROSE)
        .json("train book-2023 --out book-2023 --stop-after 1");
    sandbox.ok("train --resume --out book-2023");
    assert_eq!(sandbox.json("train book-2023")["pairs"], first["pairs"]);
    assert!(
        sandbox.write("book.txt", PROSE).json("train book.txt")["run"]
            .as_str()
            .unwrap()
            .ends_with("book")
    );
}

#[test]
fn resume_names_a_changed_setting_or_corpus_file() {
    let sandbox = Sandbox::new();
    let config = "[data]\nfiles = 'texts'\n[train]\nseed = 1\n";
    sandbox
        .write("my.toml", config)
        .write("texts/a.txt", PROSE)
        .write("texts/b.txt", PLACES)
        .ok("train --config my.toml --stop-after 3");
    let resume = "train --config my.toml --resume";
    sandbox.refused(
        &format!("{resume} --set model.classes=2"),
        &["model.classes was 32 and is now 2"],
    );
    sandbox
        .write("my.toml", config.replace("= 1", "= 2"))
        .refused(resume, &["train.seed was 1 and is now 2"]);
    sandbox
        .write("my.toml", config.replace("seed = 1", ""))
        .refused(resume, &["train.seed was 1 and is now 0"]);
    sandbox.write("my.toml", config).refused(&format!("{resume} other.txt"), &["other.txt"]);

    sandbox
        .write("texts/b.txt", PLACES.replace("Oslo", "Olso"))
        .refused(resume, &["b.txt has changed"]);
    fs::remove_file(sandbox.path("texts/b.txt")).unwrap();
    sandbox.refused(resume, &["b.txt"]);
    sandbox.write("texts/b.txt", PLACES).write("texts/c.txt", "new").refused(resume, &["c.txt"]);
    fs::remove_file(sandbox.path("texts/c.txt")).unwrap();

    let saved = sandbox.read("checkpoints/my/config.toml");
    sandbox
        .write("checkpoints/my/config.toml", saved.replace("seed = 1", "seed = 5"))
        .refused(resume, &["config.toml", "train.seed"]);
    sandbox.write("checkpoints/my/config.toml", saved.replace('\n', "\r\n"));
    fs::rename(sandbox.path("texts"), sandbox.path("moved")).unwrap();
    assert_eq!(sandbox.json(&format!("{resume} moved"))["finished"], true);
}

#[test]
fn resume_notices_any_config_line_that_was_deleted() {
    let sandbox = Sandbox::new();
    let files = "data.files = 'preset:prose.txt'\n";
    for (line, change) in [
        ("train.learning_rate = 1", "train.learning_rate was 1.0 and is now"),
        ("data.separator = ''", "data.separator was \"\" and is now unset"),
    ] {
        sandbox
            .write("my.toml", format!("{files}{line}"))
            .ok("train --config my.toml --stop-after 0");
        sandbox.write("my.toml", files).refused("train --config my.toml --resume", &[change]);
    }
}

#[test]
fn a_last_checkpoint_from_an_earlier_copy_catches_up_to_the_same_bytes() {
    let sandbox = Sandbox::new();
    sandbox.ok("train --config small.toml --out run --set train.steps=8 --stop-after 3");
    let [_, _, earlier] = sandbox.outcome("run");
    sandbox.ok("train --resume run");
    let finished = sandbox.outcome("run");
    sandbox.write("run/last.safetensors", earlier).ok("train --resume run --stop-after 4");
    assert!(sandbox.outcome("run") == finished);
}

#[test]
fn a_closed_pipe_ends_each_command_quietly() {
    let sandbox = Sandbox::new();
    sandbox.write("lines.txt", PLACES.repeat(20)).ok("train --config small.toml --out run");
    for line in [
        "sample run --tokens 9000000000",
        "score run --lines lines.txt --json",
        &format!("{LONG} --out piped"),
    ] {
        let mut child = sandbox.command(line).spawn().unwrap();
        child.stdout.take().unwrap().read_exact(&mut [0; 10]).unwrap();
        let output = child.wait_with_output().unwrap();
        assert!(output.status.success() && output.stderr.is_empty(), "{line}: {output:?}");
    }
    assert_eq!(sandbox.json("eval piped")["finished"], true);
}

#[cfg(not(feature = "cuda"))]
#[test]
fn a_device_that_is_not_built_in_is_refused() {
    Sandbox::new().refused(
        "train --config small.toml --set train.device=cuda",
        &["train.device", "--features cuda"],
    );
}

#[test]
fn the_sparse_model_trains_on_the_cpu_whatever_the_device_and_says_so() {
    let sandbox = Sandbox::new();
    let train = "train --config places.toml --set train.steps=4 --set train.kernels=false";
    sandbox.ok(&format!("{train} --out plain"));
    let warnings = sandbox.warnings(&format!("{train} --out asked --set train.device=cuda"));
    assert_has(&warnings, &["train.device has no effect", "table"]);
    assert!(!warnings.contains("train.kernels"), "{warnings}");
    assert!(sandbox.outcome("asked") == sandbox.outcome("plain"));
}
