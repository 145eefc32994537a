// SUBSTEPS Jacobi substeps in one launch.
//
// Workgroups cannot wait for each other, so each takes its 16x16 cells with a halo of SUBSTEPS cells
// into local memory and repeats its neighbours' work there. Each substep spoils one more ring of the
// halo, and the last leaves just the 16x16 cells right.

#define WIDTH (16 + 2 * SUBSTEPS)

KERNEL(256, 1) jacobi_fused(GLOBAL const real *before, GLOBAL real *after, const uint side) {
    SHARED real cells[2][WIDTH * WIDTH];
    const int top = (int)GROUP_Y * 16 - SUBSTEPS, left = (int)GROUP_X * 16 - SUBSTEPS;
    const int last = side - 1;
    for (int i = THREAD_ID; i < WIDTH * WIDTH; i += 256) {
        const int y = top + i / WIDTH, x = left + i % WIDTH;
        cells[0][i] = min(y, x) >= 0 && max(y, x) <= last ? before[y * side + x] : 0;
    }
    BARRIER();
    for (int substep = 0; substep < SUBSTEPS; substep++) {
        LOCAL const real *old = cells[substep % 2];
        for (int i = THREAD_ID; i < WIDTH * WIDTH; i += 256) {
            const int y = i / WIDTH, x = i % WIDTH;
            const bool has_neighbours = min(y, x) > 0 && max(y, x) < WIDTH - 1;
            const bool is_inner = min(top + y, left + x) > 0 && max(top + y, left + x) < last;
            cells[1 - substep % 2][i] =
                has_neighbours && is_inner
                    ? 0.25f * ((old[i - 1] + old[i + 1]) + (old[i - WIDTH] + old[i + WIDTH]))
                    : old[i];
        }
        BARRIER();
    }
    const int y = SUBSTEPS + THREAD_ID / 16, x = SUBSTEPS + THREAD_ID % 16;
    if (max(top + y, left + x) <= last) {
        after[(top + y) * side + left + x] = cells[SUBSTEPS % 2][y * WIDTH + x];
    }
}
