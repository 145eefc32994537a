"""Turns one workload into a row: verified, then timed."""

from __future__ import annotations

import math
import statistics
import time
from collections.abc import Callable
from functools import partial

from fused_verification import check_formula
from libraries import Array, Peer
from verification import Wrong, check_integers, check_reals, operand
from workload import Einsum, Fused, Record, TooManyLabels, parse

SAMPLING_S, STABILITY = 0.6, 0.005
FEWEST_SAMPLES, FEWEST_STABLE, MOST_SAMPLES = 5, 12, 200
# As in crosskern's own inputs, the arguments of exp and of GELU mostly lie within this of 0.
SPREAD = 4

# The call that is timed, and the check of its result, which gives the relative error.
Trial = tuple[Callable[[], Array], Callable[[Array], float]]


def is_stable(samples: list[float]) -> bool:
    median = statistics.median(samples)
    spread = 1.4826 * statistics.median(abs(sample - median) for sample in samples)
    error = 1.2533 * spread / math.sqrt(len(samples))
    return len(samples) >= FEWEST_STABLE and error < STABILITY * median


def skipped(cause: str, reason: str) -> Record:
    return {"status": "skipped", "skipped_for": cause, "reason": reason}


def reals(peer: Peer, shape: tuple[int, ...], dtype: str, scale: float) -> Array:
    return peer.cast((peer.uniform(shape, dtype) * 2 - 1) * scale, dtype)


def of_einsum(peer: Peer, workload: Einsum) -> Trial:
    check_integers(peer, workload)
    # Long sums of f16 must stay finite.
    spread = math.sqrt(workload.summed) / 1024 if workload.mode == "f16" else 1
    scale = max(spread, 1) ** (-1 / len(workload.terms))
    draws = [
        partial(reals, peer, workload.shape(term), scale=scale)
        for term in workload.terms
    ]
    inputs = [operand(peer, workload, draw) for draw in draws]
    call = partial(peer.einsum, workload.spec, inputs)
    return call, partial(check_reals, peer, workload, inputs)


def of_formula(peer: Peer, workload: Fused) -> Trial:
    terms = max(workload.summed, 1) if workload.has_product else 1
    scale = 1 if workload.formula == "layer-norm" else SPREAD / math.sqrt(terms)
    first, *others, _ = workload.shapes
    inputs = [reals(peer, first, workload.dtype, scale)]
    inputs += [reals(peer, shape, workload.dtype, 1) for shape in others]
    call = partial(peer.formula(workload.formula), *inputs)
    # Whatever compiles does so now.
    call()
    return call, partial(check_formula, peer, workload, inputs)


def verify_and_time(
    peer: Peer, workload: Einsum | Fused, cache: str, cap_s: float
) -> Record:
    configuration = peer.enter(workload.mode, isinstance(workload, Einsum))
    if configuration is None:
        kind = workload.name.split("/")[0]
        return skipped("unsupported", f"{peer.name} has no {workload.mode} {kind}")
    if isinstance(workload, Einsum):
        call, check = of_einsum(peer, workload)
    else:
        call, check = of_formula(peer, workload)
    peer.raise_clock()
    began = time.perf_counter()
    predicted = peer.time(call, False)[0] * (FEWEST_SAMPLES + 3)
    if predicted > cap_s:
        reason = f"predicted to take {predicted:.1f} s, over the time cap of {cap_s} s"
        return skipped("time-cap", f"{reason}; --time-cap allows more")
    while time.perf_counter() - began < SAMPLING_S / 16:
        peer.time(call, False)
    samples: list[float] = []
    began, peer.gated = time.perf_counter(), peer.clock == "device"
    result = None
    while len(samples) < FEWEST_SAMPLES or not (
        is_stable(samples)
        or len(samples) >= MOST_SAMPLES
        or time.perf_counter() - began > SAMPLING_S
    ):
        # The next result takes the memory of this one, as it does in a user's loop.
        result = None
        seconds, result = peer.time(call, cache == "cold")
        samples.append(seconds)
    rel_error = check(result)
    return {
        "status": "ok",
        "median_s": statistics.median(samples),
        "samples_s": samples,
        "rel_error": rel_error,
        "clock": peer.clock,
        "cache": cache,
        "gated": peer.gated,
        "configuration": configuration,
    }


def measure(peer: Peer, name: str, cache: str, cap_s: float, number: int = 0) -> Record:
    """The row of one workload in round `number`."""
    row: Record = {"workload": name, "device": peer.id, "variant": peer.variant}
    try:
        row |= verify_and_time(peer, parse(name), cache, cap_s)
    except Wrong as wrong:
        row |= {"status": "wrong", "reason": str(wrong)}
    except TooManyLabels as reason:
        row |= skipped("unsupported", str(reason))
    except (RuntimeError, MemoryError, ValueError) as error:
        row |= {"status": "error", "reason": f"{type(error).__name__}: {error}"}
    if "samples_s" in row:
        row["sample_rounds"] = [number] * len(row["samples_s"])
    return row
