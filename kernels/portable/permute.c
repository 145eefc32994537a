// c = alpha * a * b + beta * c, element by element, where a is contiguous along m and c along n.
//
// Parameters: INPUTS (1 or 2), TILE (the side of a workgroup's square), THREADS (a multiple of TILE).
//
// The workgroup tabulates the offsets of its rows and columns, reads its square of a with
// neighbouring threads along m, and turns it in local memory to write it along n. b is read as c is
// written. Positions past the edge repeat the last one, and are never stored.

#define LINES (THREADS / TILE)
#define OUTSIDE (-1)

KERNEL(THREADS, 1) permute(GLOBAL const OF_A(stored) *RESTRICT a,
                           GLOBAL const OF_B(stored) *RESTRICT b, GLOBAL OF_C(stored) *RESTRICT c,
                           const Problem problem, const real alpha,
                           const real beta EPILOGUE_PARAMETERS) {
    AWAIT_EARLIER_LAUNCH();
    // One element of padding puts a column in as many banks as a row.
    SHARED real square[TILE][TILE + 1];
    SHARED Offsets rows[TILE], cols[TILE];
    const uint thread = THREAD_ID, workgroup = IS_SPARE ? 0 : WORKGROUP;
    const uint tiles_n = (problem.n + TILE - 1) / TILE;
    a += problem.origin_a;
    b += problem.origin_b;
    c += problem.origin_c;

    for (uint position = thread; position < 2 * TILE; position += THREADS) {
        if (position < TILE) {
            const uint m = workgroup / tiles_n * TILE + position;
            Offsets at = LOCATE(M, min(m, problem.m - 1));
            if (m >= problem.m || IS_SPARE) at.c = OUTSIDE;
            rows[position] = at;
        } else {
            const uint n = workgroup % tiles_n * TILE + position - TILE;
            Offsets at = LOCATE(N, min(n, problem.n - 1));
            if (n >= problem.n) at.c = OUTSIDE;
            cols[position - TILE] = at;
        }
    }
    BARRIER();

    const uint lane = thread % TILE, line = thread / TILE;
    OF_A(stored) staged[TILE / LINES];
    a += rows[lane].a;
    UNROLL for (int i = 0; i < TILE / LINES; i++) staged[i] = a[cols[line + i * LINES].a];
    UNROLL for (int i = 0; i < TILE / LINES; i++) square[line + i * LINES][lane] = OF_A(widen)(staged[i]);
    BARRIER();

    const Offsets col = cols[lane];
    UNROLL for (int i = 0; i < TILE / LINES; i++) {
        const Offsets row = rows[line + i * LINES];
        if (row.c == OUTSIDE || col.c == OUTSIDE) continue;
        real value = square[lane][line + i * LINES];
        if (INPUTS > 1) value *= OF_B(widen)(b[row.b + col.b]);
#if EPILOGUE
        const uint m = workgroup / tiles_n * TILE + line + i * LINES, n = workgroup % tiles_n * TILE + lane;
        value = epilogue(value, place_batch(0, true), place_m(m, true), place_n(n, true));
#endif
        // A copy does no arithmetic, which could flush a subnormal or change a NaN.
        if (beta != 0) {
            value = alpha * value + beta * OF_C(widen)(c[row.c + col.c]);
        } else if (alpha != 1) {
            value = alpha * value;
        }
        c[row.c + col.c] = OF_C(narrow)(value);
    }
}
