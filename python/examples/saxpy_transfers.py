"""Why is the GPU slower than the CPU? Usage: saxpy_transfers.py [LENGTH]"""

import sys

import crosskern as ck
import numpy as np

STEPS = 20


@ck.fuse
def step(x: ck.Tensor, y: ck.Tensor) -> ck.Tensor:
    return 2 * x + y  # Put your own expression here.


device = ck.Device()
x = np.ones(int(sys.argv[1]) if sys.argv[1:] else 2**24, "float32")


def copying() -> np.ndarray:
    y = x
    for _ in range(STEPS):
        y = step(ck.asarray(x, device=device), ck.asarray(y, device=device)).to_numpy()
    return y


def resident() -> np.ndarray:
    y = there = ck.asarray(x, device=device)
    for _ in range(STEPS):
        y = step(there, y)
    return y.to_numpy()


assert (copying() == resident()).all()
for loop in copying, resident:
    with device.trace() as trace:
        wall = device.time(loop).wall
    moved = (trace.uploaded_bytes + trace.downloaded_bytes) / 2**20
    share = sum(trace.kernels.values()) / wall
    print(
        f"{loop.__name__}: {wall:.3f} s, {share:.0%} in kernels, {moved:.0f} MiB copied"
    )
