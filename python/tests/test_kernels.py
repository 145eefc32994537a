import json
import re

import crosskern as ck
import numpy as np
import pytest

SCALE = {
    "cuda": """__global__ void scale(float* x, float by, int n) {
        int i = blockIdx.x * blockDim.x + threadIdx.x;
        if (i < n) x[i] = x[i] * by + SHIFT; }""",
    "opencl": """kernel void scale(global float* x, float by, int n) {
        int i = get_global_id(0);
        if (i < n) x[i] = x[i] * by + SHIFT; }""",
    "wgpu": """struct Numbers { by: f32, n: u32 }
        override SHIFT: f32;
        @group(0) @binding(0) var<storage, read_write> x: array<f32>;
        @group(0) @binding(1) var<uniform> it: Numbers;
        @compute @workgroup_size(32) fn scale(@builtin(global_invocation_id) id: vec3u) {
        if (id.x < it.n) { x[id.x] = x[id.x] * it.by + SHIFT; } }""",
}


def test_a_kernel_is_launched_recorded_and_traced(gpu, tmp_path):
    scale = gpu.compile(SCALE[gpu.backend], "scale", defines={"SHIFT": 1})
    x = ck.ones(40, "float32", device=gpu)
    scale(x, 2, np.int32(39), groups=2, local=32)
    with gpu.record() as step:
        scale(x, 2.0, 39, global_=64, local=32)
    assert x[-2:].tolist() == [3, 1]
    with gpu.trace() as trace:
        step.replay(3)
        scale(x, 1.0, 39, groups=2, local=32)
    assert x[-2:].tolist() == [32, 1]
    assert trace.launches == 4 and "scale" in trace.kernels and "scale" in str(trace)
    trace.write(tmp_path / "trace.json")
    assert json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    for kind, words, arguments in [
        (TypeError, "takes .*int32", (x, 2, 1.5)),
        (TypeError, "not float64", (x, np.float64(2), 1)),
        (ValueError, "contiguous", (x[::2], 2, 1)),
        (ValueError, "own device", (np.ones(40, "f4"), 2, 1)),
        (ValueError, "takes", (x, 2)),
    ]:
        with pytest.raises(kind, match=words):
            scale(*arguments, groups=2, local=32)
    with pytest.raises(RuntimeError, match="SHIFT"):
        gpu.compile(SCALE[gpu.backend], "scale")


def test_a_recording_runs_only_when_it_is_replayed():
    cpu, a, x = ck.Device("cpu"), ck.asarray([[0, 1], [1, 1]]), ck.arange(2)
    with cpu.record() as step:
        x[...] = a @ x
        for read in [x.tolist, lambda: ck.einsum("i", [1.0]), lambda: np.asarray(x)]:
            with pytest.raises(ValueError, match="recording"):
                read()
    step.replay(10)
    assert x.tolist() == [55, 89]
    with pytest.raises(ZeroDivisionError), cpu.record() as failed:
        x += 1 // 0
    with pytest.raises(RuntimeError, match="not complete"):
        failed.replay()
    assert (x + 1).tolist() == [56, 90]


def test_any_callable_is_timed_and_sampled(device):
    x, resets = ck.ones(64, "float32", device=device), []
    assert device.time(lambda: x * 2).elapsed > 0
    timed = device.bench(
        lambda: x * 2, hot=True, samples=12, reset=lambda: resets.append(1)
    )
    assert len(timed.samples) == 12 <= len(resets) and timed.min <= timed.median
    assert sum(map(int, re.findall(r"\|#* (\d+)", repr(timed)))) == 12
    assert "<svg" in timed._repr_html_()
    for measure in device.time, device.bench:
        with pytest.raises(ZeroDivisionError):
            measure(lambda: 1 / 0)


def test_a_device_has_one_trace_at_a_time():
    cpu, x = ck.Device("cpu"), ck.ones(2)
    with cpu.trace() as outer:
        x += 1
        with pytest.raises(RuntimeError, match="already"), cpu.trace():
            pass
    assert outer.launches == 1
