// Rung 3: neighbouring threads take neighbouring columns. They read one element of a and one line of
// b between them, and write one line of c.

@compute @workgroup_size(256)
fn coalesced(at: Invocation) {
    let row = at.position.y * 16 + at.thread / 16;
    let col = at.position.x * 16 + at.thread % 16;
    if row >= size.m || col >= size.n {
        return;
    }
    var sum = real(0);
    for (var i = 0u; i < size.k; i++) {
        sum += a[row * size.k + i] * b[i * size.n + col];
    }
    c[row * size.n + col] = sum;
}
