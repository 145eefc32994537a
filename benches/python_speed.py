"""Times `crosskern.einsum` from Python, on another library's arrays.

    crosskern bench --suite tccg -d cuda -o run.json
    python benches/python_speed.py run.json

Each `f32` einsum of the run is repeated: on PyTorch's tensors if it ran on CUDA, and on
NumPy's arrays if on the CPU, where `numpy.einsum(optimize=True)` is timed too. A time is
the wall clock's for a batch of calls that allocate their results, in the median of five
batches. Ratios above 1 mean that our call from Python is the faster.
"""

import importlib
import json
import statistics
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import crosskern as ck
import numpy as np

BATCHES = 5
BATCH_SECONDS = 0.02
# After a call, the threads of OpenBLAS spin for about 0.1 s on the cores that we need.
REST_SECONDS = 0.2


def seconds(call: Callable[[], object], device: ck.Device) -> float:
    def batch(count: int) -> float:
        start = time.perf_counter()
        for _ in range(count):
            call()
        device.sync()
        return (time.perf_counter() - start) / count

    time.sleep(REST_SECONDS * (device.backend == "cpu"))
    batch(2)
    count = int(BATCH_SECONDS / batch(1)) + 1
    return statistics.median(batch(count) for _ in range(BATCHES))


def operand(shape: list[int], device: ck.Device) -> Any:
    if device.backend == "cuda":
        return importlib.import_module("torch").rand(shape, device=device.id)
    return np.random.default_rng(0).random(shape, "float32")


def main(run: Path) -> None:
    ratios: dict[str, list[float]] = {}
    for row in json.loads(run.read_text(encoding="utf-8"))["results"]:
        is_ours = (row["variant"], row["status"]) == ("tuned", "ok")
        if not is_ours or not row["workload"].startswith("einsum/f32/"):
            continue
        spec, sizes = row["workload"].split("/")[2:4]
        size = {it[0]: int(it[2:]) for it in sizes.split(",")}
        device, terms = ck.Device(row["device"]), spec.split("->")[0].split(",")
        arrays = [operand([size[it] for it in term], device) for term in terms]
        own = seconds(partial(ck.einsum, spec, *arrays), device)
        others = {"Rust": row["median_s"]}
        if device.backend == "cpu":
            theirs = partial(np.einsum, spec, *arrays, optimize=True)
            others["NumPy"] = seconds(theirs, device)
        for name, other in others.items():
            ratios.setdefault(name, []).append(other / own)
        shown = "".join(f"  {it[-1]:5.2f} of {name}" for name, it in ratios.items())
        print(f"{own * 1e6:10.1f} us{shown}  {spec} {sizes}")
    for name, found in ratios.items():
        mean, lowest = statistics.geometric_mean(found), min(found)
        print(f"{mean:.2f} of {name} in the mean of {len(found)}, lowest {lowest:.2f}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
