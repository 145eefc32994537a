// c = function(a, b), element by element.
//
// Parameters: INPUTS (1 or 2), THREADS, ITEMS (per thread), and FUNCTION_name, each function's number.
//
// All output axes are in the group m. A workgroup takes THREADS * ITEMS consecutive elements, with
// neighbouring threads on neighbouring elements. The function is an argument: all threads take the
// same branch, and one compilation serves all functions of as many inputs.

INLINE real apply(const uint function, const real x, const real y) {
    switch (function) {
#if INPUTS == 2
    case FUNCTION_add: return x + y;
    case FUNCTION_sub: return x - y;
    case FUNCTION_div: return x / y;
    case FUNCTION_maximum: return larger(x, y);
    case FUNCTION_minimum: return smaller(x, y);
#else
    case FUNCTION_exp: return exp(x);
    case FUNCTION_ln: return log(x);
    case FUNCTION_sqrt: return sqrt(x);
    case FUNCTION_tanh: return tanh(x);
    case FUNCTION_abs: return fabs(x);
#endif
    }
    return x;
}

KERNEL(THREADS, 1) map(GLOBAL const OF_A(stored) *RESTRICT a, GLOBAL const OF_B(stored) *RESTRICT b,
                       GLOBAL OF_C(stored) *RESTRICT c, const Problem problem, const uint function) {
    if (IS_SPARE) return;
    a += problem.origin_a;
    b += problem.origin_b;
    c += problem.origin_c;
    const uint first = WORKGROUP * (THREADS * ITEMS) + THREAD_ID;

    // Elements are widened only once all are on their way.
    OF_A(stored) of_a[ITEMS];
    OF_B(stored) of_b[ITEMS];
    int target[ITEMS];
    UNROLL for (int i = 0; i < ITEMS; i++) {
        const uint index = first + i * THREADS;
        if (index >= problem.m) continue;
        const Offsets at = LOCATE(M, index);
        target[i] = at.c;
        of_a[i] = a[at.a];
        of_b[i] = INPUTS > 1 ? b[at.b] : 0;
    }
    UNROLL for (int i = 0; i < ITEMS; i++) {
        if (first + i * THREADS >= problem.m) continue;
        const real value = apply(function, OF_A(widen)(of_a[i]), OF_B(widen)(of_b[i]));
        c[target[i]] = OF_C(narrow)(value);
    }
}
