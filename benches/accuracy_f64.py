"""Prints the error of f64-split or c64-split beside that of cuBLAS in the plain type.

    python3 benches/accuracy_f64.py target/release/crosskern [--type c64]

An element's error is its distance from the sum in 80-bit floats, over the sum of its
terms' magnitudes. The table has the largest in a corner of the product, in units of
2^-53. It needs x86-64, NumPy, PyTorch and a CUDA device. Exit status: 0 fine; 1 ours
is larger; 3 crosskern failed.
"""

import argparse
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import torch
from accuracy import DATA, WIDEST_EXPONENT, einsum
from numpy.typing import NDArray

CORNER = 64


def draw(data: str, side: int) -> torch.Tensor:
    normal = torch.randn((side, side), dtype=torch.float64, device="cuda")
    octaves = torch.randint_like(normal, -WIDEST_EXPONENT, WIDEST_EXPONENT + 1)
    kinds = [normal, torch.rand_like(normal), normal * 2.0**octaves]
    return kinds[DATA.index(data)]


def errors(binary: str, mode: str, side: int, data: str) -> list[float]:
    """That of cuBLAS, and ours."""
    a, b = draw(data, side), draw(data, side)
    if mode == "c64":
        a, b = (torch.complex(it, draw(data, side)) for it in (a, b))
    with tempfile.TemporaryDirectory() as folder:
        files = [Path(folder, f"{name}.npy") for name in "abc"]
        np.save(files[0], a.cpu().numpy())
        np.save(files[1], b.cpu().numpy())
        einsum(binary, f"{mode}-split", *files[:2], "--out", files[2])
        ours = np.load(files[2], mmap_mode="r")[:CORNER, :CORNER].copy()
    rows, columns = a[:CORNER].cpu().numpy(), b[:, :CORNER].cpu().numpy()
    right = rows.astype(np.clongdouble) @ columns.astype(np.clongdouble)
    magnitudes = np.abs(rows) @ np.abs(columns)

    def largest(found: NDArray[np.inexact]) -> float:
        return float((np.abs(found - right) / magnitudes).max() * 2**53)

    return [largest((a @ b)[:CORNER, :CORNER].cpu().numpy()), largest(ours)]


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("binary", help="crosskern")
    parser.add_argument("--side", type=int, default=8192)
    parser.add_argument("--type", choices=["f64", "c64"], default="f64")
    options = parser.parse_args()
    with ThreadPoolExecutor() as pool:
        asked = (options.binary, options.type, options.side)
        jobs = [pool.submit(errors, *asked, data) for data in DATA]
        try:
            table = [job.result() for job in jobs]
        except (OSError, subprocess.CalledProcessError) as error:
            print(getattr(error, "stderr", error), file=sys.stderr)
            return 3
    print("| Data | cuBLAS | Split |\n|---|--:|--:|")
    for data, (theirs, ours) in zip(DATA, table):
        print(f"| {data} | {theirs:.2f} | {ours:.2f} |")
    return int(any(ours > theirs for theirs, ours in table))


if __name__ == "__main__":
    sys.exit(main())
