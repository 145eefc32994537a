"""Reads a list and writes a run file, for a run without crosskern."""

from __future__ import annotations

import argparse
import contextlib
import csv
import itertools
import json
import os
import platform
import sys
import time
from pathlib import Path

from libraries import Peer, describe
from sampling import measure
from workload import TYPES, Einsum, Record, parse

COLUMNS = ("id", "family", "type", "spec", "sizes")
NUMPY_NAMES = {
    TYPES[mode][0]: mode for mode in ("f32", "f64", "f16", "bf16", "c32", "c64")
}


def read_list(path: Path, prefixes: list[str]) -> dict[str, Record]:
    """The workloads of a tab-separated list, each with its id and family."""
    listed: dict[str, Record] = {}
    with path.open(encoding="utf-8-sig", newline="") as file:
        reader = csv.reader(file, delimiter="\t")
        lines = ([cell.strip(" ") for cell in line] for line in reader)
        filled = (line for line in lines if any(line) and not is_comment(line))
        header = [name.lower() for name in next(filled, [])]
        header = ["type" if name == "dtype" else name for name in header]
        if not {"spec", "sizes"} <= set(header):
            raise ValueError(
                f"{path} needs the tab-separated columns `spec` and `sizes`"
            )
        for name in header:
            if name in COLUMNS and header.count(name) > 1:
                raise ValueError(f"{path} has two columns for `{name}`")
            if name and name not in COLUMNS:
                print(f"note: {path}: the column `{name}` is ignored", file=sys.stderr)
        for line in filled:
            cells = dict(itertools.zip_longest(header, line, fillvalue=""))
            mode = (cells.get("type") or "f32").lower()
            mode = NUMPY_NAMES.get(mode, mode)
            name = f"einsum/{mode}/{cells['spec']}/{cells['sizes']}"
            try:
                Einsum(name)
            except ValueError as error:
                raise ValueError(f"{path}, line {reader.line_num}: {error}") from None
            if cells.get("id", "").startswith(tuple(prefixes or [""])):
                tags = {key: cells[key] for key in ("id", "family") if cells.get(key)}
                listed.setdefault(name, tags)
    return listed


def is_comment(line: list[str]) -> bool:
    """A line that starts with `#`, unless it is a row with an id such as `#1`."""
    return line[0].startswith("#") and not (line[0][1:2].isdigit() and any(line[1:]))


def write_run(path: Path, run: Record) -> None:
    partial = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        partial.write_text(json.dumps(run, indent=1) + "\n")
        partial.replace(path)
    finally:
        with contextlib.suppress(OSError):
            partial.unlink()


def bench(peer: Peer, listed: dict[str, Record], options: argparse.Namespace) -> bool:
    """Writes the run file after each row, and says whether all went well."""
    cache, rows = "hot" if options.hot else "cold", list[Record]()
    device = {"id": peer.id, "backend": peer.backend, "name": peer.device_name}
    method = {
        "cache": cache,
        "rounds": 1,
        "time_cap_s": options.time_cap,
        "peers": True,
    }
    run = {
        "format": 1,
        "started": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime()),
        "machine": {"hostname": platform.node(), "architecture": platform.machine()},
        "method": method | {"workloads": list(listed)},
        "devices": [{**device, "peers": [describe(peer)]}],
        "results": rows,
    }
    write_run(options.out, run | {"complete": False})
    for name, tags in listed.items():
        row = measure(peer, name, cache, options.time_cap)
        rows.append(row | tags | {"work": parse(name).work()})
        write_run(options.out, run | {"complete": len(rows) == len(listed)})
        print(
            tags.get("id", name), row.get("reason") or f"{row['median_s'] * 1e3:.4g} ms"
        )
    return all(row["status"] in ("ok", "skipped") for row in rows)
