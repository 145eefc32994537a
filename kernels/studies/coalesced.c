// Rung 3: neighbouring threads take neighbouring columns. They read one element of a and one line of
// b between them, and write one line of c.

KERNEL(256, 1) coalesced(GLOBAL const real *a, GLOBAL const real *b, GLOBAL real *c,
                         const uint m, const uint n, const uint k) {
    const uint row = GROUP_Y * 16 + THREAD_ID / 16;
    const uint col = GROUP_X * 16 + THREAD_ID % 16;
    if (row >= m || col >= n) return;
    real sum = 0;
    for (uint i = 0; i < k; i++) sum += a[row * k + i] * b[i * n + col];
    c[row * n + col] = sum;
}
