// Takes one warp's sums, 16 rows of a tile, through shared memory to c.
//
// Parameters: C_MAPPED (c is a stack of aligned matrices, whose rows TMA can store);
// C_ALONG_M (otherwise, neighbouring threads store neighbouring rows rather than columns); C_PAIRS
// (otherwise, c has 16 bits, and two of its columns are contiguous and aligned); HIDES_EPILOGUE (a warp
// has 16 rows of both halves of a mapped tile); and that of hopper_vectors.cuh.
//
// The sums pass in chunks of 16 lines of 128 bytes. TMA stores one chunk while the warp
// writes the next.

// The columns whose epilogue is computed at once.
#define PIECE 32
#define PIECES (TILE_N / PIECE)

// Copies the sums of one of the pieces from FIRST to END. Registers have no index, so this is a tree of
// branches, which the volatile moves keep from becoming a choice for each sum.
template <int FIRST, int END> INLINE void pick(float (&values)[PIECE / 2], const Sums (&sums)[BLOCKS], const int piece) {
    if constexpr (END - FIRST > 1) {
        if (piece < (FIRST + END) / 2) pick<FIRST, (FIRST + END) / 2>(values, sums, piece);
        else pick<(FIRST + END) / 2, END>(values, sums, piece);
    } else if constexpr (END > FIRST) {
        UNROLL for (int i = 0; i < PIECE / 2; i++) {
            asm volatile("mov.f32 %0, %1;" : "=f"(values[i]) : "f"(sums[FIRST / PIECES][FIRST % PIECES * PIECE / 2 + i]));
        }
    }
}

// `finished(sum, item, m, column_at(n), adds_one)` is the epilogue of the sum at that row and column.
template <typename Finished, typename Column> struct Outlet {
    const float *a, *b;
    const Note *notes;
    OF_C(stored) *c;
    const Problem &problem;
    const Map &c_map;
    float alpha, beta;
    const Finished &finished;
    const Column &column_at;
    bool adds_one_to_tanh;
    // The chunk to write next, and the way to the other one.
    uint staging;
    int flip = CHUNK_BYTES;

    template <int BYTES> INLINE void stage(const Sums &sums, const int chunk, const float factor) const {
        const int eights = 16 / BYTES;
        UNROLL for (int eight = 0; eight < eights && 8 * (chunk * eights + eight) < TILE_N; eight++) {
            UNROLL for (int nth = 0; nth < 2; nth++) {
                const int sum = 4 * (chunk * eights + eight) + 2 * nth;
                const uint byte = BYTES * (8 * eight + threadIdx.x % 4 * 2);
                write_pair<BYTES>(staging + swizzled(row_of(nth), byte), factor * sums[sum],
                                  factor * sums[sum + 1]);
            }
        }
    }

    INLINE void store_mapped(const Sums &sums, const Item &item) {
        const int columns = 128 / sizeof(OF_C(stored));
        UNROLL for (int chunk = 0; chunk < TILE_N / columns; chunk++, staging += flip, flip = -flip) {
            await_stores<1>();
            __syncwarp();
            stage<sizeof(OF_C(stored))>(sums, chunk, alpha);
            fence_async_proxy();
            __syncwarp();
            if (threadIdx.x % 32 == 0) store_tile(staging, c_map, item.n + chunk * columns, item.m, item.layer);
        }
    }

#if EPILOGUE
    // Each lane has found the place of one `column` of the piece.
    template <bool ADDS_ONE> INLINE void finish(float (&values)[PIECE / 2], const Item &item, const Place column) const {
        UNROLL for (int i = 0; i < PIECE / 4; i++) {
            const Place own = shuffled(column, i / 2 * 8 + threadIdx.x % 4 * 2 + i % 2);
            UNROLL for (int nth = 0; nth < 2; nth++) {
                float &value = values[i / 2 * 4 + 2 * nth + i % 2];
                value = finished(value, item, item.m + row_of(nth), own, ADDS_ONE);
            }
        }
    }
#endif

    // Stages the `values` of piece number `piece` of the columns, and stores the chunk that they complete.
    INLINE void store_piece(const float (&values)[PIECE / 2], const Item &item, const int piece) {
        const int bytes = sizeof(OF_C(stored)), in_chunk = 128 / bytes / PIECE;
        const uint own = threadIdx.x % 4 * 2;
        if (piece % in_chunk == 0) {
            await_stores<1>();
            __syncwarp();
        }
        UNROLL for (int i = 0; i < PIECE / 2; i += 2) {
            const uint byte = bytes * (piece % in_chunk * PIECE + i / 4 * 8 + own);
            write_pair<bytes>(staging + swizzled(row_of(i / 2 % 2), byte), values[i], values[i + 1]);
        }
        if (piece % in_chunk < in_chunk - 1) return;
        fence_async_proxy();
        __syncwarp();
        if (threadIdx.x % 32 == 0) store_tile(staging, c_map, item.n + (piece + 1 - in_chunk) * PIECE, item.m, item.layer);
        staging += flip, flip = -flip;
    }

    // Sums the staged chunk again in plain f32, where split operands have left a value that is not
    // finite. Each thread knows the offsets of one row and one column.
    INLINE void redo(const Item &item, const Offsets matrix, const Offsets row, const Offsets column) const {
        const uint lane = threadIdx.x % 32;
        const Offsets stride = problem.axes[K_FIRST].stride;
        const float *rows = a + problem.origin_a + matrix.a;
        const float *terms = b + problem.origin_b + matrix.b + column.b;
        float sums[16] = {};
#pragma unroll 1
        for (uint k = item.start; k < item.end; k++) {
            const float of_a = rows[row.a + (int)k * stride.a], of_b = terms[(int)k * stride.b];
            UNROLL for (int i = 0; i < 16; i++) sums[i] = fmaf(__shfl_sync(~0u, of_a, i), of_b, sums[i]);
        }
        __syncwarp();
        UNROLL for (int i = 0; i < 16; i++) {
            asm volatile("st.shared.f32 [%0], %1;" ::"r"(staging + swizzled(i, 4 * lane)), "f"(sums[i])
                         : "memory");
        }
    }

    INLINE const Note *row_notes(const Item &item) const { return notes + item.batch * notes_for(problem.m); }
    INLINE const Note *column_notes(const Item &item) const {
        return notes + problem.batch * notes_for(problem.m) + item.batch * notes_for(problem.n);
    }

    // Undoes the scales of halved operands, and tells whether any of the warp's rows and columns has an outlier.
    INLINE bool unscale(Sums &sums, const Item &item) const {
        const Note rows[2] = {row_notes(item)[item.m + row_of(0)], row_notes(item)[item.m + row_of(1)]};
        const uint4 *pairs = (const uint4 *)(column_notes(item) + item.n) + threadIdx.x % 4;
        uint outliers = rows[0].outlier | rows[1].outlier;
        UNROLL for (int i = 0; i < SUMS; i += 4) {
            const uint4 pair = __ldg(pairs + i);
            outliers |= pair.y | pair.w;
            UNROLL for (int j = 0; j < 4; j++) {
                sums[i + j] *= inverse_scale_of(rows[j / 2].largest) * inverse_scale_of(j % 2 ? pair.z : pair.x);
            }
        }
        return __any_sync(~0u, outliers);
    }

    // Adds the outliers' terms to the staged chunk, in which this thread has column `n`.
    INLINE void add_outliers(const Item &item, const Offsets matrix, const Offsets row, const Offsets column, const uint n) const {
        const uint lane = threadIdx.x % 32;
        const Offsets stride = problem.axes[K_FIRST].stride;
        const uint of_rows = row_notes(item)[item.m + lane % 16].outlier, of_column = column_notes(item)[n].outlier;
        const float *own = a + problem.origin_a + matrix.a + row.a, *terms = b + problem.origin_b + matrix.b + column.b;
        const auto add = [](const uint place, const float x, const float y) {
            asm volatile("st.shared.f32 [%0], %1;" ::"r"(place), "f"(fmaf(x, y, read_shared(place))) : "memory");
        };
        const float outlier = of_rows ? own[(int)(of_rows - 1) * stride.a] : 0;
        __syncwarp();
        for (uint left = __ballot_sync(~0u, of_rows) & 0xffff; left; left &= left - 1) {
            const uint line = __ffs(left) - 1, term = __shfl_sync(~0u, of_rows, line) - 1;
            add(staging + swizzled(line, 4 * lane), __shfl_sync(~0u, outlier, line), terms[(int)term * stride.b]);
        }
        const float other = of_column ? terms[(int)(of_column - 1) * stride.b] : 0;
        __syncwarp();
        for (uint left = __ballot_sync(~0u, of_column); left; left &= left - 1) {
            const uint word = __ffs(left) - 1, position = __shfl_sync(~0u, of_column, word);
            const float factor = __shfl_sync(~0u, other, word);
            // Where two outliers meet, the row's has added their term.
            if (lane < 16 && position != of_rows) add(staging + swizzled(lane, 4 * word), own[(int)(position - 1) * stride.a], factor);
        }
    }

    INLINE void store_scattered(const Sums &sums, const Item &item, const bool has_outliers) const {
        const uint lane = threadIdx.x % 32, m = item.m + lane % 16;
        const Offsets matrix = LOCATE(BATCH, item.batch), row = LOCATE(M, min(m, problem.m - 1));
        const int c_row = m < problem.m ? row.c : OUTSIDE;
        OF_C(stored) *const first = c + problem.origin_c + item.c_offset + matrix.c;
#pragma unroll 1
        for (int chunk = 0; 32 * chunk < TILE_N && item.n + 32 * chunk < problem.n; chunk++) {
            bool is_finite = true;
            __syncwarp();
            UNROLL for (int which = 0; 32 * which < TILE_N; which++) {
                if (which != chunk) continue;
                stage<4>(sums, which, 1);
                UNROLL for (int i = 0; IS_SPLIT && i < min(16, SUMS); i++) is_finite &= !needs_plain_sum(sums[16 * which + i]);
            }
            const uint n = item.n + 32 * chunk + lane;
            const Offsets column = LOCATE(N, min(n, problem.n - 1));
            const int c_column = n < problem.n && 32 * chunk + lane < TILE_N ? column.c : OUTSIDE;
            if (IS_SPLIT && !__all_sync(~0u, is_finite)) redo(item, matrix, row, column);
            if (has_outliers) add_outliers(item, matrix, row, column, n);
            __syncwarp();

            int places[16];
            float values[16];
            UNROLL for (int i = 0; i < 16; i++) {
                const uint line = C_ALONG_M ? lane % 16 : i, word = C_ALONG_M ? 2 * i + lane / 16 : lane;
                const int down = C_ALONG_M ? c_row : __shfl_sync(~0u, c_row, line);
                const int across = C_ALONG_M ? __shfl_sync(~0u, c_column, word) : c_column;
                places[i] = (down | across) < 0 ? OUTSIDE : down + across;
                values[i] = read_shared(staging + swizzled(line, 4 * word));
                if (IS_MENDED) values[i] = finished(values[i], item, item.m + line, column_at(item.n + 32 * chunk + word), false);
                values[i] *= alpha;
            }
            if (beta != 0) {
                UNROLL for (int i = 0; i < 16; i++) {
                    if (places[i] != OUTSIDE) values[i] += beta * OF_C(widen)(first[places[i]]);
                }
            }
            UNROLL for (int i = 0; i < 16; i++) {
                if (places[i] != OUTSIDE) first[places[i]] = OF_C(narrow)(values[i]);
            }
        }
    }

#if C_PAIRS
    // Both chunks are staged at once, and each thread stores two columns of one of them.
    INLINE void store_pairs(const Sums &sums, const Item &item) {
        const uint lane = threadIdx.x % 32, m = item.m + lane % 16;
        const int c_row = m < problem.m ? LOCATE(M, m).c : OUTSIDE;
        OF_C(stored) *const first = c + problem.origin_c + LOCATE(BATCH, item.batch).c;
#pragma unroll 1
        for (int turn = 0; 64 * turn < TILE_N && item.n + 64 * turn < problem.n; turn++) {
            __syncwarp();
            UNROLL for (int chunk = 0; 32 * chunk < TILE_N; chunk++, staging += flip, flip = -flip) {
                if (chunk / 2 == turn) stage<4>(sums, chunk, 1);
            }
            const uint n = item.n + 64 * turn + 2 * lane;
            const int c_column = n < problem.n ? LOCATE(N, n).c : OUTSIDE;
            __syncwarp();

            int places[16];
            uint pairs[16];
            UNROLL for (int i = 0; i < 16; i++) {
                const int down = __shfl_sync(~0u, c_row, i);
                places[i] = (down | c_column) < 0 ? OUTSIDE : down + c_column;
            }
            UNROLL for (int i = 0; i < 16; i++) {
                pairs[i] = beta != 0 && places[i] != OUTSIDE ? *(const uint *)(first + places[i]) : 0;
            }
            UNROLL for (int i = 0; i < 16; i++) {
                float2 value = read_pair(staging + lane / 16 * CHUNK_BYTES + swizzled(i, lane % 16 * 8));
                value.x *= alpha, value.y *= alpha;
                if (beta != 0) {
                    value.x += beta * OF_C(widen)(pairs[i] & 0xffff);
                    value.y += beta * OF_C(widen)(pairs[i] >> 16);
                }
                pairs[i] = rounded_pair(value.x, value.y);
            }
            UNROLL for (int i = 0; i < 16; i++) {
                if (places[i] != OUTSIDE) *(uint *)(first + places[i]) = pairs[i];
            }
        }
    }
#endif

    INLINE void store(Sums (&all)[BLOCKS], const Item &item) {
#if EPILOGUE && C_MAPPED
        // A loop keeps the code within the instruction cache. What a column needs is loaded a piece ahead.
        Place next = column_at(item.n + threadIdx.x % 32);
#pragma unroll 1
        for (int piece = 0; piece < BLOCKS * PIECES; piece++) {
            Item block = item;
            block.m += piece / PIECES * 64;
            if (block.m >= problem.m) break;
            const Place column = next;
            next = column_at(item.n + (piece + 1) % PIECES * PIECE + threadIdx.x % 32);
            float values[PIECE / 2];
            pick<0, BLOCKS * PIECES>(values, all, piece);
            if (sizeof(OF_C(stored)) == 2 && adds_one_to_tanh) finish<true>(values, block, column);
            else finish<false>(values, block, column);
            store_piece(values, block, piece % PIECES);
        }
#else
        if (item.m >= problem.m) return;
        Sums &sums = all[0];
        bool has_outliers = false;
        if constexpr (IS_HALVED) has_outliers = unscale(sums, item);
        UNROLL for (int i = 0; EPILOGUE && !IS_MENDED && i < SUMS; i++) {
            const uint n = item.n + i / 4 * 8 + threadIdx.x % 4 * 2 + i % 2;
            sums[i] = finished(sums[i], item, item.m + row_of(i / 2 % 2), column_at(n), false);
        }
#if C_VECTORS
        if (EPILOGUE || (beta == 0 && !has_outliers)) return store_vectors(sums, item, problem, c, alpha, staging);
#endif
#if C_PAIRS
        store_pairs(sums, item);
#else
        if (C_MAPPED && beta == 0 && !has_outliers) return store_mapped(sums, item);
        if (C_MAPPED && IS_HALVED) await_stores<0>();
        store_scattered(sums, item, has_outliers);
#endif
#endif
    }
};
