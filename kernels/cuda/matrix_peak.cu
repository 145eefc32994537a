// Nothing but independent products of ones on the tensor cores. Each thread writes the value that all its sums have
// reached, or NaN if they differ.
//
// Parameters: THREADS; OPERANDS (0 f16, 1 bf16, 2 TF32 or f64, 5 signed bytes); IS_HOPPER, and with it those of hopper.cuh.

#if !IS_HOPPER
#define SUMS 32
#if OPERANDS == 5
typedef int Sums[SUMS];

INLINE void multiply(int *sums, const uint ones, const real) {
    asm volatile("mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32 {%0,%1,%2,%3}, {%4,%4,%4,%4}, {%4,%4}, {%0,%1,%2,%3};"
                 : "+r"(sums[0]), "+r"(sums[1]), "+r"(sums[2]), "+r"(sums[3]) : "r"(ones));
}
#else
typedef real Sums[SUMS];

// 16 by 8 sums, over 32 bytes of terms or 8 of f64.
INLINE void multiply(real *sums, const uint ones, const real one) {
#if !F64
#if OPERANDS == 0
#define SHAPE "k16.row.col.f32.f16.f16.f32"
#elif OPERANDS == 1
#define SHAPE "k16.row.col.f32.bf16.bf16.f32"
#else
#define SHAPE "k8.row.col.f32.tf32.tf32.f32"
#endif
    asm volatile("mma.sync.aligned.m16n8" SHAPE " {%0,%1,%2,%3}, {%4,%4,%4,%4}, {%4,%4}, {%0,%1,%2,%3};"
                 : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3]) : "r"(ones));
#elif __CUDA_ARCH__ >= 900
    asm volatile("mma.sync.aligned.m16n8k8.row.col.f64.f64.f64.f64 {%0,%1,%2,%3}, {%4,%4,%4,%4}, {%4,%4}, {%0,%1,%2,%3};"
                 : "+d"(sums[0]), "+d"(sums[1]), "+d"(sums[2]), "+d"(sums[3]) : "d"(one));
#else
    UNROLL for (int nth = 0; nth < 4; nth++) {
        asm volatile("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%0,%1}, {%2}, {%2}, {%0,%1};"
                     : "+d"(sums[nth % 2 * 2]), "+d"(sums[nth % 2 * 2 + 1]) : "d"(one));
    }
#endif
}
#endif
#endif

// `ones` is a register of operands. An iteration is four instructions deep.
KERNEL(THREADS, 1) matrix_peak(real *out, const real one, const uint ones, const uint iterations) {
    Sums sums;
    // Sums that the compiler knew to be equal would be computed once.
    UNROLL for (int i = 0; i < SUMS; i++) sums[i] = i * one;
#if IS_HOPPER
    __shared__ __align__(1024) uint operand[TILE_N * 32];
    for (uint word = threadIdx.x; word < TILE_N * 32; word += THREADS) operand[word] = ones;
    fence_async_proxy();
    __syncthreads();
    const uint64 first = descriptor(shared_address(operand));
    pin(sums);
    for (uint iteration = 0; iteration < iterations; iteration++) {
        products_begin();
        UNROLL for (int step = 0; step < 4; step++) multiply(sums, first + 2 * step, first + 2 * step, 1);
        products_commit();
        await_products<1>();
    }
    await_products<0>();
    pin(sums);
#else
    for (uint iteration = 0; iteration < iterations; iteration++) {
        UNROLL for (int i = 0; i < 4 * SUMS; i += 4) multiply(sums + i % SUMS, ones, one);
    }
#endif
    bool are_equal = true;
    UNROLL for (int i = 0; i < SUMS; i++) are_equal &= sums[i] - i == sums[0];
    out[blockIdx.x * THREADS + threadIdx.x] = are_equal ? sums[0] : __uint_as_float(~0u);
}
