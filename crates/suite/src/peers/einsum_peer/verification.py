"""Checks a peer's einsums on integers and on reals, which in a complex type make both parts."""

from __future__ import annotations

import itertools
import math
import random
from collections.abc import Callable
from functools import partial

from libraries import Array, Peer
from workload import Einsum

Factor = tuple[Array, str]

CHECKED_ELEMENTS = 16
# In unit roundoffs of f32, TF32 is off by about 5000, so no length of a sum may excuse more.
MOST_ROUNDOFFS = 2048


class Wrong(Exception):
    """The peer's result failed a check."""


def operand(peer: Peer, workload: Einsum, draw: Callable[[str], Array]) -> Array:
    """An array in the workload's type, with each part drawn on its own."""
    first = draw(workload.part_dtype)
    if not workload.is_complex:
        return first
    return peer.cast(first + 1j * draw(workload.part_dtype), workload.dtype)


def widened(peer: Peer, workload: Einsum, factors: list[Factor]) -> list[Factor]:
    dtype = "complex128" if workload.is_complex else "float64"
    return [(peer.cast(array, dtype), term) for array, term in factors]


def total(peer: Peer, workload: Einsum, factors: list[Factor]) -> complex:
    """The product of the factors summed over all labels, in f64, the cheapest pair first."""
    factors = widened(peer, workload, factors)

    def cost(pair: tuple[int, int]) -> tuple[bool, int]:
        a, b = (set(factors[at][1]) for at in pair)
        return a.isdisjoint(b), workload.volume(a | b)

    while len(factors) > 1:
        first, second = min(itertools.combinations(range(len(factors)), 2), key=cost)
        (b, of_b), (a, of_a) = factors.pop(second), factors.pop(first)
        needed = "".join(term for _, term in factors)
        kept = "".join(label for label in dict.fromkeys(of_a + of_b) if label in needed)
        factors.append((peer.lib.einsum(f"{of_a},{of_b}->{kept}", a, b), kept))
    value = complex(peer.lib.einsum(f"{factors[0][1]}->", factors[0][0]))
    return value if workload.is_complex else value.real


def check_integers(peer: Peer, workload: Einsum) -> None:
    """Covers every element by an exact projection of the result of small integers."""

    def integers(term: str, most: float, dtype: str) -> Array:
        value = peer.uniform(workload.shape(term), dtype) * 2 - 1
        kept = (
            abs(value) * max(int(most), 1) // 1 + 1 if most >= 1 else abs(value) < most
        )
        return peer.cast(peer.lib.sign(value) * kept, dtype)

    # The terms of a sum add up to a part of the range in which integers are exact.
    exact = 2 ** (workload.bits - 3) if workload.is_narrow else 2**23
    size = (exact / max(workload.summed, 1)) ** (1 / len(workload.terms))
    room = min(size / workload.parts, 4)
    if workload.is_narrow and workload.is_one_step and room < 1:
        # Only the whole sum must fit, and ten standard deviations of it do.
        terms = (2**workload.bits / 10) ** 2
        room = min((terms / workload.summed) ** (1 / len(workload.terms)), 1)
    inputs = [
        operand(peer, workload, partial(integers, term, room))
        for term in workload.terms
    ]
    result = peer.einsum(workload.spec, inputs)
    if tuple(result.shape) != workload.shape(workload.output):
        raise Wrong(f"the result has shape {tuple(result.shape)}")
    weights = [(integers(label, 4, "float64"), label) for label in workload.output]
    found = total(peer, workload, [(result, workload.output), *weights])
    right = total(peer, workload, [*zip(inputs, workload.terms), *weights])
    if found != right:
        raise Wrong(f"on small integers, a projection is {found}, not {right}")


def check_reals(
    peer: Peer, workload: Einsum, inputs: list[Array], result: Array
) -> float:
    """Holds both corners and random elements against f64, and returns their relative error."""
    shape = workload.shape(workload.output)
    if 0 in shape:
        return 0.0
    choose = random.Random(1).randrange
    indices = {tuple(map(choose, shape)) for _ in range(CHECKED_ELEMENTS - 2)}
    indices |= {tuple(0 for _ in shape), tuple(size - 1 for size in shape)}
    error = scale = squares = 0.0
    for index in indices:
        at = dict(zip(workload.output, index))
        factors = []
        for array, term in zip(inputs, workload.terms):
            part = array[tuple(at.get(label, slice(None)) for label in term)]
            factors.append((part, "".join(label for label in term if label not in at)))
        right = total(peer, workload, factors)
        error += abs(complex(result[index]) - right) ** 2
        scale += abs(right) ** 2
        sizes = [
            (abs(part) ** 2, term) for part, term in widened(peer, workload, factors)
        ]
        squares += total(peer, workload, sizes).real
    margin = 1 + 4 / math.sqrt(len(indices))
    # Each part of a complex sum is a real sum of twice as many terms.
    roundings = workload.parts * workload.summed + len(inputs) + 3
    roundoffs = min(margin * math.sqrt(roundings), MOST_ROUNDOFFS)
    # In f64 the reference rounds as much as the peer does.
    share = roundoffs * (2.0 ** -max(workload.bits, 24) + 2.0**-53)
    if workload.is_narrow:
        # Each step rounds its result or its factors, and tensor cores cut their sums off.
        steps = 1 if workload.is_one_step else len(inputs)
        lost = 2 * steps if workload.mode == "tf32" else math.sqrt(steps)
        cuts = min(workload.summed / 4, 8 * MOST_ROUNDOFFS)
        share += margin * (lost * 2.0**-workload.bits + cuts * 2.0**-24)
    allowed = share * math.sqrt(squares)
    error = math.sqrt(error)
    if not error <= allowed:
        raise Wrong(
            f"on random reals, the error is {error:.1e}, not under {allowed:.1e}"
        )
    return error / math.sqrt(scale) if scale else 0.0
