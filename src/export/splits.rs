//! A run's three splits as JSONL, so that another model can be scored on the very same text.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use crate::config::STANDARD_INPUT;
use crate::corpus::{Content, Corpus, CorpusFile, Listener, Listing, Source, Span, Split};
use crate::dataset::Fingerprint;
use crate::error::{Error, Result};
use crate::run::Run;
use crate::support::write::{Overwrite, write_file};
use crate::tokenizer::Tokenizer;

/// Writes `train.jsonl`, `validation.jsonl` and `test.jsonl` in `folder`, with one record for each
/// document or segment of continuous text. The run's corpus must be where it was, and unchanged.
pub fn write_splits(
    run: &Run,
    folder: &Path,
    replace: bool,
    listener: Listener,
) -> Result<[PathBuf; 3]> {
    let paths = Split::ALL.map(|split| folder.join(format!("{split}.jsonl")));
    if let Some(path) = paths.iter().find(|path| !replace && path.symlink_metadata().is_ok()) {
        return Err(Error::FileExists(path.clone()));
    }
    let corpus = unchanged_corpus(run, listener)?;
    let own_files = run.setup().provenance.files.iter().flatten();
    let own_files = Vec::from_iter(own_files.filter_map(|file| file.path.canonicalize().ok()));
    if let Some(path) =
        paths.iter().find(|path| path.canonicalize().is_ok_and(|path| own_files.contains(&path)))
    {
        return Err(Error::input(
            path,
            "this file is part of the corpus: write the splits elsewhere",
        ));
    }

    std::fs::create_dir_all(folder).map_err(Error::io("create the folder", folder))?;
    for (split, path) in Split::ALL.into_iter().zip(&paths) {
        write_file(path, Overwrite::Always, |file| {
            let mut records =
                Records { file, tokenizer: run.tokenizer(), is_open: false, ids: Vec::new() };
            let mut add = |span, content: Content| {
                records.add(span, content).map_err(Error::io("write", path))
            };
            corpus.read("writing the splits", &[split], &mut add).map_err(io::Error::other)?;
            records.close()
        })?;
    }
    Ok(paths)
}

/// The run's corpus, after checking that its files are unchanged and still split the same way.
fn unchanged_corpus<'a>(run: &Run, listener: Listener<'a>) -> Result<Corpus<'a>> {
    let data = &run.config().data;
    let changed = |problem: &str| {
        Error::Changed(format!(
            "the splits of {} cannot be made again: {problem}",
            run.path().display()
        ))
    };
    if run.setup().provenance.is_from_runs {
        return Err(changed(
            "it was made from the counts of other runs, and counts keep no text. Write the splits \
             of each run that read the text, or train one run on all of the text",
        ));
    }
    if data.files.is_empty() || data.files.iter().any(|path| path == STANDARD_INPUT) {
        return Err(changed("its corpus was not in files"));
    }
    let corpus = Corpus::new(
        Listing::for_training(&Source::files(&data.files), data)?,
        run.setup().reader(),
        listener,
    )?;
    let mut fingerprints = Split::ALL.map(|_| Fingerprint::default());
    let mut training_records = 0;
    let provenance = corpus.read("checking the corpus", &Split::ALL, &mut |span, content| {
        fingerprints[span.split as usize].add(span, content);
        training_records += u64::from(span.split == Split::Train && span.is_record());
        Ok(())
    })?;
    for (now, then) in provenance.files.iter().zip(&run.setup().provenance.files) {
        let fingerprint =
            |files: &[CorpusFile], at: usize| files.get(at).map(|file| file.fingerprint.clone());
        if let Some(at) =
            (0..now.len().max(then.len())).find(|&at| fingerprint(now, at) != fingerprint(then, at))
        {
            let file = now.get(at).unwrap_or_else(|| &then[at]);
            return Err(changed(&format!(
                "the corpus has changed since it began, at {}",
                file.path.display()
            )));
        }
    }
    let is_as_stored = |split: Split| {
        run.dataset()[split]
            .text
            .fingerprint
            .as_ref()
            .is_none_or(|stored| *stored == fingerprints[split as usize].ordered())
    };
    // A plain file counts as a document but not as a record, so allow a difference of one for each
    // file.
    let unexplained = run.dataset()[Split::Train].text.documents.abs_diff(training_records);
    if !Split::ALL.into_iter().all(is_as_stored) || unexplained > provenance.files[0].len() as u64 {
        return Err(changed(
            "this release reads or splits its corpus by other rules. Train the run again",
        ));
    }
    Ok(corpus)
}

/// Writes JSONL records. A segment's text is streamed, because it may be most of the corpus.
struct Records<'a> {
    file: &'a mut dyn Write,
    tokenizer: &'a Tokenizer,
    is_open: bool,
    /// The token IDs of the open record, which are decoded together when it closes.
    ids: Vec<u32>,
}

impl Records<'_> {
    fn add(&mut self, span: Span, content: Content) -> io::Result<()> {
        if !span.continues {
            self.close()?;
            self.is_open = true;
            self.file.write_all(br#"{"text": ""#)?;
        }
        if let Content::Ids(ids) = content {
            self.ids.extend(ids);
        }
        write_escaped(self.file, content.text())
    }

    fn close(&mut self) -> io::Result<()> {
        if !self.ids.is_empty() {
            write_escaped(self.file, &self.tokenizer.decode(&self.ids).map_err(io::Error::other)?)?;
            writeln!(self.file, "\", \"input_ids\": {:?}}}", std::mem::take(&mut self.ids))?;
        } else if self.is_open {
            writeln!(self.file, "\"}}")?;
        }
        self.is_open = false;
        Ok(())
    }
}

/// Escapes all but ASCII, as Python's `json` does, so that the file reads the same whatever the
/// run's `data.encoding` is.
fn write_escaped(file: &mut dyn Write, text: &str) -> io::Result<()> {
    let quoted = serde_json::to_string(text)?;
    let mut rest = &quoted[1..quoted.len() - 1];
    while let Some((at, c)) = rest.char_indices().find(|(_, c)| !c.is_ascii()) {
        file.write_all(&rest.as_bytes()[..at])?;
        c.encode_utf16(&mut [0; 2]).iter().try_for_each(|unit| write!(file, "\\u{unit:04x}"))?;
        rest = &rest[at + c.len_utf8()..];
    }
    file.write_all(rest.as_bytes())
}
