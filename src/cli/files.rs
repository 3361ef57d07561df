//! `bigram report` and `bigram export`: the commands whose result is a file.

use std::path::Path;

use bigram::Run;
use bigram::display::size;
use bigram::export::{Arpa, Dense};
use bigram::report::SIGNATURE;
use bigram::write::{Overwrite, write_file};

use super::arguments::{Export, Format, Report};
use super::terminal::{print, shown};

pub fn report(arguments: Report) -> anyhow::Result<()> {
    let run = Run::open(&arguments.run)?;
    let own = run.report_path();
    // The run's own report is only a view of it, so a fresh one may take its place.
    let is_refresh = arguments.out.is_none()
        && std::fs::read(&own).is_ok_and(|page| page.starts_with(SIGNATURE.as_bytes()));
    let page = bigram::report::report(&run)?;
    write(&run, &arguments.out.unwrap_or(own), arguments.force || is_refresh, |file| {
        file.write_all(page.as_bytes())
    })
}

pub fn export(arguments: Export) -> anyhow::Result<()> {
    let Export { weights, format, out, force } = arguments;
    let run = Run::open(&weights.run)?;
    match format {
        Format::Arpa => {
            let arpa = Arpa::new(&run, weights.checkpoint)?;
            write(&run, &out, force, |file| arpa.write(file))
        }
        Format::Safetensors => {
            let dense = Dense::new(&run, weights.checkpoint)?;
            write(&run, &out, force, |file| dense.write(file))
        }
    }
}

fn write(
    run: &Run,
    path: &Path,
    force: bool,
    fill: impl FnOnce(&mut dyn std::io::Write) -> std::io::Result<()>,
) -> anyhow::Result<()> {
    anyhow::ensure!(!run.owns(path), "{} is part of the run: choose another --out", path.display());
    write_file(path, if force { Overwrite::Always } else { Overwrite::Never }, fill)?;
    Ok(print(&format!("Wrote {} ({})", shown(path), size(path.metadata()?.len())))?)
}
