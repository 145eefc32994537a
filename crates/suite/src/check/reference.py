"""Calls the function that says what a kernel should compute.

As a program it serves `crosskern check --reference FILE.py:FUNCTION`. The Python
package runs the same code in the user's own process.
"""

import importlib.machinery
import importlib.util
import inspect
import json
import os
import sys
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

WIDE = {"f": "float64", "c": "complex128", "i": "int64", "b": "bool"}


def saved(arrays: object, folder: Path, stem: str) -> Iterator[str]:
    """Writes one array, or each of a tuple or list, and names the files."""
    for nth, array in enumerate(
        arrays if isinstance(arrays, tuple | list) else [arrays]
    ):
        if (array := np.asarray(array)).dtype.kind not in "biufc":
            raise TypeError(f"{stem}{nth} must hold numbers, not {array.dtype}")
        np.save(file := folder / f"{stem}{nth}.npy", array)
        yield str(file)


def answer(reference: Callable[..., Any], question: dict[str, Any]) -> list[str]:
    """Calls `reference` in 64 bits, with the sizes that it has parameters for."""
    arrays = [np.load(file) for file in question["inputs"]]
    arrays = [array.astype(WIDE[array.dtype.kind]) for array in arrays]
    try:
        further = list(inspect.signature(reference).parameters)[len(arrays) :]
    except ValueError:
        further = []  # Built-in functions have no signature.
    sizes = dict(question["sizes"])
    named = {it: sizes[it] for it in further if it in sizes}
    outputs: tuple[Any, ...] = ()
    for _ in range(question["steps"]):
        for output, place in question["feeds"]:
            if output < len(outputs) and np.size(outputs[output]) == arrays[place].size:
                arrays[place] = np.array(outputs[output]).reshape(arrays[place].shape)
        try:
            right = reference(*arrays, **named)
        except Exception as error:
            # Python has notes from 3.11 on.
            at = ",".join(f"{name}={size}" for name, size in sizes.items())
            note = f"The reference was called at the sizes {at}."
            error.__notes__ = [*getattr(error, "__notes__", []), note]
            raise
        outputs = right if isinstance(right, tuple) else (right,)
    return list(saved(outputs, Path(question["folder"]), "out"))


def load(file: str, name: str) -> Callable[..., Any]:
    """Imports the file as a module beside its neighbours, and finds the function."""
    sys.path[0], sys.argv, sys.dont_write_bytecode = (
        str(Path(file).parent),
        [file],
        True,
    )
    loader = importlib.machinery.SourceFileLoader("crosskern_reference", file)
    spec = importlib.machinery.ModuleSpec(loader.name, loader, origin=file)
    found: Any = importlib.util.module_from_spec(spec)
    found.__file__, sys.modules[loader.name] = file, found
    loader.exec_module(found)
    for part in name.split("."):
        found = getattr(found, part, None)
    if not callable(found):
        raise TypeError(f"{file} has no function `{name}`")
    return found


def serve(file: str, name: str) -> None:
    questions, replies, reference = sys.stdin.buffer, sys.stdout, None
    sys.stdin = open(os.devnull)  # noqa: SIM115
    for line in questions:
        reply: dict[str, object]
        try:
            reference = reference or load(file, name)
            reply = {"Ok": answer(reference, json.loads(line)["Reference"])}
        except (Exception, SystemExit) as error:  # noqa: BLE001
            shown = traceback.TracebackException.from_exception(error)
            ours = (__file__, "<frozen importlib")
            shown.stack[:] = [
                it for it in shown.stack if not it.filename.startswith(ours)
            ]
            reply = {"Err": "".join(shown.format()).strip()}
        print("@crosskern", json.dumps({"Reply": reply}), file=replies, flush=True)


if __name__ == "__main__":
    serve(*sys.argv[1:])
