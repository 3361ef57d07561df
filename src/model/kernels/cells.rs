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
use rayon::prelude::*;

use super::vector::{TILE, Tile, take};
use crate::dataset::PairCounts;
use crate::model::mixture::Mixture;
use crate::model::rows::RowMap;
use crate::support::prefetch::prefetch;

/// How far ahead to prefetch: this many cells take about as long as one read from main memory.
const CELLS_AHEAD: usize = 16;

pub struct Cells {
    /// The cell of each training pair.
    pub of_pair: Vec<u32>,
    /// The cells of input row i are those from `starts[i]` to `starts[i + 1]`.
    pub starts: Vec<usize>,
    /// The target row of each cell.
    pub target_rows: Vec<u32>,
}

impl Cells {
    pub fn new(pairs: &PairCounts, rows: &RowMap) -> Self {
        let mut inputs_by_row = vec![Vec::new(); rows.len()];
        pairs
            .inputs()
            .for_each(|input| inputs_by_row[rows.row_of[input as usize] as usize].push(input));
        // This holds each pair's target row at first. The loop replaces it with the pair's cell.
        let mut of_pair: Vec<u32> =
            pairs.targets().par_iter().map(|&target| rows.row_of[target as usize]).collect();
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
        Self { of_pair, starts, target_rows }
    }

    #[inline(always)]
    fn of_rows(&self, rows: Range<usize>) -> Range<usize> {
        self.starts[rows.start]..self.starts[rows.end]
    }

    /// Prefetches one `tile` of the target row that is needed `CELLS_AHEAD` cells after `cell`. The
    /// rows do not all fit in a core's own cache.
    #[inline(always)]
    fn prefetch_ahead(&self, cell: usize, rows: &[Tile], tiles: usize, tile: usize) {
        if let Some(&target_row) = self.target_rows.get(cell + CELLS_AHEAD) {
            let values = &rows[target_row as usize * tiles + tile].0;
            prefetch(&values[0]);
            prefetch(&values[TILE / 2]);
        }
    }

    /// Writes each cell's q. Each of the `tasks` is a range of rows.
    pub fn forward(&self, mixture: &Mixture, tasks: &[Range<usize>], mut products: &mut [f32]) {
        let part_of = |rows: &Range<usize>| take(&mut products, self.of_rows(rows.clone()).len());
        let parts = Vec::from_iter(tasks.iter().map(part_of));
        (tasks, parts).into_par_iter().for_each(|(rows, products)| {
            dispatch!(Level::new(), simd => {
                self.forward_task(mixture, rows.clone(), products, simd)
            })
        });
    }

    #[inline(always)]
    fn forward_task<S: Simd>(
        &self,
        mixture: &Mixture,
        rows: Range<usize>,
        mut products: &mut [f32],
        simd: S,
    ) {
        let b = mixture.target_factors.as_slice();
        let tiles = mixture.tiles;
        products.fill(0.0);
        for row in rows {
            let target_rows = &self.target_rows[self.of_rows(row..row + 1)];
            let products = take(&mut products, target_rows.len());
            for (tile, &a) in mixture.input_row(row).iter().enumerate() {
                for (cell, (product, &target_row)) in
                    (self.starts[row]..).zip(products.iter_mut().zip(target_rows))
                {
                    self.prefetch_ahead(cell, b, tiles, tile);
                    *product += a.dot(&b[target_row as usize * tiles + tile], simd);
                }
            }
        }
    }

    /// Writes the cells' part of A's gradient for `rows`, and adds their part of B's gradient to
    /// `b_gradients`. `gradients` is c.
    #[inline(always)]
    pub fn backward(
        &self,
        mixture: &Mixture,
        rows: Range<usize>,
        gradients: &[f32],
        a_gradients: &mut [Tile],
        b_gradients: &mut [Tile],
    ) {
        let b = mixture.target_factors.as_slice();
        let tiles = mixture.tiles;
        for (row, a_gradients) in rows.zip(a_gradients.chunks_exact_mut(tiles)) {
            let cells = self.of_rows(row..row + 1);
            for (tile, &a) in mixture.input_row(row).iter().enumerate() {
                let mut sum = Tile::ZERO;
                for cell in cells.clone() {
                    let gradient = gradients[cell];
                    self.prefetch_ahead(cell, b, tiles, tile);
                    self.prefetch_ahead(cell, b_gradients, tiles, tile);
                    let target = self.target_rows[cell] as usize * tiles + tile;
                    sum.add_scaled(gradient, &b[target]);
                    b_gradients[target].add_scaled(gradient, &a);
                }
                a_gradients[tile] = sum;
            }
        }
    }
}
