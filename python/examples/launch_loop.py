"""Why do many small kernels take so long? Usage: launch_loop.py [STEPS]"""

import sys

import crosskern as ck


@ck.fuse
def step(new: ck.Tensor, old: ck.Tensor) -> None:
    # Put your own step here.
    new[1:-1, 1:-1] = (
        old[2:, 1:-1] + old[:-2, 1:-1] + old[1:-1, 2:] + old[1:-1, :-2]
    ) / 4


device, pairs = ck.Device(), int(sys.argv[1]) // 2 if sys.argv[1:] else 500
start = ck.uniform((256, 256), seed=1, dtype="float32", device=device)
a, b = start.copy(), start.copy()


def two_steps() -> None:
    step(b, a)
    step(a, b)


with device.record() as recording:
    two_steps()


def sync_each() -> None:
    for _ in range(pairs):
        two_steps()
        device.sync()


def enqueue_all() -> None:
    for _ in range(pairs):
        two_steps()


def replay() -> None:
    recording.replay(pairs)


sync_each()
right = a.copy()
for loop in sync_each, enqueue_all, replay:
    a[...] = start
    wall = device.time(loop).wall
    assert (a == right).all()
    print(f"{loop.__name__}: {wall / pairs / 2 * 1e6:.1f} us a step")
