//! Finds the likeliest tokens after an input, without computing all V probabilities.

use super::kernels::vector::Tile;
use super::mixture::Mixture;
use super::predictor::Predictor;

impl Predictor {
    /// The `count` likeliest tokens after `input` among those that are allowed, each with its ln p.
    pub fn likeliest(
        &self,
        input: u32,
        count: usize,
        is_allowed: impl Fn(u32) -> bool,
    ) -> Vec<(u32, f64)> {
        let keep_likeliest = |found: &mut Vec<(u32, f64)>| {
            let order = |a: &(u32, f64), b: &(u32, f64)| b.1.total_cmp(&a.1).then(a.0.cmp(&b.0));
            found.retain(|&(target, _)| is_allowed(target));
            if count < found.len() {
                found.select_nth_unstable_by(count, order);
                found.truncate(count);
            }
            found.sort_unstable_by(order);
        };
        // Past this count, the search below would try most of the row anyway.
        let Some(mixture) =
            self.mixture().filter(|_| count < self.training_pairs().vocab_size() / 16)
        else {
            let mut found = Vec::from_iter((0..).zip(self.row(input)));
            keep_likeliest(&mut found);
            return found;
        };
        let pair_weights = &*self.pair_weights();
        let seen = self.training_pairs().targets_of(input as usize);
        let mut found =
            Vec::from_iter(seen.iter().copied().zip(self.seen_probabilities(input).map(f64::ln)));
        // No unseen pair is likelier than the whole background times its target's peak.
        let background: f64 = self.class_probabilities(mixture, input).sum();
        for tried in self.peaks(mixture).chunks(count.max(64)) {
            keep_likeliest(&mut found);
            let bound = (background * f64::from(tried[0].1)).ln();
            if found.len() == count && found.last().is_none_or(|&(_, least)| least > bound) {
                break;
            }
            let unseen = tried.iter().filter(|(target, _)| seen.binary_search(target).is_err());
            found.extend(unseen.map(|&(target, _)| {
                (target, self.log_probability_of(pair_weights, [input, target], None))
            }));
        }
        keep_likeliest(&mut found);
        found
    }

    fn peaks(&self, mixture: &Mixture) -> &[(u32, f32)] {
        self.peaks.get_or_init(|| {
            let row_peak = |row| {
                let b = Tile::unpack(mixture.target_row(row), mixture.classes);
                b.zip(&mixture.class_sums).map(|(b, &sum)| b / sum as f32).fold(0.0, f32::max)
            };
            let row_peaks = Vec::from_iter((0..mixture.rows.len()).map(row_peak));
            let tokens = mixture.token_weights.iter().zip(&mixture.rows.row_of);
            let mut peaks = Vec::from_iter(
                (0..).zip(tokens.map(|(weight, &row)| weight * row_peaks[row as usize])),
            );
            peaks.sort_unstable_by(|a, b| b.1.total_cmp(&a.1));
            peaks
        })
    }
}
