"""Why is my kernel slower than the vendor's? Usage: matmul_ladder.py [SIDE]"""

import sys

import crosskern as ck

# Put your own kernels here. CUDA and WGSL work too.
KERNEL = """
kernel void product(int n, global const float* a, global const float* b, global float* c) {
    int row = get_global_id(ROW), column = get_global_id(1 - ROW);
    if (row >= n || column >= n) return;
    float sum = 0;
    for (int k = 0; k < n; k++) sum += a[row * n + k] * b[k * n + column];
    c[row * n + column] = sum;
}"""
RUNGS = {"neighbours read a column": 0, "neighbours read a row": 1}

side = int(sys.argv[1]) if sys.argv[1:] else 1024
for name, row in RUNGS.items():
    findings = ck.check(
        KERNEL,
        as_="matmul",
        size=side,
        groups="cdiv(n,16),cdiv(n,16)",
        local=(16, 16),
        defines={"ROW": row},
    )
    assert findings, str(findings)
    ratio = findings.median / findings.details["tuned_median_s"]
    print(f"{name}: {ratio:.1f} times the time of `a @ b`; limit: {findings.limit}")
print(findings)
