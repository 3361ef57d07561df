//! Turns the groups of several texts into groups like those of one text that holds them all.
//!
//! A short text has short groups, and neighbouring ones are alike. Taken as they are, they would
//! give a sum too narrow an interval. So neighbours are merged, and once they are long they are
//! sampled, as `groups.rs` does to a text that streams by.

use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::counted::{Group, add_extras};
use super::groups::{MOST_GROUPS, MOST_KEPT, SHORTEST_GROUP};

/// One text has 20 to 40 groups. Fewer and longer groups give a wider interval, so this is at the
/// safe end of that range.
const MERGED_GROUPS: usize = 24;

/// Merges and samples `groups`, which are in the order of their text. `seed` chooses the sample.
pub(super) fn regroup(groups: &mut Vec<Group>, seed: u64) {
    while let Some((at, length)) = shortest_neighbours(groups)
        && (groups.len() > MERGED_GROUPS || length < 2 * SHORTEST_GROUP)
    {
        let next = groups.remove(at + 1);
        groups[at].absorb(next);
    }
    // The last group is not sampled, because the next text may make it longer.
    let last = groups.pop();
    while groups.len() >= MOST_GROUPS {
        halve_densest(groups, seed);
    }
    groups.extend(last);
}

/// The index and the joint length of the shortest two neighbours that can be merged.
fn shortest_neighbours(groups: &[Group]) -> Option<(usize, u64)> {
    // A group that was sampled or cut short has text left out beside it, so it has no neighbour.
    let is_whole = |group: &Group| group.share == 1.0 && group.weight == 1.0;
    let joint_length =
        |pair: &[Group; 2]| pair.iter().all(is_whole).then(|| pair[0].length() + pair[1].length());
    let lengths = groups.array_windows().map(joint_length).enumerate();
    lengths
        .filter_map(|(at, length)| Some((at, length?)))
        .min_by_key(|&(_, length)| length)
        .filter(|&(_, length)| length <= MOST_KEPT as u64)
}

/// Drops every other one of the most densely sampled groups, so that all texts end up sampled at
/// about the same rate.
fn halve_densest(groups: &mut Vec<Group>, seed: u64) {
    let highest_share = groups.iter().map(|group| group.share).fold(0.0, f64::max);
    // A coin decides where to start, so that each group has an even chance, even if it is alone.
    let mut is_kept = xxh3_64_with_seed(&highest_share.to_le_bytes(), seed).is_multiple_of(2);
    groups.retain_mut(|group| {
        if group.share <= highest_share / 2.0 {
            return true;
        }
        group.share /= 2.0;
        is_kept = !is_kept;
        is_kept
    });
}

impl Group {
    /// In bytes. Token IDs without text take four each, as they do in a `Chunk`.
    fn length(&self) -> u64 {
        if self.bytes > 0 { self.bytes } else { 4 * self.summed(|_, _| 1.0) as u64 }
    }

    /// Adds the `next` group's counts to its own.
    fn absorb(&mut self, next: Self) {
        self.pairs.extend(next.pairs);
        self.pairs.sort();
        self.pairs.dedup_by(|later, earlier| {
            let is_same_pair = later[..2] == earlier[..2];
            earlier[2] += if is_same_pair { later[2] } else { 0 };
            is_same_pair
        });
        add_extras(&mut self.extras, next.extras);
        self.bytes += next.bytes;
    }
}
