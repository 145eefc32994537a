"""Why is my generated kernel so slow? Usage: einsum_codegen.py [SIDE]"""

import sys

import crosskern as ck

# Put your generator's kernels here, each with the work items that it is launched on.
HEAD = """kernel void contract(int ni, int nk, int nj,
    global const float* a, global const float* b, global float* c)"""
BODY = """{ float sum = 0;
    for (int k = 0; k < nk; k++) sum += a[i * nk + k] * b[k * nj + j];
    c[i * nj + j] = sum; }"""
KERNELS = {
    "one for each row": ("i", "int i = get_global_id(0); for (int j = 0; j < nj; j++)"),
    "one for each output": ("j,i", "int j = get_global_id(0), i = get_global_id(1);"),
}

for name, (items, loops) in KERNELS.items():
    findings = ck.check(
        f"{HEAD} {{ {loops} {BODY} }}",
        as_="einsum:ik,kj->ij",
        args="i,k,j,in0,in1,out",
        global_=items,
        size=int(sys.argv[1]) if sys.argv[1:] else 300,
    )
    assert findings, str(findings)
    ratio = findings.median / findings.details["tuned_median_s"]
    print(f"{name}: {ratio:.1f} times the time of `einsum`; limit: {findings.limit}")
