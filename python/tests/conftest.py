import os
import subprocess
import sys

import crosskern as ck
import pytest

REQUIRED = os.environ.get("CROSSKERN_REQUIRE", "").split(",")


def opened(backend):
    try:
        return ck.Device(backend)
    except RuntimeError as error:
        if backend in REQUIRED:
            raise
        pytest.skip(str(error))


@pytest.fixture(params=["cpu", "cuda", "opencl", "wgpu"])
def device(request):
    return opened(request.param)


@pytest.fixture(params=["cuda", "opencl", "wgpu"])
def gpu(request):
    return opened(request.param)


@pytest.fixture
def cuda():
    return opened("cuda")


@pytest.fixture
def opencl():
    return opened("opencl")


@pytest.fixture
def wgpu():
    return opened("wgpu")


@pytest.fixture
def needs():
    """Imports a package of the tests, whose absence is a failure once they were installed."""
    return __import__ if "python" in REQUIRED else pytest.importorskip


@pytest.fixture
def script():
    """Runs a program in a fresh interpreter, which must end well, and gives its output."""

    def run(text, *launcher):
        head = "import crosskern as ck, numpy as np\n"
        words = [*launcher, sys.executable, "-c", head + text]
        done = subprocess.run(
            words, capture_output=True, text=True, timeout=200, check=False
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    return run
