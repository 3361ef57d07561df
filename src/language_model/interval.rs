//! Confidence intervals: how far a figure could be from its value on endless text of the same kind.
//!
//! A figure is a ratio, such as nats over pairs. Its variance is estimated from groups of the text,
//! as for a ratio in cluster sampling (Cochran, Sampling Techniques, chapter 9A).

use crate::dataset::{CountedText, Group};

/// With fewer groups, the estimate of the standard deviation is itself too noisy to print.
const FEWEST_GROUPS: usize = 8;

/// How far each group lies from a figure, scaled so that their squares add up to its variance.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Residuals {
    by_group: Vec<f64>,
    /// The text's fingerprint, with its order. Groups follow from that.
    text: Option<String>,
}

impl Residuals {
    /// `sums` has the numerator and the denominator of each group of `text`.
    pub(super) fn of_ratio(
        text: &CountedText,
        sums: impl Iterator<Item = (f64, f64)> + Clone,
    ) -> Self {
        Self { by_group: residuals(&text.groups, sums), text: text.text.fingerprint.clone() }
    }

    /// The residuals of this figure minus `other`, if both are on the same groups. This is a paired
    /// comparison: text that is hard for both models cancels out.
    pub fn minus(&self, other: &Self) -> Option<Self> {
        let are_paired = self.text == other.text && self.by_group.len() == other.by_group.len();
        let differences =
            self.by_group.iter().zip(&other.by_group).map(|(own, theirs)| own - theirs);
        are_paired.then(|| Self { by_group: differences.collect(), text: self.text.clone() })
    }

    /// The 95% interval around `figure`, unless the text is too short for one.
    pub fn interval(&self, figure: f64) -> Option<[f64; 2]> {
        let groups = self.by_group.len() as f64;
        let squares: f64 = self.by_group.iter().map(|residual| residual * residual).sum();
        let standard_error = (squares * groups / (groups - 1.0)).sqrt();
        let margin = student_t(groups - 1.0) * standard_error;
        (self.by_group.len() >= FEWEST_GROUPS && (figure + margin).is_finite())
            .then_some([figure - margin, figure + margin])
    }
}

fn residuals(groups: &[Group], sums: impl Iterator<Item = (f64, f64)> + Clone) -> Vec<f64> {
    let mut all_above = 0.0;
    let mut all_below = 0.0;
    for (group, (above, below)) in groups.iter().zip(sums.clone()) {
        all_above += above * group.weight / group.share;
        all_below += below * group.weight / group.share;
    }
    let ratio = all_above / all_below;
    let residual = |(group, (above, below)): (&Group, (f64, f64))| {
        (above - ratio * below) * group.weight / group.share.sqrt() / all_below
    };
    groups.iter().zip(sums).map(residual).collect()
}

/// The 97.5% quantile of Student's t with `freedom` degrees of freedom: the normal's quantile,
/// corrected by a series in 1 / `freedom`.
fn student_t(freedom: f64) -> f64 {
    [1.5909, 2.5558, 2.8225, 2.3723, 1.959964].iter().fold(0.0, |sum, term| sum / freedom + term)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::assert_near;

    /// The interval for groups whose means are 1, 2, and so on, and which are this `share` of their
    /// text.
    fn interval(groups: u32, share: f64) -> Option<[f64; 2]> {
        let group =
            Group { pairs: Vec::new(), extras: Default::default(), bytes: 0, weight: 1.0, share };
        let sums = (1..=groups).map(|mean| (f64::from(mean) * 10.0, 10.0));
        let by_group = residuals(&vec![group; groups as usize], sums);
        Residuals { by_group, text: None }.interval(4.5)
    }

    #[test]
    fn equal_groups_give_the_t_interval_of_their_means() {
        // The numbers 1 to 8 have a standard deviation of sqrt(6), and t is 2.3646 at 7 degrees.
        let [low, high] = interval(8, 1.0).unwrap();
        assert_near(high - 4.5, 2.3646 * (6.0_f64 / 8.0).sqrt(), 1e-4);
        assert_near(low + high, 9.0, 1e-12);
        assert_near(student_t(30.0), 2.0423, 1e-4);
        assert_eq!(interval(7, 1.0), None);
    }

    #[test]
    fn four_times_the_text_halves_the_interval() {
        assert_near(
            interval(8, 0.25).unwrap()[1] - 4.5,
            (interval(8, 1.0).unwrap()[1] - 4.5) / 2.0,
            1e-12,
        );
    }
}
