// Copies one input's slices, TILE_K terms of the tile's rows, from global to shared memory.
//
// Neighbouring threads take neighbouring vectors of a line. cp.async moves 4, 8 or 16 bytes without
// a register; a lone element of 16 bits waits in one from `start` until `finish`.

constexpr __device__ int least(const int x, const int y) { return x < y ? x : y; }

// `from + offset` in one instruction. Left to itself, the compiler keeps each offset in 64 bits.
INLINE const term *moved(const term *from, const int offset) {
    asm("mad.wide.s32 %0, %1, %2, %0;" : "+l"(from) : "r"(offset), "n"((int)sizeof(term)));
    return from;
}

template <int ROWS, bool ALONG_K, int VECTOR> struct Copier {
    typedef Layout<ROWS, ALONG_K> L;
    static constexpr int BYTES = VECTOR * sizeof(term);
    // The threads along a line, a power of two that divides it, and across the lines.
    static constexpr int ALONG = least((ALONG_K ? TILE_K : ROWS & -ROWS) / VECTOR, THREADS);
    static constexpr int ACROSS = least(THREADS / ALONG, ALONG_K ? ROWS : TILE_K);
    // The rows and terms that all threads cover in one pass.
    static constexpr int PASS_ROWS = ALONG_K ? ACROSS : ALONG * VECTOR;
    static constexpr int PASS_K = ALONG_K ? ALONG * VECTOR : ACROSS;
    static constexpr int ROW_PASSES = ROWS / PASS_ROWS, PASSES = ROW_PASSES * (TILE_K / PASS_K);

    // The thread's first term within a slice, and its first place there.
    int k, place;
    // Where k has one axis, `cursor` follows the thread's first term from slice to slice.
    const term *cursor;
    int stride, rows[ROW_PASSES];
    term held[PASSES];

    INLINE Copier(const term *input, const int *row_offsets, const int k_stride, const uint first) {
        const int along = THREAD_ID % ALONG * VECTOR, across = THREAD_ID / ALONG % ACROSS;
        const int row = ALONG_K ? across : along;
        k = ALONG_K ? along : across;
        place = L::at(row, k);
        stride = ALONG_K && VECTOR > 1 ? 1 : k_stride;
        cursor = K_RANK > 1 ? input : input + (int64)(first + k) * stride;
        UNROLL for (int i = 0; i < ROW_PASSES; i++) rows[i] = row_offsets[row + i * PASS_ROWS];
    }

    static INLINE bool takes_part() { return ALONG * ACROSS == THREADS || THREAD_ID < ALONG * ACROSS; }

    INLINE term *target(term *slice, const int pass) const {
        return slice + place + L::at(pass % ROW_PASSES * PASS_ROWS, pass / ROW_PASSES * PASS_K);
    }

    // Starts one of `parts` parts of a slice of which `terms` terms exist. Where k has several axes,
    // its offsets are `gathered`.
    INLINE void start(term *slice, const int *gathered, const int terms, const int part,
                      const int parts) {
        UNROLL for (int pass = 0; pass < PASSES; pass++) {
            if (pass * parts / PASSES != part || !takes_part()) continue;
            const int onward = pass / ROW_PASSES * PASS_K;
            const int along_k = K_RANK > 1 ? gathered[k + onward] : onward * stride;
            const term *from = moved(moved(cursor, along_k), rows[pass % ROW_PASSES]);
            const bool exists = k < terms - onward;
            if constexpr (BYTES >= 4) {
                copy_async<BYTES>(target(slice, pass), from, exists);
            } else {
                held[pass] = exists ? __ldg(from) : 0;
            }
        }
    }

    INLINE void finish(term *slice) {
        if (K_RANK == 1) cursor += (int64)TILE_K * stride;
        UNROLL for (int pass = 0; pass < PASSES; pass++) {
            if (BYTES < 4 && takes_part()) *target(slice, pass) = held[pass];
        }
    }
};
