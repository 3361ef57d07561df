//! The forward and backward passes over cells.
//!
//! All the pairs of a cell have the same `q = A . B`, so that product is computed once for each
//! cell. With c the gradient of q, `scale` as in `pairs.rs`, and `mass` a row's sum of w:
//!
//! ```text
//! d / d A[i] = scale[i] C + sum over its cells of c[i, j] B[j]
//! d / d B[j] = mass[j] x sum over all i of scale[i] A[i] + sum over its cells of c[i, j] A[i]
//! ```

use std::ops::Range;

use fearless_simd::{Level, Simd, dispatch};

use super::vector::{Tile, take};
use crate::dataset::PairCounts;
use crate::model::mixture::Mixture;
use crate::model::rows::RowMap;
use crate::support::parallel;

/// Enough cells to pay for a task. A row's own arithmetic costs as much as `CELLS_IN_A_ROW`.
const CELLS_IN_A_TASK: usize = 1 << 15;
const CELLS_IN_A_ROW: usize = 32;

/// The cells, which are numbered in the order of `by_input`.
pub struct Cells {
    /// The cell of each training pair.
    pub of_pair: Vec<u32>,
    pub by_input: CellsByRow,
    pub by_target: CellsByRow,
    /// The number of each cell of `by_target`.
    pub in_target_order: Vec<u32>,
    /// The range of rows of each task.
    pub tasks: Vec<Range<usize>>,
}

/// The cells, listed by their input row or by their target row.
pub struct CellsByRow {
    /// The cells of row i are those from `starts[i]` to `starts[i + 1]`.
    starts: Vec<usize>,
    /// The row that each cell has on the other side.
    other_rows: Vec<u32>,
}

impl Cells {
    pub fn new(pairs: &PairCounts, rows: &RowMap) -> Self {
        let (of_pair, by_input) = CellsByRow::by_input(pairs, rows);
        let (in_target_order, by_target) = by_input.transposed();
        let mut tasks = Vec::new();
        let mut start = 0;
        for end in 1..=rows.len() {
            let cells = by_input.of(start..end).len() + by_target.of(start..end).len();
            if cells + CELLS_IN_A_ROW * (end - start) >= CELLS_IN_A_TASK || end == rows.len() {
                tasks.push(start..end);
                start = end;
            }
        }
        Self { of_pair, by_input, by_target, in_target_order, tasks }
    }

    pub fn len(&self) -> usize {
        self.in_target_order.len()
    }

    /// Writes each cell's q.
    pub fn forward(&self, mixture: &Mixture, mut products: &mut [f32]) {
        let cells = &self.by_input;
        let mut part_of = |rows: &Range<usize>| take(&mut products, cells.of(rows.clone()).len());
        let tasks = self.tasks.iter().map(|rows| (rows, part_of(rows)));
        parallel::for_each(tasks, |(rows, products)| {
            dispatch!(Level::new(), simd => {
                cells.products(mixture, rows.clone(), products, simd)
            })
        });
    }
}

impl CellsByRow {
    /// Each pair's cell, and the cells by their input row.
    fn by_input(pairs: &PairCounts, rows: &RowMap) -> (Vec<u32>, Self) {
        let mut inputs_by_row = vec![Vec::new(); rows.len()];
        pairs
            .inputs()
            .for_each(|input| inputs_by_row[rows.row_of[input as usize] as usize].push(input));
        // This holds each pair's target row at first. The loop replaces it with the pair's cell.
        let targets = pairs.targets();
        let mut of_pair =
            parallel::from_fn(targets.len(), |pair| rows.row_of[targets[pair] as usize]);
        let mut starts = vec![0];
        let mut target_rows = Vec::new();
        // For each target row, 1 + the index of its latest cell.
        let mut latest_ends = vec![0; rows.len()];
        for inputs in inputs_by_row {
            let start = target_rows.len();
            for pair in inputs.into_iter().flat_map(|input| pairs.row(input as usize)) {
                let end = &mut latest_ends[of_pair[pair] as usize];
                if *end <= start {
                    target_rows.push(of_pair[pair]);
                    *end = target_rows.len();
                }
                of_pair[pair] = *end as u32 - 1;
            }
            starts.push(target_rows.len());
        }
        (of_pair, Self { starts, other_rows: target_rows })
    }

    /// The same cells by their other row, after the index that each of them has here.
    fn transposed(&self) -> (Vec<u32>, Self) {
        let mut starts = vec![0; self.starts.len()];
        self.other_rows.iter().for_each(|&other| starts[other as usize + 1] += 1);
        (1..starts.len()).for_each(|row| starts[row] += starts[row - 1]);

        let mut next_places = starts.clone();
        let mut indexes = vec![0; self.other_rows.len()];
        let mut other_rows = vec![0; self.other_rows.len()];
        for row in 0..starts.len() - 1 {
            for cell in self.of(row..row + 1) {
                let place = &mut next_places[self.other_rows[cell] as usize];
                indexes[*place] = cell as u32;
                other_rows[*place] = row as u32;
                *place += 1;
            }
        }
        (indexes, Self { starts, other_rows })
    }

    /// The cells of these `rows`.
    #[inline(always)]
    pub fn of(&self, rows: Range<usize>) -> Range<usize> {
        self.starts[rows.start]..self.starts[rows.end]
    }

    /// Writes q for the cells of these input `rows`.
    #[inline(always)]
    fn products<S: Simd>(
        &self,
        mixture: &Mixture,
        rows: Range<usize>,
        mut products: &mut [f32],
        simd: S,
    ) {
        let tiles = mixture.tiles;
        products.fill(0.0);
        for row in rows {
            let target_rows = &self.other_rows[self.of(row..row + 1)];
            let products = take(&mut products, target_rows.len());
            for (tile, &a) in mixture.input_row(row).iter().enumerate() {
                let b = &mixture.target_factors[tile..];
                for (product, &target_row) in products.iter_mut().zip(target_rows) {
                    *product += a.dot(&b[target_row as usize * tiles], simd);
                }
            }
        }
    }

    /// The cells' part of the gradient of these `rows` of A or B. `others` are the factors of the
    /// other side, with this many `tiles` to a row. `cell_gradients` is c for all the cells.
    #[inline(always)]
    pub fn backward(
        &self,
        rows: Range<usize>,
        cell_gradients: &[f32],
        others: &[Tile],
        tiles: usize,
    ) -> Vec<Tile> {
        let mut gradients = vec![Tile::ZERO; rows.len() * tiles];
        for (row, gradient) in rows.zip(gradients.chunks_exact_mut(tiles)) {
            let other_rows = &self.other_rows[self.of(row..row + 1)];
            let of_row = &cell_gradients[self.of(row..row + 1)];
            for (tile, gradient) in gradient.iter_mut().enumerate() {
                let others = &others[tile..];
                let mut sum = Tile::ZERO;
                for (&c, &other_row) in of_row.iter().zip(other_rows) {
                    sum.add_scaled(c, &others[other_row as usize * tiles]);
                }
                *gradient = sum;
            }
        }
        gradients
    }
}
