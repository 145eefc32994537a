// c = the largest a over k, or NaN if any is NaN.
//
// Parameters: THREADS (a power of two) and TERMS (loads in flight per thread).
//
// The arguments, the schedule and the mapping to threads are those of direct.c. `b` and `alpha` are
// unused, and a `beta` other than 0 says that c holds the largest of earlier terms.
//
// A term may count twice, so the last one of the split stands in for those past its end.

typedef struct {
    uint lanes, along_k, k_per_split;
    int split_stride;
} Schedule;

KERNEL(THREADS, 1) largest(GLOBAL const OF_A(stored) *RESTRICT a, GLOBAL const OF_B(stored) *RESTRICT b,
                           GLOBAL OF_C(stored) *RESTRICT c, const Problem problem,
                           const Schedule schedule, const real alpha, const real beta) {
    SHARED real partial[THREADS];
    const uint thread = THREAD_ID, lanes = schedule.lanes, outputs = THREADS / lanes;
    const uint lane = schedule.along_k ? thread % lanes : thread / outputs;
    const uint slot = schedule.along_k ? thread / lanes : thread % outputs;
    const uint blocks = (problem.m + outputs - 1) / outputs;
    const uint split = IS_SPARE ? 0 : WORKGROUP / blocks;
    const uint output = WORKGROUP % blocks * outputs + slot;
    const bool inside = output < problem.m && !IS_SPARE;

    const Offsets origin = LOCATE(M, inside ? output : 0);
    a += problem.origin_a + origin.a;
    const uint start = split * schedule.k_per_split;
    const uint last = min(start + schedule.k_per_split, problem.k) - 1;

    real most = OF_A(widen)(a[LOCATE(K, last).a]);
    for (uint k = start + lane; inside && k < last; k += TERMS * lanes) {
        OF_A(stored) of_a[TERMS];
        UNROLL for (int i = 0; i < TERMS; i++) of_a[i] = a[LOCATE(K, min(k + i * lanes, last)).a];
        UNROLL for (int i = 0; i < TERMS; i++) most = larger(most, OF_A(widen)(of_a[i]));
    }

    const uint lane_step = schedule.along_k ? 1 : outputs;
    partial[thread] = most;
    uint reach = lanes;
    do {
        reach /= 2;
        BARRIER();
        if (lane < reach) partial[thread] = larger(partial[thread], partial[thread + reach * lane_step]);
    } while (reach > 1);
    if (inside && lane == 0) {
        c += problem.origin_c + origin.c + (int)split * schedule.split_stride;
        most = partial[thread];
        if (beta != 0) most = larger(most, OF_C(widen)(*c));
        *c = OF_C(narrow)(most);
    }
}
