//! The factors A and B of each row, from the embeddings and the projections, tuned for CPUs.

use fearless_simd::{Level, dispatch};

use super::kernels::vector::{Tile, Vector, exp};
use super::mixture::{Embedding, LOWEST_FACTOR, ROWS_IN_A_TASK};
use super::rows::RowMap;
use crate::support::parallel;
use crate::support::simd::simd;

/// x for each row: the sum of the embeddings that the row picks from `table`.
pub(super) fn summed_embeddings(rows: &RowMap, table: &[f32]) -> Vec<Embedding> {
    let (table, _) = table.as_chunks();
    let mut sums = vec![Embedding::ZERO; rows.len()];
    let tasks = sums.chunks_mut(ROWS_IN_A_TASK).zip(rows.embeddings_of.chunks(ROWS_IN_A_TASK));
    parallel::for_each(tasks, |(sums, picks)| {
        simd(
            #[inline(always)]
            || {
                for (sum, picks) in sums.iter_mut().zip(picks) {
                    for embedding in picks.iter().filter_map(|&pick| table.get(pick as usize)) {
                        sum.add_scaled(1.0, &Vector(*embedding));
                    }
                }
            },
        )
    });
    sums
}

/// Returns A or B, and the `highest` of each row. With f = `own + x projection` and `highest` the
/// largest value of f, a row is exp(f - highest). Only the first and last rows have own factors.
pub(super) fn scaled_factors(
    embeddings: &[Embedding],
    [first_rows, last_rows]: &[Vec<Tile>; 2],
    projection: &[Tile],
    classes: usize,
) -> (Vec<Tile>, Vec<f32>) {
    let masks = Tile::pack(&vec![1.0; classes], classes);
    let tiles = masks.len();
    let mut factors = vec![Tile::ZERO; embeddings.len() * tiles];
    let mut highest = vec![f32::MIN; embeddings.len()];
    let last_rows_start = factors.len() - last_rows.len();
    let tasks = factors.chunks_mut(ROWS_IN_A_TASK * tiles).zip(highest.chunks_mut(ROWS_IN_A_TASK));
    parallel::for_each(tasks.enumerate(), |(task, (factors, highest))| {
        dispatch!(Level::new(), simd => {
            // In three loops, so that the processor can work on several rows at once.
            for (row, factors) in (task * ROWS_IN_A_TASK..).zip(factors.chunks_exact_mut(tiles)) {
                for (tile, mask) in masks.iter().enumerate() {
                    let at = row * tiles + tile;
                    let mut sum = match at.checked_sub(last_rows_start) {
                        Some(at) => last_rows[at],
                        None => *first_rows.get(at).unwrap_or(&Tile::ZERO),
                    };
                    for (at, &x) in embeddings[row].0.iter().enumerate() {
                        sum.add_scaled(x, &projection[at * tiles + tile]);
                    }
                    // The padding must never be a row's highest value.
                    factors[tile] = sum.zip_with(mask, |factor, mask| {
                        if mask > 0.0 { factor } else { f32::MIN }
                    });
                }
            }
            for (factors, highest) in factors.chunks_exact(tiles).zip(&mut *highest) {
                for tile in factors {
                    *highest = highest.max(tile.highest(simd));
                }
            }
            for (factors, highest) in factors.chunks_exact_mut(tiles).zip(&*highest) {
                for (tile, mask) in factors.iter_mut().zip(&masks) {
                    *tile = tile.zip_with(mask, |factor, mask| {
                        let below_highest = (factor - highest).clamp(LOWEST_FACTOR, 0.0);
                        mask * exp(below_highest)
                    });
                }
            }
        })
    });
    (factors, highest)
}
