//! Catches token IDs that are in range but wrong: read at the wrong width, heavily padded, or made
//! by another tokenizer.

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
    /// The IDs that count as padding where they repeat.
    pub padding: Arc<[u32]>,
}

/// Statistics of one file's IDs so far.
#[derive(Default)]
pub(super) struct IdTally {
    count: u64,
    /// The highest ID at an even index, and the highest at an odd index.
    highest: [u32; 2],
    /// How many padding IDs are in runs of two or more. A single one may only separate documents.
    padding: u64,
}

impl IdTally {
    pub fn add(&mut self, ids: &[u32], rules: &IdRules) {
        for (place, &id) in (self.count..).zip(ids) {
            let highest = &mut self.highest[place as usize % 2];
            *highest = id.max(*highest);
        }
        self.count += ids.len() as u64;
        let runs = ids
            .chunk_by(|a, b| a == b)
            .filter(|run| run.len() > 1 && rules.padding.contains(&run[0]));
        self.padding += runs.map(|run| run.len() as u64).sum::<u64>();
    }

    /// What is wrong with these IDs, and the remedy, if they would give a misleading loss.
    pub fn problem(&self, rules: &IdRules) -> Option<String> {
        let [even, odd] = self.highest;
        let highest = even.max(odd);
        if self.count < FEWEST_TO_JUDGE {
            None
        } else if even > 1 && odd <= even / 4096 {
            // Wide IDs read as narrow ones put their upper halves at the odd indexes. Those are 0
            // below 65,536, and at most 65,535 / 4096 = 15 in a vocabulary of a million.
            let problem = "every second ID is 0 or nearly, so these are wider numbers: set \
                           data.format = \"u32\" or, for NumPy's default integers, \"u64\"";
            Some(problem.into())
        } else if 4 * self.padding > self.count {
            let percent = 100 * self.padding / self.count;
            Some(format!(
                "{percent}% of its IDs are padding, which would flatter the model: remove it, or \
                 save rows with their attention_mask"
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
