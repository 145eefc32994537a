// Moves one operand's slice, TILE_K terms of the tile's rows, from global memory through registers
// to local memory. There each term is a line of all rows, with four elements of padding that send
// the stores of threads that run along k to different banks.
//
// Parameters, for X = A and B: X_VECTOR (four rows are contiguous and aligned); X_VECTOR_K (four
// terms are); X_ROW_LANES and X_K_LANES (the threads along each side of the slice); X_ROW_PASSES and
// X_K_PASSES (the loads of one thread along each side).
//
// One load brings four elements: four terms of a row with X_VECTOR_K, else one term of four rows.

typedef struct {
    // Constants: the slice's rows, the parameters, and the rows and terms of one load.
    int rows, row_lanes, k_lanes, row_passes, k_passes, load_rows, load_terms;
    bool vector;
    // The thread's first row and term.
    uint row, k;
} Loader;

#define LOADER(X, rows, along_k)                                                 \
    make_loader(rows, X##_ROW_LANES, X##_K_LANES, X##_ROW_PASSES, X##_K_PASSES, \
                X##_VECTOR, X##_VECTOR_K, along_k)

// With `along_k`, neighbouring threads take neighbouring terms rather than rows.
INLINE Loader make_loader(const int rows, const int row_lanes, const int k_lanes,
                          const int row_passes, const int k_passes, const bool vector,
                          const bool vector_k, const bool along_k) {
    const int load_rows = vector_k ? 1 : 4, load_terms = vector_k ? 4 : 1;
    const Loader loader = {
        rows, row_lanes, k_lanes, row_passes, k_passes, load_rows, load_terms, vector || vector_k,
        load_rows * (along_k ? THREAD_ID / k_lanes : THREAD_ID % row_lanes),
        load_terms * (along_k ? THREAD_ID % k_lanes : THREAD_ID / row_lanes),
    };
    return loader;
}

INLINE int row_step(const Loader loader) { return loader.row_lanes * loader.load_rows; }
INLINE int k_step(const Loader loader) { return loader.k_lanes * loader.load_terms; }

// Whether this thread loads in `pass`. Where the lanes cover the slice evenly, it is constant.
INLINE bool takes_part(const Loader loader, const int pass) {
    const int lanes = loader.row_lanes * loader.k_lanes;
    return (lanes == THREADS || THREAD_ID < lanes) &&
           ((pass + 1) * row_step(loader) <= loader.rows ||
            loader.row + pass * row_step(loader) < loader.rows);
}

// Each input has a format of its own, and so its own copy of the next two functions.

// Points a cursor at each of the thread's rows, in the slice that starts at the term `first`.
#define DEFINE_AIM(X) \
    INLINE void aim_##X(const Loader loader, GLOBAL const OF_##X(stored) *operand, LOCAL const int *offsets, \
                    const int stride, const uint first, GLOBAL const OF_##X(stored) **cursors) { \
        if (K_RANK == 1) operand += (int64)(first + loader.k) * stride; \
        UNROLL for (int pass = 0; pass < loader.row_passes; pass++) { \
            const uint row = takes_part(loader, pass) ? loader.row + pass * row_step(loader) : 0; \
            UNROLL for (int i = 0; i < 4; i++) { \
                cursors[4 * pass + i] = operand + offsets[row + (loader.vector ? 0 : i)]; \
            } \
        } \
    }
DEFINE_AIM(A)
DEFINE_AIM(B)

// Loads the thread's part of a slice of which `terms` terms exist, then moves the cursors `onward`
// terms. Where k has several axes the cursors stand still, and its offsets are `gathered`.
#define DEFINE_FETCH(X) \
    INLINE void fetch_##X(const Loader loader, GLOBAL const OF_##X(stored) **cursors, LOCAL const int *gathered, \
                      int stride, const uint terms, const int onward, real4 *staged) { \
        if (loader.load_terms == 4) stride = 1; \
        UNROLL for (int step = 0; step < loader.k_passes; step++) { \
            const uint k = loader.k + step * k_step(loader); \
            UNROLL for (int pass = 0; pass < loader.row_passes; pass++) { \
                real4 four = make4(0, 0, 0, 0); \
                if (takes_part(loader, pass) && (terms == TILE_K || k < terms)) { \
                    const int at = K_RANK > 1 ? gathered[k] : step * k_step(loader) * stride; \
                    GLOBAL const OF_##X(stored) **row = cursors + 4 * pass; \
                    four = loader.vector ? OF_##X(widen4)(*(GLOBAL const OF_##X(stored4) *)(row[0] + at)) \
                                         : make4(OF_##X(widen)(row[0][at]), OF_##X(widen)(row[1][at]), \
                                                 OF_##X(widen)(row[2][at]), OF_##X(widen)(row[3][at])); \
                } \
                staged[step * loader.row_passes + pass] = four; \
            } \
        } \
        if (K_RANK > 1) return; \
        UNROLL for (int i = 0; i < 4 * loader.row_passes; i++) cursors[i] += (int64)onward * stride; \
    }
DEFINE_FETCH(A)
DEFINE_FETCH(B)

// Where the thread's first element belongs in `slice`.
INLINE LOCAL real *place(const Loader loader, LOCAL real4 *slice) {
    return (LOCAL real *)slice + loader.k * (loader.rows + 4) + loader.row;
}

INLINE void stash(const Loader loader, const real4 *staged, LOCAL real *target) {
    const int pitch = loader.rows + 4;
    UNROLL for (int step = 0; step < loader.k_passes; step++) {
        UNROLL for (int pass = 0; pass < loader.row_passes; pass++) {
            if (!takes_part(loader, pass)) continue;
            LOCAL real *to = target + step * k_step(loader) * pitch + pass * row_step(loader);
            const real4 four = staged[step * loader.row_passes + pass];
            if (loader.load_rows == 4) {
                *(LOCAL real4 *)to = four;
            } else {
                to[0] = four.x, to[pitch] = four.y, to[2 * pitch] = four.z, to[3 * pitch] = four.w;
            }
        }
    }
}
