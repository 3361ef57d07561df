use std::io::Write;
use std::sync::Arc;

use parquet::basic::Compression;
use parquet::data_type::{ByteArray, ByteArrayType};
use parquet::file::properties::WriterProperties;
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::parser::parse_message_type;
use serde_json::json;

use super::*;

const POINTER: &str = "version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 12345\n";
const QUICKLY: &str = "--set train.steps=4";

pub fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn zstd(bytes: &[u8]) -> Vec<u8> {
    zstd::encode_all(bytes, 1).unwrap()
}

fn xz(bytes: &[u8]) -> Vec<u8> {
    let mut encoder =
        lzma_rust2::XzWriter::new(Vec::new(), lzma_rust2::XzOptions::with_preset(0)).unwrap();
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn bzip2(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = bzip2::write::BzEncoder::new(Vec::new(), bzip2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn jsonl(texts: &[Option<&str>]) -> String {
    texts.iter().map(|text| json!({ "id": 1, "body": text }).to_string() + "\r\n").collect()
}

/// A column named `body`, in several row groups.
pub fn parquet(texts: &[Option<&str>], compression: Compression) -> Vec<u8> {
    let schema =
        Arc::new(parse_message_type("message rows { optional binary body (UTF8); }").unwrap());
    let properties = Arc::new(WriterProperties::builder().set_compression(compression).build());
    let mut writer = SerializedFileWriter::new(Vec::new(), schema, properties).unwrap();
    for texts in texts.chunks(500) {
        let mut group = writer.next_row_group().unwrap();
        let mut column = group.next_column().unwrap().unwrap();
        let values: Vec<ByteArray> = texts.iter().flatten().map(|&text| text.into()).collect();
        let levels: Vec<i16> = texts.iter().map(|text| text.is_some().into()).collect();
        column.typed::<ByteArrayType>().write_batch(&values, Some(&levels), None).unwrap();
        column.close().unwrap();
        group.close().unwrap();
    }
    writer.into_inner().unwrap()
}

#[test]
fn every_way_of_saving_a_text_trains_and_evaluates_alike() {
    let sandbox = Sandbox::new();
    let text = PROSE.replace("the", "thé").repeat(4);
    sandbox.write("clean.txt", &text).ok(&format!("train clean.txt --out clean {QUICKLY}"));
    let expected = sandbox.json("eval clean clean.txt");
    let utf16 = |bytes: fn(u16) -> [u8; 2]| {
        format!("\u{FEFF}{text}").encode_utf16().flat_map(bytes).collect::<Vec<_>>()
    };
    let (head, tail) = text.as_bytes().split_at(999);
    let saved = [
        ("bom.txt", format!("\u{FEFF}{text}").into_bytes(), "utf-8"),
        ("le.txt", utf16(u16::to_le_bytes), "utf-8"),
        ("be.txt", utf16(u16::to_be_bytes), "windows-1252"),
        ("crlf.TXT", text.replace('\n', "\r\n").into_bytes(), "utf-8"),
        ("cr", text.replace('\n', "\r").into_bytes(), "utf-8"),
        ("nfd.txt", text.replace('é', "e\u{301}").into_bytes(), "utf-8"),
        ("members.txt.GZ", [gzip(head), gzip(tail)].concat(), "utf-8"),
        ("frames.txt.zst", [zstd(head), zstd(tail)].concat(), "utf-8"),
        ("padded.txt.gzip", [gzip(head), vec![0; 9], gzip(tail), vec![0; 512]].concat(), "utf-8"),
        ("streams.txt.xz", [xz(head), xz(tail)].concat(), "utf-8"),
        ("streams.txt.bz2", [bzip2(head), bzip2(tail)].concat(), "utf-8"),
        ("latin.txt", encoding_rs::WINDOWS_1252.encode(&text).0.into_owned(), "windows-1252"),
    ];
    for (name, bytes, encoding) in saved {
        sandbox
            .write(name, bytes)
            .ok(&format!("train {name} --out run-{name} --set data.encoding={encoding} {QUICKLY}"));
        assert!(sandbox.outcome(&format!("run-{name}")) == sandbox.outcome("clean"), "{name}");
        assert_eq!(
            sandbox.json(&format!("eval clean {name} --set data.encoding={encoding}")),
            expected
        );
    }
    assert_eq!(sandbox.json("score clean the\u{301}"), sandbox.json("score clean thé"));
    assert_eq!(
        sandbox.ok("sample clean --prompt the\u{301}"),
        sandbox.ok("sample clean --prompt thé")
    );
}

#[test]
fn records_train_as_lines_do_and_empty_ones_are_counted() {
    let sandbox = Sandbox::new();
    sandbox
        .write("lines.txt", PLACES)
        .ok(&format!("train lines.txt --out lines --set data.document=line {QUICKLY}"));
    let mut texts: Vec<_> = PLACES.lines().map(Some).collect();
    texts.splice(70..70, [None, Some(""), Some(" \n")]);
    let (first, second) = texts.split_at(700);
    let layouts = [
        [
            (
                "a.jsonl",
                jsonl(first).replace("\r\n", "\r").replace(":1", r#":"\ud83d""#).into_bytes(),
            ),
            ("b.JSONL.zst", zstd(jsonl(second).as_bytes())),
        ],
        [
            ("a.parquet", parquet(first, Compression::SNAPPY)),
            ("b.PARQUET", parquet(second, Compression::ZSTD(Default::default()))),
        ],
        [
            ("a.parquet.gz", gzip(&parquet(first, Compression::UNCOMPRESSED))),
            ("b/c.json.gz", gzip(jsonl(second).as_bytes())),
        ],
        [
            ("a.parquet.gzip", parquet(first, Compression::GZIP(Default::default()))),
            (
                "b.tsv.xz",
                xz(format!(
                    "id\tbody\n{}",
                    String::from_iter(second.iter().flatten().map(|text| format!("1\t{text}\n")))
                )
                .as_bytes()),
            ),
        ],
    ];
    for (index, files) in layouts.into_iter().enumerate() {
        files
            .into_iter()
            .for_each(|(name, bytes)| _ = sandbox.write(&format!("shards{index}/{name}"), bytes));
        let text = sandbox.warnings(&format!(
            "train shards{index} --out run{index} --set data.field=body {QUICKLY} --json"
        ));
        assert_has(&text, &["1,528 documents", "3 null or empty records"]);
        assert_eq!(sandbox.metrics(&format!("run{index}")), sandbox.metrics("lines"));
    }
}

#[test]
fn a_bad_file_is_named_with_the_place_and_the_remedy_and_leaves_no_run() {
    let sandbox = Sandbox::new();
    let texts: Vec<_> = PLACES.lines().map(Some).collect();
    let cut = |bytes: Vec<u8>| bytes[..bytes.len() - 3].to_vec();
    let cases: [(&str, Vec<u8>, &[&str]); 18] = [
        ("latin.txt", b"one\ncaf\xE9 noir".to_vec(), &["line 2, byte 7", "data.encoding"]),
        ("paper.pdf", b"%PDF-1.7\n%\xE2\xE3\xCF\xD3\n".to_vec(), &["data.encoding"]),
        ("unmarked.txt", b"u\0t\0f\0".to_vec(), &["NUL", "data.encoding"]),
        ("broken.jsonl", b"{\"text\": \"a\"}\n\n{oops\n".to_vec(), &["line 3"]),
        ("fields.jsonl", jsonl(&texts).into_bytes(), &["data.field", "body", "id"]),
        ("number.jsonl", b"{\"text\": 7}".to_vec(), &["line 1", "data.field"]),
        ("fields.parquet", parquet(&texts, Compression::SNAPPY), &["data.field", "body"]),
        ("cut.parquet", cut(parquet(&texts, Compression::SNAPPY)), &["cut off"]),
        ("cut.txt.gz", cut(gzip(PROSE.as_bytes())), &["cut off"]),
        ("cut.txt.zst", cut(zstd(PROSE.as_bytes())), &["cut off"]),
        ("cut.txt.xz", cut(xz(PROSE.as_bytes())), &["cut off"]),
        ("cut.txt.bz2", cut(bzip2(PROSE.as_bytes())), &["cut off"]),
        ("pointer.txt", POINTER.into(), &["git lfs"]),
        ("pointer.jsonl.gz", POINTER.into(), &["git lfs"]),
        ("dump.zst", zstd(jsonl(&texts).as_bytes()), &["data.format"]),
        ("empty.txt", Vec::new(), &["no text"]),
        ("one.txt", b"a".to_vec(), &["training split has no pairs"]),
        ("short.txt", b"too short to share".to_vec(), &["validation split has no pairs"]),
    ];
    for (name, bytes, phrases) in cases {
        sandbox.write(name, bytes).refused(&format!("train {name}"), &[&[name], phrases].concat());
    }
    sandbox.refused("train missing.txt", &["missing.txt"]);
    sandbox
        .write("word.txt", "x".repeat(2 << 20))
        .refused("train word.txt --set tokenizer.kind=word", &["word.txt", "1 MiB"]);
    sandbox.refused("train word.txt --set data.split=grouped", &["data.split", "data.document"]);
    assert_eq!(fs::read_dir(sandbox.path("checkpoints")).unwrap().count(), 0);
}

#[test]
fn a_damaged_parquet_file_never_causes_a_panic() {
    let sandbox = Sandbox::new();
    let whole =
        parquet(&PLACES.lines().take(30).map(Some).collect::<Vec<_>>(), Compression::UNCOMPRESSED);
    let mut refusals = 0;
    for at in (0..whole.len()).step_by(3) {
        let mut bytes = whole.clone();
        bytes[at] ^= 0x55 << (at % 2);
        let output = sandbox
            .write("rows.parquet", bytes)
            .command("train rows.parquet --set data.field=body --stop-after 0")
            .output()
            .unwrap();
        if !output.status.success() {
            refused(output, &["rows.parquet"]);
            refusals += 1;
        }
    }
    assert!(refusals > 20);
}

#[test]
fn leaks_and_unknown_tokens_are_warned_of() {
    let sandbox = Sandbox::new();
    sandbox
        .write("a.txt", "ab".repeat(200))
        .write("copy.txt", "ab".repeat(200))
        .write("held.txt", "abzz".repeat(50));
    assert_eq!(sandbox.warnings("train a.txt --out alone"), "");
    assert_has(
        &sandbox.warnings("train a.txt copy.txt a.txt --out copies"),
        &["copy.txt is an identical copy", "given twice"],
    );
    sandbox.write("a.txt.gz", gzip(&b"ab".repeat(200)));
    assert_has(&sandbox.warnings("train a.txt a.txt.gz"), &["a.txt.gz is an identical copy"]);
    assert!(sandbox.outcome("copies") == sandbox.outcome("alone"));
    assert_has(
        &sandbox.warnings("train a.txt --set data.validation_files=copy.txt"),
        &["copy.txt is also a training file"],
    );
    assert_has(
        &sandbox.warnings("train a.txt --out run --set data.validation_files=held.txt"),
        &["50.3% of the tokens of the validation split are unknown", "training hardly saw"],
    );
    assert_eq!(sandbox.json("eval run --split validation")["lossless"], false);
    sandbox.refused("eval run", &["test split", "--split validation"]);
}
