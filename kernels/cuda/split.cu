// Splits each of a stack of f32 matrices into two planes, of high and of low TF32 parts.
//
// Parameters: THREADS. Rows are contiguous and aligned to 16 bytes. A thread takes four elements of one at a time.

typedef struct {
    // In elements, from the start of each window.
    int64 from_origin, to_origin;
    // Unless this is -1, the kernel runs only if the word there, in `to`, is set.
    int64 verdict;
    uint columns, rows, matrices;
    // The source's strides. The planes are dense, but for rows that are `pitch` long.
    uint row_stride, matrix_stride, pitch;
} Planes;

INLINE void split_quad(const float *from, uint *to, const Planes &planes, const uint index) {
    const uint quads = (planes.columns + 3) / 4, column = index % quads * 4;
    const uint row = index / quads % planes.rows, matrix = index / quads / planes.rows;
    from += planes.from_origin + matrix * planes.matrix_stride + row * planes.row_stride + column;
    to += planes.to_origin + (2 * matrix * planes.rows + row) * planes.pitch + column;

    const uint left = planes.columns - column;
    const float4 x = left >= 4 ? *(const float4 *)from
                               : make_float4(from[0], left > 1 ? from[1] : 0, left > 2 ? from[2] : 0, 0);
    uint4 high, low;
    split(x.x, high.x, low.x);
    split(x.y, high.y, low.y);
    split(x.z, high.z, low.z);
    split(x.w, high.w, low.w);
    *(uint4 *)to = high;
    *(uint4 *)(to + planes.rows * planes.pitch) = low;
}

KERNEL(THREADS, 1) split_planes(const float *from, uint *to, const Planes planes) {
    AWAIT_EARLIER_LAUNCH();
    if (planes.verdict >= 0 && to[planes.verdict] == 0) return;
    const uint all = (planes.columns + 3) / 4 * planes.rows * planes.matrices;
    for (uint index = blockIdx.x * THREADS + threadIdx.x; index < all; index += gridDim.x * THREADS) {
        split_quad(from, to, planes, index);
    }
}
