"""Holds every element of a formula's result against its definition in f64."""

from __future__ import annotations

import math

from formulas import EPSILON, GELU_CUBIC, GELU_FACTOR
from libraries import Array, Peer
from verification import MOST_ROUNDOFFS, Wrong
from workload import Fused

# The reference is computed for about this many elements at a time.
BLOCK = 1 << 22
# The unit roundoffs that the functions and the other operations of a formula may lose together.
ROUNDOFFS = 32


def definition(peer: Peer, formula: str, inputs: list[Array]) -> tuple[Array, Array]:
    """The right values, and the magnitudes that their errors grow with."""
    lib, x = peer.lib, inputs[0]
    if formula == "softmax":
        e = lib.exp(x)
        right = e / e.sum(1)[:, None]
        return right, right
    if formula == "layer-norm":
        d = x - x.mean(1)[:, None]
        factor = 1 / lib.sqrt((d * d).mean(1)[:, None] + EPSILON)
        return d * factor * inputs[1] + inputs[2], (abs(d) + 1) * factor
    if formula == "linear-gelu":
        x = x @ inputs[1] + inputs[2]
    w = GELU_FACTOR * (x + GELU_CUBIC * x * x * x)
    return x / (1 + lib.exp(-2 * w)), abs(x) + 2


def check_formula(
    peer: Peer, workload: Fused, inputs: list[Array], result: Array
) -> float:
    """Returns the norm of the errors over that of the right values."""
    shape = workload.shapes[-1]
    if tuple(result.shape) != shape:
        raise Wrong(f"the result has shape {tuple(result.shape)}")
    if 0 in shape:
        return 0.0
    roundoffs = min(ROUNDOFFS + 8 * math.sqrt(workload.summed), MOST_ROUNDOFFS)
    # In f64 the reference rounds as much as the peer does.
    share = roundoffs * (2.0 ** -max(workload.bits, 24) + 2.0**-53)
    unit = 2.0**-workload.bits * workload.is_narrow
    if workload.has_product and workload.is_narrow:
        # The product is rounded before and after the bias is added, or TF32 rounds its factors.
        # Tensor cores cut their sums off.
        share += (8 if workload.mode == "tf32" else 3) * unit
        share += min(workload.summed / 4, 8 * MOST_ROUNDOFFS) * 2.0**-24
    subnormal = 2.0**-25 * (workload.mode == "f16")
    others = [peer.cast(array, "float64") for array in inputs[1:]]
    rows = max(BLOCK // math.prod(shape[1:]), 1)
    errors = squares = 0.0
    for first in range(0, shape[0], rows):
        x, found = (
            peer.cast(array[first : first + rows], "float64")
            for array in (inputs[0], result)
        )
        right, magnitude = definition(peer, workload.formula, [x, *others])
        error = abs(found - right)
        is_right = error <= share * magnitude + unit * abs(right) + subnormal
        if not is_right.all():
            value, wanted = (float(it[~is_right][0]) for it in (found, right))
            raise Wrong(f"on random reals, an element is {value}, not {wanted}")
        errors += float((error * error).sum())
        squares += float((right * right).sum())
    return math.sqrt(errors / squares) if squares else 0.0
