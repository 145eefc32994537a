"""Verifies and times einsums and formulas of PyTorch, NumPy or TBLIS by crosskern's method (docs/method.md).

    einsum_peer.py torch --suite LIST.tsv --out torch.json
    einsum_peer.py numpy 'einsum/f64/ik,kj->ij/i=300,j=300,k=300' --out numpy.json
    einsum_peer.py torch-compile softmax/bf16/16384x4096 --out compiled.json

`crosskern bench --peers` carries a copy of this program, and runs it with `--serve` as one of
its child processes. Exit status: 0 fine; 1 a wrong or failed row; 2 bad input; 3 no peer.
"""

from __future__ import annotations

import argparse
import csv
import json
import os
import re
import sys
from pathlib import Path

from libraries import PEERS, Peer, describe
from sampling import measure
from standalone import bench, read_list
from workload import parse

# These would give a peer other kernels or less precision.
OVERRIDES = re.compile(
    "OPENBLAS_(CORETYPE|L2_SIZE)|.*TF32.*_OVERRIDE|CUBLAS_EMULATE_.*"
)


def serve(peer: Peer) -> None:
    """Answers crosskern's requests, a line of JSON each, until its input ends."""
    for line in sys.stdin.buffer:
        request = json.loads(line)
        if task := request.get("Measure"):
            cap_s = task["time_cap"]["secs"] + task["time_cap"]["nanos"] / 1e9
            row = measure(peer, task["workload"], task["cache"], cap_s, task["round"])
            reply = {
                "rows": [row],
                "inapplicable": [],
                "poisoned": row["status"] == "error",
            }
        else:
            reply = describe(peer)
        print("@crosskern", json.dumps({"Reply": reply}), flush=True)


def main() -> int:
    parser = argparse.ArgumentParser(
        prog="einsum_peer.py",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("peer", choices=list(PEERS))
    parser.add_argument("workloads", nargs="*", metavar="WORKLOAD")
    parser.add_argument("--suite", type=Path, metavar="LIST.tsv")
    parser.add_argument("--only", action="append", metavar="PREFIX", help="of the ids")
    parser.add_argument("--out", type=Path, metavar="RUN.json", default="peer.json")
    parser.add_argument("--index", type=int, default=0, help="the CUDA device")
    parser.add_argument("--hot", action="store_true", help="flush no cache")
    parser.add_argument("--time-cap", type=float, default=120.0, metavar="SECONDS")
    parser.add_argument("--serve", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_intermixed_args()
    try:
        listed = read_list(options.suite, options.only) if options.suite else {}
        listed = {parse(name).name: {} for name in options.workloads} | listed
        if not (listed or options.serve):
            raise ValueError(
                "no workload is named, and no row of a --suite is selected"
            )
    except (OSError, ValueError, csv.Error) as error:
        parser.error(str(error))
    try:
        peer = PEERS[options.peer](options.index)
    except (ImportError, RuntimeError, OSError) as error:
        print(error, file=sys.stderr)
        return 3
    if options.serve:
        serve(peer)
        return 0
    try:
        return 0 if bench(peer, listed, options) else 1
    except OSError as error:
        parser.error(f"cannot write {options.out}: {error.strerror}")


if __name__ == "__main__":
    for variable in list(filter(OVERRIDES.fullmatch, os.environ)):
        del os.environ[variable]
    sys.exit(main())
