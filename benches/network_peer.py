"""Times cotengra and crosskern on one saved plan, with the same order, slices and data.

    network_peer.py CROSSKERN PLAN.json [--library numpy|torch|cupy] [--type complex64]

cotengra runs on random operands, and its result must match that of `crosskern einsum`.
Our time is that of `crosskern bench`, which verifies the plan on operands of its own.
"""

import argparse
import importlib
import json
import math
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import cotengra
import numpy as np


def tree_of(plan: dict[str, Any]) -> Any:
    if plan.get("parts") or plan.get("shapes"):
        raise SystemExit("cotengra slices only whole labels, and does not broadcast")
    symbol = {name: cotengra.get_symbol(n) for n, name in enumerate(plan["size_dict"])}
    tree = cotengra.ContractionTree.from_path(
        [[symbol[name] for name in term] for term in plan["inputs"]],
        [symbol[name] for name in plan["output"]],
        {symbol[name]: size for name, size in plan["size_dict"].items()},
        path=plan["path"],
    )
    for name in plan.get("sliced", []):
        tree.remove_ind_(symbol[name])
    return tree


def operands(plan: dict[str, Any], dtype: np.dtype[Any]) -> list[Any]:
    """Random isometries, scaled so that long products of them stay near 1."""
    random = np.random.default_rng(0)
    arrays = []
    for term in plan["inputs"]:
        shape = [plan["size_dict"][name] for name in term]
        half = len(shape) // 2
        sides = sorted((math.prod(shape[:half]), math.prod(shape[half:])), reverse=True)
        matrix = random.normal(size=sides)
        if dtype.kind == "c":
            matrix = matrix + 1j * random.normal(size=sides)
        isometry = np.linalg.qr(matrix)[0] * (sides[0] / sides[1]) ** 0.25
        arrays.append(isometry.reshape(shape).astype(dtype))
    return arrays


def contraction(tree: Any, arrays: list[Any], library: str) -> Callable[[], Any]:
    """A call that ends with the result on the host."""
    module = importlib.import_module(library)
    if library == "torch":
        placed = [module.from_numpy(array).cuda() for array in arrays]
        return lambda: tree.contract(placed).cpu().numpy()
    placed = [module.asarray(array) for array in arrays]
    fetch = getattr(module, "asnumpy", np.asarray)
    return lambda: fetch(tree.contract(placed))


def ours(arguments: argparse.Namespace, arrays: list[Any]) -> tuple[Any, float]:
    """Our result for `arrays`, and our median time."""
    device = "cpu" if arguments.library == "numpy" else "cuda"
    with tempfile.TemporaryDirectory() as folder:
        data, out, run = (Path(folder, name) for name in ("a.npz", "o.npy", "r.json"))
        np.savez(data, *arrays)
        workload = f"network/{arguments.type}/{arguments.plan}"
        for command in (
            ["einsum", "--network", arguments.plan, data, "--out", out],
            ["bench", workload, "--rounds=1", "--time-cap=1h", "--out", run],
        ):
            words = [arguments.crosskern, *command, "--device", device]
            subprocess.run(words, check=True, stdout=subprocess.DEVNULL)
        return np.load(out), json.loads(run.read_text())["results"][0]["median_s"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("crosskern")
    parser.add_argument("plan", type=Path)
    parser.add_argument(
        "--library", choices=["numpy", "torch", "cupy"], default="numpy"
    )
    parser.add_argument("--type", default="complex64")
    parser.add_argument("--runs", type=int, default=3)
    arguments = parser.parse_args()
    plan, dtype = json.loads(arguments.plan.read_text()), np.dtype(arguments.type)
    arrays = operands(plan, dtype)
    contract = contraction(tree_of(plan), arrays, arguments.library)
    theirs, times = contract(), []
    for _ in range(arguments.runs):
        start = time.perf_counter()
        contract()
        times.append(time.perf_counter() - start)
    result, seconds = ours(arguments, arrays)
    error = np.linalg.norm(result - theirs) / np.linalg.norm(theirs)
    if not error < 1e4 * np.finfo(dtype).eps:
        raise SystemExit(f"the results differ by {error:.1e} of their size")
    peer = statistics.median(times)
    print(
        f"cotengra with {arguments.library} {peer:.4g} s, crosskern {seconds:.4g} s, "
        f"{peer / seconds:.2f} times as fast; the results differ by {error:.1e}"
    )


if __name__ == "__main__":
    main()
