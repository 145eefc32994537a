// Writes alpha times one warp's sums to a c that TMA cannot store, 16 bytes at a time.
//
// Parameters: C_VECTORS (16 bytes of c are contiguous and aligned along m, with C_ALONG_M; or else n is one contiguous axis, which may
// start anywhere).

// Writes one number in the type of c.
INLINE void write_element(const uint address, const float x) {
    if (sizeof(OF_C(stored)) == 4) {
        asm volatile("st.shared.f32 [%0], %1;" ::"r"(address), "f"(x) : "memory");
        return;
    }
    asm volatile("st.shared.b16 [%0], %1;" ::"r"(address), "h"((unsigned short)rounded_pair(x, 0)) : "memory");
}

// `value` as if it changed in each turn of a loop. All that follows from it would else be computed beforehand, and spill.
INLINE uint unhoisted(uint value) {
    asm volatile("" : "+r"(value));
    return value;
}

INLINE uint4 read_vector(const uint address) {
    uint4 words;
    asm volatile("ld.shared.v4.b32 {%0, %1, %2, %3}, [%4];"
                 : "=r"(words.x), "=r"(words.y), "=r"(words.z), "=r"(words.w) : "r"(address) : "memory");
    return words;
}

// NVRTC takes a plain store apart into words.
INLINE void store_vector(void *to, const uint4 words) {
    asm volatile("st.global.v4.b32 [%0], {%1, %2, %3, %4};"
                 ::"l"(__cvta_generic_to_global(to)), "r"(words.x), "r"(words.y), "r"(words.z), "r"(words.w) : "memory");
}

INLINE OF_C(stored) read_element(const uint address) {
    if constexpr (sizeof(OF_C(stored)) == 4) return read_shared(address);
    unsigned short bits;
    asm volatile("ld.shared.b16 %0, [%1];" : "=h"(bits) : "r"(address) : "memory");
    return bits;
}

#if C_VECTORS && C_ALONG_M
// Each column is staged as a padded line of the warp's 16 rows.
INLINE void store_vectors(const Sums &sums, const Item &item, const Problem &problem, OF_C(stored) *c, const float alpha,
                          const uint staging) {
    constexpr int BYTES = sizeof(OF_C(stored)), COLUMNS = 128 / BYTES, PITCH = 16 * BYTES + 16;
    // A column has as many vectors as an element has bytes.
    const uint lane = threadIdx.x % 32, vector = lane % BYTES, m = item.m + vector * (16 / BYTES);
    OF_C(stored) *const first = c + problem.origin_c + item.c_offset + LOCATE(BATCH, item.batch).c + LOCATE(M, min(m, problem.m - 1)).c;
    const uint width = min(TILE_N, problem.n - item.n), own = staging + lane % 4 * 2 * PITCH;
#pragma unroll 1
    for (int chunk = 0; COLUMNS * chunk < width; chunk++) {
        const float factor = AS_FLOAT(unhoisted(AS_BITS(alpha)));
        __syncwarp();
        UNROLL for (int which = 0; COLUMNS * which < TILE_N; which++) {
            if (which != chunk) continue;
            UNROLL for (int i = 0; i < COLUMNS / 2 && COLUMNS / 2 * which + i < SUMS; i++) {
                write_element(own + (i / 4 * 8 + i % 2) * PITCH + row_of(i / 2 % 2) * BYTES, factor * sums[COLUMNS / 2 * which + i]);
            }
        }
        __syncwarp();
        uint4 vectors[4];
        UNROLL for (int i = 0; i < 4; i++) vectors[i] = read_vector(staging + (i * COLUMNS / 4 + lane / BYTES) * PITCH + 16 * vector);
        UNROLL for (int i = 0; i < 4; i++) {
            const uint column = COLUMNS * chunk + i * COLUMNS / 4 + lane / BYTES;
            if (m < problem.m && column < width) store_vector(first + LOCATE(N, item.n + column).c, vectors[i]);
        }
    }
}
#elif C_VECTORS
// Each row passes through a ring of two cache lines, at the place that it has in those of c. So only its ends are not whole lines.
INLINE void store_vectors(const Sums &sums, const Item &item, const Problem &problem, OF_C(stored) *c, const float alpha,
                          const uint staging) {
    constexpr int BYTES = sizeof(OF_C(stored)), COLUMNS = 128 / BYTES, WIDTH = 16 / BYTES;
    const uint lane = threadIdx.x % 32, m = item.m + lane % 16;
    OF_C(stored) *const first = c + problem.origin_c + item.c_offset + LOCATE(BATCH, item.batch).c + item.n;
    const int c_row = LOCATE(M, min(m, problem.m - 1)).c, width = min(TILE_N, problem.n - item.n);
    const auto shift_of = [&](const int offset) { return ((uint)(uint64)first + offset * BYTES) % 128; };
    const auto place = [&](const uint row, const uint byte) { return staging + 256 * row + (byte % 256 ^ row % 8 * 16); };
    uint written[2];
    UNROLL for (int nth = 0; nth < 2; nth++) written[nth] = shift_of(__shfl_sync(~0u, c_row, row_of(nth))) + lane % 4 * 2 * BYTES;
    // Stores each row's part of the vector that column `end` cuts.
    const auto store_ends = [&](const int end) {
        UNROLL for (uint row = lane / WIDTH, i = 0; i < WIDTH / 2; row += 32 / WIDTH, i++) {
            const int offset = __shfl_sync(~0u, c_row, row), shift = shift_of(offset) / BYTES;
            const int before = (shift + end) % WIDTH, column = end - before + lane % WIDTH;
            if (before == 0 || column < 0 || column >= width || item.m + row >= problem.m) continue;
            first[offset + column] = read_element(place(row, (shift + column) * BYTES));
        }
    };
    int rows[4];
    UNROLL for (int i = 0; i < 4; i++) rows[i] = __shfl_sync(~0u, c_row, 4 * i + lane / 8);
#pragma unroll 1
    for (int chunk = 0; COLUMNS * (chunk - 1) < width; chunk++) {
        const float factor = AS_FLOAT(unhoisted(AS_BITS(alpha)));
        __syncwarp();
        UNROLL for (int which = 0; COLUMNS * which < TILE_N; which++) {
            if (which != chunk || COLUMNS * which >= width) continue;
            UNROLL for (int i = 0; i < COLUMNS / 2 && COLUMNS / 2 * which + i < SUMS; i++) {
                const uint byte = written[i / 2 % 2] + (i / 4 * 8 + i % 2) * BYTES;
                write_element(place(row_of(i / 2 % 2), byte), factor * sums[COLUMNS / 2 * which + i]);
            }
        }
        __syncwarp();
        written[0] += 128, written[1] += 128;
        const int byte = 128 * chunk + lane % 8 * 16;
        uint4 vectors[4];
        UNROLL for (int i = 0; i < 4; i++) vectors[i] = read_vector(place(4 * i + lane / 8, byte));
        UNROLL for (int i = 0; i < 4; i++) {
            const int column = byte / BYTES - shift_of(rows[i]) / BYTES;
            const bool is_whole = item.m + 4 * i + lane / 8 < problem.m && column >= 0 && column + WIDTH <= width;
            if (is_whole) store_vector(first + rows[i] + column, vectors[i]);
        }
        if (chunk == 0) store_ends(0);
    }
    store_ends(width);
}
#endif
