//! `bigram score --lines`: one result for each line or record, on all cores and in order.

use std::io::{self, Write};
use std::path::PathBuf;

use rayon::prelude::*;
use serde::Serialize;

use super::progress::Progress;
use super::score::warn_of_unknown;
use super::terminal::{Perplexity, print_aside, shown};
use crate::config::{Document, STANDARD_INPUT};
use crate::corpus::{CorpusFile, Listing, Part, Reading, Record, ids_of, read_in_order};
use crate::display::{Fixed, counted, grouped, visible};
use crate::language_model::Score;
use crate::{Error, LanguageModel, Settings};

/// Lines in one task: enough to pay for handing them to a thread.
const LINES_IN_A_TASK: usize = 64;
/// Deciles are exact to a thousandth of a bit, up to 64 bits per byte.
const BINS_IN_A_BIT: f64 = 1000.0;
const BINS: usize = 64_000;

#[derive(Serialize)]
struct Row<'a> {
    file: &'a str,
    line: u64,
    #[serde(flatten)]
    score: &'a Score,
    text: &'a str,
}

pub fn score_lines(
    model: &LanguageModel,
    paths: &[PathBuf],
    reading: &Settings,
    json: bool,
) -> anyhow::Result<()> {
    let mut reader = model.reader(reading, paths)?;
    let paths = Listing::default().files_at(paths, &reader.data)?;
    let files =
        paths.iter().map(|path| CorpusFile::to_stream(path)).collect::<Result<Vec<_>, _>>()?;
    reader.refuse_unused_settings(files.iter(), |key| reading.value(key).is_some())?;
    (reader.data.document, reader.keeps_records) = (Document::Line, json);
    if let Some(file) = files.iter().find(|file| !reader.holds_documents(file)) {
        return Err(Error::input(
            &file.path,
            "running token IDs have no lines: evaluate the file instead",
        )
        .into());
    }

    let (progress, mut totals, mut output) = (Progress::new(), Totals::new(), io::stdout().lock());
    if !json {
        writeln!(output, "line\tpairs\tloss\tperplexity\tunknown\ttext\tbits_per_byte\tfile")?;
    }
    let (total, mut before, mut latest) = (files.iter().map(|file| file.bytes).sum(), 0, 0);
    let notes = read_in_order(&Vec::from_iter(&files), &reader, &mut |index, bundle| {
        let name =
            if json { paths[index].to_string_lossy().into_owned() } else { shown(&paths[index]) };
        let records = Vec::from_iter(bundle.parts().filter_map(|part| match part {
            Part::Document(record) => Some(record),
            _ => None,
        }));
        let results = records.par_chunks(LINES_IN_A_TASK).map(|records| {
            let mut lines = Vec::with_capacity(256 * records.len());
            let scores = model.score_records(records)?;
            for (record, score) in records.iter().zip(&scores) {
                write_result(model, record, score, &name, json, &mut lines)?;
            }
            Ok((scores, lines))
        });
        let results = results.collect::<crate::Result<Vec<_>>>()?;
        results.iter().flat_map(|(scores, _)| scores).for_each(|score| totals.add(score));
        let lines = Vec::from_iter(results.into_iter().map(|(_, lines)| lines)).concat();
        // At once, because a program at the other end of a pipe may wait for each answer.
        let written =
            progress.aside_if_shared(|| output.write_all(&lines).and_then(|()| output.flush()));
        written.map_err(Error::io("write to", "standard output"))?;

        if latest != index {
            (before, latest) = (before + files[latest].bytes, index);
        }
        progress.reading(match paths[index] == *STANDARD_INPUT {
            true => Reading::Working("scoring"),
            false => {
                Reading::Progress { purpose: "scoring", done: before + bundle.read_so_far, total }
            }
        });
        Ok(())
    })?;
    drop(progress);
    warn_of_unknown(model, totals.unknown, totals.pairs);
    print_aside(&totals.in_words(notes.skipped_records + notes.blank_lines));
    Ok(())
}

/// Appends the line of output for `record`.
fn write_result(
    model: &LanguageModel,
    record: &Record,
    score: &Score,
    file: &str,
    json: bool,
    output: &mut Vec<u8>,
) -> crate::Result<()> {
    let line = record.line;
    let decoded = record
        .is_ids
        .then(|| model.tokenizer().decode(&Vec::from_iter(ids_of(record.text))))
        .transpose()?;
    let text = decoded.as_deref().unwrap_or(record.text);
    if json {
        serde_json::to_writer(&mut *output, &Row { file, line, score, text })
            .expect("numbers and text serialize");
        // Put in as it was, so that no number or order of fields changes.
        if !record.whole.is_empty() {
            output.pop();
            _ = write!(output, ",\"record\":{}}}", record.whole);
        }
    } else {
        let Score { pairs, unknown, bits_per_byte, .. } = *score;
        _ = write!(output, "{line}\t{pairs}\t");
        _ = match score.loss {
            Some(loss) => write!(output, "{}\t{}", Fixed::<4>(loss), Perplexity(loss)),
            None => write!(output, "-\t-"),
        };
        _ = write!(output, "\t{unknown}\t");
        if text.bytes().all(|byte| byte == b' ' || byte.is_ascii_graphic()) {
            output.extend(text.as_bytes());
        } else {
            output.extend(
                Vec::from_iter(text.split(' ').map(|word| visible(word.as_bytes())))
                    .join(" ")
                    .as_bytes(),
            );
        }
        _ = write!(output, "\t{}\t{file}", Fixed::<4>(bits_per_byte));
    }
    output.push(b'\n');
    Ok(())
}

struct Totals {
    /// How many lines had each number of bits per byte.
    bins: Vec<u64>,
    pairs: u64,
    unknown: u64,
}

impl Totals {
    fn new() -> Self {
        Self { bins: vec![0; BINS], pairs: 0, unknown: 0 }
    }

    fn add(&mut self, score: &Score) {
        self.bins[((score.bits_per_byte * BINS_IN_A_BIT).round() as usize).min(BINS - 1)] += 1;
        self.pairs += score.pairs;
        self.unknown += score.unknown;
    }

    fn in_words(&self, skipped: u64) -> String {
        let scored: u64 = self.bins.iter().sum();
        let decile = |tenths: u64| {
            let mut so_far = 0;
            let bin = self.bins.iter().position(|count| {
                so_far += count;
                10 * so_far >= tenths * scored
            });
            format!(" {:.3}", bin.unwrap_or(0) as f64 / BINS_IN_A_BIT)
        };
        let skipped = grouped(skipped);
        let counts = format!(
            "scored {}, and skipped {skipped} blank, null or empty",
            counted(scored, "text")
        );
        match scored {
            0 => counts,
            _ => format!(
                "{counts}\ndeciles of bits per byte:{}",
                String::from_iter((1..10).map(decile))
            ),
        }
    }
}
