// The operands of mma.sync in a warp's registers: how they are read and multiplied.
//
// Parameters: OPERANDS (0 f16, 1 bf16, 2 TF32, 3 f32 in two TF32 parts, 4 f64).
//
// A word is a register of an operand: one element, or two of 16 bits. For every type, a core is 8
// rows by 4 words, of which lane 4 * g + t holds word t of row g. The columns of b count as its rows.
// Of a block of 16 by 8 sums, the lane holds columns 2 * t and 2 * t + 1 of rows g and g + 8.

#define IS_16_BIT (OPERANDS < 2)
#define IS_SPLIT (OPERANDS == 3)
#define CORE_K (IS_16_BIT ? 8 : 4)
// The cores along k that one step multiplies.
#ifndef DEPTH
#define DEPTH (IS_SPLIT ? 4 : 2)
#endif
#define STEP_K (DEPTH * CORE_K)

#if IS_16_BIT
typedef unsigned short term;
#else
typedef real term;
#endif

#if F64
typedef double word;
#else
typedef uint word;
#endif

// Where the elements of a slice lie in shared memory: in lines along the side that is contiguous in
// global memory. The padding sends the rows of a core to different banks.
template <int ROWS, bool ALONG_K> struct Layout {
    static constexpr int PITCH = ALONG_K ? TILE_K + CORE_K : ROWS + (F64 ? 4 : 8);
    static constexpr int SIZE = PITCH * (ALONG_K ? ROWS : TILE_K);
    // ldmatrix moves lines of 16 bytes, and transposes only elements of 16 bits.
    static constexpr bool BY_LINES = IS_16_BIT || (ALONG_K && !F64);
    static constexpr bool TRANSPOSED = !ALONG_K;

    static INLINE int at(const int row, const int k) {
        return ALONG_K ? row * PITCH + k : k * PITCH + row;
    }
};

// One step's terms of `ROWS` rows of a, or of b, as they lie in a slice with the layout `L`.
template <typename L, int ROWS, bool IS_A> struct Fragment {
    word cores[ROWS / 8][DEPTH];

    // What `lane` adds to the address of the fragment.
    static INLINE int lane_offset(const int lane) {
        if (!L::BY_LINES) return L::at(lane / 4, lane % 4);
        // Each eight lanes point at the lines of a core, in the order in which mma takes the cores.
        const int line = lane % 8, inner = lane / 8 % 2, outer = lane / 16;
        const int row = 8 * (IS_A ? inner : outer), k = CORE_K * (IS_A ? outer : inner);
        return L::TRANSPOSED ? L::at(row, k + line) : L::at(row + line, k);
    }

    INLINE void read(const term *source) {
        UNROLL for (int i = 0; i < ROWS / 8; i++) {
            UNROLL for (int d = 0; d < DEPTH; d++) {
                const term *core = source + L::at(8 * i, CORE_K * d);
                if constexpr (!L::BY_LINES) {
                    cores[i][d] = *(const word *)core;
                } else if (i % 2 == 0 && d % 2 == 0) {
                    read_four(core, cores[i][d], cores[i + IS_A][d + !IS_A],
                              cores[i + !IS_A][d + IS_A], cores[i + 1][d + 1]);
                }
            }
        }
    }

    static INLINE void read_four(const term *line, uint &p, uint &q, uint &r, uint &s) {
#define LDMATRIX(order)                                                                  \
    asm volatile("ldmatrix.sync.aligned.m8n8.x4" order ".shared.b16 {%0,%1,%2,%3}, [%4];" \
                 : "=r"(p), "=r"(q), "=r"(r), "=r"(s)                                    \
                 : "r"(shared_address(line))                                             \
                 : "memory")
        if (L::TRANSPOSED) {
            LDMATRIX(".trans");
        } else {
            LDMATRIX("");
        }
    }
};

#if OPERANDS == 0
#define SHAPE "m16n8k16.row.col.f32.f16.f16.f32"
#elif OPERANDS == 1
#define SHAPE "m16n8k16.row.col.f32.bf16.bf16.f32"
#else
#define SHAPE "m16n8k8.row.col.f32.tf32.tf32.f32"
#endif

// Adds to a block the products of two cores along k of its `upper` and `lower` rows and its columns.
INLINE void mma(real (&sums)[4], const word *upper, const word *lower, const word *columns) {
#if !F64
    asm("mma.sync.aligned." SHAPE " {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
        : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
        : "r"(upper[0]), "r"(lower[0]), "r"(upper[1]), "r"(lower[1]), "r"(columns[0]), "r"(columns[1]));
#elif DEPTH == 1
    asm("mma.sync.aligned.m16n8k4.row.col.f64.f64.f64.f64"
        " {%0,%1,%2,%3}, {%4,%5}, {%6}, {%0,%1,%2,%3};"
        : "+d"(sums[0]), "+d"(sums[1]), "+d"(sums[2]), "+d"(sums[3])
        : "d"(upper[0]), "d"(lower[0]), "d"(columns[0]));
#elif __CUDA_ARCH__ >= 900
    asm("mma.sync.aligned.m16n8k8.row.col.f64.f64.f64.f64"
        " {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
        : "+d"(sums[0]), "+d"(sums[1]), "+d"(sums[2]), "+d"(sums[3])
        : "d"(upper[0]), "d"(lower[0]), "d"(upper[1]), "d"(lower[1]), "d"(columns[0]), "d"(columns[1]));
#else
    UNROLL for (int nth = 0; nth < 2 * DEPTH; nth++) {
        const int half = nth % 2, d = nth / 2;
        asm("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%0,%1}, {%2}, {%3}, {%0,%1};"
            : "+d"(sums[2 * half]), "+d"(sums[2 * half + 1])
            : "d"(half ? lower[d] : upper[d]), "d"(columns[d]));
    }
#endif
}

// A row of cores as the tensor cores take it.
struct Operand {
    word high[DEPTH], low[DEPTH];

    INLINE void prepare(const word *cores) {
        UNROLL for (int d = 0; d < DEPTH; d++) {
#if IS_SPLIT
            split(__uint_as_float(cores[d]), high[d], low[d]);
#elif OPERANDS == 2
            high[d] = round_tf32(__uint_as_float(cores[d]));
#else
            high[d] = cores[d];
#endif
        }
    }
};

// Adds one step's products to a block.
INLINE void multiply(real (&sums)[4], const Operand &upper, const Operand &lower,
                     const Operand &columns) {
#if IS_SPLIT
    // A tensor core truncates its sums. So it starts from zero and takes the small products first,
    // and the total grows by additions that round.
    float step[4] = {};
    UNROLL for (int d = 0; d < DEPTH; d += 2) {
        mma(step, upper.low + d, lower.low + d, columns.high + d);
        mma(step, upper.high + d, lower.high + d, columns.low + d);
    }
    UNROLL for (int d = 0; d < DEPTH; d += 2) {
        mma(step, upper.high + d, lower.high + d, columns.high + d);
    }
    UNROLL for (int i = 0; i < 4; i++) sums[i] += step[i];
#else
    mma(sums, upper.high, lower.high, columns.high);
#endif
}
