//! `bigram score`.

use std::io::{self, BufWriter, IsTerminal, Write};
use std::path::Path;

use bigram::config::DataConfig;
use bigram::display::{percent, visible};
use bigram::eval::unknown_warning;
use bigram::score::{LineScore, Scorer};
use bigram::{Error, Run, Settings};
use console::Style;

use super::arguments::{Score, overridden};
use super::terminal::{perplexity, print, print_aside, print_json, print_warning, table, titles};

pub fn score(arguments: Score) -> anyhow::Result<()> {
    let run = Run::open(&arguments.weights.run)?;
    // A file is read as the run's corpus was. What is typed or piped is UTF-8, unless --set says
    // not.
    let mut settings = Settings::default();
    if arguments.lines.as_deref().is_none_or(|path| path == "-") {
        settings.set("data.encoding", "utf-8");
    }
    let data = run.reading_config(&overridden(settings, &arguments.reading.set))?;
    let scorer = Scorer::new(&run, arguments.weights.checkpoint)?;

    let score = match (&arguments.lines, &arguments.text) {
        (Some(path), _) => return score_lines(&scorer, path, &data, arguments.json),
        (_, Some(text)) => scorer.score(
            text.as_bytes(),
            "the text".as_ref(),
            &DataConfig { encoding: encoding_rs::UTF_8, ..data },
        )?,
        _ => {
            if io::stdin().is_terminal() {
                print_aside("Type the text to score, then Ctrl-D on a line of its own.");
            }
            scorer.score(io::stdin().lock(), "standard input".as_ref(), &data)?
        }
    };
    warn_of_unknown(score.unknown, score.tokens.len() as u64);
    if arguments.json { print_json(&score) } else { Ok(print(&in_words(&score, &run))?) }
}

fn warn_of_unknown(unknown: u64, pairs: u64) {
    if let Some(warning) = unknown_warning(unknown as f64 / pairs as f64, "scored") {
        print_warning(&warning);
    }
}

fn in_words(score: &bigram::score::Score, run: &Run) -> String {
    const BAR: f64 = 12.0;
    let tokenizer = run.tokenizer();
    let uniform = (tokenizer.vocabulary().size as f64).ln();
    let label = |id| console::truncate_str(&tokenizer.label(id), 32, "…").into_owned();
    let mut rows = vec![titles(&["token", "p", "-ln p", "surprise", "expected instead"])];
    rows.extend(score.given.iter().map(|given| vec![label(given.id), "given".to_owned()]));
    for scored in &score.tokens {
        // Surprise is measured against knowing nothing.
        let surprise = scored.loss / uniform;
        let colour = match surprise {
            ..0.5 => Style::new().green(),
            ..1.0 => Style::new().yellow(),
            _ => Style::new().red(),
        };
        let bar = "█".repeat((surprise.min(1.5) * BAR).round() as usize);
        let cells = [
            label(scored.token.id),
            percent(scored.probability),
            format!("{:.3}", scored.loss),
            bar,
        ];
        let mut row = cells.map(|cell| colour.apply_to(cell).to_string()).to_vec();
        if scored.expected.id != scored.token.id {
            row.push(format!(
                "{} ({})",
                label(scored.expected.id),
                percent(scored.expected_probability)
            ));
        }
        rows.push(row);
    }

    let condition =
        if score.given.is_some() { "given its first token" } else { "from its start to its end" };
    format!(
        "{}\n\nmean loss    {:.4}\nperplexity   {}\nprobability  {} for the whole sequence, \
         {condition}",
        table("<>><<", &rows),
        score.loss,
        perplexity(score.loss),
        probability(score.log_probability),
    )
}

/// Spelled from its logarithm, because a paragraph's probability is too small for an f64.
fn probability(ln: f64) -> String {
    let log10 = ln / std::f64::consts::LN_10;
    if log10 > -300.0 {
        return if log10 > -3.0 { format!("{:.5}", ln.exp()) } else { format!("{:.2e}", ln.exp()) };
    }
    format!("{:.2}e{}", 10_f64.powf(log10 - log10.floor()), log10.floor())
}

fn score_lines(scorer: &Scorer, path: &Path, data: &DataConfig, json: bool) -> anyhow::Result<()> {
    let mut output = BufWriter::new(io::stdout().lock());
    if !json {
        writeln!(output, "line\tpairs\tloss\tperplexity\tunknown\ttext")?;
    }
    // A program at the other end of a pipe may wait for each answer before it sends the next line.
    let answers_at_once = !path.is_file();
    let (mut unknown, mut pairs) = (0, 0);
    let mut write = |score: LineScore| {
        (unknown, pairs) = (unknown + score.unknown, pairs + score.pairs);
        if json {
            serde_json::to_writer(&mut output, &score)?;
            writeln!(output)?;
        } else {
            let (loss, perplexity) = score
                .loss
                .map_or(("-".into(), "-".into()), |loss| (format!("{loss:.4}"), perplexity(loss)));
            let words: Vec<_> =
                score.text.split(' ').map(|word| visible(word.as_bytes())).collect();
            writeln!(
                output,
                "{}\t{}\t{loss}\t{perplexity}\t{}\t{}",
                score.line,
                score.pairs,
                score.unknown,
                words.join(" ")
            )?;
        }
        if answers_at_once { output.flush() } else { Ok(()) }
    };
    scorer.score_lines(path, data, |score| {
        write(score).map_err(|cause| Error::Io {
            action: "write to",
            path: "standard output".into(),
            cause,
        })
    })?;
    output.flush()?;
    warn_of_unknown(unknown, pairs);
    Ok(())
}
