//! AVX-512 and AVX2 vectors.

use std::arch::x86_64::*;

use super::{MAX_LANES, Vector};

/// What differs only in the names of the intrinsics, followed by the type's own methods.
macro_rules! vector {
    ($name:ident($register:ty), $real:ty, $features:literal, $tile_vectors:literal,
     $splat:ident, $add:ident, $mul:ident, $fma:ident, $stream:ident; $($own:tt)*) => {
        #[derive(Clone, Copy)]
        #[repr(transparent)]
        pub(super) struct $name($register);

        impl Vector for $name {
            type Real = $real;
            const TILE_VECTORS: usize = $tile_vectors;

            #[inline(never)]
            #[target_feature(enable = $features)]
            unsafe fn enter<R>(body: impl FnOnce() -> R) -> R {
                body()
            }

            intrinsics! {
                fn splat(value: $real) -> Self { Self($splat(value)) }
                fn add(self, other: Self) -> Self { Self($add(self.0, other.0)) }
                fn mul(self, other: Self) -> Self { Self($mul(self.0, other.0)) }
                fn mul_add(self, factor: Self, addend: Self) -> Self {
                    Self($fma(self.0, factor.0, addend.0))
                }
                fn store_uncached(self, to: *mut $real) { $stream(to, self.0) }
                fn fence() { _mm_sfence() }
                fn prefetch(at: *const $real) { _mm_prefetch::<_MM_HINT_T0>(at.cast()) }
                fn prefetch_far(at: *const $real) { _mm_prefetch::<_MM_HINT_T1>(at.cast()) }
                $($own)*
            }
        }
    };
}

/// An AVX-512 mask of the first `count` lanes.
#[inline(always)]
fn bits(count: usize) -> u32 {
    (1 << count) - 1
}

/// An AVX2 mask of the first `words` 32-bit words, of which there are 8.
#[inline(always)]
unsafe fn words(words: usize) -> __m256i {
    static RAMP: [i32; 16] = [-1, -1, -1, -1, -1, -1, -1, -1, 0, 0, 0, 0, 0, 0, 0, 0];
    // SAFETY: 8 words follow each of the first 9.
    unsafe { _mm256_loadu_si256(RAMP.as_ptr().add(8 - words).cast()) }
}

/// Stores the first `words` of 8. AVX2's masked store takes AMD's processors over ten cycles.
#[inline(always)]
unsafe fn store_words(mut to: *mut f32, words: usize, all: __m256) {
    // SAFETY: the caller vouches for AVX2 and for `words` at `to`, to which the stores add up.
    unsafe {
        if words == 8 {
            return _mm256_storeu_ps(to, all);
        }
        let mut rest = _mm256_castps256_ps128(all);
        if words & 4 != 0 {
            _mm_storeu_ps(to, rest);
            (to, rest) = (to.add(4), _mm256_extractf128_ps::<1>(all));
        }
        if words & 2 != 0 {
            to.cast::<f64>()
                .write_unaligned(_mm_cvtsd_f64(_mm_castps_pd(rest)));
            (to, rest) = (to.add(2), _mm_movehl_ps(rest, rest));
        }
        if words & 1 != 0 {
            to.write(_mm_cvtss_f32(rest));
        }
    }
}

vector! {
    F32x16(__m512), f32, "avx512f,avx2,fma", 4,
    _mm512_set1_ps, _mm512_add_ps, _mm512_mul_ps, _mm512_fmadd_ps, _mm512_stream_ps;
    fn load_first(from: *const f32, count: usize) -> Self {
        Self(_mm512_maskz_loadu_ps(bits(count) as u16, from))
    }
    fn store_first(self, to: *mut f32, count: usize) {
        _mm512_mask_storeu_ps(to, bits(count) as u16, self.0)
    }
    fn zip(self, other: Self) -> [Self; 2] {
        let low = _mm512_setr_epi32(0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
        let high = _mm512_add_epi32(low, _mm512_set1_epi32(8));
        [
            Self(_mm512_permutex2var_ps(self.0, low, other.0)),
            Self(_mm512_permutex2var_ps(self.0, high, other.0)),
        ]
    }
}

vector! {
    F64x8(__m512d), f64, "avx512f,avx2,fma", 4,
    _mm512_set1_pd, _mm512_add_pd, _mm512_mul_pd, _mm512_fmadd_pd, _mm512_stream_pd;
    fn load_first(from: *const f64, count: usize) -> Self {
        Self(_mm512_maskz_loadu_pd(bits(count) as u8, from))
    }
    fn store_first(self, to: *mut f64, count: usize) {
        _mm512_mask_storeu_pd(to, bits(count) as u8, self.0)
    }
    fn zip(self, other: Self) -> [Self; 2] {
        let low = _mm512_setr_epi64(0, 8, 1, 9, 2, 10, 3, 11);
        let high = _mm512_add_epi64(low, _mm512_set1_epi64(4));
        [
            Self(_mm512_permutex2var_pd(self.0, low, other.0)),
            Self(_mm512_permutex2var_pd(self.0, high, other.0)),
        ]
    }
}

vector! {
    F32x8(__m256), f32, "avx2,fma", 2,
    _mm256_set1_ps, _mm256_add_ps, _mm256_mul_ps, _mm256_fmadd_ps, _mm256_stream_ps;
    fn load_first(from: *const f32, count: usize) -> Self {
        Self(_mm256_maskload_ps(from, words(count)))
    }
    fn store_first(self, to: *mut f32, count: usize) {
        store_words(to, count, self.0)
    }
    fn zip(self, other: Self) -> [Self; 2] {
        let (low, high) = (_mm256_unpacklo_ps(self.0, other.0), _mm256_unpackhi_ps(self.0, other.0));
        [
            Self(_mm256_permute2f128_ps::<0x20>(low, high)),
            Self(_mm256_permute2f128_ps::<0x31>(low, high)),
        ]
    }
    fn transpose(square: &mut [Self; MAX_LANES]) {
        // Only the first step crosses between the halves of a register.
        let before = *square;
        for row in 0..4 {
            let (upper, lower) = (before[row].0, before[row + 4].0);
            square[row].0 = _mm256_permute2f128_ps::<0x20>(upper, lower);
            square[row + 4].0 = _mm256_permute2f128_ps::<0x31>(upper, lower);
        }
        for _ in 0..2 {
            let before = *square;
            for (from, to) in [(0, 0), (1, 2), (4, 4), (5, 6)] {
                square[to].0 = _mm256_unpacklo_ps(before[from].0, before[from + 2].0);
                square[to + 1].0 = _mm256_unpackhi_ps(before[from].0, before[from + 2].0);
            }
        }
    }
}

vector! {
    F64x4(__m256d), f64, "avx2,fma", 2,
    _mm256_set1_pd, _mm256_add_pd, _mm256_mul_pd, _mm256_fmadd_pd, _mm256_stream_pd;
    fn load_first(from: *const f64, count: usize) -> Self {
        Self(_mm256_maskload_pd(from, words(2 * count)))
    }
    fn store_first(self, to: *mut f64, count: usize) {
        store_words(to.cast(), 2 * count, _mm256_castpd_ps(self.0))
    }
    fn zip(self, other: Self) -> [Self; 2] {
        let (low, high) = (_mm256_unpacklo_pd(self.0, other.0), _mm256_unpackhi_pd(self.0, other.0));
        [
            Self(_mm256_permute2f128_pd::<0x20>(low, high)),
            Self(_mm256_permute2f128_pd::<0x31>(low, high)),
        ]
    }
}
