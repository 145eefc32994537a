// Rung 5: the workgroup computes 64x64 elements, and each thread 4x4 of them, 16 apart, in registers.
// Eight reads of local memory then feed 16 multiply-adds, where rung 4 needs 32.

KERNEL(256, 1) register_blocks(GLOBAL const real *a, GLOBAL const real *b, GLOBAL real *c,
                               const uint m, const uint n, const uint k) {
    SHARED real of_a[64][16], of_b[16][64];
    const uint y = THREAD_ID / 16, x = THREAD_ID % 16;
    const uint row = GROUP_Y * 64 + y, col = GROUP_X * 64 + x;
    real sums[4][4] = {{0}};
    uint first = 0;
    do {
        UNROLL for (int p = 0; p < 64; p += 16) {
            of_a[y + p][x] = row + p < m && first + x < k ? a[(row + p) * k + first + x] : 0;
            of_b[y][x + p] = col + p < n && first + y < k ? b[(first + y) * n + col + p] : 0;
        }
        BARRIER();
        UNROLL for (int i = 0; i < 16; i++) {
            UNROLL for (int p = 0; p < 4; p++) {
                UNROLL for (int q = 0; q < 4; q++) {
                    sums[p][q] += of_a[y + 16 * p][i] * of_b[i][x + 16 * q];
                }
            }
        }
        BARRIER();
        first += 16;
    } while (first < k);
    UNROLL for (int p = 0; p < 4; p++) {
        UNROLL for (int q = 0; q < 4; q++) {
            const uint r = row + 16 * p, s = col + 16 * q;
            if (r < m && s < n) c[r * n + s] = sums[p][q];
        }
    }
}
