// Copies lines of 16-bit elements that start anywhere into lines that start at multiples of 16 bytes.
//
// Parameters: THREADS. Both a and c are contiguous along m, and n counts the lines. A thread moves
// eight elements, so that it finds their place once and stores them at once.

typedef unsigned short element;

KERNEL(THREADS, 1) align_lines(const element *RESTRICT a, const element *, element *RESTRICT c,
                               const Problem problem, real, real) {
    AWAIT_EARLIER_LAUNCH();
    const uint pieces = (problem.m + 7) / 8, index = WORKGROUP * THREADS + THREAD_ID;
    const uint line = index / pieces;
    if (line >= problem.n) return;
    const int first = (index - line * pieces) * 8, left = problem.m - first;
    const Offsets at = LOCATE(N, line);
    a += problem.origin_a + at.a + first;
    c += problem.origin_c + at.c + first;

    if (left < 8) {
        element rest[7];
        UNROLL for (int i = 0; i < 7; i++) rest[i] = i < left ? a[i] : 0;
        UNROLL for (int i = 0; i < 7; i++) {
            if (i < left) c[i] = rest[i];
        }
        return;
    }

    // Wherever eight elements start, they hold three whole words. No load passes their ends.
    const bool is_odd = (int64)a & 2;
    const uint *words = (const uint *)(a + is_odd);
    const uint x = words[0], y = words[1], z = words[2];
    const uint other = a[is_odd ? 0 : 6], last = a[7];
    *(uint4 *)c = is_odd ? make_uint4(other | x << 16, x >> 16 | y << 16, y >> 16 | z << 16, z >> 16 | last << 16)
                         : make_uint4(x, y, z, other | last << 16);
}
