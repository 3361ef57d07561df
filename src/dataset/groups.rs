//! Cuts held-out text into a few dozen groups. The spread of their losses gives a confidence
//! interval.
//!
//! Neighbouring text is alike, so a group is one long segment, and never a part of a document. As
//! more text arrives, neighbouring groups are merged in pairs. Once they are long, every other one
//! is dropped instead, which bounds their memory. Groups depend on the text alone, and not on the
//! tokenizer.

use crate::corpus::{Chunk, Content, Span};

/// Reaching this many groups halves their number. 20 to 40 are enough to estimate a spread.
pub(super) const MOST_GROUPS: usize = 40;
/// About three lines.
pub(super) const SHORTEST_GROUP: u64 = 256;
/// Groups are doubled up to this length, so up to 2.6 MB of a split is kept whole.
const LONGEST_DOUBLED: u64 = 64 << 10;
/// Only this much of a group is kept, which bounds memory if a document is very long.
pub(super) const MOST_KEPT: usize = 96 << 10;

/// The text of one group.
#[derive(Default)]
pub(super) struct GroupText {
    /// The text that is kept. Its `position` is the group's index among all groups, kept or not.
    pub kept: Chunk,
    /// The group's full length, including any text past `MOST_KEPT`.
    pub bytes: u64,
}

/// Cuts one split into groups as it streams by.
pub(super) struct Grouper {
    groups: Vec<GroupText>,
    open: GroupText,
    /// A group ends at the first document end or white space past this length.
    length: u64,
    /// One in this many groups is kept.
    stride: u64,
    bytes: u64,
}

impl Grouper {
    pub fn new() -> Self {
        Self {
            groups: Vec::new(),
            open: GroupText::default(),
            length: SHORTEST_GROUP,
            stride: 1,
            bytes: 0,
        }
    }

    pub fn add(&mut self, mut span: Span, mut content: Content) {
        self.bytes += content.len() as u64;
        // Continuous text gets no boundaries here: a group may begin or end anywhere in it.
        span.starts_text = span.is_record();
        span.ends_text = span.is_record();
        if !span.continues && self.open.bytes >= self.length {
            self.close();
        }
        while let Some(cut) = self.cut_in(content).filter(|_| !span.is_record()) {
            let before;
            (before, content) = content.split_at(cut);
            self.extend(span, before);
            self.close();
            span.continues = false;
        }
        self.extend(span, content);
    }

    /// The groups, and the share of the text that they stand for.
    pub fn finish(mut self) -> (Vec<GroupText>, f64) {
        self.groups.extend(Some(self.open).filter(|last| last.kept.len() > 0));
        let share =
            self.groups.iter().map(|group| group.bytes).sum::<u64>() as f64 / self.bytes as f64;
        (self.groups, share)
    }

    /// Where to cut continuous text, if `content` fills the open group: before white space, unless
    /// there is none nearby.
    fn cut_in(&self, content: Content) -> Option<usize> {
        let up_to =
            |length: u64| content.split_at(length.saturating_sub(self.open.bytes) as usize).0;
        let start = up_to(self.length).len();
        let reach = up_to(self.length + SHORTEST_GROUP);
        let space = reach.split_at(start).1.text().find(char::is_whitespace);
        Some(space.map_or(reach.len(), |space| start + space)).filter(|&cut| cut < content.len())
    }

    fn extend(&mut self, span: Span, content: Content) {
        let kept = &mut self.open.kept;
        let (within_room, _) = content.split_at(MOST_KEPT.saturating_sub(kept.len()));
        if kept.position.is_multiple_of(self.stride) && !within_room.is_empty() {
            kept.push(span, within_room);
        }
        self.open.bytes += content.len() as u64;
    }

    fn close(&mut self) {
        let mut full = std::mem::take(&mut self.open);
        self.open.kept.position = full.kept.position + 1;
        if full.kept.len() > 0 {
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
            return self.groups.retain(|group| group.kept.position.is_multiple_of(self.stride));
        }
        let halves = std::mem::take(&mut self.groups);
        for (position, pair) in (0..).zip(halves.chunks(2)) {
            let mut kept = Chunk::default();
            kept.position = position;
            for (span, content) in pair.iter().flat_map(|half| half.kept.spans()) {
                kept.push(Span { continues: false, ..span }, content);
            }
            kept.text.shrink_to_fit();
            self.groups.push(GroupText { kept, bytes: pair.iter().map(|half| half.bytes).sum() });
        }
        self.open.kept.position = self.groups.len() as u64;
        self.length = 2 * mean_length;
    }
}
