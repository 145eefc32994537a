"""Tuned einsum and fused expressions on the CPU, CUDA, OpenCL and wgpu.

>>> import crosskern, numpy
>>> a = numpy.arange(4.0).reshape(2, 2)
>>> crosskern.einsum("ik,kj->ij", a, a).tolist()
[[2.0, 3.0], [6.0, 11.0]]

It also compiles, launches, times and checks your own kernels: see `Device` and `check`.
"""

from typing import TYPE_CHECKING, Any

from crosskern._core import *
from crosskern._core import __version__ as __version__
from crosskern._fuse import fuse as fuse

if TYPE_CHECKING:
    from crosskern._check import Findings as Findings
    from crosskern._check import check as check
    from crosskern.optimize import Optimizer as Optimizer
else:
    # These modules take long to load, and each child of the command loads this one.
    _HOMES = {"Findings": "_check", "check": "_check", "Optimizer": "optimize"}

    def __dir__() -> list[str]:
        return [*globals(), *_HOMES]

    def __getattr__(name: str) -> Any:
        from importlib import import_module

        if name not in _HOMES:
            raise AttributeError(f"module 'crosskern' has no attribute {name!r}")
        return getattr(import_module(f"crosskern.{_HOMES[name]}"), name)
