// c[batch, m, n] = alpha * (the sum over k of a[batch, m, k] * b[batch, k, n]) + beta * c on the
// tensor cores of Ampere and later, where each of batch, m, n and k is a group of strided axes.
//
// Parameters: TILE_M, TILE_N, TILE_K (per workgroup); WARP_M, WARP_N (per warp, multiples of
// 16); THREADS; RESIDENT (workgroups that should fit one multiprocessor); STAGES (slices in shared
// memory); for X = A and B, X_ALONG_K (neighbouring threads copy neighbouring terms, rather than
// rows) and X_VECTOR (that many of them are contiguous and aligned); C_FORMAT (0 if c has the type
// of the sums, 1 for f16, 2 for bf16); STORES (0 for aligned pairs of columns from the registers; through
// shared memory, 1 if neighbouring threads store neighbouring columns, and 2 if rows); and that of join.cuh.
//
// The workgroup first tabulates the offsets of its rows and columns. Rows past the edge start again
// at the first, and are never stored: if all were the last, every workgroup would queue for that one
// line of the cache. Terms past the end are zeros.
//
// A slice is multiplied in an even number of steps. Each step reads the fragments of the next, and
// starts some copies into the stage that the last slice has left. The one barrier of a slice comes
// before its last step, whose products hide the first reads of the next slice.

#define STEPS (TILE_K / STEP_K)
#define BLOCKS_M (WARP_M / 16)
#define BLOCKS_N (WARP_N / 8)
// Where k has several axes, the offsets of this many terms are tabulated, a slice before their use.
#define K_RING (STAGES * TILE_K)
#define OUTSIDE (-1)
// Slices past the end are never multiplied. Where they would take many narrow copies, a branch costs less, if registers are to spare.
// In a cluster their zeros would land where the others' sums arrive.
#define SKIPS_COPIES \
    (JOIN > 1 || (IS_16_BIT ? (A_VECTOR == 1) != (B_VECTOR == 1) && WARP_M * WARP_N <= 1024 : OPERANDS == 2 && (A_VECTOR == 1 || B_VECTOR == 1)))

typedef Copier<TILE_M, A_ALONG_K, A_VECTOR> CopierA;
typedef Copier<TILE_N, B_ALONG_K, B_VECTOR> CopierB;
typedef Fragment<CopierA::L, WARP_M, true> FragmentA;
typedef Fragment<CopierB::L, WARP_N, false> FragmentB;
#define STAGE (CopierA::L::SIZE + CopierB::L::SIZE)

typedef struct {
    uint tiles_m, tiles_n;
    // Tiles are visited in bands of this many along m, so that those in flight share cache lines.
    uint band;
    uint k_per_split;
    int split_stride;
} Schedule;

typedef struct {
    term stages[STAGES * STAGE];
    int a_rows[TILE_M], c_rows[TILE_M], b_cols[TILE_N], c_cols[TILE_N];
    int a_terms[K_RING], b_terms[K_RING];
} Shared;

typedef OF_C(stored) output;

INLINE output to_output(const real x) { return OF_C(narrow)(x); }
INLINE real from_output(const output x) { return OF_C(widen)(x); }

struct __align__(2 * sizeof(real)) Staged {
    real x, y;
};

struct __align__(2 * sizeof(output)) Pair {
    output x, y;
};

INLINE void put_pair(output *row, const int col, real x, real y, const real beta) {
    if (col == OUTSIDE) return;
    Pair *target = (Pair *)(row + col);
    if (beta != 0) {
        const Pair old = *target;
        x += beta * from_output(old.x), y += beta * from_output(old.y);
    }
    *target = {to_output(x), to_output(y)};
}

KERNEL(THREADS, RESIDENT) IN_CLUSTERS_OF(JOIN) mma_product(
    const term *RESTRICT a, const term *RESTRICT b, output *RESTRICT c, const Problem problem,
    const Schedule schedule, const real alpha, const real beta EPILOGUE_PARAMETERS) {
    AWAIT_EARLIER_LAUNCH();
    extern __shared__ __align__(128) unsigned char shared_bytes[];
    Shared &shared = *(Shared *)shared_bytes;
    if (IS_SPARE) return;
    const uint thread = THREAD_ID, lane = thread % 32, warp = thread / 32;

    const uint tiles = schedule.tiles_m * schedule.tiles_n;
    const uint tile = WORKGROUP / JOIN % tiles, layer = WORKGROUP / JOIN / tiles;
    const uint band = tile / (schedule.band * schedule.tiles_n), in_band = tile % (schedule.band * schedule.tiles_n);
    const uint band_height = min(schedule.tiles_m - band * schedule.band, schedule.band);
    const uint first_m = (band * schedule.band + in_band % band_height) * TILE_M;
    const uint first_n = in_band / band_height * TILE_N;
    const uint part = layer / problem.batch;
    const Offsets matrix = LOCATE(BATCH, layer % problem.batch);
    a += problem.origin_a + matrix.a;
    b += problem.origin_b + matrix.b;
    c += problem.origin_c;
    const int c_matrix = matrix.c + (int)part * schedule.split_stride;
    const uint start = (part + WORKGROUP % JOIN) * schedule.k_per_split;
    const int terms = min(schedule.k_per_split, problem.k - start);

    for (uint position = thread; position < TILE_M + TILE_N; position += THREADS) {
        if (position < TILE_M) {
            const uint m = first_m + position;
            const Offsets at = LOCATE(M, m < problem.m ? m : m % problem.m);
            shared.a_rows[position] = at.a;
            shared.c_rows[position] = m < problem.m ? c_matrix + at.c : OUTSIDE;
        } else {
            const uint n = first_n + position - TILE_M;
            const Offsets at = LOCATE(N, n < problem.n ? n : n % problem.n);
            shared.b_cols[position - TILE_M] = at.b;
            shared.c_cols[position - TILE_M] = n < problem.n ? at.c : OUTSIDE;
        }
    }
    // Tabulates `count` terms from the `first` on, from the place of `stage` on.
    const auto gather = [&](const int stage, const uint first, const int count) {
        for (int nth = thread; K_RANK > 1 && nth < count; nth += THREADS) {
            const Offsets at = LOCATE(K, start + min(first + nth, (uint)terms - 1));
            shared.a_terms[stage * TILE_K + nth] = at.a;
            shared.b_terms[stage * TILE_K + nth] = at.b;
        }
    };
    gather(0, 0, K_RING);
    BARRIER();

    const Offsets k_stride = problem.axes[K_FIRST].stride;
    CopierA a_copier(a, shared.a_rows, k_stride.a, start);
    CopierB b_copier(b, shared.b_cols, k_stride.b, start);
    // Starts one of `parts` parts of the copies into `stage`, of a slice with `left` terms from it on.
    const auto copy = [&](const int stage, const int left, const int nth, const int parts) {
        if (SKIPS_COPIES && left <= 0) return;
        term *a_slice = shared.stages + stage * STAGE, *b_slice = a_slice + CopierA::L::SIZE;
        a_copier.start(a_slice, shared.a_terms + stage * TILE_K, left, nth, parts);
        b_copier.start(b_slice, shared.b_terms + stage * TILE_K, left, nth, parts);
    };
    const auto finish = [&](const int stage, const int left) {
        if (!SKIPS_COPIES || left > 0) {
            a_copier.finish(shared.stages + stage * STAGE);
            b_copier.finish(shared.stages + stage * STAGE + CopierA::L::SIZE);
        }
        close_copies();
    };
#if IS_16_BIT && (A_VECTOR == 1 || B_VECTOR == 1) && WARP_M * WARP_N <= 1024
    // So many copies take longer to fetch than to run, and a short sum needs few of them. Larger tiles would spill.
    _Pragma("unroll 1") for (int stage = 0; stage < STAGES - 1; stage++) {
        const int left = terms - stage * TILE_K;
        if (left > 0) {
            copy(stage, left, 0, 1);
            finish(stage, left);
        } else {
            close_copies();
        }
    }
#else
    UNROLL for (int stage = 0; stage < STAGES - 1; stage++) {
        copy(stage, terms - stage * TILE_K, 0, 1);
        finish(stage, terms - stage * TILE_K);
    }
#endif

    const int warp_m = warp % (TILE_M / WARP_M) * WARP_M, warp_n = warp / (TILE_M / WARP_M) * WARP_N;
    const term *a_source = shared.stages + CopierA::L::at(warp_m, 0) + FragmentA::lane_offset(lane);
    const term *b_source =
        shared.stages + CopierA::L::SIZE + CopierB::L::at(warp_n, 0) + FragmentB::lane_offset(lane);
    FragmentA a_fragments[2];
    FragmentB b_fragments[2];
    const auto read = [&](const int stage, const int step) {
        a_fragments[step % 2].read(a_source + stage * STAGE + CopierA::L::at(0, step * STEP_K));
        b_fragments[step % 2].read(b_source + stage * STAGE + CopierB::L::at(0, step * STEP_K));
    };
    real sums[BLOCKS_M][BLOCKS_N][4] = {};
#if IS_SPLIT
    uint heads[BLOCKS_M * BLOCKS_N * 2] = {};
    const auto pair_at = [&](const int pair) { return sums[pair / 2 / BLOCKS_N][pair / 2 % BLOCKS_N] + pair % 2 * 2; };
#endif
    await_copies<STAGES - 2>();
    BARRIER();
    read(0, 0);

    int stage = 0, vacant = STAGES - 1;
    _Pragma("unroll 1") for (int left = terms; left > 0; left -= TILE_K) {
        UNROLL for (int step = 0; step < STEPS; step++) {
            if (step == STEPS - 1) {
                finish(vacant, left - (STAGES - 1) * TILE_K);
                gather(stage, (uint)(terms - left) + K_RING, TILE_K);
                await_copies<STAGES - 2>();
                BARRIER();
                vacant = stage;
                stage = stage == STAGES - 1 ? 0 : stage + 1;
            }
            read(stage, (step + 1) % STEPS);
            copy(vacant, left - (STAGES - 1) * TILE_K, step, STEPS - 1);

            Operand columns[BLOCKS_N];
            UNROLL for (int j = 0; j < BLOCKS_N; j++) columns[j].prepare(b_fragments[step % 2].cores[j]);
            UNROLL for (int i = 0; i < BLOCKS_M; i++) {
                Operand upper, lower;
                upper.prepare(a_fragments[step % 2].cores[2 * i]);
                lower.prepare(a_fragments[step % 2].cores[2 * i + 1]);
                UNROLL for (int j = 0; j < BLOCKS_N; j++) multiply(sums[i][j], upper, lower, columns[j]);
            }
        }
#if IS_SPLIT
        if (left % TERMS_PER_CARRY < TILE_K) {
            UNROLL for (int i = 0; i < BLOCKS_M * BLOCKS_N * 2; i++) carry(heads[i], pair_at(i)[0], pair_at(i)[1]);
        }
#endif
    }
    await_copies<0>();
#if IS_SPLIT
    UNROLL for (int i = 0; i < BLOCKS_M * BLOCKS_N * 2; i++) add_heads(heads[i], pair_at(i)[0], pair_at(i)[1]);
#endif
#if JOIN > 1
    const bool has_totals = join_splits((real(&)[BLOCKS_M * BLOCKS_N * 4])sums, shared_address(shared.stages), warp);
#else
    const bool has_totals = true;
#endif

    // What is stored of the sum at this row and column of the tile.
    const auto finished = [&](real sum, const int row, const int column) {
#if EPILOGUE
        const uint m = first_m + row, n = first_n + column;
        sum = epilogue(sum, place_batch(layer % problem.batch, true), place_m(m, m < problem.m), place_n(n, n < problem.n));
#endif
        return alpha * sum;
    };
    // The lane's pairs of sums lie 8 rows and 8 columns apart.
    const int lane_m = lane / 4, lane_n = lane % 4 * 2;
#if STORES == 0
    static_assert(!IS_SPLIT, "split sums are mended where they are staged");
    if (!has_totals) return;
    int cols[BLOCKS_N];
    UNROLL for (int j = 0; j < BLOCKS_N; j++) cols[j] = shared.c_cols[warp_n + lane_n + 8 * j];
    const auto store = [&](const real beta) {
        UNROLL for (int i = 0; i < 2 * BLOCKS_M; i++) {
            const int m = warp_m + lane_m + 8 * i, row = shared.c_rows[m];
            if (row == OUTSIDE) continue;
            UNROLL for (int j = 0; j < BLOCKS_N; j++) {
                const int n = warp_n + lane_n + 8 * j;
                const real *pair = sums[i / 2][j] + i % 2 * 2;
                put_pair(c + row, cols[j], finished(pair[0], m, n), finished(pair[1], m, n + 1), beta);
            }
        }
    };
    // The usual case gets code with no loads between its stores. An epilogue comes with no beta.
    if (EPILOGUE || beta == 0) {
        store(0);
    } else {
        store(beta);
    }
#else
    // Each warp passes 16 rows at a time through its own part of the stages.
    constexpr int PITCH = WARP_N + (STORES == 1 ? 8 : 2), AT_ONCE = 8;
    static_assert(THREADS / 32 * 16 * PITCH * sizeof(real) <= sizeof(shared.stages), "the sums fit the stages");
    real *const own = (real *)shared.stages + warp * 16 * PITCH;
    BARRIER();
    if (!has_totals) return;
    _Pragma("unroll 1") for (int block = 0; block < BLOCKS_M; block++) {
        __syncwarp();
        UNROLL for (int i = 0; i < BLOCKS_M; i++) {
            if (i != block) continue;
            UNROLL for (int nth = 0; nth < 2 * BLOCKS_N; nth++) {
                const real *pair = sums[i][nth / 2] + nth % 2 * 2;
                *(Staged *)(own + (lane_m + nth % 2 * 8) * PITCH + lane_n + nth / 2 * 8) = {pair[0], pair[1]};
            }
        }
        __syncwarp();
#if IS_SPLIT
        _Pragma("unroll 1") for (uint position = lane; position < 16 * WARP_N; position += 32) {
            const int m = warp_m + 16 * block + position / WARP_N, n = warp_n + position % WARP_N;
            real &sum = own[position / WARP_N * PITCH + position % WARP_N];
            if (!needs_plain_sum(sum) || shared.c_rows[m] == OUTSIDE || shared.c_cols[n] == OUTSIDE) continue;
            real plain = 0;
            _Pragma("unroll 1") for (int k = 0; k < terms; k++) {
                const Offsets at = LOCATE(K, start + k);
                plain = fmaf(a[shared.a_rows[m] + at.a], b[shared.b_cols[n] + at.b], plain);
            }
            sum = plain;
        }
        __syncwarp();
#endif
        _Pragma("unroll 1") for (uint first = lane; first < 16 * WARP_N; first += 32 * AT_ONCE) {
            int places[AT_ONCE];
            real values[AT_ONCE];
            UNROLL for (int i = 0; i < AT_ONCE; i++) {
                const uint position = first + 32 * i;
                const uint row = STORES == 1 ? position / WARP_N : position % 16;
                const uint column = STORES == 1 ? position % WARP_N : position / 16;
                const int m = warp_m + 16 * block + row, n = warp_n + column;
                const int down = shared.c_rows[m], across = shared.c_cols[n];
                places[i] = down == OUTSIDE || across == OUTSIDE ? OUTSIDE : down + across;
                values[i] = finished(own[row * PITCH + column], m, n);
            }
            if (!EPILOGUE && beta != 0) {
                UNROLL for (int i = 0; i < AT_ONCE; i++) {
                    if (places[i] != OUTSIDE) values[i] += beta * from_output(c[places[i]]);
                }
            }
            UNROLL for (int i = 0; i < AT_ONCE; i++) {
                if (places[i] != OUTSIDE) c[places[i]] = to_output(values[i]);
            }
        }
    }
#endif
}
