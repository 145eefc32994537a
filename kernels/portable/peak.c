// Nothing but independent multiply-adds, to measure the peak arithmetic rate.
//
// Parameters: THREADS, CHAINS (independent values per thread), STEPS (per iteration).
//
// With scale = shift = 1, chain j ends at j + STEPS * iterations. They are arguments, so that the
// compiler cannot know that.

KERNEL(THREADS, 1) peak(GLOBAL real *output, const real scale, const real shift,
                        const uint iterations) {
    real chain[CHAINS];
    UNROLL for (int j = 0; j < CHAINS; j++) chain[j] = j + (scale - shift) * THREAD_ID;
    for (uint i = 0; i < iterations; i++) {
        UNROLL for (int step = 0; step < STEPS; step++) {
            UNROLL for (int j = 0; j < CHAINS; j++) chain[j] = chain[j] * scale + shift;
        }
    }
    real sum = 0;
    UNROLL for (int j = 0; j < CHAINS; j++) sum += chain[j];
    output[WORKGROUP_ID * THREADS + THREAD_ID] = sum;
}
