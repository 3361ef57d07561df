//! Splits text into training, validation and test text.
//!
//! The result depends on the text and the `[data]` settings alone: not on the tokenizer, on
//! `train.seed`, or on how the stream happened to be cut into chunks.

use rand::seq::SliceRandom;
use rand_chacha::ChaCha8Rng;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::chunk::{Chunk, Content, Emit, Span};
use crate::config::{DataConfig, SplitMethod};
use crate::error::Result;
use crate::support::random::{Stream, generator};

/// Documents or blocks in one shuffled round. With ten, a share of 0.1 is one place in each round.
const ROUND: u64 = 10;
/// In bytes. Each cut between two splits loses a pair, so shorter blocks would lose too many.
const SHORTEST_BLOCK: usize = 32;
/// In bytes. Shorter documents, such as `ROMEO:`, repeat naturally and are never dropped as copies.
const SHORTEST_COPY: usize = 64;

/// One of the three parts of a corpus.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[serde(rename_all = "lowercase")]
pub enum Split {
    /// The text that the tokenizer and the model learn from.
    #[default]
    Train,
    /// The text that selects the best checkpoint.
    Validation,
    /// The text that only the final evaluation looks at.
    Test,
}

impl Split {
    /// The splits, in the order of their `as usize` values.
    pub const ALL: [Self; 3] = [Self::Train, Self::Validation, Self::Test];

    pub(crate) const HELD_OUT: [Self; 2] = [Self::Validation, Self::Test];
}

impl std::fmt::Display for Split {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.serialize(formatter)
    }
}

/// How long a corpus is.
#[derive(Clone, Copy, Default)]
pub(super) struct Length {
    characters: u64,
    documents: u64,
    has_continuous_text: bool,
}

impl Length {
    pub fn add(&mut self, span: Span, content: Content) {
        self.characters += characters(content);
        self.documents += u64::from(span.is_record());
        self.has_continuous_text |= !span.is_record();
    }
}

/// The number of characters, or of token IDs.
fn characters(content: Content) -> u64 {
    match content {
        Content::Text(text) => text.chars().count() as u64,
        Content::Ids(ids) => ids.len() as u64,
    }
}

/// A share in parts per billion, so that 0.1 of 10 is exactly 1.
#[derive(Clone, Copy)]
struct Share(u128);

impl Share {
    const WHOLE: u128 = 1_000_000_000;

    fn new(share: f64) -> Self {
        Self((share * Self::WHOLE as f64).round() as u128)
    }

    fn rounded_up(self, count: u64) -> u64 {
        (self.0 * u128::from(count)).div_ceil(Self::WHOLE) as u64
    }
}

/// The indexes at which the validation and test splits begin, in a sequence of `count` items.
fn contiguous_starts(data: &DataConfig, count: u64) -> [u64; 2] {
    [data.validation + data.test, data.test]
        .map(|after| count - Share::new(after).rounded_up(count))
}

fn split_at(position: u64, starts: [u64; 2]) -> Split {
    Split::ALL[starts.iter().filter(|&&start| position >= start).count()]
}

pub(super) struct Splitter {
    data: DataConfig,
    rounds: Rounds,
    /// The hashes of the long documents so far, by which a shuffled split finds copies.
    seen: foldhash::HashSet<u64>,
    pub copies: u64,
    /// The length of the whole corpus, for a contiguous split.
    length: Length,
    /// How far a contiguous split has come: in characters or, with no continuous text, documents.
    position: u64,
    /// Continuous text whose block may not have ended yet.
    pending: Chunk,
    /// The split of the latest block, or `None` between files.
    open: Option<Split>,
}

impl Splitter {
    pub fn new(data: &DataConfig, length: Length) -> Self {
        Self {
            data: data.clone(),
            rounds: Rounds::new(data),
            seen: Default::default(),
            copies: 0,
            length,
            position: 0,
            pending: Chunk::default(),
            open: None,
        }
    }

    pub fn split(&mut self, span: Span, content: Content, emit: Emit) -> Result<()> {
        if span.is_record() {
            return self
                .split_of_record(content)
                .map_or(Ok(()), |split| emit(Span { split, ..span }, content));
        }
        let mut pending = std::mem::take(&mut self.pending);
        pending.push(span, content);
        let (mut span, mut rest) = pending.spans().next().expect("it has just had one");
        while !rest.is_empty()
            && let Some((split, length)) = self.first_block(rest, span.ends_text)
        {
            let block;
            (block, rest) = rest.split_at(length);
            let continues = self.open.replace(split) == Some(split);
            emit(Span { split, continues, ends_text: false, ..span }, block)?;
            span.starts_text = false;
        }
        if !span.ends_text {
            self.pending.push(span, rest);
        } else if let Some(split) = self.open.take() {
            emit(Span { split, continues: true, ..span }, rest)?;
        }
        Ok(())
    }

    /// A document's split, or `None` if it is a copy of an earlier document and must be dropped.
    fn split_of_record(&mut self, content: Content) -> Option<Split> {
        let hash = |bytes| xxh3_64_with_seed(bytes, self.data.seed);
        let trimmed = if let Content::Text(text) = content {
            text.trim().as_bytes()
        } else {
            content.bytes()
        };
        match self.data.split {
            // Equal documents get the same split, with nothing to remember.
            SplitMethod::Grouped => {
                Some(split_at(hash(content.bytes()), contiguous_starts(&self.data, u64::MAX)))
            }
            SplitMethod::Contiguous => {
                let split = split_at(self.position, self.contiguous_starts());
                self.position +=
                    if self.length.has_continuous_text { characters(content) } else { 1 };
                Some(split)
            }
            // If no text is held out, a copy cannot leak, and so it counts.
            SplitMethod::Shuffled if self.data.validation + self.data.test == 0.0 => {
                Some(Split::Train)
            }
            SplitMethod::Shuffled
                if trimmed.len() < SHORTEST_COPY || self.seen.insert(hash(trimmed)) =>
            {
                Some(self.rounds.next(content.len()))
            }
            SplitMethod::Shuffled => {
                self.copies += 1;
                None
            }
        }
    }

    fn contiguous_starts(&self) -> [u64; 2] {
        let Length { characters, documents, has_continuous_text } = self.length;
        contiguous_starts(&self.data, if has_continuous_text { characters } else { documents })
    }

    /// The split and the length in bytes of the first block of `content`, or `None` if more text is
    /// needed to tell. The method is never `Grouped`, which `Corpus` refuses for continuous text.
    fn first_block(&mut self, content: Content, at_end: bool) -> Option<(Split, usize)> {
        if self.data.split == SplitMethod::Shuffled {
            let wanted = self.rounds.block_length;
            let length = match content {
                Content::Text(text) => block_end(text, wanted, at_end)?,
                Content::Ids(_) => {
                    (wanted <= content.len() || at_end).then(|| content.split_at(wanted).0.len())?
                }
            };
            return Some((self.rounds.next(length), length));
        }
        let starts = self.contiguous_starts();
        let split = split_at(self.position, starts);
        let room = starts.get(split as usize).map_or(u64::MAX, |next| next - self.position);
        let taken = room.min(characters(content));
        self.position += taken;
        let length = match content {
            Content::Text(text) => {
                text.char_indices().nth(taken as usize).map_or(text.len(), |(at, _)| at)
            }
            Content::Ids(_) => 4 * taken as usize,
        };
        Some((split, length))
    }
}

/// Where a block ends: at the first end of a word at or past `length`, or at `length` if no word
/// ends nearby. Returns `None` if more text is needed to tell.
fn block_end(text: &str, length: usize, at_end: bool) -> Option<usize> {
    let reach = length + length.max(256);
    if text.len() < reach + char::MAX.len_utf8() && !at_end {
        return None;
    }
    let start = text.ceil_char_boundary(length);
    let mut after_word = text[..start].ends_with(|c: char| !c.is_whitespace());
    for (at, c) in text[start..text.ceil_char_boundary(reach)].char_indices() {
        if after_word && c.is_whitespace() {
            return Some(start + at);
        }
        after_word = !c.is_whitespace();
    }
    // The last word of a file is not cut, unless it is too long to be a word.
    Some(if text.len() - start < SHORTEST_BLOCK { text.len() } else { start })
}

/// An endless sequence of splits, in shuffled rounds of [`ROUND`] places. After each round, the
/// totals match the validation and test shares as nearly as whole numbers can.
struct Rounds {
    shares: [Share; 2],
    /// Validation and test places given out so far.
    given: [u64; 2],
    rounds: u64,
    places: Vec<Split>,
    bytes: u64,
    /// The same for a whole round, so that equal numbers of blocks are equal amounts of text.
    block_length: usize,
    generator: ChaCha8Rng,
}

impl Rounds {
    fn new(data: &DataConfig) -> Self {
        let mut rounds = Self {
            shares: [data.validation, data.test].map(Share::new),
            given: [0; 2],
            rounds: 0,
            places: Vec::new(),
            bytes: 0,
            block_length: SHORTEST_BLOCK,
            generator: generator(data.seed, Stream::Split, 0),
        };
        rounds.shuffle();
        // The first round opens with one place for each split, so three documents are enough.
        for split in Split::ALL.into_iter().rev() {
            if let Some(at) = rounds.places.iter().position(|&place| place == split) {
                rounds.places[at..].rotate_left(1);
            }
        }
        rounds
    }

    fn next(&mut self, bytes: usize) -> Split {
        let split = self.places.pop().expect("an empty round is refilled at once");
        self.bytes += bytes as u64;
        if self.places.is_empty() {
            self.shuffle();
        }
        split
    }

    fn shuffle(&mut self) {
        self.rounds += 1;
        for (index, split) in Split::HELD_OUT.into_iter().enumerate() {
            let owed = self.shares[index].rounded_up(self.rounds * ROUND) - self.given[index];
            let places = owed.min(ROUND - self.places.len() as u64);
            self.given[index] += places;
            self.places.extend(std::iter::repeat_n(split, places as usize));
        }
        self.places.resize(ROUND as usize, Split::Train);
        self.places.shuffle(&mut self.generator);
        self.block_length = block_length(self.bytes);
    }
}

/// The length of a block once `bytes` of text have been split. It is a small fraction of `bytes`,
/// so that the last round, which is seldom complete, cannot skew the shares. It grows quickly at
/// first, because each cut between two splits loses a pair.
fn block_length(bytes: u64) -> usize {
    (bytes / 40).min(512).max(bytes / 200).clamp(SHORTEST_BLOCK as u64, 8192) as usize
}
