//! Held-out text in a few dozen groups, whose spread says how sure a figure is.
//!
//! Neighbouring text is alike, so a group is one long stretch, and never a part of a document.
//! Groups double in length as text comes. Once they are long, every other one is dropped instead,
//! which bounds their memory. They depend on the text alone, and not on the tokenizer.

use crate::corpus::{Chunk, Piece};

/// There are from half this many groups to this many.
const MOST_GROUPS: usize = 40;
/// About three lines.
const SHORTEST_GROUP: u64 = 256;
/// Groups are doubled up to this length, so up to 2.6 MB of a split is kept whole.
const LONGEST_DOUBLED: u64 = 64 << 10;
/// Of a group with a longer document in it, this much is kept, and stands for the rest.
const MOST_KEPT: usize = 96 << 10;

/// The text of one group.
#[derive(Default)]
pub(super) struct GroupText {
    /// Numbered by its place among all the groups, kept or not.
    pub kept: Chunk,
    /// The length of all of it.
    pub bytes: u64,
}

/// Cuts one split into groups as it streams by.
pub(super) struct Grouper {
    groups: Vec<GroupText>,
    open: GroupText,
    /// A group ends at the first fit place past this length.
    length: u64,
    /// One in this many groups is kept.
    stride: u64,
}

impl Grouper {
    pub fn new() -> Self {
        Self { groups: Vec::new(), open: GroupText::default(), length: SHORTEST_GROUP, stride: 1 }
    }

    pub fn add(&mut self, mut piece: Piece) {
        if !piece.continues && self.open.bytes >= self.length {
            self.close();
        }
        while let Some(cut) = self.cut_in(piece) {
            self.extend(Piece { text: &piece.text[..cut], ..piece });
            self.close();
            piece = Piece { text: &piece.text[cut..], continues: false, ..piece };
        }
        self.extend(piece);
    }

    pub fn finish(mut self) -> Vec<GroupText> {
        self.groups.extend(Some(self.open).filter(|last| !last.kept.text.is_empty()));
        self.groups
    }

    /// Where running text fills the open group: before white space, unless there is none nearby.
    fn cut_in(&self, Piece { text, is_document, .. }: Piece) -> Option<usize> {
        let at =
            |length: u64| text.ceil_char_boundary(length.saturating_sub(self.open.bytes) as usize);
        let (start, end) = (at(self.length), at(self.length + SHORTEST_GROUP));
        let cut = text[start..end].find(char::is_whitespace).map_or(end, |space| start + space);
        (cut < text.len() && !is_document).then_some(cut)
    }

    fn extend(&mut self, piece: Piece) {
        let kept = &mut self.open.kept;
        let room = if kept.number.is_multiple_of(self.stride) {
            MOST_KEPT.saturating_sub(kept.text.len())
        } else {
            0
        };
        let text = &piece.text[..piece.text.ceil_char_boundary(room)];
        if !text.is_empty() {
            kept.push(Piece { text, ..piece });
        }
        self.open.bytes += piece.text.len() as u64;
    }

    fn close(&mut self) {
        let mut full = std::mem::take(&mut self.open);
        self.open.kept.number = full.kept.number + 1;
        if !full.kept.text.is_empty() {
            full.kept.text.shrink_to_fit();
            self.groups.push(full);
        }
        if self.groups.len() < MOST_GROUPS {
            return;
        }
        let mean_length =
            self.groups.iter().map(|group| group.bytes).sum::<u64>() / MOST_GROUPS as u64;
        // The margin is for groups that have run on to the end of a document.
        if self.stride > 1 || 3 * mean_length > 2 * LONGEST_DOUBLED {
            self.stride *= 2;
            return self.groups.retain(|group| group.kept.number.is_multiple_of(self.stride));
        }
        let halves = std::mem::take(&mut self.groups);
        for (number, pair) in (0..).zip(halves.chunks(2)) {
            let mut kept = Chunk { number, ..Chunk::default() };
            pair.iter().flat_map(|half| half.kept.pieces()).for_each(|piece| kept.push(piece));
            kept.text.shrink_to_fit();
            self.groups.push(GroupText { kept, bytes: pair.iter().map(|half| half.bytes).sum() });
        }
        (self.open.kept.number, self.length) = (self.groups.len() as u64, 2 * mean_length);
    }
}
