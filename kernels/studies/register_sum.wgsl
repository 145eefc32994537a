// Rung 2: the sum stays in a register. Neighbouring threads still take neighbouring rows, so each of
// them reads a from another cache line.

@compute @workgroup_size(256)
fn register_sum(at: Invocation) {
    let row = at.position.y * 16 + at.thread % 16;
    let col = at.position.x * 16 + at.thread / 16;
    if row >= size.m || col >= size.n {
        return;
    }
    var sum = real(0);
    for (var i = 0u; i < size.k; i++) {
        sum += a[row * size.k + i] * b[i * size.n + col];
    }
    c[row * size.n + col] = sum;
}
