//! The pass over pairs by target, and the way back from e and u to what they are made of.
//!
//! With c the gradient of a seen pair's q:
//!
//! ```text
//! d / d u[j] = B[j] x (sum over all i of scale[i] A[i] + sum over seen i of c[i, j] A[i])
//! d / d x    = (d / d e) P' + (d / d u) Q'
//! d / d P    = sum over tokens of x' (d / d e), and likewise for Q
//! ```

use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, f32x16};
use rayon::prelude::*;

use super::factors::Factors;
use super::tile::{Lanes, TILE, Tile, add_tiles};
use crate::model::classes::WIDTH;
use crate::model::kernels::pairs::take;
use crate::prefetch::prefetch;

/// A task's work, in pairs. A token takes about as long as this many pairs.
const WORK_IN_A_TASK: usize = 32_768;
const WORK_OF_A_TOKEN: usize = 16;
/// Tokens whose x and gradients stay in the first-level cache together.
const TOKENS_AT_ONCE: usize = 64;
/// A pair's memory is asked for this early, which is about as long as it takes to come.
const PAIRS_AHEAD: usize = 64;

/// A list for each key from 0 up, end to end.
pub struct Lists<T> {
    starts: Vec<usize>,
    items: Vec<T>,
}

impl<T: Copy + Default> Lists<T> {
    /// Sorts `entries` by their keys, and keeps their order within each.
    pub fn new(keys: usize, entries: impl Iterator<Item = (u32, T)> + Clone) -> Self {
        let mut starts = vec![0; keys + 1];
        entries.clone().for_each(|(key, _)| starts[key as usize + 1] += 1);
        (0..keys).for_each(|key| starts[key + 1] += starts[key]);
        let (mut next, mut items) = (starts.clone(), vec![T::default(); starts[keys]]);
        entries.for_each(|(key, item)| {
            items[next[key as usize]] = item;
            next[key as usize] += 1;
        });
        Self { starts, items }
    }

    #[inline(always)]
    pub fn get(&self, key: usize) -> &[T] {
        &self.items[self.starts[key]..self.starts[key + 1]]
    }
}

pub struct ColumnPass<'a> {
    pub factors: &'a Factors<'a>,
    /// For each place, the pairs that have it as their target, with the place of their input.
    pub columns: &'a Lists<[u32; 2]>,
    pub a: &'a [Tile],
    pub product_gradients: &'a [f32],
    /// The gradient of e.
    pub input_gradients: &'a [Tile],
    /// The sum of `scale[i] x A[i]`.
    pub shared: &'a [Tile],
}

/// What one task writes.
struct ColumnTask<'a> {
    places: Range<usize>,
    b: &'a mut [Tile],
    x_gradients: &'a mut [[f32; WIDTH]],
    bias_gradients: &'a mut [f32],
}

type Transposed = [Vec<[[f32; WIDTH]; TILE]>; 2];

impl ColumnPass<'_> {
    /// Turns `b` into the gradient of u, and writes that of x. Gives each place's gradient of its
    /// bias, and the gradients of P and Q.
    pub fn run(
        &self,
        mut b: &mut [Tile],
        mut x_gradients: &mut [[f32; WIDTH]],
    ) -> (Vec<f32>, [Vec<Tile>; 2]) {
        let (seen, tiles) = (x_gradients.len(), self.factors.tiles);
        let (mut bias_gradients, mut tasks, mut start) = (vec![0.0; seen], Vec::new(), 0);
        let mut rest = bias_gradients.as_mut_slice();
        let work_before = |place: usize| self.columns.starts[place] + WORK_OF_A_TOKEN * place;
        for end in 1..=seen {
            if end == seen || work_before(end) - work_before(start) >= WORK_IN_A_TASK {
                let places = std::mem::replace(&mut start, end)..end;
                tasks.push(ColumnTask {
                    b: take(&mut b, places.len() * tiles),
                    x_gradients: take(&mut x_gradients, places.len()),
                    bias_gradients: take(&mut rest, places.len()),
                    places,
                });
            }
        }
        let transposed = self.factors.transposed_projections();
        let run = |task| dispatch!(Level::new(), simd => self.run_task(simd, task, &transposed));
        let mut sums = [(); 2].map(|()| vec![Tile::ZERO; WIDTH * tiles]);
        for parts in tasks.into_par_iter().map(run).collect::<Vec<_>>() {
            sums.iter_mut().zip(&parts).for_each(|(sum, part)| add_tiles(sum, part));
        }
        (bias_gradients, sums)
    }

    #[inline(always)]
    fn run_task<S: Simd>(
        &self,
        simd: S,
        task: ColumnTask,
        transposed: &Transposed,
    ) -> [Vec<Tile>; 2] {
        let tiles = self.factors.tiles;
        let mut projection_gradients =
            [vec![Tile::ZERO; WIDTH * tiles], vec![Tile::ZERO; WIDTH * tiles]];
        let mut x = [[0.0; WIDTH]; TOKENS_AT_ONCE];
        let outputs = task
            .x_gradients
            .chunks_mut(TOKENS_AT_ONCE)
            .zip(task.bias_gradients.chunks_mut(TOKENS_AT_ONCE));
        let groups =
            task.places.step_by(TOKENS_AT_ONCE).zip(task.b.chunks_mut(TOKENS_AT_ONCE * tiles));
        for ((first, b), (x_gradients, bias_gradients)) in groups.zip(outputs) {
            self.write_output_gradients(simd, first, b, bias_gradients);
            for (place, x) in (first..).zip(&mut x[..x_gradients.len()]) {
                *x = self.factors.embedding(simd, place);
            }
            x_gradients.fill([0.0; WIDTH]);
            let roles = [&self.input_gradients[first * tiles..][..b.len()], &*b];
            for (role, gradients) in roles.into_iter().enumerate() {
                for tile in 0..tiles {
                    let gradients = gradients[tile..].iter().step_by(tiles);
                    add_x_gradients(simd, gradients.clone(), &transposed[role][tile], x_gradients);
                    add_projection_gradients(
                        simd,
                        gradients,
                        &x,
                        &mut projection_gradients[role][tile..],
                        tiles,
                    );
                }
            }
        }
        projection_gradients
    }

    /// Turns B into the gradient of u, for the places from `first` on.
    #[inline(always)]
    fn write_output_gradients<S: Simd>(
        &self,
        simd: S,
        first: usize,
        b: &mut [Tile],
        bias_gradients: &mut [f32],
    ) {
        let (tiles, Lists { starts, items }) = (self.factors.tiles, self.columns);
        for tile in 0..tiles {
            let shared = self.shared[tile].load(simd);
            let mut ahead = items.get(starts[first] + PAIRS_AHEAD..).unwrap_or_default().iter();
            for (place, (b, bias_gradient)) in
                (first..).zip(b.chunks_exact_mut(tiles).zip(&mut *bias_gradients))
            {
                let mut sum = shared;
                for &[pair, input] in self.columns.get(place) {
                    if let Some(&[pair, input]) = ahead.next() {
                        prefetch(&self.product_gradients[pair as usize]);
                        self.a[input as usize * tiles + tile].prefetch();
                    }
                    let a = self.a[input as usize * tiles + tile].load(simd);
                    sum = sum.plus_scaled(self.product_gradients[pair as usize], a);
                }
                let gradient = sum * b[tile].load(simd);
                b[tile] = gradient.store();
                *bias_gradient += gradient.sum();
            }
        }
    }
}

/// `x_gradients[token] += gradients[token] x transposed`.
#[inline(always)]
fn add_x_gradients<'a, S: Simd>(
    simd: S,
    gradients: impl Iterator<Item = &'a Tile>,
    transposed: &[[f32; WIDTH]; TILE],
    x_gradients: &mut [[f32; WIDTH]],
) {
    for (gradient, x_gradient) in gradients.zip(x_gradients) {
        // Four sums, so that no addition waits for the one before.
        let mut sums = [f32x16::splat(simd, 0.0); 4];
        sums[0] = f32x16::load_array_ref(simd, x_gradient);
        for (gradients, weights) in
            gradient.0.as_chunks::<4>().0.iter().zip(transposed.as_chunks::<4>().0)
        {
            for at in 0..4 {
                sums[at] =
                    f32x16::load_array_ref(simd, &weights[at]).mul_add(gradients[at], sums[at]);
            }
        }
        *x_gradient = ((sums[0] + sums[1]) + (sums[2] + sums[3])).to_array();
    }
}

/// `sums[row x stride] += x[token][row] x gradients[token]`, over the tokens.
#[inline(always)]
fn add_projection_gradients<'a, S: Simd>(
    simd: S,
    gradients: impl Iterator<Item = &'a Tile> + Clone,
    x: &[[f32; WIDTH]],
    sums: &mut [Tile],
    stride: usize,
) {
    // As many rows as stay in registers.
    const ROWS: usize = 4;
    for first in (0..WIDTH).step_by(ROWS) {
        let mut partial = [Lanes::splat(simd, 0.0); ROWS];
        for (gradient, x) in gradients.clone().zip(x) {
            let (gradient, x) = (gradient.load(simd), &x[first..first + ROWS]);
            for row in 0..ROWS {
                partial[row] = partial[row].plus_scaled(x[row], gradient);
            }
        }
        for (row, partial) in (first..).zip(partial) {
            sums[row * stride] = (sums[row * stride].load(simd) + partial).store();
        }
    }
}
