//! Arithmetic that the kernels share, written so that it compiles to vector instructions.

use fearless_simd::prelude::*;

use crate::model::parameter::Penalty;

/// 2^x, within 2.5e-7 of its value. x is held to -100..100, so nothing is subnormal or infinite.
#[inline(always)]
pub(super) fn exp2<S: Simd>(simd: S, x: S::f32s) -> S::f32s {
    // Adding 1.5 x 2^23 rounds to a whole number, and leaves that number in the low bits.
    const ROUNDER: f32 = 12_582_912.0;
    // From f^5 down to f: the fit of 2^f - 1 on -0.5..0.5 with the least relative error.
    #[expect(clippy::approx_constant, reason = "the fit moves it off ln 2")]
    const POLYNOMIAL: [f32; 5] = [0.0013264735, 0.009671518, 0.05550734, 0.24022242, 0.693147];
    let x = x.max(-100.0).min(100.0);
    let rounded = x + ROUNDER;
    let fraction = x - (rounded - ROUNDER);
    let mut power = S::f32s::splat(simd, POLYNOMIAL[0]);
    for coefficient in &POLYNOMIAL[1..] {
        power = power.mul_add(fraction, *coefficient);
    }
    S::f32s::from_bits(power.mul_add(fraction, 1.0).to_bits() + (rounded.to_bits() << 23))
}

/// ln x, within 3e-7 of its size or of 1, for a positive x that is not subnormal.
#[inline(always)]
pub(super) fn ln(x: f32) -> f32 {
    // x = m 2^exponent, with m between the roots of 1/2 and 2, and ln m = 2 artanh(z).
    let exponent =
        (x.to_bits().wrapping_sub(std::f32::consts::FRAC_1_SQRT_2.to_bits()) as i32) >> 23;
    let m = f32::from_bits(x.to_bits().wrapping_sub((exponent << 23) as u32));
    let z = (m - 1.0) / (m + 1.0);
    let series = 2.0 + z * z * (2.0 / 3.0 + z * z * (2.0 / 5.0 + z * z * (2.0 / 7.0)));
    exponent as f32 * std::f32::consts::LN_2 + z * series
}

/// The widest vector, in f32s.
pub(super) const MOST_LANES: usize = 16;

/// Replaces each value with its `exp`. The length must be a multiple of [`MOST_LANES`].
#[inline(always)]
pub(super) fn exp_in_place<S: Simd>(simd: S, values: &mut [f32]) {
    for lanes in values.chunks_exact_mut(S::f32s::LEN) {
        exp2(simd, S::f32s::from_slice(simd, lanes) * std::f32::consts::LOG2_E).store_slice(lanes);
    }
}

/// The dot product, summed in lanes so that it compiles to vector instructions.
#[inline(always)]
pub(super) fn dot(left: &[f32], right: &[f32]) -> f32 {
    let ((left, left_rest), (right, right_rest)) =
        (left.as_chunks::<MOST_LANES>(), right.as_chunks::<MOST_LANES>());
    let mut sums = [0.0; MOST_LANES];
    for (left, right) in left.iter().zip(right) {
        (0..MOST_LANES).for_each(|lane| sums[lane] += left[lane] * right[lane]);
    }
    for width in [8, 4, 2, 1] {
        (0..width).for_each(|lane| sums[lane] += sums[lane + width]);
    }
    left_rest.iter().zip(right_rest).fold(sums[0], |sum, (left, right)| sum + left * right)
}

/// `sum += scale * addend`.
#[inline(always)]
pub(super) fn add_scaled(sum: &mut [f32], scale: f32, addend: &[f32]) {
    sum.iter_mut().zip(addend).for_each(|(sum, addend)| *sum += scale * addend);
}

/// Adds the gradient of `penalty` on `weights`.
#[inline(always)]
pub(super) fn add_penalty(gradients: &mut [f32], penalty: Penalty, weights: &[f32]) {
    let (discount, squares) = (penalty.discount as f32, penalty.squares as f32);
    if discount == 0.0 {
        return add_scaled(gradients, 2.0 * squares, weights);
    }
    for (gradient, weight) in gradients.iter_mut().zip(weights) {
        *gradient += weight * (discount / (weight * weight + 1.0).sqrt() + 2.0 * squares);
    }
}

/// The sum, in f64.
#[inline(always)]
pub(super) fn wide_sum(values: &[f32]) -> f64 {
    let (vectors, rest) = values.as_chunks::<8>();
    let mut sums = [0.0; 8];
    for vector in vectors {
        (0..8).for_each(|lane| sums[lane] += f64::from(vector[lane]));
    }
    let whole = if vectors.is_empty() { 0.0 } else { sums.iter().sum() };
    rest.iter().fold(whole, |sum, &value| sum + f64::from(value))
}

pub(in crate::model) fn log_sum_exp(logits: &[f64]) -> f64 {
    let highest = logits.iter().copied().fold(f64::NEG_INFINITY, f64::max);
    highest + logits.iter().map(|logit| (logit - highest).exp()).sum::<f64>().ln()
}

/// Every set of vector instructions that this processor has, for tests to try each.
#[cfg(test)]
pub(super) fn levels() -> Vec<fearless_simd::Level> {
    use fearless_simd::Level;
    #[cfg(target_arch = "x86_64")]
    let avx2 = Level::new().as_avx2().map(Level::Avx2);
    #[cfg(not(target_arch = "x86_64"))]
    let avx2 = None;
    [Level::new(), Level::baseline()].into_iter().chain(avx2).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ln_follows_the_standard_library() {
        for x in (-86_000..86_000).map(|thousandths| (thousandths as f32 / 1000.0).exp()) {
            let expected = f64::from(x).ln();
            assert!((f64::from(ln(x)) - expected).abs() < 3e-7 * expected.abs().max(1.0), "{x}");
        }
    }

    #[test]
    fn exp2_follows_the_standard_library_at_every_level() {
        #[inline(always)]
        fn first_lane<S: Simd>(simd: S, x: f32) -> f32 {
            exp2(simd, S::f32s::splat(simd, x)).as_slice()[0]
        }
        for level in levels() {
            for x in (-99_000..99_000).step_by(7).map(|thousandths| thousandths as f32 / 1000.0) {
                let power = fearless_simd::dispatch!(level, simd => first_lane(simd, x));
                assert!(
                    (f64::from(power) / f64::from(x).exp2() - 1.0).abs() < 2.5e-7,
                    "2^{x} is not {power}"
                );
            }
        }
    }
}
