"""Why does my timing not depend on the size? Usage: sync_timing.py [SIDE]"""

import sys
from functools import partial

import crosskern as ck


@ck.fuse
def work(a: ck.Tensor) -> ck.Tensor:
    return a * a  # Put your own expression here.


device = ck.Device()
for side in 256, int(sys.argv[1]) if sys.argv[1:] else 8192:
    a = ck.full((side, side), 3, "float32", device=device)
    # The first call also compiles.
    assert (work(a) == 9).all()
    once = device.time(partial(work, a))
    print(f"{side}x{side}: the call returns after {once.enqueue * 1e6:.0f} us,")
    print(f"and the device is done after {once.wall * 1e6:.0f} us")
    print(device.bench(partial(work, a), max_time=0.5), end="\n\n")
