//! A text gives one result, and what is not text is not learned.

use std::sync::Arc;

use parquet::data_type::{ByteArray, ByteArrayType};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::parser::parse_message_type;
use serde_json::json;

use super::*;
use crate::silence::{bin, some_ids};

const MARKERS: [&str; 4] = ["<s>", "</s>", "<|startoftext|>", "<|endoftext|>"];

fn marked(text: &str, generator: &mut impl Rng) -> String {
    let mut edge = || {
        let markers = (0..generator.random_range(0..3)).map(|_| {
            let [before, after] = [(); 2].map(|()| *["", " ", "\t"].choose(generator).unwrap());
            format!("{before}{}{after}", MARKERS.choose(generator).unwrap())
        });
        String::from_iter(markers)
    };
    format!("{}{text}{}", edge(), edge())
}

#[test]
fn markers_at_a_documents_edges_are_its_boundary_for_every_tokenizer() {
    for mut case in cases() {
        let documents = case.documents(600);
        let mut with_markers =
            Vec::from_iter(documents.iter().map(|text| marked(text, &mut case.generator)));
        with_markers.insert(7, "<s></s>".into());
        let [clean, with_markers] = [("clean", &documents), ("marked", &with_markers)]
            .map(|(stem, documents)| case.save(stem, documents));
        let sandbox = &case.sandbox;
        sandbox.ok(&format!("train {clean} --out clean {}", case.flags()));
        sandbox.ok(&format!("train {with_markers} --out marked {}", case.flags()));
        assert!(sandbox.outcome("marked") == sandbox.outcome("clean"));

        let bytes =
            format!("{} --set tokenizer.kind=byte --set data.split={}", case.reading(), case.split);
        sandbox.ok(&format!("train {with_markers} --out bytes {bytes} --set train.steps=0"));
        assert!(sandbox.json("compare clean bytes")[1]["difference_interval"].is_array());
        let pairs = |words: &str| sandbox.json(&format!("score bytes {words}"))["pairs"].take();
        let cases = ["<s>ab</s>", "a<s>b", "<s>ab</s> --set data.verbatim=true"];
        assert_eq!(cases.map(pairs), [3, 6, 10]);
        assert_eq!(sandbox.json("inspect bytes <s>a"), sandbox.json("inspect bytes a"));
    }
}

#[test]
fn continuous_text_loses_the_markers_at_its_ends_and_is_refused_if_its_lines_have_them() {
    let sandbox = Sandbox::new();
    sandbox.write("clean.txt", PROSE.trim());
    sandbox.write("book.txt", format!("<|startoftext|>\n{PROSE}<|endoftext|>"));
    assert_eq!(sandbox.trained("book.txt"), sandbox.trained("clean.txt"));
    for (before, after) in
        [("<s> ", " </s>"), ("", "</s>"), ("<|startoftext|>", ""), ("", "<|endoftext|>")]
    {
        let lines = PLACES.lines().map(|place| format!("{before}{place}{after}\n"));
        sandbox.write("lines.txt", String::from_iter(lines));
        sandbox.refused("train lines.txt", &["data.document = \"line\""]);
        sandbox.trained("lines.txt --set data.format=text");
    }
    let about = "A sentence starts with <s> and ends with </s>\nHTML starts with <html>.\n";
    sandbox.write("about.txt", format!("{about}{PROSE}")).trained("about.txt");
}

#[test]
fn a_run_of_one_special_token_is_one_token() {
    const PAD: u64 = 7;
    let sandbox = Sandbox::new();
    let tokenizer = sandbox.tokenizer();
    let generator = &mut ChaCha8Rng::seed_from_u64(0);
    // So many that some runs lie across two reads.
    let ids = some_ids(60_000, 2999);
    let rows = Vec::from_iter(ids.chunks(12));
    let mut metrics = |most_padding: usize| {
        let mut pad =
            |row| [row, &vec![PAD; generator.random_range(1..=most_padding)][..]].concat();
        let rows = Vec::from_iter(rows.iter().copied().map(&mut pad));
        let records = rows.iter().map(|row| format!("{}\n", json!({ "text": row })));
        sandbox
            .write("ids.jsonl", String::from_iter(records))
            .write("ids.bin", bin(&rows.concat(), 2));
        ["ids.bin", "ids.jsonl"].map(|file| sandbox.trained(&format!("{file} {tokenizer}")))
    };
    let expected = metrics(1);
    for most_padding in [3, 40] {
        assert_eq!(metrics(most_padding), expected);
    }

    // Unknown tokens stand for text, and a boundary at a document's edge is the one that it gets.
    sandbox.ok(&format!("train ids.jsonl --out run {tokenizer} --stop-after 0"));
    let record = json!({ "text": [3000, 2000, 0, 0, 2001, 3000, 3000] });
    assert_eq!(sandbox.write("a.jsonl", record.to_string()).json("eval run a.jsonl")["pairs"], 5);
    // So is a token that is named as padding.
    sandbox.write("t.json", sandbox.read("t.json").replace("\"w7\"", "\"[PAD]\""));
    let bare = rows.iter().map(|row| format!("{}\n", json!({ "text": row })));
    sandbox.write("bare.jsonl", String::from_iter(bare));
    let [padded, bare] =
        ["ids", "bare"].map(|stem| sandbox.trained(&format!("{stem}.jsonl {tokenizer}")));
    assert_eq!(padded, bare);
}

#[test]
fn zeros_that_no_text_gives_are_refused_and_ids_without_a_tokenizer_have_no_padding() {
    let sandbox = Sandbox::new();
    // The only merge of this tokenizer makes one token of two NULs.
    sandbox.write("nuls.txt", "\0".repeat(300));
    let nuls = "--set data.verbatim=true --set tokenizer.kind=bpe --set tokenizer.vocab_size=257";
    sandbox.ok(&format!("train nuls.txt --out nuls {nuls} --set train.steps=0"));
    let rows = some_ids(4000, 200).into_iter().enumerate();
    let padded = Vec::from_iter(rows.map(|(at, id)| if at % 40 < 3 { 0 } else { id }));
    sandbox.write("zeros.bin", bin(&padded, 2));
    sandbox
        .refused("train zeros.bin --set tokenizer.source=nuls", &["5% of its IDs are runs of 0"]);

    let generator = &mut ChaCha8Rng::seed_from_u64(0);
    let bits = Vec::from_iter((0..9000).map(|_| generator.random_range(0..2)));
    let train = "train bits.bin --set tokenizer.kind=ids --set tokenizer.vocab_size";
    let trained = sandbox.write("bits.bin", bin(&bits, 2)).json(&format!("{train}=2"));
    assert_near(&trained["best_validation_loss"], 2_f64.ln(), 0.01);
    sandbox.refused(&format!("{train}=100000000"), &["tokenizer.vocab_size", "10,000,000"]);
}

#[test]
fn the_parts_of_a_table_have_its_format_and_what_windows_leaves_is_left_out() {
    for mut case in cases().filter(|case| ["csv", "jsonl", "parquet"].contains(&case.extension)) {
        let documents = case.documents(300);
        let clean = case.save("clean", &documents);
        let folder = format!("parts.{}", case.extension);
        let sandbox = &case.sandbox;
        for (part, documents) in ["0.part", "year=2020/part-1"].iter().zip(documents.chunks(200)) {
            let bytes = fs::read(sandbox.path(&case.save("part", documents))).unwrap();
            sandbox.write(&format!("{folder}/{part}"), bytes);
        }
        let litter = ["desktop.ini", "Thumbs.db", "0.part\u{F03A}Zone.Identifier"];
        litter.iter().for_each(|name| _ = sandbox.write(&format!("{folder}/{name}"), "[Zone]\0"));
        sandbox.ok(&format!("train {clean} --out clean {}", case.flags()));
        let mut from_inside = sandbox.command("eval ../clean 0.part --json");
        let from_inside =
            succeeded(from_inside.current_dir(sandbox.path(&folder)).output().unwrap());
        let from_outside = sandbox.json(&format!("eval clean {folder}/0.part"));
        assert_has(&from_inside, &[&from_outside["loss"].to_string()]);
        let as_a_shell_names = format!("{folder}/0.part {folder}/desktop.ini {folder}/year=2020");
        for (out, files) in [("folder", &folder), ("named", &as_a_shell_names)] {
            let line = format!("train {files} --out {out} {}", case.flags());
            assert_has(&sandbox.warnings(&format!("{line} --stop-after 1")), &["desktop.ini"]);
            sandbox.write(&format!("{folder}/year=2020/Desktop.ini"), "");
            sandbox.ok(&format!("{line} --resume"));
            assert_eq!(sandbox.metrics(out), sandbox.metrics("clean"));
        }
    }
}

#[test]
fn a_field_that_applies_to_no_file_is_refused_whatever_its_value() {
    let sandbox = Sandbox::new();
    sandbox
        .write("a.txt", PROSE)
        .write("rows.part", "id,text\n1,one\n")
        .ok("train a.txt --out run");
    for words in ["train rows.part", "train run rows.part", "eval run rows.part"] {
        sandbox.refused(&format!("{words} --set data.field=text"), &["data.field applies to no"]);
    }
    sandbox.ok("train --config run/config.toml");
}

#[test]
fn a_parquet_column_of_the_json_type_is_parsed() {
    let sandbox = Sandbox::new();
    let save = |values: &[String]| {
        let schema = parse_message_type("message rows { required binary text (JSON); }").unwrap();
        let mut writer =
            SerializedFileWriter::new(Vec::new(), schema.into(), Arc::default()).unwrap();
        let mut group = writer.next_row_group().unwrap();
        let mut column = group.next_column().unwrap().unwrap();
        let cells = Vec::from_iter(values.iter().map(|value| ByteArray::from(value.as_str())));
        column.typed::<ByteArrayType>().write_batch(&cells, None, None).unwrap();
        column.close().unwrap();
        group.close().unwrap();
        let records = values.iter().map(|value| format!("{{\"text\": {value}}}\n"));
        sandbox
            .write("a.parquet", writer.into_inner().unwrap())
            .write("a.jsonl", String::from_iter(records));
    };
    let each_place = |value: fn(&str) -> Value| {
        Vec::from_iter(PLACES.lines().map(|place| value(place).to_string()))
    };
    for (values, flags) in [
        (each_place(|place| json!(place.as_bytes())), "--set tokenizer.kind=ids"),
        (each_place(|place| json!(place)), ""),
        (
            each_place(|place| json!([{ "said": place }, { "said": "yes" }])),
            "--set data.field=text.said",
        ),
    ] {
        save(&values);
        assert_eq!(
            sandbox.trained(&format!("a.parquet {flags}")),
            sandbox.trained(&format!("a.jsonl {flags}"))
        );
    }
    save(&["[1, 2".into()]);
    sandbox.refused("train a.parquet", &["row 1", "is not JSON"]);
}

#[test]
fn formats_that_are_text_but_not_prose_are_named_in_a_file_and_on_standard_input() {
    let sandbox = Sandbox::new();
    sandbox.ok("train --config places.toml --out run");
    let arpa = sandbox.ok("export run --format arpa --out -");
    let page = format!("<!-- saved from url=(0014)about:internet -->\n<!DOCTYPE HTML>{PROSE}");
    let utf16 = Vec::from_iter(format!("\u{FEFF}{page}").encode_utf16().flat_map(u16::to_le_bytes));
    for (name, bytes, kind) in [
        ("model.txt", format!("\n{arpa}").into_bytes(), "ARPA"),
        ("names.txt", page.clone().into_bytes(), "HTML"),
        ("wide.txt", utf16, "HTML"),
        ("rows.csv", format!("<?xml version=\"1.0\"?><html>{PROSE}").into_bytes(), "HTML"),
        (
            "crawl.wet",
            format!("WARC/1.0\r\nWARC-Type: warcinfo\r\n\r\n{PROSE}").into_bytes(),
            "WARC",
        ),
        ("letter.doc", format!("{{\\rtf1\\ansi {PROSE}}}").into_bytes(), "RTF"),
    ] {
        sandbox.write(name, bytes).refused(&format!("train {name}"), &[name, kind, "\"text\""]);
        let file = fs::File::open(sandbox.path(name)).unwrap();
        refused(sandbox.command("eval run -").stdin(file).output().unwrap(), &[kind]);
        sandbox.trained(&format!("{name} --set data.format=text"));
    }
    sandbox.write("a.lm", format!("Made by a tool.\n{arpa}")).refused("train a.lm", &["ARPA"]);
    sandbox.write("page.html", page).trained("page.html");
}

#[test]
fn a_text_scores_alike_as_an_argument_on_standard_input_and_in_the_library() {
    let sandbox = Sandbox::new();
    let generator = &mut ChaCha8Rng::seed_from_u64(0);
    let parts = [
        "the",
        "zzqq",
        "e\u{301}",
        " ",
        "\n",
        "\r\n",
        "</s>",
        "{\"a\": 1}\n",
        "<html>",
        "\u{FEFF}",
    ];
    for preset in ["small", "places", "words"] {
        sandbox.ok(&format!("train --config {preset}.toml --out {preset} --set train.steps=3"));
        let run = bigram::Run::open(sandbox.path(preset)).unwrap();
        let model = run.language_model(bigram::Checkpoint::Best).unwrap();
        for _ in 0..20 {
            let text = String::from_iter((0..5).map(|_| *parts.choose(generator).unwrap())) + " a";
            let piped = fs::File::open(sandbox.write("piped", &text).path("piped")).unwrap();
            let command = || sandbox.command(&format!("score {preset} --json"));
            let expected = json!(model.explain(&text).unwrap());
            for output in [command().arg(&text).output(), command().stdin(piped).output()] {
                let scored: Value = serde_json::from_str(&succeeded(output.unwrap())).unwrap();
                assert_eq!(scored, expected, "{text:?}");
            }
        }
    }
    let line = "score words --lines odd.jsonl --json";
    sandbox.write("odd.jsonl", "{\"text\": \"zzqq the\", \"x\": NaN}\n");
    let scored = &json_lines(&sandbox.ok(line))[0];
    assert!(scored["unknown"] == 1 && scored["record"] == json!({ "text": "zzqq the", "x": null }));
    assert_has(&sandbox.warnings(line), &["50.0% of the tokens"]);
}

#[test]
fn a_gap_in_a_set_of_shards_is_named() {
    let sandbox = Sandbox::new();
    let save = |indexes: &[usize]| {
        _ = fs::remove_dir_all(sandbox.path("set"));
        for &index in indexes {
            let shard = jsonl(PLACES.lines().skip(100 * index).take(100));
            sandbox.write(&format!("set/data-{index:05}-of-00004-{index}ab.jsonl"), shard);
        }
        sandbox.warnings("train set --set train.steps=0")
    };
    assert_eq!(
        [save(&[0, 1, 2, 3]), save(&[1, 2, 3, 4])].map(|said| said.contains("missing")),
        [false; 2]
    );
    assert_has(&save(&[0, 1, 3]), &["1 of 4 shards is missing", "data-00002-of-00004"]);
    assert_has(&save(&[0, 1, 2]), &["1 of 4 shards is missing", "data-00003-of-00004"]);
    assert_has(&save(&[1, 2, 3]), &["data-00000-of-00004 or", "data-00004-of-00004"]);
    assert_has(&save(&[1]), &["3 of 4 shards are missing, such as", "data-00002-of-00004"]);
    let alone = "train set/data-00001-of-00004-1ab.jsonl --set train.steps=0";
    assert!(!sandbox.warnings(alone).contains("missing"));
}

#[test]
fn train_shows_how_the_corpus_begins_as_it_was_read() {
    let sandbox = Sandbox::new();
    let begins = |words: &str| {
        let said = sandbox.ok(&format!("train {words} --set train.steps=0"));
        said.lines().find_map(|line| Some(line.strip_prefix("begins")?.trim().to_owned()))
    };
    sandbox.write("a.txt", format!("\u{FEFF}\u{1b}[31m\r\n{}", "é".repeat(500)));
    assert_eq!(
        begins("a.txt --out a").unwrap(),
        format!("\"\\u{{1b}}[31m\\n{}…\"", "é".repeat(54))
    );
    assert_eq!(begins("a"), None);
    sandbox.write("b.csv", "id,text\n1,<s>one\n2,two words\n").write("c.bin", bin(&[3, 1, 2], 2));
    assert_eq!(begins("b.csv").unwrap(), "\"one\" \"two words\"");
    assert_eq!(begins("c.bin --set tokenizer.kind=ids").unwrap(), "\"3 1 2\"");
}

#[test]
fn a_refusal_names_the_true_cause() {
    let sandbox = Sandbox::new();
    let lines = (0..300)
        .map(|line| String::from_iter((0..20).map(|at| ['語', '文', '字'][line * at % 7 % 3])));
    let lines = Vec::from_iter(lines);
    sandbox.write("none.txt", lines.concat()).write("lines.txt", lines.join("\n"));
    let words = "--set tokenizer.kind=word";
    sandbox.refused(&format!("train none.txt {words}"), &["few spaces", "\"char\""]);
    assert_has(&sandbox.warnings(&format!("train lines.txt {words}")), &["few spaces", "60 bytes"]);

    sandbox.write("tokenizer.model", "IQ== 0\nIg== 1\n").write("vocab.json", r#"{"a": 0, "b": 1}"#);
    for (source, kind) in [("tokenizer.model", "tiktoken"), ("vocab.json", "only a vocabulary")] {
        let line = format!("train lines.txt --set tokenizer.source={source}");
        sandbox.refused(&line, &[kind, "save_pretrained"]);
    }
    sandbox.write("secret.parquet", [&b"PARE"[..], &[0; 40], &[8, 0, 0, 0], b"PARE"].concat());
    sandbox.refused("train secret.parquet", &["is encrypted", "keys"]);

    sandbox.write("few.jsonl", jsonl(["hello there", "hello you", "hello me"]));
    let few = "train few.jsonl --set data.split=grouped";
    sandbox.refused(few, &["too small a share of the 3 documents", "data.validation = 0"]);
    sandbox.ok(&format!("{few} --out few --set train.steps=0"));
    sandbox.refused("train few", &["held none out", "data.validation = 0"]);
    assert_eq!(sandbox.warnings("train few --set data.validation=0"), "");
}
