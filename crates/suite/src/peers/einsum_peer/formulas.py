"""The fused workloads, as users of NumPy and of PyTorch write them."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

Array = Any
Formulas = dict[str, Callable[..., Array]]

EPSILON = 1e-5
GELU_FACTOR, GELU_CUBIC = math.sqrt(2 / math.pi), 0.044715


def of_numpy() -> Formulas:
    """Each allocates one array of the result's size, or two with a product, and works in place."""
    import numpy as np

    def softmax(x: Array) -> Array:
        e = x - x.max(axis=1, keepdims=True)
        np.exp(e, out=e)
        e /= e.sum(axis=1, keepdims=True)
        return e

    def layer_norm(x: Array, gain: Array, bias: Array) -> Array:
        d = x - x.mean(axis=1, keepdims=True)
        variance = np.einsum("ij,ij->i", d, d) / x.shape[1]
        d *= 1 / np.sqrt(variance + EPSILON)[:, None]
        d *= gain
        d += bias
        return d

    def gelu(x: Array) -> Array:
        y = x * x
        y *= GELU_FACTOR * GELU_CUBIC
        y += GELU_FACTOR
        y *= x
        np.tanh(y, out=y)
        y += 1
        y *= x
        y *= 0.5
        return y

    def linear_gelu(a: Array, b: Array, bias: Array) -> Array:
        x = a @ b
        x += bias
        return gelu(x)

    return {
        "softmax": softmax,
        "layer-norm": layer_norm,
        "gelu": gelu,
        "linear-gelu": linear_gelu,
    }


def of_torch() -> Formulas:
    import torch
    from torch.nn import functional

    def softmax(x: Array) -> Array:
        return torch.softmax(x, dim=1)

    def layer_norm(x: Array, gain: Array, bias: Array) -> Array:
        return functional.layer_norm(x, gain.shape, gain, bias, EPSILON)

    def gelu(x: Array) -> Array:
        return functional.gelu(x, approximate="tanh")

    def linear_gelu(a: Array, b: Array, bias: Array) -> Array:
        return gelu(torch.addmm(bias, a, b))

    return {
        "softmax": softmax,
        "layer-norm": layer_norm,
        "gelu": gelu,
        "linear-gelu": linear_gelu,
    }
