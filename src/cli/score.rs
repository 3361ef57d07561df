//! `bigram score`.

use std::io::{self, BufWriter, Write};
use std::path::Path;

use console::Style;

use super::arguments::ScoreArguments;
use super::score_lines::score_lines;
use super::terminal::{ask_for_text, print_json, print_warnings, table_lines};
use crate::config::{Format, STANDARD_INPUT};
use crate::language_model::{Explanation, Token, TokenScore};
use crate::support::display::{fixed, percent, perplexity};
use crate::{LanguageModel, Settings, Source, Warning};

/// The length of the bar of a token that costs ln V.
const BAR: f64 = 12.0;

pub fn score(arguments: ScoreArguments) -> anyhow::Result<()> {
    let model = arguments.weights.open()?;
    let mut reading = arguments.reading.applied_to(Settings::default())?;
    if !arguments.lines.is_empty() {
        return score_lines(&model, &arguments.lines, &reading, arguments.json);
    }

    let source = match arguments.text {
        Some(text) if text != STANDARD_INPUT => {
            print_warnings(Path::new(&text).is_file().then(|| Warning::NameAsText(text.clone())));
            Source::text(text)
        }
        _ => {
            ask_for_text();
            Source::files([STANDARD_INPUT])
        }
    };
    // On standard input as in an argument, any text is taken as it is.
    reading.data.format.get_or_insert(Format::Text);
    let (listing, reader) = model.open(&source, &reading)?;
    let explanation = model.explain_file(&listing.files.concat()[0], &reader)?;
    print_warnings(model.unknown_warning(explanation.score.unknown, explanation.score.token_count));
    if arguments.json { print_json(&explanation) } else { Ok(print_tokens(&explanation, &model)?) }
}

fn print_tokens(explanation: &Explanation, model: &LanguageModel) -> io::Result<()> {
    let score = &explanation.score;
    let given = explanation.given();
    let first_row = given.iter().map(|given| vec![label(model, given), "given".to_owned()]);
    let rows = first_row.chain(explanation.tokens().map(|token| row(model, &token)));
    let mut output = BufWriter::new(io::stdout().lock());
    for line in table_lines(&["<token", ">p", ">-ln p", "<surprise", "<expected instead"], rows) {
        writeln!(output, "{line}")?;
    }

    writeln!(output)?;
    if let Some(loss) = score.loss {
        let condition =
            if given.is_some() { "given its first token" } else { "from its start to its end" };
        let probability = probability(score.log_probability);
        writeln!(output, "mean loss      {loss:.4}\nperplexity     {}", perplexity(loss))?;
        writeln!(output, "probability    {probability} for the whole sequence, {condition}")?;
    }
    let mark = if score.complete { "" } else { "  (not complete, so it flatters)" };
    writeln!(output, "bits per byte  {}{mark}", fixed(score.bits_per_byte))?;
    output.flush()
}

fn row(model: &LanguageModel, scored: &TokenScore) -> Vec<String> {
    // Surprise is the loss relative to ln V, the loss of a model that knows nothing.
    let surprise = scored.loss / model.setup().uniform_loss();
    let colour = match surprise {
        ..0.5 => Style::new().green(),
        ..1.0 => Style::new().yellow(),
        _ => Style::new().red(),
    };
    let bar = "█".repeat((surprise.min(1.5) * BAR).round() as usize);
    let cells = [
        label(model, &scored.token),
        percent(scored.probability),
        format!("{:.3}", scored.loss),
        bar,
    ];
    let mut row = cells.map(|cell| colour.apply_to(cell).to_string()).to_vec();
    if scored.expected.id != scored.token.id {
        let expected = label(model, &scored.expected);
        row.push(format!("{expected} ({})", percent(scored.expected_probability)));
    }
    row
}

pub fn label(model: &LanguageModel, token: &Token) -> String {
    console::truncate_str(&token.label(model), 32, "…").into_owned()
}

/// Formats a probability from its logarithm, because a paragraph's is too small for an f64.
fn probability(ln: f64) -> String {
    let log10 = ln / std::f64::consts::LN_10;
    if log10 > -300.0 {
        return if log10 > -3.0 { format!("{:.5}", ln.exp()) } else { format!("{:.2e}", ln.exp()) };
    }
    format!("{:.2}e{}", 10_f64.powf(log10 - log10.floor()), log10.floor())
}
