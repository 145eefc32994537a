// An einsum's loops as they are written, all run by one work item. The rest of the device is idle.

KERNEL(1, 1) one_work_item(GLOBAL const real *a, GLOBAL const real *b, GLOBAL real *c,
                           const uint m, const uint n, const uint k) {
    for (uint row = 0; row < m; row++) {
        for (uint col = 0; col < n; col++) {
            real sum = 0;
            for (uint i = 0; i < k; i++) sum += a[row * k + i] * b[i * n + col];
            c[row * n + col] = sum;
        }
    }
}
