//! NEON vectors.

use std::arch::aarch64::*;

use super::Vector;

macro_rules! vector {
    ($name:ident($register:ty), $real:ty, $splat:ident, $add:ident, $mul:ident, $fma:ident,
     $low:ident, $high:ident) => {
        #[derive(Clone, Copy)]
        #[repr(transparent)]
        pub(super) struct $name($register);

        impl Vector for $name {
            type Real = $real;
            const TILE_VECTORS: usize = 4;

            #[inline(never)]
            #[target_feature(enable = "neon")]
            unsafe fn enter<R>(body: impl FnOnce() -> R) -> R {
                body()
            }

            intrinsics! {
                fn splat(value: $real) -> Self { Self($splat(value)) }
                fn add(self, other: Self) -> Self { Self($add(self.0, other.0)) }
                fn mul(self, other: Self) -> Self { Self($mul(self.0, other.0)) }
                fn mul_add(self, factor: Self, addend: Self) -> Self {
                    Self($fma(addend.0, self.0, factor.0))
                }
                fn zip(self, other: Self) -> [Self; 2] {
                    [Self($low(self.0, other.0)), Self($high(self.0, other.0))]
                }
            }
        }
    };
}

vector! {
    F32x4(float32x4_t), f32, vdupq_n_f32, vaddq_f32, vmulq_f32, vfmaq_f32, vzip1q_f32, vzip2q_f32
}
vector! {
    F64x2(float64x2_t), f64, vdupq_n_f64, vaddq_f64, vmulq_f64, vfmaq_f64, vzip1q_f64, vzip2q_f64
}
