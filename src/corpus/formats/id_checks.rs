//! Takes the padding out of token IDs, and catches IDs that are in range but wrong: read at the
//! wrong width, padded with an ordinary token, or made by another tokenizer.

use std::sync::Arc;

use crate::support::display::grouped;

/// Fewer IDs can look odd by chance.
const FEWEST_TO_JUDGE: u64 = 48;

/// What the token IDs in a file must be like.
#[derive(Clone)]
pub(crate) struct IdRules {
    /// Every ID is below this.
    pub limit: usize,
    /// The setting to check if one is not.
    pub limit_setting: &'static str,
    /// Whether a .bin file has four bytes to an ID, and not two.
    pub are_wide: bool,
    /// A file whose highest ID is below this was made for a smaller vocabulary.
    pub least_highest: usize,
    /// What its tokenizer says of padding. IDs without a tokenizer have none.
    pub padding: Option<Arc<Padding>>,
}

/// The IDs of a tokenizer that stand for no text.
pub(crate) struct Padding {
    /// The special tokens, sorted, but for the unknown one. A run of one of them is one token.
    pub specials: Vec<u32>,
    /// Those of them that are part of the boundary at a document's edge: markers and padding.
    pub markers: Vec<u32>,
    /// The largest share of the IDs that may be runs of 0, if that is an ordinary token.
    pub most_zeros: f64,
}

impl Padding {
    /// A quick test, which passes all `ids` that repeat 0 or a special token, and few others.
    #[inline(always)]
    fn may_repeat_in(&self, ids: &[u32]) -> bool {
        let lowest = self.specials.first().copied().unwrap_or(0);
        let highest = self.specials.last().copied().unwrap_or(0);
        let mut may_repeat = false;
        for (&id, &next) in ids.iter().zip(ids.get(1..).unwrap_or_default()) {
            may_repeat |= (id == next) & ((id == 0) | (lowest <= id) & (id <= highest));
        }
        may_repeat
    }
}

/// Statistics of one file's IDs so far.
#[derive(Default)]
pub(super) struct IdTally {
    count: u64,
    /// The highest ID at an even index, and the highest at an odd index.
    highest: [u32; 2],
    /// The ID before the next ones, if they continue a text.
    previous: Option<u32>,
    /// How many IDs were dropped as repeats of a special token.
    pub dropped: u64,
    /// How many of the others were a 0 after a 0.
    repeated_zeros: u64,
}

impl IdTally {
    /// Takes the next `ids` of a text, and drops each repeat of a special token from them.
    #[inline(always)]
    pub fn add(&mut self, ids: &mut Vec<u32>, rules: &IdRules) {
        let mut highest = [0; 2];
        for (at, &id) in ids.iter().enumerate() {
            highest[0] = highest[0].max(if at % 2 == 0 { id } else { 0 });
            highest[1] = highest[1].max(if at % 2 == 1 { id } else { 0 });
        }
        for (place, id) in (self.count..).zip(highest) {
            self.highest[place as usize % 2] = self.highest[place as usize % 2].max(id);
        }
        self.count += ids.len() as u64;

        let Some(padding) = &rules.padding else { return };
        if !padding.may_repeat_in(ids) && self.previous != ids.first().copied() {
            self.previous = ids.last().copied().or(self.previous);
            return;
        }
        ids.retain(|&id| {
            let is_repeat = self.previous.replace(id) == Some(id);
            let is_padding = is_repeat && padding.specials.binary_search(&id).is_ok();
            self.dropped += u64::from(is_padding);
            self.repeated_zeros += u64::from(is_repeat && !is_padding && id == 0);
            !is_padding
        });
    }

    /// Ends a document, and gives its `ids` without the markers at its edges.
    pub fn end_document<'i>(&mut self, ids: &'i [u32], rules: &IdRules) -> &'i [u32] {
        self.previous = None;
        let is_text =
            |id| rules.padding.as_ref().is_none_or(|padding| !padding.markers.contains(id));
        let start = ids.iter().position(is_text).unwrap_or(0);
        let end = ids.iter().rposition(is_text).map_or(0, |last| last + 1);
        &ids[start..end]
    }

    /// What is wrong with these IDs, and the remedy, if they would give a misleading loss.
    pub fn problem(&self, rules: &IdRules) -> Option<String> {
        let [even, odd] = self.highest;
        let highest = even.max(odd);
        let zeros = self.repeated_zeros as f64 / (self.count - self.dropped) as f64;
        if self.count < FEWEST_TO_JUDGE {
            None
        } else if even > 1 && odd <= even / 4096 {
            // Wide IDs read as narrow ones put their upper halves at the odd indexes. Those are 0
            // below 65,536, and at most 65,535 / 4096 = 15 in a vocabulary of a million.
            let problem = "every second ID is 0 or nearly, so these are wider numbers: set \
                           data.format = \"u32\" or, for NumPy's default integers, \"u64\"";
            Some(problem.into())
        } else if rules.padding.as_ref().is_some_and(|padding| zeros > padding.most_zeros) {
            let percent = 100.0 * zeros;
            Some(format!(
                "{percent:.0}% of its IDs are runs of 0, which looks like padding and would \
                 flatter the model: remove it, or save rows with their attention_mask"
            ))
        } else if (highest as usize) < rules.least_highest {
            Some(format!(
                "its highest ID is {highest}, of V = {}, so these are another tokenizer's: check \
                 tokenizer.source, or set tokenizer.kind = \"ids\" to read IDs without one",
                grouped(rules.limit as u64)
            ))
        } else {
            None
        }
    }
}
