import crosskern as ck
import numpy as np
import pytest
from numpy.testing import assert_allclose


@ck.fuse
def softmax(x, temperature=1.0):
    e = ck.exp((x - x.max(axis=-1, keepdims=True)) / temperature)
    return e / e.sum(axis=-1)[..., None]


def test_a_softmax_is_one_launch(device):
    a = np.linspace(-3, 3, 60, dtype="f4").reshape(4, 15)
    x = ck.asarray(a, device=device)
    with device.record() as recorded:
        y = softmax(x, temperature=2)
    recorded.replay()
    assert recorded.launches == 1
    right = np.exp(a / 2) / np.exp(a / 2).sum(1, keepdims=True)
    assert_allclose(y.to_numpy(), right, 1e-5)
    assert_allclose(softmax(a, 2), right, 1e-5, strict=True)


def test_products_stencils_and_several_results():
    @ck.fuse
    def layer(x, w):
        y = ck.maximum(x @ w - 3, 0)
        return {"pair": (y, softmax(y)), "same": x, "text": "kept"}

    @ck.fuse
    def smooth(u):
        u[1:-1] = (u[:-2] + u[2:]) / 2

    x = ck.asarray([[1.0, 2.0]])
    found = layer(x, ck.asarray([[1.0, 5.0], [0.0, 1.0]]))
    assert found["same"] is x and found["text"] == "kept"
    assert found["pair"][0].tolist() == [[0, 4]]
    assert_allclose(found["pair"][1].to_numpy().sum(), 1)
    u = np.array([0.0, 0, 8, 0, 0])
    smooth(u)
    assert u.tolist() == [0, 4, 0, 4, 0]


def test_halves_do_not_overflow_inside():
    x = ck.full(4, 300, "float16")
    assert ck.fuse(lambda x: ck.sqrt(x * x))(x).tolist() == [300] * 4
    assert ck.isinf(ck.sqrt(x * x)).all()


def test_a_formula_never_reads_what_was_written_after_it():
    @ck.fuse
    def late(x):
        old = x * 1
        x[...] = 0
        return old

    @ck.fuse
    def through_a_view(x):
        (x * 1)[1:][...] = 0

    kept = []
    ck.fuse(lambda x: kept.append(x + 1))(ck.ones(2))
    for call in [lambda: late(ck.ones(2)), lambda: kept[0] + 1]:
        with pytest.raises(RuntimeError, match="fused"):
            call()
    with pytest.raises(TypeError, match="fused"):
        through_a_view(ck.ones(2))
    assert (ck.ones(1) + 1).tolist() == [2]


def test_a_numpy_array_is_read_when_it_is_used(device):
    def add_thrice(x):
        step = np.zeros(2, "f4")
        for size in 1, 2, 3:
            step[:] = size
            x = x + step
        return x

    x = ck.zeros(2, "float32", device=device)
    with device.record() as recording:
        recorded = add_thrice(x)
    recording.replay()
    assert ck.fuse(add_thrice)(x).tolist() == recorded.tolist() == [6, 6]


def test_a_formula_ends_when_its_tensor_is_exported():
    @ck.fuse
    def late(x):
        old = x + 1
        np.from_dlpack(x)[:] = 0
        return old

    with pytest.raises(RuntimeError, match="fused"):
        late(ck.ones(2))
