// Rung 1: a thread per element of c, which adds each term to global memory.

@compute @workgroup_size(256)
fn global_accumulator(at: Invocation) {
    let row = at.position.y * 16 + at.thread % 16;
    let col = at.position.x * 16 + at.thread / 16;
    if row >= size.m || col >= size.n {
        return;
    }
    c[row * size.n + col] = 0;
    for (var i = 0u; i < size.k; i++) {
        c[row * size.n + col] += a[row * size.k + i] * b[i * size.n + col];
    }
}
