//! From the weights to one token's factors: `e = E + x P` and `u = U + x Q`.

use candle_core::{Result, Tensor};
use fearless_simd::f32x16;
use fearless_simd::prelude::*;

use super::tile::{Lanes, TILE, Tile};
use crate::model::classes::{OWN_FACTORS, PROJECTIONS, Roster, WIDTH};
use crate::model::{Tensors, to_vec};

/// Tokens in one task of a pass over tokens.
pub const TOKENS_IN_A_TASK: usize = 1024;

/// The weights behind the factors. Those that are `classes` wide are packed in tiles.
pub struct Factors<'a> {
    pub roster: &'a Roster,
    pub classes: usize,
    /// How many tiles one token's classes take.
    pub tiles: usize,
    /// For each tile, 1 for a class and 0 for padding.
    pub mask: Vec<Tile>,
    embeddings: &'a [[f32; WIDTH]],
    /// E and U, by rank.
    own: [Vec<Tile>; 2],
    /// P and Q, a tile at a time.
    projections: [Vec<[Tile; WIDTH]>; 2],
}

impl<'a> Factors<'a> {
    pub fn new(roster: &'a Roster, weights: &Tensors, embeddings: &'a [f32]) -> Result<Self> {
        let classes = weights[PROJECTIONS[0]].dim(1)?;
        let tiles = classes.div_ceil(TILE);
        let packed = |tensor: &Tensor| to_vec(tensor).map(|matrix| Tile::pack(&matrix, classes));
        let by_tile = |rows: Vec<Tile>| {
            (0..tiles).map(|tile| std::array::from_fn(|row| rows[row * tiles + tile])).collect()
        };
        let [own_inputs, own_outputs] = OWN_FACTORS.map(|name| packed(&weights[name]));
        let [inputs, outputs] = PROJECTIONS.map(|name| packed(&weights[name]).map(by_tile));
        Ok(Self {
            roster,
            classes,
            tiles,
            mask: Tile::pack(&vec![1.0; classes], classes),
            embeddings: embeddings.as_chunks().0,
            own: [own_inputs?, own_outputs?],
            projections: [inputs?, outputs?],
        })
    }

    /// x: the sum of the embeddings of the token at `place`.
    #[inline(always)]
    pub fn embedding<S: Simd>(&self, simd: S, place: usize) -> [f32; WIDTH] {
        let mut sum = f32x16::splat(simd, 0.0);
        for row in self.roster.features[place] {
            sum += f32x16::load_array_ref(simd, &self.embeddings[row as usize]);
        }
        let rank = self.roster.ranks[place] as usize;
        if rank < self.roster.with_embedding {
            sum += f32x16::load_array_ref(simd, &self.embeddings[rank]);
        }
        sum.to_array()
    }

    /// One tile of e and of u, for the token at `place` whose embedding is `x`.
    #[inline(always)]
    pub fn of<S: Simd>(
        &self,
        simd: S,
        place: usize,
        x: &[f32; WIDTH],
        tile: usize,
    ) -> [Lanes<S>; 2] {
        let own = self.roster.ranks[place] as usize * self.tiles + tile;
        let mut e = self.own[0].get(own).unwrap_or(&Tile::ZERO).load(simd);
        let mut u = self.own[1].get(own).unwrap_or(&Tile::ZERO).load(simd);
        let (p, q) = (&self.projections[0][tile], &self.projections[1][tile]);
        for row in 0..WIDTH {
            e = e.plus_scaled(x[row], p[row].load(simd));
            u = u.plus_scaled(x[row], q[row].load(simd));
        }
        [e, u]
    }

    /// P and Q transposed: for each tile and each class in it, its weights on x.
    pub fn transposed_projections(&self) -> [Vec<[[f32; WIDTH]; TILE]>; 2] {
        let transposed = |rows: &[Tile; WIDTH]| {
            std::array::from_fn(|class| rows.each_ref().map(|row| row.0[class]))
        };
        self.projections.each_ref().map(|tiles| tiles.iter().map(transposed).collect())
    }
}
