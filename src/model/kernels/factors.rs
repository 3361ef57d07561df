//! The backward pass from the factors e and u to their weights. With ' for a transpose:
//!
//! ```text
//! d / d E = d / d e, in the rows that have one;  d / d P = sum over rows of x' (d / d e)
//! d / d x = (d / d e) P' + (d / d u) Q', which each of the row's embeddings gets
//! ```
//!
//! U and Q follow from u in the same way.

use candle_core::{Device, Result, Tensor};
use rayon::prelude::*;

use super::vector::{TILE, Tile, Vector, simd};
use crate::model::mixture::{Embedding, Mixture, ROWS_IN_A_TASK, WIDTH};
use crate::model::weights::*;

/// The gradients of E, U, P, Q and the embeddings, from those of e and u.
pub fn backward(
    mixture: &Mixture,
    weights: &Tensors,
    e_gradients: &[Tile],
    u_gradients: &[Tile],
) -> Result<Tensors> {
    let Mixture { rows, tiles, classes, embeddings, .. } = mixture;
    let as_tensor = |matrix: &[Tile]| {
        let mut values = Vec::with_capacity(matrix.len() * TILE);
        for (at, tile) in matrix.iter().enumerate() {
            values.extend_from_slice(&tile.0[..TILE.min(classes - at % tiles * TILE)]);
        }
        Tensor::from_vec(values, (matrix.len() / tiles, *classes), &Device::Cpu)
    };
    let mut tensors = Tensors::new();
    let mut x_gradients = vec![Embedding::ZERO; rows.len()];
    for (gradients, own_name, unseen_name, projection_name) in [
        (e_gradients, INPUT_FACTORS, UNSEEN_INPUT_FACTORS, INPUT_PROJECTION),
        (u_gradients, TARGET_FACTORS, UNSEEN_TARGET_FACTORS, TARGET_PROJECTION),
    ] {
        let mut transposed = Embedding::pack(&to_vec(&weights[projection_name].t()?)?, WIDTH);
        transposed.resize(tiles * TILE, Embedding::ZERO);
        let tasks = (
            gradients.par_chunks(ROWS_IN_A_TASK * tiles),
            embeddings.par_chunks(ROWS_IN_A_TASK),
            x_gradients.par_chunks_mut(ROWS_IN_A_TASK),
        );
        let parts: Vec<_> = tasks
            .into_par_iter()
            .map(|(gradients, x, x_gradients)| {
                simd(
                    #[inline(always)]
                    || {
                        add_x_gradients(gradients, &transposed, x_gradients);
                        projection_gradient(gradients, x)
                    },
                )
            })
            .collect();
        let mut projection = vec![Tile::ZERO; WIDTH * tiles];
        for part in parts {
            projection.iter_mut().zip(&part).for_each(|(sum, part)| sum.add_scaled(1.0, part));
        }
        tensors.insert(projection_name.into(), as_tensor(&projection)?);
        tensors.insert(own_name.into(), as_tensor(&gradients[..rows.with_factors() * tiles])?);
        let of_bands = as_tensor(&gradients[rows.unseen_rows().start * tiles..])?;
        tensors.insert(unseen_name.into(), of_bands.sum(0)?);
    }

    // An extra row collects the gradients of the index that means "no embedding".
    let mut table = vec![[0.0; WIDTH]; rows.embeddings() + 1];
    simd(
        #[inline(always)]
        || {
            for (picks, x_gradient) in rows.embeddings_of.iter().zip(&x_gradients) {
                for &pick in picks {
                    let sum = &mut table[pick as usize];
                    *sum = x_gradient.zip_with(&Vector(*sum), |a, b| a + b).0;
                }
            }
        },
    );
    table.pop();
    tensors.insert(
        EMBEDDINGS.into(),
        Tensor::from_vec(table.into_flattened(), (rows.embeddings(), WIDTH), &Device::Cpu)?,
    );
    Ok(tensors)
}

/// Adds each row of `gradients`, times the `transposed` projection, to that row's `x_gradients`.
#[inline(always)]
fn add_x_gradients(gradients: &[Tile], transposed: &[Embedding], x_gradients: &mut [Embedding]) {
    let (transposed, _) = transposed.as_chunks::<TILE>();
    for (row, x_gradient) in gradients.chunks_exact(transposed.len()).zip(x_gradients) {
        // Four sums, so that no addition waits for the one before.
        let mut sums = [Embedding::ZERO; 4];
        for (tile, weights) in row.iter().zip(transposed) {
            for (gradients, weights) in
                tile.0.as_chunks::<4>().0.iter().zip(weights.as_chunks::<4>().0)
            {
                for at in 0..4 {
                    sums[at].add_scaled(gradients[at], &weights[at]);
                }
            }
        }
        for sum in &sums {
            x_gradient.add_scaled(1.0, sum);
        }
    }
}

/// The `[WIDTH, classes]` sum over rows of `x' gradient`.
#[inline(always)]
fn projection_gradient(gradients: &[Tile], embeddings: &[Embedding]) -> Vec<Tile> {
    // Two tiles fill half of the 16 registers of AVX2. With four, the sums spill to memory.
    const AT_ONCE: usize = 2;
    let tiles = gradients.len() / embeddings.len();
    let mut projection = vec![Tile::ZERO; WIDTH * tiles];
    for tile in 0..tiles {
        for first in (0..WIDTH).step_by(AT_ONCE) {
            let mut sums = [Tile::ZERO; AT_ONCE];
            for (row, x) in gradients.chunks_exact(tiles).zip(embeddings) {
                for (sum, &x) in sums.iter_mut().zip(&x.0[first..first + AT_ONCE]) {
                    sum.add_scaled(x, &row[tile]);
                }
            }
            for at in 0..AT_ONCE {
                projection[(first + at) * tiles + tile] = sums[at];
            }
        }
    }
    projection
}
