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

use fearless_simd::{Level, dispatch};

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

    /// Adds to the gradients of e and u.
    pub(super) fn add_to_factors(
        &self,
        mixture: &Mixture,
        e_gradients: &mut [Tile],
        u_gradients: &mut [Tile],
    ) {
        let Mixture { input_factors: a, target_factors: b, classes, .. } = mixture;
        let unseen_row = mixture.rows.unseen_row();
        let unseen_a = mixture.input_row(unseen_row);
        let unseen_b = mixture.target_row(unseen_row);
        let (of_unseen_u, of_unseen_e) = rayon::join(
            || {
                add_to_rows(
                    a,
                    unseen_b,
                    &self.to_unseen,
                    &self.even_input_rows,
                    *classes,
                    e_gradients,
                )
            },
            || {
                add_to_rows(
                    b,
                    unseen_a,
                    &self.from_unseen,
                    &self.even_target_rows,
                    *classes,
                    u_gradients,
                )
            },
        );
        for tile in 0..mixture.tiles {
            let at = unseen_row * mixture.tiles + tile;
            e_gradients[at].add_scaled(1.0, &of_unseen_e[tile]);
            u_gradients[at].add_scaled(1.0, &of_unseen_u[tile]);
        }
    }
}

/// Adds to the `gradients` of the logs of `factors`, which are A or B. Each row has one of `shares`
/// with the `unseen` row of the other side, and one of `even_shares`. Gives the gradient of the log
/// of `unseen`.
fn add_to_rows(
    factors: &[Tile],
    unseen: &[Tile],
    shares: &[f32],
    even_shares: &[f32],
    classes: usize,
    gradients: &mut [Tile],
) -> Vec<Tile> {
    let tiles = unseen.len();
    let even = Tile::pack(&vec![1.0 / classes as f32; classes], classes);
    let mut unseen_gradients = vec![Tile::ZERO; tiles];
    let rows = factors.chunks_exact(tiles).zip(gradients.chunks_exact_mut(tiles));
    dispatch!(Level::new(), simd => for (row, (factors, gradients)) in rows.enumerate() {
        let mut product = 0.0;
        for tile in 0..tiles {
            product += factors[tile].dot(&unseen[tile], simd);
        }
        let scale = -shares[row] / product;
        for tile in 0..tiles {
            let parts = factors[tile].times(&unseen[tile]);
            unseen_gradients[tile].add_scaled(scale, &parts);
            gradients[tile].add_scaled(scale, &parts);
            gradients[tile].add_scaled(-even_shares[row], &even[tile]);
        }
    });
    unseen_gradients
}
