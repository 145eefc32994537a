"""Runs `crosskern check` on a kernel, and answers its questions to the reference."""

import html
import json
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

from crosskern.__main__ import COMMAND
from crosskern._core import _REFERENCE_SCRIPT, Device, DType

Language = Literal["cuda", "opencl", "wgsl"]
Text = str | int | Sequence[str | int] | Mapping[str, Any]

SUFFIXES = {"cuda": ".cu", "opencl": ".cl", "wgsl": ".wgsl"}
KEYWORDS = {"cuda": r"\b__global__\b", "wgsl": "@compute", "opencl": r"\b(__)?kernel\b"}
# The exceptions for the exit statuses that come with no verdict.
ERRORS = {2: ValueError, 3: RuntimeError}

# The command holds this code, since it calls references without the package too.
_script: dict[str, Any] = {"__name__": "crosskern.reference"}
exec(_REFERENCE_SCRIPT, _script)  # noqa: S102
answer, saved = _script["answer"], _script["saved"]


class Findings:
    """The verdict on a kernel. It is true if the kernel is right, and prints in full."""

    def __init__(self, result: dict[str, Any]) -> None:
        self.details = result
        """All that `crosskern check --json` tells."""
        self.status: str = result["status"]
        """`ok`, `wrong`, `error`, `timeout`, or `skipped`: right, but not timed."""
        self.cause: str | None = result["cause"]
        """What explains a wrong result best, such as `transposed`."""
        self.median: float | None = result["median_s"]
        """The seconds of one run. A wrong kernel has none."""
        self.limit: str | None = result["limit"]
        """What bounds its speed, such as `memory`."""
        self.races_not_checked: str | None = result["races_not_checked"]
        """Why races were not looked for, unless they were."""

    @property
    def is_right(self) -> bool:
        return self.status in ("ok", "skipped")

    def __bool__(self) -> bool:
        return self.is_right

    def __str__(self) -> str:
        return str(self.details["text"])

    def __repr__(self) -> str:
        # pytest shows this after a failed `assert`, on one short line.
        verdict = "right" if self else f"{self.status}: {self.details['reason']}"
        return f"<Findings on {self.details['device']}, {verdict}>"

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(str(self))}</pre>"


def spelled(value: object) -> str:
    """A Python value as the text of a flag."""
    if isinstance(value, Mapping):
        return ",".join(f"{name}={spelled(it)}" for name, it in value.items())
    if isinstance(value, list | tuple | range):
        return ",".join(map(spelled, value))
    return str(int(value) if isinstance(value, bool) else value)


def kernel_file(
    kernel: str | os.PathLike[str], language: Language | None, folder: Path
) -> Path:
    if not isinstance(kernel, str) or "{" not in kernel:
        return Path(kernel).absolute()
    found = (name for name, word in KEYWORDS.items() if re.search(word, kernel))
    guessed = next(found, "")
    suffix = SUFFIXES.get(language or guessed)
    if suffix is None:
        raise ValueError("give the kernel's language: cuda, opencl or wgsl")
    file = folder / f"kernel{suffix}"
    file.write_text(kernel, encoding="utf-8")
    return file


def converse(words: list[str], reference: Callable[..., Any] | None) -> Findings:
    printed = ""
    with (
        tempfile.TemporaryFile("w+", encoding="utf-8", errors="replace") as remarks,
        subprocess.Popen(
            [*COMMAND, "check", "--json", *words],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=remarks,
            encoding="utf-8",
        ) as command,
    ):
        assert command.stdin and command.stdout
        try:
            for line in command.stdout:
                if reference is not None and line.startswith('{"'):
                    files = answer(reference, json.loads(line))
                    print(json.dumps(files), file=command.stdin, flush=True)
                else:
                    printed += line
        except BaseException:
            # It then ends its own children, and removes its files.
            command.terminate()
            command.communicate()
            raise
        command.wait()
        remarks.seek(0)
        notes, *error = re.split(r"(?m)^error: ", remarks.read(), maxsplit=1)
    if not printed:
        kind = ERRORS.get(command.returncode, RuntimeError)
        raise kind("".join(error or f"the check ended early: {notes}").strip())
    sys.stderr.write(notes)
    results = [Findings(it) for it in json.loads(printed)["results"]]
    return min(results, key=bool)


def check(
    kernel: str | os.PathLike[str],
    *,
    as_: str | None = None,
    reference: Callable[..., Any] | None = None,
    inputs: Sequence[Any] = (),
    expected: Any = None,
    args: Text | None = None,
    global_: Text | None = None,
    groups: Text | None = None,
    local: Text | None = None,
    local_bytes: str | int | None = None,
    size: Text | None = None,
    multiple_of: Text | None = None,
    dtype: Any = None,
    layout: Text | None = None,
    cleared: bool = False,
    repeat: int | None = None,
    tolerance: float | None = None,
    defines: Mapping[str, Any] | None = None,
    include_dirs: Sequence[str | os.PathLike[str]] = (),
    tune: Mapping[str, Sequence[int]] | None = None,
    constraints: Sequence[str] = (),
    budget: float | None = None,
    flops: str | int | None = None,
    bytes: str | int | None = None,
    name: str | None = None,
    language: Language | None = None,
    device: Device | str | None = None,
    sanitize: bool | None = None,
    timeout: float | None = None,
) -> Findings:
    """Judges a CUDA, OpenCL or WGSL kernel in a child process, and times a right one.

    `kernel` is its source or its file. One of these says what it should compute:

    - `as_`: `matmul`, `saxpy` or `einsum:SPEC`.
    - `reference`: a function of NumPy's arrays, whose shapes `inputs` gives, as in
      `["m,k", "int32[n] in 0..m"]`. It is called in 64 bits, at many sizes.
    - `expected`: the right outputs for the arrays in `inputs`.

    The other arguments are the flags of `crosskern check`; `name` is its `--kernel`. A
    wrong kernel is a finding. A kernel that cannot be judged raises an exception.
    """
    if sum(it is not None for it in (as_, reference, expected)) > 1:
        raise TypeError("give only one of as_, reference and expected")
    if isinstance(inputs, str):
        raise TypeError("inputs is a list, with an item for each input")
    single = {
        "as": as_,
        "args": args,
        "global": global_,
        "groups": groups,
        "local": local,
        "local-bytes": local_bytes,
        "size": size,
        "multiple-of": multiple_of,
        "type": dtype if dtype is None or isinstance(dtype, str) else DType(dtype),
        "layout": layout,
        "repeat": repeat,
        "tolerance": tolerance,
        "budget": budget,
        "flops": flops,
        "bytes": bytes,
        "kernel": name,
        "device": device.id if isinstance(device, Device) else device,
        "timeout": timeout,
    }
    flags: list[tuple[str, object]] = [it for it in single.items() if it[1] is not None]
    flags += [("define", {key: it}) for key, it in (defines or {}).items()]
    flags += [("tune", {key: it}) for key, it in (tune or {}).items()]
    flags += [("constraint", it) for it in constraints]
    flags += [("include-dir", os.fspath(it)) for it in include_dirs]
    switches = {
        "--cleared": cleared,
        "--sanitize": sanitize,
        "--no-sanitize": sanitize is False,
        "--ask-reference": reference is not None,
    }
    with tempfile.TemporaryDirectory() as own:
        folder = Path(own)
        if reference is not None:
            if not all(isinstance(it, str | int | tuple) for it in inputs):
                raise TypeError('with a reference, inputs are shapes such as "m,k"')
            flags += [("shape", it) for it in inputs]
        else:
            flags += [("input", it) for it in saved(list(inputs), folder, "in")]
        if expected is not None:
            flags += [("expected", it) for it in saved(expected, folder, "out")]
        words = [f"--{flag}={spelled(value)}" for flag, value in flags]
        words += [switch for switch, is_on in switches.items() if is_on]
        return converse([str(kernel_file(kernel, language, folder)), *words], reference)
