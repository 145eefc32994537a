"""The fixture `crosskern_bench`, which pytest finds once the package is installed."""

import statistics
import time
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
import pytest

from crosskern._core import Benchmark, Device, write_row

Result = TypeVar("Result")

# On the host, a sample has as many calls as make the clock's own cost negligible.
LEAST_SAMPLE_S = 1e-4
FEWEST_SAMPLES, MOST_SAMPLES = 5, 200


def on_host(work: Callable[[], object], max_time: float) -> list[float]:
    def sample(calls: int) -> float:
        start = time.perf_counter()
        for _ in range(calls):
            work()
        return (time.perf_counter() - start) / calls

    # The first call may compile or fill caches.
    sample(1)
    calls = 1
    while calls * sample(calls) < LEAST_SAMPLE_S:
        calls *= 2
    samples: list[float] = []
    end = time.perf_counter() + max_time
    while len(samples) < FEWEST_SAMPLES or (
        len(samples) < MOST_SAMPLES and time.perf_counter() < end
    ):
        samples.append(sample(calls))
    return samples


class Bench:
    """Times a function, and writes a row that is named after the test."""

    def __init__(self, test: pytest.Item) -> None:
        self._test = test
        self._calls = 0

    def __call__(
        self,
        work: Callable[[], Result],
        *,
        check: Callable[[Result], object] | None = None,
        device: Device | str | None = None,
        name: str | None = None,
        flops: float = 0,
        bytes: float = 0,
        items: float = 0,
        max_time: float = 0.3,
    ) -> Result:
        """Calls `work` many times, and returns its last result.

        `check` gets that result, and returns True or False.
        A wrong one fails the test. With a `device`, `Device.bench` takes the times.
        """
        __tracebackhide__ = True
        self._calls += 1
        numbered = f" ({self._calls})" if self._calls > 1 else ""
        name = name or self._test.nodeid + numbered
        last: Any = None

        def keeping() -> None:
            nonlocal last
            last = work()

        samples: Benchmark | list[float]
        if device is None:
            samples = on_host(keeping, max_time)
            median = statistics.median(samples)
        else:
            samples = Device(device).bench(keeping, max_time=max_time)
            median = samples.median
        is_right = None if check is None else False
        try:
            if check is not None:
                found = check(last)
                # `None` and a list of `False` must not pass for a verdict.
                if not isinstance(found, bool | np.bool_):
                    kind = type(found).__name__
                    raise TypeError(f"check must return True or False, not {kind}")
                is_right = bool(found)
        finally:
            write_row(
                name, samples, flops=flops, bytes=bytes, items=items, check=is_right
            )
        if is_right is False:
            pytest.fail(f"the result of {name} failed its check")
        self._test.user_properties.append((f"median_s of {name}", median))
        return last


@pytest.fixture
def crosskern_bench(request: pytest.FixtureRequest) -> Bench:
    """Call it with a function to time, as in `crosskern_bench(work, check=is_right)`."""
    return Bench(request.node)
