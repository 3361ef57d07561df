//! Classes come in tiles of 32, so that one compiled kernel serves any number of them.

use std::ops::{Add, Mul};

use bytemuck::{Pod, Zeroable};
use fearless_simd::f32x16;
use fearless_simd::prelude::*;

use crate::model::kernels::vector::exp_in_place;
use crate::prefetch::prefetch;

pub const TILE: usize = 32;

/// A tile in memory: two whole cache lines.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
pub struct Tile(pub [f32; TILE]);

impl Tile {
    pub const ZERO: Self = Self([0.0; TILE]);

    /// The rows of a matrix that is `classes` wide, each padded with zeros to whole tiles.
    pub fn pack(matrix: &[f32], classes: usize) -> Vec<Self> {
        let tile = |values: &[f32]| {
            let mut tile = Self::ZERO;
            tile.0[..values.len()].copy_from_slice(values);
            tile
        };
        matrix.chunks(classes).flat_map(|row| row.chunks(TILE)).map(tile).collect()
    }

    /// The first `classes` values of some tiles.
    #[inline(always)]
    pub fn unpack(tiles: &[Self], classes: usize) -> &[f32] {
        &bytemuck::cast_slice(tiles)[..classes]
    }

    #[inline(always)]
    pub fn prefetch(&self) {
        prefetch(&self.0[0]);
        prefetch(&self.0[16]);
    }

    #[inline(always)]
    pub fn load<S: Simd>(&self, simd: S) -> Lanes<S> {
        Lanes([f32x16::from_slice(simd, &self.0[..16]), f32x16::from_slice(simd, &self.0[16..])])
    }
}

/// A tile in registers.
#[derive(Clone, Copy)]
pub struct Lanes<S: Simd>(pub [f32x16<S>; 2]);

impl<S: Simd> Lanes<S> {
    #[inline(always)]
    pub fn splat(simd: S, value: f32) -> Self {
        Self([f32x16::splat(simd, value); 2])
    }

    #[inline(always)]
    pub fn store(self) -> Tile {
        let mut tile = Tile::ZERO;
        self.0[0].store_slice(&mut tile.0[..16]);
        self.0[1].store_slice(&mut tile.0[16..]);
        tile
    }

    /// `self + scale * addend`.
    #[inline(always)]
    pub fn plus_scaled(self, scale: f32, addend: Self) -> Self {
        Self([addend.0[0].mul_add(scale, self.0[0]), addend.0[1].mul_add(scale, self.0[1])])
    }

    /// Lane by lane, the highest of `so_far` and its two halves' sizes.
    #[inline(always)]
    pub fn widen(self, so_far: f32x16<S>) -> f32x16<S> {
        so_far.max(self.0[0].abs().max(self.0[1].abs()))
    }

    /// Sixteen sums, whose own sum is the dot product.
    #[inline(always)]
    pub fn partial_dot(self, other: Self) -> f32x16<S> {
        self.0[0].mul_add(other.0[0], self.0[1] * other.0[1])
    }

    #[inline(always)]
    pub fn sum(self) -> f32 {
        (self.0[0] + self.0[1]).reduce_sum()
    }

    #[inline(always)]
    pub fn exp(self, simd: S) -> Self {
        let mut tile = self.store();
        exp_in_place(simd, &mut tile.0);
        tile.load(simd)
    }
}

impl<S: Simd> Add for Lanes<S> {
    type Output = Self;

    #[inline(always)]
    fn add(self, other: Self) -> Self {
        Self([self.0[0] + other.0[0], self.0[1] + other.0[1]])
    }
}

impl<S: Simd> Mul for Lanes<S> {
    type Output = Self;

    #[inline(always)]
    fn mul(self, other: Self) -> Self {
        Self([self.0[0] * other.0[0], self.0[1] * other.0[1]])
    }
}

/// Lane k of the result is the sum of `vectors[k]`. It takes 15 additions, and one by one 64.
#[inline(always)]
pub fn sum_each<S: Simd>(mut vectors: [f32x16<S>; 16]) -> f32x16<S> {
    for count in [8, 4, 2, 1] {
        for at in 0..count {
            let (even, odd) = vectors[2 * at].deinterleave(vectors[2 * at + 1]);
            vectors[at] = even + odd;
        }
    }
    vectors[0]
}

/// Adds `addend` to `sums`, tile by tile.
pub fn add_tiles(sums: &mut [Tile], addend: &[Tile]) {
    let sums: &mut [f32] = bytemuck::cast_slice_mut(sums);
    crate::model::kernels::vector::add_scaled(sums, 1.0, bytemuck::cast_slice(addend));
}
