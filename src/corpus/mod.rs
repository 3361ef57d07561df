//! Files to text: finding, decoding and splitting a corpus, as a stream.
//!
//! ```text
//! files -> bytes -> text -> documents or running text -> splits -> chunks for worker threads
//! files    bytes    decode      formats, lines, jsonl, parquet   split     chunks
//!                   normalize
//! ```
//!
//! Nothing holds the whole corpus. It is read once for each job: to fit a tokenizer, then to count.

mod bytes;
mod chunks;
mod copies;
mod decode;
mod files;
mod formats;
mod jsonl;
mod lines;
mod normalize;
#[cfg(feature = "parquet")]
mod parquet;
mod source;
mod split;
mod word_limit;

use std::cell::{Cell, OnceCell};
use std::collections::HashSet;

use serde::{Deserialize, Serialize};

pub(crate) use chunks::{CHUNK_BYTES, Chunk, Packer, Span};
pub use files::CorpusFile;
pub(crate) use files::{exists, list};
pub(crate) use formats::{LastLineEnd, Part, read_file, read_stream};
pub(crate) use normalize::normalized;
pub use source::{Provenance, Source};
pub(crate) use split::Piece;
use split::{Dealer, Length};

use crate::config::{DataConfig, SplitMethod, TokenizerKind};
use crate::error::{Error, Result};

/// The longest line or record that can be a document.
pub(crate) const LONGEST_RECORD: usize = 64 << 20;

/// The longest word, for the `word` tokenizer, and the longest run of combining marks, for any.
pub(crate) const LONGEST_TOKEN: usize = 1 << 20;

/// One of the three parts of a corpus.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[serde(rename_all = "lowercase")]
pub enum Split {
    /// The text that the tokenizer and the model learn from.
    Train,
    /// The text that selects the best checkpoint.
    Validation,
    /// The text that only the final evaluation looks at.
    Test,
}

impl Split {
    /// The splits, in the order of their `as usize` values.
    pub const ALL: [Self; 3] = [Self::Train, Self::Validation, Self::Test];
}

impl std::fmt::Display for Split {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.serialize(formatter)
    }
}

/// News from a pass over the files.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Reading<'a> {
    /// How far the pass has come, in bytes on disk.
    Progress {
        /// What the pass is for.
        purpose: &'static str,
        /// Bytes read so far.
        done: u64,
        /// Bytes in all.
        total: u64,
    },
    /// Work whose length is not known goes on. This comes several times a second.
    Working(&'static str),
    /// Something that the user should know, though the work goes on.
    Notice(&'a str),
}

/// Hears the news. An error from it ends the reading.
pub type Listener<'a> = &'a dyn Fn(Reading) -> Result<()>;

/// The files of a run, and the way to read them.
pub(crate) struct Corpus<'a> {
    data: DataConfig,
    /// The files of `data.files`, `data.validation_files` and `data.test_files`.
    files: [Vec<CorpusFile>; 3],
    /// Whether the files are one split each, with nothing to deal.
    is_ready_made: bool,
    listener: Listener<'a>,
    length: OnceCell<Length>,
    skipped_records: Cell<u64>,
    copies: Cell<(u64, bool)>,
    tokens_are_words: bool,
    /// Whether a plain text is one document, as it is for a run with a boundary.
    pub plain_is_document: bool,
}

impl<'a> Corpus<'a> {
    /// Finds and fingerprints the text of `source`, and the held-out files that `data` names.
    pub fn open(source: Source, data: &DataConfig, listener: Listener<'a>) -> Result<Self> {
        let is_ready_made = data.is_ready_made();
        let [validation, test] =
            [&data.validation_files, &data.test_files].map(|paths| Source::files(paths.clone()));
        let mut corpus = Self::new(data, [source, validation, test], is_ready_made, listener)?;
        if corpus.files[0].is_empty() {
            return Err(Error::NoCorpus);
        }
        corpus.plain_is_document = corpus.has_documents() && data.rules >= 2;
        corpus.warn_of_leaks()?;
        let (documents, running): (Vec<_>, Vec<_>) =
            corpus.files[0].iter().partition(|file| formats::holds_documents(file, data));
        if let (Some(file), Some(_)) = (running.first(), documents.first()) {
            corpus.notify(&format!(
                "{} is plain text among files of records, and is trained on too",
                file.path.display()
            ))?;
        }
        if data.split == SplitMethod::Grouped && !running.is_empty() && !is_ready_made {
            let problem = "= \"grouped\" deals documents, but this corpus has running \
                           text: set data.document = \"line\", or choose another data.split";
            return Err(Error::setting("data.split", problem));
        }
        Ok(corpus)
    }

    fn warn_of_leaks(&self) -> Result<()> {
        let overlaps = [
            (Split::Validation, Split::Train, "training"),
            (Split::Test, Split::Train, "training"),
            (Split::Test, Split::Validation, "validation"),
        ];
        for (split, earlier, name) in overlaps {
            let earlier: HashSet<_> =
                self.files[earlier as usize].iter().map(|file| &file.fingerprint).collect();
            let is_in_earlier = |file: &&CorpusFile| earlier.contains(&file.fingerprint);
            for file in self.files[split as usize].iter().filter(is_in_earlier) {
                self.notify(&format!(
                    "{} is also a {name} file, so the {split} loss will flatter the model",
                    file.path.display()
                ))?;
            }
        }
        Ok(())
    }

    /// Text that is test text from end to end, to be read as `data` says.
    pub fn held_out(source: Source, data: &DataConfig, listener: Listener<'a>) -> Result<Self> {
        Self::new(data, [Source::default(), Source::default(), source], true, listener)
    }

    fn new(
        data: &DataConfig,
        sources: [Source; 3],
        is_ready_made: bool,
        listener: Listener<'a>,
    ) -> Result<Self> {
        let mut files: [Vec<CorpusFile>; 3] = Default::default();
        for (files, source) in files.iter_mut().zip(sources) {
            *files = source.into_files(listener)?;
        }
        let (length, skipped_records) = Default::default();
        Ok(Self {
            data: data.clone(),
            files,
            is_ready_made,
            listener,
            length,
            skipped_records,
            copies: Cell::new((0, true)),
            tokens_are_words: false,
            plain_is_document: false,
        })
    }

    /// If tokens are words, refuses any stretch without white space that is past [`LONGEST_TOKEN`].
    pub fn limit_words(&mut self, tokens: TokenizerKind) {
        self.tokens_are_words = tokens == TokenizerKind::Word;
    }

    /// What the latest pass read.
    pub fn provenance(&self) -> Provenance {
        let files =
            self.files.each_ref().map(|files| files.iter().map(CorpusFile::forgotten).collect());
        let (copies, all_copies_counted) = self.copies.get();
        Provenance {
            files,
            skipped_records: self.skipped_records.get(),
            copies,
            all_copies_counted,
        }
    }

    /// Whether the training text has documents, and so needs a boundary token.
    pub fn has_documents(&self) -> bool {
        self.files[0].iter().any(|file| formats::holds_documents(file, &self.data))
    }

    /// Tells the listener that work goes on, and so lets it stop the work.
    pub fn pulse(&self, purpose: &'static str) -> Result<()> {
        (self.listener)(Reading::Working(purpose))
    }

    pub fn notify(&self, notice: &str) -> Result<()> {
        (self.listener)(Reading::Notice(notice))
    }

    /// Streams the text of `splits` to `emit`, in order.
    pub(crate) fn read(
        &self,
        purpose: &'static str,
        splits: &[Split],
        emit: &mut dyn FnMut(Piece) -> Result<()>,
    ) -> Result<()> {
        let mut emit_wanted =
            |piece: Piece| if splits.contains(&piece.split) { emit(piece) } else { Ok(()) };
        let mut dealers: Vec<(Split, Dealer)> = match self.data.split {
            _ if self.is_ready_made => {
                splits.iter().map(|&split| (split, Dealer::all_to(split))).collect()
            }
            SplitMethod::Shuffled => vec![(Split::Train, Dealer::shuffled(&self.data))],
            SplitMethod::Grouped => vec![(Split::Train, Dealer::grouped(&self.data))],
            SplitMethod::Contiguous => {
                vec![(Split::Train, Dealer::contiguous(&self.data, self.length()?))]
            }
        };
        let roles: Vec<Split> = dealers.iter().map(|(role, _)| *role).collect();
        self.read_files(purpose, &roles, &mut |index, part| {
            dealers[index].1.deal(part, &mut emit_wanted)
        })?;
        self.copies.set(dealers[0].1.copies());
        Ok(())
    }

    /// A contiguous split must know where the text ends before it can cut it.
    fn length(&self) -> Result<Length> {
        if let Some(length) = self.length.get() {
            return Ok(*length);
        }
        let mut length = Length::default();
        self.read_files("measuring", &[Split::Train], &mut |_, part| {
            length.add(part);
            Ok(())
        })?;
        Ok(*self.length.get_or_init(|| length))
    }

    /// Reads the files of each of `roles`. `emit` is told which of them a part belongs to.
    fn read_files(
        &self,
        purpose: &'static str,
        roles: &[Split],
        emit: &mut dyn FnMut(usize, Part) -> Result<()>,
    ) -> Result<()> {
        let files = || {
            roles.iter().enumerate().flat_map(|(index, &role)| {
                self.files[role as usize].iter().map(move |file| (index, file))
            })
        };
        let total = files().map(|(_, file)| file.bytes).sum();
        let (mut before, mut skipped) = (0, 0);
        for (index, file) in files() {
            let progress =
                |read| (self.listener)(Reading::Progress { purpose, done: before + read, total });
            let (mut word, mut last_line_end) =
                (word_limit::OpenWord::default(), LastLineEnd::default());
            skipped += read_file(file, &self.data, &progress, &mut |part| {
                if self.tokens_are_words {
                    word.extend(part, &file.path)?;
                }
                if self.plain_is_document {
                    return last_line_end.pass(part, &mut |part| emit(index, part));
                }
                emit(index, part)
            })?;
            file.check_unchanged()?;
            before += file.bytes;
        }
        self.skipped_records.set(skipped);
        Ok(())
    }
}

#[cfg(test)]
mod tests;
