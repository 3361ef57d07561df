//! Arithmetic that the kernels share, in plain loops that compile to vector instructions.
//!
//! Sums run in a fixed number of lanes, with no fused multiply-add, so every processor gives the
//! same bits.

use fearless_simd::{f32x16, f64x8, prelude::*};

use crate::support::simd::simd;

/// The widest vector, in f32s.
pub const LANES: usize = 16;
/// Classes come in tiles of this many, so that one compiled kernel serves any number of them.
pub const TILE: usize = 32;

/// e^x for x between -87 and 87, with a relative error below 3e-7 x (1 + |x|).
#[inline(always)]
pub fn exp(x: f32) -> f32 {
    // Adding 1.5 x 2^23 rounds to a whole number, and leaves that number in the low bits.
    const ROUNDER: f32 = 12_582_912.0;
    let exponent = x * std::f32::consts::LOG2_E;
    let rounded = exponent + ROUNDER;
    let f = exponent - (rounded - ROUNDER);
    // The fit of 2^f on -0.5..0.5 with the least relative error.
    #[expect(clippy::approx_constant, reason = "the fit moves it off ln 2")]
    let power = 1.0
        + f * (0.693147
            + f * (0.24022242 + f * (0.05550734 + f * (0.009671518 + f * 0.0013264735))));
    power * f32::from_bits((rounded.to_bits() << 23).wrapping_add(1_f32.to_bits()))
}

/// ln x, with an error below 3e-7 x max(1, |ln x|). For 0 it gives about -88.
#[inline(always)]
pub fn ln(x: f32) -> f32 {
    // x = m 2^exponent, with m between sqrt(1/2) and sqrt(2), and ln m = 2 artanh(z).
    let exponent =
        (x.to_bits().wrapping_sub(std::f32::consts::FRAC_1_SQRT_2.to_bits()) as i32) >> 23;
    let m = f32::from_bits(x.to_bits().wrapping_sub((exponent << 23) as u32));
    let z = (m - 1.0) / (m + 1.0);
    let series = 2.0 + z * z * (2.0 / 3.0 + z * z * (2.0 / 5.0 + z * z * (2.0 / 7.0)));
    exponent as f32 * std::f32::consts::LN_2 + z * series
}

/// [`ln`] with enough terms for an f64: the error is below 5e-16 x max(1, |ln x|). x must be a
/// positive normal number, or NaN.
#[inline(always)]
pub fn wide_ln(x: f64) -> f64 {
    const TERMS: u8 = 10;
    let lowest_m = std::f64::consts::FRAC_1_SQRT_2.to_bits();
    let exponent = (x.to_bits().wrapping_sub(lowest_m) as i64) >> 52;
    let m = f64::from_bits(x.to_bits().wrapping_sub((exponent << 52) as u64));
    let z = (m - 1.0) / (m + 1.0);
    let mut series = 0.0;
    for term in (0..TERMS).rev() {
        series = 2.0 / f64::from(2 * term + 1) + z * z * series;
    }
    if x.is_nan() { x } else { f64::from(exponent as i32) * std::f64::consts::LN_2 + z * series }
}

/// Replaces each of `values` with its [`wide_ln`].
pub fn wide_ln_each(values: &mut [f64]) {
    simd(
        #[inline(always)]
        || {
            for value in values {
                *value = wide_ln(*value);
            }
        },
    )
}

/// Reduces `lanes` to one value, by combining their two halves repeatedly. `N` is a power of two.
#[inline(always)]
fn fold_lanes<T: Copy, const N: usize>(mut lanes: [T; N], combine: impl Fn(T, T) -> T) -> T {
    let mut width = N / 2;
    while width > 0 {
        for lane in 0..width {
            lanes[lane] = combine(lanes[lane], lanes[lane + width]);
        }
        width /= 2;
    }
    lanes[0]
}

/// Combines `values` in lanes, each of which begins at `start`.
#[inline(always)]
fn reduce(values: &[f32], start: f32, combine: impl Fn(f32, f32) -> f32) -> f32 {
    let (vectors, rest) = values.as_chunks::<LANES>();
    let mut lanes = [start; LANES];
    for vector in vectors {
        for lane in 0..LANES {
            lanes[lane] = combine(lanes[lane], vector[lane]);
        }
    }
    let whole = if vectors.is_empty() { start } else { fold_lanes(lanes, &combine) };
    rest.iter().copied().fold(whole, combine)
}

#[inline(always)]
pub fn sum(values: &[f32]) -> f32 {
    reduce(values, 0.0, |a, b| a + b)
}

#[inline(always)]
pub fn highest(values: &[f32]) -> f32 {
    reduce(values, f32::MIN, |a, b| if a > b { a } else { b })
}

/// `N` values, aligned to a cache line.
#[derive(Clone, Copy)]
#[repr(align(64))]
pub struct Vector<const N: usize>(pub [f32; N]);

pub type Tile = Vector<TILE>;

impl<const N: usize> Default for Vector<N> {
    fn default() -> Self {
        Self::ZERO
    }
}

impl<const N: usize> Vector<N> {
    pub const ZERO: Self = Self([0.0; N]);

    /// The rows of a matrix that is `width` wide, each padded with zeros to whole vectors.
    pub fn pack(matrix: &[f32], width: usize) -> Vec<Self> {
        let mut vectors = vec![Self::ZERO; matrix.len() / width * width.div_ceil(N)];
        for (row, vectors) in matrix.chunks(width).zip(vectors.chunks_mut(width.div_ceil(N))) {
            for (values, vector) in row.chunks(N).zip(vectors) {
                vector.0[..values.len()].copy_from_slice(values);
            }
        }
        vectors
    }

    /// One row that [`Self::pack`] made, without its padding.
    pub fn unpack(row: &[Self], width: usize) -> impl Iterator<Item = f32> {
        row.iter().flat_map(|vector| vector.0).take(width)
    }

    #[inline(always)]
    pub fn zip_with(mut self, other: &Self, combine: impl Fn(f32, f32) -> f32) -> Self {
        for at in 0..N {
            self.0[at] = combine(self.0[at], other.0[at]);
        }
        self
    }

    #[inline(always)]
    pub fn times(self, other: &Self) -> Self {
        self.zip_with(other, |a, b| a * b)
    }

    #[inline(always)]
    pub fn add_scaled(&mut self, scale: f32, addend: &Self) {
        *self = self.zip_with(addend, |sum, addend| sum + scale * addend);
    }
}

impl Tile {
    /// The dot product, in explicit vectors: the compiler's own vectorization has a third of the
    /// speed.
    #[inline(always)]
    pub fn dot<S: Simd>(&self, other: &Self, simd: S) -> f32 {
        let products = self.times(other).0;
        (f32x16::from_slice(simd, &products[..LANES])
            + f32x16::from_slice(simd, &products[LANES..]))
        .reduce_sum()
    }

    #[inline(always)]
    pub fn highest<S: Simd>(&self, simd: S) -> f32 {
        f32x16::from_slice(simd, &self.0[..LANES])
            .max(f32x16::from_slice(simd, &self.0[LANES..]))
            .reduce_max()
    }

    #[inline(always)]
    pub fn wide_dot<S: Simd>(&self, other: &Self, simd: S) -> f64 {
        let mut sum = f64x8::splat(simd, 0.0);
        for (own, other) in self.0.chunks_exact(LANES).zip(other.0.chunks_exact(LANES)) {
            let (own_low, own_high) = f32x16::from_slice(simd, own).widen();
            let (other_low, other_high) = f32x16::from_slice(simd, other).widen();
            sum += own_low * other_low + own_high * other_high;
        }
        sum.reduce_sum()
    }
}

/// Splits the first `length` items off `slice`, to give each task its own part.
pub fn take<'a, T>(slice: &mut &'a mut [T], length: usize) -> &'a mut [T] {
    slice.split_off_mut(..length).expect("the tasks' parts add up to the whole")
}

/// The first `length` values of each of `buffers`, which grow if they must.
#[inline(always)]
pub fn resized<const N: usize>(buffers: &mut [Vec<f32>; N], length: usize) -> [&mut [f32]; N] {
    for buffer in &mut *buffers {
        buffer.resize(length, 0.0);
    }
    buffers.each_mut().map(|buffer| &mut buffer[..length])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_wide_logarithm_follows_the_standard_library() {
        let numbers = Vec::from_iter((-200_000..200_000).map(|at| (f64::from(at) / 999.0).exp()));
        let mut logarithms = [&numbers[..], &[f64::NAN]].concat();
        wide_ln_each(&mut logarithms);
        assert!(logarithms[numbers.len()].is_nan());
        for (number, logarithm) in numbers.into_iter().zip(logarithms) {
            assert!((logarithm - number.ln()).abs() < 5e-16 * number.ln().abs().max(1.0));
        }
    }

    #[test]
    fn exp_and_ln_follow_the_standard_library() {
        for x in (-86_000..86_000).map(|thousandths| thousandths as f32 / 1000.0) {
            let error = f64::from(exp(x)) / f64::from(x).exp() - 1.0;
            assert!(error.abs() < 3e-7 * (1.0 + f64::from(x.abs())), "exp {x}");
            let expected = f64::from(x.exp()).ln();
            assert!(
                (f64::from(ln(x.exp())) - expected).abs() < 3e-7 * expected.abs().max(1.0),
                "ln {x}"
            );
        }
        assert!(exp(0.0) == 1.0 && exp(f32::NAN).is_nan());
    }
}
