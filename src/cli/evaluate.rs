//! `bigram eval`.

use std::path::PathBuf;

use serde::Serialize;

use super::arguments::{Eval, overridden};
use super::progress::Progress;
use super::terminal::{perplexity, print, print_json, print_warning, shown, table, titles};
use crate::baseline::Baselines;
use crate::display::{counted, grouped, percent};
use crate::language_model::Evaluation;
use crate::tokenizer::Omission;
use crate::{Checkpoint, Run, Settings, Source};

#[derive(Serialize)]
struct Row {
    run: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    file: Option<String>,
    #[serde(flatten)]
    evaluation: Evaluation,
}

pub fn eval(arguments: Eval) -> anyhow::Result<()> {
    let Eval { weights, files, split, each, reading, json } = arguments;
    anyhow::ensure!(
        reading.set.is_empty() || !files.is_empty(),
        "--set says how to read FILES, and none are given"
    );
    let model = Run::open(&weights.run)?.language_model(weights.checkpoint)?;
    let reading = overridden(Settings::default(), &reading.set)?;
    let row = |file: Option<&PathBuf>, evaluation: Evaluation| {
        let (run, file) =
            (weights.run.display().to_string(), file.map(|file| file.display().to_string()));
        let text = file.as_deref().unwrap_or("the text");
        let warning = model.setup().unknown_warning(evaluation.unknown_rate, text);
        warning.into_iter().for_each(|warning| print_warning(&warning));
        Row { run, file, evaluation }
    };
    let on_files = |files: &[PathBuf]| {
        model.evaluate_on(Source::files(files), &reading, &Progress::new().listener())
    };
    if each {
        let scored = |file| Ok(row(Some(file), on_files(std::slice::from_ref(file))?));
        let rows = files.iter().map(scored).collect::<crate::Result<Vec<_>>>()?;
        return if json { print_json(&rows) } else { Ok(print(&table_of(&rows))?) };
    }

    let (evaluation, text) = if files.is_empty() {
        (model.evaluate(split)?, format!("the {split} split"))
    } else {
        let names = Vec::from_iter(files.iter().map(|file| shown(file))).join(", ");
        let encoding = model.reader(&reading, &files)?.data.encoding.0.name();
        (on_files(&files)?, format!("{names} (read as {encoding})"))
    };
    let row = row(None, evaluation);
    if json {
        return print_json(&row);
    }
    let heading =
        format!("{} on {text}: {}", shown(&weights.run), counted(row.evaluation.pairs, "pair"));
    Ok(print(&format!("{heading}\n\n{}", in_words(&row.evaluation, weights.checkpoint)))?)
}

fn in_words(evaluation: &Evaluation, checkpoint: Checkpoint) -> String {
    let checkpoint = if checkpoint == Checkpoint::Best { "best" } else { "last" };
    let model = format!("{checkpoint}, step {}", grouped(evaluation.step));
    let interval = match (evaluation.interval, evaluation.omission) {
        (Some([low, high]), _) => {
            format!(
                "loss {low:.4} to {high:.4}, perplexity {} to {}",
                perplexity(low),
                perplexity(high)
            )
        }
        (None, Some(Omission::OlderFormat)) => "none, for a run of format 1".to_owned(),
        (None, _) => "none: it takes a few KB of held-out text, in 8 documents or more".to_owned(),
    };
    let omission =
        evaluation.omission.map(|omission| format!("  (not complete, so it flatters: {omission})"));
    let figures = format!(
        "95% interval    {interval}\nbits per byte   {:.4}{}\nunknown tokens  {}",
        evaluation.bits_per_byte,
        omission.unwrap_or_default(),
        percent(evaluation.unknown_rate)
    );
    let losses = baseline_table("model", &model, evaluation.loss, evaluation.baselines);
    [losses, figures, reading_of(evaluation.loss)].join("\n\n")
}

fn table_of(rows: &[Row]) -> String {
    let cells = |Row { file, evaluation, .. }: &Row| {
        vec![
            shown(file.as_deref().unwrap_or_default().as_ref()),
            grouped(evaluation.pairs),
            format!("{:.4}", evaluation.loss),
            evaluation
                .interval
                .map_or("none".into(), |[low, high]| format!("{low:.4} to {high:.4}")),
            perplexity(evaluation.loss),
            format!("{:.4}", evaluation.bits_per_byte),
            percent(evaluation.unknown_rate),
            evaluation
                .omission
                .map_or(String::new(), |omission| format!("not complete: {omission}")),
        ]
    };
    let heading =
        titles(&["file", "pairs", "loss", "95% interval", "perplexity", "bits/byte", "unknown"]);
    table("<>>>>>><", &Vec::from_iter([heading].into_iter().chain(rows.iter().map(cells))))
}

/// The model's loss above those of the counted models.
pub fn baseline_table(title: &str, model: &str, loss: f64, baselines: Baselines) -> String {
    let losses = [
        (model, loss),
        ("Kneser-Ney", baselines.kneser_ney),
        ("add-one", baselines.add_one),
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
