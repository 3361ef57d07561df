//! The pseudo-counts' part of the sparse kernel's gradients. `model/prior.rs` has their loss.
//!
//! With n a pseudo-count and K the number of classes:
//!
//! ```text
//! a pair with an unseen token  d / d e[i, k] = d / d u[j, k] = -n A[i, k] B[j, k] / A[i] . B[j]
//!                              d / d mass[j] = -n / mass[j]
//! an even pair                 d / d e[i, k] = d / d u[j, k] = -n / K;  d / d b[j] = -n
//! ```
//!
//! Each also adds n ln Z to the loss. For a seen input, the pass over pairs has that term.

use fearless_simd::Simd;

use super::vector::{Tile, sum};
use crate::model::mixture::Mixture;
use crate::model::prior::Prior;

impl Prior {
    /// Adds to the gradient of the unseen inputs' A . C, which is the last of `background_sums`.
    pub(super) fn add_to_scales(&self, background_sums: &[f32], scales: &mut [f64]) {
        let unseen_row = scales.len() - 1;
        scales[unseen_row] += f64::from(sum(&self.from_unseen) / background_sums[unseen_row]);
    }

    /// Adds to the gradient of each row's mass.
    pub(super) fn add_to_masses(&self, mixture: &Mixture, gradients: &mut [f32]) {
        for (row, &share) in self.target_rows.iter().enumerate().filter(|(_, share)| **share > 0.0)
        {
            gradients[row] -= share / mixture.row_masses[row] as f32;
        }
    }
}

/// The pseudo-counts of the input rows, or those of the target rows.
pub(super) struct PriorRows<'a> {
    /// Each row's pairs with an unseen token on the other side, and that token's A or B.
    pub unseen_shares: &'a [f32],
    pub unseen_factors: &'a [Tile],
    /// Each row's even pairs, and 1 / K for each class.
    pub even_shares: &'a [f32],
    pub even: &'a [Tile],
}

impl PriorRows<'_> {
    /// Adds to the `gradient` of e or u in one `row`, whose A or B is `factors`, and to that of the
    /// unseen token on the other side.
    #[inline(always)]
    pub fn add_to_row<S: Simd>(
        &self,
        row: usize,
        factors: &[Tile],
        gradient: &mut [Tile],
        unseen_gradient: &mut [Tile],
        simd: S,
    ) {
        let mut product = 0.0;
        for (own, unseen) in factors.iter().zip(self.unseen_factors) {
            product += own.dot(unseen, simd);
        }
        let scale = -self.unseen_shares[row] / product;
        for tile in 0..factors.len() {
            let parts = factors[tile].times(&self.unseen_factors[tile]);
            unseen_gradient[tile].add_scaled(scale, &parts);
            gradient[tile].add_scaled(scale, &parts);
            gradient[tile].add_scaled(-self.even_shares[row], &self.even[tile]);
        }
    }
}
