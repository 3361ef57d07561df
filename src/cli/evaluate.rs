//! `bigram eval` and `bigram compare`.

use crate::baseline::Baselines;
use crate::display::{counted, grouped, percent, printable};
use crate::{Checkpoint, Run, Settings, Source};

use super::arguments::{Compare, Eval, overridden};
use super::progress::Progress;
use super::terminal::{perplexity, print, print_json, print_warning, shown, table, titles};

pub fn eval(arguments: Eval) -> anyhow::Result<()> {
    let Eval { weights, files, split, reading, json } = arguments;
    anyhow::ensure!(
        reading.set.is_empty() || !files.is_empty(),
        "--set says how to read FILES, and none are given"
    );
    let model = Run::open(&weights.run)?.language_model(weights.checkpoint)?;
    let (evaluation, text) = if files.is_empty() {
        (model.evaluate(split)?, format!("the {split} split"))
    } else {
        let (reading, progress) = (overridden(Settings::default(), &reading.set)?, Progress::new());
        let evaluation = model.evaluate_on(Source::files(&files), &reading, &|reading| {
            progress.reading(reading);
            Ok(())
        })?;
        let names = files.iter().map(|file| shown(file)).collect::<Vec<_>>().join(", ");
        (
            evaluation,
            format!("{names} (read as {})", model.reading_config(&reading)?.encoding.0.name()),
        )
    };
    if let Some(warning) = model.setup().unknown_warning(evaluation.unknown_rate, "scored") {
        print_warning(&warning);
    }
    if json {
        return print_json(&evaluation);
    }

    let checkpoint = if weights.checkpoint == Checkpoint::Best { "best" } else { "last" };
    let lossy = if evaluation.lossless {
        ""
    } else {
        "  (lossy: the tokens lose part of the text, so this flatters)"
    };
    let paragraphs = [
        format!("{} on {text}: {}", shown(&weights.run), counted(evaluation.pairs, "pair")),
        baseline_table(
            "model",
            &format!("{checkpoint}, step {}", grouped(evaluation.step)),
            evaluation.loss,
            evaluation.baselines,
        ),
        format!(
            "bits per byte   {:.4}{lossy}\nunknown tokens  {}",
            evaluation.bits_per_byte,
            percent(evaluation.unknown_rate)
        ),
        reading_of(evaluation.loss),
    ];
    Ok(print(&paragraphs.join("\n\n"))?)
}

pub fn compare(arguments: Compare) -> anyhow::Result<()> {
    let entries = crate::compare::compare(&arguments.runs, arguments.split)?;
    if arguments.json {
        return print_json(&entries);
    }
    let mut paragraphs = vec![format!(
        "Ranked by bits per byte on the {} split; lower is better.\nPerplexities compare only \
         between runs with the same tokenizer.",
        arguments.split
    )];
    for group in entries.chunk_by(|a, b| a.evaluation.lossless == b.evaluation.lossless) {
        let mut rows =
            vec![titles(&["#", "run", "bits/byte", "perplexity", "tokenizer", "V", "model"])];
        for (place, entry) in (1..).zip(group) {
            let mark = if entry.evaluation.lossless { "" } else { "lossy " };
            rows.push(vec![
                place.to_string(),
                printable(&entry.run),
                format!("{mark}{:.4}", entry.evaluation.bits_per_byte),
                perplexity(entry.evaluation.loss),
                entry.tokenizer.to_string(),
                grouped(entry.vocab_size as u64),
                entry.model.to_string(),
            ]);
        }
        if !group[0].evaluation.lossless {
            paragraphs.push(
                "Ranked apart: these tokenizers lose part of the text, so their figures flatter."
                    .into(),
            );
        }
        paragraphs.push(table("><>><><", &rows));
    }
    Ok(print(&paragraphs.join("\n\n"))?)
}

/// The model's loss above those of the counted models.
pub fn baseline_table(title: &str, model: &str, loss: f64, baselines: Baselines) -> String {
    let losses = [
        (model, loss),
        ("Kneser-Ney", baselines.kneser_ney),
        ("unigram", baselines.unigram),
        ("uniform (ln V)", baselines.uniform),
    ];
    let mut rows = vec![titles(&[title, "loss", "perplexity"])];
    rows.extend(
        losses.map(|(name, loss)| vec![name.to_owned(), format!("{loss:.4}"), perplexity(loss)]),
    );
    table("<>>", &rows)
}

/// What a loss means, in one sentence.
pub fn reading_of(loss: f64) -> String {
    format!(
        "The right token typically got about {} of the belief: exp(-loss), a geometric mean.",
        percent((-loss).exp())
    )
}
