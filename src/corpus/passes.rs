//! A corpus's files, and each pass over them.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use xxhash_rust::xxh3::Xxh3;

use super::ahead::read_in_order;
use super::bytes::Bytes;
use super::chunk::{Emit, Span};
use super::formats::Reader;
use super::listener::{Listener, Reading};
use super::listing::Listing;
use super::source::{CorpusFile, Provenance, Storage};
use super::split::{Length, Split, Splitter};
use crate::config::SplitMethod;
use crate::error::{Error, Result, Warning};
use crate::support::parallel;

/// The search for copies first hashes this much of each file's text. Only files that match there
/// are read to their ends.
const OPENING_BYTES: usize = 2048;

/// How many files' openings are hashed on all cores, between two calls to the listener.
const OPENED_AT_ONCE: usize = 64;

/// The files of a run, and the way to read and split them.
pub(crate) struct Corpus<'a> {
    listing: Listing,
    reader: Reader,
    pub listener: Listener<'a>,
    /// For a contiguous split, which must know where the text ends before it can cut it.
    length: Length,
}

impl<'a> Corpus<'a> {
    /// Drops the files that are copies, and refuses a corpus that cannot be split soundly.
    pub fn new(mut listing: Listing, reader: Reader, listener: Listener<'a>) -> Result<Self> {
        for files in &mut listing.files {
            files.iter_mut().try_for_each(|file| file.make_rereadable(listener))?;
        }
        let mut corpus = Self { listing, reader, listener, length: Length::default() };
        corpus.refuse_unsound_splits()?;
        corpus.listing.warnings().into_iter().try_for_each(|warning| corpus.warn(warning))?;
        for role in 0..3 {
            corpus.drop_copies(role)?;
        }
        if corpus.listing.has_unsplit_text() && corpus.reader.data.split == SplitMethod::Contiguous
        {
            let mut length = Length::default();
            corpus.read_files("measuring", &[Split::Train], &mut |span, content| {
                length.add(span, content);
                Ok(())
            })?;
            corpus.length = length;
        }
        Ok(corpus)
    }

    /// Whether the training text has documents, and so needs a boundary token.
    pub fn has_documents(&self) -> bool {
        self.reader.has_boundary
    }

    pub fn warn(&self, warning: Warning) -> Result<()> {
        (self.listener)(Reading::Notice(&warning))
    }

    fn refuse_unsound_splits(&self) -> Result<()> {
        let [files, ..] = &self.listing.files;
        if files.is_empty() {
            return Ok(());
        }
        let data = &self.reader.data;

        // nanoGPT keeps a text beside its IDs.
        let (ids, texts): (Vec<_>, Vec<_>) =
            files.iter().partition(|file| self.reader.holds_continuous_ids(file));
        if let (Some(ids), Some(text)) = (ids.first(), texts.first()) {
            let problem = format!(
                "this is beside the token IDs in {}, which may be the same text, so held-out text \
                 could be trained on: name only the files of IDs, or only the others",
                ids.path.display()
            );
            return Err(Error::input(&text.path, problem));
        }
        let Some(continuous) = files.iter().find(|file| !self.reader.holds_documents(file)) else {
            return Ok(());
        };
        if data.split == SplitMethod::Grouped {
            let problem = "= \"grouped\" splits documents, but this text is continuous: set \
                           data.document = \"line\", or choose another data.split";
            return Err(Error::setting("data.split", problem));
        }
        if self.has_documents() {
            self.warn(Warning::PlainAmongRecords(continuous.path.clone()))
        } else {
            Ok(())
        }
    }

    /// Drops each file with the same text as an earlier one, because it could land in two splits.
    fn drop_copies(&mut self, role: usize) -> Result<()> {
        let files = std::mem::take(&mut self.listing.files[role]);
        let mut original_of = HashMap::new();
        for suspects in self.alike(&files, Vec::from_iter(0..files.len()), OPENING_BYTES)? {
            for same in self.alike(&files, suspects, usize::MAX)? {
                original_of
                    .extend(same[1..].iter().map(|&copy| (copy, files[same[0]].path.clone())));
            }
        }
        for (index, file) in files.into_iter().enumerate() {
            let Some(original) = original_of.remove(&index) else {
                self.listing.files[role].push(file);
                continue;
            };
            self.warn(Warning::CopiedFile { copy: file.path.clone(), original })?;
            self.listing.left_out.push(file.path);
        }
        Ok(())
    }

    /// The groups of two or more `indexes` whose `files` start with the same `limit` bytes.
    fn alike(
        &self,
        files: &[CorpusFile],
        indexes: Vec<usize>,
        limit: usize,
    ) -> Result<Vec<Vec<usize>>> {
        let mut by_hash = BTreeMap::<_, Vec<_>>::new();
        let reader = &self.reader;
        let tell = || (self.listener)(Reading::Working("looking for copies"));
        for some in indexes.chunks(OPENED_AT_ONCE).filter(|_| indexes.len() > 1) {
            tell()?;
            // A whole file can take minutes, so the listener must be able to stop it.
            let hashes = match limit {
                OPENING_BYTES => {
                    parallel::map(some, |&at| hash_of_text(reader, &files[at], limit, &|| Ok(())))
                }
                _ => {
                    some.iter().map(|&at| hash_of_text(reader, &files[at], limit, &tell)).collect()
                }
            };
            for (&index, hash) in some.iter().zip(hashes) {
                // Empty files have no hash, and do not count as copies of each other.
                if let Some(hash) = hash? {
                    by_hash.entry(hash).or_default().push(index);
                }
            }
        }
        Ok(by_hash.into_values().filter(|group| group.len() > 1).collect())
    }

    /// A training file that has only been appended to since `earlier` was read. Samples of long
    /// lines cannot show that for token IDs, or for short lines.
    pub fn grown_since(&self, earlier: &Provenance) -> Result<Option<&Path>> {
        let files = self.listing.files[Split::Train as usize].iter();
        let by_path = HashMap::<_, _>::from_iter(files.map(|file| (&file.path, file)));
        for old in earlier.files.iter().flatten().filter(|old| !old.is_empty) {
            let Some(&file) = by_path.get(&old.path).filter(|file| file.bytes > old.bytes) else {
                continue;
            };
            (self.listener)(Reading::Working("looking for copies"))?;
            if Bytes::open(file)?.fingerprint_of_first(old.bytes, &file.path)? == old.fingerprint {
                return Ok(Some(&file.path));
            }
        }
        Ok(None)
    }

    /// Streams the text of `splits` to `emit`, in order. Returns what was read, skipped and mended.
    pub fn read(&self, purpose: &'static str, splits: &[Split], emit: Emit) -> Result<Provenance> {
        let mut data = self.reader.data.clone();
        if self.listing.is_ready_made(Split::Test) {
            data.test = 0.0;
        }
        let mut splitter = Splitter::new(&data, self.length);
        let is_read = |&role: &Split| {
            splits.contains(&role) || role == Split::Train && self.listing.has_unsplit_text()
        };
        let roles = Vec::from_iter(Split::ALL.into_iter().filter(is_read));
        let mut provenance = self.read_files(purpose, &roles, &mut |span, content| {
            if span.split != Split::Train || !self.listing.has_unsplit_text() {
                return emit(span, content);
            }
            splitter.split(span, content, &mut |span, content| {
                if splits.contains(&span.split) { emit(span, content) } else { Ok(()) }
            })
        })?;
        provenance.copies = splitter.copies;
        Ok(provenance)
    }

    /// Reads the files listed for each of `roles`. A span's split is set to its file's role.
    fn read_files(&self, purpose: &'static str, roles: &[Split], emit: Emit) -> Result<Provenance> {
        let of_role =
            |&role: &Split| self.listing.files[role as usize].iter().map(move |file| (role, file));
        let (roles, files): (Vec<_>, Vec<_>) = roles.iter().flat_map(of_role).unzip();
        let read =
            read_in_order(&files, &self.reader, purpose, self.listener, &mut |index, chunk| {
                chunk.spans().try_for_each(|(span, content)| {
                    emit(Span { split: roles[index], ..span }, content)
                })
            })?;
        let left_out =
            self.listing.left_out.iter().map(|path| path.display().to_string()).collect();
        let mut provenance = Provenance { left_out, ..Provenance::default() };
        for (role, mut file) in roles.into_iter().zip(read) {
            file.check_unchanged()?;
            file.storage = Storage::AtPath;
            provenance.skipped_records += file.mended.skipped_records;
            provenance.replaced_surrogates += file.mended.replaced_surrogates;
            provenance.files[role as usize].push(file);
        }
        Ok(provenance)
    }
}

/// A hash of the first `limit` bytes of the file's content, or `None` if it has no content.
/// `after_chunk` can stop the reading.
fn hash_of_text(
    reader: &Reader,
    file: &CorpusFile,
    limit: usize,
    after_chunk: &dyn Fn() -> Result<()>,
) -> Result<Option<u128>> {
    let mut hasher = Xxh3::new();
    let mut bytes = 0;
    let read = reader.read(file, &mut |chunk| {
        for (span, content) in chunk.spans() {
            let wanted = &content.bytes()[..content.len().min(limit - bytes)];
            hasher.update(if span.is_record() && bytes < limit { &[0xFF] } else { &[] });
            hasher.update(wanted);
            bytes += wanted.len();
        }
        after_chunk()?;
        if bytes < limit { Ok(()) } else { Err(Error::Interrupted) }
    });
    if bytes < limit {
        read?;
    }
    Ok((bytes > 0).then(|| hasher.digest128()))
}
