//! Corpora as people hold them: dataset folders, pipes, token IDs and whole records.

use std::io::{BufRead, BufReader, Write};
use std::sync::Arc;

use parquet::basic::Compression;
use parquet::data_type::{ByteArrayType, Int32Type};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::parser::parse_message_type;
use serde_json::json;

use super::corpora::{gzip, parquet};
use super::*;

const QUICKLY: &str = "--set train.steps=4";
const WITH_IDS: &str =
    "--set train.steps=4 --set tokenizer.kind=pretrained --set tokenizer.source=bpe";

fn piped(sandbox: &Sandbox, file: &str, line: &str) -> Output {
    sandbox.command(line).stdin(fs::File::open(sandbox.path(file)).unwrap()).output().unwrap()
}

#[test]
fn a_dataset_folder_keeps_its_splits_and_says_so() {
    let sandbox = Sandbox::new();
    let places = Vec::from_iter(PLACES.lines());
    for (name, texts) in
        [("train-0", &places[..1000]), ("dev", &places[1000..1100]), ("test", &places[1100..])]
    {
        sandbox.write(&format!("set/data/{name}.jsonl"), jsonl(texts.iter().copied()));
    }
    sandbox.write("set/README.md", PROSE).ok(&format!(
        "train set/data/train-0.jsonl --out named {QUICKLY} \
         --set data.validation_files=set/data/dev.jsonl --set data.test_files=set/data/test.jsonl"
    ));
    let said = sandbox.ok(&format!("train set --out folder {QUICKLY} --stop-after 1"));
    assert_has(&said, &["validation set", "dev.jsonl", "ready-made"]);
    assert_has(&sandbox.warnings("eval named set"), &["left out", "README.md"]);
    sandbox.ok("train --resume folder");
    assert!(sandbox.outcome("folder") == sandbox.outcome("named"));
    sandbox.refused("train set --set data.split=contiguous", &["data.split", "no file"]);
    let replaced = format!("train set {QUICKLY} --set data.validation_files=set/README.md");
    assert_has(&sandbox.warnings(&replaced), &["left out", "dev.jsonl"]);

    fs::remove_file(sandbox.path("set/data/dev.jsonl")).unwrap();
    sandbox.refused("train --resume folder", &["dev.jsonl"]);
    let dealt = sandbox.json(&format!("train set {QUICKLY}"))["pairs"].take();
    let named = sandbox.json("train --resume named")["pairs"].take();
    assert_eq!(dealt["test"], named["test"]);
    assert_eq!(number(&dealt["train"]) + number(&dealt["validation"]), number(&named["train"]));
}

#[test]
fn a_text_beside_token_ids_is_refused_because_they_may_be_the_same() {
    let sandbox = Sandbox::new();
    sandbox.write("nano/input.txt", PROSE).write("nano/train.bin", [1, 0]);
    sandbox.refused("train nano", &["input.txt", "train.bin", "held-out text"]);
    sandbox.write("data.arrow", "ARROW1").refused("train data.arrow", &["Parquet"]);
}

#[test]
fn score_counts_blank_lines_wherever_they_are() {
    let sandbox = Sandbox::new();
    sandbox.ok(&format!("train --config places.toml --out run {QUICKLY}"));
    sandbox.write("a.txt", "\nOslo\n \nLima\n\n").write("b.txt", "Rome\n").write("c.txt", "Bern");
    let output = sandbox.command("score run --lines a.txt b.txt c.txt").output().unwrap();
    assert_has(&String::from_utf8_lossy(&output.stderr), &["scored 4 texts", "skipped 3 "]);
}

#[test]
fn standard_input_is_read_as_a_file_is() {
    let sandbox = Sandbox::new();
    sandbox
        .write("places.jsonl", jsonl(PLACES.lines()))
        .ok(&format!("train places.jsonl --out file {QUICKLY}"));
    refused(piped(&sandbox, "places.jsonl", "train -"), &["standard input", "data.format"]);
    succeeded(piped(
        &sandbox,
        "places.jsonl",
        &format!("train - --set data.format=jsonl {QUICKLY} --stop-after 2"),
    ));
    sandbox.ok("train --resume checkpoints/stdin");
    assert!(sandbox.outcome("checkpoints/stdin") == sandbox.outcome("file"));

    let loss = sandbox.json("eval file places.jsonl")["loss"].take();
    for line in ["eval file -", "score file"] {
        let json = succeeded(piped(
            &sandbox,
            "places.jsonl",
            &format!("{line} --json --set data.format=jsonl"),
        ));
        assert_near(&serde_json::from_str::<Value>(&json).unwrap()["loss"], number(&loss), 1e-9);
    }
    // The format of a pipe says nothing of a file.
    assert_eq!(sandbox.write("one.txt", "Oslo").json("eval checkpoints/stdin one.txt")["pairs"], 5);
}

#[test]
fn a_setting_that_applies_to_no_file_and_a_windows_path_are_refused_with_the_remedy() {
    let sandbox = Sandbox::new();
    sandbox.write("text.txt", PROSE).write("places.jsonl", jsonl(PLACES.lines()));
    sandbox.refused("train text.txt --set data.field=body", &["data.field", "no file"]);
    sandbox.refused("train places.jsonl --set data.document=line", &["data.document", "no file"]);
    sandbox.refused("train text.txt --set data.split=contiguous --set data.seed=1", &["data.seed"]);
    sandbox.ok(&format!("train text.txt --out run {QUICKLY}"));
    sandbox.refused("eval run text.txt --set data.field=body", &["data.field", "no file"]);
    for path in [r"C:\Users\book.txt", r"C:\temp\new.txt"] {
        sandbox
            .write("my.toml", format!("[data]\nfiles = \"{path}\""))
            .refused("train --config my.toml", &["single quotes"]);
    }
    let source = "--set tokenizer.kind=pretrained --set tokenizer.source=spiece.model";
    sandbox
        .write("spiece.model", [10, 0xFF])
        .refused(&format!("train text.txt {source}"), &["SentencePiece", "save_pretrained"]);
}

/// Lists of IDs in a column `ids`, and in `chat.content` each text in two halves.
fn nested_parquet(documents: &[(&str, Vec<u32>)]) -> Vec<u8> {
    let schema = "message rows {
        required group ids (LIST) { repeated group list { required int32 element; } }
        required group chat (LIST) {
            repeated group list { required group element { required binary content (UTF8); } }
        }
    }";
    let mut writer = SerializedFileWriter::new(
        Vec::new(),
        Arc::new(parse_message_type(schema).unwrap()),
        Arc::default(),
    )
    .unwrap();
    let mut group = writer.next_row_group().unwrap();
    let levels =
        |length: usize| (vec![1; length], Vec::from_iter((0..length).map(|at| i16::from(at > 0))));
    let mut column = group.next_column().unwrap().unwrap();
    for (_, ids) in documents {
        let (defined, repeated) = levels(ids.len());
        let ids = Vec::from_iter(ids.iter().map(|&id| id as i32));
        column.typed::<Int32Type>().write_batch(&ids, Some(&defined), Some(&repeated)).unwrap();
    }
    column.close().unwrap();
    let mut column = group.next_column().unwrap().unwrap();
    for (text, _) in documents {
        let turns = Vec::from_iter(text.split('\n').map(Into::into));
        let (defined, repeated) = levels(turns.len());
        column
            .typed::<ByteArrayType>()
            .write_batch(&turns, Some(&defined), Some(&repeated))
            .unwrap();
    }
    column.close().unwrap();
    group.close().unwrap();
    writer.into_inner().unwrap()
}

#[test]
fn token_ids_train_and_evaluate_as_their_text_does() {
    let sandbox = Sandbox::new();
    sandbox.write("text.txt", PROSE).write("held.txt", PLACES);
    sandbox.ok("train text.txt --out bpe --set tokenizer.kind=bpe --set tokenizer.vocab_size=400 \
         --stop-after 0");
    let run = bigram::Run::open(sandbox.path("bpe")).unwrap();
    let encode = |text: &str| run.tokenizer().encode(text).unwrap();

    sandbox.write(
        "train.bin",
        Vec::from_iter(encode(PROSE).into_iter().flat_map(|id| (id as u16).to_le_bytes())),
    );
    sandbox.refused("train train.bin", &["train.bin", "tokenizer.source"]);
    for (file, out) in [("text.txt", "text"), ("train.bin", "ids")] {
        sandbox.ok(&format!(
            "train {file} --out {out} {WITH_IDS} --set data.validation_files=held.txt"
        ));
    }
    assert!(sandbox.outcome("ids") == sandbox.outcome("text"));
    let [of_text, of_ids] =
        ["text.txt", "train.bin"].map(|file| sandbox.json(&format!("eval ids {file}")));
    assert!(of_ids["bits_per_byte"] == of_text["bits_per_byte"] && of_ids["complete"] == true);

    let dealt = sandbox.json(&format!("train train.bin --out dealt {WITH_IDS}"));
    assert_near(
        &dealt["pairs"]["test"],
        0.1 * number(&of_ids["pairs"]),
        0.01 * number(&of_ids["pairs"]),
    );
    sandbox.ok("split dealt --out splits");
    let written = sandbox.json("eval dealt splits/test.jsonl --set data.field=input_ids");
    assert_eq!(written["bits_per_byte"], sandbox.json("eval dealt")["bits_per_byte"]);

    // Each is two places, and too short to count as a copy.
    let texts = Vec::from_iter(
        Vec::from_iter(PLACES.lines())
            .chunks(2)
            .map(|two| two.join("\n"))
            .filter(|text| text.len() < 16),
    );
    let documents = Vec::from_iter(texts.iter().map(|text| (text.as_str(), encode(text))));
    sandbox
        .write("texts.jsonl", jsonl(texts.iter().map(String::as_str)))
        .write("rows.parquet", nested_parquet(&documents));
    sandbox.write(
        "ids.json",
        json!(Vec::from_iter(documents.iter().map(|(_, ids)| json!({ "ids": ids })))).to_string(),
    );
    sandbox.ok(&format!("train texts.jsonl --out texts {WITH_IDS}"));
    for (index, (file, field)) in
        [("ids.json", "ids"), ("rows.parquet", "ids"), ("rows.parquet", "chat.content")]
            .iter()
            .enumerate()
    {
        sandbox.ok(&format!("train {file} --out run{index} {WITH_IDS} --set data.field={field}"));
        assert_eq!(
            sandbox.metrics(&format!("run{index}")),
            sandbox.metrics("texts"),
            "{file}, {field}"
        );
    }
    let [of_text, of_ids] = ["texts --lines texts.jsonl", "run0 --lines ids.json"]
        .map(|words| json_lines(&sandbox.ok(&format!("score {words} --json"))).remove(7));
    assert!(["text", "loss", "bits_per_byte"].iter().all(|&field| of_ids[field] == of_text[field]));
}

#[test]
fn a_crawl_is_scored_in_order_and_each_record_comes_back_whole() {
    let sandbox = Sandbox::new();
    sandbox.write("text.txt", PROSE).ok(&format!("train text.txt --out run {QUICKLY}"));
    let record =
        |(number, text)| format!(r#"{{"url":"page-{number}","size":1.50,"body":{}}}"#, json!(text));
    let records = Vec::from_iter((0..).zip(PLACES.repeat(8).lines()).map(record));
    sandbox
        .write("crawl/a.jsonl", records[..9000].join("\n"))
        .write("crawl/b.jsonl.gz", gzip(records[9000..].join("\n").as_bytes()));
    sandbox
        .write("crawl/c.parquet", parquet(&[None, Some("Oslo")], Compression::SNAPPY))
        .write("last.csv", "url,body\nx,Lima");

    let output = sandbox
        .command("score run --lines crawl last.csv --json --set data.field=body")
        .output()
        .unwrap();
    assert_has(
        &String::from_utf8_lossy(&output.stderr),
        &["scored 12,226 texts", "skipped 1 ", "deciles"],
    );
    let printed = succeeded(output);
    assert!(
        printed
            .lines()
            .zip(&records)
            .all(|(line, record)| line.ends_with(&format!("\"record\":{record}}}")))
    );
    let [.., from_gzip, from_parquet, from_csv] = &json_lines(&printed)[..] else { panic!() };
    assert!(
        from_gzip["file"].as_str().unwrap().ends_with("b.jsonl.gz") && from_parquet["line"] == 2
    );
    assert_eq!(
        [&from_parquet["record"], &from_csv["record"]],
        [&json!({ "body": "Oslo" }), &json!({ "url": "x", "body": "Lima" })]
    );
}

#[test]
fn a_piped_line_is_answered_before_the_next_is_sent() {
    let sandbox = Sandbox::new();
    sandbox.ok("train --config places.toml --out run --stop-after 5");
    let mut child =
        sandbox.command("score run --lines - --json").stdin(Stdio::piped()).spawn().unwrap();
    let mut answers = BufReader::new(child.stdout.take().unwrap()).lines();
    for place in ["Oslo", "Lima"] {
        writeln!(child.stdin.as_ref().unwrap(), "{place}").unwrap();
        assert_has(&answers.next().unwrap().unwrap(), &[place]);
    }
    assert!(child.wait().unwrap().success());
}

#[cfg(unix)]
#[test]
fn force_writes_through_a_link_and_keeps_the_mode() {
    use std::os::unix::fs::{PermissionsExt, symlink};
    let sandbox = Sandbox::new();
    sandbox
        .write("models/old.arpa", "old")
        .ok("train --config places.toml --out run --stop-after 1");
    fs::set_permissions(sandbox.path("models/old.arpa"), fs::Permissions::from_mode(0o640))
        .unwrap();
    symlink("old.arpa", sandbox.path("models/link.arpa")).unwrap();
    sandbox.ok("export run --format arpa --out models/link.arpa --force");
    assert!(
        sandbox.path("models/link.arpa").is_symlink()
            && sandbox.read("models/old.arpa").starts_with("\\data\\")
    );
    assert_eq!(
        sandbox.path("models/old.arpa").metadata().unwrap().permissions().mode() & 0o777,
        0o640
    );
}
