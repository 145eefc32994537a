// An einsum's loops as they are written, all run by one work item. The rest of the device is idle.

@compute @workgroup_size(1)
fn one_work_item(at: Invocation) {
    for (var row = 0u; row < size.m; row++) {
        for (var col = 0u; col < size.n; col++) {
            var sum = real(0);
            for (var i = 0u; i < size.k; i++) {
                sum += a[row * size.k + i] * b[i * size.n + col];
            }
            c[row * size.n + col] = sum;
        }
    }
}
