//! What holds where features meet. Each law is tried on seeded cases, which draw a file format, a
//! tokenizer, a split and a model.

mod reading;
mod resumes;
mod sums;

use parquet::basic::Compression;
use rand::seq::{IndexedRandom, SliceRandom};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::corpora::{gzip, parquet};
use super::*;

const EXTENSIONS: [&str; 5] = ["txt", "jsonl", "csv", "parquet", "jsonl.gz"];
const TOKENIZERS: [&str; 4] = ["char", "byte", "word", "bpe --set tokenizer.vocab_size=300"];
const SPLITS: [&str; 3] = ["shuffled", "contiguous", "grouped"];
const MODELS: [&str; 3] = [
    "--set model.kind=table --set train.steps=6",
    "--set model.classes=3 --set train.steps=6",
    "--set model.classes=0 --set train.steps=6 --set train.batch_size=300",
];

/// One draw of the features, in an empty folder.
struct Case {
    sandbox: Sandbox,
    generator: ChaCha8Rng,
    extension: &'static str,
    tokenizer: &'static str,
    split: &'static str,
    /// The flags for the model, which a run that is built on another does not inherit.
    model: &'static str,
}

/// Cases in which each choice of each feature occurs.
fn cases() -> impl Iterator<Item = Case> {
    let generator = &mut ChaCha8Rng::seed_from_u64(0);
    let mut column = |choices: &[&'static str]| {
        let mut column = Vec::from_iter(choices.iter().copied().cycle().take(6));
        column.shuffle(generator);
        column
    };
    let columns = [&EXTENSIONS[..], &TOKENIZERS, &SPLITS, &MODELS].map(&mut column);
    (0..6).map(move |index| {
        let [extension, tokenizer, split, model] = columns.each_ref().map(|column| column[index]);
        println!("case {index}: {extension}, {tokenizer}, {split}, {model}");
        let generator = ChaCha8Rng::seed_from_u64(index as u64);
        Case { sandbox: Sandbox::new(), generator, extension, tokenizer, split, model }
    })
}

impl Case {
    /// Long lines of the built-in prose's words, none of which repeats.
    fn documents(&mut self, count: usize) -> Vec<String> {
        let words = Vec::from_iter(PROSE.split_whitespace().take(300));
        let mut document = || {
            let length = self.generator.random_range(14..25);
            let chosen = (0..length).map(|_| *words.choose(&mut self.generator).unwrap());
            Vec::from_iter(chosen).join(" ")
        };
        (0..count).map(|_| document()).collect()
    }

    /// Saves `documents` in this case's format, and gives the file's name.
    fn save(&self, stem: &str, documents: &[String]) -> String {
        let each = |line: fn(&String) -> String| String::from_iter(documents.iter().map(line));
        let records = each(|text| format!("{}\n", serde_json::json!({ "body": text })));
        let bytes = match self.extension {
            "txt" => each(|text| format!("{text}\n")).into_bytes(),
            "jsonl" => records.into_bytes(),
            "csv" => {
                let rows = each(|text| format!("7,\"{}\"\n", text.replace('"', "\"\"")));
                format!("id,body\n{rows}").into_bytes()
            }
            "parquet" => {
                let texts = Vec::from_iter(documents.iter().map(|text| Some(text.as_str())));
                parquet(&texts, Compression::SNAPPY)
            }
            _ => gzip(records.as_bytes()),
        };
        let name = format!("{stem}.{}", self.extension);
        self.sandbox.write(&name, bytes);
        name
    }

    /// The flag that reads this case's files as documents.
    fn reading(&self) -> &'static str {
        if self.extension == "txt" { "--set data.document=line" } else { "--set data.field=body" }
    }

    /// All of this case's flags but that for its split.
    fn flags_but_split(&self) -> String {
        format!("{} --set tokenizer.kind={} {}", self.reading(), self.tokenizer, self.model)
    }

    fn flags(&self) -> String {
        format!("{} --set data.split={}", self.flags_but_split(), self.split)
    }

    /// The flags that count a shard with the tokenizer of `run`.
    fn counting(&self, run: &str) -> String {
        let split = self.split;
        format!(
            "{} --set tokenizer.source={run} --set data.split={split} --set train.steps=0",
            self.reading()
        )
    }
}
