//! `bigram score`.

use std::io::{self, BufWriter, IsTerminal, Write};
use std::path::Path;

use console::Style;
use serde::Serialize;

use super::arguments::{self, overridden};
use super::terminal::{Columns, perplexity, print_aside, print_json, print_warning, titles};
use crate::config::{DataConfig, Document, Encoding};
use crate::corpus::{self, CorpusFile, Part};
use crate::display::{percent, visible};
use crate::language_model::{Explanation, Score, TokenScore};
use crate::{Error, LanguageModel, Run, Settings};

/// The length of the bar of a token that costs ln V.
const BAR: f64 = 12.0;

pub fn score(arguments: arguments::Score) -> anyhow::Result<()> {
    let model = Run::open(&arguments.weights.run)?.language_model(arguments.weights.checkpoint)?;
    // A file is read as the run's corpus was. What is typed or piped is UTF-8, unless --set says
    // not.
    let mut settings = Settings::default();
    if arguments.lines.as_deref().is_none_or(|path| path == "-") {
        settings.data.encoding = Some(Encoding::UTF_8);
    }
    let data = model.reading_config(&overridden(settings, &arguments.reading.set)?)?;

    let explanation = match (&arguments.lines, &arguments.text) {
        (Some(path), _) => return score_lines(&model, path, &data, arguments.json),
        (_, Some(text)) => {
            if Path::new(text).is_file() {
                print_warning(&format!(
                    "this scores the name {text}, and not that file. For the file, put --lines \
                     before its name, or pipe it in"
                ));
            }
            let data = DataConfig { encoding: Encoding::UTF_8, ..data };
            model.explain_stream(text.as_bytes(), "the text".as_ref(), &data)?
        }
        _ => {
            if io::stdin().is_terminal() {
                print_aside("Type the text to score, then Ctrl-D on a line of its own.");
            }
            model.explain_stream(io::stdin().lock(), "standard input".as_ref(), &data)?
        }
    };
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

#[derive(Serialize)]
struct LineScore<'a> {
    line: u64,
    #[serde(flatten)]
    score: Score,
    text: &'a str,
}

fn score_lines(
    model: &LanguageModel,
    path: &Path,
    data: &DataConfig,
    json: bool,
) -> anyhow::Result<()> {
    let mut output = BufWriter::new(io::stdout().lock());
    if !json {
        writeln!(output, "line\tpairs\tloss\tperplexity\tunknown\ttext")?;
    }
    // A program at the other end of a pipe may wait for each answer before it sends the next line.
    let answers_at_once = !path.is_file();
    let (mut unknown, mut pairs) = (0, 0);
    let mut write = |row: LineScore| {
        let score = &row.score;
        (unknown, pairs) = (unknown + score.unknown, pairs + score.pairs);
        if json {
            serde_json::to_writer(&mut output, &row)?;
            writeln!(output)?;
        } else {
            let (loss, perplexity) = score
                .loss
                .map_or(("-".into(), "-".into()), |loss| (format!("{loss:.4}"), perplexity(loss)));
            let words: Vec<_> = row.text.split(' ').map(|word| visible(word.as_bytes())).collect();
            writeln!(
                output,
                "{}\t{}\t{loss}\t{perplexity}\t{}\t{}",
                row.line,
                score.pairs,
                score.unknown,
                words.join(" ")
            )?;
        }
        if answers_at_once { output.flush() } else { Ok(()) }
    };
    let mut score_line = |part: Part| {
        let Part::Document { text, line } = part else { return Ok(()) };
        write(LineScore { line, score: model.score_document(text)?, text })
            .map_err(Error::io("write to", "standard output".as_ref()))
    };
    let data = DataConfig { document: Document::Line, ..data.clone() };
    if path == "-" {
        corpus::read_stream(io::stdin().lock(), "standard input".as_ref(), &data, &mut score_line)?;
    } else {
        corpus::read_file(&CorpusFile::at(path.into())?, &data, &|_| Ok(()), &mut score_line)?;
    }
    output.flush()?;
    warn_of_unknown(model, unknown, pairs);
    Ok(())
}
