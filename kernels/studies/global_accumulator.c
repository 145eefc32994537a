// Rung 1: a thread per element of c, which adds each term to global memory.

KERNEL(256, 1) global_accumulator(GLOBAL const real *a, GLOBAL const real *b, GLOBAL real *c,
                                  const uint m, const uint n, const uint k) {
    const uint row = GROUP_Y * 16 + THREAD_ID % 16;
    const uint col = GROUP_X * 16 + THREAD_ID / 16;
    if (row >= m || col >= n) return;
    c[row * n + col] = 0;
    for (uint i = 0; i < k; i++) c[row * n + col] += a[row * k + i] * b[i * n + col];
}
