//! How far a figure could be from that of endless text of the same kind.
//!
//! A figure is a ratio, such as nats over pairs. Its variance is estimated from groups of the text,
//! as for a ratio in cluster sampling (Cochran, Sampling Techniques, chapter 9A).

/// With fewer groups, their spread is itself too unsure to print.
const FEWEST_GROUPS: usize = 8;

/// Each group's pull on a figure. They add up to zero.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Spread {
    pulls: Vec<f64>,
    /// The share of the text that is in the groups.
    share: f64,
}

impl Spread {
    /// Of the ratio of two sums over `groups`.
    pub(super) fn of_ratio(groups: &[(f64, f64)], share: f64) -> Self {
        let (above, below) =
            groups.iter().fold((0.0, 0.0), |sums, group| (sums.0 + group.0, sums.1 + group.1));
        let pull = |group: &(f64, f64)| (group.0 - above / below * group.1) / below;
        Self { pulls: groups.iter().map(pull).collect(), share }
    }

    /// Of this figure less another on the same groups. What is hard for both cancels.
    pub fn minus(&self, other: &Self) -> Self {
        let pulls = self.pulls.iter().zip(&other.pulls).map(|(own, theirs)| own - theirs);
        Self { pulls: pulls.collect(), share: self.share }
    }

    /// The 95% interval around `figure`, unless the text is too short for one.
    pub fn interval(&self, figure: f64) -> Option<[f64; 2]> {
        let groups = self.pulls.len() as f64;
        let squares: f64 = self.pulls.iter().map(|pull| pull * pull).sum();
        let reach =
            student_t(groups - 1.0) * (squares * groups / (groups - 1.0) * self.share).sqrt();
        (self.pulls.len() >= FEWEST_GROUPS && reach.is_finite())
            .then_some([figure - reach, figure + reach])
    }
}

/// The 97.5% point of Student's t, by its series in 1 / `freedom` about the normal's.
fn student_t(freedom: f64) -> f64 {
    [1.5909, 2.5558, 2.8225, 2.3723, 1.959964].iter().fold(0.0, |sum, term| sum / freedom + term)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::assert_near;

    #[test]
    fn equal_groups_give_the_t_interval_of_their_means() {
        // The numbers 1 to 8 have a standard deviation of sqrt(6), and t is 2.3646 at 7 degrees.
        let groups = Vec::from_iter((1..=8).map(|mean| (f64::from(mean) * 10.0, 10.0)));
        let [low, high] = Spread::of_ratio(&groups, 1.0).interval(4.5).unwrap();
        assert_near(high - 4.5, 2.3646 * (6.0_f64 / 8.0).sqrt(), 1e-4);
        assert_near(low + high, 9.0, 1e-12);
        assert_near(student_t(30.0), 2.0423, 1e-4);
        assert_eq!(Spread::of_ratio(&groups[1..], 1.0).interval(5.0), None);
    }
}
