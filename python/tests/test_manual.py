"""The examples, the code in the manual, and the stubs."""

import re
import runpy
import sys
from functools import partial
from pathlib import Path

import crosskern
import pytest

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize(
    "name, size, printed",
    [
        ("matmul_ladder", 48, r"row: [\d.]+ times"),
        ("saxpy_transfers", 2**18, r"(?s)copying.* 60 MiB.*resident.* 2 MiB"),
        ("launch_loop", 4, r"replay: [\d.]+ us"),
        ("einsum_codegen", 20, r"output: [\d.]+ times"),
        ("sync_timing", 300, r"(?s)300x300.*#"),
    ],
)
def test_an_example_answers(name, size, printed, opencl, monkeypatch, capsys):
    monkeypatch.setenv("CROSSKERN_DEVICE", opencl.id)
    # PoCL would compile again for each size of a workgroup.
    monkeypatch.setenv("POCL_WORK_GROUP_SPECIALIZATION", "0")
    monkeypatch.setattr(sys, "argv", [name, str(size)])
    # The code of the manual runs a sanitizer, which is slow.
    monkeypatch.setattr(crosskern, "check", partial(crosskern.check, sanitize=False))
    runpy.run_path(str(ROOT / f"python/examples/{name}.py"))
    assert re.search(printed, capsys.readouterr().out)


@pytest.mark.parametrize("page", ["README.md", "docs/python.md"])
def test_the_code_of_a_page_runs(page, opencl, needs, script):
    needs("cotengra")
    text = (ROOT / page).read_text(encoding="utf-8")
    blocks = re.findall(r"(?s)```python\n(.*?)```", text)
    assert blocks
    script("".join(blocks))


def test_the_package_lists_its_lazy_names():
    assert {"check", "Findings", "Optimizer", "einsum"} <= set(dir(crosskern))


def test_the_stubs_are_those_of_the_module(needs, tmp_path, monkeypatch):
    needs("mypy.stubtest")
    from mypy import stubtest

    monkeypatch.chdir(tmp_path)
    Path("allowed").write_text("crosskern._core.__all__")
    options = stubtest.parse_options(["crosskern._core", "--allowlist=allowed"])
    assert stubtest.test_stubs(options) == 0
