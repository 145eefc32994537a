"""NumPy, TBLIS and PyTorch behind one interface."""

from __future__ import annotations

import math
import os
import platform
import sys
import time
from collections.abc import Callable
from importlib import metadata
from pathlib import Path
from typing import Any

from formulas import Array, of_numpy, of_torch
from workload import Record


class Numpy:
    """NumPy on the host's clock."""

    variant, name, backend, clock = "peer:numpy", "NumPy", "cpu", "host"

    def __init__(self, index: int) -> None:
        import numpy as np

        self.lib: Any = np
        self.version, self.library = np.__version__, np.__file__
        self.id, self.device_name, self.gated = (
            f"cpu:{index}",
            platform.machine(),
            False,
        )
        self.threads = os.environ.get("OPENBLAS_NUM_THREADS", "all") + " threads"
        self.configuration = f"optimize=True, result in any layout, {self.threads}"
        caches = Path("/sys/devices/system/cpu/cpu0/cache").glob("index*/size")
        cache = max(
            (int(it.read_text().strip("K\n")) << 10 for it in caches), default=0
        )
        self.ballast = np.ones((max(3 * cache, 128 << 20) >> 14, 1 << 12), np.float32)
        self.generator = np.random.default_rng(1)

    def enter(self, mode: str, is_einsum: bool) -> str | None:
        """The configuration for such workloads, if the peer has their type."""
        if mode not in ("f32", "f64", "c32", "c64"):
            return None
        in_place = f"in place on a new array, products on {self.threads}"
        return self.configuration if is_einsum else in_place

    def formula(self, name: str) -> Callable[..., Array]:
        return of_numpy()[name]

    def uniform(self, shape: tuple[int, ...], dtype: str) -> Array:
        return self.generator.random(shape, self.lib.dtype(dtype))

    def cast(self, array: Array, dtype: str) -> Array:
        return self.lib.asarray(array, dtype)

    def einsum(self, spec: str, inputs: list[Array]) -> Array:
        result = self.lib.einsum(spec, *inputs, optimize=True)
        # A view of an input is no result, but any layout of new memory is.
        is_view = len(inputs) == 1 and self.lib.may_share_memory(result, inputs[0])
        return (
            self.lib.array(result, order="C") if is_view else self.lib.asarray(result)
        )

    def raise_clock(self) -> None:
        """A processor needs no more than the warm-up runs."""

    def flush(self) -> None:
        """BLAS reads the ballast on all threads, and so through every core's own cache."""
        self.ballast @ self.ballast[0]

    def time(self, call: Callable[[], Array], cold: bool) -> tuple[float, Array]:
        if cold:
            self.flush()
        began = time.perf_counter()
        result = call()
        return time.perf_counter() - began, result


class Tblis(Numpy):
    """TBLIS on NumPy's arrays. Like crosskern, it writes to an output that exists."""

    variant, name = "peer:tblis", "TBLIS"

    def __init__(self, index: int) -> None:
        import pytblis

        super().__init__(index)
        self.tblis: Any = pytblis
        self.version, self.library = metadata.version("pytblis"), pytblis.__file__
        if (threads := os.environ.get("OMP_NUM_THREADS", "")).isdigit():
            pytblis.set_num_threads(int(threads))
        self.configuration = (
            f"contiguous result in place, {pytblis.get_num_threads()} threads"
        )
        self.output = self.lib.empty(0)

    def enter(self, mode: str, is_einsum: bool) -> str | None:
        return super().enter(mode, is_einsum) if is_einsum else None

    def einsum(self, spec: str, inputs: list[Array]) -> Array:
        terms, kept = spec.split("->")
        sizes = dict(zip(terms.replace(",", ""), sum((it.shape for it in inputs), ())))
        shape, dtype = tuple(sizes[label] for label in kept), inputs[0].dtype
        if (self.output.shape, self.output.dtype) != (shape, dtype):
            self.output = self.lib.empty(shape, dtype)
        # pytblis.einsum would leave a permutation to NumPy, and under its default cap on
        # memory, whole steps too.
        if len(inputs) == 1:
            self.tblis.transpose_add(spec, *inputs, out=self.output)
        elif len(inputs) == 2:
            self.tblis.contract(
                spec, *inputs, out=self.output, allow_partial_trace=True
            )
        else:
            self.tblis.einsum(
                spec, *inputs, out=self.output, optimize=("greedy", sys.maxsize)
            )
        return self.output

    def flush(self) -> None:
        """On its own threads, since those of NumPy's BLAS would go on spinning beside them."""
        self.tblis.dot(self.ballast, self.ballast, "ij", "ij")


class Torch:
    """PyTorch in eager mode, between CUDA events."""

    variant, name, backend, clock = "peer:torch", "PyTorch", "cuda", "device"
    SHORTEST_GATE, LONGEST_GATE = 1 << 20, 1 << 26
    FORMULAS = "eager"

    def __init__(self, index: int) -> None:
        import torch
        import torch.backends.opt_einsum

        if not torch.cuda.is_available():
            raise RuntimeError(f"PyTorch {torch.__version__} finds no CUDA device")
        torch.cuda.set_device(index)
        torch.set_grad_enabled(False)
        torch.backends.cuda.matmul.allow_fp16_reduced_precision_reduction = False
        torch.backends.cuda.matmul.allow_bf16_reduced_precision_reduction = False
        torch.manual_seed(1)
        card = torch.cuda.get_device_properties(index)
        self.lib: Any = torch
        self.version, self.library = str(torch.__version__), torch.__file__
        self.id, self.device_name, self.gated = f"cuda:{index}", card.name, True
        ordered = torch.backends.opt_einsum.is_available()
        order = "opt_einsum's order" if ordered else "left to right"
        self.manner = f"contiguous result, {order}"
        self.configuration = f"TF32 off except for tf32, {self.manner}"
        cache = getattr(card, "L2_cache_size", 0)
        self.ballast = torch.ones(max(3 * cache, 256 << 20) // 4, device="cuda")
        self.gate_cycles, self.last_load = self.SHORTEST_GATE, -math.inf

    def enter(self, mode: str, is_einsum: bool) -> str | None:
        """Prepares for such workloads, and returns the configuration."""
        manner = self.manner if is_einsum else self.FORMULAS
        self.lib.backends.cuda.matmul.allow_tf32 = mode == "tf32"
        if mode in ("f16", "bf16"):
            return f"sums and reductions in f32, {manner}"
        return f"TF32 {'on' if mode == 'tf32' else 'off'}, {manner}"

    def formula(self, name: str) -> Callable[..., Array]:
        return of_torch()[name]

    def uniform(self, shape: tuple[int, ...], dtype: str) -> Array:
        """In f32 at least, since 16 bits cannot draw a rare event."""
        wide = self.lib.float64 if dtype == "float64" else self.lib.float32
        return self.lib.rand(shape, dtype=wide, device="cuda")

    def cast(self, array: Array, dtype: str) -> Array:
        return array.to(getattr(self.lib, dtype))

    def einsum(self, spec: str, inputs: list[Array]) -> Array:
        result = self.lib.einsum(spec, *inputs).contiguous()
        # A view of an input is no result, even a contiguous one.
        return result.clone() if result.data_ptr() == inputs[0].data_ptr() else result

    def raise_clock(self) -> None:
        """Loads the device: for long after a long rest, briefly after a short one."""
        began = time.perf_counter()
        rest = began - self.last_load
        if rest > 0.5:
            while time.perf_counter() - began < (0.5 if rest > 2 else 0.125):
                for _ in range(32):
                    self.ballast.sum()
                self.lib.cuda.synchronize()
            self.last_load = time.perf_counter()

    def time(self, call: Callable[[], Array], cold: bool) -> tuple[float, Array]:
        cuda = self.lib.cuda
        start, end = cuda.Event(enable_timing=True), cuda.Event(enable_timing=True)
        while True:
            if cold:
                self.ballast.sum()
            # The gate: the device spins while the host enqueues the whole call.
            cuda._sleep(self.gate_cycles)
            start.record()
            result = call()
            end.record()
            held = not start.query()
            end.synchronize()
            if held or self.gate_cycles >= self.LONGEST_GATE:
                self.gated = self.gated and held
                self.gate_cycles = max(self.gate_cycles * 7 // 8, self.SHORTEST_GATE)
                return start.elapsed_time(end) / 1e3, result
            del result
            self.gate_cycles *= 4


class CompiledTorch(Torch):
    """PyTorch with each formula under torch.compile."""

    variant, name = "peer:torch-compile", "torch.compile"
    FORMULAS = "default mode, one graph, static shapes"

    def __init__(self, index: int) -> None:
        # A pool of compiling processes would still be starting while we are timed.
        os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "1"
        # Either would leave the eager calls to be timed under this name.
        for variable in ("TORCHDYNAMO_DISABLE", "TORCH_COMPILE_DISABLE"):
            os.environ.pop(variable, None)
        super().__init__(index)
        self.configuration = f"TF32 off except for tf32, {self.FORMULAS}"
        # Without Triton or a C compiler, the peer is missing and no row fails.
        self.formula("gelu")(self.uniform((8,), "float32"))

    def enter(self, mode: str, is_einsum: bool) -> str | None:
        return None if is_einsum else super().enter(mode, is_einsum)

    def formula(self, name: str) -> Callable[..., Array]:
        """Its first call compiles."""
        # PyTorch compiles one function for only a few shapes and types.
        self.lib.compiler.reset()
        return self.lib.compile(super().formula(name), fullgraph=True, dynamic=False)


Peer = Numpy | Torch
PEERS: dict[str, type[Peer]] = {
    "torch": Torch,
    "torch-compile": CompiledTorch,
    "numpy": Numpy,
    "tblis": Tblis,
}


def describe(peer: Peer) -> Record:
    return {
        "variant": peer.variant,
        "name": peer.name,
        "version": peer.version,
        "library": peer.library,
        "configuration": peer.configuration,
    }
