//! The backward pass over rows: to the factors e and u, and from them to their weights. With ' for
//! a transpose, and `cells.rs` for the gradients of A and B:
//!
//! ```text
//! d / d e = A x d / d A
//! d / d E = d / d e, in the rows that have one;  d / d P = sum over rows of x' (d / d e)
//! d / d x = (d / d e) P' + (d / d u) Q', which each of the row's embeddings gets
//! ```
//!
//! u, U and Q follow from B in the same way.

use std::ops::Range;

use candle_core::{Device, Result, Tensor};
use fearless_simd::{Level, Simd, SimdBase, dispatch};

use super::cells::CellsByRow;
use super::prior::PriorRows;
use super::sparse::Kernel;
use super::vector::{LANES, TILE, Tile, Vector};
use crate::model::mixture::{Embedding, Mixture, WIDTH};
use crate::model::prior::Prior;
use crate::model::rows::RowMap;
use crate::model::weights::*;
use crate::support::parallel;
use crate::support::simd::simd;

/// What the gradients of A and B are made of.
pub struct RowGradients<'a> {
    /// c for each cell, in order of input row and in order of target row.
    pub by_input: &'a [f32],
    pub by_target: &'a [f32],
    /// The scale of each input row.
    pub scales: &'a [f64],
    /// C, and its gradient.
    pub class_sums: &'a [Tile],
    pub class_sum_gradients: &'a [Tile],
}

/// The input side or the target side of the model. The comments name the input side's symbols.
struct Side<'a> {
    mixture: &'a Mixture,
    /// A, and then B.
    factors: &'a [Tile],
    others: &'a [Tile],
    /// Its cells, and c for each.
    cells: &'a CellsByRow,
    cell_gradients: &'a [f32],
    /// Beside its cells' part, the gradient of a row of A is its scale times this vector.
    scales: &'a [f64],
    vector: &'a [Tile],
    prior: PriorRows<'a>,
    /// P', padded to whole tiles.
    transposed: Vec<Embedding>,
}

/// The gradients that one task has found on one side.
struct SideGradients {
    /// Those of e, in the task's rows that have an E.
    common: Vec<Tile>,
    /// Its parts of the sums for the unseen tokens' E, for their U, and for P.
    unseen: Vec<Tile>,
    other_unseen: Vec<Tile>,
    projection: Vec<Tile>,
    /// This side's part of the gradient of x, in each of the task's rows.
    x: Vec<Embedding>,
}

/// The gradients of E, U, P, Q and the embeddings.
pub fn backward(
    kernel: &Kernel,
    mixture: &Mixture,
    prior: &Prior,
    so_far: &RowGradients,
) -> Result<Tensors> {
    let Mixture { rows, classes, tiles, .. } = mixture;
    let cells = &kernel.cells;
    let even = &Tile::pack(&vec![1.0 / *classes as f32; *classes], *classes);
    let transposed = |name: &str| {
        let mut transposed = Embedding::pack(&to_vec(&kernel.weights[name].t()?)?, WIDTH);
        transposed.resize(tiles * TILE, Embedding::ZERO);
        Result::Ok(transposed)
    };
    let inputs = Side {
        mixture,
        factors: &mixture.input_factors,
        others: &mixture.target_factors,
        cells: &cells.by_input,
        cell_gradients: so_far.by_input,
        scales: so_far.scales,
        vector: so_far.class_sums,
        prior: PriorRows {
            unseen_shares: &prior.to_unseen,
            unseen_factors: mixture.target_row(rows.unseen_row()),
            even_shares: &prior.even_input_rows,
            even,
        },
        transposed: transposed(INPUT_PROJECTION)?,
    };
    let targets = Side {
        mixture,
        factors: &mixture.target_factors,
        others: &mixture.input_factors,
        cells: &cells.by_target,
        cell_gradients: so_far.by_target,
        scales: &mixture.row_masses,
        vector: so_far.class_sum_gradients,
        prior: PriorRows {
            unseen_shares: &prior.from_unseen,
            unseen_factors: mixture.input_row(rows.unseen_row()),
            even_shares: &prior.even_target_rows,
            even,
        },
        transposed: transposed(TARGET_PROJECTION)?,
    };

    let tasks_of = |side: &Side| {
        parallel::map(
            &cells.tasks,
            |rows| dispatch!(Level::new(), simd => side.backward(rows.clone(), simd)),
        )
    };
    // A thread stays on one side as long as it can, so that it needs only A or only B in its cache.
    let (of_inputs, of_targets) = parallel::join(|| tasks_of(&inputs), || tasks_of(&targets));

    let input_names = [INPUT_FACTORS, UNSEEN_INPUT_FACTORS, INPUT_PROJECTION];
    let target_names = [TARGET_FACTORS, UNSEEN_TARGET_FACTORS, TARGET_PROJECTION];
    let of_sides = || {
        let mut tensors = side_tensors(mixture, input_names, &of_inputs, &of_targets)?;
        tensors.extend(side_tensors(mixture, target_names, &of_targets, &of_inputs)?);
        Result::Ok(tensors)
    };
    let (of_embeddings, tensors) =
        parallel::join(|| embedding_gradients(rows, &of_inputs, &of_targets), of_sides);
    let mut tensors = tensors?;
    tensors.insert(EMBEDDINGS.into(), of_embeddings?);
    Ok(tensors)
}

impl Side<'_> {
    /// One task's gradients.
    #[inline(always)]
    fn backward<S: Simd>(&self, rows: Range<usize>, simd: S) -> SideGradients {
        let tiles = self.mixture.tiles;
        let first_unseen_row = self.mixture.rows.unseen_rows().start;
        let mut gradients =
            self.cells.backward(rows.clone(), self.cell_gradients, self.others, tiles);
        let mut unseen = vec![Tile::ZERO; tiles];
        let mut other_unseen = vec![Tile::ZERO; tiles];
        for (row, gradient) in rows.clone().zip(gradients.chunks_exact_mut(tiles)) {
            let factors = &self.factors[row * tiles..][..tiles];
            for tile in 0..tiles {
                gradient[tile].add_scaled(self.scales[row] as f32, &self.vector[tile]);
                gradient[tile] = gradient[tile].times(&factors[tile]);
            }
            self.prior.add_to_row(row, factors, gradient, &mut other_unseen, simd);
            if row >= first_unseen_row {
                add_tiles(&mut unseen, gradient);
            }
        }

        let x = x_gradients(&gradients, &self.transposed);
        let embeddings = &self.mixture.embeddings[rows.clone()];
        // The sums should fill half of the registers. How many there are changes no bit.
        let projection = match S::f32s::LEN {
            LANES => projection_gradient::<8>(&gradients, embeddings),
            _ => projection_gradient::<2>(&gradients, embeddings),
        };
        gradients.truncate(self.mixture.rows.with_factors().saturating_sub(rows.start) * tiles);
        gradients.shrink_to_fit();
        SideGradients { common: gradients, unseen, other_unseen, projection, x }
    }
}

/// Joins the gradients of one side's `tasks`, as tensors with these `names`.
fn side_tensors(
    mixture: &Mixture,
    [common_name, unseen_name, projection_name]: [&str; 3],
    tasks: &[SideGradients],
    other_side: &[SideGradients],
) -> Result<Tensors> {
    let Mixture { tiles, classes, .. } = *mixture;
    let mut unseen = vec![Tile::ZERO; tiles];
    let mut projection = vec![Tile::ZERO; WIDTH * tiles];
    for (task, other_side) in tasks.iter().zip(other_side) {
        add_tiles(&mut unseen, &task.unseen);
        add_tiles(&mut unseen, &other_side.other_unseen);
        add_tiles(&mut projection, &task.projection);
    }
    let as_tensor = |parts: &[&[Tile]]| {
        let length: usize = parts.iter().map(|part| part.len()).sum();
        let mut values = Vec::with_capacity(length * TILE);
        for (at, tile) in parts.iter().copied().flatten().enumerate() {
            values.extend_from_slice(&tile.0[..TILE.min(classes - at % tiles * TILE)]);
        }
        Tensor::from_vec(values, (length / tiles, classes), &Device::Cpu)
    };
    let common = Vec::from_iter(tasks.iter().map(|task| &*task.common));
    Ok(Tensors::from([
        (common_name.into(), as_tensor(&common)?),
        (unseen_name.into(), as_tensor(&[&unseen])?.squeeze(0)?),
        (projection_name.into(), as_tensor(&[&projection])?),
    ]))
}

/// Gives the gradient of each row's x, from both sides' tasks, to each of the row's embeddings.
fn embedding_gradients(
    rows: &RowMap,
    of_inputs: &[SideGradients],
    of_targets: &[SideGradients],
) -> Result<Tensor> {
    let parts = of_inputs.iter().zip(of_targets).flat_map(|(e, u)| e.x.iter().zip(&u.x));
    // An extra row collects the gradients of the index that means "no embedding".
    let mut table = vec![[0.0; WIDTH]; rows.embeddings() + 1];
    simd(
        #[inline(always)]
        || {
            for (picks, (through_e, through_u)) in rows.embeddings_of.iter().zip(parts) {
                let x_gradient = through_e.zip_with(through_u, |a, b| a + b);
                for &pick in picks {
                    let sum = &mut table[pick as usize];
                    *sum = x_gradient.zip_with(&Vector(*sum), |a, b| a + b).0;
                }
            }
        },
    );
    table.pop();
    Tensor::from_vec(table.into_flattened(), (rows.embeddings(), WIDTH), &Device::Cpu)
}

#[inline(always)]
fn add_tiles(sums: &mut [Tile], parts: &[Tile]) {
    for (sum, part) in sums.iter_mut().zip(parts) {
        sum.add_scaled(1.0, part);
    }
}

/// Each row of `gradients`, times the `transposed` projection.
#[inline(always)]
fn x_gradients(gradients: &[Tile], transposed: &[Embedding]) -> Vec<Embedding> {
    let (transposed, _) = transposed.as_chunks::<TILE>();
    let mut x_gradients = vec![Embedding::ZERO; gradients.len() / transposed.len()];
    for (row, x_gradient) in gradients.chunks_exact(transposed.len()).zip(&mut x_gradients) {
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
    x_gradients
}

/// The `[WIDTH, classes]` sum over rows of `x' gradient`, with `AT_ONCE` of its rows at a time.
#[inline(always)]
fn projection_gradient<const AT_ONCE: usize>(
    gradients: &[Tile],
    embeddings: &[Embedding],
) -> Vec<Tile> {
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
