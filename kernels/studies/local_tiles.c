// Rung 4: the workgroup copies 16x16 tiles of a and b to local memory, where each element is used 16
// times. Tiles are padded with zeros, so no thread leaves before a barrier.

KERNEL(256, 1) local_tiles(GLOBAL const real *a, GLOBAL const real *b, GLOBAL real *c,
                           const uint m, const uint n, const uint k) {
    SHARED real of_a[16][16], of_b[16][16];
    const uint y = THREAD_ID / 16, x = THREAD_ID % 16;
    const uint row = GROUP_Y * 16 + y, col = GROUP_X * 16 + x;
    real sum = 0;
    uint first = 0;
    do {
        of_a[y][x] = row < m && first + x < k ? a[row * k + first + x] : 0;
        of_b[y][x] = col < n && first + y < k ? b[(first + y) * n + col] : 0;
        BARRIER();
        for (int i = 0; i < 16; i++) sum += of_a[y][i] * of_b[i][x];
        BARRIER();
        first += 16;
    } while (first < k);
    if (row < m && col < n) c[row * n + col] = sum;
}
