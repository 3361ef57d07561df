//! Opens one file, and hands it to its format.

use super::options::Reader;
use super::signatures::other_kind;
use super::sink::{Field, Sink};
use super::{csv, ids, json, text};
use crate::config::Format;
use crate::corpus::bytes::Bytes;
use crate::corpus::chunk::Chunk;
use crate::corpus::source::{CorpusFile, Storage};
use crate::error::{Error, Result};

impl Reader {
    /// Gives `send` a chunk before each wait for more of `file`. Returns the file, with what was
    /// found in it.
    pub fn read(
        &self,
        file: &CorpusFile,
        send: &mut dyn FnMut(Chunk) -> Result<()>,
    ) -> Result<CorpusFile> {
        let format = self.format_of(file);
        let is_in_memory =
            matches!(file.storage, Storage::Text(_) | Storage::Ids(_) | Storage::Documents(_));
        // Whether the format is only what the name suggests, so that the content is looked at too.
        let is_guessed = self.data.format == Format::Auto && !is_in_memory;
        let mut bytes = Bytes::open(file)?;
        if (is_guessed || format != Format::Text && !is_in_memory)
            && let Some(kind) = other_kind(bytes.start(&file.path)?, format)
        {
            return Err(Error::input(&file.path, format!("this is {kind}")));
        }

        let mut sink = Sink::new(&file.path, self, send);
        sink.is_guessed = is_guessed;
        sink.expected_bytes = if is_in_memory { file.bytes as usize } else { usize::MAX };
        sink.read_so_far = bytes.read_so_far.clone();
        if is_in_memory {
            sink.encoding = encoding_rs::UTF_8;
        }
        let parsed = match (format, &file.storage) {
            (_, Storage::Documents(texts)) => (1..).zip(&**texts).try_for_each(|(line, text)| {
                bytes.note(text.as_bytes());
                sink.record(&Field::of_text(text), line, String::new)
            }),
            (Format::Jsonl, _) => json::read(&mut bytes, &mut sink),
            (Format::Csv | Format::Tsv, _) => csv::read(&mut bytes, &mut sink),
            (Format::U16, _) => ids::read_bin(&mut bytes, 2, &mut sink),
            (Format::U32, _) => ids::read_bin(&mut bytes, 4, &mut sink),
            (Format::U64, _) => ids::read_bin(&mut bytes, 8, &mut sink),
            (Format::Npy, _) => ids::read_npy(&mut bytes, &mut sink),
            #[cfg(feature = "parquet")]
            (Format::Parquet, _) => super::parquet::read(&mut bytes, &mut sink),
            #[cfg(not(feature = "parquet"))]
            (Format::Parquet, _) => {
                Err(sink.error("reading Parquet needs the cargo feature `parquet`"))
            }
            (Format::Text | Format::Auto, _) => text::read(&mut bytes, &mut sink),
        };
        // What came before an error is still given.
        sink.flush().and(parsed)?;
        sink.check_ids()?;
        let mut file = file.clone();
        file.mended = sink.mended;
        file.fingerprint = bytes.fingerprint(&file.path)?;
        Ok(file)
    }
}
