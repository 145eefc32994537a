// Gives C the names that WGSL has for numbers, so that printed kernels read alike in both, and converts
// between the types in memory and those that compute. A narrow element is the low bits of a word.
//
// Parameters: USES_F64 and USES_I64.

typedef float f32;
typedef int i32;
typedef unsigned int u32;
typedef float4 f32x4;
typedef int4 i32x4;
typedef uint2 u32x2;
#define f32(x) ((f32)(x))
#define i32(x) ((i32)(x))
#define u32(x) ((u32)(x))

#if USES_F64
typedef double f64;
typedef double2 f64x2;
#define f64(x) ((f64)(x))
#endif

#if USES_I64
typedef int64 i64;
typedef uint64 u64;
typedef int64x2 i64x2;
#define i64(x) ((i64)(x))
#define u64(x) ((u64)(x))
#endif

INLINE f32 widen_f16(const u32 bits) { return from_f16((unsigned short)bits); }
INLINE f32 widen_bf16(const u32 bits) { return AS_FLOAT(bits << 16); }
INLINE i32 widen_u8(const u32 bits) { return bits & 0xff; }
INLINE i32 widen_bool(const u32 bits) { return (bits & 0xff) != 0; }

INLINE u32 narrow_f16(const f32 x) { return to_f16(x); }
INLINE u32 narrow_u8(const i32 x) { return x & 0xff; }
INLINE u32 narrow_bool(const i32 x) { return x != 0; }

// Unlike fmax and fmin, LARGER and SMALLER give NaN if either is NaN. RECIPROCAL is for numbers near 1.
#define LARGER_f64(x, y) (x > y || x != x ? x : y)
#define SMALLER_f64(x, y) (x < y || x != x ? x : y)
#define RECIPROCAL_f64(x) (1 / (x))

#if defined(__CUDACC__) && __CUDA_ARCH__ >= 800
#define INSTRUCTION(name, type, result, text)                   \
    INLINE type name(const f32 x, const f32 y) {                \
        type z;                                                 \
        asm(text : result(z) : "f"(x), "f"(y));                 \
        return z;                                               \
    }
INSTRUCTION(pair_f16, u32, "=r", "cvt.rn.f16x2.f32 %0, %2, %1;")
INSTRUCTION(pair_bf16, u32, "=r", "cvt.rn.bf16x2.f32 %0, %2, %1;")
INSTRUCTION(LARGER_f32, f32, "=f", "max.NaN.f32 %0, %1, %2;")
INSTRUCTION(SMALLER_f32, f32, "=f", "min.NaN.f32 %0, %1, %2;")
INLINE u32 narrow_bf16(const f32 x) { return pair_bf16(x, 0); }

INLINE f32 RECIPROCAL_f32(f32 x) {
    asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
}
#else
INLINE u32 narrow_bf16(const f32 x) {
    const u32 bits = AS_BITS(x);
    return (bits & 0x7fffffff) > 0x7f800000 ? 0x7fc0 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

INLINE u32 pair_f16(const f32 x, const f32 y) { return narrow_f16(x) | narrow_f16(y) << 16; }
INLINE u32 pair_bf16(const f32 x, const f32 y) { return narrow_bf16(x) | narrow_bf16(y) << 16; }
#define LARGER_f32 LARGER_f64
#define SMALLER_f32 SMALLER_f64
#define RECIPROCAL_f32 RECIPROCAL_f64
#endif
