//! `bigram report`, `export` and `split`: the commands whose result is a file.

use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use flate2::write::GzEncoder;

use super::arguments::{ExportArguments, ExportFormat, ReportArguments, SplitArguments};
use super::progress::Progress;
use super::terminal::{print, print_aside, print_warnings};
use crate::export::{Arpa, Dense, write_splits};
use crate::support::display::{perplexity, shown, size};
use crate::support::run_files::{FILES, REPORT};
use crate::support::write::{Overwrite, write_file};
use crate::{Checkpoint, Run, report};

/// As a file's name, this is standard output.
const STANDARD_OUTPUT: &str = "-";

pub fn report(ReportArguments { runs: paths, out, force }: ReportArguments) -> anyhow::Result<()> {
    let runs = paths.iter().map(Run::open).collect::<Result<Vec<_>, _>>()?;
    for run in &runs {
        print_warnings(run.language_model(Checkpoint::Best)?.warning());
    }
    let (page, own) = match runs.as_slice() {
        [run] => (report::report(run)?, run.path().join(REPORT)),
        several => (report::overlay(several)?, REPORT.into()),
    };
    // A report can always be made again, so a new one replaces it at the default path without
    // `--force`.
    let is_refresh = out.is_none()
        && std::fs::read(&own).is_ok_and(|page| page.starts_with(report::SIGNATURE.as_bytes()));
    write(&paths, &out.unwrap_or(own), force || is_refresh, |file| file.write_all(page.as_bytes()))
}

pub fn split(SplitArguments { run, out, force }: SplitArguments) -> anyhow::Result<()> {
    let paths = write_splits(&Run::open(run)?, &out, force, &Progress::new().listener())?;
    paths.iter().try_for_each(|path| announce(path))
}

pub fn export(
    ExportArguments { weights, format, out, force }: ExportArguments,
) -> anyhow::Result<()> {
    let model = weights.open()?;
    if let ExportFormat::Safetensors = format {
        let dense = Dense::new(&model)?;
        return write(&[weights.run], &out, force, |file| dense.write(file));
    }
    let arpa = Arpa::new(&model);
    write(&[weights.run], &out, force, |file| arpa.write(file))?;
    let fit = if arpa.is_exact() {
        "The file has the model's own probabilities."
    } else {
        "ARPA cannot hold this model exactly, so the file is the nearest back-off model."
    };
    let mut note = fit.to_owned();
    if model.setup().has(crate::Split::Validation) {
        let [own, file] = [model.validation_loss(), arpa.validation_loss()].map(perplexity);
        note += &format!("\nValidation perplexity: {own} for the model, {file} for the file");
    }
    if out == *STANDARD_OUTPUT {
        print_aside(&note)
    } else {
        print(&note)?
    }
    Ok(())
}

fn write(
    runs: &[PathBuf],
    path: &Path,
    force: bool,
    fill: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> anyhow::Result<()> {
    if path == STANDARD_OUTPUT {
        let mut output = BufWriter::new(io::stdout().lock());
        return Ok(fill(&mut output).and_then(|()| output.flush())?);
    }
    let mut own_files = runs
        .iter()
        .flat_map(|run| FILES.iter().filter_map(|file| run.join(file).canonicalize().ok()));
    let is_own = path.canonicalize().is_ok_and(|path| own_files.any(|file| file == path));
    anyhow::ensure!(!is_own, "{} is part of the run: choose another --out", path.display());
    let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
    let is_other_packing =
        ["zst", "zstd", "xz", "bz2", "zip"].iter().any(|&packing| extension == packing);
    anyhow::ensure!(
        !is_other_packing,
        "{} would not be what its name says: end it in .gz, or pipe from --out -",
        path.display()
    );
    write_file(path, if force { Overwrite::Always } else { Overwrite::Never }, |file| {
        if extension != "gz" {
            return fill(file);
        }
        let mut packed = BufWriter::new(GzEncoder::new(file, flate2::Compression::fast()));
        fill(&mut packed)?;
        packed.into_inner()?.finish().map(drop)
    })?;
    announce(path)
}

fn announce(path: &Path) -> anyhow::Result<()> {
    Ok(print(&format!("Wrote {} ({})", shown(path), size(path.metadata()?.len())))?)
}
