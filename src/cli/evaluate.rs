//! `bigram eval`.

use std::path::PathBuf;

use serde::Serialize;

use super::arguments::EvalArguments;
use super::progress::Progress;
use super::terminal::{drawn, labelled, print, print_json, print_warning, with_names, wrapped};
use crate::account::figures::{self, BASELINES, Table};
use crate::language_model::Evaluation;
use crate::support::display::{counted, fixed, grouped, perplexity, shown};
use crate::{Run, Settings, Source, Split};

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
    // Each evaluation has the model's own warning among its warnings.
    let model = Run::open(&weights.run)?.language_model(weights.checkpoint)?;
    let reading = reading.applied_to(Settings::default())?;
    let row = |file: Option<&PathBuf>, evaluation: Evaluation| {
        let subject = file.map_or(String::new(), |file| format!("{}: ", shown(file)));
        evaluation.warnings.iter().for_each(|warning| print_warning(&subject, warning));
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
        return if json { print_json(&rows) } else { Ok(print(&each_in_words(&rows))?) };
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
    let scored = &row.evaluation;
    let heading = format!("{} on {text}: {}", shown(&weights.run), counted(scored.pairs, "pair"));
    let mut facts = figures::facts(scored);
    if files.is_empty() && split != Split::Train {
        facts.insert(0, ("split", figures::how_split(model.setup(), split)));
    }
    let paragraphs = [
        wrapped(&heading),
        drawn(figures::losses("model", &model, weights.checkpoint, scored)),
        labelled(&facts),
        wrapped(&figures::meaning_of(scored.loss)),
    ];
    Ok(print(&paragraphs.join("\n\n"))?)
}

/// A row for each file, then the baselines' losses on each, then what qualifies each figure.
fn each_in_words(texts: &[EvaluatedText]) -> String {
    let mut own = Table::new(&[">#", "<file", ">pairs", ">loss", ">perplexity", ">bits/byte"], []);
    let mut baselines = Table::new(&[">#", ">loss"], []);
    baselines.titles.extend(BASELINES.map(|(name, _)| format!(">{name}")));
    let mut qualifications = Vec::new();
    for (number, EvaluatedText { file, evaluation, .. }) in (1..).zip(texts) {
        let number = format!("{number}");
        own.rows.push(vec![
            number.clone(),
            shown(file.as_deref().unwrap_or_default().as_ref()),
            grouped(evaluation.pairs),
            fixed(evaluation.loss),
            perplexity(evaluation.loss),
            fixed(evaluation.bits_per_byte),
        ]);
        let losses = figures::baseline_losses(evaluation).map(fixed);
        baselines.rows.push([&[number.clone(), fixed(evaluation.loss)][..], &losses].concat());
        qualifications.push(format!("File {number}:\n{}", labelled(&figures::facts(evaluation))));
    }
    let meanings = labelled(&BASELINES.map(|(name, meaning)| (name, meaning.to_owned())));
    [vec![with_names(own), drawn(baselines), meanings], qualifications].concat().join("\n\n")
}
