//! `bigram score`.

use std::io::{self, BufWriter, IsTerminal, Write};
use std::path::Path;

use console::Style;

use super::arguments::{self, overridden};
use super::score_lines::score_lines;
use super::terminal::{Columns, perplexity, print_aside, print_json, print_warning, titles};
use crate::config::{Format, STANDARD_INPUT};
use crate::corpus::CorpusFile;
use crate::display::percent;
use crate::language_model::{Explanation, TokenScore};
use crate::{LanguageModel, Run, Settings};

/// The length of the bar of a token that costs ln V.
const BAR: f64 = 12.0;

pub fn score(arguments: arguments::Score) -> anyhow::Result<()> {
    let model = Run::open(&arguments.weights.run)?.language_model(arguments.weights.checkpoint)?;
    let mut reading = overridden(Settings::default(), &arguments.reading.set)?;
    if !arguments.lines.is_empty() {
        return score_lines(&model, &arguments.lines, &reading, arguments.json);
    }

    let file = match &arguments.text {
        Some(text) if text != STANDARD_INPUT => {
            if Path::new(text).is_file() {
                print_warning(&format!(
                    "this scores the name {text}, and not that file. For the file, put --lines \
                     before its name, or pipe it in"
                ));
            }
            CorpusFile::of_text(text)
        }
        _ => {
            if io::stdin().is_terminal() {
                print_aside("Type the text to score, then Ctrl-D on a line of its own.");
            }
            CorpusFile::to_stream(STANDARD_INPUT.as_ref())?
        }
    };
    reading.data.format.get_or_insert(Format::Auto);
    let reader = model.reader(&reading, &[STANDARD_INPUT.into()])?;
    reader.refuse_unused_settings([&file].into_iter(), |key| reading.value(key).is_some())?;
    let explanation = model.explain_file(&file, &reader)?;
    warn_of_unknown(&model, explanation.score.unknown, explanation.score.pairs);
    if arguments.json { print_json(&explanation) } else { Ok(print_tokens(&explanation, &model)?) }
}

pub fn warn_of_unknown(model: &LanguageModel, unknown: u64, pairs: u64) {
    if let Some(warning) = model.setup().unknown_warning(unknown as f64 / pairs as f64, "the text")
    {
        print_warning(&warning);
    }
}

fn print_tokens(explanation: &Explanation, model: &LanguageModel) -> io::Result<()> {
    let (score, given) = (&explanation.score, explanation.given());
    let rows = || {
        let given = given.iter().map(|given| vec![label(model, given.id), "given".to_owned()]);
        let titles = titles(&["token", "p", "-ln p", "surprise", "expected instead"]);
        [titles]
            .into_iter()
            .chain(given)
            .chain(explanation.tokens().map(|token| row(model, &token)))
    };
    // No more than this many rows are measured. Any wider one after them sticks out.
    let columns = Columns::fitting("<>><<", rows().take(10_000));
    let mut output = BufWriter::new(io::stdout().lock());
    rows().try_for_each(|row| writeln!(output, "{}", columns.line(&row)))?;

    writeln!(output)?;
    if let Some(loss) = score.loss {
        let condition =
            if given.is_some() { "given its first token" } else { "from its start to its end" };
        let probability = probability(score.log_probability);
        writeln!(output, "mean loss      {loss:.4}\nperplexity     {}", perplexity(loss))?;
        writeln!(output, "probability    {probability} for the whole sequence, {condition}")?;
    }
    let mark = if score.complete { "" } else { "  (not complete, so it flatters)" };
    writeln!(output, "bits per byte  {:.4}{mark}", score.bits_per_byte)?;
    output.flush()
}

fn row(model: &LanguageModel, scored: &TokenScore) -> Vec<String> {
    // Surprise is measured against knowing nothing.
    let surprise = scored.loss / model.setup().uniform_loss();
    let colour = match surprise {
        ..0.5 => Style::new().green(),
        ..1.0 => Style::new().yellow(),
        _ => Style::new().red(),
    };
    let bar = "█".repeat((surprise.min(1.5) * BAR).round() as usize);
    let cells = [
        label(model, scored.token.id),
        percent(scored.probability),
        format!("{:.3}", scored.loss),
        bar,
    ];
    let mut row = cells.map(|cell| colour.apply_to(cell).to_string()).to_vec();
    if scored.expected.id != scored.token.id {
        let expected = label(model, scored.expected.id);
        row.push(format!("{expected} ({})", percent(scored.expected_probability)));
    }
    row
}

fn label(model: &LanguageModel, id: u32) -> String {
    console::truncate_str(&model.tokenizer().label(id), 32, "…").into_owned()
}

/// Spelled from its logarithm, because a paragraph's probability is too small for an f64.
fn probability(ln: f64) -> String {
    let log10 = ln / std::f64::consts::LN_10;
    if log10 > -300.0 {
        return if log10 > -3.0 { format!("{:.5}", ln.exp()) } else { format!("{:.2e}", ln.exp()) };
    }
    format!("{:.2}e{}", 10_f64.powf(log10 - log10.floor()), log10.floor())
}
