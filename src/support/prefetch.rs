//! Asks for memory before it is read, so that the wait overlaps other work.

/// Starts to load `value` into the second-level cache, which can wait for more lines than the first.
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
        if let Some(sse2) = fearless_simd::Level::baseline().as_sse2() {
            load(sse2, std::ptr::from_ref(value).cast());
        }
    }
    // Stable Rust has no such instruction elsewhere. A read that nothing waits for comes close.
    #[cfg(not(target_arch = "x86_64"))]
    std::hint::black_box(*value);
}
