import multiprocessing
import os
import pickle
import signal
import sys
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import crosskern as ck
import numpy as np
import pytest
from numpy.testing import assert_allclose

SPEC = "abcx,ade,bdf,cefy->yx"
ARRAYS = [
    np.random.default_rng(nth).normal(size=shape)
    for nth, shape in enumerate([(6, 6, 6, 2), (6, 6, 6), (6, 6, 6), (6, 6, 6, 3)])
]
RIGHT = np.einsum(SPEC, *ARRAYS, optimize=True)


@pytest.fixture
def plan():
    return ck.EinsumPlan(SPEC, *ARRAYS, min_slices=12)


def test_a_plan_pickles_with_its_order_and_slices(plan):
    for same in [
        pickle.loads(pickle.dumps(plan)),
        ck.EinsumPlan.from_json(plan.to_json()),
    ]:
        assert (same.path, same.sliced, same.slices) == (
            plan.path,
            plan.sliced,
            plan.slices,
        )
        assert (same(*ARRAYS) == plan(*ARRAYS)).all()
    assert plan.slices >= 12 and "slices" in str(plan)
    out = ck.zeros((3, 2))
    assert plan(*map(ck.asarray, ARRAYS), out=out) is out
    assert_allclose(out.to_numpy(), RIGHT)
    elsewhere = pickle.loads(pickle.dumps(plan.to_device("cpu:9")))
    with pytest.raises(RuntimeError, match="unavailable"):
        elsewhere(*ARRAYS)


def test_a_plan_takes_an_order_and_limits():
    shapes = [array.shape for array in ARRAYS]
    given = ck.EinsumPlan(SPEC, *shapes, optimize=[(0, 1), (0, 1), (0, 1)], sliced="ae")
    assert (given.slices, sorted(given.sliced)) == (36, ["a", "e"])
    limited = ck.EinsumPlan(SPEC, *shapes, memory_limit=8000)
    assert limited.peak_bytes <= 8000
    for it in given, limited:
        assert_allclose(it(*ARRAYS), RIGHT)
    value, exponent = given.run_scaled(*[1e100 * array for array in ARRAYS])
    assert_allclose(value * 10.0 ** (exponent - 400), RIGHT)
    with pytest.raises(TypeError, match="slice"):
        ck.EinsumPlan(SPEC, *shapes, slice=2)
    with pytest.raises(ValueError, match="shape"):
        given(*ARRAYS[::-1])


def test_shares_are_combined_or_their_fault_is_named(plan):
    shares = [ck.Share(bytes(plan.run_share(nth, 3, *ARRAYS))) for nth in range(3)]
    assert_allclose(ck.combine(shares[::-1]), RIGHT)
    other = plan.run_share(2, 3, -ARRAYS[0], *ARRAYS[1:])
    for wrong, words in [
        (shares[:2], "2 of 3 is missing"),
        ([*shares[:2], other], "other data"),
    ]:
        with pytest.raises(ValueError, match=words):
            ck.combine(wrong)


def test_a_plan_runs_on_executors_to_the_same_bits(plan):
    with ThreadPoolExecutor(2) as threads:
        found = plan.run_on(threads, *ARRAYS, shares=3)
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as processes:
        assert (plan.run_on(processes, *ARRAYS, shares=3) == found).all()
    assert_allclose(found, RIGHT)


def kill_once(flag, task, *arguments):
    if arguments[0] == 1 and not flag.exists():
        flag.touch()
        os.kill(os.getpid(), signal.SIGKILL)
    return task(*arguments)


@pytest.mark.skipif(sys.platform == "win32", reason="it has no SIGKILL")
def test_a_dask_cluster_outlives_a_worker(plan, needs, tmp_path):
    distributed = needs("distributed")
    needs("cloudpickle").register_pickle_by_value(sys.modules[__name__])
    options = {"threads_per_worker": 1, "dashboard_address": None, "host": "127.0.0.1"}
    with (
        distributed.LocalCluster(n_workers=2, **options) as cluster,
        cluster.get_client() as client,
    ):

        class Deadly:
            def submit(self, *arguments):
                return client.submit(kill_once, tmp_path / "killed", *arguments)

        found = plan.run_on(Deadly(), *ARRAYS, shares=4)
        assert (tmp_path / "killed").exists()
        assert (plan.run_on(client.get_executor(), *ARRAYS, shares=4) == found).all()
    assert_allclose(found, RIGHT)


def test_mpi_ranks_share_the_work_and_each_others_errors(needs, script):
    needs("mpi4py")
    program = """
from mpi4py import MPI
comm, a = MPI.COMM_WORLD, np.arange(16.0).reshape(4, 4)
plan = ck.EinsumPlan("ab,bc,ca", a, a, a, min_slices=4)
assert plan.run_mpi(comm, a, a, a) == np.trace(a @ a @ a)
try:
    plan.run_mpi(comm, a, a, a[comm.rank :])
except ValueError:
    print("refused")
"""
    printed = script(
        program, "mpirun", "--allow-run-as-root", "--oversubscribe", "-n", "2"
    )
    assert printed.count("refused") == 2


def test_opt_einsum_runs_on_our_tensors_and_takes_our_order(needs):
    opt_einsum, tensors = needs("opt_einsum"), [ck.asarray(it) for it in ARRAYS]
    for options in [{"backend": "crosskern"}, {"optimize": ck.Optimizer()}]:
        found = opt_einsum.contract(SPEC, *tensors, **options)
        assert_allclose(found.to_numpy(), RIGHT)
    assert_allclose(opt_einsum.contract(SPEC, *ARRAYS, backend="crosskern"), RIGHT)
    with pytest.raises(ValueError, match="slices"):
        opt_einsum.contract(SPEC, *ARRAYS, optimize=ck.Optimizer(), memory_limit=10)


def test_cotengra_runs_slices_on_our_tensors_and_takes_our_tree(needs, device):
    cotengra = needs("cotengra")
    inputs, output = [tuple(term) for term in SPEC[:-4].split(",")], ("y", "x")
    shapes = [array.shape for array in ARRAYS]
    optimize = ck.Optimizer(largest_tensor=100)
    tree = cotengra.array_contract_tree(
        inputs, output, shapes=shapes, optimize=optimize
    )
    assert tree.nslices > 1 and tree.max_size() <= 100
    tree.remove_ind_(next(it for it in tree.output if it not in tree.sliced_inds))
    tensors = [ck.asarray(it, "float32", device=device) for it in ARRAYS]
    found = tree.contract(tensors)
    assert found.device == device
    assert_allclose(found.to_numpy(), RIGHT, atol=1e-2)
    if device.backend == "cpu":
        value, exponent = tree.contract(tensors, strip_exponent=True)
        assert_allclose(value.to_numpy() * 10 ** float(exponent), RIGHT, atol=1e-2)


def test_a_plan_writes_any_array_of_its_type_and_narrows_nothing(plan):
    out = np.zeros((3, 2))
    assert plan(*ARRAYS, out=out) is out
    assert_allclose(out, RIGHT)
    with pytest.raises(TypeError, match="out holds float32"):
        plan(*ARRAYS, out=out.astype("f4"))
    with pytest.raises(TypeError, match="cannot cast"):
        ck.EinsumPlan("i", 1, dtype="int32")(np.array([2**40]))
