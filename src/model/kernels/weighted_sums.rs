//! The one kernel that costs rows x columns x rank: a matrix product, `exp` and a second matrix
//! product, fused so that the logits never leave the first-level cache.
//!
//! With inputs as the subjects it gives the softmax's sums and the input factors' gradient. With
//! the roles swapped it gives the gradients of the biases and the output factors. Computing the
//! logits twice costs less than storing them, and no two threads ever add to the same sum.

use std::f32::consts::LOG2_E;

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch};
use rayon::prelude::*;

use super::vector::exp2;

/// Subjects in one task: four vectors of AVX-512, or several rounds of two narrower ones.
const TILE: usize = 64;
/// Others whose weights are held at once: 64 x 64 f32s are 16 KB.
const BLOCK: usize = 64;
/// Others, or factors, whose sums are in registers at once.
const GROUP: usize = 4;

/// Points in the space of the factors, each with an offset to its logits.
pub(super) struct Points {
    pub rank: usize,
    /// `rank` values for each point.
    pub factors: Vec<f32>,
    pub offsets: Vec<f32>,
}

/// For each subject, sums over all the others.
pub(super) struct Sums {
    /// Of `weight = exp(subject.offset + other.offset + subject.factors . other.factors)`.
    pub weights: Vec<f64>,
    /// Of `weight * other.factors`: `rank` values for each subject, if they were asked for.
    pub factors: Vec<f32>,
}

pub(super) fn weighted_sums(subjects: &Points, others: &Packed, with_factors: bool) -> Sums {
    weighted_sums_at(Level::new(), subjects, others, with_factors)
}

fn weighted_sums_at(level: Level, subjects: &Points, others: &Packed, with_factors: bool) -> Sums {
    let count = subjects.offsets.len();
    let tiles: Vec<Sums> = (0..count.div_ceil(TILE))
        .into_par_iter()
        .map(|tile| {
            let subject_range = tile * TILE..count.min((tile + 1) * TILE);
            let mut sums = Sums { weights: Vec::new(), factors: Vec::new() };
            dispatch!(level, simd => {
                sum_tile(simd, subjects, subject_range, others, with_factors, &mut sums);
            });
            sums
        })
        .collect();
    Sums {
        weights: tiles.iter().flat_map(|tile| &tile.weights).copied().collect(),
        factors: tiles.iter().flat_map(|tile| &tile.factors).copied().collect(),
    }
}

/// The others, padded to whole blocks and laid out in the order that each product reads them.
pub(super) struct Packed {
    /// The rank, rounded up to whole groups.
    rank: usize,
    /// In base 2. Padding is so low that its weight is as good as zero.
    offsets: Vec<f32>,
    /// `[group of others][factor][other in the group]`
    by_other: Vec<[f32; GROUP]>,
    /// `[block][group of factors][other in the block][factor in the group]`
    by_factor: Vec<[f32; GROUP]>,
}

impl Packed {
    pub fn new(points: &Points) -> Self {
        let (rank, count) =
            (points.rank.next_multiple_of(GROUP), points.offsets.len().next_multiple_of(BLOCK));
        let mut offsets: Vec<f32> = points.offsets.iter().map(|offset| offset * LOG2_E).collect();
        offsets.resize(count, f32::NEG_INFINITY);
        let mut by_other = vec![[0.0; GROUP]; count * rank / GROUP];
        let mut by_factor = by_other.clone();
        for (other, factors) in points.factors.chunks_exact(points.rank).enumerate() {
            for (factor, &value) in factors.iter().enumerate() {
                by_other[other / GROUP * rank + factor][other % GROUP] = value;
                by_factor[(other / BLOCK * rank + factor) / GROUP * BLOCK + other % BLOCK]
                    [factor % GROUP] = value;
            }
        }
        Self { rank, offsets, by_other, by_factor }
    }
}

#[inline(always)]
fn sum_tile<S: Simd>(
    simd: S,
    subjects: &Points,
    tile: std::ops::Range<usize>,
    others: &Packed,
    with_factors: bool,
    sums: &mut Sums,
) {
    // As many vectors of subjects as leave room for GROUP sums of each in the registers.
    if S::f32s::LEN == 16 {
        return sum_lanes::<S, 4>(simd, subjects, tile, others, with_factors, sums);
    }
    let lanes = 2 * S::f32s::LEN;
    for first in tile.clone().step_by(lanes) {
        sum_lanes::<S, 2>(
            simd,
            subjects,
            first..tile.end.min(first + lanes),
            others,
            with_factors,
            sums,
        );
    }
}

/// Appends the sums of up to `VECTORS` vectors of subjects, one subject to a lane.
#[inline(always)]
fn sum_lanes<S: Simd, const VECTORS: usize>(
    simd: S,
    subjects: &Points,
    range: std::ops::Range<usize>,
    others: &Packed,
    with_factors: bool,
    sums: &mut Sums,
) {
    let (lanes, zero) = (S::f32s::LEN, [S::f32s::splat(simd, 0.0); VECTORS]);
    let (mut offsets, mut factors) = (zero, vec![zero; others.rank]);
    for (at, subject) in range.clone().enumerate() {
        offsets[at / lanes].as_mut_slice()[at % lanes] = subjects.offsets[subject] * LOG2_E;
        for (vectors, value) in
            factors.iter_mut().zip(&subjects.factors[subject * subjects.rank..][..subjects.rank])
        {
            vectors[at / lanes].as_mut_slice()[at % lanes] = value * LOG2_E;
        }
    }

    let (mut weight_sums, mut factor_sums, mut weights) =
        ([0.0; TILE], vec![zero; others.rank], [zero; BLOCK]);
    let block_values = BLOCK * others.rank / GROUP;
    let blocks =
        others.by_other.chunks_exact(block_values).zip(others.by_factor.chunks_exact(block_values));
    for (other_offsets, (by_other, by_factor)) in others.offsets.chunks_exact(BLOCK).zip(blocks) {
        let groups =
            other_offsets.as_chunks::<GROUP>().0.iter().zip(by_other.chunks_exact(others.rank));
        for (logits, (group_offsets, group)) in
            weights.as_chunks_mut::<GROUP>().0.iter_mut().zip(groups)
        {
            let mut start = [offsets; GROUP];
            for (vectors, &offset) in start.iter_mut().zip(group_offsets) {
                for vector in vectors {
                    *vector += offset;
                }
            }
            *logits = multiply_add::<S, VECTORS>(start, &factors, group);
        }

        let mut block_sums = zero;
        for vectors in &mut weights {
            for (sum, vector) in block_sums.iter_mut().zip(vectors) {
                *vector = exp2(simd, *vector);
                *sum += *vector;
            }
        }
        for (totals, vector) in weight_sums.chunks_exact_mut(lanes).zip(&block_sums) {
            totals
                .iter_mut()
                .zip(vector.as_slice())
                .for_each(|(total, &sum)| *total += f64::from(sum));
        }

        if with_factors {
            for (totals, group) in
                factor_sums.as_chunks_mut::<GROUP>().0.iter_mut().zip(by_factor.chunks_exact(BLOCK))
            {
                *totals = multiply_add::<S, VECTORS>(*totals, &weights, group);
            }
        }
    }

    sums.weights.extend(&weight_sums[..range.len()]);
    for at in (0..range.len()).filter(|_| with_factors) {
        sums.factors.extend(
            factor_sums[..subjects.rank]
                .iter()
                .map(|vectors| vectors[at / lanes].as_slice()[at % lanes]),
        );
    }
}

/// Both products' inner loop: `sums[g] += vectors[k] * scalars[k][g]`, over all k.
#[inline(always)]
fn multiply_add<S: Simd, const VECTORS: usize>(
    mut sums: [[S::f32s; VECTORS]; GROUP],
    vectors: &[[S::f32s; VECTORS]],
    scalars: &[[f32; GROUP]],
) -> [[S::f32s; VECTORS]; GROUP] {
    for (vectors, scalars) in vectors.iter().zip(scalars) {
        for (sums, &scalar) in sums.iter_mut().zip(scalars) {
            for (sum, vector) in sums.iter_mut().zip(vectors) {
                *sum = vector.mul_add(scalar, *sum);
            }
        }
    }
    sums
}

#[cfg(test)]
mod tests {
    use rand::Rng;

    use super::*;
    use crate::random::{Stream, generator};

    #[test]
    fn every_level_gives_the_plain_sums_at_ragged_sizes() {
        let mut generator = generator(1, Stream::Weights, 0);
        for (subjects, others, rank) in [(1, 1, 1), (65, 3, 5), (17, 130, 16), (200, 64, 19)] {
            let mut values =
                |count| (0..count).map(|_| generator.random_range(-1.0..1.0)).collect();
            let [subjects, others] = [subjects, others].map(|count| Points {
                rank,
                factors: values(count * rank),
                offsets: values(count),
            });
            for level in super::super::vector::levels() {
                let sums = weighted_sums_at(level, &subjects, &Packed::new(&others), true);
                for (subject, own) in subjects.factors.chunks(rank).enumerate() {
                    let (mut total, mut factors) = (0.0, vec![0.0; rank]);
                    for (theirs, offset) in others.factors.chunks(rank).zip(&others.offsets) {
                        let product: f32 =
                            own.iter().zip(theirs).map(|(own, theirs)| own * theirs).sum();
                        let weight = f64::from(subjects.offsets[subject] + offset + product).exp();
                        total += weight;
                        factors
                            .iter_mut()
                            .zip(theirs)
                            .for_each(|(sum, &factor)| *sum += weight * f64::from(factor));
                    }
                    assert!((sums.weights[subject] / total - 1.0).abs() < 1e-5);
                    for (&fast, plain) in sums.factors[subject * rank..].iter().zip(factors) {
                        assert!((f64::from(fast) - plain).abs() < 1e-5 * total);
                    }
                }
            }
        }
    }
}
