//! The loss and gradients of the model with classes. `model::classes` is its plain twin.
//!
//! A step is four passes. In each, a task gathers from anywhere and writes only its own part, so no
//! two threads add to one sum:
//!
//! | pass | over | gives |
//! | --- | --- | --- |
//! | here | tokens | A = exp(e) and B = exp(u + b) |
//! | `rows` | pairs, by input | the loss, and the gradients of s, e and each pair's q = A . B |
//! | `columns` | pairs, by target | the gradients of u, and so of b, x, P and Q |
//! | here | embeddings | each one's sum of its tokens' gradients of x |

mod columns;
mod factors;
mod frozen;
mod rows;
mod tile;

use std::sync::Arc;

use candle_core::{DType, Device, Result, Tensor};
use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, f32x16};
use rayon::prelude::*;

pub(in crate::model) use frozen::FrozenClasses;

use super::pairs::PairPass;
use super::storage::{in_place, values};
use super::vector::{add_penalty, add_scaled};
use crate::dataset::Batch;
use crate::model::classes::{EMBEDDINGS, OWN_FACTORS, PROJECTIONS, Roster, WIDTH};
use crate::model::parameter::{BIAS, PAIR_WEIGHTS, Penalty};
use crate::model::{Gradients, Parameter, Tensors, Variables, tensors};
use columns::{ColumnPass, Lists};
use factors::{Factors, TOKENS_IN_A_TASK};
use rows::RowPass;
use tile::{Lanes, TILE, Tile, add_tiles};

/// With e and u + b within this of zero, no product of their exps leaves the range of an f32.
const WIDEST_EXPONENT: f32 = 40.0;

/// The kernel's indexes, and its working memory, which is too large to allocate at every step.
pub(in crate::model) struct ClassKernel {
    roster: Arc<Roster>,
    /// The places of each pair's input and target.
    pair_places: Vec<[u32; 2]>,
    /// For each place, the pairs that have it as their target, with the place of their input.
    columns: Lists<[u32; 2]>,
    /// For each embedding, the places that use it.
    users: Lists<u32>,
    /// A and B, by place. The pass over columns leaves the gradient of u in B's stead.
    exps: [Vec<Tile>; 2],
    input_gradients: Vec<Tile>,
    /// The gradient of each pair's q.
    product_gradients: Vec<f32>,
    x_gradients: Vec<[f32; WIDTH]>,
    pair_weight_gradients: Tensor,
    embedding_gradients: Tensor,
}

impl ClassKernel {
    pub fn new(roster: &Arc<Roster>, classes: usize) -> Result<Self> {
        let (pairs, seen) = (&roster.pairs, roster.tokens.len());
        let place = |token: u32| roster.places_before[token as usize];
        let mut pair_places = Vec::with_capacity(pairs.distinct());
        pairs.iter().for_each(|(input, target, _)| pair_places.push([place(input), place(target)]));
        let by_target =
            (0..).zip(&pair_places).map(|(pair, &[input, target])| (target, [pair, input]));
        let own = (0..roster.with_embedding as u32).zip(roster.by_rank.iter().copied());
        let spelled =
            (0..).zip(&roster.features).flat_map(|(place, rows)| rows.map(|row| (row, place)));
        let by_place = || vec![Tile::ZERO; seen * classes.div_ceil(TILE)];
        Ok(Self {
            roster: roster.clone(),
            columns: Lists::new(seen, by_target),
            users: Lists::new(roster.embeddings(), own.chain(spelled)),
            pair_places,
            exps: [by_place(), by_place()],
            input_gradients: by_place(),
            product_gradients: vec![0.0; pairs.distinct()],
            x_gradients: vec![[0.0; WIDTH]; seen],
            pair_weight_gradients: Tensor::zeros(pairs.distinct(), DType::F32, &Device::Cpu)?,
            embedding_gradients: Tensor::zeros(
                (roster.embeddings(), WIDTH),
                DType::F32,
                &Device::Cpu,
            )?,
        })
    }

    /// What autograd gives, faster, or `None` where f32 would lose digits.
    pub fn gradients(
        &mut self,
        parameters: &[Parameter],
        variables: &Variables,
        batch: &Batch,
    ) -> Result<Option<Gradients>> {
        let (roster, weights) = (&*self.roster.clone(), tensors(variables));
        let [bias, pair_weights, embeddings] =
            [BIAS, PAIR_WEIGHTS, EMBEDDINGS].map(|name| values::<f32>(&weights[name]));
        let (bias, pair_weights, embeddings) = (&*bias?, &*pair_weights?, &*embeddings?);
        let factors = Factors::new(roster, &weights, embeddings)?;
        let parameter = |name| {
            parameters.iter().find(|parameter| parameter.name == name).expect("the model has it")
        };

        // A token that training never saw has no factors, so its B is exp(b) in every class.
        let shift = bias.iter().copied().fold(f32::NEG_INFINITY, f32::max);
        let unseen_weight =
            |token| if roster.place(token).is_none() { (bias[token] - shift).exp() } else { 0.0 };
        let unseen_weights = Vec::from_iter((0..bias.len()).map(unseen_weight));
        let unseen_sum = super::vector::wide_sum(&unseen_weights) as f32;
        let mut class_sums = Tile::pack(&vec![unseen_sum; factors.classes], factors.classes);
        if !self.write_exps(&factors, bias, shift, &mut class_sums)
            || roster.novel_share > 0.0 && !unseen_sum.is_normal()
        {
            return Ok(None);
        }

        let mut input_shares = batch.input_shares.clone();
        add_scaled(&mut input_shares, 1.0, &roster.novel_shares);
        let penalty = parameter(PAIR_WEIGHTS).penalty;
        let pairs = PairPass { batch, input_shares: &input_shares, pair_weights, penalty };
        let rows = RowPass {
            factors: &factors,
            pairs,
            pair_places: &self.pair_places,
            exps: &self.exps,
            class_sums: &class_sums,
        };
        let Some((loss, shared)) = in_place(&self.pair_weight_gradients, |gradients| {
            Ok(rows.run(gradients, &mut self.product_gradients, &mut self.input_gradients))
        })?
        else {
            return Ok(None);
        };

        let [a, b] = &mut self.exps;
        let (product_gradients, input_gradients) = (&self.product_gradients, &self.input_gradients);
        let columns = ColumnPass {
            factors: &factors,
            columns: &self.columns,
            a,
            product_gradients,
            input_gradients,
            shared: &shared,
        };
        let (seen_bias_gradients, projection_gradients) = columns.run(b, &mut self.x_gradients);
        in_place(&self.embedding_gradients, |gradients| {
            self.write_embedding_gradients(gradients, embeddings, parameter(EMBEDDINGS).penalty);
            Ok(())
        })?;

        let novel =
            if roster.novel_share > 0.0 { roster.novel_share as f32 / unseen_sum } else { 0.0 };
        let of_unseen = Tile::unpack(&shared, factors.classes).iter().sum::<f32>() - novel;
        let mut bias_gradients =
            Vec::from_iter(unseen_weights.iter().map(|weight| weight * of_unseen));
        roster
            .tokens
            .iter()
            .zip(seen_bias_gradients)
            .for_each(|(&token, gradient)| bias_gradients[token as usize] = gradient);
        let of_own = |by_place: &[Tile]| {
            let mut rows = Vec::with_capacity(roster.with_factors * factors.classes);
            for &place in &roster.by_rank[..roster.with_factors] {
                rows.extend(Tile::unpack(
                    &by_place[place as usize * factors.tiles..],
                    factors.classes,
                ));
            }
            rows
        };
        let of_projection = |tiles: &[Tile]| {
            Vec::from_iter(
                tiles
                    .chunks(factors.tiles)
                    .flat_map(|row| Tile::unpack(row, factors.classes))
                    .copied(),
            )
        };
        let small = [
            (BIAS, bias_gradients),
            (OWN_FACTORS[0], of_own(&self.input_gradients)),
            (OWN_FACTORS[1], of_own(&self.exps[1])),
            (PROJECTIONS[0], of_projection(&projection_gradients[0])),
            (PROJECTIONS[1], of_projection(&projection_gradients[1])),
        ];
        let mut tensors = Tensors::from([
            (PAIR_WEIGHTS, self.pair_weight_gradients.clone()),
            (EMBEDDINGS, self.embedding_gradients.clone()),
        ]);
        for (name, mut gradients) in small {
            add_penalty(&mut gradients, parameter(name).penalty, &values(&weights[name])?);
            tensors.insert(name, Tensor::from_vec(gradients, weights[name].shape(), &Device::Cpu)?);
        }
        Ok(Some(Gradients { loss, tensors }))
    }

    /// Writes A and B, and adds each B to `class_sums`. Says whether they are all in range.
    fn write_exps(
        &mut self,
        factors: &Factors,
        bias: &[f32],
        shift: f32,
        class_sums: &mut [Tile],
    ) -> bool {
        let [a, b] =
            self.exps.each_mut().map(|exps| exps.par_chunks_mut(TOKENS_IN_A_TASK * factors.tiles));
        let task = |(task, (a, b))| {
            let first = task * TOKENS_IN_A_TASK;
            dispatch!(Level::new(), simd => write_exps(simd, factors, first, bias, shift, [a, b]))
        };
        let results: Vec<_> = a.zip(b).enumerate().map(task).collect();
        results.iter().for_each(|(sums, _)| add_tiles(class_sums, sums));
        results.iter().all(|&(_, widest)| widest <= WIDEST_EXPONENT)
    }

    fn write_embedding_gradients(
        &self,
        gradients: &mut [f32],
        embeddings: &[f32],
        penalty: Penalty,
    ) {
        const ROWS_IN_A_TASK: usize = 1024;
        let tasks = gradients
            .par_chunks_mut(ROWS_IN_A_TASK * WIDTH)
            .zip(embeddings.par_chunks(ROWS_IN_A_TASK * WIDTH));
        tasks.enumerate().for_each(|(task, (gradients, embeddings))| {
            dispatch!(Level::new(), simd => {
                for (row, gradient) in (task * ROWS_IN_A_TASK..).zip(gradients.as_chunks_mut().0) {
                    let mut sum = f32x16::splat(simd, 0.0);
                    for &place in self.users.get(row) {
                        sum += f32x16::load_array_ref(simd, &self.x_gradients[place as usize]);
                    }
                    *gradient = sum.to_array();
                }
                add_penalty(gradients, penalty, embeddings);
            })
        });
    }
}

/// Writes A and B for the places from `first` on. Gives the sum of those B, and the widest exponent.
#[inline(always)]
fn write_exps<S: Simd>(
    simd: S,
    factors: &Factors,
    first: usize,
    bias: &[f32],
    shift: f32,
    [a, b]: [&mut [Tile]; 2],
) -> (Vec<Tile>, f32) {
    let (tiles, mut sums, mut widest) = (factors.tiles, Vec::new(), f32x16::splat(simd, 0.0));
    for tile in 0..tiles {
        let (mask, mut sum) = (factors.mask[tile].load(simd), Lanes::splat(simd, 0.0));
        for (place, (a, b)) in
            (first..).zip(a.chunks_exact_mut(tiles).zip(b.chunks_exact_mut(tiles)))
        {
            let [e, u] = factors.of(simd, place, &factors.embedding(simd, place), tile);
            let u = u + Lanes::splat(simd, bias[factors.roster.tokens[place] as usize] - shift);
            widest = e.widen(u.widen(widest));
            let exp_u = u.exp(simd) * mask;
            (a[tile], b[tile], sum) = ((e.exp(simd) * mask).store(), exp_u.store(), sum + exp_u);
        }
        sums.push(sum.store());
    }
    (sums, widest.reduce_max())
}
