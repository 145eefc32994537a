from functools import partial

import crosskern as ck
import numpy as np
import pytest

SAXPY = """kernel void axpy(int n, float alpha, global const float* x, global float* y) {
    int i = get_global_id(0);
    if (i < n) y[i] -= alpha * x[i]; }"""
ROWS = """@group(0) @binding(0) var<storage> x: array<f32>;
@group(0) @binding(1) var<storage> picks: array<i32>;
@group(0) @binding(2) var<storage, read_write> y: array<f32>;
@group(0) @binding(3) var<uniform> sizes: vec2u;
@compute @workgroup_size(4) fn rows(@builtin(global_invocation_id) id: vec3u) {
    if (id.x >= sizes.x) { return; }
    var sum = 0.0;
    for (var k = 0u; k < TERMS; k++) { sum += x[u32(picks[id.x]) * sizes.y + k]; }
    y[id.x] = sum / f32(sizes.y);
}"""


@pytest.fixture
def rows(wgpu):
    def check(terms, reference, **options):
        return ck.check(
            ROWS.replace("TERMS", terms),
            reference=reference,
            inputs=["m,k", "int32[m] in 0..m"],
            args="in0,in1,out0,m,k",
            global_="m",
            size={"m": 64, "k": 32},
            **options,
        )

    return check


def test_a_right_kernel_meets_a_reference_in_64_bits_at_many_sizes(rows):
    calls = []

    def mean(x, picks, k):
        calls.append((x.dtype, *x.shape))
        return x[picks].sum(1) / k

    findings = rows("sizes.y", mean)
    assert findings and findings.median > 0, findings
    assert len(set(calls)) > 8 and all(
        dtype == "f8" and m % 4 == 0 for dtype, m, _ in calls
    )
    assert findings.details["verified_sizes"]["k"] == [1, 1031]


def test_a_kernel_that_is_wrong_only_at_other_sizes_has_no_speed(rows):
    findings = rows("sizes.y / 2 * 2", lambda x, picks: x[picks].mean(1))
    assert not findings and findings.median is None
    assert "WRONG" in str(findings) and "k=1" in str(findings)
    with pytest.raises(AssertionError, match="wrong: .*out0"):
        assert findings


def test_a_size_that_is_built_into_the_kernel_stays(wgpu):
    findings = ck.check(
        ROWS.replace("TERMS", "sizes.y"),
        reference=lambda x, picks: x[picks].mean(1),
        inputs=["m,k", "int32[m] in 0..m"],
        args="in0,in1,out0,m,32",
        global_="m",
        size={"m": 64, "k": 32},
    )
    assert findings, findings
    assert findings.details["verified_sizes"]["k"] == [32, 32]
    assert findings.details["verified_sizes"]["m"][0] < 64


def test_what_cannot_be_judged_raises(rows):
    with pytest.raises(ZeroDivisionError):
        rows("sizes.y", lambda x, picks: 1 / 0)
    with pytest.raises(ValueError, match="nonsense"):
        rows("nonsense", lambda x, picks: x[picks].mean(1))
    with pytest.raises(ValueError, match="LOW..HIGH"):
        ck.check(SAXPY, reference=np.negative, inputs=["n in 3"])


def test_an_operation_or_arrays_judge_a_file(opencl, tmp_path):
    (file := tmp_path / "axpy.cl").write_text(SAXPY)
    launch = {"global_": "n", "local": 4, "sanitize": False, "device": opencl}
    assert ck.check(file, as_="saxpy", size=64, **launch).status == "wrong"
    x = np.linspace(1, 2, 64, dtype="f4")
    assert ck.check(file, inputs=[x, x], expected=-x, args="n,2,in0,in1:out0", **launch)


def test_a_crash_is_a_finding(opencl):
    wild = SAXPY.replace("y[i] -=", "y[i + (1L << 40)] =")
    findings = ck.check(wild, as_="saxpy", global_="n", size=64, sanitize=False)
    assert findings.status == "error" and "CRASHED" in str(findings)


def test_a_reference_may_overflow_take_sizes_and_need_some_length(wgpu):
    kernel = """@group(0) @binding(0) var<storage> x: array<f32>;
    @group(0) @binding(1) var<storage, read_write> y: array<f32>;
    @group(0) @binding(2) var<uniform> n: u32;
    @compute @workgroup_size(1) fn main(@builtin(global_invocation_id) id: vec3u) {
        if (id.x < n - 2) { y[id.x] = x[id.x] * 1e37 * f32(n); } }"""
    findings = ck.check(
        kernel,
        reference=partial(lambda x, n, by: x * n * by, by=1e37),
        inputs=["n-2 in 1..2"],
        args="in0,out0,n",
        global_="n",
        size=25,
    )
    assert findings, str(findings)
    assert findings.details["verified_sizes"]["n"][0] == 3
