//! The processor's own instructions: its widest vectors, and prefetching.

use fearless_simd::{Level, dispatch};

/// Runs `work`, compiled for this processor's widest vectors. Only code that is inlined into `work`
/// is compiled that way, so kernels use `#[inline(always)]` and plain `for` loops.
#[inline(always)]
pub(crate) fn simd<R>(work: impl FnOnce() -> R) -> R {
    dispatch!(Level::new(), _ => work())
}

/// Starts to load `value` into the L2 cache, which can have more misses in flight than L1 can.
#[inline(always)]
pub(crate) fn prefetch<T: Copy>(value: &T) {
    #[cfg(target_arch = "x86_64")]
    {
        use std::arch::x86_64::{_MM_HINT_T1, _mm_prefetch};

        fearless_simd::kernel!(
            #[inline(always)]
            fn load(_sse2: Sse2, line: *const i8) {
                _mm_prefetch::<_MM_HINT_T1>(line);
            }
        );
        if let Some(sse2) = Level::baseline().as_sse2() {
            load(sse2, std::ptr::from_ref(value).cast());
        }
    }
    // Stable Rust has no prefetch on other targets. A read whose result is unused comes close.
    #[cfg(not(target_arch = "x86_64"))]
    std::hint::black_box(*value);
}
