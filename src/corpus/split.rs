//! Deals text to the training, validation and test splits.
//!
//! The deal depends on the text and the `[data]` settings alone: not on the tokenizer, on `train.seed`, or on
//! how the stream happened to be cut into pieces.

use rand::seq::SliceRandom;
use rand_chacha::ChaCha8Rng;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::copies::{Dealt, SHORTEST_COPY};
use super::{Part, Record, Split};
use crate::config::DataConfig;
use crate::error::Result;
use crate::random::{Stream, generator};

/// Documents or blocks in one shuffled round.
const ROUND: u64 = 10;
const SHORTEST_BLOCK: usize = 32;

/// A stretch of text with its split.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Piece<'a> {
    pub split: Split,
    pub text: &'a str,
    pub is_document: bool,
    /// Whether `text` is token IDs, as in [`Part::Ids`].
    pub is_ids: bool,
    /// Whether this goes on from the piece before: the same running text, in the same split.
    pub continues: bool,
}

type Emit<'a> = &'a mut dyn FnMut(Piece) -> Result<()>;

/// How long a corpus is.
#[derive(Clone, Copy, Default)]
pub(super) struct Length {
    characters: u64,
    documents: u64,
    has_running_text: bool,
}

impl Length {
    pub fn add(&mut self, part: Part) {
        if let Part::Document(Record { text, .. }) | Part::Running(text) | Part::Ids(text) = part {
            self.characters += text.chars().count() as u64;
            self.documents += u64::from(matches!(part, Part::Document(_)));
            self.has_running_text |=
                matches!(part, Part::Running(text) | Part::Ids(text) if !text.is_empty());
        }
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

/// Where validation and test begin, among `count` things in a row.
fn contiguous_starts(data: &DataConfig, count: u64) -> [u64; 2] {
    [data.validation + data.test, data.test]
        .map(|after| count - Share::new(after).rounded_up(count))
}

fn split_at(position: u64, starts: [u64; 2]) -> Split {
    Split::ALL[starts.iter().filter(|&&start| position >= start).count()]
}

enum Rule {
    AllTo(Split),
    Shuffled(Box<Rounds>),
    /// `position` counts characters or, where there is no running text, documents.
    Contiguous {
        starts: [u64; 2],
        position: u64,
        counts_characters: bool,
    },
    Grouped(ByHash),
}

/// Gives equal documents the same split, with nothing to remember.
#[derive(Clone, Copy)]
struct ByHash {
    starts: [u64; 2],
    seed: u64,
}

impl ByHash {
    fn new(data: &DataConfig) -> Self {
        Self { starts: contiguous_starts(data, u64::MAX), seed: data.seed }
    }

    fn hash(self, text: &str) -> u64 {
        xxh3_64_with_seed(text.as_bytes(), self.seed)
    }
}

pub(super) struct Dealer {
    rule: Rule,
    /// Running text whose block may not have ended yet.
    pending: String,
    is_ids: bool,
    /// The split of the running text that was dealt last, until its file ends.
    open: Option<Split>,
    /// For a split that keeps copies of long documents together.
    dealt: Option<(Dealt, ByHash)>,
    copies: u64,
}

impl Dealer {
    fn new(rule: Rule) -> Self {
        Self { rule, pending: String::new(), is_ids: false, open: None, dealt: None, copies: 0 }
    }

    pub fn all_to(split: Split) -> Self {
        Self::new(Rule::AllTo(split))
    }

    pub fn shuffled(data: &DataConfig) -> Self {
        let dealt = (data.rules >= 2).then(|| (Dealt::default(), ByHash::new(data)));
        Self { dealt, ..Self::new(Rule::Shuffled(Box::new(Rounds::new(data)))) }
    }

    pub fn grouped(data: &DataConfig) -> Self {
        Self::new(Rule::Grouped(ByHash::new(data)))
    }

    pub fn contiguous(data: &DataConfig, length: Length) -> Self {
        let counts_characters = length.has_running_text;
        let starts = contiguous_starts(
            data,
            if counts_characters { length.characters } else { length.documents },
        );
        Self::new(Rule::Contiguous { starts, position: 0, counts_characters })
    }

    pub fn deal(&mut self, part: Part, emit: Emit) -> Result<()> {
        match part {
            Part::Document(Record { text, is_ids, .. }) => {
                self.document(text).map_or(Ok(()), |split| {
                    emit(Piece { split, text, is_document: true, is_ids, continues: false })
                })
            }
            Part::Running(text) | Part::Ids(text) => {
                self.is_ids = matches!(part, Part::Ids(_));
                self.pending.push_str(text);
                self.deal_pending(false, emit)
            }
            Part::End => {
                self.deal_pending(true, emit)?;
                self.open = None;
                Ok(())
            }
        }
    }

    /// How many copies it has met, and whether there may be more, that it could not tell.
    pub fn copies(&self) -> (u64, bool) {
        (self.copies, self.dealt.as_ref().is_some_and(|(dealt, _)| !dealt.has_room()))
    }

    /// The split of a document, or `None` for a copy of one that is held out: that is scored once.
    fn document(&mut self, text: &str) -> Option<Split> {
        let Some((dealt, by_hash)) = self.dealt.as_mut().filter(|_| text.len() >= SHORTEST_COPY)
        else {
            return Some(self.rule.document(text));
        };
        let hash = by_hash.hash(text);
        if let Some(split) = dealt.find(hash) {
            self.copies += 1;
            return (split == Split::Train).then_some(split);
        }
        let split = if dealt.has_room() {
            self.rule.document(text)
        } else {
            split_at(hash, by_hash.starts)
        };
        dealt.remember(hash, split);
        Some(split)
    }

    fn deal_pending(&mut self, at_end: bool, emit: Emit) -> Result<()> {
        let mut rest = self.pending.as_str();
        while !rest.is_empty()
            && let Some((split, length)) = self.rule.running(rest, self.is_ids, at_end)
        {
            let continues = self.open.replace(split) == Some(split);
            emit(Piece {
                split,
                text: &rest[..length],
                is_document: false,
                is_ids: self.is_ids,
                continues,
            })?;
            rest = &rest[length..];
        }
        self.pending.drain(..self.pending.len() - rest.len());
        Ok(())
    }
}

impl Rule {
    fn document(&mut self, text: &str) -> Split {
        match self {
            Self::AllTo(split) => *split,
            Self::Shuffled(rounds) => rounds.next(text.len()),
            Self::Grouped(by_hash) => split_at(by_hash.hash(text), by_hash.starts),
            Self::Contiguous { starts, position, counts_characters } => {
                let split = split_at(*position, *starts);
                *position += if *counts_characters { text.chars().count() as u64 } else { 1 };
                split
            }
        }
    }

    /// The split and the length of the start of `text`, or `None` if that depends on what follows.
    fn running(&mut self, text: &str, is_ids: bool, at_end: bool) -> Option<(Split, usize)> {
        match self {
            Self::AllTo(split) => Some((*split, text.len())),
            Self::Grouped(_) => {
                unreachable!("a corpus with running text is refused a grouped split")
            }
            Self::Shuffled(rounds) => {
                let length = match rounds.block_length {
                    length if is_ids => {
                        (length <= text.len() || at_end).then(|| text.ceil_char_boundary(length))?
                    }
                    length => block_end(text, length, at_end)?,
                };
                Some((rounds.next(length), length))
            }
            Self::Contiguous { starts, position, .. } => {
                let (split, characters) =
                    (split_at(*position, *starts), text.chars().count() as u64);
                let room = starts
                    .get(split as usize)
                    .map_or(characters, |next| characters.min(next - *position));
                *position += room;
                Some((
                    split,
                    text.char_indices().nth(room as usize).map_or(text.len(), |(at, _)| at),
                ))
            }
        }
    }
}

/// Where a block ends: before the first white space that follows a word at or past `length`, or,
/// if there is none nearby, at `length`.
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

/// An endless sequence of splits, in which every ten in a row hold the shares as nearly as they
/// can.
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
        for (index, split) in [Split::Validation, Split::Test].into_iter().enumerate() {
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

/// The length of a block after `bytes` of text. It is a small part of that, so that the last round,
/// which is seldom complete, cannot skew the shares. It grows quickly at first, because the first
/// token of a block is in no pair.
fn block_length(bytes: u64) -> usize {
    (bytes / 40).min(512).max(bytes / 200).clamp(SHORTEST_BLOCK as u64, 8192) as usize
}
