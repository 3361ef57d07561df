//! The sparse model's forward pass and loss, tuned for CPUs. `backward.rs` has the backward pass.
//!
//! | pass | function | goes over | gives |
//! | --- | --- | --- | --- |
//! | forward | `Mixture::new` | rows and tokens | A, B and w |
//! | forward | `Cells::forward` | cells | q = A . B |
//! | loss | `PairPass::run` | pairs | the loss, and the gradients of s and ln g |
//! | backward | `scatter_sum` | pairs | the gradients of ln w and ln q |
//! | backward | `factors::backward` | rows and cells | those of e and u, and of their weights |

use std::ops::Range;
use std::sync::{Arc, Mutex};

use candle_core::{DType, Device, Result, Tensor};
use fearless_simd::{Level, dispatch};

use super::cells::Cells;
use super::pairs::{PairGradients, PairPass};
use super::storage::{in_place, values};
use super::vector::{TILE, Tile};
use crate::dataset::{Batch, PairCounts};
use crate::model::loss::{Loss, Model, Predictions};
use crate::model::mixture::Mixture;
use crate::model::prior::Prior;
use crate::model::rows::RowMap;
use crate::model::weights::{PAIR_WEIGHTS, Tensors};
use crate::support::parallel;

/// Enough pairs to pay for a task.
const PAIRS_IN_A_TASK: usize = 1 << 14;

/// The fast twin of [`SparseModel`](crate::model::sparse::SparseModel).
pub struct KernelModel(Arc<Kernel>);

/// The weights, and the indexes that stay the same from step to step.
pub(super) struct Kernel {
    pub weights: Tensors,
    pub rows: Arc<RowMap>,
    pub cells: Cells,
    /// Only a model with classes has one.
    pub prior: Option<Prior>,
    /// The range of inputs of each task in the pass over pairs.
    input_tasks: Vec<Range<usize>>,
    /// A backward pass leaves its buffers here for the next step, because allocating them is slow.
    pub spare_buffers: Mutex<Option<Buffers>>,
}

pub(super) struct Buffers {
    /// The gradient of ln g for each pair, and the scale of each input.
    pub background_gradients: Vec<f32>,
    pub scales: Vec<f32>,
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
        new_prior: impl FnOnce() -> Option<Prior> + Send,
        weights: Tensors,
    ) -> Self {
        let (cells, prior) = parallel::join(|| Cells::new(pairs, rows), new_prior);
        Self(Arc::new(Kernel {
            weights,
            rows: rows.clone(),
            cells,
            prior,
            input_tasks: pairs.row_ranges(0..pairs.vocab_size(), PAIRS_IN_A_TASK).collect(),
            spare_buffers: Mutex::default(),
        }))
    }
}

impl Kernel {
    fn buffers(&self) -> Result<Buffers> {
        if let Some(spare) = self.spare_buffers.lock().expect("no holder panics").take() {
            return Ok(spare);
        }
        let pairs = self.cells.of_pair.len();
        Ok(Buffers {
            background_gradients: vec![0.0; pairs],
            scales: vec![0.0; self.rows.row_of.len()],
            products: vec![0.0; self.cells.len()],
            product_gradients: vec![0.0; self.cells.len()],
            pair_weight_gradients: Tensor::zeros(pairs, DType::F32, &Device::Cpu)?,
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
        kernel.cells.forward(&mixture, &mut buffers.products);
        let class_sums = narrowed(&mixture.class_sums);
        let background_sums = row_products(&mixture.input_factors, &class_sums);
        Ok(Box::new(Activations { kernel, mixture, class_sums, background_sums, buffers }))
    }
}

impl Predictions for Activations {
    fn cross_entropy(mut self: Box<Self>, batch: &Arc<Batch>) -> Result<Loss> {
        let value = self.pass_over_pairs(batch)?;
        let pairs = batch.pairs.clone();
        Ok(Loss::new(value, move |_| self.backward(&pairs)))
    }
}

impl Activations {
    /// Gives the loss.
    fn pass_over_pairs(&mut self, batch: &Batch) -> Result<f64> {
        let Self { kernel, mixture, background_sums, buffers, .. } = self;
        let pass = PairPass {
            mixture,
            batch,
            prior_shares: kernel.prior.as_ref().map_or(&[], |prior| &prior.inputs),
            pair_weights: &values(&kernel.weights[PAIR_WEIGHTS])?,
            cell_of_pair: &kernel.cells.of_pair,
            products: &buffers.products,
            background_sums,
        };
        in_place(&buffers.pair_weight_gradients, |pair_weights| {
            let backgrounds = &mut buffers.background_gradients;
            let mut gradients =
                PairGradients { pair_weights, backgrounds, scales: &mut buffers.scales };
            let mut part_of = |inputs: &Range<usize>| {
                gradients.take(inputs.len(), batch.pairs.rows(inputs.clone()).len())
            };
            let tasks = kernel.input_tasks.iter().map(|inputs| (inputs, part_of(inputs)));
            let losses = parallel::map(tasks, |(inputs, gradients)| {
                dispatch!(Level::new(), simd => {
                    pass.run(inputs.clone(), gradients, simd)
                })
            });
            Ok(losses.iter().sum())
        })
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
