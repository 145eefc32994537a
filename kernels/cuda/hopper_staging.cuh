// Where a warp's sums lie in a tile of Hopper's kernel, and how they enter and leave shared memory.

#define TILE_M (64 * CONSUMERS)
// The blocks of 64 rows that a consumer has.
#define BLOCKS (1 + HIDES_EPILOGUE)
// Such sums are final only once they are staged.
#define IS_MENDED (IS_SPLIT || IS_HALVED)
#define A_IN_REGISTERS (IS_SPLIT || (OPERANDS == 2 && !A_ALONG_K))
#define CHUNK_BYTES 2048
#define STAGING_BYTES (2 * CHUNK_BYTES)
#define OUTSIDE (-1)

// One tile with one split of k.
typedef struct {
    uint m, n, batch, start, end;
    // The matrix of c, where those of each split follow those of the last.
    uint layer;
    int c_offset;
} Item;

// Which of the warp's rows is this thread's first or second. An `a` that is read into registers along
// its rows gives each thread two neighbours.
INLINE uint row_of(const int nth) {
    const uint group = threadIdx.x % 32 / 4;
    return A_IN_REGISTERS && !A_ALONG_K ? 2 * group + nth : group + 8 * nth;
}

// Two numbers in the 16-bit type of c.
INLINE uint rounded_pair(const float x, const float y) {
    return C_FORMAT == 1 ? pair_f16(x, y) : pair_bf16(x, y);
}

INLINE float read_shared(const uint address) {
    float value;
    asm volatile("ld.shared.f32 %0, [%1];" : "=f"(value) : "r"(address) : "memory");
    return value;
}

INLINE float2 read_pair(const uint address) {
    float2 pair;
    asm volatile("ld.shared.v2.f32 {%0, %1}, [%2];" : "=f"(pair.x), "=f"(pair.y) : "r"(address) : "memory");
    return pair;
}

// Writes two neighbours in `BYTES` bytes each: as they are, or rounded to the type of c.
template <int BYTES> INLINE void write_pair(const uint address, const float x, const float y) {
    if (BYTES == 4) {
        asm volatile("st.shared.v2.f32 [%0], {%1, %2};" ::"r"(address), "f"(x), "f"(y) : "memory");
        return;
    }
    asm volatile("st.shared.b32 [%0], %1;" ::"r"(address), "r"(rounded_pair(x, y)) : "memory");
}
