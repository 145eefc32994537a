// c[batch, m, n] = alpha * (the sum over k of a[batch, m, k] * b[batch, k, n]) + beta * c, where
// each of batch, m, n and k is a group of strided axes.
//
// Parameters: TILE_M, TILE_N, TILE_K (per workgroup); THREAD_M, THREAD_N (per thread, multiples of
// 4); THREADS; RESIDENT (workgroups that should fit one multiprocessor); WARP_N (threads of a warp
// side by side along n); C_VECTOR (a quad is contiguous and aligned in c); and those of loader.h.
//
// The unit of data is the quad: four neighbouring rows of the tile, or four columns, at one k. The
// workgroup first tabulates the offsets of its rows and columns, so the layout costs nothing after
// that. Rows past the edge repeat the last one, and are never stored.
//
// Slices of TILE_K terms then pass through two stages of local memory: while one is multiplied, the
// next is on its way from global memory. The last slice, which alone can be partial, goes first, so
// the loop needs no mask. A thread's quads are a whole row of threads apart, so that a warp reads
// local memory without bank conflicts.

#define LANES_M (TILE_M / THREAD_M)
#define LANES_N (TILE_N / THREAD_N)
#define PITCH_A (TILE_M / 4 + 1)
#define PITCH_B (TILE_N / 4 + 1)
#define STAGE (TILE_K * (PITCH_A + PITCH_B))
// Tiles are visited in bands of this many along m, so that those in flight share cache lines.
#define BAND 8
// Where k has several axes, its offsets are tabulated too, this many at a time, one chunk ahead.
#define K_CHUNK (4 * TILE_K)
#define K_RING (K_RANK > 1 ? 2 * K_CHUNK : 1)
#define OUTSIDE (-1)

typedef struct {
    // Whether neighbouring threads load neighbouring terms, rather than neighbouring quads.
    uint a_along_k, b_along_k;
    // Whether a quad holds rows a quarter of the tile apart, which coalesces scalar accesses.
    uint spread_m, spread_n;
    uint tiles_m, tiles_n;
    uint k_per_split;
    int split_stride;
} Schedule;

// The index, within its group, of the row or column at `position` in a tile of `size`.
INLINE uint tile_index(const uint tile, const uint size, const uint position, const uint spread) {
    return tile * size + (spread ? position / 4 + position % 4 * (size / 4) : position);
}

// The row that stands in for `index`: itself, or one of the last quad or the last row.
INLINE uint clamped(const uint index, const uint count, const bool vector) {
    return index < count ? index : count - (vector ? 4 : 1);
}

// Tabulates the chunk of terms that starts `chunk` terms into the order of loading.
#define GATHER(chunk)                                                                     \
    for (uint nth = (chunk) + thread; K_RANK > 1 && nth < (chunk) + K_CHUNK; nth += THREADS) { \
        const uint term = nth < TILE_K ? last_slice + nth : start + nth - TILE_K;         \
        const Offsets at = LOCATE(K, min(term, end - 1));                                 \
        a_terms[nth % K_RING] = at.a;                                                     \
        b_terms[nth % K_RING] = at.b;                                                     \
    }

#define FETCH(turn, terms, onward)                                                                \
    fetch_A(a_loader, a_cursors, a_terms + (turn) % K_RING, k_stride.a, terms, onward, a_staged); \
    fetch_B(b_loader, b_cursors, b_terms + (turn) % K_RING, k_stride.b, terms, onward, b_staged)

// A place in the stages is a pointer, except that Intel's compiler can recurse without end on a local
// pointer that changes in a loop. There it is an index, which costs NVIDIA's up to a seventh.
#ifdef cl_intel_subgroups
#define PLACE(type, name, pointer) int name = (pointer) - (LOCAL type *)stages
#define AT(type, name) ((LOCAL type *)stages + name)
#else
#define PLACE(type, name, pointer) LOCAL type *name = pointer
#define AT(type, name) name
#endif

#define STASH()                                    \
    stash(a_loader, a_staged, AT(real, a_target)); \
    stash(b_loader, b_staged, AT(real, b_target))

#define READ(set, k)                                                        \
    UNROLL for (int i = 0; i < THREAD_M / 4; i++)                           \
        a_quads[set][i] = AT(real4, a_source)[(k) * PITCH_A + i * LANES_M]; \
    UNROLL for (int j = 0; j < THREAD_N / 4; j++)                           \
        b_quads[set][j] = AT(real4, b_source)[(k) * PITCH_B + j * LANES_N]

INLINE void put(GLOBAL OF_C(stored) *row, const int col, const real value, const real beta) {
    if (col != OUTSIDE) row[col] = OF_C(narrow)(beta != 0 ? value + beta * OF_C(widen)(row[col]) : value);
}

INLINE void put_quad(GLOBAL OF_C(stored) *row, const int *cols, real4 value, const real beta) {
    if (!C_VECTOR) {
        put(row, cols[0], value.x, beta);
        put(row, cols[1], value.y, beta);
        put(row, cols[2], value.z, beta);
        put(row, cols[3], value.w, beta);
    } else if (cols[0] != OUTSIDE) {
        GLOBAL OF_C(stored4) *target = (GLOBAL OF_C(stored4) *)(row + cols[0]);
        if (beta != 0) value = value + beta * OF_C(widen4)(*target);
        *target = OF_C(narrow4)(value);
    }
}

KERNEL(THREADS, RESIDENT) tiled(GLOBAL const OF_A(stored) *RESTRICT a,
                                GLOBAL const OF_B(stored) *RESTRICT b,
                                GLOBAL OF_C(stored) *RESTRICT c, const Problem problem,
                                const Schedule schedule, const real alpha,
                                const real beta EPILOGUE_PARAMETERS) {
    AWAIT_EARLIER_LAUNCH();
    SHARED real4 stages[2 * STAGE];
    SHARED int a_rows[TILE_M], c_rows[TILE_M], b_cols[TILE_N], c_cols[TILE_N];
    SHARED int a_terms[K_RING], b_terms[K_RING];
    const uint thread = THREAD_ID, workgroup = IS_SPARE ? 0 : WORKGROUP;

    const uint tiles = schedule.tiles_m * schedule.tiles_n;
    const uint tile = workgroup % tiles, layer = workgroup / tiles;
    const uint band = tile / (BAND * schedule.tiles_n), in_band = tile % (BAND * schedule.tiles_n);
    const uint band_height = min(schedule.tiles_m - band * BAND, (uint)BAND);
    const uint tile_m = band * BAND + in_band % band_height, tile_n = in_band / band_height;
    const uint split = layer / problem.batch;
    const Offsets matrix = LOCATE(BATCH, layer % problem.batch);
    a += problem.origin_a + matrix.a;
    b += problem.origin_b + matrix.b;
    const int c_matrix = matrix.c + (int)split * schedule.split_stride;

    const uint start = split * schedule.k_per_split;
    const uint end = min(start + schedule.k_per_split, problem.k);
    const uint last_slice = start + (end - 1 - start) / TILE_K * TILE_K;
    const Offsets k_stride = problem.axes[K_FIRST].stride;

    for (uint position = thread; position < TILE_M + TILE_N; position += THREADS) {
        if (position < TILE_M) {
            const uint m = tile_index(tile_m, TILE_M, position, schedule.spread_m);
            const Offsets at = LOCATE(M, clamped(m, problem.m, A_VECTOR));
            a_rows[position] = at.a;
            c_rows[position] = m < problem.m && !IS_SPARE ? c_matrix + at.c : OUTSIDE;
        } else {
            const uint n = tile_index(tile_n, TILE_N, position - TILE_M, schedule.spread_n);
            const Offsets at = LOCATE(N, clamped(n, problem.n, B_VECTOR));
            b_cols[position - TILE_M] = at.b;
            c_cols[position - TILE_M] = n < problem.n ? at.c : OUTSIDE;
        }
    }
    GATHER(0);
    BARRIER();

    const Loader a_loader = LOADER(A, TILE_M, schedule.a_along_k);
    const Loader b_loader = LOADER(B, TILE_N, schedule.b_along_k);
    GLOBAL const OF_A(stored) *a_cursors[4 * A_ROW_PASSES];
    GLOBAL const OF_B(stored) *b_cursors[4 * B_ROW_PASSES];
    aim_A(a_loader, a, a_rows, k_stride.a, last_slice, a_cursors);
    aim_B(b_loader, b, b_cols, k_stride.b, last_slice, b_cursors);
    PLACE(real, a_target, place(a_loader, stages));
    PLACE(real, b_target, place(b_loader, stages + TILE_K * PITCH_A));
    real4 a_staged[A_ROW_PASSES * A_K_PASSES], b_staged[B_ROW_PASSES * B_K_PASSES];
    const uint depth = last_slice - start + TILE_K;
    FETCH(0, end - last_slice, start - last_slice);
    STASH();
    if (TILE_K < depth) {
        FETCH(TILE_K, TILE_K, TILE_K);
    }
    BARRIER();

    // Each pair of threads shares its columns, and each second thread its rows: NVIDIA's local
    // memory serves 16-byte reads in that pattern at twice the rate.
    const uint lane_m = thread / (2 * WARP_N) % (LANES_M / 2) * 2 + thread % 2;
    const uint lane_n = thread / (LANES_M * WARP_N) * WARP_N + thread / 2 % WARP_N;
    real4 sums[THREAD_M][THREAD_N / 4];
    UNROLL for (int i = 0; i < THREAD_M; i++) {
        UNROLL for (int j = 0; j < THREAD_N / 4; j++) sums[i][j] = make4(0, 0, 0, 0);
    }
    real4 a_quads[2][THREAD_M / 4], b_quads[2][THREAD_N / 4];
    PLACE(real4, a_source, stages + lane_m);
    PLACE(real4, b_source, stages + TILE_K * PITCH_A + lane_n);
    READ(0, 0);

    // `turn` counts terms in the order of loading, and runs two slices ahead of the products.
    int flip = STAGE;
    uint turn = 2 * TILE_K;
    do {
        UNROLL for (int k = 0; k < TILE_K; k++) {
            // The barrier comes one term early, so that the last products hide the first reads.
            if (k == TILE_K - 1) {
                a_target += 4 * flip, b_target += 4 * flip, a_source += flip, b_source += flip;
                flip = -flip;
                STASH();
                if (turn < depth) {
                    FETCH(turn, TILE_K, TILE_K);
                    if ((turn + TILE_K) % K_CHUNK == 0) {
                        GATHER(turn + TILE_K);
                    }
                }
                BARRIER();
            }
            READ((k + 1) % 2, (k + 1) % TILE_K);
            UNROLL for (int i = 0; i < THREAD_M / 4; i++) {
                const real4 rows = a_quads[k % 2][i];
                UNROLL for (int j = 0; j < THREAD_N / 4; j++) {
                    const real4 cols = b_quads[k % 2][j];
                    sums[4 * i + 0][j] = rows.x * cols + sums[4 * i + 0][j];
                    sums[4 * i + 1][j] = rows.y * cols + sums[4 * i + 1][j];
                    sums[4 * i + 2][j] = rows.z * cols + sums[4 * i + 2][j];
                    sums[4 * i + 3][j] = rows.w * cols + sums[4 * i + 3][j];
                    UNROLL for (int row = 0; row < 4; row++) SETTLE(sums[4 * i + row][j]);
                }
            }
        }
        turn += TILE_K;
    } while (turn < depth + 2 * TILE_K);

#if EPILOGUE
    // The rows take turns in the first row's registers, so that the code exists once for each column.
    const Place layer_place = place_batch(layer % problem.batch, true);
    _Pragma("unroll 1") for (int i = 0; i < THREAD_M; i++) {
        const uint m = tile_index(tile_m, TILE_M, 4 * (lane_m + i / 4 * LANES_M) + i % 4, schedule.spread_m);
        const Place row = place_m(m, m < problem.m && !IS_SPARE);
        UNROLL for (int j = 0; j < THREAD_N / 4; j++) {
            const real4 first = sums[0][j];
            real four[4] = {first.x, first.y, first.z, first.w};
            UNROLL for (int e = 0; e < 4; e++) {
                const uint n = tile_index(tile_n, TILE_N, 4 * (lane_n + j * LANES_N) + e, schedule.spread_n);
                four[e] = epilogue(four[e], layer_place, row, place_n(n, n < problem.n));
            }
            UNROLL for (int next = 1; next < THREAD_M; next++) sums[next - 1][j] = sums[next][j];
            sums[THREAD_M - 1][j] = make4(four[0], four[1], four[2], four[3]);
        }
    }
#endif

    c += problem.origin_c;
    int cols[THREAD_N];
    UNROLL for (int j = 0; j < THREAD_N; j++) {
        cols[j] = c_cols[4 * (lane_n + j / 4 * LANES_N) + j % 4];
    }
    UNROLL for (int i = 0; i < THREAD_M; i++) {
        const int row = c_rows[4 * (lane_m + i / 4 * LANES_M) + i % 4];
        if (row == OUTSIDE) continue;
        UNROLL for (int j = 0; j < THREAD_N / 4; j++) {
            put_quad(c + row, cols + 4 * j, alpha * sums[i][j], beta);
        }
    }
}
