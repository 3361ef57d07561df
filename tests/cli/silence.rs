//! Nothing is pooled, dropped, doubled or misread without a word.

use std::io::Write;

use parquet::basic::Compression;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde_json::json;

use super::corpora::{gzip, parquet};
use super::*;

const QUICKLY: &str = "--set train.steps=3";

/// Gives the file that holds some documents.
type Save<'a> = &'a dyn Fn(&[&str]) -> String;

impl Sandbox {
    /// The metrics of a short run.
    #[track_caller]
    pub fn trained(&self, words: &str) -> Vec<Value> {
        let run = self.json(&format!("train {words} {QUICKLY}"));
        self.metrics(run["run"].as_str().unwrap())
    }

    /// Writes a tokenizer of 3,000 words, and gives the flags that name it.
    pub fn tokenizer(&self) -> &'static str {
        let vocab = Value::from_iter((0..3000).map(|id| (format!("w{id}"), id)));
        let pad = json!({
            "id": 7, "content": "w7", "special": true,
            "single_word": false, "lstrip": false, "rstrip": false, "normalized": false,
        });
        let model = json!({ "type": "WordLevel", "unk_token": "w0", "vocab": vocab });
        let file = json!({
            "version": "1.0",
            "added_tokens": [pad],
            "pre_tokenizer": { "type": "WhitespaceSplit" },
            "model": model,
        });
        self.write("t.json", file.to_string());
        "--set tokenizer.kind=pretrained --set tokenizer.source=t.json"
    }
}

pub fn some_ids(count: usize, highest: u64) -> Vec<u64> {
    let mut generator = ChaCha8Rng::seed_from_u64(0);
    (0..count).map(|_| generator.random_range(8..=highest)).collect()
}

pub fn bin(ids: &[u64], width: usize) -> Vec<u8> {
    ids.iter().flat_map(|id| id.to_le_bytes().into_iter().take(width)).collect()
}

#[test]
fn the_same_documents_train_the_same_run_in_any_container_layout_and_line_ending() {
    let sandbox = Sandbox::new();
    let generator = &mut ChaCha8Rng::seed_from_u64(3);
    let words =
        ["the", "café", "語", "a,b", "x;y", "say \"so\"", "{1}", "back\\slash", "sep=", "text"];
    for case in 0..3 {
        let mut document = |_| {
            Vec::from_iter(
                (0..generator.random_range(2..25)).map(|_| *words.choose(generator).unwrap()),
            )
            .join(" ")
        };
        let texts = Vec::from_iter((0..60).map(&mut document));
        let texts = Vec::from_iter(texts.iter().map(String::as_str));
        let expected =
            sandbox.write("clean.jsonl", jsonl(texts.iter().copied())).trained("clean.jsonl");
        let each = |texts: &[&str], line: &dyn Fn(&str) -> String| {
            String::from_iter(texts.iter().map(|text| line(text)))
        };
        let quoted = |text: &str| format!("\"{}\"", text.replace('"', "\"\""));
        let containers: [(&str, &str, Save); _] = [
            ("txt", "data.document=line", &|texts| texts.join("\n")),
            ("txt", "data.separator=", &|texts| texts.join("\n\n\n")),
            ("txt", "data.separator=<|endoftext|>", &|texts| {
                each(texts, &|text| format!("{text}\n<|endoftext|>\n"))
            }),
            ("jsonl", "data.seed=0", &|texts| jsonl(texts.iter().copied())),
            ("json", "data.seed=0", &|texts| {
                serde_json::to_string_pretty(&Vec::from_iter(
                    texts.iter().map(|text| json!({ "text": text })),
                ))
                .unwrap()
            }),
            ("csv", "data.seed=0", &|texts| {
                format!("id,Text\n{}", each(texts, &|text| format!("1,{}\n", quoted(text))))
            }),
            ("csv", "data.seed=0", &|texts| {
                format!(
                    "sep=|\n\"row\nnumber\"|TEXT\n{}",
                    each(texts, &|text| format!("1|{}\n", quoted(text)))
                )
            }),
            ("tsv", "data.format=tsv", &|texts| {
                format!("text\tid\n{}", each(texts, &|text| format!("{text}\t1\n")))
            }),
            ("parquet", "data.field=body", &|_| String::new()),
        ];
        for (index, (extension, setting, save)) in containers.into_iter().enumerate() {
            let folder = format!("{case}-{index}");
            for (shard, texts) in texts.chunks(generator.random_range(15..70)).enumerate() {
                let mark = *["", "\u{FEFF}"].choose(generator).unwrap();
                let mut bytes = format!(
                    "{mark}{}",
                    save(texts).replace('\n', ["\n", "\r\n", "\r"].choose(generator).unwrap())
                )
                .into_bytes();
                if extension == "parquet" {
                    bytes = parquet(
                        &Vec::from_iter(texts.iter().copied().map(Some)),
                        Compression::SNAPPY,
                    );
                }
                match generator.random() {
                    true => {
                        sandbox.write(&format!("{folder}/{shard}/_a.{extension}.gz"), gzip(&bytes))
                    }
                    false => sandbox.write(&format!("{folder}/{shard}/b.{extension}"), bytes),
                };
            }
            assert_eq!(sandbox.trained(&format!("{folder} --set {setting}")), expected, "{folder}");
        }
    }
}

#[test]
fn copies_are_read_once_and_the_leaks_that_remain_are_measured() {
    let sandbox = Sandbox::new();
    let texts = Vec::from_iter(PROSE.lines().filter(|line| line.len() > 70));
    sandbox
        .write("once.jsonl", jsonl(texts.iter().copied()))
        .write("thrice.jsonl", jsonl(texts.repeat(3)));
    assert_eq!(sandbox.trained("thrice.jsonl"), sandbox.trained("once.jsonl"));
    sandbox.write("books/a.txt", PROSE).write("books/b.txt", PROSE.replace('\n', "\r\n"));
    assert_eq!(sandbox.trained("books"), sandbox.trained("books/a.txt"));

    assert_eq!(sandbox.json("train once.jsonl --out run --stop-after 1")["overlap"], 0.0);
    sandbox.ok("split run --out splits");
    assert_eq!(sandbox.json("eval run splits/train.jsonl")["overlap"], 1.0);
    assert_has(
        &sandbox.warnings("eval run splits/train.jsonl"),
        &["100% of the long lines", "--resume"],
    );
    assert!(
        sandbox.write("short.txt", "too short a line").json("eval run short.txt")["overlap"]
            .is_null()
    );
    assert_eq!(sandbox.json("compare run")[0]["finished"], false);
    assert_has(
        &sandbox.write("twice.txt", PROSE.repeat(2)).warnings("train twice.txt"),
        &["long lines of the validation split"],
    );
}

#[test]
fn padding_is_dropped_or_else_refused_as_are_wrong_widths_and_tokenizers() {
    let sandbox = Sandbox::new();
    let tokenizer = sandbox.tokenizer();
    let ids = some_ids(3000, 2999);
    let records = |record: &dyn Fn(&[u64]) -> Value| {
        String::from_iter(ids.chunks(10).map(|row| format!("{}\n", record(row))))
    };
    let padded = |row: &[u64]| [&[7; 4], row, &[7; 6]].concat();
    let mask = [&[0; 4][..], &[1; 10], &[0; 6]].concat();
    sandbox.write("bare.jsonl", records(&|row| json!({ "input_ids": row })));
    sandbox.write(
        "masked.jsonl",
        records(&|row| json!({ "attention_mask": mask, "input_ids": padded(row) })),
    );
    sandbox.write("padded.jsonl", records(&|row| json!({ "input_ids": padded(row) })));
    let of_records = |file| format!("{file} {tokenizer} --set data.field=input_ids");
    assert_eq!(
        sandbox.trained(&of_records("masked.jsonl")),
        sandbox.trained(&of_records("bare.jsonl"))
    );
    let warnings = sandbox.warnings(&format!("train {}", of_records("padded.jsonl")));
    assert_has(&warnings, &["dropped 2,400 IDs as padding"]);
    sandbox
        .write("zeros.jsonl", records(&|row| json!({ "input_ids": ([row, &[0; 11]].concat()) })));
    sandbox
        .refused(&format!("train {}", of_records("zeros.jsonl")), &["48% of its IDs", "padding"]);

    sandbox
        .write("short.bin", bin(&ids, 2))
        .write("long.bin", bin(&ids, 8))
        .write("letters.bin", bin(&some_ids(3000, 20), 2));
    assert_eq!(
        sandbox.trained(&format!("long.bin {tokenizer} --set data.format=u64")),
        sandbox.trained(&format!("short.bin {tokenizer}"))
    );
    for format in ["auto", "u16", "u32"] {
        sandbox.refused(
            &format!("train long.bin {tokenizer} --set data.format={format}"),
            &["\"u64\""],
        );
    }
    sandbox.refused(&format!("train letters.bin {tokenizer}"), &["highest ID is 20", "\"ids\""]);
    // An end-of-text token after each short document is no padding.
    sandbox
        .write(
            "names.bin",
            bin(&Vec::from_iter(ids.chunks(2).flat_map(|name| [name[0], name[1], 7])), 2),
        )
        .trained(&format!("names.bin {tokenizer}"));
}

#[test]
fn ids_need_no_tokenizer_and_are_spelled_as_numbers() {
    let sandbox = Sandbox::new();
    sandbox
        .write("nano/train.bin", bin(&some_ids(4000, 20), 2))
        .write("nano/val.bin", bin(&some_ids(900, 22), 2))
        .write("nano/meta.pkl", "");
    sandbox.refused("train nano", &["\"ids\""]);
    assert_eq!(sandbox.json("train nano --out run --set tokenizer.kind=ids")["vocab_size"], 23);
    let wide = "train nano --out wide --set tokenizer.kind=ids --set tokenizer.vocab_size=30";
    assert_eq!(sandbox.json(wide)["vocab_size"], 30);
    let figures = sandbox.json("eval run nano/val.bin");
    assert!(
        figures["bits_per_byte"].is_null()
            && figures["omission"] == "no_text"
            && figures["pairs"] == 899
    );
    assert!(
        sandbox
            .ok("sample run --prompt 9 --tokens 5")
            .split_whitespace()
            .all(|word| word.parse::<u8>().is_ok())
    );
    assert_eq!(sandbox.json("inspect run 12")["ids"], json!([12]));
    sandbox.refused("score run twelve", &["its number"]);
    for line in
        ["compare run wide", "report run", "report run wide", "export run --format arpa --out -"]
    {
        assert!(!sandbox.ok(line).contains("NaN"), "{line}");
    }
    sandbox
        .write("wide.bin", bin(&some_ids(900, 100_000), 4))
        .refused("train wide.bin --set tokenizer.kind=ids", &["\"u32\""]);
}

#[test]
fn markers_and_stray_quotes_are_never_learned() {
    let sandbox = Sandbox::new();
    let places = Vec::from_iter(PLACES.lines());
    sandbox
        .write("stories.txt", places.join("\n<|endoftext|>\n"))
        .refused("train stories.txt", &["data.separator"]);
    sandbox.ok("train stories.txt --set data.format=text --stop-after 0");

    let words = "--set tokenizer.kind=word --set data.document=line";
    sandbox.write("bare.txt", PROSE).write(
        "marked.txt",
        String::from_iter(
            PROSE.lines().filter(|line| !line.is_empty()).map(|line| format!("<s> {line} </s>\n")),
        ),
    );
    assert_eq!(
        sandbox.trained(&format!("marked.txt {words}")),
        sandbox.trained(&format!("bare.txt {words} --out bare"))
    );
    sandbox.refused("train marked.txt --set tokenizer.kind=word", &["data.document"]);
    assert_eq!(
        sandbox
            .write("wiki.txt", " \n a b \n \n")
            .json("eval bare wiki.txt --set data.verbatim=true")["pairs"],
        5
    );

    for table in ["id\ttext\n1\t\"Go,\n2\tnow\n3\thome.\"\n", "text\n\"Go,\nnow\nhome.\"\n"] {
        sandbox.write("rows.tsv", table).refused("eval bare rows.tsv", &["line 2", "\"tsv\""]);
        assert_eq!(sandbox.json("eval bare rows.tsv --set data.format=tsv")["pairs"], 6);
    }
}

#[test]
fn other_containers_are_refused_as_what_they_are() {
    let sandbox = Sandbox::new();
    let tar = [&b"page.txt"[..], &[0; 249], b"ustar\0", &[0; 249], PROSE.as_bytes()].concat();
    let cases = [
        ("pages.gz", gzip(&tar), "tar xf"),
        ("book.docx", b"PK\x03\x04word".to_vec(), "zip archive"),
        ("saved/data-00000.arrow", b"\xFF\xFF\xFF\xFF\x10".to_vec(), "to_parquet"),
        ("packed.txt", gzip(b"text"), ".gz"),
        ("rows", parquet(&[], Compression::SNAPPY), "parquet"),
        ("part.npy", bin(&some_ids(99, 99), 2), "data.format"),
        ("part.ds", bin(&some_ids(99, 999), 2), "data.format"),
    ];
    for (name, bytes, remedy) in cases {
        sandbox
            .write(name, bytes)
            .refused(&format!("train {name} {}", sandbox.tokenizer()), &[name, remedy]);
    }
}

#[test]
fn a_run_of_very_many_files_keeps_them_out_of_its_header() {
    let sandbox = Sandbox::new();
    PLACES.lines().take(400).enumerate().for_each(|(index, place)| {
        _ = sandbox.write(&format!("crawl/{index}.jsonl"), jsonl([place]))
    });
    sandbox.ok("train crawl --out run --stop-after 0");
    let header_bytes = u64::from_le_bytes(
        *fs::read(sandbox.path("run/counts.safetensors")).unwrap().first_chunk().unwrap(),
    );
    assert!(header_bytes < 8000, "{header_bytes}");
}

#[test]
fn a_resume_from_standard_input_takes_only_the_same_text() {
    let sandbox = Sandbox::new();
    let piped = |text: &str, line: &str| {
        sandbox
            .write("piped", text)
            .command(line)
            .stdin(fs::File::open(sandbox.path("piped")).unwrap())
            .output()
            .unwrap()
    };
    succeeded(piped(PROSE, "train - --out run --stop-after 1"));
    refused(piped(PLACES, "train - --out run --resume"), &["cannot resume"]);
    succeeded(piped(PROSE, "train - --out run --resume"));
}

#[cfg(unix)]
#[test]
fn ctrl_c_ends_a_command_that_waits_on_standard_input() {
    use std::os::unix::process::ExitStatusExt;

    const SIGINT: i32 = 2;
    let sandbox = Sandbox::new();
    sandbox.ok("train --config small.toml --out run --stop-after 1");
    for line in ["train -", "train - --resume --out run", "eval run -", "score run --lines -"] {
        let mut child =
            sandbox.command(line).stdin(Stdio::piped()).stdout(Stdio::null()).spawn().unwrap();
        // More than a pipe holds, so the command is reading by the time that this returns.
        let mut input = child.stdin.take().unwrap();
        input.write_all(PROSE.repeat(4).as_bytes()).unwrap();
        succeeded(
            sandbox
                .program("sh")
                .args(["-c", &format!("kill -INT {}", child.id())])
                .output()
                .unwrap(),
        );
        let output = child.wait_with_output().unwrap();
        let said = String::from_utf8_lossy(&output.stderr);
        if line.starts_with("train") {
            assert_eq!(output.status.code(), Some(128 + SIGINT), "{line}: {said}");
            assert_has(&said, &["interrupted", "nothing was changed"]);
        } else {
            // These have nothing to save, so they do not catch the signal.
            assert_eq!(output.status.signal(), Some(SIGINT), "{line}: {said}");
        }
    }
}

#[test]
fn a_threshold_from_held_out_good_text_parts_good_from_bad() {
    let sandbox = Sandbox::new();
    let good = Vec::from_iter(
        PROSE.split(['.', '\n']).map(str::trim).filter(|sentence| sentence.len() > 40),
    );
    let (known, fresh) = good.split_at(good.len() - 60);
    sandbox
        .write("good.jsonl", jsonl(known.iter().copied()))
        .ok("train good.jsonl --out good --set tokenizer.kind=bpe");
    sandbox.ok("split good --out splits");
    let bits = |file: &str| {
        Vec::from_iter(
            json_lines(&sandbox.ok(&format!("score good --lines {file} --json")))
                .iter()
                .map(|line| number(&line["bits_per_byte"])),
        )
    };
    let mut held_out = bits("splits/validation.jsonl");
    held_out.sort_by(f64::total_cmp);
    let threshold = held_out[held_out.len() * 9 / 10];

    let junk = fresh.iter().flat_map(|text| {
        [
            text.chars().rev().collect(),
            text.to_uppercase(),
            format!("{:x?}", &text.as_bytes()[..20]),
        ]
    });
    sandbox
        .write("fresh.jsonl", jsonl(fresh.iter().copied()))
        .write("junk.txt", Vec::from_iter(junk).join("\n"));
    let kept = |file| bits(file).iter().filter(|&&bits| bits < threshold).count();
    assert!(
        kept("fresh.jsonl") >= 42 && kept("junk.txt") == 0,
        "{} and {}",
        kept("fresh.jsonl"),
        kept("junk.txt")
    );
}

#[test]
fn an_export_goes_to_standard_output_or_is_compressed_as_its_name_says() {
    let sandbox = Sandbox::new();
    sandbox.ok("train --config places.toml --out first");
    let arpa = sandbox.ok("export first --format arpa --out -");
    assert!(
        arpa.starts_with("\\data\\") && arpa.ends_with("\\end\\\n") && !sandbox.path("-").exists()
    );
    sandbox.ok("export first --format arpa --out model.arpa.gz");
    let unpacked =
        flate2::read::GzDecoder::new(fs::File::open(sandbox.path("model.arpa.gz")).unwrap());
    assert_eq!(std::io::read_to_string(unpacked).unwrap(), arpa);
    sandbox.refused("export first --format arpa --out model.arpa.zst", &[".gz"]);
    assert!(
        sandbox.json("train --config first/config.toml")["run"]
            .as_str()
            .unwrap()
            .ends_with("first")
    );
}
