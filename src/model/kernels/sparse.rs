//! The sparse model's forward pass and loss, tuned for CPUs. `backward.rs` has the backward pass.
//!
//! | pass | function | goes over | gives |
//! | --- | --- | --- | --- |
//! | forward | `Mixture::new` | rows and tokens | A, B and w |
//! | forward | `Cells::forward` | cells | q = A . B |
//! | loss | `PairPass::run` | pairs | the loss, and the gradients of s, ln w and ln q |
//! | backward | `Cells::backward` | cells | the gradients of A and B, and so of e, u and b |
//! | backward | `factors::backward` | rows | the gradients of the weights behind e and u |

use std::ops::Range;
use std::sync::{Arc, Mutex};

use candle_core::{DType, Device, Result, Tensor};
use fearless_simd::{Level, dispatch};
use rayon::prelude::*;

use super::cells::Cells;
use super::pairs::{PairPass, PairSums};
use super::storage::{in_place, values};
use super::vector::{TILE, Tile, simd, take};
use crate::dataset::{Batch, PairCounts};
use crate::model::loss::{Loss, Model, Predictions};
use crate::model::mixture::Mixture;
use crate::model::prior::Prior;
use crate::model::rows::RowMap;
use crate::model::weights::{PAIR_WEIGHTS, Tensors};

/// The fast twin of [`SparseModel`](crate::model::sparse::SparseModel).
pub struct KernelModel(Arc<Kernel>);

/// The weights, and the indexes that stay the same from step to step.
pub(super) struct Kernel {
    pub weights: Tensors,
    pub rows: Arc<RowMap>,
    pub cells: Cells,
    input_of_pair: Vec<u16>,
    /// Only a model with classes has one.
    pub prior: Option<Prior>,
    /// The range of inputs of each task in the pass over pairs.
    input_tasks: Vec<Range<usize>>,
    /// The range of input rows of each task in the passes over cells.
    pub row_tasks: Vec<Range<usize>>,
    /// A backward pass leaves its buffers here for the next step, because allocating them is slow.
    pub spare_buffers: Mutex<Option<Buffers>>,
}

pub(super) struct Buffers {
    /// Each task has its own sums, so that no two threads add to one.
    pub pair_sums: Vec<PairSums>,
    pub b_gradients: Vec<Vec<Tile>>,
    /// q for each cell, and its gradient.
    pub products: Vec<f32>,
    pub product_gradients: Vec<f32>,
    /// The backward pass returns this tensor without a copy, and the next loss overwrites it. So
    /// the optimizer must read it before then.
    pub pair_weight_gradients: Tensor,
}

/// What the forward pass and the loss have computed, for the backward pass to use.
pub(super) struct Activations {
    pub kernel: Arc<Kernel>,
    pub mixture: Mixture,
    /// C, in f32.
    pub class_sums: Vec<Tile>,
    /// A . C, for each input row.
    pub background_sums: Vec<f32>,
    pub buffers: Buffers,
}

impl KernelModel {
    pub fn new(
        pairs: &PairCounts,
        rows: &Arc<RowMap>,
        prior: Option<Prior>,
        weights: Tensors,
    ) -> Self {
        let cells = Cells::new(pairs, rows);
        let tasks = task_count(pairs);
        let inputs = pairs.inputs_in_rows(0..pairs.vocab_size());
        Self(Arc::new(Kernel {
            weights,
            rows: rows.clone(),
            input_of_pair: inputs.map(|input| input as u16).collect(),
            prior,
            input_tasks: even_ranges(pairs.vocab_size(), tasks, |input| pairs.rows(0..input).len()),
            row_tasks: even_ranges(rows.len(), tasks, |row| cells.starts[row]),
            cells,
            spare_buffers: Mutex::default(),
        }))
    }
}

impl Kernel {
    fn buffers(&self) -> Result<Buffers> {
        if let Some(spare) = self.spare_buffers.lock().expect("no holder panics").take() {
            return Ok(spare);
        }
        let cells = self.cells.target_rows.len();
        Ok(Buffers {
            pair_sums: vec![PairSums::default(); self.input_tasks.len()],
            b_gradients: vec![Vec::new(); self.row_tasks.len()],
            products: vec![0.0; cells],
            product_gradients: vec![0.0; cells],
            pair_weight_gradients: Tensor::zeros(
                self.input_of_pair.len(),
                DType::F32,
                &Device::Cpu,
            )?,
        })
    }
}

impl Model for KernelModel {
    /// One micro-batch is enough, because the kernel keeps only a few numbers for each pair.
    fn micro_batches(&self, batch: &Batch) -> Vec<Range<usize>> {
        std::iter::once(0..batch.pairs.vocab_size()).collect()
    }

    fn forward(&self, _: &Batch, _: Range<usize>) -> Result<Box<dyn Predictions>> {
        let kernel = self.0.clone();
        let mixture = Mixture::new(&kernel.rows, &kernel.weights)?;
        let mut buffers = kernel.buffers()?;
        kernel.cells.forward(&mixture, &kernel.row_tasks, &mut buffers.products);
        let class_sums = narrowed(&mixture.class_sums);
        let background_sums = row_products(&mixture.input_factors, &class_sums);
        Ok(Box::new(Activations { kernel, mixture, class_sums, background_sums, buffers }))
    }
}

impl Predictions for Activations {
    fn cross_entropy(mut self: Box<Self>, batch: &Arc<Batch>) -> Result<Loss> {
        self.pass_over_pairs(batch)?;
        let value = self.buffers.pair_sums.iter().map(|sums| sums.loss).sum();
        Ok(Loss::new(value, move |_| self.backward()))
    }
}

impl Activations {
    fn pass_over_pairs(&mut self, batch: &Batch) -> Result<()> {
        let Self { kernel, mixture, background_sums, buffers, .. } = self;
        let pass = PairPass {
            mixture,
            batch,
            prior_shares: kernel.prior.as_ref().map_or(&[], |prior| &prior.inputs),
            pair_weights: &values(&kernel.weights[PAIR_WEIGHTS])?,
            input_of_pair: &kernel.input_of_pair,
            cell_of_pair: &kernel.cells.of_pair,
            products: &buffers.products,
            background_sums,
        };
        in_place(&buffers.pair_weight_gradients, |mut gradients| {
            let part_of = |inputs: &Range<usize>| {
                take(&mut gradients, batch.pairs.rows(inputs.clone()).len())
            };
            let parts = Vec::from_iter(kernel.input_tasks.iter().map(part_of));
            let tasks = (&kernel.input_tasks, parts, &mut buffers.pair_sums).into_par_iter();
            tasks.for_each(|(inputs, gradients, sums)| {
                simd(
                    #[inline(always)]
                    || pass.run(inputs.clone(), gradients, sums),
                )
            });
            Ok(())
        })
    }
}

/// How many tasks share each pass. Each task needs its own sums, one for each token and one for
/// each cell, so only a large corpus gains from more than two.
pub fn task_count(pairs: &PairCounts) -> usize {
    match pairs.distinct() {
        ..10_000 => 1,
        many @ 4_000_000.. if many > 4 * pairs.vocab_size() => 4,
        _ => 2,
    }
}

/// `values` in f32, packed into tiles.
pub(super) fn narrowed(values: &[f64]) -> Vec<Tile> {
    Tile::pack(&Vec::from_iter(values.iter().map(|&value| value as f32)), TILE)
}

/// The dot product of each row of `factors` with `vector`.
pub(super) fn row_products(factors: &[Tile], vector: &[Tile]) -> Vec<f32> {
    let mut products = vec![0.0; factors.len() / vector.len()];
    let rows = factors.chunks_exact(vector.len());
    dispatch!(Level::new(), simd => for (product, row) in products.iter_mut().zip(rows) {
        for (a, b) in row.iter().zip(vector) {
            *product += a.dot(b, simd);
        }
    });
    products
}

/// Splits the items `0..length` into `count` ranges of about equal work. `entries_before(item)`
/// counts the pairs or cells of all earlier items. An item itself costs about four entries.
fn even_ranges(
    length: usize,
    count: usize,
    entries_before: impl Fn(usize) -> usize,
) -> Vec<Range<usize>> {
    let work_before = |item: usize| entries_before(item) + 4 * item;
    let end = |range: usize| {
        (0..length)
            .find(|&item| work_before(item) * count >= work_before(length) * range)
            .unwrap_or(length)
    };
    (0..count).map(|range| end(range)..end(range + 1)).collect()
}
