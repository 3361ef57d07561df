use std::cell::Cell;
use std::io::{self, Read};
use std::path::Path;

use proptest::prelude::*;
use serde_json::{Value, json};
use unicode_normalization::UnicodeNormalization;

use super::normalize::Normalization;
use super::sink::Sink;
use super::text_reader::TextReader;
use super::*;
use crate::config::{DataConfig, Document};
use crate::corpus::source::Mended;
use crate::corpus::{Chunk, Content};
use crate::error::Result;
use crate::testing::{damage, damaged, seeded};

type ReadFormat = fn(&mut dyn Read, &mut Sink) -> Result<()>;
const JSON: ReadFormat = json::read;
const CSV: ReadFormat = csv::read;
const STATED_CSV: ReadFormat = |stream, sink| {
    sink.is_guessed = false;
    csv::read(stream, sink)
};
const BIN: ReadFormat = |stream, sink| ids::read_bin(stream, 2, sink);
const NPY: ReadFormat = |stream, sink| ids::read_npy(stream, sink);
const TEXT: ReadFormat = text::read;

/// Gives a few bytes at a time.
struct Trickle<R>(R, usize);

impl<R: Read> Read for Trickle<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = buffer.len().min(self.1);
        self.0.read(&mut buffer[..length])
    }
}

/// A span's line, its text or its IDs, and its whole record.
type ReadRecord = (u64, String, String);

fn read_from(
    format: ReadFormat,
    mut stream: impl Read,
    field: &str,
) -> Result<(Vec<ReadRecord>, Mended)> {
    let data =
        DataConfig { field: field.into(), document: Document::Line, ..DataConfig::default() };
    let reader = Reader {
        ids: Some(IdRules {
            limit: 300,
            limit_setting: "",
            are_wide: false,
            least_highest: 3,
            padding: None,
        }),
        keeps_records: true,
        ..Reader::new(&data)
    };
    let mut lines = Vec::new();
    let mut send = |chunk: Chunk| {
        for (index, (span, content)) in
            chunk.spans().enumerate().filter(|(_, (_, content))| !content.is_empty())
        {
            let text = if let Content::Ids(ids) = content {
                format!("{ids:?}")
            } else {
                content.text().into()
            };
            lines.push((span.line, text, chunk.records.get(index).cloned().unwrap_or_default()));
        }
        Ok(())
    };
    let mut sink = Sink::new(Path::new("the-file"), &reader, &mut send);
    format(&mut stream, &mut sink).and_then(|()| sink.flush()).and_then(|()| sink.check_ids())?;
    let mended = sink.mended;
    Ok((lines, mended))
}

fn texts(format: ReadFormat, file: impl AsRef<[u8]>, field: &str) -> Vec<String> {
    read_from(format, file.as_ref(), field)
        .unwrap()
        .0
        .into_iter()
        .map(|(_, text, _)| text)
        .collect()
}

#[track_caller]
fn assert_refused(format: ReadFormat, stream: impl Read, phrase: &str) {
    let message = read_from(format, stream, "text").unwrap_err().to_string();
    assert!(
        message.starts_with("the-file") && message.contains(phrase) && message.len() < 2000,
        "{message:.2000}"
    );
}

fn csv_of(texts: &[String], separator: &str, line_end: &str) -> String {
    let row = |(id, text): (usize, &String)| {
        format!("{id}{separator}\"{}\"{line_end}", text.replace('"', "\"\""))
    };
    format!("id{separator}text{line_end}{}", String::from_iter(texts.iter().enumerate().map(row)))
}

fn npy(kind: &str, shape: &str, data: &[u8]) -> Vec<u8> {
    let header = format!("{{'descr': '{kind}', 'fortran_order': False, 'shape': {shape}, }}");
    [b"\x93NUMPY\x01\x00\x76\x00", format!("{header:<117}\n").as_bytes(), data].concat()
}

fn shard(ids: &[u16]) -> Vec<u8> {
    let mut header = [0; 256];
    header[..3].copy_from_slice(&[20240520, 1, ids.len() as u32]);
    [bytemuck::cast_slice(&header), bytemuck::cast_slice(ids)].concat()
}

const AWKWARD: &str = "[a-c][a-cé語 ,;\t\n\"\\\\\\[\\]{}]{0,12}";

proptest! {
    #![proptest_config(seeded(96))]

    #[test]
    fn records_read_alike_in_every_layout_however_they_arrive(
        expected in prop::collection::vec(AWKWARD, 1..8),
        size in 1..40_usize,
    ) {
        let record_of = |text: &String| json!({ "meta": [{ "a": text }], "text": text });
        let records = Vec::from_iter(expected.iter().map(record_of));
        let files = [
            (JSON, String::from_iter(records.iter().map(|record| format!("{record}\r\n")))),
            (JSON, serde_json::to_string(&records).unwrap()),
            (JSON, format!("\n {}\n", serde_json::to_string_pretty(&records).unwrap())),
            (CSV, csv_of(&expected, ",", "\r\n")),
            (CSV, csv_of(&expected, ";", "\r")),
            (STATED_CSV, csv_of(&expected, "\t", "\n").trim_end().to_owned()),
        ];
        for (format, file) in files {
            let (parts, _) = read_from(format, Trickle(file.as_bytes(), size), "text").unwrap();
            prop_assert_eq!(&parts, &read_from(format, file.as_bytes(), "text").unwrap().0);
            let texts = parts.iter().map(|(_, text, _)| text);
            prop_assert!(texts.eq(&expected), "{:?} from {:?}", parts, file);
            for (_, text, whole) in parts {
                prop_assert_eq!(&serde_json::from_str::<Value>(&whole).unwrap()["text"], &text);
            }
        }
    }

    #[test]
    fn normalizing_in_pieces_equals_normalizing_at_once(
        text in "[ae\r\né\u{301}\u{323}\u{1100}\u{1161}\u{11A8}\u{212B}\u{9C7}\u{9BE}]{0,80}",
        size in 1..9_usize,
    ) {
        let with_line_feeds = text.replace("\r\n", "\n").replace('\r', "\n");
        let composed = String::from_iter(with_line_feeds.nfc());
        for (normalization, expected) in [
            (Normalization::Verbatim, &text),
            (Normalization::LineEnds, &with_line_feeds),
            (Normalization::LineEndsAndNfc, &composed),
        ] {
            let reader = Reader::new(&DataConfig::default());
            let mut send = |_| Ok(());
            let sink = &mut Sink::new(Path::new(""), &reader, &mut send);
            let mut source = Trickle(text.as_bytes(), size);
            let mut pulled = TextReader::new(&mut source, normalization, sink);
            let mut result = String::new();
            while !pulled.has_ended() {
                pulled.read_more(sink).unwrap();
                result += pulled.take(pulled.unread().len());
            }
            prop_assert_eq!(&result, expected);
        }
    }

    #[test]
    fn plain_text_reads_alike_however_it_arrives(
        text in "(a|é| |\n|\r\n|--\n|<\\|endoftext\\|>|</s>\n<s> ){0,24}",
        size in 1..20_usize,
        layout in 0..3_usize,
        has_boundary: bool,
    ) {
        let document = [Document::File, Document::Line][layout % 2];
        let separator = (layout == 2).then(|| "--".into());
        let data = DataConfig { document, separator, ..DataConfig::default() };
        let reader =
            Reader { has_boundary, ..Reader::new(&data) };
        let read = |source: &mut dyn Read| {
            let mut whole = Chunk::default();
            let mut send = |chunk: Chunk| {
                chunk.spans().for_each(|(span, content)| whole.push(span, content));
                Ok(())
            };
            let mut sink = Sink::new(Path::new(""), &reader, &mut send);
            text::read(source, &mut sink).and_then(|()| sink.flush()).ok()?;
            let lines = whole.spans().map(|(span, content)| (span.line, content.text().to_owned()));
            Some(Vec::from_iter(lines))
        };
        let at_once = read(&mut text.as_bytes());
        prop_assert_eq!(&read(&mut Trickle(text.as_bytes(), size)), &at_once);
        if let (0, Some(texts)) = (layout, at_once) {
            let clean = text.replace("\r\n", "\n");
            let clean = super::markers::without_markers(&clean);
            let expected = clean.strip_suffix('\n').filter(|_| has_boundary).unwrap_or(clean);
            prop_assert_eq!(texts.first().map_or("", |(_, text)| text), expected);
        }
    }
}

#[test]
fn a_mutated_file_gives_records_or_an_error_that_names_it() {
    let texts = ["one, two", "say \"three\"", "four\nfive"].map(String::from);
    let records = texts.each_ref().map(|text| json!({ "n": [1, 2], "text": text }));
    let files = [
        (JSON, serde_json::to_vec_pretty(&records).unwrap()),
        (JSON, br#"{"score": NaN, "text": "a \ud83d\ude00 \ud83d"}"#.to_vec()),
        (CSV, csv_of(&texts, ",", "\n").into_bytes()),
        (BIN, shard(&[1, 2, 299])),
        (NPY, npy("|u1", "(64,)", &[7; 64])),
    ];
    for (index, (format, file)) in files.into_iter().enumerate() {
        let read = Cell::new(0);
        let refused = Cell::new(0);
        proptest!(seeded(400), |(damage in damage())| {
            let bytes = damaged(&file, &damage);
            let whole = read_from(format, &*file, "text").unwrap().0;
            match read_from(format, &*bytes, "text") {
                Ok((parts, _)) => {
                    read.update(|count| count + 1);
                    // If serde_json can parse the array, we must read the same texts from it.
                    let parsed = serde_json::from_slice::<Vec<Value>>(&bytes);
                    if let (0, Ok(records)) = (index, parsed) {
                        let expected = records.iter().filter_map(|record| record["text"].as_str());
                        prop_assert!(parts.iter().map(|part| &part.1).eq(expected));
                    }
                    prop_assert!(parts.len() <= whole.len() + 1);
                }
                Err(error) => {
                    refused.update(|count| count + 1);
                    prop_assert!(error.to_string().starts_with("the-file"));
                }
            }
        });
        assert!(
            read.get() > 10 && refused.get() > 10,
            "file {index}: {read:?} read, {refused:?} refused"
        );
    }
}

#[test]
fn a_dotted_field_goes_through_objects_and_lists() {
    let chat =
        r#"{"messages": [{"role": "user", "content": "hi"}, {"role": "tool"}, {"content": "yo"}]}"#;
    assert_eq!(texts(JSON, chat, "messages.content"), ["hi\nyo"]);
    assert_eq!(texts(JSON, r#"{"a": {"b": "deep"}} "#, "a.b"), ["deep"]);
    assert_eq!(texts(JSON, r#"{"a.b": "flat"}"#, "a.b"), ["flat"]);
    assert_eq!(texts(JSON, "{\"ids\": []}\n{\"ids\": [0, 299]}", "ids"), ["[0, 299]"]);
    assert_refused(JSON, chat.as_bytes(), r#"["messages.content", "messages.role"]"#);
    assert_refused(JSON, &br#"{"text": [1, 300]}"#[..], "line 1 has the ID 300");
    assert_refused(JSON, &br#"{"text": [1, "a"]}"#[..], "both text and numbers");
    let wide = Value::from_iter((0..50_000).map(|key| (format!("{key:0>200}"), 0)));
    assert_refused(JSON, wide.to_string().as_bytes(), "49,980 more");
}

#[test]
fn a_chat_gives_all_its_text_whether_a_content_is_a_string_or_a_list_of_parts() {
    let parts = json!([{ "type": "text", "text": "hi" }, { "type": "image_url", "url": "a.png" }]);
    let chat = json!({ "messages": [{ "content": parts }, { "content": "yo" }] }).to_string();
    for field in ["messages.content", "messages.content.text"] {
        assert_eq!(texts(JSON, &chat, field), ["hi\nyo"]);
    }
    let odd = br#"{"text": [{"text": "hi"}, {"text": {"value": "yo"}}]}"#;
    assert_refused(JSON, &odd[..], "line 1 has an object");
    assert_refused(JSON, &br#"{"text": {"value": "yo"}}"#[..], r#"["text.value"]"#);
}

#[test]
fn json_as_python_writes_it_is_read_and_given_back_as_strict_json() {
    let record = r#"{"z": NaN, "a": [-Infinity], "text": "NaN \\ud83d \ud83d\ude00 \ud83d."}"#;
    let (parts, mended) = read_from(JSON, record.as_bytes(), "text").unwrap();
    let strict = r#"{"z": null, "a": [null], "text": "NaN \\ud83d \ud83d\ude00 \ufffd."}"#;
    assert_eq!(parts, [(1, "NaN \\ud83d 😀 \u{FFFD}.".into(), strict.into())]);
    assert_eq!(mended.replaced_surrogates, 1);
}

#[test]
fn a_table_is_read_as_spreadsheets_save_it_and_a_doubtful_one_is_refused() {
    assert_eq!(
        texts(CSV, "\n;;\nid; text ;\n1;a, b;\n;;\nid; text ;\n2;5\" nail;;", "text"),
        ["a, b", "5\" nail"]
    );
    assert_eq!(texts(CSV, "text\na, b; c\n\"d\"", "text"), ["a, b; c", "d"]);
    let rows = "1, a\n2,\"b, c\"\n3,  d";
    assert_eq!(texts(CSV, format!("id,text\n{rows}"), "text"), [" a", "b, c", "  d"]);
    for header in ["id, text", "\"id\", \"text\""] {
        let spaced = format!("{header}\n{rows}\n4, \"e, f\"");
        assert_eq!(texts(CSV, &spaced, "text"), ["a", "b, c", " d", "e, f"]);
    }
    let lines = read_from(CSV, &b"id,text\r\n\r\n1,\"a\r\nb\"\r\n2,c\r\n"[..], "text").unwrap().0;
    assert_eq!([lines[0].0, lines[1].0], [3, 5]);
    let doubtful = [
        ("id,text\n1,\"cut off", "line 2 has a cell that opens with a quote"),
        ("id\ttext\n1\t\"No,\" she said\n", "line 2 has a cell that opens with a quote"),
        ("id,text\n1,a\n2,b, c\n", "line 3 has 3 cells"),
        ("text,id\na,1\nb\n", "line 3 has 1 cell,"),
        ("Reviews\nid,text\n", "no column \"text\""),
        ("text,text\n", "several columns"),
    ];
    doubtful.into_iter().for_each(|(file, phrase)| assert_refused(CSV, file.as_bytes(), phrase));
}

#[test]
fn token_ids_are_read_in_each_layout_and_checked() {
    let files = [
        (BIN, vec![1, 0, 43, 1]),
        (BIN, shard(&[1, 299])),
        (NPY, npy(">i2", "(2,)", &[0, 1, 1, 43])),
        (NPY, npy("<i8", "(2,)", bytemuck::cast_slice(&[1_i64, 299]))),
    ];
    files.into_iter().for_each(|(format, file)| assert_eq!(texts(format, file, ""), ["[1, 299]"]));
    let bad = [
        (BIN, vec![1, 0, 44, 1], "place 1 has the ID 300"),
        (BIN, vec![1, 0, 2], "middle of an ID"),
        (BIN, shard(&[1, 2])[..1026].to_vec(), "says 2 IDs, and it has 1"),
        (BIN, [7, 0, 0, 0].repeat(50), "u32"),
        (NPY, npy("|i1", "(1,)", &[255]), "the ID -1"),
        (NPY, npy("<u2", "(1, 1)", &[1, 0]), "one-dimensional"),
        (NPY, npy("<f4", "(1,)", &[0; 4]), "integers"),
        (NPY, npy("<u2", &"[".repeat(60), &[]), "one-dimensional"),
        (NPY, npy("<u2", "(99999999999999,)", &[1, 0]), "cut off"),
    ];
    bad.into_iter().for_each(|(format, file, phrase)| assert_refused(format, &*file, phrase));
}

#[test]
fn plain_text_that_starts_as_json_is_refused_and_other_braces_are_not() {
    for start in ["{\"text\": NaN}\nmore", "\n[\n  {\"text\": 1}]", "{\"text\": \"a very long li"] {
        assert_refused(TEXT, start.as_bytes(), "data.format");
    }
    // NFC would fuse this accent with the escape's n, and then it would not be JSON.
    assert_refused(TEXT, "{\"text\": \"a\\n\u{301}\"}\n".as_bytes(), "data.format");
    assert_refused(TEXT, ("\n".repeat(300_000) + "{\"text\": 1}\n").as_bytes(), "data.format");
    for start in ["{\"a\": 1}.", "{Enter the King}\n", "{\n  int a;\n}", "[1] A note\n"] {
        assert!(!texts(TEXT, start, "").is_empty());
    }
}

#[test]
fn a_row_just_below_the_limit_is_read_though_the_file_goes_on_past_it() {
    let long = "a".repeat((64 << 20) - 100);
    let file = format!("text\n{long}\n{}", "b\n".repeat(200_000));
    let rows = texts(CSV, file, "text");
    assert!(rows.len() == 200_001 && rows[0] == long);
}

#[test]
fn an_endless_record_is_refused_at_the_limit() {
    for (format, start) in [
        (TEXT, ""),
        (JSON, "{\"text\": \""),
        (JSON, "[{\"text\": \""),
        (CSV, "text\n\""),
        (CSV, ""),
    ] {
        assert_refused(format, start.as_bytes().chain(io::repeat(b'a')), "64 MiB");
    }
    assert_refused(JSON, &b"[{\"text\": \"a\"},\n{\"te"[..], "cut off");
    assert_refused(JSON, &b"[{\"text\": \"a\"}}"[..], "line 1 is not a JSON object");
    assert_refused(JSON, &b"[{\"text\": \"a\"}]\n[{}]"[..], "line 2 goes on after the array");
}
