// c = alpha * (the sum over k of a * b) + beta * c, straight from global memory: sums, dot and
// matrix-vector products, and single or batched products too small to tile.
//
// Parameters: INPUTS (1 or 2), THREADS (a power of two), TERMS (loads in flight per thread), and
// those of items.h.
//
// All output axes are in the group m. `lanes` threads share one output, each takes every lanes-th
// term, and a tree in local memory adds them up. With several splits of k, each split writes its
// own copy of the output.

typedef struct {
    // Threads per output, a power of two.
    uint lanes;
    // Whether neighbouring threads take neighbouring terms, rather than neighbouring outputs.
    uint along_k;
    uint k_per_split;
    int split_stride;
} Schedule;

KERNEL(THREADS, 1) direct(GLOBAL const a_item *RESTRICT a, GLOBAL const b_item *RESTRICT b,
                          GLOBAL c_item *RESTRICT c, const Problem problem,
                          const Schedule schedule, const real alpha, const real beta) {
    SHARED c_value partial[THREADS];
    const uint thread = THREAD_ID, lanes = schedule.lanes, outputs = THREADS / lanes;
    const uint lane = schedule.along_k ? thread % lanes : thread / outputs;
    const uint slot = schedule.along_k ? thread / lanes : thread % outputs;
    const uint blocks = (problem.m + outputs - 1) / outputs;
    const uint split = WORKGROUP / blocks;
    const uint output = WORKGROUP % blocks * outputs + slot;
    const bool inside = output < problem.m && !IS_SPARE;

    const Offsets origin = LOCATE(M, inside ? output : 0);
    a += problem.origin_a + origin.a;
    b += problem.origin_b + origin.b;
    const uint start = split * schedule.k_per_split;
    const uint end = inside ? min(start + schedule.k_per_split, problem.k) : 0;

    item sum = SPLAT(0);
    for (uint k = start + lane; k < end; k += TERMS * lanes) {
        // Items are widened only once all are on their way.
        a_item of_a[TERMS];
        b_item of_b[TERMS];
        UNROLL for (int i = 0; i < TERMS; i++) {
            const uint term = k + i * lanes;
            of_a[i] = A_ZERO, of_b[i] = B_ZERO;
            if (term >= end) continue;
            const Offsets at = LOCATE(K, term);
            of_a[i] = a[at.a];
            if (INPUTS > 1) of_b[i] = b[at.b];
        }
        item block = SPLAT(0);
        UNROLL for (int i = 0; i < TERMS; i++) {
            if (INPUTS > 1) block = WIDEN_A(of_a[i]) * WIDEN_B(of_b[i]) + block;
            if (INPUTS == 1) block = WIDEN_A(of_a[i]) + block;
        }
        sum = sum + block;
    }

    const uint lane_step = schedule.along_k ? 1 : outputs;
    partial[thread] = FOLD(sum);
    uint reach = lanes;
    do {
        reach /= 2;
        BARRIER();
        if (lane < reach) partial[thread] = partial[thread] + partial[thread + reach * lane_step];
    } while (reach > 1);
    if (inside && lane == 0) {
        c += problem.origin_c + origin.c + (int)split * schedule.split_stride;
        const c_value value = alpha * partial[thread];
        if (beta != 0) {
            *c = NARROW_C(value + beta * WIDEN_C(*c));
        } else {
            *c = NARROW_C(value);
        }
    }
}
