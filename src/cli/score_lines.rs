//! `bigram score --lines`: one result for each line or record, on all cores and in order.

use std::io::{self, Write};
use std::path::PathBuf;

use serde::Serialize;

use super::progress::Progress;
use super::terminal::{print_aside, print_warnings};
use crate::config::Document;
use crate::corpus::{Chunk, Content, read_in_order};
use crate::language_model::{Score, TEXTS_IN_A_TASK};
use crate::support::display::{Fixed, Perplexity, cell, counted, grouped, shown};
use crate::support::parallel;
use crate::{Error, LanguageModel, Settings, Source};

/// Deciles are exact to a thousandth of a bit, up to 64 bits per byte.
const BINS_IN_A_BIT: f64 = 1000.0;
const BINS: usize = 64_000;

#[derive(Serialize)]
struct ScoredLine<'a> {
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
    let (listing, mut reader) = model.open(&Source::files(paths), reading)?;
    reader.data.document = Document::Line;
    reader.data.separator = reading.data.separator.clone();
    reader.keeps_records = json;
    let files = Vec::from_iter(listing.files.iter().flatten());
    if let Some(file) = files.iter().find(|file| !reader.holds_documents(file)) {
        return Err(Error::input(
            &file.path,
            "a continuous sequence of token IDs has no lines: evaluate the file instead",
        )
        .into());
    }
    print_warnings(listing.warnings());

    let progress = Progress::new();
    let mut totals = LineTotals { bins: vec![0; BINS], token_count: 0, unknown: 0 };
    let mut output = io::stdout().lock();
    if !json {
        writeln!(output, "line\tpairs\tloss\tperplexity\tunknown\ttext\tbits_per_byte\tfile")?;
    }
    let read =
        read_in_order(&files, &reader, "scoring", &progress.listener(), &mut |index, chunk| {
            let path = files[index].given_path();
            let name = if json {
                path.to_string_lossy().into_owned()
            } else {
                cell(&shown(path)).into_owned()
            };
            let (scores, lines): (Vec<_>, Vec<_>) =
                scored(model, chunk, &name, json)?.into_iter().unzip();
            scores.iter().flatten().for_each(|score| totals.add(score));
            // Flush each chunk, because a program at the other end of a pipe may wait for each
            // answer.
            let written = progress.aside_if_shared(|| {
                output.write_all(&lines.concat()).and_then(|()| output.flush())
            });
            written.map_err(Error::io("write to", "standard output"))
        })?;
    drop(progress);
    print_warnings(model.unknown_warning(totals.unknown, totals.token_count));
    print_aside(&totals.in_words(
        read.iter().map(|file| file.mended.skipped_records + file.mended.blank_lines).sum(),
    ));
    Ok(())
}

/// The scores of the records of `chunk` and their lines of output, grouped by parallel task.
fn scored(
    model: &LanguageModel,
    chunk: &Chunk,
    file: &str,
    json: bool,
) -> crate::Result<Vec<(Vec<Score>, Vec<u8>)>> {
    let records = Vec::from_iter(chunk.spans());
    let tasks = parallel::map(records.chunks(TEXTS_IN_A_TASK).enumerate(), |(task, records)| {
        let scores = model.score_spans(records.iter().map(|&record| [record]))?;
        let mut lines = Vec::with_capacity(256 * records.len());
        for (index, (&(span, content), score)) in
            (task * TEXTS_IN_A_TASK..).zip(records.iter().zip(&scores))
        {
            let decoded = if let Content::Ids(ids) = content {
                Some(model.tokenizer().decode(ids)?)
            } else {
                None
            };
            let row = ScoredLine {
                file,
                line: span.line,
                score,
                text: decoded.as_deref().unwrap_or(content.text()),
            };
            let written = if json {
                row.write_json(&chunk.records[index], &mut lines)
            } else {
                row.write_cells(&mut lines)
            };
            written.expect("memory takes all");
        }
        Ok((scores, lines))
    });
    tasks.into_iter().collect()
}

impl ScoredLine<'_> {
    fn write_json(&self, record: &str, output: &mut Vec<u8>) -> io::Result<()> {
        serde_json::to_writer(&mut *output, self)?;
        // The record's JSON is copied verbatim, so that its numbers and its field order do not
        // change.
        if !record.is_empty() {
            output.pop();
            write!(output, ",\"record\":{record}}}")?;
        }
        writeln!(output)
    }

    fn write_cells(&self, output: &mut Vec<u8>) -> io::Result<()> {
        let Score { pairs, unknown, bits_per_byte, loss, .. } = *self.score;
        write!(output, "{}\t{pairs}\t", self.line)?;
        match loss {
            Some(loss) => write!(output, "{}\t{}", Fixed::<4>(loss), Perplexity(loss))?,
            None => write!(output, "-\t-")?,
        }
        writeln!(
            output,
            "\t{unknown}\t{}\t{}\t{}",
            cell(self.text),
            Fixed::<4>(bits_per_byte),
            self.file
        )
    }
}

struct LineTotals {
    /// A histogram of the lines' bits per byte.
    bins: Vec<u64>,
    token_count: u64,
    unknown: u64,
}

impl LineTotals {
    fn add(&mut self, score: &Score) {
        self.bins[((score.bits_per_byte * BINS_IN_A_BIT).round() as usize).min(BINS - 1)] += 1;
        self.token_count += score.token_count;
        self.unknown += score.unknown;
    }

    fn in_words(&self, skipped: u64) -> String {
        let scored: u64 = self.bins.iter().sum();
        let mut words = format!(
            "scored {}, and skipped {} blank, null or empty",
            counted(scored, "text"),
            grouped(skipped)
        );
        // Texts without bits per byte fall in the last bin. If all are there, show no deciles.
        if scored > self.bins[BINS - 1] {
            words += "\ndeciles of bits per byte:";
            for tenths in 1..10 {
                let mut so_far = 0;
                let bin = self.bins.iter().position(|count| {
                    so_far += count;
                    10 * so_far >= tenths * scored
                });
                words += &format!(" {:.3}", bin.unwrap_or(0) as f64 / BINS_IN_A_BIT);
            }
        }
        words
    }
}
