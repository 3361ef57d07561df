//! Pseudo-counts: the pairs that training expects in new text, beyond those that it has.
//!
//! They are of two kinds. Pairs with an unseen token are estimated in `unseen.rs`. *Even* pairs are
//! a small count of each distinct training pair, which goes through all the classes equally. They
//! keep training from ruling a class out, which would cost dearly on text from elsewhere.
//!
//! Neither kind has pair weights. Like a penalty, their loss has a gradient but is never reported.

use std::ops::Range;

use candle_core::{Result, Tensor};

use super::background::{Background, at_least};
use super::loss::mean_loss;
use super::rows::RowMap;
use super::unseen::UnseenPairs;
use crate::config::TrainConfig;
use crate::dataset::PairCounts;
use crate::support::parallel;

/// The pseudo-counts of a model with classes. Each is divided by the number of training pairs, as a
/// batch's shares are.
pub struct Prior {
    /// For each token that training saw, the sum of the pseudo-counts in which it is the input.
    pub inputs: Vec<f32>,
    /// For each input row, its pairs with an unseen target.
    pub to_unseen: Vec<f32>,
    /// For each target row, its pairs with an unseen input.
    pub from_unseen: Vec<f32>,
    /// Both of those, by the target's row. Here each band of unseen targets has its own part.
    pub target_rows: Vec<f32>,
    /// The even pairs: by input row, by target row, and by target.
    pub even_input_rows: Vec<f32>,
    pub even_target_rows: Vec<f32>,
    pub even_targets: Vec<f32>,
}

impl Prior {
    pub fn new(pairs: &PairCounts, rows: &RowMap, train: &TrainConfig) -> Self {
        let share = |count: f64| (count / pairs.total() as f64) as f32;
        let by_input = |count: &(dyn Fn(usize) -> f64 + Sync)| -> Vec<f32> {
            parallel::from_fn(pairs.vocab_size(), |input| share(count(input)))
        };
        let predecessors =
            Vec::from_iter(pairs.predecessors().into_iter().map(|count| count as f32));

        let unseen = UnseenPairs::new(pairs, rows, train);
        let unseen_targets = by_input(&|input| unseen.after(input));
        let to_unseen = rows.sums(&unseen_targets);
        let from_unseen = unseen.after_unseen(&rows.sums(&predecessors));
        let from_unseen = Vec::from_iter(from_unseen.into_iter().map(share));

        let all_unseen_targets = to_unseen.iter().sum::<f32>() + from_unseen[rows.unseen_row()];
        let mut target_rows = from_unseen.clone();
        for (row, probability) in rows.unseen_rows().zip(unseen.bands()) {
            target_rows[row] = all_unseen_targets * probability as f32;
        }

        let even_inputs = by_input(&|input| train.class_smoothing * pairs.row(input).len() as f64);
        let even_share = share(train.class_smoothing);
        let even_targets = Vec::from_iter(predecessors.into_iter().map(|count| count * even_share));
        Self {
            inputs: unseen_targets.iter().zip(&even_inputs).map(|(a, b)| a + b).collect(),
            to_unseen,
            from_unseen,
            target_rows,
            even_input_rows: rows.sums(&even_inputs),
            even_target_rows: rows.sums(&even_targets),
            even_targets,
        }
    }

    /// The part of the loss that is in the softmax denominators of these `inputs`.
    pub(super) fn loss_of_normalizers(
        &self,
        normalizers: &Tensor,
        inputs: Range<usize>,
    ) -> Result<Tensor> {
        let normalizers = normalizers.narrow(0, inputs.start, inputs.len())?;
        mean_loss(&normalizers.log()?, &self.inputs[inputs])?.neg()
    }

    /// The rest of the loss. A pair of rows has the background `A . B x the target row's mass`.
    pub(super) fn loss_of_background(&self, background: &Background) -> Result<Tensor> {
        let Background { input_factors: a, target_factors: b, row_masses, .. } = background;
        let unseen_row = a.dim(0)? - 1;
        let unseen_a = a.get(unseen_row)?;
        let unseen_b = b.get(unseen_row)?;
        let unseen_normalizer = (&unseen_a * background.class_sums()?)?.sum_all()?;

        let to_unseen = a.broadcast_mul(&unseen_b)?.sum(1)?;
        let from_unseen = b.broadcast_mul(&unseen_a)?.sum(1)?.broadcast_div(&unseen_normalizer)?;
        // If every token was seen, the unseen row has no mass, and no share.
        let masses = at_least(row_masses, f32::MIN_POSITIVE)?;
        let terms = [
            mean_loss(&to_unseen.log()?, &self.to_unseen)?,
            mean_loss(&from_unseen.log()?, &self.from_unseen)?,
            mean_loss(&masses.log()?, &self.target_rows)?,
            mean_loss(&a.log()?.mean(1)?, &self.even_input_rows)?,
            mean_loss(&b.log()?.mean(1)?, &self.even_target_rows)?,
            mean_loss(&background.token_weights.log()?, &self.even_targets)?,
        ];
        Tensor::stack(&terms, 0)?.sum_all()
    }
}
