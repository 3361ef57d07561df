//! Remembers which split each long document went to, so that its copies follow it.

use super::chunk::Split;

/// A shorter document, such as `ROMEO:`, is repeated by nature, and is no leak.
pub(super) const SHORTEST_COPY: usize = 64;

/// The slots of each table: 1, 4, 16 and 64 MiB. One is added when the one before is full.
const TABLES: [usize; 4] = [1 << 18, 1 << 20, 1 << 22, 1 << 24];

/// The documents that have been dealt, by their hashes.
///
/// The first table has documents of every split. Once it is full, a document's hash must choose its
/// split, and only held-out documents are remembered, so as to be scored once.
#[derive(Default)]
pub(super) struct Dealt {
    /// Open addressing. A slot is 0, or 30 more bits of the hash and then the split's number plus 1.
    tables: Vec<Vec<u32>>,
    in_last_table: usize,
}

impl Dealt {
    /// Whether it has room for documents of every split.
    pub fn has_room(&self) -> bool {
        self.tables.len() <= 1 && self.in_last_table < capacity(TABLES[0])
    }

    /// The split of an earlier document with this hash.
    pub fn find(&self, hash: u64) -> Option<Split> {
        let slot =
            self.tables.iter().map(|table| table[probe(table, hash)]).find(|&slot| slot != 0)?;
        Some(Split::ALL[slot as usize % 4 - 1])
    }

    pub fn remember(&mut self, hash: u64, split: Split) {
        if split == Split::Train && !self.has_room() {
            return;
        }
        if self.tables.last().is_none_or(|table| self.in_last_table == capacity(table.len())) {
            let Some(&slots) = TABLES.get(self.tables.len()) else { return };
            self.tables.push(vec![0; slots]);
            self.in_last_table = 0;
        }
        let table = self.tables.last_mut().expect("one has room");
        let slot = probe(table, hash);
        table[slot] = mark(hash) | (split as u32 + 1);
        self.in_last_table += 1;
    }
}

/// Past three quarters, probes grow long.
fn capacity(slots: usize) -> usize {
    slots / 4 * 3
}

/// The hash's highest bits choose a split and its lowest a slot, so the mark is mostly from between.
fn mark(hash: u64) -> u32 {
    (hash >> 22) as u32 & !3
}

/// The slot that has `hash`, or else the empty one where it belongs.
fn probe(table: &[u32], hash: u64) -> usize {
    let mut slot = hash as usize & (table.len() - 1);
    while table[slot] != 0 && table[slot] & !3 != mark(hash) {
        slot = (slot + 1) & (table.len() - 1);
    }
    slot
}
