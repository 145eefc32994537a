// The product of tiled.c, for OpenCL devices that run on a CPU.
//
// Parameters: BLOCK_M and BLOCK_N (per work item; multiples of ROWS and of four vectors).
//
// A workgroup is one work item, which does what a thread of a CPU library does. It copies DEPTH
// terms of its columns of b into a dense panel, which stays in cache whatever b's strides are, and
// runs down its rows of a with a strip of sums in vector registers. Rows and columns past the edge
// repeat the last one, and are never stored.

#define VECTORS (BLOCK_N / WIDTH)
#define DEPTH 256
// A strip is ROWS by STRIP vectors: 24 of the 32 registers of AVX-512 or NEON, 12 of AVX2's 16.
#define ROWS 6

// Whether a vector's worth of `offsets` are neighbours in memory.
INLINE bool is_run(const int *offsets) {
    bool run = true;
    for (int j = 1; j < WIDTH; j++) run &= offsets[j] - 1 == offsets[j - 1];
    return run;
}

INLINE void multiply(GLOBAL const real *a, const int *a_rows, const int *a_terms, const uint depth,
                     const wide *packed, wide *totals, const bool is_first) {
    GLOBAL const real *rows[ROWS];
    wide sums[ROWS][STRIP];
    UNROLL for (int i = 0; i < ROWS; i++) {
        rows[i] = a + a_rows[i];
        UNROLL for (int j = 0; j < STRIP; j++) sums[i][j] = 0;
    }
    for (uint k = 0; k < depth; k++, packed += VECTORS) {
        const int term = a_terms[k];
        UNROLL for (int i = 0; i < ROWS; i++) {
            const real value = rows[i][term];
            UNROLL for (int j = 0; j < STRIP; j++) sums[i][j] = value * packed[j] + sums[i][j];
        }
    }
    UNROLL for (int i = 0; i < ROWS; i++) {
        UNROLL for (int j = 0; j < STRIP; j++) {
            if (!is_first) sums[i][j] += totals[i * VECTORS + j];
            totals[i * VECTORS + j] = sums[i][j];
        }
    }
}

KERNEL(1, 1) panel(GLOBAL const real *RESTRICT a, GLOBAL const real *RESTRICT b,
                   GLOBAL real *RESTRICT c, const Problem problem, const real alpha,
                   const real beta EPILOGUE_PARAMETERS) {
    if (IS_SPARE) return;
    const uint blocks_m = (problem.m - 1) / BLOCK_M + 1, blocks_n = (problem.n - 1) / BLOCK_N + 1;
    const uint first_n = WORKGROUP % blocks_n * BLOCK_N;
    const uint first_m = WORKGROUP / blocks_n % blocks_m * BLOCK_M;
    const uint height = min(problem.m - first_m, (uint)BLOCK_M);
    const uint width = min(problem.n - first_n, (uint)BLOCK_N);
    const uint vectors = (width + STRIP * WIDTH - 1) / (STRIP * WIDTH) * STRIP;
    const Offsets matrix = LOCATE(BATCH, WORKGROUP / blocks_n / blocks_m);
    a += problem.origin_a + matrix.a;
    b += problem.origin_b + matrix.b;
    c += problem.origin_c + matrix.c;

    int a_rows[BLOCK_M], c_rows[BLOCK_M], b_cols[BLOCK_N], c_cols[BLOCK_N], a_terms[DEPTH];
    for (uint i = 0; i < (height + ROWS - 1) / ROWS * ROWS; i++) {
        const Offsets at = LOCATE(M, first_m + min(i, height - 1));
        a_rows[i] = at.a, c_rows[i] = at.c;
    }
    for (uint j = 0; j < vectors * WIDTH; j++) {
        const Offsets at = LOCATE(N, first_n + min(j, width - 1));
        b_cols[j] = at.b, c_cols[j] = at.c;
    }
    bool b_runs[VECTORS], c_runs[VECTORS];
    for (uint v = 0; v < vectors; v++) {
        b_runs[v] = is_run(b_cols + v * WIDTH), c_runs[v] = is_run(c_cols + v * WIDTH);
    }

    wide packed[DEPTH * VECTORS], totals[BLOCK_M * VECTORS];
    for (uint start = 0; start < problem.k; start += DEPTH) {
        const uint depth = min(problem.k - start, (uint)DEPTH);
        for (uint k = 0; k < depth; k++) {
            const Offsets at = LOCATE(K, start + k);
            a_terms[k] = at.a;
            for (uint v = 0; v < vectors; v++) {
                const int *cols = b_cols + v * WIDTH;
                wide *target = packed + k * VECTORS + v;
                if (b_runs[v]) {
                    *target = VLOAD(0, b + at.b + cols[0]);
                } else {
                    for (int j = 0; j < WIDTH; j++) ((real *)target)[j] = b[at.b + cols[j]];
                }
            }
        }
        for (uint i = 0; i < height; i += ROWS) {
            for (uint v = 0; v < vectors; v += STRIP) {
                wide *strip = totals + i * VECTORS + v;
                multiply(a, a_rows + i, a_terms, depth, packed + v, strip, start == 0);
            }
        }
    }

    for (uint i = 0; i < height; i++) {
#if EPILOGUE
        const Place layer = place_batch(WORKGROUP / blocks_n / blocks_m, true), line = place_m(first_m + i, true);
        for (uint j = 0; j < width; j++) {
            real *total = (real *)(totals + i * VECTORS) + j;
            *total = epilogue(*total, layer, line, place_n(first_n + j, true));
        }
#endif
        GLOBAL real *row = c + c_rows[i];
        for (uint v = 0; v < vectors; v++) {
            const wide *total = totals + i * VECTORS + v;
            if (c_runs[v]) {
                GLOBAL real *target = row + c_cols[v * WIDTH];
                wide value = alpha * *total;
                if (beta != 0) value = value + beta * VLOAD(0, target);
                VSTORE(value, 0, target);
                continue;
            }
            for (uint j = 0; j < WIDTH && v * WIDTH + j < width; j++) {
                GLOBAL real *target = row + c_cols[v * WIDTH + j];
                const real value = alpha * ((const real *)total)[j];
                *target = beta != 0 ? value + beta * *target : value;
            }
        }
    }
}
