//! A corpus's files, and each pass over them.

use std::cell::{Cell, OnceCell};
use std::collections::HashSet;

use super::files::without_copies;
use super::formats::Notes;
use super::split::{Dealer, Length};
use super::word_limit::OpenWord;
use super::*;
use crate::config::{DataConfig, SplitMethod, TokenizerKind};
use crate::error::Error;

/// The files of a run, and the way to read them.
pub(crate) struct Corpus<'a> {
    pub reader: Reader,
    /// Those to train on or to deal, and those of a ready-made validation and test split.
    files: [Vec<CorpusFile>; 3],
    left_out: Vec<String>,
    listener: Listener<'a>,
    length: OnceCell<Length>,
    /// Of the latest pass.
    notes: Cell<Notes>,
    copies: Cell<(u64, bool)>,
    tokens_are_words: bool,
    /// Whether a plain text is one document, as it is for a run with a boundary.
    pub plain_is_document: bool,
}

impl<'a> Corpus<'a> {
    /// Finds and fingerprints the text of `source`, and the held-out files that `data` names.
    pub fn open(source: Source, data: &DataConfig, listener: Listener<'a>) -> Result<Self> {
        let listing = Listing::for_training(source.paths(), data, listener)?;
        let mut corpus = Self::new(listing, source, Split::Train, data, listener)?;
        if corpus.files[0].is_empty() {
            return Err(Error::NoCorpus);
        }
        if data.rules >= 2 {
            corpus.reader.refuse_unused_settings(corpus.files.iter().flatten(), |_| true)?;
            corpus.refuse_unused_split_settings()?;
            corpus.refuse_text_beside_ids()?;
            corpus.plain_is_document = corpus.has_documents();
        }
        if !corpus.files[Split::Test as usize].is_empty() {
            corpus.reader.data.test = 0.0;
        }
        corpus.warn_of_leaks()?;

        let running = corpus.files[0].iter().find(|file| !corpus.reader.holds_documents(file));
        if let Some(file) = running.filter(|_| corpus.has_documents()) {
            let file = file.path.display();
            corpus.notify(&format!(
                "{file} is plain text among files of records, and is trained on too"
            ))?;
        }
        if data.split == SplitMethod::Grouped && running.is_some() && corpus.is_dealt() {
            let problem = "= \"grouped\" deals documents, but this corpus has running text: set \
                           data.document = \"line\", or choose another data.split";
            return Err(Error::setting("data.split", problem));
        }
        Ok(corpus)
    }

    /// Text that is test text from end to end, to be read as `data` says.
    pub fn held_out(source: Source, data: &DataConfig, listener: Listener<'a>) -> Result<Self> {
        let mut listing = Listing::default();
        listing.by_split[Split::Test as usize] = listing.files_at(source.paths(), data)?;
        Self::new(listing, source, Split::Test, data, listener)
    }

    /// What `source` has in memory goes to the files of `role`.
    fn new(
        listing: Listing,
        source: Source,
        role: Split,
        data: &DataConfig,
        listener: Listener<'a>,
    ) -> Result<Self> {
        let mut files: [Vec<CorpusFile>; 3] = Default::default();
        for (files, paths) in files.iter_mut().zip(&listing.by_split) {
            *files = without_copies(fingerprinted(paths, listener)?, listener)?;
        }
        files[role as usize].extend(source.in_memory());
        Ok(Self {
            reader: Reader::new(data),
            files,
            left_out: listing.left_out.iter().map(|path| path.display().to_string()).collect(),
            listener,
            length: OnceCell::new(),
            notes: Cell::default(),
            copies: Cell::default(),
            tokens_are_words: false,
            plain_is_document: false,
        })
    }

    /// Whether the first list of files is dealt to the splits, and is not all training text.
    fn is_dealt(&self) -> bool {
        self.files[Split::Validation as usize].is_empty()
    }

    fn refuse_unused_split_settings(&self) -> Result<()> {
        let (data, default) = (&self.reader.data, DataConfig::default());
        let (is_ready_made, has_test) =
            (!self.is_dealt(), !self.files[Split::Test as usize].is_empty());
        let unused = [
            ("data.split", is_ready_made && data.split != default.split),
            ("data.validation", is_ready_made && data.validation != default.validation),
            (
                "data.test",
                data.test != default.test && (has_test || is_ready_made && data.test > 0.0),
            ),
            ("data.seed", is_ready_made && data.seed != default.seed),
        ];
        if let Some((key, _)) = unused.into_iter().find(|&(_, is_unused)| is_unused) {
            let problem = "applies to no file, because the corpus has ready-made splits: leave it unset, \
                           or name only the files to deal";
            return Err(Error::setting(key, problem));
        }
        if data.split == SplitMethod::Contiguous && data.seed != default.seed {
            return Err(Error::setting(
                "data.seed",
                "has nothing to seed in a contiguous split: leave it unset",
            ));
        }
        Ok(())
    }

    /// nanoGPT keeps a text beside its IDs. Dealt together, one would be held out while the other is
    /// trained on.
    fn refuse_text_beside_ids(&self) -> Result<()> {
        let (ids, texts): (Vec<_>, Vec<_>) =
            self.files[0].iter().partition(|file| self.reader.is_running_ids(file));
        let (Some(ids), Some(text)) = (ids.first(), texts.first()) else { return Ok(()) };
        let problem = format!(
            "this is beside the token IDs in {}, which may be the same text, so held-out text \
             could be trained on: name only the files of IDs, or only the others",
            ids.path.display()
        );
        Err(Error::input(&text.path, problem))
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

    /// If tokens are words, refuses any stretch without white space that is past [`LONGEST_TOKEN`].
    pub fn limit_words(&mut self, tokens: TokenizerKind) {
        self.tokens_are_words = tokens == TokenizerKind::Word;
    }

    /// Its files, and what the latest pass met in them.
    pub fn provenance(&self) -> Provenance {
        let files =
            self.files.each_ref().map(|files| files.iter().map(CorpusFile::forgotten).collect());
        let (Notes { skipped_records, replaced_surrogates, .. }, (copies, has_uncounted_copies)) =
            (self.notes.get(), self.copies.get());
        Provenance {
            files,
            left_out: self.left_out.clone(),
            skipped_records,
            replaced_surrogates,
            copies,
            has_uncounted_copies,
        }
    }

    pub fn files(&self) -> impl Iterator<Item = &CorpusFile> + Clone {
        self.files.iter().flatten()
    }

    /// Whether the training text has documents, and so needs a boundary token.
    pub fn has_documents(&self) -> bool {
        self.files[0].iter().any(|file| self.reader.holds_documents(file))
    }

    /// Tells the listener that work goes on, and so lets it stop the work.
    pub fn pulse(&self, purpose: &'static str) -> Result<()> {
        (self.listener)(Reading::Working(purpose))
    }

    pub fn notify(&self, notice: &str) -> Result<()> {
        (self.listener)(Reading::Notice(notice))
    }

    /// Streams the text of `splits` to `emit`, in order.
    pub fn read(
        &self,
        purpose: &'static str,
        splits: &[Split],
        emit: &mut dyn FnMut(Piece) -> Result<()>,
    ) -> Result<()> {
        let data = &self.reader.data;
        let mut dealers = Split::ALL.map(Dealer::all_to);
        let mut roles = splits.to_vec();
        if self.is_dealt() {
            dealers[0] = match data.split {
                SplitMethod::Shuffled => Dealer::shuffled(data),
                SplitMethod::Grouped => Dealer::grouped(data),
                SplitMethod::Contiguous => Dealer::contiguous(data, self.length()?),
            };
            roles.retain(|&role| role != Split::Train);
            roles.insert(0, Split::Train);
        }
        let mut emit_wanted =
            |piece: Piece| if splits.contains(&piece.split) { emit(piece) } else { Ok(()) };
        self.read_files(purpose, &roles, &mut |role, part| {
            dealers[role as usize].deal(part, &mut emit_wanted)
        })?;
        self.copies.set(dealers[0].copies());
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
        emit: &mut dyn FnMut(Split, Part) -> Result<()>,
    ) -> Result<()> {
        let of_role =
            |&role: &Split| self.files[role as usize].iter().map(move |file| (role, file));
        let (roles, files): (Vec<_>, Vec<_>) = roles.iter().flat_map(of_role).unzip();
        let mut before = vec![0];
        files.iter().for_each(|file| before.push(before[before.len() - 1] + file.bytes));
        let progress = |index: usize, read: u64| {
            (self.listener)(Reading::Progress {
                purpose,
                done: before[index] + read,
                total: before[files.len()],
            })
        };
        let (mut word, mut last_line_end) = (OpenWord::default(), LastLineEnd::default());
        let mut take = |index: usize, part: Part| {
            if self.tokens_are_words {
                word.extend(part, &files[index].path)?;
            }
            let emit = &mut |part: Part| emit(roles[index], part);
            if self.plain_is_document { last_line_end.pass(part, emit) } else { emit(part) }
        };

        let mut notes = Notes::default();
        if files.iter().all(|file| self.reader.is_quick(file)) {
            for (index, file) in files.iter().enumerate() {
                notes += self
                    .reader
                    .read(file, &|read| progress(index, read), &mut |part| take(index, part))?;
            }
        } else {
            notes = read_in_order(&files, &self.reader, &mut |index, bundle| {
                bundle.parts().try_for_each(|part| take(index, part))?;
                progress(index, bundle.read_so_far)
            })?;
        }
        self.notes.set(notes);
        files.iter().try_for_each(|file| file.check_unchanged())
    }
}
