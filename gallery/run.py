#!/usr/bin/env python3
"""Checks each kernel of the gallery, and compares the verdict with its first line.

A kernel opens with `// Expected: right` or `// Expected: CAUSE`. Where the cause depends
on the order in which groups run, `// On a CPU also: CAUSE` or `// On a GPU also: CAUSE`
names another that is true there.
"""

import argparse
import json
import re
import shutil
import struct
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

# Each backend's folder, and the extension of its kernels.
LANGUAGES = {
    "opencl": ("opencl", "cl"),
    "cuda": ("cuda", "cu"),
    "wgpu": ("wgsl", "wgsl"),
}


def save(path: Path, values: list[float]) -> None:
    """Writes a vector of f32 as a .npy file, so that NumPy is not needed."""
    fields = {"descr": "<f4", "fortran_order": False, "shape": (len(values),)}
    header = f"{fields!r:117}\n".encode()
    start = b"\x93NUMPY\x01\x00" + struct.pack("<H", len(header))
    path.write_bytes(start + header + struct.pack(f"<{len(values)}f", *values))


def make_arrays(folder: Path) -> None:
    """Writes the files that judge smooth.cl."""
    signal = [i * 37 % 101 / 7 for i in range(1000)]
    triples = zip(signal[:1] + signal, signal, signal[1:] + signal[-1:])
    save(folder / "signal.npy", signal)
    save(folder / "smoothed.npy", [(a + 2 * b + c) / 4 for a, b, c in triples])


def accepted(kernel: Path, device: dict[str, Any]) -> list[str]:
    """The verdicts that the kernel's opening comments allow on the device."""
    kind = "GPU" if "gpu" in device["kind"] else "CPU"
    pattern = rf"^// (?:Expected|On a {kind} also): (\S+)$"
    return re.findall(pattern, kernel.read_text(), re.MULTILINE)


def check(binary: str, kernel: Path, device: dict[str, Any]) -> bool:
    """Prints one line, and after a mismatch all that the command said."""
    start = time.monotonic()
    description = str(kernel.with_suffix(".toml"))
    command = [binary, "check", description, "--device", device["id"], "--json"]
    expected = accepted(kernel, device)
    if "right" not in expected:
        # Only the cause is compared, and a sanitizer does not change that.
        command.append("--no-sanitize")
    ended = subprocess.run(command, capture_output=True, text=True, check=False)
    try:
        result = json.loads(ended.stdout)["results"][0]
        is_right = result["status"] in ("ok", "skipped")
        found = "right" if is_right else result["cause"] or "no verdict"
    except (ValueError, LookupError, TypeError):
        found = "no verdict"
    is_match = found in expected and ended.returncode == int(found != "right")
    name = f"{kernel.parent.name}/{kernel.name}"
    line = (
        f"{'ok' if is_match else 'MISMATCH':8} {device['id']:9} {name:27} "
        f"expected {expected[0]:20} found {found:20} {time.monotonic() - start:5.1f} s\n"
    )
    if not is_match:
        line += f"exit status {ended.returncode}\n{ended.stdout}{ended.stderr}"
    print(line, end="", flush=True)
    return is_match


def select(binary: str, selectors: list[str]) -> list[dict[str, Any]]:
    """The first device of each backend among those selected."""
    listing = subprocess.check_output([binary, "devices", "--json"])
    chosen: dict[str, dict[str, Any]] = {}
    devices = [
        it for it in json.loads(listing)["devices"] if it["backend"] in LANGUAGES
    ]
    devices.sort(key=lambda it: "gpu" not in it["kind"])
    for selector in selectors:
        matching = [it for it in devices if matches(selector.lower(), it)]
        if not matching:
            sys.exit(f"no device that runs kernels matches `{selector}`")
        for device in matching:
            chosen.setdefault(device["backend"], device)
    return list(chosen.values())


def matches(selector: str, device: dict[str, Any]) -> bool:
    if selector in ("all", "gpu"):
        return selector == "all" or "gpu" in device["kind"]
    backend, _, part = selector.partition(":")
    if part.isdigit():
        return bool(selector == device["id"])
    return backend == device["backend"] and part in device["name"].lower()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", help="the crosskern program")
    parser.add_argument(
        "--device",
        action="append",
        metavar="SEL",
        help="all (the default), gpu, cuda, opencl:nvidia, wgpu:0 and so on; repeatable",
    )
    parser.add_argument("--jobs", type=int, default=1, help="checks to run at once")
    parser.add_argument("--only", default="", help="a part of the kernels' names")
    parser.add_argument(
        "--skip", action="append", default=[], help="a kernel's file name; repeatable"
    )
    arguments = parser.parse_args()
    devices = select(arguments.binary, arguments.device or ["all"])
    with tempfile.TemporaryDirectory() as temporary:
        gallery = shutil.copytree(Path(__file__).parent, Path(temporary, "gallery"))
        make_arrays(gallery / "opencl")
        cases = []
        for device in devices:
            folder, extension = LANGUAGES[device["backend"]]
            kernels = sorted((gallery / folder).glob(f"*.{extension}"))
            kernels = [it for it in kernels if it.name not in arguments.skip]
            cases += [(it, device) for it in kernels if arguments.only in it.name]
        with ThreadPoolExecutor(arguments.jobs) as pool:
            passed = list(pool.map(lambda it: check(arguments.binary, *it), cases))
    print(f"{sum(passed)} of {len(passed)} as expected")
    return 0 if passed and all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
