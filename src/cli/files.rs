//! `bigram report`, `export` and `split`: the commands whose result is a file.

use std::path::Path;

use crate::Run;
use crate::display::size;
use crate::export::{Arpa, Dense, write_splits};
use crate::report;
use crate::run_files::{FILES, REPORT};
use crate::write::{Overwrite, write_file};

use super::arguments::{Export, Format, Report, Splits};
use super::progress::Progress;
use super::terminal::{perplexity, print, shown};

pub fn report(arguments: Report) -> anyhow::Result<()> {
    let runs = arguments.runs.iter().map(Run::open).collect::<Result<Vec<_>, _>>()?;
    let (page, own) = match runs.as_slice() {
        [run] => (report::report(run)?, run.path().join(REPORT)),
        several => (report::overlay(several)?, REPORT.into()),
    };
    // A report is only a view of its runs, so a fresh one may take its usual place.
    let is_refresh = arguments.out.is_none()
        && std::fs::read(&own).is_ok_and(|page| page.starts_with(report::SIGNATURE.as_bytes()));
    write(&runs, &arguments.out.unwrap_or(own), arguments.force || is_refresh, |file| {
        file.write_all(page.as_bytes())
    })
}

pub fn split(Splits { run, out, force }: Splits) -> anyhow::Result<()> {
    let progress = Progress::new();
    let paths = write_splits(&Run::open(run)?, &out, force, &progress.listener())?;
    drop(progress);
    paths.iter().try_for_each(|path| announce(path))
}

pub fn export(arguments: Export) -> anyhow::Result<()> {
    let Export { weights, format, out, force } = arguments;
    let run = Run::open(&weights.run)?;
    let model = run.language_model(weights.checkpoint)?;
    match format {
        Format::Arpa => {
            let arpa = Arpa::new(&model);
            write(&[run], &out, force, |file| arpa.write(file))?;
            let [own, file] = [model.validation_loss(), arpa.validation_loss()].map(perplexity);
            let fit = if arpa.is_exact() {
                "The file has the model's own probabilities."
            } else {
                "ARPA cannot hold classes or a rank, so the file is the nearest back-off model."
            };
            Ok(print(&format!(
                "{fit}\nValidation perplexity: {own} for the model, {file} for the file"
            ))?)
        }
        Format::Safetensors => {
            let dense = Dense::new(&model)?;
            write(&[run], &out, force, |file| dense.write(file))
        }
    }
}

fn write(
    runs: &[Run],
    path: &Path,
    force: bool,
    fill: impl FnOnce(&mut dyn std::io::Write) -> std::io::Result<()>,
) -> anyhow::Result<()> {
    anyhow::ensure!(
        !runs.iter().any(|run| is_part_of(run, path)),
        "{} is part of the run: choose another --out",
        path.display()
    );
    write_file(path, if force { Overwrite::Always } else { Overwrite::Never }, fill)?;
    announce(path)
}

fn announce(path: &Path) -> anyhow::Result<()> {
    Ok(print(&format!("Wrote {} ({})", shown(path), size(path.metadata()?.len())))?)
}

fn is_part_of(run: &Run, path: &Path) -> bool {
    let own_files = FILES.iter().filter_map(|file| run.path().join(file).canonicalize().ok());
    path.canonicalize().is_ok_and(|path| Vec::from_iter(own_files).contains(&path))
}
