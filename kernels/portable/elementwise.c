// c = alpha * a * b + beta * c, element by element: fill, copy, saxpy and products.
//
// Parameters: INPUTS (0, 1 or 2; a missing input counts as 1), THREADS, ITEMS (per thread), and those
// of items.h.
//
// All output axes are in the group m. A workgroup takes THREADS * ITEMS consecutive items, with
// neighbouring threads on neighbouring items. Every load is issued before the first store.

KERNEL(THREADS, 1) elementwise(GLOBAL const a_item *RESTRICT a, GLOBAL const b_item *RESTRICT b,
                               GLOBAL c_item *RESTRICT c, const Problem problem, const real alpha,
                               const real beta) {
    if (IS_SPARE) return;
    a += problem.origin_a;
    b += problem.origin_b;
    c += problem.origin_c;
    const uint first = WORKGROUP * (THREADS * ITEMS) + THREAD_ID;

    // Items are widened only once all are on their way.
    a_item of_a[ITEMS];
    b_item of_b[ITEMS];
    c_item of_c[ITEMS];
    int target[ITEMS];
    UNROLL for (int i = 0; i < ITEMS; i++) {
        const uint index = first + i * THREADS;
        if (index >= problem.m) continue;
        const Offsets at = LOCATE(M, index);
        target[i] = at.c;
        if (INPUTS > 0) of_a[i] = a[at.a];
        if (INPUTS > 1) of_b[i] = b[at.b];
        if (beta != 0) of_c[i] = c[at.c];
    }
    UNROLL for (int i = 0; i < ITEMS; i++) {
        if (first + i * THREADS >= problem.m) continue;
        item value = SPLAT(1);
        if (INPUTS > 0) value = WIDEN_A(of_a[i]);
        if (INPUTS > 1) value = value * WIDEN_B(of_b[i]);
        // A copy does no arithmetic, which could flush a subnormal or change a NaN.
        if (beta != 0) {
            value = alpha * value + beta * WIDEN_C(of_c[i]);
        } else if (alpha != 1) {
            value = alpha * value;
        }
        c[target[i]] = NARROW_C(value);
    }
}
