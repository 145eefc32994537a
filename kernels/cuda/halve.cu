// Splits two stacks of f32 matrices into planes of high and of low f16 parts, as halves.cuh describes them.
//
// Parameters: THREADS. Lines are contiguous and aligned to 16 bytes, and a thread takes four elements of one at a time.
// The kernel is launched once for each pass: it clears the header, finds the largest elements of rows that run across
// the lines, and writes the parts. A row that is a line is measured in that last pass, and read again from the cache.

#define WARPS (THREADS / 32)

enum { CLEAR, MEASURE, WRITE };

typedef struct {
    // In words from the start of each window: the matrices, their planes, and their notes.
    int64 origin, planes, notes;
    uint columns, lines, matrices, line_stride, matrix_stride;
    // The planes' stride from line to line, in parts.
    uint pitch;
    // If each line is a row, the threads that share it: 32 or all. Otherwise 0.
    uint team;
    // The lines of one workgroup, and the workgroups in this pass.
    uint span, workgroups, is_b;
} Stack;

typedef struct {
    Stack stacks[2];
    int64 header;
    uint header_words, pass;
} Halving;

INLINE uint4 load_quad(const float *line, const uint column, const uint columns) {
    const uint *from = (const uint *)line + column, left = columns - column;
    return left >= 4 ? *(const uint4 *)from : make_uint4(from[0], left > 1 ? from[1] : 0, left > 2 ? from[2] : 0, 0);
}

// The bits of magnitudes are in their order, with infinity and NaN last.
INLINE uint larger(const uint largest, const uint bits) { return max(largest, bits & 0x7fffffff); }

INLINE uint two_halves(const float x, const float y) {
    uint both;
    asm("cvt.rn.f16x2.f32 %0, %2, %1;" : "=r"(both) : "f"(x), "f"(y));
    return both;
}

// One matrix of a stack.
struct Matrix {
    const Stack &stack;
    const float *from;
    uint *planes, *verdict;
    Note *notes;
    bool has_failed = false;

    INLINE void fail() { *verdict = has_failed = true; }

    INLINE float scale(const uint largest) {
        if (!can_be_halved(largest)) fail();
        return scale_of(largest);
    }

    // Takes an outlier out.
    INLINE float scaled(const uint bits, const float scale, const uint row, const uint term) {
        const float x = __uint_as_float(bits) * scale;
        if (fabsf(x) >= LEAST_HALVED || bits << 1 == 0) return x;
        if (!has_failed && atomicExch(&notes[row].outlier, term + 1) != 0) fail();
        return 0;
    }

    INLINE void write(const uint line, const uint column, const float (&x)[4]) const {
        uint high[2], low[2];
        UNROLL for (int i = 0; i < 2; i++) {
            high[i] = two_halves(x[2 * i], x[2 * i + 1]);
            low[i] = two_halves((x[2 * i] - from_f16(high[i] & 0xffff)) * LOW_SCALE, (x[2 * i + 1] - from_f16(high[i] >> 16)) * LOW_SCALE);
        }
        uint *to = planes + (line * stack.pitch + column) / 2;
        *(uint2 *)to = make_uint2(high[0], high[1]);
        *(uint2 *)(to + stack.lines * stack.pitch / 2) = make_uint2(low[0], low[1]);
    }

    INLINE void write_rows(const uint part) {
        __shared__ uint of_warps[WARPS];
        const uint row = part * stack.span + threadIdx.x / stack.team, first = threadIdx.x % stack.team * 4;
        if (row >= stack.lines) return;
        const float *line = from + row * stack.line_stride;
        uint largest = 0;
#pragma unroll 4
        for (uint column = first; column < stack.columns; column += 4 * stack.team) {
            const uint4 x = load_quad(line, column, stack.columns);
            largest = larger(larger(larger(larger(largest, x.x), x.y), x.z), x.w);
        }
        largest = __reduce_max_sync(~0u, largest);
        if (stack.team > 32) {
            if (threadIdx.x % 32 == 0) of_warps[threadIdx.x / 32] = largest;
            __syncthreads();
            largest = __reduce_max_sync(~0u, of_warps[threadIdx.x % WARPS]);
        }
        if (first == 0) notes[row].largest = largest;
        const float own = scale(largest);
        for (uint column = first; column < stack.columns; column += 4 * stack.team) {
            const uint4 x = load_quad(line, column, stack.columns);
            write(row, column, {scaled(x.x, own, row, column), scaled(x.y, own, row, column + 1),
                                scaled(x.z, own, row, column + 2), scaled(x.w, own, row, column + 3)});
        }
    }

    // A workgroup has 128 rows side by side, and its warps take its lines in turn.
    INLINE void pass_across(const uint part, const uint pass) {
        __shared__ uint4 of_threads[THREADS];
        const uint strips = (stack.columns + 127) / 128, strip = part % strips * 128, row = strip + threadIdx.x % 32 * 4;
        const uint first = part / strips * stack.span + threadIdx.x / 32;
        const uint end = row < stack.columns ? min(part / strips * stack.span + stack.span, stack.lines) : 0;
        const auto load = [&](const uint term) {
            return term < end ? load_quad(from + term * stack.line_stride, row, stack.columns) : make_uint4(0, 0, 0, 0);
        };
        if (pass == MEASURE) {
            uint4 most = {};
            for (uint term = first; term < end; term += 4 * WARPS) {
                UNROLL for (int i = 0; i < 4; i++) {
                    const uint4 x = load(term + i * WARPS);
                    most = make_uint4(larger(most.x, x.x), larger(most.y, x.y), larger(most.z, x.z), larger(most.w, x.w));
                }
            }
            of_threads[threadIdx.x] = most;
            __syncthreads();
            if (threadIdx.x >= 128) return;
            uint largest = 0;
            UNROLL for (int warp = 0; warp < WARPS; warp++) largest = max(largest, ((const uint *)of_threads)[128 * warp + threadIdx.x]);
            atomicMax(&notes[strip + threadIdx.x].largest, largest);
            return;
        }
        float own[4];
        UNROLL for (int i = 0; i < 4; i++) own[i] = scale(notes[row + i].largest);
        for (uint term = first; term < end; term += 2 * WARPS) {
            const uint4 both[2] = {load(term), load(term + WARPS)};
            UNROLL for (int i = 0; i < 2; i++) {
                const uint4 x = both[i];
                const uint at = term + i * WARPS;
                if (at >= end) break;
                write(at, row, {scaled(x.x, own[0], row, at), scaled(x.y, own[1], row + 1, at),
                                scaled(x.z, own[2], row + 2, at), scaled(x.w, own[3], row + 3, at)});
            }
        }
    }
};

KERNEL(THREADS, 5) halve(const float *a, const float *b, uint *workspace, const __grid_constant__ Halving halving) {
    AWAIT_EARLIER_LAUNCH();
    uint *const header = workspace + halving.header;
    if (halving.pass == CLEAR) {
        const uint word = blockIdx.x * THREADS + threadIdx.x;
        if (word < halving.header_words) header[word] = 0;
        return;
    }
    if (halving.pass == WRITE && __syncthreads_or(*(volatile uint *)header)) return;
    // The last pass goes backwards, and so begins with what the one before has left in the cache.
    const uint own = halving.pass == WRITE ? gridDim.x - 1 - blockIdx.x : blockIdx.x;
    const bool is_second = own >= halving.stacks[0].workgroups;
    const Stack &stack = halving.stacks[is_second];
    const uint index = own - is_second * halving.stacks[0].workgroups, parts = stack.workgroups / stack.matrices;
    const uint nth = index / parts;
    Matrix matrix = {stack, (stack.is_b ? b : a) + stack.origin + nth * stack.matrix_stride,
                     workspace + stack.planes + nth * stack.lines * stack.pitch, header,
                     (Note *)(workspace + stack.notes) + nth * notes_for(stack.team ? stack.lines : stack.columns)};
    if (stack.team) matrix.write_rows(index % parts);
    else matrix.pass_across(index % parts, halving.pass);
}
