// c = alpha * a * b + beta * c, element by element: fill, copy, saxpy and products.
//
// Parameters: INPUTS (0, 1 or 2; a missing input counts as 1), VECTOR (an item is four elements,
// and the problem counts items), THREADS, ITEMS (per thread).
//
// All output axes are in the group m. A workgroup takes THREADS * ITEMS consecutive items, with
// neighbouring threads on neighbouring items. Every load is issued before the first store.

#if VECTOR
typedef real4 item;
#define ONE make4(1, 1, 1, 1)
#else
typedef real item;
#define ONE 1
#endif

KERNEL(THREADS, 1) elementwise(GLOBAL const item *RESTRICT a, GLOBAL const item *RESTRICT b,
                               GLOBAL item *RESTRICT c, const Problem problem, const real alpha,
                               const real beta) {
    if (IS_SPARE) return;
    a += problem.origin_a;
    b += problem.origin_b;
    c += problem.origin_c;
    const uint first = WORKGROUP_ID * (THREADS * ITEMS) + THREAD_ID;

    item of_a[ITEMS], of_b[ITEMS], of_c[ITEMS];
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
        item value = ONE;
        if (INPUTS > 0) value = of_a[i];
        if (INPUTS > 1) value = value * of_b[i];
        // A copy does no arithmetic, which could flush a subnormal or change a NaN.
        if (beta != 0) {
            value = alpha * value + beta * of_c[i];
        } else if (alpha != 1) {
            value = alpha * value;
        }
        c[target[i]] = value;
    }
}
