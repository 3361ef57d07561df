//! `bigram eval`.

use std::path::PathBuf;

use serde::Serialize;

use super::arguments::EvalArguments;
use super::progress::Progress;
use super::terminal::{print, print_json, print_warnings, shown, table};
use crate::baseline::Baselines;
use crate::config::Config;
use crate::language_model::Evaluation;
use crate::support::display::{counted, fixed, grouped, percent, perplexity};
use crate::tokenizer::Omission;
use crate::{Checkpoint, Settings, Source};

#[derive(Serialize)]
struct EvaluatedText {
    run: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    file: Option<String>,
    #[serde(flatten)]
    evaluation: Evaluation,
}

pub fn eval(arguments: EvalArguments) -> anyhow::Result<()> {
    let EvalArguments { weights, files, split, each, reading, json } = arguments;
    anyhow::ensure!(
        reading.set.is_empty() || !files.is_empty(),
        "--set says how to read FILES, and none are given"
    );
    let model = weights.open()?;
    let reading = reading.applied_to(Settings::default())?;
    let row = |file: Option<&PathBuf>, evaluation: Evaluation| {
        print_warnings(evaluation.warnings.clone());
        EvaluatedText {
            run: weights.run.display().to_string(),
            file: file.map(|file| file.display().to_string()),
            evaluation,
        }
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
        let encoding = model.open(&Source::files(&files), &reading)?.1.data.encoding.0.name();
        (on_files(&files)?, format!("{names} (read as {encoding})"))
    };
    let row = row(None, evaluation);
    if json {
        return print_json(&row);
    }
    let heading =
        format!("{} on {text}: {}", shown(&weights.run), counted(row.evaluation.pairs, "pair"));
    let name = model_name(&model.setup().config, weights.checkpoint, model.step());
    Ok(print(&format!("{heading}\n\n{}", in_words(&row.evaluation, &name)))?)
}

/// What a [`baseline_table`] calls the weights of `checkpoint`, which are from `step`.
pub fn model_name(config: &Config, checkpoint: Checkpoint, step: u64) -> String {
    match checkpoint {
        _ if !config.model.is_learned() => "this model".into(),
        Checkpoint::Best => format!("best, step {}", grouped(step)),
        Checkpoint::Last => format!("last, step {}", grouped(step)),
    }
}

fn in_words(evaluation: &Evaluation, model: &str) -> String {
    let interval = match (evaluation.interval, evaluation.omission) {
        (Some([low, high]), _) => {
            format!(
                "loss {low:.4} to {high:.4}, perplexity {} to {}",
                perplexity(low),
                perplexity(high)
            )
        }
        (None, Some(Omission::NotCounted)) => "none: its run has no groups of text".to_owned(),
        (None, _) => "none: it takes a few KB of held-out text, in 8 documents or more".to_owned(),
    };
    let mut figures = format!("95% interval    {interval}\n");
    if let Some([low, high]) = evaluation.kneser_ney_interval {
        let lead = if high < 0.0 {
            "better"
        } else if low > 0.0 {
            "worse"
        } else {
            "within noise"
        };
        figures += &format!("less Kneser-Ney {low:+.4} to {high:+.4}: {lead}\n");
    }
    figures += &format!("bits per byte   {}", fixed(evaluation.bits_per_byte));
    figures.extend(
        evaluation
            .bits_per_byte_interval
            .map(|[low, high]| format!(", from {low:.4} to {high:.4}")),
    );
    figures.extend(evaluation.omission.map(|omission| format!("  (not complete: {omission})")));
    figures += &format!("\nunknown tokens  {}", percent(evaluation.unknown_rate));
    figures.extend(evaluation.overlap.map(|overlap| {
        format!("\noverlap         {} of its long lines are in the training text", percent(overlap))
    }));
    let losses = baseline_table("model", model, evaluation.loss, evaluation.baselines);
    [losses, figures, reading_of(evaluation.loss)].join("\n\n")
}

fn table_of(rows: &[EvaluatedText]) -> String {
    let cells = |EvaluatedText { file, evaluation, .. }: &EvaluatedText| {
        vec![
            shown(file.as_deref().unwrap_or_default().as_ref()),
            grouped(evaluation.pairs),
            fixed(evaluation.loss),
            evaluation
                .interval
                .map_or("none".into(), |[low, high]| format!("{low:.4} to {high:.4}")),
            perplexity(evaluation.loss),
            fixed(evaluation.bits_per_byte),
            percent(evaluation.unknown_rate),
            evaluation
                .omission
                .map_or(String::new(), |omission| format!("not complete: {omission}")),
        ]
    };
    table(
        &[
            "<file",
            ">pairs",
            ">loss",
            ">95% interval",
            ">perplexity",
            ">bits/byte",
            ">unknown",
            "<",
        ],
        rows.iter().map(cells),
    )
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
    table(
        &[&format!("<{title}"), ">loss", ">perplexity"],
        losses.map(|(name, loss)| vec![name.to_owned(), fixed(loss), perplexity(loss)]),
    )
}

/// What a loss means, in one sentence.
pub fn reading_of(loss: f64) -> String {
    format!(
        "The right token typically got about {} of the belief: exp(-loss), a geometric mean.",
        percent((-loss).exp())
    )
}
