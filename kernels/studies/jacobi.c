// One Jacobi substep on a square grid: an inner cell becomes the mean of its four neighbours, and an
// edge cell stays.

KERNEL(256, 1) jacobi(GLOBAL const real *before, GLOBAL real *after, const uint side) {
    const uint y = GROUP_Y * 16 + THREAD_ID / 16, x = GROUP_X * 16 + THREAD_ID % 16;
    if (y >= side || x >= side) return;
    const uint i = y * side + x;
    if (y == 0 || x == 0 || y == side - 1 || x == side - 1) {
        after[i] = before[i];
    } else {
        after[i] = 0.25f * ((before[i - 1] + before[i + 1]) + (before[i - side] + before[i + side]));
    }
}
