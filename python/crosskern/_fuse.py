"""The decorator that makes one kernel of a function."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

from crosskern._core import _call_fused

Function = TypeVar("Function", bound=Callable[..., Any])


def fuse(function: Function) -> Function:
    """Makes the operations of `function` on tensors one expression.

    Each tensor that it returns or assigns to is computed in as few kernels as it can
    be. The function runs at every call, so a new number or size compiles nothing.
    NumPy's arrays as arguments give NumPy's arrays as results.
    """

    @functools.wraps(function)
    def fused(*args: Any, **keywords: Any) -> Any:
        return _call_fused(function, args, keywords)

    return cast(Function, fused)
